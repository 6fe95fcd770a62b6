"""Which jobs go to a kernel. Size and layout alone decide, so that a fit repeats to the bit."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from karhunen._linalg.kernels.compiler import KernelError, obstacle
from karhunen._sources.dense import DenseSource
from karhunen._sources.source import Source, T

DENSE_WORK = 25 * 10**8
"""Multiply-adds, with 32 for reading a cell. A smaller job is over before a kernel is compiled."""
SPARSE_ENTRIES = 10**6
READABLE = tuple(map(np.dtype, ("f8", "f4", "f2", "i1", "u1", "i2", "u2")))


def suits(source: Source, earlier_rows: int = 0) -> bool:
    """Whether to use the kernels on a source, which may continue a stream of so many rows."""
    return _would_gain(source, earlier_rows) and not obstacle()


def remark(source: Source) -> str:
    """Return a clause for `fit_info_.reason`, if the kernels would have been used but could not."""
    return _missed() if _would_gain(source, 0) else ""


def stream_remark(n_rows: int, n_columns: int) -> str:
    """The same, for the batches of a stream."""
    return _missed() if _is_large(n_rows, n_columns) else ""


def _missed() -> str:
    return obstacle() and f"; BLAS and SciPy ran in place of the kernels, as {obstacle()}"


def _is_large(n_rows: int, p: int) -> bool:
    return n_rows * p * (min(n_rows, p, 512) / 2 + 32) >= DENSE_WORK


def kernel_or_twin(is_compiled: bool, kernel: Callable[[], T], twin: Callable[[], T]) -> T:
    with suppress(KernelError):
        if is_compiled and not obstacle():
            return kernel()
    return twin()


def _would_gain(source: Source, earlier_rows: int) -> bool:
    """Files and clusters wait for their rows, and would not."""
    if not isinstance(source, DenseSource) or not source.device.is_host:
        return False
    values, n_rows, p = source.block.values, source.n_rows + earlier_rows, source.n_columns
    if source.storage == "sparse":
        is_suited = source.n_stored >= SPARSE_ENTRIES and values.dtype.kind != "c"
    else:
        is_readable = values.dtype in READABLE and values.flags.aligned
        is_suited = is_readable and _is_large(n_rows, p)
    return is_suited and source.n_rows > 0
