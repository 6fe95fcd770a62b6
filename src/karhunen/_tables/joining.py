"""Tables that keep their row labels in a column, as files do, matched by that column."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._tables.alignment import aligned
from karhunen._tables.categories import level_text
from karhunen._tables.columns import assign_columns
from karhunen._tables.frames import as_pandas
from karhunen._tables.kinds import looks_like_counter
from karhunen._tables.names import quoted
from karhunen._tables.study import Needs, Roles
from karhunen.errors import DataError

PAIRED_IN_ORDER = "Not every table has row labels, so the rows were paired in their order."
_FEWEST_ALIKE = 5
"""So many ranks seldom fall in the same order by chance."""


def label_column(frame: pd.DataFrame, given: Hashable | None) -> Hashable | None:
    """Return the column that names a frame's rows: the given one, or text of distinct values."""
    return given if given in frame.columns else assign_columns(frame, Roles(), Needs()).labels


def labels_in(frame: pd.DataFrame, column: Hashable | None) -> pd.Index:
    """Return the labels as text, so that numbers among them are never taken for positions."""
    return pd.Index((frame.index if column is None else frame[column]).map(level_text))


def _row_numbers(frame: pd.DataFrame, place: int) -> pd.Series | None:
    """Return a named index, or else the column in this place, if of distinct whole numbers."""
    if not frame.shape[1]:
        return None
    column = frame.iloc[:, place] if frame.index.name is None else frame.index.to_series()
    is_numbers = isinstance(column.name, str) and column.dtype.kind in "iuf"
    is_whole = is_numbers and column.notna().all() and (column % 1 == 0).all()
    return column if is_whole and column.is_unique else None


def _common_numbers(frames: Sequence[pd.DataFrame]) -> list[pd.Series]:
    """Return the tables' row numbers: the only column that all have, or else the first."""
    common = set.intersection(*(set(frame.columns) for frame in frames))
    only = common.pop() if len(common) == 1 else None
    places = [0 if only is None else list(frame.columns).index(only) for frame in frames]
    found = [x for x in map(_row_numbers, frames, places) if x is not None]
    return found if len(found) == len(frames) > 1 and len({x.name for x in found}) == 1 else []


def shared_column(frames: Sequence[pd.DataFrame]) -> Hashable | None:
    """Return the name of the numbers that may name the rows of every table."""
    return next((column.name for column in _common_numbers(frames)), None)


def shared_key(frames: Sequence[pd.DataFrame]) -> Hashable | None:
    """Return the numbers that name the rows of every table, unless they could be ranks."""
    if not (found := _common_numbers(frames)):
        return None
    name, values = found[0].name, [column.to_numpy(float) for column in found]
    is_key = (
        any(frame.index.name == name for frame in frames)
        or all(looks_like_counter(name, each) for each in values)
        or (len(values[0]) >= _FEWEST_ALIKE and all(np.array_equal(x, values[0]) for x in values))
    )
    return name if is_key else None


def _lined_up(first: pd.DataFrame, second: pd.DataFrame, roles: Roles) -> tuple[Any, list[str]]:
    """Tables from files keep their labels in a column, which must then decide the order."""
    named = (*roles.columns, *roles.exclude, *roles.supplementary)
    own = label_column(first.drop(columns=list(named), errors="ignore"), roles.labels)
    if (other := label_column(second, first.index.name if own is None else own)) is None:
        shared = shared_column([first, second])
        if shared in first and shared in second and shared not in named:
            raise DataError(
                f"Both tables have a column {quoted(shared)}. If it names the rows, make it the "
                f"labels (--labels {quoted(shared)}); if not, rename it in one of them."
            )
        return second, [PAIRED_IN_ORDER] * isinstance(second.index, pd.RangeIndex)
    second = second.set_axis(labels_in(second, other)).drop(columns=other)
    if own is None and isinstance(first.index, pd.RangeIndex):
        return second.reset_index(drop=True), [PAIRED_IN_ORDER]
    index = labels_in(first, own)
    note = f"The rows of the second table were matched by its column {quoted(other)}."
    return aligned(second, index, "the second table").set_axis(first.index), [note]


def paired_roles(data: Any, roles: Roles) -> tuple[Roles, list[str]]:
    """Return the roles, with a frame given as `y` in the order of the rows, and the notes."""
    first, second, notes = as_pandas(data), as_pandas(roles.y), list[str]()
    if first is None or second is None:
        return roles, notes
    key = shared_key([first, second]) if roles.labels is None else None
    if key in first and key not in (*roles.columns, *roles.exclude, *roles.supplementary):
        roles = replace(roles, labels=key)
        notes.append(f"Column {quoted(key)} gives the row labels.")
    read = [x for x in second.attrs.get("notes", ()) if x not in first.attrs.get("notes", ())]
    second, matched = _lined_up(first, second, roles)
    return replace(roles, y=second), [*notes, *matched, *(f"Second table: {x}" for x in read)]
