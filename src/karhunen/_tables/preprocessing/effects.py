"""The effects of known conditions on each column, by least squares in one pass.

This is limma's `removeBatchEffect` (Ritchie and others 2015): the protected effects are fitted
beside the conditions, and only the latter are taken out. A column uses the rows that it has.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.finite import check_finite
from karhunen._sources.adjusted import adjust_rows
from karhunen._sources.arrays import Array, Matrix, epsilon, result_type
from karhunen._sources.mapped import number_rows, row_numbers
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block, Source
from karhunen._sources.sparse import in_memory, with_entries
from karhunen._sources.threads import runs
from karhunen._tables.conditions import Conditions, cross_products, least_squares_inverse

_TILE_CELLS = 2**20
_NEARLY_ALL = 1 - 1e-6
_ROUNDINGS = 16


@dataclass(frozen=True)
class _Sums:
    """Weighted sums over rows, of cells measured from an origin."""

    products: Array
    """Of the design with each column."""
    squares: Array
    lost: Array | None = None
    """For each column, the cross-products of the design in the rows where it is blank."""

    def __add__(self, other: Self) -> "_Sums":
        lost = [each.lost for each in (self, other) if each.lost is not None]
        total = np.sum(lost, axis=0) if lost else None
        return _Sums(self.products + other.products, self.squares + other.squares, total)


def fit_effects(source: Source, conditions: Conditions, weights: Array) -> tuple[Array, Array]:
    """Return the conditions' effects, and the level of each column that they wholly explain."""
    design, q = conditions.whole_design(weights), conditions.design.shape[1]
    is_at_hand = source.storage == "memory" and source.n_rows
    origin = np.nan_to_num(source.collect().values[0].astype(float)) if is_at_hand else None
    sums = _sum_rows(source, design, weights, origin)
    products = cross_products(design, weights)
    if sums.lost is None:
        slopes = least_squares_inverse(products) @ sums.products
    else:
        left = products - sums.lost
        left[np.abs(left) < 1e-12 * products.max()] = 0  # A batch may lack a column altogether.
        slopes = np.einsum("jab,bj->aj", least_squares_inverse(left), sums.products)
    effects, levels = conditions.terms.centred(slopes[-q:]), np.full(source.n_columns, np.nan)
    is_explained = np.sum(slopes * sums.products, axis=0) > _NEARLY_ALL * sums.squares
    if len(close := np.flatnonzero(is_explained)):
        rows = adjust_rows(
            source.select(close.tolist()), conditions.design, effects[:, close], levels[close]
        )
        sizes = np.sqrt(sums.squares / weights.sum()) + (0 if origin is None else np.abs(origin))
        levels[close] = _levels(rows, weights, sizes[close] * epsilon(result_type(source.dtype)))
    return effects, levels


def _levels(rows: Source, weights: Array, roundings: Array) -> Array:
    """Return the value of each column that varies only by rounding, lest that be standardised."""

    def ends(block: Block) -> Array:
        cells = block.dense()[weights[row_numbers(block)] > 0].astype(float)
        return np.array([np.fmax.reduce(x, initial=-np.inf) for x in (cells, -cells)])

    high, low = number_rows(rows).reduce(ends, lambda a, b: np.fmax(a, b)) * [[1], [-1]]
    return np.where(high - low <= 2 * _ROUNDINGS * roundings, high, np.nan)


def _sum_rows(source: Source, design: Matrix, weights: Array, origin: Array | None) -> _Sums:
    of_block = partial(_sum_block, design, weights, origin)
    return number_rows(source).reduce(of_block, _Sums.__add__)


def _sum_block(design: Matrix, weights: Array, origin: Array | None, block: Block) -> _Sums:
    whole, is_sparse = in_memory(block), sparse.issparse(block.values)
    p, q = whole.n_columns, design.shape[1]
    sums = _Sums(np.zeros((q, p)), np.zeros(p))
    per_row = max(whole.count_stored(whole.n_rows) // max(whole.n_rows, 1), 1)
    for run in runs(whole.n_rows, max(_TILE_CELLS // per_row, 4 * q)):
        part = whole.part(run)
        own, repeats = design[row_numbers(part)], weights[row_numbers(part)]
        stored = part.values.data if is_sparse else part.dense()
        stored = stored.astype(float) if origin is None else stored - origin
        lost = None
        if not np.isfinite(stored).all():
            check_finite(replace(part, weights=None), allow_missing=True)
            blank, stored = np.isnan(stored), np.nan_to_num(stored)
            blank = with_entries(part.values, blank) if is_sparse else blank
            lost = _lost_products(sparse.csc_array(blank), own, repeats)
        cells = with_entries(part.values, stored) if is_sparse else stored
        products = own.multiply(repeats[:, None]).T.tocsr() @ cells
        squares = repeats @ (cells * cells)
        sums += _Sums(products.toarray() if is_sparse else products, squares, lost)
    return sums


def _lost_products(blank: Matrix, design: Matrix, weights: Array) -> Array:
    """Return for each column the design's cross-products over its blank rows."""
    p, q = blank.shape[1], design.shape[1]
    reserve(48 * p * q * q, "Regressing columns that have blanks", "Give fewer conditions.")
    dense, weighted = design.toarray(), blank.multiply(weights[:, None]).T.tocsr()
    return np.stack([weighted @ (dense * column[:, None]) for column in dense.T], axis=1)
