"""A matrix of correlations or covariances, as it was printed: whole, or one triangle."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.basics.finite import check_finite
from karhunen._messages import listing
from karhunen._roles.study import Roles
from karhunen._sources.arrays import Array
from karhunen._sources.source import Block
from karhunen._tables.attached import notes_of
from karhunen._tables.frames import as_pandas
from karhunen._tables.names import select_columns
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, ParameterError

_ASYMMETRY = 1e-6


def square_from_rows(rows: Sequence[Sequence[float]], size: int | None = None) -> Array:
    """Return rows of uneven length as a triangle of a square, which is NaN elsewhere.

    Without a `size`, the numbers have to show whether the diagonal is among them.
    """
    rows = [row for row in rows if len(row)]
    lengths = [len(row) for row in rows]
    is_lower = lengths == list(range(1, len(rows) + 1))
    if not (is_lower or lengths == list(range(len(rows), 0, -1))):
        raise DataError(
            f"The matrix has rows of {', '.join(map(str, lengths[:9]))}{', …' * (len(rows) > 9)} "
            "numbers. Give all of a square, or a triangle whose rows grow or shrink by one."
        )
    values = np.full((len(rows) + 1, len(rows) + 1), np.nan)
    for i, row in enumerate(rows):
        values[i + 1, slice(0, i + 1) if is_lower else slice(i, -1)] = row
    triangle = values[1:, :-1]
    has_diagonal = _has_diagonal(triangle) if size is None else size == len(rows)
    return triangle if has_diagonal else values if is_lower else np.roll(values, (-1, 1), (0, 1))


def _has_diagonal(triangle: Array) -> bool:
    edge = triangle.diagonal()
    if np.all((edge == 1) | np.isnan(edge)) or np.nanmax(np.abs(triangle)) > 1:
        return True
    if np.linalg.eigvalsh(np.nan_to_num(mirror_triangle(triangle)))[0] < 0:
        return False
    raise DataError(
        "The triangle could be covariances, or correlations without their diagonal. Write out the "
        "diagonal of ones, or give the whole square."
    )


def mirror_triangle(values: Array) -> Array:
    """Return a whole square from the one triangle that papers print, often with no diagonal."""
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


def mirror_distances(values: Array) -> Array:
    """Return a whole square from one triangle of distances. A blank diagonal is zero."""
    values = np.where(np.isnan(values), values.T, values)
    np.fill_diagonal(values, np.where(np.isnan(values.diagonal()), 0, values.diagonal()))
    return values


def matrix_frame(data: Any, roles: Roles) -> pd.DataFrame:
    """Return the chosen part of a matrix, whose rows may be named by a column of text."""
    is_by_rows = roles.supplementary or roles.supplementary_rows or roles.samples is not None
    if is_by_rows or roles.weights is not None:
        raise ParameterError(
            "A correlation matrix has no rows to weigh, and nothing supplementary."
        )
    if isinstance(data, list | tuple) and len({np.size(row) for row in data}) > 1:
        data = square_from_rows(data, None if all(map(np.size, data)) else len(data))
    frame = as_pandas(data)
    frame = pd.DataFrame(as_table(data).dense()) if frame is None else frame
    text = [name for name, x in frame.items() if x.dtype.kind not in "iufc" and x.notna().any()]
    labels = next(iter(text), None) if roles.labels is None else roles.labels
    if labels in frame.columns:
        frame = frame.set_index(labels)
    if frame.shape[0] != frame.shape[1]:
        raise DataError(
            f"With n_samples the data must be a square matrix of correlations or covariances, and "
            f"it has {frame.shape[0]:,} rows and {frame.shape[1]:,} columns of numbers. For rows "
            "of data, leave n_samples out."
        )
    names: list[Hashable] = list(frame.columns)
    is_named = frame.index.is_unique and set(frame.index) == set(names)
    frame = frame.loc[names] if is_named else frame.set_axis(names)
    frame = pd.DataFrame(mirror_triangle(as_table(frame).dense()), names, names)
    left_out = select_columns(roles.exclude, names)
    kept = [name for name in roles.active_among(names) if name not in left_out]
    return frame.loc[kept, kept]


def standardise_matrix(table: Table) -> tuple[Array, Array]:
    """Return the correlations and the standard deviations, if the matrix could be of real rows."""
    values = table.dense()
    with table.naming_cells():
        check_finite(Block(values), allow_missing=True)
    if not (is_positive := values.diagonal() > 0).all():
        raise DataError(
            "A column without variance has no correlations. Leave out "
            f"{listing(table.column_labels[~is_positive])}."
        )
    spread = np.sqrt(values.diagonal())
    matrix = values / spread / spread[:, None]
    np.fill_diagonal(matrix, 1)
    faults = {
        "is blank": np.isnan(matrix),
        "differs from its mirror image": np.abs(matrix - matrix.T) > _ASYMMETRY,
        "is beyond -1 to 1": np.abs(matrix) > 1 + _ASYMMETRY,
    }
    for fault, cells in faults.items():
        if cells.any():
            a, b = (table.column_name(int(j)) for j in np.argwhere(cells)[0])
            raise DataError(f"The correlation of {a} and {b} {fault}. Correct the matrix.")
    return (matrix + matrix.T) / 2, spread


def matrix_table(data: Any, roles: Roles) -> Table:
    """Return the whole square, with names only if it came with them."""
    table = as_table(matrix_frame(data, roles))
    is_bare = as_pandas(data) is None and not (roles.columns or roles.exclude)
    return Table(table.source, None if is_bare else table.columns)


def matrix_notes(data: Any, n: int) -> tuple[str, ...]:
    note = f"The table was taken as the correlations or covariances of {n:,} rows."
    return *notes_of(data), note
