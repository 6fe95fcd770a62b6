"""A sparse matrix times a few vectors, or times itself. SciPy keeps no sum in registers."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.operands import Affine, InnerProducts, Standardised
from karhunen._linalg.basics.tiles import rescale_tile, root_weights, tiles
from karhunen._linalg.kernels import machine
from karhunen._linalg.kernels.machine import aligned
from karhunen._linalg.kernels.product import weight_and_sum
from karhunen._linalg.kernels.programs import sparse_loops
from karhunen._linalg.kernels.programs.program import DOUBLE, INDEX, LINE, Program
from karhunen._linalg.kernels.twins import mirror
from karhunen._sources.arrays import Array, DType, Matrix, epsilon
from karhunen._sources.source import Block
from karhunen._sources.sparse import canonical, transposed
from karhunen._sources.threads import in_parallel, stop_if_abandoned

PAIR_WORK = 55
"""The dense multiply-adds that take as long as one product of two stored entries."""
_WAKING = 4
"""Threads that run Python need so many times the work of a kernel's helpers to pay."""
_BAND_CELLS = 2**17
"""Of the rows of the product that are in cache at once; about half of them are touched."""


def _bound(program: Program, matrix: Matrix) -> Any:
    """Return a function of the arguments that follow the matrix's own."""
    index_type = matrix.indices.dtype
    starts = np.ascontiguousarray(matrix.indptr, index_type)
    arrays = starts, np.ascontiguousarray(matrix.indices), np.ascontiguousarray(matrix.data)
    run = machine.load_kernel(program, matrix.dtype, index_type).run
    return lambda *others: run(len(starts) - 1, *(each.ctypes.data for each in arrays), *others)


def _in_lines(factor: Array, dtype: DType) -> tuple[Array, int]:
    width = machine.rounded_up(factor.shape[1], LINE // dtype.itemsize)
    padded, address = aligned((len(factor), width), dtype, is_zero=width > factor.shape[1])
    padded[:, : factor.shape[1]] = factor
    return padded, address


def write_product(matrix: Matrix, factor: Array, out: Array, constant: Array) -> None:
    """Write `matrix @ factor + constant`, where `out` has the matrix's type."""
    # A kernel trusts its addresses.
    assert (*out.shape, len(factor)) == (matrix.shape[0], factor.shape[1], matrix.shape[1])
    assert out.flags.c_contiguous
    assert out.dtype == matrix.dtype
    run, (padded, factor_at) = _bound(sparse_loops.gather, matrix), _in_lines(factor, out.dtype)
    added, added_at = aligned(padded.shape[1:], DOUBLE)
    added[: out.shape[1]] = constant
    run(factor_at, len(added), added_at, out.ctypes.data, out.shape[1])


def transposed_product(matrix: Matrix, factor: Array) -> Array:
    """Return `matrixᵀ @ factor`, in double precision."""
    assert len(factor) == matrix.shape[0]
    run, (padded, factor_at) = (
        _bound(sparse_loops.spread, matrix),
        _in_lines(factor, matrix.dtype),
    )
    shape = matrix.shape[1], padded.shape[1]
    (recent, recent_at), (total, total_at) = aligned(shape, matrix.dtype), aligned(shape, DOUBLE)
    counts = np.zeros(len(total), np.uint8)
    run(factor_at, shape[1], recent_at, counts.ctypes.data, total_at)
    total += recent
    return total[:, : factor.shape[1]]


def sums_and_squares(matrix: Matrix) -> Array:
    """Return the columns' sums and their sums of squares, as two rows."""
    totals = np.zeros((matrix.shape[1], 2))
    _bound(sparse_loops.add_columns, matrix)(totals.ctypes.data)
    return totals.T


def cross_products(matrix: Matrix) -> Array:
    """Return `matrixᵀ @ matrix`, in double precision."""
    matrix = canonical(matrix)
    run, (n, p) = _bound(sparse_loops.add_pairs, matrix), matrix.shape
    products = np.zeros((p, p))
    n_threads = machine.threads_for(PAIR_WORK * matrix.nnz**2 / max(2 * n, 1) / _WAKING)
    # The rows of a triangle get shorter.
    edges = [round(p - p * (1 - i / n_threads) ** 0.5) for i in range(n_threads + 1)]

    def add_bands(part: range) -> None:
        cursors = matrix.indptr.astype(INDEX)
        for first in part[:: 1 + _BAND_CELLS // p]:
            stop_if_abandoned()
            stop = min(first + 1 + _BAND_CELLS // p, part.stop)
            run(cursors.ctypes.data, first, stop, products.ctypes.data, p)

    in_parallel(add_bands, [range(*pair) for pair in pairwise(edges)], uses_blas=False)
    mirror(products)
    return products


def shifted_product(block: Block, affine: Affine, out: Array) -> bool:
    """Write the map of a block's rows into `out`, and return whether that is finite."""
    for rows, tile in tiles(block, affine.origin, affine.precision, 0, keep_sparse=True):
        write_product(tile, affine.scaled_matrix, out[rows], affine.constant)
    return bool(np.isfinite(out).all())


def normal_product(block: Block, vectors: Array, origin: Array | None, offsets: Array) -> Array:
    """Return YᵀT above the column sums of T, the weighted scores of the shifted block Y."""
    count, p = vectors.shape
    total = np.zeros((p + 1, count))
    for rows, tile in tiles(block, origin, vectors.dtype, 0, keep_sparse=True):
        scores = np.empty((tile.shape[0], count), vectors.dtype)
        write_product(tile, vectors.T, scores, -offsets)
        total[p] += weight_and_sum(block, rows, scores)
        total[:p] += transposed_product(tile, scores)
    return total


def inner_products(z: Standardised) -> InnerProducts:
    """Return ZZᵀ, by pairs of stored entries."""
    block, centre = z.block, z.defer_mean()
    scaled, factor = block.values, z.gain.max() ** 2
    is_plain = block.weights is None and not centre.origin.any()
    # Products of float32 cannot leave the range of doubles, so their scaling can wait.
    if not (is_plain and scaled.dtype == np.float32 and z.is_scaled_alike):
        parts = [
            rescale_tile(tile, root_weights(block, rows, DOUBLE), z.gain)
            for rows, tile in tiles(block, centre.origin, DOUBLE, 0, keep_sparse=True)
        ]
        scaled, factor = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr"), 1
    products = cross_products(transposed(scaled))
    products *= factor
    precision = epsilon(DOUBLE) * coarseness(np.diff(scaled.indptr).max())
    return InnerProducts(products, precision, centre.offset)


def combine_rows(z: Standardised, multiples: Array) -> Array:
    """Return `multiples @ Z`, for multiples that cancel any mean."""
    roots = z.block.roots
    factor = (multiples if roots is None else multiples * roots).T
    parts = tiles(z.block, z.defer_mean().origin, z.precision, 0, keep_sparse=True)
    total = sum(transposed_product(tile, factor[rows]) for rows, tile in parts)
    return np.ascontiguousarray(np.transpose(total) * z.gain)


def coarseness(n_terms: float) -> float:
    """Return how many times as coarse as BLAS's a sum is that adds so many terms one by one."""
    return max(1.0, float(n_terms) / 64)
