"""A block's part of one pass of an iterative solver: both products on a tile, while it is in cache.

Each function returns `T Y` and, as a last column, T's row sums. Y is the shifted block, and T holds
its weighted scores along the vectors, less the offsets.
"""

import numpy as np
from scipy import sparse

from karhunen._linalg.kernels import thin
from karhunen._linalg.tiles import MAX_TILE_ROWS, runs, tile_rows, tiles
from karhunen._sources.arrays import Array, double, real_type
from karhunen._sources.source import Block
from karhunen._sources.sparse import transposed_view

_KERNEL_TILE_ROWS = 144


def by_library(block: Block, vectors: Array, origin: Array | None, offsets: Array) -> Array:
    device, dtype, (count, p) = block.device, vectors.dtype, vectors.shape
    total = device.zeros((count, p + 1), double(dtype))
    is_sparse = sparse.issparse(block.values)
    placed = np.ascontiguousarray(vectors.conj().T) if is_sparse else device.put(vectors)
    shift = device.put(offsets[:, None])
    for rows, tile in tiles(block, origin, dtype, tile_rows(p, dtype, 256), keep_sparse=True):
        scores = (tile @ placed).conj().T if is_sparse else placed @ device.conj(tile).T
        scores -= shift
        if block.weights is not None:
            scores *= device.put(block.weights[rows], real_type(dtype))
        product = (transposed_view(tile) @ scores.T).T if is_sparse else device.dot(scores, tile)
        total[:, :p] += product
        total[:, p] += device.xp.sum(device.cast(scores, double(dtype)), axis=1)
    return device.get(total)


def by_kernel(block: Block, vectors: Array, origin: Array | None, offsets: Array) -> Array:
    values, dtype, (count, p) = block.values, vectors.dtype, vectors.shape
    is_sparse, n_rows = sparse.issparse(values), values.shape[0]
    step = tile_rows(p, dtype, _KERNEL_TILE_ROWS)
    if is_sparse or origin is not None or values.dtype != dtype:
        pieces = tiles(block, origin, dtype, step, keep_sparse=True)
    else:  # Any layout is read in place. Columns that lie together are read in long runs.
        step = MAX_TILE_ROWS if abs(values.strides[0]) < abs(values.strides[1]) else step
        pieces = ((run, values[run]) for run in runs(n_rows, step))
    factor, recent = thin.zeros(p, count, dtype), thin.zeros(p, count, dtype)
    factor[:, :count] = vectors.T
    total, summed = np.zeros((p + 1, count)), 0
    for rows, tile in pieces:
        scores = thin.zeros(tile.shape[0], count, dtype)
        thin.add_product(scores, tile, factor)
        used = scores[:, :count]
        used -= offsets
        if block.weights is not None:
            used *= block.weights[rows, None]
        thin.add_product(recent, transposed_view(tile) if is_sparse else tile.T, scores)
        total[p] += np.einsum("ij->j", used, dtype=float)
        if rows.stop == n_rows or rows.stop - summed + step > MAX_TILE_ROWS:
            total[:p] += recent[:, :count]
            recent[:], summed = 0, rows.stop
    return np.ascontiguousarray(total.T)
