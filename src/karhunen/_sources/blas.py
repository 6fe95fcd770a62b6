"""BLAS held to one thread, and given back as it was found.

Some limits belong to the process, and threadpoolctl lets only the thread that changed one change it
back (OpenBLAS on pthreads). Others belong to each thread (MKL, OpenBLAS on OpenMP). One rule suits
both: every thread that works takes a hold, and only the hold that lowered a limit raises it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded before the libraries are listed.
from threadpoolctl import ThreadpoolController

ONE_THREAD_CELLS = 2**19
"""Up to here, waking a second thread costs more than it saves."""
_lock = threading.Lock()
_holds: dict[ExitStack, dict[str, int]] = {}
"""What undoes each hold, and the limits that it lowered, by the path of their library."""


def _release_in_child() -> None:
    """The threads that took the holds do not exist in a forked child."""
    global _lock
    _lock = threading.Lock()
    while _holds:
        _holds.popitem()[0].close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)


@cache
def _libraries() -> dict[str, Any]:
    """Return a controller for each BLAS, by its path."""
    found = ThreadpoolController().select(user_api="blas")
    return {each.filepath: found.select(filepath=each.filepath) for each in found.lib_controllers}


def _limit(path: str) -> int:
    return int(_libraries()[path].lib_controllers[0].num_threads or 1)


def _users_limit(path: str) -> int:
    if (limit := _limit(path)) > 1:
        return limit
    return max((lowered.get(path, 1) for lowered in _holds.values()), default=1)


def thread_count() -> int:
    """Return how many threads the user allows. A BLAS that cannot be held threads for itself."""
    with _lock:
        return min(map(_users_limit, _libraries()), default=1)


def is_blas_held() -> bool:
    return bool(_holds)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    undo = ExitStack()
    try:
        with _lock:
            lowered = _holds[undo] = {}
            for path, library in _libraries().items():
                if (limit := _limit(path)) > 1:
                    undo.enter_context(library.limit(limits=1))
                    lowered[path] = limit
        yield
    finally:
        with _lock:
            undo.close()
            _holds.pop(undo, None)


def blas_for(cells: int) -> AbstractContextManager[None]:
    """Keep a small job on one thread: on a busy machine, waiting for others takes far longer."""
    return single_threaded_blas() if 2**9 < cells <= ONE_THREAD_CELLS else nullcontext()
