"""From rows, or from a matrix as it was printed, to the correlations that are factored."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.basics.cells import CellError, check_finite
from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.blanks.covariance import normal_em, pairwise
from karhunen._linalg.summaries.survey import survey
from karhunen._models.base.cells import check_rows
from karhunen._models.base.warn import warn
from karhunen._models.latent.rows import Observed
from karhunen._sources.arrays import Array
from karhunen._sources.blas import blas_for
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block
from karhunen._sources.weights import checked_weights
from karhunen._tables.columns import assign_columns
from karhunen._tables.frames import as_pandas
from karhunen._tables.names import listing, plural
from karhunen._tables.study import Needs, Roles
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, ParameterError

_FEWEST_ROWS = 3
_MATRICES = 12
_ASYMMETRY = 1e-6
_VANISHING = 1e-7


@dataclass(frozen=True)
class Correlations:
    matrix: Array
    n: float
    """The number of rows that the tests count."""
    spread: Array
    centre: Centre | None
    """None where only the matrix was given."""


def of_rows(table: Table, weights: Any, missing: str | None) -> Correlations:
    p = table.source.n_columns
    purpose = f"Factoring the correlations of {p:,} columns"
    reserve(8 * _MATRICES * p * p, purpose, "Choose fewer columns, or use ProbabilisticPCA.")
    if table.source.n_rows == p and looks_like_correlations(table.dense()):
        raise ParameterError(
            "The table looks like a correlation matrix, and not like rows of data. Give the "
            "number of rows that it came from as n_samples (--n-samples)."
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
            'missing="impute" or "pairwise", or leave out the emptiest columns.'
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
            'Leave it out, or use missing="pairwise".'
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
            f'{found.tolerance:g} was wanted. Drop the emptiest columns, or use missing="pairwise".'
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
    values = table.dense()
    with table.naming_cells():
        check_finite(Block(values), allow_missing=True)
    _check_varying(table, values.diagonal())
    matrix = _unit_diagonal(values)
    faults = {
        "is blank": np.isnan(matrix),
        "differs from its mirror image": np.abs(matrix - matrix.T) > _ASYMMETRY,
        "is beyond -1 to 1": np.abs(matrix) > 1 + _ASYMMETRY,
    }
    for fault, cells in faults.items():
        if cells.any():
            a, b = (table.column_name(int(j)) for j in np.argwhere(cells)[0])
            raise DataError(f"The correlation of {a} and {b} {fault}. Correct the matrix.")
    return Correlations((matrix + matrix.T) / 2, n, np.sqrt(values.diagonal()), None)


def _mirrored(values: Array) -> Array:
    """Papers print one triangle, often without the diagonal. The other is blank, or zero."""
    if values.dtype.kind == "c":
        raise DataError("Complex data not supported in a correlation matrix.")
    values = values.astype(float)
    for above in (np.triu_indices(len(values), 1), np.tril_indices(len(values), -1)):
        if not np.nan_to_num(values[above]).any() and not np.isnan(values.T[above]).all():
            values[above] = values.T[above]
    values = np.where(np.isnan(values), values.T, values)
    if np.isnan(values.diagonal()).all():
        np.fill_diagonal(values, 1)
    return values


def looks_like_correlations(values: Array) -> bool:
    values = _mirrored(values)
    return bool(np.allclose(values.diagonal(), 1) and np.allclose(values, values.T))


def _check_square(shape: Sequence[int]) -> None:
    if shape[0] != shape[1]:
        raise DataError(
            f"With n_samples the data must be a square matrix of correlations or covariances, and "
            f"it has {shape[0]:,} rows and {shape[1]:,} columns of numbers. For rows of data, "
            "leave n_samples out."
        )


def matrix_frame(data: Any, roles: Roles) -> pd.DataFrame:
    """Return the chosen part of a matrix, whose rows may be named by a column of text."""
    if roles.supplementary or roles.supplementary_rows or roles.weights is not None:
        raise ParameterError(
            "A correlation matrix has no rows to weigh, and nothing supplementary."
        )
    frame = as_pandas(data)
    frame = pd.DataFrame(as_table(data).dense()) if frame is None else frame
    text = [name for name, x in frame.items() if x.dtype.kind not in "iufc" and x.notna().any()]
    labels = next(iter(text), None) if roles.labels is None else roles.labels
    if labels in frame.columns:
        frame = frame.set_index(labels)
    _check_square(frame.shape)
    names: list[Hashable] = list(frame.columns)
    is_named = frame.index.is_unique and set(frame.index) == set(names)
    frame = frame.loc[names] if is_named else frame.set_axis(names)
    frame = pd.DataFrame(_mirrored(as_table(frame).dense()), names, names)
    kept = assign_columns(
        frame, Roles(columns=roles.columns, exclude=roles.exclude), Needs()
    ).active
    return frame.loc[kept, kept]
