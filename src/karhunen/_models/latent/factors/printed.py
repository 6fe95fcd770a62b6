"""A matrix of correlations or covariances, as papers print it and people type it."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array
from karhunen._tables.columns import assign_columns
from karhunen._tables.frames import as_pandas
from karhunen._tables.study import Needs, Roles
from karhunen._tables.table import as_table
from karhunen.errors import DataError, ParameterError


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
