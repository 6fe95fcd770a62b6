"""Work spread over threads, with BLAS held to one thread each.

BLAS's thread count belongs to the process, so fits that overlap share one hold: the first to
arrive notes the user's limit and the last to leave restores it.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before the libraries are listed.
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


class _Blas:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.libraries: list[Any] | None = None
        self.holders = 0
        self.saved: list[int] = []

    def limits(self) -> list[int]:
        """Return the user's limit for each library. The caller holds the lock."""
        if self.libraries is None:
            self.libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        return self.saved if self.holders else [each.num_threads for each in self.libraries]

    def set(self, counts: list[int]) -> None:
        for library, count in zip(self.libraries or [], counts, strict=True):
            library.set_num_threads(count)

    def after_fork(self) -> None:
        """Drop the holds and the pool of threads that do not exist in a forked child."""
        if self.holders:
            self.set(self.saved)
        self.lock, self.holders = threading.Lock(), 0
        _pool.cache_clear()


_BLAS = _Blas()
_IS_WORKER = ContextVar("is_worker", default=False)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_BLAS.after_fork)


def thread_count() -> int:
    """Return how many threads the user allows. A BLAS that cannot be held threads for itself."""
    with _BLAS.lock:
        return min(_BLAS.limits(), default=1)


def idle_threads() -> int:
    """Return how many threads `in_parallel` could use from here."""
    return 1 if _IS_WORKER.get() else thread_count()


def is_blas_held() -> bool:
    return _BLAS.holders > 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    with _BLAS.lock:
        if not _BLAS.holders:
            _BLAS.saved = _BLAS.limits()
            _BLAS.set([1] * len(_BLAS.saved))
        _BLAS.holders += 1
    try:
        yield
    finally:
        with _BLAS.lock:
            _BLAS.holders -= 1
            if not _BLAS.holders:
                _BLAS.set(_BLAS.saved)


def blas_for(cells: int) -> AbstractContextManager[None]:
    """Keep a small job on one thread: on a busy machine, waiting for others takes far longer."""
    return single_threaded_blas() if 2**9 < cells <= 2**17 else nullcontext()


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Call the function on each item, a thread each. The first item's error comes first."""
    if len(items) == 1 or _IS_WORKER.get():
        return [function(item) for item in items]
    with single_threaded_blas():
        others = [_pool().submit(_as_worker, function, item) for item in items[1:]]
        try:
            first = _as_worker(function, items[0])
        finally:
            wait(others)
        return [first, *(future.result() for future in others)]


@cache
def _pool() -> ThreadPoolExecutor:
    """Threads are kept: a new one can share its parent's core for most of a short pass."""
    return ThreadPoolExecutor(os.cpu_count(), "karhunen")


def _as_worker(function: Callable[[T], R], item: T) -> R:
    token = _IS_WORKER.set(True)  # Workers that waited for workers could use up the pool.
    try:
        return function(item)
    finally:
        _IS_WORKER.reset(token)


def split(length: int, size: int, scratch: int = 0) -> list[slice]:
    """Cut a range that covers `size` bytes of data into a slice for each thread worth starting."""
    parts = min(size // 2**20, length)
    parts = min(parts, thread_count()) if parts > 1 else 1
    affordable = max(size // 10, 3 * 2**22) // max(scratch, 1)
    if affordable < parts:
        # Products with that much scratch are large enough for BLAS's own threads.
        parts = affordable if affordable >= 8 else 1
    return [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]
