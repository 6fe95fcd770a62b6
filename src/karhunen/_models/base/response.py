"""What `fit` is told of each row besides its cells, as numbers: its response and its group."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import listing, quoted
from karhunen._roles.study import response_frame
from karhunen._sources.arrays import Array
from karhunen._sources.device import on_host
from karhunen._sources.source import checked_weights
from karhunen._tables.frames import as_pandas, frame_values
from karhunen._tables.joining import align_rows, align_weights
from karhunen._tables.table import Table
from karhunen.errors import DataError

_MOST_CODES = 10
"""Numbers that are given as text are classes, if they are no more than these."""


@dataclass(frozen=True)
class Response:
    values: Array
    """One column for each response."""
    names: list[str]
    is_vector: bool
    classes: Array | None = None
    """If each column is the indicator of a class, those classes."""

    def shaped(self, by_response: Array) -> Array:
        """Drop the last axis, if the response was given as a vector."""
        return by_response[..., 0] if self.is_vector else by_response


def required(y: Any) -> Any:
    """The wording is what scikit-learn's checks look for."""
    if y is None:
        raise DataError("This estimator requires y to be passed, but the target y is None.")
    return y


def numeric_response(y: Any, table: Table, n_rows: int) -> Response:
    given = align_rows(required(y), table.row_labels(n_rows), "y")
    is_vector = isinstance(given, pd.Series)
    frame = response_frame(given)
    values = np.asarray(frame_values(frame))
    if values.dtype.kind == "c":
        raise DataError("Complex data not supported in y. Split it into its two parts.")
    if len(bad := np.argwhere(~np.isfinite(values))):
        row, column = bad[0]
        raise DataError(
            f"Row {table.row_name(row)}, response {quoted(frame.columns[column])}: the cell is "
            "missing (NaN) or infinite. Drop the row, or make it supplementary."
        )
    return Response(values.astype(float), [str(name) for name in frame.columns], is_vector)


def holds_classes(y: Any) -> bool:
    """Whether a response is one column of categories or words, and not numbers with a slip."""
    if y is None or (isinstance(y, np.ndarray) and y.dtype.kind in "biufc"):
        return False
    frame = as_pandas(y)
    if frame is None and not isinstance(y, pd.Series | pd.Categorical | pd.Index):
        cells = on_host(y)
        if cells.dtype.kind not in "OUS" or cells.shape[1:] not in ((), (1,)) or not cells.ndim:
            return False
        y = cells.ravel()
    if frame is not None and frame.shape[1] != 1:
        return False
    column = (pd.Series(y) if frame is None else frame.iloc[:, 0]).dropna()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if pd.api.types.infer_dtype(column) != "string":
        return False
    is_number = pd.to_numeric(pd.Series(column.unique()), errors="coerce").notna()
    return bool(is_number.mean() <= 0.5 or (is_number.all() and len(is_number) <= _MOST_CODES))


def class_response(y: Any, table: Table, n_rows: int) -> Response:
    """Return an indicator for each class, in sorted order."""
    labels = class_labels(y, table, n_rows)
    codes, names = pd.factorize(labels.to_numpy(), sort=True)
    if len(names) < 2:
        raise DataError(f"Every row is in one class, {quoted(labels.iloc[0])}. Give two or more.")
    if (is_lone := np.bincount(codes) == 1).any():
        raise DataError(
            f"A class of one row cannot be checked: {listing(names[is_lone].tolist())}, in row "
            f"{listing(labels.index[is_lone[codes]])}. Correct the label, or leave the row out."
        )
    return Response(np.eye(len(names))[codes], list(map(str, names)), False, np.asarray(names))


def group_codes(groups: Any, index: pd.Index) -> Array:
    """Return a number for each row, which it shares with those that must be held out with it."""
    codes = pd.factorize(pd.DataFrame(align_rows(groups, index, "groups")).iloc[:, 0])[0]
    codes[codes < 0] = codes.max() + 1 + np.arange(np.sum(codes < 0))  # Each blank is its own.
    if not codes.any():
        raise DataError("All the rows are in one group, so none can be held out. Give two or more.")
    return np.asarray(codes)


def class_labels(y: Any, table: Table, n_rows: int) -> pd.Series:
    """Return each row's class."""
    required(y)
    labels = align_rows(y, table.row_labels(n_rows), "y")
    if isinstance(labels, pd.DataFrame):
        if labels.shape[1] != 1:
            raise DataError(f"y has {labels.shape[1]} columns. Give one, with each row's class.")
        labels = labels.iloc[:, 0]
    if (blank := labels.isna().to_numpy()).any():
        raise DataError(
            f"Row {table.row_name(int(np.argmax(blank)))} has no class (NaN). Fit without the "
            "row, and then predict it."
        )
    if labels.dtype.kind in "fc" and not (np.isfinite(labels) & (labels == labels.round())).all():
        raise DataError(
            "Unknown label type: y holds continuous numbers, and not classes. Give text or whole "
            "numbers, or predict it with PCR."
        )
    return labels


def accuracy(predict: Callable[[Table], Array], table: Table, y: Any, weights: Any) -> float:
    """Return the share of the rows that are put in the right class."""
    is_right = class_labels(y, table, table.source.count_rows()).to_numpy() == predict(table)
    if weights is not None:
        weights = checked_weights(align_weights(weights, table), len(is_right))
    return float(np.average(is_right, weights=weights))
