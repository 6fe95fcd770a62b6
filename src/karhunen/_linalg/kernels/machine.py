"""Running a program on this processor: finding its machine code, and calling it."""

import ctypes
import math
import mmap
import os
import platform
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from karhunen._linalg.kernels.programs.program import LINE, Program, Variant
from karhunen._linalg.kernels.store import kept
from karhunen._sources.arrays import Array, DType
from karhunen._sources.threads import idle_threads

READ_WORK = 24
"""The multiply-adds that take as long as reading a cell."""
CALL_WORK = 2**31
"""The multiply-adds of one call, during which no interrupt is seen."""
_THREAD_WORK = 4e6
_LEVEL_3 = frozenset("avx avx2 bmi1 bmi2 f16c fma abm movbe".split())
_LEVEL_4 = frozenset("avx512f avx512bw avx512cd avx512dq avx512vl".split())
_lock = threading.Lock()
_failure = ""


def _release_in_child() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)


class KernelError(Exception):
    """A kernel could not be loaded. It has touched nothing, so its twin can run."""


class Processor(NamedTuple):
    vector_bytes: int = 32
    has_vnni: bool = False
    obstacle: str = ""


def obstacle() -> str:
    """Return why no kernel runs in this process; nothing if they do."""
    return _failure or processor().obstacle


@cache
def processor() -> Processor:
    if os.environ.get("KARHUNEN_KERNELS") == "0":
        return Processor(obstacle="KARHUNEN_KERNELS is 0")
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or sys.maxsize < 2**32:
        return Processor(obstacle="they are written for Linux on x86-64")
    try:
        with Path("/proc/cpuinfo").open() as lines:
            flags = set(next((line for line in lines if line.startswith("flags")), "").split())
    except OSError as error:
        return Processor(obstacle=_described(error))
    if not flags >= _LEVEL_3:
        return Processor(obstacle="the processor lacks AVX2 or FMA")
    if flags >= _LEVEL_4:
        return Processor(64, "avx512_vnni" in flags)
    return Processor(32, "avx_vnni" in flags)


def _described(error: Exception) -> str:
    detail = str(error).strip().partition("\n")[0]
    return f"loading one failed with {type(error).__name__}: {detail}"


class Kernel(NamedTuple):
    run: Any
    """Takes integers and addresses, and lets go of the GIL."""
    address: int
    pages: mmap.mmap


def kernel(program: Program, *variant: Any) -> Kernel:
    global _failure
    try:
        with _lock:
            return _loaded(program, variant, processor().vector_bytes)
    except Exception as error:  # Whatever went wrong, the fit does not need a kernel.
        _failure = _described(error)
        raise KernelError(_failure) from error


@cache
def _loaded(program: Program, variant: Variant, vector_bytes: int) -> Kernel:
    def compile_() -> bytes:
        from karhunen._linalg.kernels.programs.compiler import machine_code

        return machine_code(program, variant, vector_bytes)

    content = kept(program.file_name(variant, vector_bytes), compile_)
    pages = mmap.mmap(-1, len(content), mmap.MAP_PRIVATE)
    pages.write(content)
    address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    rights = mmap.PROT_READ | mmap.PROT_EXEC
    if protect(ctypes.c_void_p(address), ctypes.c_size_t(len(content)), rights):
        raise OSError(os.strerror(ctypes.get_errno()))
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * program.n_arguments)
    return Kernel(signature(address), address, pages)


def lanes_of(dtype: DType) -> int:
    return processor().vector_bytes // dtype.itemsize


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned(shape: tuple[int, ...], dtype: DType, is_zero: bool = True) -> tuple[Array, int]:
    """Return an array that starts a cache line, so no vector straddles two; and its address."""
    room = (np.zeros if is_zero else np.empty)(math.prod(shape) * dtype.itemsize + LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(room.data))
    return np.ndarray(shape, dtype, room, -address % LINE), address + -address % LINE


def threads_for(work: float) -> int:
    """Return how many threads are worth waking for so many multiply-adds of doubles."""
    return 1 if work < 2 * _THREAD_WORK else min(idle_threads(), int(work / _THREAD_WORK))


def lead_for(work: float) -> float:
    """Return the share of the work that is done while another thread wakes."""
    return min(_THREAD_WORK / 2 / work, 0.25)
