"""What a column holds, as a careful analyst would see it."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from karhunen._linalg.summaries.constancy import is_constant
from karhunen._messages import as_text
from karhunen._sources.arrays import Array
from karhunen._tables.frames import numeric_type

Kind = Literal["number", "flag", "date", "text"]

_OBJECT_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal", "empty"), "number"),
    **dict.fromkeys(("date", "datetime", "datetime64", "time", "timedelta", "period"), "date"),
    "boolean": "flag",
}


def kind_of(column: pd.Series) -> Kind:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "text"
    if pd.api.types.is_bool_dtype(column.dtype):
        return "flag"
    if numeric_type(column.dtype) is not None:
        return "number"
    if column.dtype.kind in "mM":
        return "date"
    return _OBJECT_KINDS.get(pd.api.types.infer_dtype(column, skipna=True), "text")


def constant_columns(values: Array, dtypes: Sequence[Any]) -> Array:
    """Return which columns hold one number, but for the rounding of their own types."""
    coarsest = np.dtype("F" if values.dtype.kind == "c" else "f")
    constant = is_constant(values, coarsest)
    for position in np.flatnonzero(constant).tolist():
        is_whole = dtypes[position].kind in "iu"
        dtype = np.dtype(int) if is_whole else numeric_type(dtypes[position]) or values.dtype
        column = values[:, position, None]
        constant[position] = is_constant(column if dtype.kind == "c" else column.real, dtype)[0]
    return constant


def distinct_labels(labels: pd.Index) -> pd.Index:
    """Number repeated labels, and name blank ones by their row."""
    if labels.is_unique and not labels.hasnans:
        return labels
    names, counts = [], dict.fromkeys(map(as_text, labels), 0)
    for row, (label, is_blank) in enumerate(zip(labels, labels.isna(), strict=True), 1):
        stem = name = f"row {row}" if is_blank else as_text(label)
        counts[stem] = counts.get(stem, 0) + 1
        while counts[stem] > 1 and (name := f"{stem} ({counts[stem]})") in counts:
            counts[stem] += 1
        names.append(name)
    return pd.Index(names, name=labels.name)


def as_categories(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the columns as categoricals. Codes that a blank made floats are whole again."""
    whole = [
        name
        for name, column in frame.select_dtypes("floating").items()
        if (column.dropna() % 1 == 0).all() and column.abs().max() < 2**53
    ]
    return frame.astype(dict.fromkeys(whole, "Int64")).astype("category")
