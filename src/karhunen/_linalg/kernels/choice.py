"""Which jobs go to a kernel. Size and type alone decide, so that a fit repeats to the bit."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import sparse

from karhunen._linalg.kernels.machine import KernelError, obstacle
from karhunen._linalg.kernels.programs.panels import fill
from karhunen._linalg.kernels.programs.program import DOUBLE
from karhunen._sources.arrays import Array, DType, Matrix
from karhunen._sources.source import Source, T

FEWEST_CELLS = 2**13
"""For no more than these, preparing the call takes longer than BLAS or SciPy would."""
_NOTICEABLE_CELLS = 10**6
_READABLE = frozenset(fill.variants)


def reads(values: Matrix, precision: DType = DOUBLE, origin: Array | None = None) -> bool:
    """Whether a kernel is to read this matrix in this precision, less an origin."""
    if isinstance(values, np.ndarray):
        # A double would have no room for the low bits of such integers.
        is_long = values.dtype.kind == "i" and origin is not None and np.abs(origin).max() > 2**52
        return values.size > FEWEST_CELLS and reads_type(values.dtype, precision) and not is_long
    is_large = sparse.issparse(values) and values.nnz > FEWEST_CELLS
    return is_large and values.dtype.kind != "c" and reads_type(precision, precision)


def reads_type(stored: DType, precision: DType = DOUBLE) -> bool:
    return (stored, precision) in _READABLE and not obstacle()


def suits(source: Source) -> bool:
    """Whether kernels will read the source's blocks, as far as can be told beforehand."""
    if source.storage in ("memory", "sparse"):
        return reads(source.collect().values)
    return source.storage != "device" and reads_type(source.dtype)


def remark(n_cells: int) -> str:
    """Return a clause for `fit_info_.reason`, if a large job had to do without the kernels."""
    if n_cells < _NOTICEABLE_CELLS or not obstacle():
        return ""
    return f"; BLAS and SciPy ran in place of the kernels, as {obstacle()}"


def kernel_or_twin(is_suited: bool, kernel: Callable[[], T], twin: Callable[[], T]) -> T:
    if is_suited:
        with suppress(KernelError):
            return kernel()
    return twin()
