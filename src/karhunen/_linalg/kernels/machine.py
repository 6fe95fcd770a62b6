"""Running programs on this machine: which may run, loading them, and handing them matrices."""

import ctypes
import math
import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from karhunen._linalg.kernels import loader, targets, trial
from karhunen._linalg.kernels.programs import panels
from karhunen._linalg.kernels.programs.program import LINE, Program, Variant
from karhunen._linalg.kernels.targets import Arithmetic, Target
from karhunen._sources.arrays import Array, DType
from karhunen._sources.threads import idle_threads

Operation = Literal["cross_products", "product", "sparse", "calls", "eigenpairs"]
"""A group of kernels that is enabled as one."""
OPERATIONS: frozenset[Operation] = frozenset(get_args(Operation))
LARGE_CELLS = 10**6
"""A job of so many cells is worth a self-test, and is told if it had no kernels."""
READ_WORK = 24
"""The multiply-adds that take as long as reading a cell."""
CALL_WORK = 2**32
"""The multiply-adds of one thread's call, during which no interrupt is seen."""
_THREAD_WORK = 1e6
_EXTENSIONS = {"avx512vnni": "AVX512VNNI", "dotprod": "ASIMDDP"}
"""NumPy's name for each of LLVM's."""
# push rbx; mov eax, 7; mov ecx, 1; cpuid; pop rbx; shr eax, 4; and eax, 1; ret
_HAS_AVX_VNNI = bytes.fromhex("53 b807000000 b901000000 0fa2 5b c1e804 83e001 c3")
"""A function, in either convention, for the one feature that NumPy does not list."""
_Record = ctypes.c_int64 * len(panels.View._fields)


class Status(NamedTuple):
    """The operations that run as kernels in this process."""

    operations: frozenset[Operation] = frozenset()
    obstacle: str = ""
    """Why there are none, if there are none."""


UNTESTED = Status(obstacle="they have not yet been tested here (`karhunen doctor` does that)")
_status: Status | None = None
_lock = threading.Lock()


def _release_in_child() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)


@cache
def find_target() -> Target | None:
    return targets.find_target(sys.platform, targets.processor_features())


def target() -> Target:
    """Return this machine's target, for a caller that knows a kernel to be enabled."""
    found = find_target()
    assert found
    return found


def status(n_cells: int = 0) -> Status:
    """Return what runs as kernels. A job of so many cells may first wait for their self-test."""
    global _status
    if _status is None or (_status is UNTESTED and n_cells >= LARGE_CELLS):
        with _lock:
            if _status is None or _status is UNTESTED:  # Another thread may have been first.
                is_large = n_cells >= LARGE_CELLS
                _status = _find_status(
                    lambda: trial.recall() or (trial.run() if is_large else None)
                )
    return _status


def _find_status(find_outcome: Callable[[], trial.Outcome | None]) -> Status:
    setting, here = os.environ.get("KARHUNEN_KERNELS"), find_target()
    if setting == "0":
        return Status(obstacle="KARHUNEN_KERNELS is 0")
    if here is None:
        return Status(obstacle="there are none for this system and processor")
    if here.is_proven or setting == "all":
        return Status(OPERATIONS)
    if not trial.can_start_child():
        return Status(obstacle="they cannot be tested inside another program than Python")
    if (outcome := find_outcome()) is None:
        return UNTESTED
    if outcome.fault:
        return Status(obstacle=f"they failed their self-test: {outcome.fault}")
    quicker = frozenset(each for each in OPERATIONS if outcome.speeds[each] > 1)
    return Status(quicker, "" if quicker else "none was quicker in their self-test")


def self_test(again: bool) -> trial.Outcome | None:
    """Return how the self-test comes out on this machine; None if there is nothing to test."""
    global _status
    if os.environ.get("KARHUNEN_KERNELS") == "0" or not (find_target() and trial.can_start_child()):
        return None
    with _lock:
        outcome = (None if again else trial.recall()) or trial.run()
        _status = _find_status(lambda: outcome)
    return outcome


def obstacle() -> str:
    """Return why no kernel runs in this process; nothing if some do."""
    return status().obstacle


def turn_off(reason: str) -> None:
    """Leave all later work in this process to the twins."""
    global _status
    _status = Status(obstacle=reason)


def arithmetic_for(cell_bytes: int) -> Arithmetic:
    """Return this processor's quickest arithmetic for bytes (1), or for single precision (4)."""
    usable = _usable_arithmetics(target())
    return next(each for each in usable if cell_bytes == 1 or each.cell != "i1")


@cache
def _usable_arithmetics(target: Target) -> list[Arithmetic]:
    return [x for x in target.instructions.arithmetics if _has_extension(x.extension)]


def _has_extension(name: str) -> bool:
    if name != "avxvnni":
        return not name or _EXTENSIONS[name] in targets.processor_features()
    try:
        return bool(ctypes.CFUNCTYPE(ctypes.c_int)(loader.make_executable(_HAS_AVX_VNNI))())
    except OSError:  # No kernel can be loaded either, and the first will say so.
        return False


class KernelError(Exception):
    """A kernel could not be loaded. It has touched nothing, so its twin can run."""


class Kernel(NamedTuple):
    run: Callable[..., None]
    """Takes integers and addresses, and lets go of the GIL."""
    address: int


def load_kernel(program: Program, *variant: Any) -> Kernel:
    """Return a program's machine code, ready to call. A failure turns all the kernels off."""
    try:
        with _lock:
            return _map_code(program, variant, target())
    except Exception as error:  # Whatever went wrong, the fit does not need a kernel.
        detail = str(error).strip().partition("\n")[0]
        turn_off(f"loading one failed with {type(error).__name__}: {detail}")
        raise KernelError from error


@cache
def _map_code(program: Program, variant: Variant, target: Target) -> Kernel:
    """Copy a program's machine code into executable memory, once in each process."""

    def compile_() -> bytes:
        # An installed package holds every kernel. Only edited sources come here, for llvmlite.
        from karhunen._linalg.kernels.programs.compiler import machine_code

        return machine_code(program, variant, target)

    content = loader.load_or_compile(program.file_name(variant, target), compile_)
    address = loader.make_executable(content)
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * program.count_arguments(variant))
    return Kernel(signature(address), address)


def lanes_of(dtype: DType) -> int:
    """Return how many numbers of this type fit in a vector register."""
    return target().instructions.vector_bytes // dtype.itemsize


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
