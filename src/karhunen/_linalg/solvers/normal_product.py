"""A block's part of one pass of an iterative solver.

The result is `(T Y)ᵀ` and, as a last row, T's row sums. Y is the shifted block, and T holds its
weighted scores along the vectors, less the offsets.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import iadd
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.axes import along_mean, project_off
from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.tiles import LONGEST_RUN, has_long_rows, tile_rows, tiles
from karhunen._linalg.kernels import sparse_products as sparse_kernel
from karhunen._linalg.kernels.choice import kernel_or_twin, reads
from karhunen._linalg.kernels.machine import Shifted, Side
from karhunen._linalg.kernels.product import write_product
from karhunen._sources.arrays import Array, DType, Matrix, double, real_type
from karhunen._sources.source import Block
from karhunen._sources.sparse import balanced_slices, row_view, transposed_view
from karhunen._sources.threads import in_parallel, runs, split

_KERNEL_ROWS = 2**15
"""With more, the kernel would add too many partial sums in single precision."""


def of_block(block: Block, vectors: Array, origin: Array | None, offsets: Array) -> Array:
    kernel = _by_sparse_kernel if sparse.issparse(block.values) else _by_dense_kernel
    ways = (partial(way, block, vectors, origin, offsets) for way in (kernel, _by_library))
    return kernel_or_twin(reads(block.values, vectors.dtype, origin), *ways)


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


def _by_dense_kernel(block: Block, vectors: Array, origin: Array | None, offsets: Array) -> Array:
    (count, p), dtype = vectors.shape, vectors.dtype
    total, image = np.zeros((p + 1, count)), np.empty((p, count), dtype)
    for rows in runs(len(block.values), _KERNEL_ROWS):
        tile = Shifted(block.values[rows], columns=Side(origin))
        scores = np.empty((len(tile.values), count), dtype)
        write_product(tile, Shifted(vectors.T), scores, -offsets)
        total[p] += _weighted_sums(block, rows, scores)
        write_product(tile.T, Shifted(scores), image)
        total[:p] += image
    return total


def _by_sparse_kernel(block: Block, vectors: Array, origin: Array | None, offsets: Array) -> Array:
    (count, p), dtype = vectors.shape, vectors.dtype
    total = np.zeros((p + 1, count))
    for rows, tile in tiles(block, origin, dtype, 0, keep_sparse=True):
        scores = np.empty((tile.shape[0], count), dtype)
        sparse_kernel.write_product(tile, vectors.T, scores, -offsets)
        total[p] += _weighted_sums(block, rows, scores)
        total[:p] += sparse_kernel.transposed_product(tile, scores)
    return total


def _weighted_sums(block: Block, rows: slice, scores: Array) -> Array:
    """Weight the scores in place, and return their sums."""
    if block.weights is not None:
        scores *= block.weights[rows, None]
    return np.asarray(np.einsum("ij->j", scores, dtype=float))


def turned(block: Block, vectors: Array, centre: Centre, gain: Array, dtype: DType) -> Array:
    """Return `vectors @ ZZᵀ` for all of a sparse Z, which is centred by a projection each side."""
    roots = np.ones(vectors.shape[1]) if block.roots is None else block.roots
    mean = along_mean(block)[None] if centre.offset.any() else np.empty((0, len(roots)))
    factor = (project_off(vectors, mean) * roots).T
    scores, n_parts = np.empty(factor.shape, dtype), len(split(len(roots), 2 * block.values.nnz))
    parts = balanced_slices(block.values, n_parts)

    def each_tile(function: Callable[[slice, Matrix], Any]) -> list[Any]:
        def of_part(part: slice) -> list[Any]:
            found = tiles(Block(row_view(block.values, part)), centre.origin, dtype, 0, True)
            return [function(slice(part.start + x.start, part.start + x.stop), y) for x, y in found]

        return [each for found in in_parallel(of_part, parts, uses_blas=False) for each in found]

    def combine(rows: slice, tile: Matrix) -> Array:
        kernel = partial(sparse_kernel.transposed_product, tile, factor[rows])
        return kernel_or_twin(reads(tile, dtype), kernel, lambda: tile.T @ factor[rows])

    def score(rows: slice, tile: Matrix) -> None:
        kernel = partial(sparse_kernel.write_product, tile, axes, scores[rows], np.zeros(1))
        kernel_or_twin(reads(tile, dtype), kernel, lambda: np.copyto(scores[rows], tile @ axes))

    axes = reduce(iadd, each_tile(combine))
    axes *= (gain * gain)[:, None]
    each_tile(score)
    return np.asarray(project_off(scores.T * roots, mean), vectors.dtype)
