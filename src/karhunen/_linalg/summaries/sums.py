"""The weighted sums and cross-products of a block's shifted rows, by whichever way suits it."""

import os
import zlib
from functools import partial

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.products import CrossProducts, product_rows
from karhunen._linalg.basics.tiles import rescaled, root_weights, tile_rows, tiles
from karhunen._linalg.kernels.choice import kernel_or_twin, reads
from karhunen._linalg.kernels.machine import Shifted, Side
from karhunen._linalg.kernels.scatter import Sums, sums_and_products
from karhunen._linalg.kernels.sparse_products import PAIR_WORK, cross_products, sums_and_squares
from karhunen._sources.arrays import Array, DType, Matrix, double, epsilon, real_type
from karhunen._sources.source import Block
from karhunen._sources.sparse import transposed_view, with_entries

_PAIR_WORK = {False: 500, True: PAIR_WORK}
"""In dense multiply-adds: a product of two stored entries, by SciPy and by a kernel."""
_FILL_WORK = 250
"""And making a cell dense."""


def sums_of(
    block: Block, origin: Array, gain: Array | None, precision: DType, diagonal: bool, earlier: int
) -> tuple[Sums, float]:
    """Return the sums for `(values - origin) * gain`, and the precision of their products.

    `earlier` counts the rows of the same table that came before the block's source.
    """
    values = block.values
    if sparse.issparse(values) and (diagonal or is_very_sparse(values)):
        return _of_sparse(block, origin, gain, diagonal)
    return kernel_or_twin(
        gain is None and not sparse.issparse(values) and reads(values, precision, origin),
        partial(_by_kernel, block, origin, precision, diagonal, earlier),
        partial(_by_library, block, origin, gain, precision, diagonal),
    )


def _by_kernel(
    block: Block, origin: Array, precision: DType, diagonal: bool, earlier: int
) -> tuple[Sums, float]:
    seed, roots = None, block.roots
    if precision != double(precision) and roots is None:
        seed = earlier + block.start + zlib.crc32(os.fsencode(block.place))
    matrix = Shifted(block.values, Side(factors=roots), Side(origin))
    return sums_and_products(matrix, diagonal, seed), epsilon(double(precision))


def rows_in_tile(n_columns: int, precision: DType, diagonal: bool) -> int:
    return tile_rows(n_columns, precision, 4 if diagonal else product_rows(n_columns))


def _by_library(
    block: Block, origin: Array, gain: Array | None, precision: DType, diagonal: bool
) -> tuple[Sums, float]:
    device, p, wide = block.device, block.values.shape[1], double(precision)
    # An unshifted tile may be the data itself, which must not be rescaled.
    is_plain = device.is_host and gain is None and block.weights is None
    shift = None if is_plain and not origin.any() else origin
    sums, squares = device.zeros((p,), wide), device.zeros((p,), real_type(wide))
    products = CrossProducts(0 if diagonal else p, precision, device)
    ones, placed = device.zeros((0,), precision), None if gain is None else device.put(gain)
    for rows, tile in tiles(block, shift, precision, rows_in_tile(p, precision, diagonal)):
        roots = root_weights(block, rows, precision)
        tile = rescaled(tile, roots, placed)
        if ones.shape[0] != tile.shape[0]:
            ones = device.put(np.ones(tile.shape[0], precision))
        if not diagonal:
            products.add(tile)
        elif device.is_host:
            squares += np.einsum("ij,ij->j", tile.conj(), tile).real
        else:
            squares += device.xp.sum(device.xp.abs(tile) ** 2, axis=0)
        multiples = ones if roots is None else roots[:, 0]
        if device.is_host and p > 256:  # NumPy's BLAS threads would compete with SciPy's.
            sums += np.einsum("i,ij->j", multiples, tile)
        else:
            sums += device.dot(device.cast(multiples, device.dtype_of(tile)), tile)
    scatter = device.get(squares) if diagonal else products.total()
    return Sums(device.get(sums), scatter), epsilon(precision)


def _of_sparse(
    block: Block, origin: Array, gain: Array | None, diagonal: bool
) -> tuple[Sums, float]:
    stored, wide = block.values.dtype, double(block.values.dtype)
    is_plain = gain is None and block.weights is None and not origin.any()
    read_as = stored if is_plain and stored == np.float32 else wide
    columns, pairs, coarseness = np.zeros((2, len(origin)), wide), None, 1.0
    for rows, tile in tiles(block, origin, read_as, 0, keep_sparse=True):
        roots = root_weights(block, rows, wide)
        tile = rescaled(tile, roots, gain)
        ways = partial(sums_and_squares, tile), partial(_sums_by_scipy, tile, roots)
        columns += kernel_or_twin(reads(tile) and roots is None, *ways)
        if not diagonal:
            ways = partial(cross_products, tile), partial(_products_by_scipy, tile)
            found = kernel_or_twin(reads(tile), *ways)
            pairs, coarseness = (
                found if pairs is None else pairs + found,
                max(coarseness, drift(_longest_column(tile))),
            )
    return Sums(columns[0], columns[1].real if pairs is None else pairs), epsilon(wide) * coarseness


def _in_doubles(tile: Matrix) -> Matrix:
    return with_entries(tile, tile.data.astype(double(tile.dtype), copy=False))


def _sums_by_scipy(tile: Matrix, roots: Array | None) -> Array:
    tile, ones = _in_doubles(tile), np.ones(tile.shape[0])
    squared = with_entries(tile, (tile.data.conj() * tile.data).real)
    sums = transposed_view(tile) @ (ones if roots is None else roots[:, 0])
    return np.array([sums, transposed_view(squared) @ ones])


def _products_by_scipy(tile: Matrix) -> Array:
    return np.asarray(((tile := _in_doubles(tile)).T.conj() @ tile).toarray())


def sparse_product_work(
    n_stored: int, length: int, side: int, is_compiled: bool
) -> tuple[float, float]:
    """Return the work of a `side` x `side` product: by pairs of entries, and by dense tiles."""
    by_pairs = _PAIR_WORK[is_compiled] * n_stored**2 / (2 * max(length, 1))
    return by_pairs, length * side * (_FILL_WORK + side / 2)


def is_very_sparse(values: Matrix) -> bool:
    """Whether the columns' products are quicker by pairs of stored entries."""
    length, side = values.shape
    by_pairs, by_tiles = sparse_product_work(values.nnz, length, side, reads(values))
    return by_pairs < by_tiles


def drift(n_terms: float) -> float:
    """Return how many times as coarse as BLAS's a sum is that adds so many terms one by one."""
    return max(1.0, float(n_terms) / 64)


def _longest_column(tile: Matrix) -> int:
    """Return a bound, unless it is large enough for the count to be worth its time."""
    n_rows = tile.shape[0]
    return int(n_rows if n_rows <= 2**13 else np.bincount(tile.indices).max(initial=0))
