"""Work on the next pieces of a file while this one is used. Arrow releases the GIL."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

THREADS = min(os.cpu_count() or 1, 4)
"""Each holds a piece in memory, and more than this would wait for the decoding."""


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], depth: int
) -> Generator[tuple[T, R], None, None]:
    """Yield each item with its result, in order, with `depth` more under way at most.

    Nothing is started before the first result is taken: a caller may want only that.
    """
    waiting: deque[tuple[T, Future[R]]] = deque()
    with ThreadPoolExecutor(depth) as pool:
        for position, item in enumerate(items):
            waiting.append((item, pool.submit(function, item)))
            if position == 0 or len(waiting) > depth:
                yield waiting[0][0], waiting.popleft()[1].result()
        while waiting:
            yield waiting[0][0], waiting.popleft()[1].result()
