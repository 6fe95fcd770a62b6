"""The rows that matter most, of a table that is too long to show."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from karhunen._results.captions import Caption, Relevance
from karhunen._sources.arrays import Array

_COMPONENT = re.compile(r"[A-Z][A-Za-z]* ?\d+")


def is_component(name: Hashable, caption: Caption) -> bool:
    return not caption.has_users_columns and bool(_COMPONENT.fullmatch(str(name)))


def relevance_of(table: pd.DataFrame, caption: Caption) -> Relevance:
    if caption.keep:
        return caption.keep
    if caption.format == "p":
        return "smallest"
    return "largest" if is_component(table.columns[0], caption) else "first"


def leading_rows(table: pd.DataFrame, keep: Relevance, count: int) -> Array:
    """Return the positions of the most relevant rows, in order."""
    sizes = [np.abs(as_floats(column)) for _, column in table.items() if is_numeric(column)]
    if keep == "first" or not sizes:
        return np.arange(count)
    if keep == "alarms":
        raised = table.select_dtypes(bool).any(axis=1).to_numpy()
        sizes = [np.where(raised, size, -1 / (1 + size)) for size in sizes]
    scores = (pd.Series(-size if keep == "smallest" else size).fillna(-np.inf) for size in sizes)
    # The columns take turns, or the first component would fill the table.
    leaders = np.column_stack([score.nlargest(count).index for score in scores])
    return np.asarray(pd.unique(leaders.ravel())[:count])


def is_numeric(column: pd.Series) -> bool:
    return column.dtype.kind in "iufc"


def as_floats(column: pd.Series) -> Array:
    dtype = complex if column.dtype.kind == "c" else float
    return np.asarray(column.to_numpy(dtype, na_value=np.nan))
