"""The second argument of `fit`, as numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array
from karhunen._tables.frames import frame_values
from karhunen._tables.joining import aligned
from karhunen._tables.names import quoted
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
    given = aligned(required(y), table.row_labels(n_rows), "y")
    is_vector = isinstance(given, pd.Series)
    frame = given.to_frame("y" if given.name is None else given.name) if is_vector else given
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
