"""What a block is shifted by before any product, from a look at a few of its rows."""

import numpy as np
from scipy import sparse

from karhunen._linalg.kernels.choice import reads
from karhunen._sources.arrays import Array, DType, Matrix, double
from karhunen._sources.pages import sampled
from karhunen._sources.source import Block

TOLERABLE_CANCELLATION = 1024
"""In double precision, where it saves a shift or the sorting of a sample."""
CONTINUOUS_GAIN = 4
"""By how much the error of a long sum is smaller, if its terms neither repeat nor dwarf others."""
_SAMPLE = 63
_LARGE_BLOCK = 2**16
"""Cells. In a larger block of doubles, a small mean is not worth the copy that shifts it."""


def origin_of(block: Block, precision: DType, diagonal: bool) -> tuple[Array, Array | None]:
    """Return medians of a few rows, and in single precision, their interquartile ranges.

    The medians are values of the data, so a constant column vanishes. There are no ranges if some
    value is a common one.
    """
    values, device = block.values, block.device
    n_rows, p = values.shape
    usable = None if block.weights is None else np.flatnonzero(block.weights)
    population = n_rows if usable is None else len(usable)
    is_shift_free = reads(values) and not sparse.issparse(values)
    if is_shift_free and diagonal and population <= TOLERABLE_CANCELLATION:
        # No row is further from the mean than that.
        return values[0 if usable is None else usable[0]], None
    count = min(population, 5 if p > 4096 or sparse.issparse(values) else _SAMPLE)
    rows = np.arange(1, 2 * count, 2) * population // (2 * count)
    rows = rows if usable is None else usable[rows]
    if not device.is_host:
        sample = device.get(device.xp.take(values, device.put(rows), axis=0))
    elif sparse.issparse(values):
        return _of_sparse_rows(values, rows), None
    else:
        sample = sampled(values, rows)
    ordered = np.sort(sample.astype(np.float32) if sample.dtype == np.float16 else sample, axis=0)
    median = ordered[count // 2]
    if precision != np.float64:
        is_varied = count == _SAMPLE and not (ordered[2:] == ordered[:-2]).any()
        return median, np.abs(ordered[3 * count // 4] - ordered[count // 4]) if is_varied else None
    if n_rows * p > _LARGE_BLOCK and not is_shift_free:
        lower, middle, upper = ordered[[count // 4, count // 2, 3 * count // 4]].astype(float)
        spread = upper - lower
        if np.all(np.abs(middle) <= 12 * spread) and middle @ middle <= 6 * (spread @ spread):
            return np.zeros(p), None
    return median, None


def _of_sparse_rows(values: Matrix, rows: Array) -> Array:
    """A shift would fill a column in, so only those that are far from zero get one."""
    sample = np.zeros((len(rows), values.shape[1]), values.dtype)
    for line, row in zip(sample, rows, strict=True):
        stored = slice(*values.indptr[row : row + 2])
        line[values.indices[stored]] = values.data[stored]
    full = np.flatnonzero(sample.all(axis=0))
    some, origin = (
        sample[:, full].astype(double(values.dtype)),
        np.zeros(values.shape[1], values.dtype),
    )
    far = full[np.abs(some[0]) > 16 * np.abs(some - some[0]).max(axis=0)]
    origin[far] = sample[0, far]
    return origin
