"""From rows, or from a matrix as it was printed, to the correlations that are factored."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from karhunen._linalg.basics.finite import CellError, check_finite
from karhunen._linalg.blanks.incomplete_moments import normal_em, pairwise
from karhunen._linalg.summaries.survey import survey
from karhunen._messages import by_caller, listing, parameter, plural, warn
from karhunen._models.base.checked_rows import check_rows
from karhunen._models.latent.likelihood import Observed
from karhunen._roles.matrices import mirror_triangle, standardise_matrix
from karhunen._sources.arrays import Array, Centre
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block, checked_weights
from karhunen._sources.threads import blas_for, runs
from karhunen._tables.table import Table
from karhunen.errors import DataError, KarhunenWarning, ParameterError

_FEWEST_ROWS = 3
_MATRICES = 12
_VANISHING = 1e-7
_LEAST_EIGENVALUE = 1e-3
_MOST_LEVELS = 12
_EMPTY_CELL = 0.5
"""What an empty cell of a table counts for, as in R's psych. Otherwise it may force ±1."""
_LARGEST = 1 - 1e-9
_FAR = 9.0
"""Stands for an infinite threshold."""
_TOLERANCE, _MOST_STEPS = 1e-9, 60
_PAIRS_AT_ONCE = 4096
_NULL_DRAWS, _NULL_ROWS = 30, 5000


@dataclass(frozen=True)
class Items:
    codes: Array
    """Each cell's place among its column's levels; -1 for a blank."""
    weights: Array

    @classmethod
    def of(cls, table: Table, values: Array, weights: Array) -> Self:
        values = values[weights > 0]
        codes = np.full(values.shape, -1, np.int8)
        for j, column in enumerate(values.T):
            levels, places = np.unique(column[known := ~np.isnan(column)], return_inverse=True)
            if len(levels) > _MOST_LEVELS:
                raise DataError(
                    f"Column {table.column_name(j)} has {len(levels):,} different values, and a "
                    f"polychoric correlation suits items with at most {_MOST_LEVELS}. Leave it "
                    "out, make it supplementary, or use Pearson's correlations."
                )
            codes[known, j] = places
        return cls(codes, weights[weights > 0])

    def correlations(self, tolerance: float = _TOLERANCE) -> Array:
        """Return the polychoric correlations, with thresholds from each item's own shares."""
        (n, p), size = self.codes.shape, int(self.codes.max()) + 1
        reserve(24 * (p * size) ** 2, f"The tables of {p:,} items", "Choose fewer columns.")
        counts = np.zeros((p * size, p * size))
        for rows in runs(n, max(2**21 // (p * size), 256)):
            marks = (self.codes[rows, :, None] == np.arange(size)).reshape(-1, p * size)
            roots = marks * np.sqrt(self.weights[rows, None])
            counts += roots.T @ roots
        margins = counts.diagonal().reshape(p, size)
        shares = np.minimum(np.cumsum(margins, axis=1) / margins.sum(axis=1, keepdims=True), 1)
        cuts = np.clip(special.ndtri(np.c_[np.zeros(p), shares[:, :-1], np.ones(p)]), -_FAR, _FAR)
        cuts[:, 1:][np.cumsum(margins[:, ::-1] > 0, axis=1)[:, ::-1] - (margins > 0) == 0] = _FAR
        tables, matrix = counts.reshape(p, size, p, size), np.eye(p)
        firsts, seconds = np.triu_indices(p, 1)
        for some in runs(len(firsts), _PAIRS_AT_ONCE):
            a, b = firsts[some], seconds[some]
            exists = (margins[a, :, None] > 0) & (margins[b, None] > 0)
            cells = np.where(exists & (tables[a, :, b] == 0), _EMPTY_CELL, tables[a, :, b])
            h, k = cuts[a, :, None], cuts[b, None]
            matrix[a, b] = matrix[b, a] = _polychoric(cells, h, k, tolerance)
        return matrix

    def null_eigenvalues(self, seed: int) -> Array:
        """Return a spectrum for each of some tables whose columns have been shuffled."""
        rng, n = np.random.default_rng(seed), float(self.weights.sum())
        rows = np.arange(len(self.codes))
        if np.ptp(self.weights) or n != len(rows) or n > _NULL_ROWS:
            rows = rng.choice(rows, int(min(n, _NULL_ROWS)), p=self.weights / n)
        spectra = []
        for _ in range(_NULL_DRAWS):
            shuffled = Items(rng.permuted(self.codes[rows], axis=0), np.ones(len(rows)))
            values = np.linalg.eigvalsh(shuffled.correlations(0.02))
            # Chance correlations shrink with the root of the number of rows.
            spectra.append(1 + (values - 1) * (len(rows) / n) ** 0.5)
        return np.array(spectra)[:, ::-1]


@dataclass(frozen=True)
class Correlations:
    matrix: Array
    n: float
    """The number of rows that the tests count."""
    spread: Array
    centre: Centre | None
    """None where only the matrix was given."""
    items: Items | None = None
    """The answers, where the correlations are polychoric."""


def of_items(table: Table, weights: Any, missing: str | None) -> Correlations:
    """Return polychoric correlations, repaired if they are not positive definite."""
    values = table.dense().astype(float, copy=False)
    pearson = of_rows(table, weights, missing if missing in ("raise", "listwise") else "pairwise")
    weights = np.ones(len(values)) if weights is None else checked_weights(weights, len(values))
    if missing == "listwise":
        weights = weights * ~np.isnan(values).any(axis=1)
    items = Items.of(table, values, weights)
    values, vectors = np.linalg.eigh(matrix := items.correlations())
    if values[0] < _LEAST_EIGENVALUE:
        repaired = _unit_diagonal((vectors * np.maximum(values, _LEAST_EIGENVALUE)) @ vectors.T)
        warn(
            f"The polychoric correlations were not positive definite (an eigenvalue was "
            f"{values[0]:.2g}), and were repaired: none moved by more than "
            f"{np.abs(repaired - matrix).max():.2g}. Rare answers are the usual cause.",
            KarhunenWarning,
        )
        matrix = repaired
    return replace(pearson, matrix=matrix, items=items)


def of_rows(table: Table, weights: Any, missing: str | None) -> Correlations:
    """Return Pearson's correlations, with any blanks treated as `missing` says."""
    p = table.source.n_columns
    purpose = f"Factoring the correlations of {p:,} columns"
    reserve(8 * _MATRICES * p * p, purpose, "Choose fewer columns, or use ProbabilisticPCA.")
    square = mirror_triangle(table.dense()) if table.source.n_rows == p else None
    if square is not None and np.allclose(square.diagonal(), 1) and np.allclose(square, square.T):
        raise ParameterError(
            "The table looks like a correlation matrix, and not like rows of data. Give the "
            "number of rows that it came from "
            + by_caller(command="with --matrix.", python="as n_samples, to fit_matrix or analyze.")
        )
    table = table.weighted(weights)
    try:
        return _of_complete(table)
    except CellError as error:
        if missing in (None, "raise") or not np.isnan(error.value):
            raise
    if missing != "listwise":
        return _of_incomplete(table, Observed.of(table), missing == "pairwise")
    values = table.dense()
    with table.naming_cells():
        check_finite(Block(values), allow_missing=True)
    kept = ~np.isnan(values).any(axis=1)
    if (count := int(kept.sum())) < _FEWEST_ROWS:
        raise DataError(
            f"Listwise deletion leaves {plural(count, 'row')}. Use "
            f'{parameter("missing", "impute")} or "pairwise", or leave out the emptiest columns.'
        )
    weights = None if weights is None else checked_weights(weights, len(values))[kept]
    return _of_complete(table.with_values(values[kept]).weighted(weights))


def _of_complete(table: Table) -> Correlations:
    with table.naming_cells():
        moments = survey(table.source, np.dtype(float), center=True, diagonal=False)
    check_rows(moments.weight, _FEWEST_ROWS)
    _check_varying(table, moments.true_norms)
    spread = moments.norms / np.sqrt(moments.weight - 1)
    return Correlations(_unit_diagonal(moments.scatter), moments.weight, spread, moments.centre)


def _of_incomplete(table: Table, data: Observed, is_pairwise: bool) -> Correlations:
    _check_varying(table, data.norms)
    blank, weights, spread = data.blank, data.weights, data.spread
    standard = data.centred / spread
    shared = (~blank.T * weights) @ ~blank
    if shared.min() < _FEWEST_ROWS:
        a, b = np.unravel_index(np.argmin(shared), shared.shape)
        raise DataError(
            f"Columns {table.column_name(int(a))} and {table.column_name(int(b))} have values "
            f"together in {shared.min():g} rows, too few for a correlation. Leave one out."
        )
    n = float(1 / np.mean(1 / shared[np.triu_indices(len(shared), 1)]))
    if is_pairwise:
        spread = data.norms / np.sqrt(data.counts - 1)
        return Correlations(pairwise(standard, blank, weights), n, spread, data.centre)
    if data.counts.min() <= len(shared):
        raise DataError(
            f"Column {table.column_name(int(np.argmin(data.counts)))} has {data.counts.min():g} "
            f"values, too few to estimate its blanks from {len(shared) - 1:,} other columns. "
            f"Leave it out, or use {parameter('missing', 'pairwise')}."
        )
    with blas_for(standard.size):
        mean, covariance = _by_em(standard, blank, weights)
    total = weights.sum()
    centre = Centre(data.centre.origin, data.centre.offset + mean * spread)
    spread = spread * np.sqrt(covariance.diagonal() * total / (total - 1))
    return Correlations(_unit_diagonal(covariance), n, spread, centre)


def _by_em(standard: Array, blank: Array, weights: Array) -> tuple[Array, Array]:
    """Return the mean and the covariance.

    Any m columns are exactly related in m rows. Where so few rows have them all, the likelihood
    grows without limit towards a singular matrix that means nothing.
    """
    outcome = normal_em(standard, blank, weights)
    values, vectors = np.linalg.eigh(outcome.point[1:])
    related = np.abs(vectors[:, 0]) > 1e-3
    is_unbounded = weights[~blank[:, related].any(axis=1)].sum() <= related.sum()
    if values[0] < _VANISHING and not is_unbounded:
        return outcome.point[0], (vectors * np.where(values < _VANISHING, 0, values)) @ vectors.T
    if is_unbounded and (values[0] < _VANISHING or not outcome.converged):
        outcome = normal_em(standard, blank, weights, prior=1)
        warn(
            "So few rows are complete that the likelihood of the correlations has no maximum. "
            "They were shrunk towards zero by the weight of one row, and the tests are only a "
            "rough guide. Add rows, or leave out the emptiest columns."
        )
    if not outcome.converged:
        warn(
            f"EM for the correlations still moved by {outcome.change:.1e}, where "
            f"{outcome.tolerance:g} was wanted. Drop the emptiest columns, or use "
            f"{parameter('missing', 'pairwise')}."
        )
    return outcome.point[0], outcome.point[1:]


def _unit_diagonal(covariance: Array) -> Array:
    roots = np.sqrt(covariance.diagonal())
    matrix = covariance / roots / roots[:, None]
    np.fill_diagonal(matrix, 1)
    return np.asarray(matrix)


def _check_varying(table: Table, sizes: Array) -> None:
    if not (sizes > 0).all():
        raise DataError(
            "A column without variance has no correlations. Leave out "
            f"{listing(table.column_labels[~(sizes > 0)])}."
        )


def of_matrix(table: Table, n: int) -> Correlations:
    matrix, spread = standardise_matrix(table)
    return Correlations(matrix, n, spread, None)


def _polychoric(cells: Array, h: Array, k: Array, tolerance: float) -> Array:
    """Return the correlations of normal variables that pairs of items were cut from (Olsson 1979).

    Each maximises the likelihood of its table of `cells`, given the thresholds `h` and `k`. All
    pairs are solved together, by Fisher's scoring, with bisection where that would leave the
    bracket.
    """
    estimates = np.zeros(len(cells))
    low, high = np.outer([-_LARGEST, _LARGEST], np.ones(len(cells)))
    left = np.arange(len(cells))
    for _ in range(_MOST_STEPS):
        r = estimates[left]
        chances, slopes = map(_by_cell, _normal(h[left], k[left], r[:, None, None]))
        ratios = slopes / np.maximum(chances, 1e-14)
        score = np.sum(cells[left] * ratios, axis=(1, 2))
        information = np.sum(cells[left] * ratios**2, axis=(1, 2))
        low[left] = np.where(score > 0, r, low[left])
        high[left] = np.where(score < 0, r, high[left])
        step = r + score / np.maximum(information, 1e-300)
        is_inside = (step >= low[left]) & (step <= high[left])
        estimates[left] = np.where(is_inside, step, (low[left] + high[left]) / 2)
        if not len(left := left[np.abs(estimates[left] - r) > tolerance]):
            break
    return estimates


def _by_cell(corners: Array) -> Array:
    return np.diff(np.diff(corners, axis=1), axis=2)


def _normal(h: Array, k: Array, r: Array) -> tuple[Array, Array]:
    """Return the bivariate normal distribution (Owen 1956), and its slope in r: the density."""
    h, k = (np.where(np.abs(x) < 1e-12, 1e-12, x) for x in (h, k))
    root, below = np.sqrt(1 - r * r), (special.ndtr(h), special.ndtr(k))
    density = np.exp((2 * r * h * k - h * h - k * k) / (2 * root**2)) / (2 * np.pi * root)
    chances = below[0] * below[1]
    if r.any():
        inner = np.s_[:, 1:-1, 1:-1]
        x, y = (np.broadcast_to(each, chances.shape)[inner] for each in (h, k))
        owen = special.owens_t(x, (y / x - r) / root) + special.owens_t(y, (x / y - r) / root)
        chances[inner] = ((below[0] + below[1]) / 2)[inner] - owen - (x * y < 0) / 2
    return chances, density
