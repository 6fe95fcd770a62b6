"""Lining up a second table, or a column of values, with the rows of the first."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._sources.cluster import ClusterSource
from karhunen._sources.device import on_host
from karhunen._tables.categories import level_text
from karhunen._tables.columns import label_column
from karhunen._tables.frames import as_pandas
from karhunen._tables.genotypes import FAMILY_AND_MEMBER
from karhunen._tables.keys import Key, best_match, keys_of, order_by_shared_columns
from karhunen._tables.kinds import looks_like_counter
from karhunen._tables.names import listing, quoted
from karhunen._tables.study import Roles
from karhunen._tables.table import Table
from karhunen.errors import DataError


def is_labelled(index: pd.Index) -> bool:
    return not index.equals(pd.RangeIndex(len(index)))


def check_same_order(other: Any, data: Any, what: str) -> None:
    """Refuse two pandas objects of the same row numbers, of which only one has been reordered.

    Whether they pair by number or by position depends on whether an index was reset since.
    """
    is_indexed = isinstance(getattr(data, "index", None), pd.Index)
    if not (is_indexed and isinstance(other, pd.Series | pd.DataFrame)):
        return
    first, second = data.index, other.index
    is_numbered = first.dtype.kind in "iu" and second.dtype.kind in "iu"
    if not is_numbered or is_labelled(first) == is_labelled(second):
        return
    if first.sort_values().equals(second.sort_values()):
        raise DataError(
            f"The table and {what} have the same row numbers in different orders. Pass "
            f"{what}.loc[table.index] to match them by number, or {what}.to_numpy() by position."
        )


def aligned(other: Any, index: pd.Index, what: str) -> pd.DataFrame | pd.Series:
    """Return values in the order of these rows: by label if both have labels, else as they come."""
    if not isinstance(other, pd.Series) and (other := _as_pandas(other)) is None:
        raise DataError(f"{what} must be a column or a table, with an entry for each row.")
    if is_labelled(other.index) and is_labelled(index) and not other.index.equals(index):
        lacking, spare = index.difference(other.index), other.index.difference(index)
        if len(lacking) or len(spare):
            parts = [f"lacks {listing(lacking)}"] if len(lacking) else []
            parts += [f"has {listing(spare)}, which the table lacks"] if len(spare) else []
            raise DataError(
                f"The rows do not match: {what} {' and '.join(parts)}. Give both the same labels."
            )
        if not (index.is_unique and other.index.is_unique):
            raise DataError(f"Row labels repeat, so {what} must be in the same order as the table.")
        return other.loc[index]
    if len(other) != len(index):
        raise DataError(
            f"{what} has {len(other):,} rows and the table has {len(index):,}. They must match."
        )
    return other.set_axis(index)


def paired_weights(weights: Any, rows: Table | pd.DataFrame) -> Any:
    """Return the weights in the order of the rows: by label, where both have labels."""
    if not isinstance(weights, pd.Series):
        return weights
    if rows.index is None:
        source = getattr(rows, "source", None)
        is_lazy_frame = isinstance(source, ClusterSource) and rows.columns is not None
        has_names = is_lazy_frame or getattr(source, "read_labels", None) is not None
        if has_names and weights.index.dtype.kind not in "iu":
            raise DataError(
                "sample_weight has labels, and rows that are read in blocks have none. Put the "
                "weights in the rows' order, and pass sample_weight.to_numpy()."
            )
        return weights
    if isinstance(weights.index, pd.MultiIndex) and rows.index.name in ("IID", FAMILY_AND_MEMBER):
        pairs = [f"{family}_{member}" for family, member in weights.index]
        members = weights.index.get_level_values(-1).astype(str)
        weights = weights.set_axis(members if rows.index.name == "IID" else pairs)
    if weights.index.equals(rows.index) or len(weights) != len(rows.index):
        return weights
    check_same_order(weights, rows, "sample_weight")
    return aligned(weights, rows.index, "sample_weight")


def _as_pandas(data: Any) -> pd.DataFrame | pd.Series | None:
    if (frame := as_pandas(data)) is not None:
        return frame
    values = on_host(data)
    return {1: pd.Series, 2: pd.DataFrame}[values.ndim](values) if values.ndim in (1, 2) else None


PAIRED_IN_ORDER = "Not every table has row labels, so the rows were paired in their order."
_FEWEST_ALIKE = 5
"""So many ranks seldom fall in the same order by chance."""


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


def differently_headed(
    first: pd.DataFrame, second: pd.DataFrame, roles: Roles
) -> tuple[Key, Key] | None:
    """Return keys that hold the same labels under different headings."""
    named = (*roles.columns, *roles.exclude, *roles.supplementary)
    first = first.drop(columns=list(named), errors="ignore")
    own, theirs = label_column(first, roles.labels), label_column(second, None)
    keys = [Key.of(own, first[own])] if roles.labels in first else keys_of(first, [own, theirs])
    match = best_match(keys, keys_of(second, [theirs, own]))
    is_usual = match and match[0].column == match[1].column
    if match is None or (is_usual and (match[0].is_weak or own in (match[0].column, None))):
        return None
    return match if all(key.labels.is_unique for key in match) else None


def paired_roles(data: Any, roles: Roles) -> tuple[Roles, list[str]]:
    """Return the roles, with a frame given as `y` in the order of the rows, and the notes."""
    notes: list[str] = []
    if (second := as_pandas(roles.y)) is None or (first := as_pandas(data)) is None:
        return roles, notes
    read = [x for x in second.attrs.get("notes", ()) if x not in first.attrs.get("notes", ())]
    key = shared_key([first, second]) if roles.labels is None else None
    match = differently_headed(first, second, roles)
    if (
        match
        and key is not None
        and match[0].column != key
        and Key.of(key, second.get(key, ())).counts_rows
    ):
        second = second.drop(columns=[key], errors="ignore")
    elif key is not None:
        match = None
    key = match[0].column if match and roles.labels is None else key
    if key in first and key not in (*roles.columns, *roles.exclude, *roles.supplementary):
        roles = replace(roles, labels=key)
        notes.append(f"Column {quoted(key)} gives the row labels.")
    if match:
        own, theirs = match
        second = aligned(theirs.labelling(second), own.labels, "the second table").set_axis(
            first.index
        )
        matched = [f"The rows of the second table were matched by its {theirs.place}."]
    else:
        second, matched = _lined_up(first, second, roles)
    if matched == [PAIRED_IN_ORDER] and (shared := order_by_shared_columns(first, second)):
        second = second.iloc[shared[1]].drop(columns=shared[0]).reset_index(drop=True)
        matched = [f"The rows of the second table were matched by {listing(shared[0])}."]
    return replace(roles, y=second), [*notes, *matched, *(f"Second table: {x}" for x in read)]
