"""Running a program on this processor: finding its machine code, and handing it its matrices."""

import ctypes
import math
import mmap
import os
import platform
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from karhunen._linalg.kernels.programs import panels
from karhunen._linalg.kernels.programs.program import BUILT, LINE, Program, Variant, with_checksum
from karhunen._sources.arrays import Array, DType
from karhunen._sources.threads import idle_threads

Operation = Literal["cross_products", "product", "sparse", "calls", "eigenpairs"]
"""A group of kernels that is enabled as one. "eigenpairs" also needs the first two."""
OPERATIONS: frozenset[Operation] = frozenset(get_args(Operation))
READABLE = frozenset(panels.fill.variants)
"""The pairs of a stored type and a precision in which kernels can read it."""
READ_WORK = 24
"""The multiply-adds that take as long as reading a cell."""
CALL_WORK = 2**32
"""The multiply-adds of one thread's call, during which no interrupt is seen."""
_THREAD_WORK = 1e6
_LEVEL_3 = frozenset("avx avx2 bmi1 bmi2 f16c fma abm movbe".split())
_LEVEL_4 = frozenset("avx512f avx512bw avx512cd avx512dq avx512vl".split())
_lock = threading.Lock()
_failure = ""
_Record = ctypes.c_int64 * len(panels.View._fields)


def _release_in_child() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)


class KernelError(Exception):
    """A kernel could not be loaded. It has touched nothing, so its twin can run."""


class Processor(NamedTuple):
    """What the kernels can use on this machine."""

    vector_bytes: int = 32
    has_vnni: bool = False
    operations: frozenset[Operation] = OPERATIONS
    obstacle: str = ""
    """Why no kernel runs here, if none does."""


def obstacle() -> str:
    """Return why no kernel runs in this process; nothing if they do."""
    return _failure or processor().obstacle


def enabled_operations() -> frozenset[Operation]:
    """Return the operations that run as kernels in this process."""
    return frozenset() if obstacle() else processor().operations


@cache
def processor() -> Processor:
    """Return what this machine's processor and system offer the kernels."""
    if os.environ.get("KARHUNEN_KERNELS") == "0":
        return Processor(obstacle="KARHUNEN_KERNELS is 0")
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or sys.maxsize < 2**32:
        return Processor(obstacle="they are written for Linux on x86-64")
    try:
        with Path("/proc/cpuinfo").open() as lines:
            flags = set(next((line for line in lines if line.startswith("flags")), "").split())
    except OSError as error:
        return Processor(obstacle=_describe_failure(error))
    if not flags >= _LEVEL_3:
        return Processor(obstacle="the processor lacks AVX2 or FMA")
    if flags >= _LEVEL_4:
        return Processor(64, "avx512_vnni" in flags)
    return Processor(32, "avx_vnni" in flags)


def _describe_failure(error: Exception) -> str:
    detail = str(error).strip().partition("\n")[0]
    return f"loading one failed with {type(error).__name__}: {detail}"


class Kernel(NamedTuple):
    run: Any
    """Takes integers and addresses, and lets go of the GIL."""
    address: int
    pages: mmap.mmap


def load_kernel(program: Program, *variant: Any) -> Kernel:
    """Return a program's machine code, ready to call. A failure turns all the kernels off."""
    global _failure
    try:
        with _lock:
            return _map_code(program, variant, processor().vector_bytes)
    except Exception as error:  # Whatever went wrong, the fit does not need a kernel.
        _failure = _describe_failure(error)
        raise KernelError(_failure) from error


@cache
def _map_code(program: Program, variant: Variant, vector_bytes: int) -> Kernel:
    """Copy a program's machine code into executable memory, once in each process."""

    def compile_() -> bytes:
        from karhunen._linalg.kernels.programs.compiler import machine_code

        return machine_code(program, variant, vector_bytes)

    content = load_or_compile(program.file_name(variant, vector_bytes), compile_)
    pages = mmap.mmap(-1, len(content), mmap.MAP_PRIVATE)
    pages.write(content)
    address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    rights = mmap.PROT_READ | mmap.PROT_EXEC
    if protect(ctypes.c_void_p(address), ctypes.c_size_t(len(content)), rights):
        raise OSError(os.strerror(ctypes.get_errno()))
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * program.n_arguments)
    return Kernel(signature(address), address, pages)


def yield_address() -> int:
    """Return the address of the system's function that offers a core to another thread."""
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value or 0


def lanes_of(dtype: DType) -> int:
    """Return how many numbers of this type fit in a vector register."""
    return processor().vector_bytes // dtype.itemsize


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step


def address_of(values: Array) -> int:
    """Return where an array's first cell lies. `ctypes.data` takes several times as long."""
    flags = values.flags
    if flags.forc and flags.writeable and values.size:
        whole: Any = values if flags.c_contiguous else values.T
        return ctypes.addressof(ctypes.c_char.from_buffer(whole))
    return values.ctypes.data


def aligned(shape: tuple[int, ...], dtype: DType, is_zero: bool = True) -> tuple[Array, int]:
    """Return an array that starts a cache line, so no vector straddles two; and its address."""
    room = (np.zeros if is_zero else np.empty)(math.prod(shape) * dtype.itemsize + LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(room.data))
    return np.ndarray(shape, dtype, room, -address % LINE), address + -address % LINE


def threads_for(work: float) -> int:
    """Return how many threads are worth waking for so many multiply-adds of doubles."""
    return 1 if work < 2 * _THREAD_WORK else min(idle_threads(), int(work / _THREAD_WORK))


def load_or_compile(name: str, build: Callable[[], bytes]) -> bytes:
    """Return the machine code of this file name: the build's, the user's cached one, or new.

    New code is written to the cache, so that later processes will find it.
    """
    if content := _read_if_whole(BUILT / name):
        return content
    from platformdirs import user_cache_path

    path = user_cache_path("karhunen") / name
    if not path.is_absolute():  # The user has no home.
        return build()
    if content := _read_if_whole(path):
        return content
    content = build()
    with suppress(OSError):  # The folder may be read-only.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(with_checksum(name, content))
    return content


def _read_if_whole(path: Path) -> bytes:
    """Return the code in a file, or nothing if it is absent or only half written."""
    with suppress(OSError):
        stored = path.read_bytes()
        if stored == with_checksum(path.name, content := stored[len(with_checksum("", b"")) :]):
            return content
    return b""


class Side(NamedTuple):
    """What is subtracted from each row, or each column, and what it is then multiplied by."""

    origins: Array | None = None
    factors: Array | None = None


class Shifted(NamedTuple):
    """A matrix as a kernel reads it: shifted and scaled along either side, without a copy."""

    values: Array
    rows: Side = Side()
    columns: Side = Side()

    @property
    def is_plain(self) -> bool:
        (a, b), (c, d) = self.rows, self.columns
        return a is None and b is None and c is None and d is None

    @property
    def T(self) -> "Shifted":
        return Shifted(self.values.T, self.columns, self.rows)


class MatrixRecord:
    """A `Shifted` matrix described to a kernel. `address` holds as long as this object lives."""

    def __init__(self, matrix: Shifted, precision: DType) -> None:
        values, rows, columns = matrix
        (n_rows, n_columns), (down, across) = values.shape, values.strides
        cells, size = address_of(values), values.itemsize
        end = cells + max(down * (n_rows - 1), 0) + max(across * (n_columns - 1), 0) + size
        fill = load_kernel(panels.fill, values.dtype, precision).address
        record = _Record(fill, cells, end, size, down, across)
        self.address, self._alive = ctypes.addressof(record), [record, values]
        for place, vector in enumerate(rows + columns, -4):
            if vector is not None:
                # A kernel trusts its addresses.
                assert vector.shape == (n_rows if place < -2 else n_columns,)
                self._alive.append(vector := np.ascontiguousarray(vector, precision))
                record[place] = address_of(vector)
