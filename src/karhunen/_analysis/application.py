"""A saved model applied to new rows, as they come in a file."""

from typing import Any

import pandas as pd

from karhunen._models.base import Estimator
from karhunen._tables.names import listing, plural


def applied(model: Estimator, data: Any) -> tuple[pd.DataFrame, list[str]]:
    """Return the model's table for the rows, and the notes. An empty row stays empty."""
    names = list(model._columns or ())
    if not (isinstance(data, pd.DataFrame) and names and set(names) <= set(data.columns)):
        return model._apply(_by_position(model, data)), []
    blank = data[names].isna()
    is_empty = blank.all(axis=1) & ~blank.all(axis=None)
    table, notes = model._apply(data[~is_empty]), []
    if count := int(blank[~is_empty].to_numpy().sum()):
        notes.append(f"The model allowed for {plural(count, 'missing cell')}.")
    if is_empty.any():
        notes.append(f"Rows without any of the model's columns: {listing(data.index[is_empty])}.")
        table = table.reindex(data.index)
    for name in [name for name in table if str(name).endswith("_alarm")]:
        notes.append(f"{name}: {int(table[name].sum()):,} of {plural(len(table), 'row')}.")
    return table, notes


def _by_position(model: Estimator, data: Any) -> Any:
    """A model fitted on a bare array has no names, and takes the numeric columns in their order."""
    is_named = any(isinstance(name, str) for name in model._columns or ())
    return data.select_dtypes("number") if isinstance(data, pd.DataFrame) and not is_named else data
