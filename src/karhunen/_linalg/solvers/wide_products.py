"""The two passes over a wide matrix Z: for ZZᴴ, and for combinations of its rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.products import CrossProducts, product_rows
from karhunen._linalg.basics.tiles import rescaled, root_weights, tile_rows, tiles
from karhunen._linalg.kernels import sparse_products as sparse_kernel
from karhunen._linalg.kernels.machine import Shifted, Side
from karhunen._linalg.kernels.product import write_product
from karhunen._linalg.kernels.scatter import sums_and_products
from karhunen._linalg.solvers.operator import Operator
from karhunen._linalg.summaries.sums import drift, is_very_sparse
from karhunen._sources.arrays import Array, double, epsilon
from karhunen._sources.source import Block
from karhunen._sources.sparse import transposed, transposed_view
from karhunen._sources.threads import in_parallel, runs, split


class InnerProducts(NamedTuple):
    matrix: Array
    epsilon: float
    uncentred: float = 0.0
    """The squared norm of any part of the mean that is still in the rows."""
    grain: Array | None = None


def inner_by_kernel(operator: Operator, block: Block) -> InnerProducts:
    values, moments, gain = block.values, operator.moments, operator.gain
    eps = epsilon(double(operator.precision))
    if sparse.issparse(values):
        is_by_pairs = is_very_sparse(transposed_view(values))
        return (_by_pairs if is_by_pairs else inner_by_library)(operator, block)
    # Bytes that are shifted by whole numbers, and scaled afterwards, have exact products.
    is_whole = values.itemsize == 1 and _is_scaled_alike(operator)
    centre = moments.centre.rounded(operator.precision)
    centre = centre.rebased(np.rint(centre.origin)) if is_whole else centre
    shifted = Shifted(
        values, Side(factors=block.roots), Side(centre.origin, None if is_whole else gain)
    )
    is_single = operator.precision != double(operator.precision)
    found = sums_and_products(shifted.T, seed=0 if is_single else None)
    matrix = found.products * gain.max() ** 2 if is_whole else found.products
    uncentred = moments.weight * float(np.sum((centre.offset * gain) ** 2))
    return InnerProducts(matrix, eps, uncentred, found.grain)


def _is_scaled_alike(operator: Operator) -> bool:
    return bool(np.ptp(operator.gain[operator.moments.squares > 0]) == 0)


def _by_pairs(operator: Operator, block: Block) -> InnerProducts:
    scaled, factor, wide = block.values, operator.gain.max() ** 2, double(operator.precision)
    is_plain = block.weights is None and not operator.centre.origin.any()
    # Products of float32 cannot leave the range of doubles, so their scaling can wait.
    if not (is_plain and scaled.dtype == np.float32 and _is_scaled_alike(operator)):
        found = tiles(block, operator.centre.origin, wide, 0, keep_sparse=True)
        parts = [rescaled(x, root_weights(block, rows, wide), operator.gain) for rows, x in found]
        scaled, factor = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr"), 1
    products = sparse_kernel.cross_products(transposed(scaled))
    products *= factor
    eps = epsilon(wide) * drift(np.diff(scaled.indptr).max())
    return InnerProducts(products, eps, operator.uncentred)


def combined_by_kernel(operator: Operator, block: Block, multiples: Array) -> Array:
    """Return `multiples @ Z`, for multiples that cancel any mean."""
    if sparse.issparse(block.values):
        factor = (multiples if (roots := block.roots) is None else multiples * roots).T
        parts = tiles(block, operator.centre.origin, operator.precision, 0, keep_sparse=True)
        total = sum(sparse_kernel.transposed_product(tile, factor[rows]) for rows, tile in parts)
        return np.ascontiguousarray(np.transpose(total) * operator.gain)
    dtype = operator.precision
    columns = Side(operator.moments.centre.rounded(dtype).origin, operator.gain)
    axes = np.empty((len(multiples), len(operator.gain)), dtype)
    left = Shifted(multiples.astype(dtype, copy=False))
    write_product(left, Shifted(block.values, Side(factors=block.roots), columns), axes)
    return axes


class _Bands:
    """The columns, in a part for each thread, and those in bands that fit the cache."""

    def __init__(self, operator: Operator, block: Block) -> None:
        if sparse.issparse(block.values):
            block = replace(block, values=block.values.tocsc())
        (n, p), dtype, is_host = block.values.shape, operator.precision, block.device.is_host
        self.block = block
        self._step = tile_rows(n, dtype, product_rows(n)) if is_host else max(1, 2**24 // n)
        scratch = n * (2 * n + self._step) * double(dtype).itemsize
        self.parts = split(p, n * p * dtype.itemsize, scratch) if is_host else [slice(0, p)]

    def of(self, part: slice, widening: int = 1) -> Iterator[slice]:
        for run in runs(part.stop - part.start, widening * self._step):
            yield slice(part.start + run.start, part.start + run.stop)


def inner_by_library(operator: Operator, block: Block) -> InnerProducts:
    bands, device, dtype = _Bands(operator, block), block.device, operator.precision

    def of_part(part: slice) -> Array:
        products = CrossProducts(block.values.shape[0], dtype, device)
        for columns in bands.of(part):
            products.add(device.conj(operator.dense_columns(bands.block, columns)).T)
        return products.total()

    matrix, *others = in_parallel(of_part, bands.parts)
    while others:
        matrix += others.pop()
    return InnerProducts(matrix, epsilon(dtype))


def combined_by_library(operator: Operator, block: Block, multiples: Array) -> Array:
    bands, device, dtype = _Bands(operator, block), block.device, operator.precision
    placed = device.put(multiples, dtype)
    axes = np.empty((len(multiples), len(operator.gain)), double(dtype))

    def fill(part: slice) -> None:
        if operator.can_centre_afterwards(block):
            for columns in bands.of(part, 16):
                axes[:, columns] = operator.combine_rows(block, placed, columns)
            return
        for columns in bands.of(part):
            axes[:, columns] = device.get(placed @ operator.dense_columns(bands.block, columns))

    in_parallel(fill, bands.parts)
    return axes
