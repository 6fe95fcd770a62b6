"""Which jobs go to a kernel. Size and layout alone decide, so that a fit repeats to the bit."""

import numpy as np

from karhunen._linalg.kernels.compiler import vector_bytes
from karhunen._sources.dense import DenseSource
from karhunen._sources.source import Source

DENSE_WORK = 25 * 10**8
"""Multiply-adds, with 32 for reading a cell. A smaller job is over before a kernel is compiled."""
SPARSE_ENTRIES = 10**6


def suits(source: Source, earlier_rows: int = 0) -> bool:
    """Whether to use the kernels on a source, which may continue a stream of so many rows.

    Files and clusters wait for their rows, and would gain nothing.
    """
    if not isinstance(source, DenseSource) or not source.device.is_host:
        return False
    values, n_rows, p = source.block.values, source.n_rows + earlier_rows, source.n_columns
    if source.storage == "sparse":
        is_suited = source.n_stored >= SPARSE_ENTRIES and values.dtype.kind != "c"
    else:
        is_large = n_rows * p * (min(n_rows, p, 512) / 2 + 32) >= DENSE_WORK
        is_suited = is_large and values.dtype in (np.float32, np.float64) and values.flags.aligned
    return is_suited and source.n_rows > 0 and vector_bytes() > 0
