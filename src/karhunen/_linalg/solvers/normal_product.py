"""A block's part of one pass of an iterative solver: both products on a tile, while it is in cache.

The result is `(T Y)ᵀ` and, as a last row, T's row sums. Y is the shifted block, and T holds its
weighted scores along the vectors, less the offsets.
"""

from functools import partial

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.tiles import (
    LONGEST_RUN,
    MAX_TILE_ROWS,
    has_long_rows,
    runs,
    tile_rows,
    tiles,
)
from karhunen._linalg.kernels import thin
from karhunen._linalg.kernels.choice import kernel_or_twin
from karhunen._sources.arrays import Array, Matrix, double, real_type
from karhunen._sources.source import Block
from karhunen._sources.sparse import transposed_view

_KERNEL_TILE_ROWS = 144


def of_block(
    block: Block, vectors: Array, origin: Array | None, offsets: Array, is_compiled: bool
) -> Array:
    ways = (partial(way, block, vectors, origin, offsets) for way in (_by_kernel, _by_library))
    return kernel_or_twin(is_compiled and len(vectors) <= thin.MAX_WIDTH, *ways)


def _by_library(block: Block, vectors: Array, origin: Array | None, offsets: Array) -> Array:
    device, (count, p), is_sparse = block.device, vectors.shape, sparse.issparse(block.values)
    dtype, short = vectors.dtype, None
    if is_sparse and dtype != double(dtype):  # SciPy adds a sparse product's terms one by one.
        dtype, short = (dtype, LONGEST_RUN) if _suits_runs(block.values) else (double(dtype), None)
    total = device.zeros((p + 1, count), double(dtype))
    placed = np.ascontiguousarray(vectors.conj().T, dtype) if is_sparse else device.put(vectors)
    shift = device.put(offsets[:, None])
    for rows, tile in tiles(block, origin, dtype, tile_rows(p, dtype, 256), True, short):
        scores = (tile @ placed).conj().T if is_sparse else placed @ device.conj(tile).T
        scores -= shift
        if block.weights is not None:
            scores *= device.put(block.weights[rows], real_type(dtype))
        total[:p, :] += (
            transposed_view(tile) @ scores.T if is_sparse else device.dot(scores, tile).T
        )
        total[p, :] += device.xp.sum(device.cast(scores, double(dtype)), axis=1)
    return device.get(total)


def _suits_runs(matrix: Matrix) -> bool:
    """Whether short runs of rows hold enough entries to be quicker than double precision."""
    n_rows, p = matrix.shape
    is_full = n_rows <= LONGEST_RUN or matrix.nnz * LONGEST_RUN > n_rows * max(4 * p, 2**15)
    return is_full and not has_long_rows(matrix)


def _by_kernel(block: Block, vectors: Array, origin: Array | None, offsets: Array) -> Array:
    values, dtype, (count, p) = block.values, vectors.dtype, vectors.shape
    is_sparse, n_rows = sparse.issparse(values), values.shape[0]
    step = tile_rows(p, dtype, _KERNEL_TILE_ROWS)
    if is_sparse or origin is not None or values.dtype != dtype:
        pieces = tiles(block, origin, dtype, step, keep_sparse=True)
    else:  # Any layout is read in place. Columns that lie together are read in long runs.
        step = MAX_TILE_ROWS if abs(values.strides[0]) < abs(values.strides[1]) else step
        pieces = ((run, values[run]) for run in runs(n_rows, step))
    factor = thin.zeros(p, count, dtype)
    factor[:, :count] = vectors.T
    total, summed = thin.zeros(p + 1, factor.shape[1], double(dtype)), 0
    recent = total[:p] if is_sparse else thin.zeros(p, count, dtype)
    for rows, tile in pieces:
        scores = thin.zeros(tile.shape[0], factor.shape[1], double(dtype))
        thin.add_product(scores, tile, factor)
        used = scores[:, :count]
        used -= offsets
        if block.weights is not None:
            used *= block.weights[rows, None]
        turned = transposed_view(tile) if is_sparse else tile.T
        thin.add_product(recent, turned, scores.astype(dtype, copy=False))
        total[p] += np.einsum("ij->j", scores)
        if not is_sparse and (rows.stop == n_rows or rows.stop - summed + step > MAX_TILE_ROWS):
            total[:p] += recent
            recent[:], summed = 0, rows.stop
    return total[:, :count]
