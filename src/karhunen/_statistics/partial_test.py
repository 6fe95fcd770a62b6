"""The F test of a grouping over all dimensions, given others: by permutation, if that is quick."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse, special

from karhunen._linalg.kernels import ops
from karhunen._sources.arrays import Array, Matrix
from karhunen._sources.threads import runs
from karhunen._statistics.permutation import p_value

_PERMUTATIONS, FEWEST_PERMUTATIONS = 999, 199
WORK = 10**10
"""Multiply-adds to spend on all the groupings."""
SHUFFLE = 300
"""The multiply-adds that it costs to shuffle a row."""
_GATHER = 40
"""The multiply-adds that it costs to fetch a cell of a row's design."""
_LARGE_GROUP = 1000
"""Rows. The centres of groups that are all so large are normal enough for the F distribution."""
_ALIASED = 1e-9
_CENTRED = 1e-24
"""A squared mean within this share of the rows' mean square is rounding."""
_TILE_CELLS = 2**16


@dataclass(frozen=True)
class Geometry:
    """The space in which an analysis sees its rows: their coordinates, or their inner products."""

    matrix: Array
    is_gram: bool = False

    def of_rows(self, rows: Array) -> "Geometry":
        """Return these rows about their own mean, in the form that is cheaper."""
        if self.is_gram:
            matrix = self.matrix if rows.all() else self.matrix[np.ix_(rows, rows)]
            return Geometry(
                matrix - (means := matrix.mean(axis=0)) - means[:, None] + means.mean(), True
            )
        matrix = self.matrix if rows.all() else self.matrix[rows]
        mean = np.einsum("ij->j", matrix) / len(matrix)
        if matrix is not self.matrix or mean @ mean > _CENTRED * self.squares.mean():
            matrix = matrix - mean
        elif matrix.shape[1] <= len(matrix):
            return self
        return (
            Geometry(matrix @ matrix.T, True) if matrix.shape[1] > len(matrix) else Geometry(matrix)
        )

    def mapped(self, linear: Callable[[Array], Array]) -> "Geometry":
        """Return the rows that a linear function makes of these."""
        matrix = linear(self.matrix)
        return Geometry(linear(matrix.T) if self.is_gram else matrix, self.is_gram)

    @cached_property
    def squares(self) -> Array:
        return (
            self.matrix.diagonal()
            if self.is_gram
            else np.einsum("ij,ij->i", self.matrix, self.matrix)
        )

    def lengths(self, sums: Matrix) -> Array:
        """Return the squared length of each of these combinations of the rows."""
        images = sums @ self.matrix
        return np.asarray(((sums if self.is_gram else images) * images).sum(axis=1))

    def products(self, sums: Matrix, codes: Array) -> Array:
        """Return each row's inner product with the combination that its code names."""
        images = sums @ self.matrix
        if self.is_gram:
            return np.asarray(images[codes, np.arange(len(codes))])
        parts = runs(len(codes), max(_TILE_CELLS // images.shape[1], 1))
        return np.concatenate([np.vecdot(images[codes[x]], self.matrix[x]) for x in parts])

    @cached_property
    def directions(self) -> float:
        """How many equal eigenvalues would spread as these do (Box 1954)."""
        gram = self.matrix
        if not self.is_gram:
            gram = ops.plain_sums_and_products(gram, np.zeros(gram.shape[1])).products
        return float(np.trace(gram) ** 2 / np.sum(gram**2))


def affordable_permutations(work: float, cost: float) -> int:
    """Return zero where the rows are too many to shuffle, and so enough for the F distribution."""
    if 3 * _PERMUTATIONS * cost <= work:
        return _PERMUTATIONS
    return FEWEST_PERMUTATIONS if FEWEST_PERMUTATIONS * cost <= work else 0


@dataclass(frozen=True)
class Outcome:
    df: int
    r2: float
    """The share of all the variation that the grouping explains beyond the others."""
    f: float = np.nan
    p_value: float = np.nan
    permutations: int = 0


def indicators(*codes: Array) -> Matrix:
    """Return a column of ones and zeros for each level of each of these groupings."""
    starts = np.cumsum([0, *(x.max() + 1 for x in codes)])
    columns = (np.column_stack(codes) + starts[:-1]).ravel()
    rows = np.arange(0, len(columns) + 1, len(codes))
    return sparse.csr_array((np.ones(len(columns)), columns, rows), (len(codes[0]), starts[-1]))


def cross_table(first: Array, second: Array, weights: Array | None = None) -> Array:
    """Return the number, or the weight, of the rows in each pair of levels."""
    a, b = first.max() + 1, second.max() + 1
    return np.bincount(first * b + second, weights, a * b).reshape(a, b)


def _cross_products(codes: list[Array], weights: Array | None) -> Array:
    """The cross-products of the groupings' indicators, which are their cross tables."""
    above = {
        (i, j): cross_table(codes[i], codes[j], weights)
        for j in range(len(codes))
        for i in range(j + 1)
    }
    places = range(len(codes))
    return np.block([[above[i, j] if i <= j else above[j, i].T for j in places] for i in places])


def whitener(products: Array, size: float) -> Array:
    """Return W such that Wᵀ products W is the identity, without what is rounding beside `size`."""
    values, vectors = np.linalg.eigh(products)
    is_real = values > _ALIASED * size
    return np.asarray(vectors[:, is_real] / np.sqrt(values[is_real]))


def partial_test(
    geometry: Geometry,
    codes: Array,
    given: Sequence[Matrix] = (),
    work: float = 0,
    weights: Array | None = None,
    strata: Array | None = None,
) -> Outcome:
    """Test whether the centres of groups differ, once the `given` groupings are allowed for.

    This is PERMANOVA (Anderson 2001), with the residuals of the given groupings shuffled (Freedman
    and Lane 1983). Weighted rows, large groups and any that are too much `work` get the F
    distribution. Each of `given` has a code for each row, or a column for each level with the rows'
    shares of it. Rows are shuffled only within any `strata`; the F test takes those as given.
    """
    factors, n = [np.zeros_like(codes), *given, codes], float(len(codes))
    whole_rows = geometry
    if is_coded := all(x.ndim == 1 for x in given):
        design = indicators(*factors)
    else:
        blocks = [indicators(x) if x.ndim == 1 else sparse.csr_array(x) for x in factors]
        design = sparse.hstack(blocks, "csr")
    if weights is not None:
        roots, n, work = np.sqrt(weights)[:, None], float(weights.sum()), 0
        geometry = geometry.mapped(lambda rows: roots * (rows - weights @ rows / n))
        design = sparse.csr_array(design.multiply(roots))
    products = _cross_products(factors, weights) if is_coded else (design.T @ design).toarray()
    cut = design.shape[1] - codes.max() - 1
    known, before = design[:, :cut] if given else None, whitener(products[:cut, :cut], n)
    slopes = before @ (before.T @ products[:cut, cut:])
    own = whitener(products[cut:, cut:] - products[cut:, :cut] @ slopes, n)
    added = np.r_[-slopes @ own, own]  # The design times this is an orthonormal basis.
    whole, rank, df = float(geometry.squares.sum()), before.shape[1], own.shape[1]
    if not whole > 0:
        return Outcome(df, np.nan)
    if known is not None:
        geometry = geometry.mapped(
            lambda rows: rows - known @ (before @ (before.T @ (known.T @ rows)))
        )
    left = float(geometry.squares.sum())
    explained = float(geometry.mapped(lambda rows: added.T @ (design.T @ rows)).squares.sum())
    # Rows that count as less than one each lose that much less to each parameter.
    freedom = n - (rank + df) * min(n / len(codes), 1)
    if not df or freedom < 1 or left <= 1e-12 * whole:
        return Outcome(df, explained / whole)
    f = (
        explained / df / ((left - explained) / freedom)
        if explained < (1 - 1e-12) * left
        else np.inf
    )
    cost = (rank + df) * (geometry.matrix.size + _GATHER * n) + SHUFFLE * n
    work *= np.bincount(codes).min() < _LARGE_GROUP
    if not (count := affordable_permutations(work * (20 if geometry.is_gram else 1), cost)):
        if strata is not None:
            within = partial_test(whole_rows, codes, [*given, strata], 0, weights)
            return Outcome(df, explained / whole, f, within.p_value)
        directions = geometry.directions
        p = float(special.fdtrc(df * directions, freedom * directions, f))
        return Outcome(df, explained / whole, f, p)
    basis = np.c_[design @ added, np.empty((len(codes), 0)) if known is None else known @ before].T

    def ratio(orders: Array) -> Array:
        parts = geometry.lengths(basis[:, orders].reshape(-1, len(codes))).reshape(len(basis), -1)
        return np.asarray(
            parts[:df].sum(axis=0) / np.maximum(left - parts.sum(axis=0), 1e-12 * left)
        )

    p = p_value(ratio, len(codes), basis.size, count, 0, strata)
    return Outcome(df, explained / whole, f, p, count)
