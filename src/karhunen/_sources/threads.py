"""Work spread over threads, with BLAS held to one thread each and given back as it was found.

Some limits on BLAS belong to the process, and threadpoolctl lets only the thread that changed one
change it back (OpenBLAS on pthreads). Others belong to each thread (MKL, OpenBLAS on OpenMP). One
rule suits both: every thread that works takes a hold, and only the hold that lowered a limit raises
it.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_ABANDONED: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
"""In a worker, what is set once nobody waits for its result."""
ONE_THREAD_CELLS = 2**19
"""Up to here, waking a second thread costs more than it saves."""
_holds_lock = threading.Lock()
_holds: dict[ExitStack, dict[str, int]] = {}
"""What undoes each hold, and the limits that it lowered, by the path of their library."""


def _release_in_child() -> None:
    """The threads that took the holds do not exist in a forked child."""
    global _holds_lock
    _holds_lock = threading.Lock()
    while _holds:
        _holds.popitem()[0].close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)


@cache
def _libraries() -> dict[str, Any]:
    """Return a controller for each BLAS, by its path."""
    blas = ThreadpoolController().select(user_api="blas")
    return {each.filepath: each for each in blas.lib_controllers}


@cache
def _openmp() -> list[Any]:
    return list(ThreadpoolController().select(user_api="openmp").lib_controllers)


def _limit(path: str) -> int:
    return int(_libraries()[path].num_threads or 1)


def _users_limit(path: str) -> int:
    if (limit := _limit(path)) > 1:
        return limit
    return max((lowered.get(path, 1) for lowered in _holds.values()), default=1)


def thread_count() -> int:
    """Return how many threads the user allows: as many as BLAS may have.

    Apple's Accelerate has no limit to read, so there it is that of scikit-learn's OpenMP.
    """
    if not _libraries():
        return min((int(each.num_threads) for each in _openmp()), default=os.cpu_count() or 1)
    with _holds_lock:
        return min(map(_users_limit, _libraries()))


def is_blas_held() -> bool:
    return bool(_holds)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold every BLAS to one thread, and give back only the limits that this hold lowered."""
    undo = ExitStack()
    try:
        with _holds_lock:
            lowered = _holds[undo] = {}
            for path, library in _libraries().items():
                if (limit := _limit(path)) > 1:
                    undo.callback(library.set_num_threads, limit)
                    library.set_num_threads(1)
                    lowered[path] = limit
        yield
    finally:
        with _holds_lock:
            undo.close()
            _holds.pop(undo, None)


def blas_for(cells: int) -> AbstractContextManager[None]:
    """Keep a small job on one thread: on a busy machine, waiting for others takes far longer."""
    return single_threaded_blas() if 2**9 < cells <= ONE_THREAD_CELLS else nullcontext()


def idle_threads() -> int:
    """Return how many threads `in_parallel` could use from here."""
    return 1 if _ABANDONED.get() else thread_count()


def stop_if_abandoned() -> None:
    """Raise in a worker whose result nobody waits for. Only the main thread is told of Ctrl-C."""
    if (abandoned := _ABANDONED.get()) and abandoned.is_set():
        raise CancelledError


def in_parallel(function: Callable[[T], R], items: Sequence[T], uses_blas: bool = True) -> list[R]:
    """Call the function on each item, a thread each. The first item's error comes first."""
    # Workers that waited for workers could use up the pool.
    if len(items) == 1 or _ABANDONED.get():
        return [function(item) for item in items]
    abandoned, others = threading.Event(), []
    hold = single_threaded_blas if uses_blas else nullcontext
    as_worker = partial(_as_worker, function, abandoned, hold)
    with hold():
        try:
            for item in items[1:]:
                others.append(_pool().submit(as_worker, item))
            return [as_worker(items[0]), *(future.result() for future in others)]
        except BaseException:
            abandoned.set()
            wait([future for future in others if not future.cancel()])
            raise


def alone(function: Callable[[T], R], item: T) -> R:
    """Call the function as one of several workers, which starts no threads of its own."""
    return _as_worker(function, threading.Event(), single_threaded_blas, item)


def _as_worker(
    function: Callable[[T], R],
    abandoned: threading.Event,
    hold: Callable[[], AbstractContextManager[None]],
    item: T,
) -> R:
    """Call the function under a hold on BLAS, marked as a worker that can be abandoned."""
    token = _ABANDONED.set(abandoned)
    try:
        with hold():
            return function(item)
    finally:
        _ABANDONED.reset(token)


@cache
def _pool() -> ThreadPoolExecutor:
    """Return the threads, which are kept: a new one can share a core for most of a short pass."""
    return ThreadPoolExecutor(os.cpu_count(), "karhunen")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def runs(length: int, step: int) -> Iterator[slice]:
    """Cut a range into steps, between which an interrupt takes effect."""
    for start in range(0, length, step):
        stop_if_abandoned()
        yield slice(start, min(start + step, length))


def even_parts(whole: range, count: int, unit: int) -> list[range]:
    """Cut a range into at most `count` parts, at multiples of `unit` from its start."""
    if count == 1:
        return [whole]
    n_units = -(-len(whole) // unit)
    edges = [unit * (n_units * i // count) for i in range(count + 1)]
    return [whole[start:stop] for start, stop in pairwise(edges) if start < stop]


def affordable_parts(size: int, scratch: int, allowance: int = 3 * 2**22) -> int:
    """Return how many threads may each hold so much scratch, for `size` bytes of data."""
    return max(max(size // 10, allowance) // max(scratch, 1), 1)


def split(length: int, size: int, scratch: int = 0) -> list[slice]:
    """Cut a range that covers `size` bytes of data into a slice for each thread worth starting."""
    parts = min(size // 2**20, length)
    parts = min(parts, thread_count()) if parts > 1 else 1
    affordable = affordable_parts(size, scratch, 2**25)
    if affordable < parts:
        # Products with that much scratch are large enough for BLAS's own threads.
        parts = affordable if affordable >= 8 else 1
    return [slice(length * i // parts, length * (i + 1) // parts) for i in range(parts)]
