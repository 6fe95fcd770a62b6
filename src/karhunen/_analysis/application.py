"""A saved model applied to new rows, as they come in a file."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from karhunen._models.base.estimator import Estimator
from karhunen._models.linear.monitor import PCAMonitor
from karhunen._results.result import Named, Result
from karhunen._tables.categories import level_text
from karhunen._tables.levels import scored
from karhunen._tables.names import listing, plural
from karhunen._tables.transposing import transposed
from karhunen.errors import ParameterError


def applied(model: Estimator, data: Any) -> tuple[pd.DataFrame, list[str]]:
    """Return the model's table for the rows, and the notes. An empty row stays empty."""
    names = list(model._columns or ())
    if isinstance(data, pd.DataFrame) and _lists_down(data, names):
        table, notes = applied(model, transposed(data.reset_index(drop=data.index.name in data)))
        return table, ["The table was transposed, as its rows are the model's columns.", *notes]
    is_bare = isinstance(data, pd.DataFrame) and list(data.columns) == [
        f"V{j + 1}" for j in range(len(names))
    ]
    if model._vector is not None and is_bare:  # An array of the same vectors.
        data = data.set_axis(names, axis=1)
    if isinstance(data, pd.DataFrame) and set(map(str, names)) <= set(data.columns):
        data = data.rename(columns={str(name): name for name in names})  # A file's are all text.
    if not (isinstance(data, pd.DataFrame) and names and set(names) <= set(data.columns)):
        table = model._apply(_by_position(model, data))
        return table, list(table.attrs.get("notes", ()))
    data = scored(data, model._levels or {})
    blank = data[names].isna()
    is_empty = blank.all(axis=1) & ~blank.all(axis=None)
    rows, imputer = data[~is_empty], model._blank_estimator
    if imputer is not None and blank.any(axis=None) and not blank.all(axis=None):
        rows = imputer.impute(rows[names])
    table = model._apply(rows)
    notes = list(table.attrs.get("notes", ()))
    if count := int(blank[~is_empty].to_numpy().sum()):
        notes.append(f"The model allowed for {plural(count, 'missing cell')}.")
    if is_empty.any():
        notes.append(f"Rows without any of the model's columns: {listing(data.index[is_empty])}.")
        table = table.reindex(data.index)
    for name in [name for name in table if str(name).endswith("_alarm")]:
        notes.append(f"{name}: {int(table[name].sum()):,} of {plural(len(table), 'row')}.")
    return table, notes


def checked_result(model: Estimator, data: pd.DataFrame, notes: list[str]) -> Result:
    """Return a monitor's view of new rows, for a report."""
    if not isinstance(model, PCAMonitor):
        raise ParameterError(
            "--report charts the alarms of a monitor, and this model is not one. Use --out."
        )
    names = list(model._columns or ())
    is_named = bool(names) and set(names) <= set(data.columns)
    rows = data.dropna(how="all", subset=names) if is_named else _by_position(model, data)
    found = model._describe_new(rows)
    return Result(
        model=model,
        tables=Named(found.tables),
        statistics=Named(found.statistics),
        notes=(*notes, *found.notes),
        findings=tuple(found.findings),
        title=found.title,
        methods=found.methods,
        n_rows=len(rows),
        active_columns=tuple(names or range(model.n_features_in_)),
    )


def _lists_down(frame: pd.DataFrame, names: list[Hashable]) -> bool:
    """Whether a file has the model's columns down its rows, as a table of genes does."""
    is_named = bool(names) and isinstance(names[0], str) and names[0] not in frame.columns
    return is_named and set(names) <= set(map(level_text, frame.index))


def _by_position(model: Estimator, data: Any) -> Any:
    """A model fitted on a bare array has no names, and takes the numeric columns in their order."""
    is_named = any(isinstance(name, str) for name in model._columns or ())
    if is_named or not isinstance(data, pd.DataFrame):
        return data
    return data.select_dtypes("number").drop(columns=[data.index.name], errors="ignore")
