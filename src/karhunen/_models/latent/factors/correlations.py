"""From rows, or from a matrix as it was printed, to the correlations that are factored."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.finite import CellError, check_finite
from karhunen._linalg.blanks.incomplete_moments import normal_em, pairwise
from karhunen._linalg.summaries.survey import survey
from karhunen._models.base.cells import check_rows
from karhunen._models.base.warn import warn
from karhunen._models.latent.factors.polychoric import Items
from karhunen._models.latent.rows import Observed
from karhunen._option import by_caller, parameter
from karhunen._roles.matrices import mirrored, standardised
from karhunen._sources.arrays import Array
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block, checked_weights
from karhunen._sources.threads import blas_for
from karhunen._tables.names import listing, plural
from karhunen._tables.table import Table
from karhunen.errors import DataError, KarhunenWarning, ParameterError

_FEWEST_ROWS = 3
_MATRICES = 12
_VANISHING = 1e-7
_LEAST_EIGENVALUE = 1e-3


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
    values, is_listwise = table.dense().astype(float, copy=False), missing == "listwise"
    given = of_rows(table, weights, missing if missing in ("raise", "listwise") else "pairwise")
    weights = np.ones(len(values)) if weights is None else checked_weights(weights, len(values))
    items = Items.of(
        table, values, weights * ~np.isnan(values).any(axis=1) if is_listwise else weights
    )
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
    return replace(given, matrix=matrix, items=items)


def of_rows(table: Table, weights: Any, missing: str | None) -> Correlations:
    p = table.source.n_columns
    purpose = f"Factoring the correlations of {p:,} columns"
    reserve(8 * _MATRICES * p * p, purpose, "Choose fewer columns, or use ProbabilisticPCA.")
    if table.source.n_rows == p and looks_like_correlations(table.dense()):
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
    (blank, weights), spread = (data.blank, data.weights), data.spread
    standard, shared = data.centred / spread, (~blank.T * weights) @ ~blank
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
    found = normal_em(standard, blank, weights)
    values, vectors = np.linalg.eigh(found.point[1:])
    related = np.abs(vectors[:, 0]) > 1e-3
    is_unbounded = weights[~blank[:, related].any(axis=1)].sum() <= related.sum()
    if values[0] < _VANISHING and not is_unbounded:
        return found.point[0], (vectors * np.where(values < _VANISHING, 0, values)) @ vectors.T
    if is_unbounded and (values[0] < _VANISHING or not found.converged):
        found = normal_em(standard, blank, weights, prior=1)
        warn(
            "So few rows are complete that the likelihood of the correlations has no maximum. "
            "They were shrunk towards zero by the weight of one row, and the tests are only a "
            "rough guide. Add rows, or leave out the emptiest columns."
        )
    if not found.converged:
        warn(
            f"EM for the correlations still moved by {found.change:.1e}, where "
            f"{found.tolerance:g} was wanted. Drop the emptiest columns, or use "
            f"{parameter('missing', 'pairwise')}."
        )
    return found.point[0], found.point[1:]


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
    matrix, spread = standardised(table)
    return Correlations(matrix, n, spread, None)


def looks_like_correlations(values: Array) -> bool:
    values = mirrored(values)
    return bool(np.allclose(values.diagonal(), 1) and np.allclose(values, values.T))
