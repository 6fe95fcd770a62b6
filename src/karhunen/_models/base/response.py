"""What `fit` is told of each row besides its cells, as numbers: its response and its group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import quoted
from karhunen._roles.study import response_frame
from karhunen._sources.arrays import Array
from karhunen._tables.frames import frame_values
from karhunen._tables.joining import align_rows
from karhunen._tables.table import Table
from karhunen.errors import DataError


@dataclass(frozen=True)
class Response:
    values: Array
    """One column for each response."""
    names: list[str]
    is_vector: bool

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


def group_codes(groups: Any, index: pd.Index) -> Array:
    """Return a number for each row, which it shares with those that must be held out with it."""
    codes = pd.factorize(pd.DataFrame(align_rows(groups, index, "groups")).iloc[:, 0])[0]
    codes[codes < 0] = codes.max() + 1 + np.arange(np.sum(codes < 0))  # Each blank is its own.
    if not codes.any():
        raise DataError("All the rows are in one group, so none can be held out. Give two or more.")
    return np.asarray(codes)
