"""Which rows of a second table go with which of the first, whatever their keys' headings."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import Option, listing, quoted
from karhunen._roles.guesses import label_column
from karhunen._roles.headings import names_units
from karhunen._roles.study import Roles
from karhunen._sources.arrays import Array
from karhunen._tables.attached import notes_of
from karhunen._tables.categories import level_text
from karhunen._tables.frames import as_pandas
from karhunen._tables.joining import align_rows
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import at_the_ends
from karhunen.errors import DataError

PAIRED_IN_ORDER = "Not every table has row labels, so the rows were paired in their order."
_FEWEST_ALIKE = 5
"""So many ranks seldom fall in the same order by chance."""
_SEARCHED, _OUTER = 30, 15
_FEWEST_WEAK = 8
_DISTINCT = 0.5
_IDENTIFIER = re.compile(r"(^|[\W_])(id|no|nr|index|row)\W*$|^#$|^unnamed", re.IGNORECASE)


def labels_in(frame: pd.DataFrame, column: Hashable | None) -> pd.Index:
    """Return the labels as text, so that numbers among them are never taken for positions."""
    return pd.Index((frame.index if column is None else frame[column]).map(level_text))


def _row_numbers(frame: pd.DataFrame, place: int) -> pd.Series | None:
    """Return a named index, or else the column in this place, if of distinct whole numbers.

    Dates count too, if nothing else names the rows.
    """
    if not frame.shape[1]:
        return None
    column = frame.iloc[:, place] if frame.index.name is None else frame.index.to_series()
    if column.dtype.kind == "M" and frame.index.name is None:
        is_key = column.notna().all() and column.is_unique and label_column(frame, None) is None
        return column if is_key else None
    is_numbers = isinstance(column.name, str) and column.dtype.kind in "iuf"
    is_whole = is_numbers and column.notna().all() and (column % 1 == 0).all()
    return column if is_whole and column.is_unique else None


def _common_numbers(frames: Sequence[pd.DataFrame]) -> list[pd.Series]:
    """Return the tables' row numbers: the only column that all have, or else the first."""
    common = set.intersection(*(set(frame.columns) for frame in frames))
    only = common.pop() if len(common) == 1 else None
    places = [0 if only is None else list(frame.columns).index(only) for frame in frames]
    keys = [x for x in map(_row_numbers, frames, places) if x is not None]
    return keys if len(keys) == len(frames) > 1 and len({x.name for x in keys}) == 1 else []


def shared_column(frames: Sequence[pd.DataFrame]) -> Hashable | None:
    """Return the name of the numbers that may name the rows of every table."""
    return next((column.name for column in _common_numbers(frames)), None)


def shared_key(frames: Sequence[pd.DataFrame]) -> Hashable | None:
    """Return the numbers that name the rows of every table, unless they could be ranks."""
    if not (columns := _common_numbers(frames)):
        return None
    if all(column.dtype.kind == "M" for column in columns):
        return columns[0].name  # type: ignore[no-any-return]
    if any(column.dtype.kind == "M" for column in columns):
        return None
    name, values = columns[0].name, [column.to_numpy(float) for column in columns]
    is_key = (
        any(frame.index.name == name for frame in frames)
        or all(_looks_like_counter(name, each) for each in values)
        or (len(values[0]) >= _FEWEST_ALIKE and all(np.array_equal(x, values[0]) for x in values))
    )
    return name if is_key else None


def _line_up(first: pd.DataFrame, second: pd.DataFrame, roles: Roles) -> tuple[Any, list[str]]:
    """Return the second table in the order of the first, by their columns of labels, and notes."""
    ours = label_column(first.drop(columns=roles.named_columns, errors="ignore"), roles.labels)
    if (theirs := label_column(second, first.index.name if ours is None else ours)) is None:
        shared = shared_column([first, second])
        if shared in first and shared in second and shared not in roles.named_columns:
            raise DataError(
                f"Both tables have a column {quoted(shared)}. If it names the rows, make it the "
                f"labels ({Option('labels', shared)}); if not, rename it in one of them."
            )
        return second, [PAIRED_IN_ORDER] * isinstance(second.index, pd.RangeIndex)
    second = second.set_axis(labels_in(second, theirs)).drop(columns=theirs)
    if ours is None and isinstance(first.index, pd.RangeIndex):
        return second.reset_index(drop=True), [PAIRED_IN_ORDER]
    index = labels_in(first, ours)
    note = f"The rows of the second table were matched by its column {quoted(theirs)}."
    return align_rows(second, index, "the second table").set_axis(first.index), [note]


@dataclass(frozen=True)
class Key:
    column: Hashable | None
    """None for an index."""
    labels: pd.Index
    """As text, so that 7 meets "7"."""
    is_weak: bool = False
    """Whether nothing but a match would mark these numbers as labels."""

    @classmethod
    def of(cls, column: Hashable | None, values: Iterable[object]) -> "Key":
        return cls(column, pd.Index([level_text(x).strip() for x in values], dtype=object))

    @property
    def counts_rows(self) -> bool:
        first = 0 if len(self.labels) and self.labels[0] == "0" else 1
        return all(label == str(number) for number, label in enumerate(self.labels, first))

    @property
    def place(self) -> str:
        return "row labels" if self.column is None else f"column {quoted(self.column)}"

    def labelling(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the key's frame with the key as its index, and no longer as a column."""
        return frame.drop(columns=[self.column], errors="ignore").set_axis(self.labels)

    def loosened(self) -> "Key":
        """Return the key without the changes that programs make: "1-a" to "X1.a", 007 to 7."""
        plain = (re.sub(r"[\W_]+", ".", label.casefold()) for label in self.labels)
        labels = [re.sub(r"^x?0*(?=\d)", "", label) for label in plain]
        return self if self.is_weak else Key.of(self.column, labels)


def find_unlike_keys(
    first: pd.DataFrame, second: pd.DataFrame, roles: Roles
) -> tuple[Key, Key] | None:
    """Return keys that hold the same labels under different headings."""
    first = first.drop(columns=roles.named_columns, errors="ignore")
    ours, theirs = label_column(first, roles.labels), label_column(second, None)
    keys = [Key.of(ours, first[ours])] if roles.labels in first else keys_of(first, [ours, theirs])
    match = best_match(keys, keys_of(second, [theirs, ours]))
    is_usual = match and match[0].column == match[1].column
    if match is None or (is_usual and (match[0].is_weak or ours in (match[0].column, None))):
        return None
    return match if all(key.labels.is_unique for key in match) else None


def pair_second_table(data: Any, roles: Roles) -> tuple[Roles, list[str]]:
    """Return the roles, with a frame given as `y` in the order of the rows, and the notes."""
    notes: list[str] = []
    if (second := as_pandas(roles.y)) is None or (first := as_pandas(data)) is None:
        return roles, notes
    read = [note for note in notes_of(second) if note not in notes_of(first)]
    key = shared_key([first, second]) if roles.labels is None else None
    match = find_unlike_keys(first, second, roles)
    if match and key is not None:
        if match[0].column != key and Key.of(key, second.get(key, ())).counts_rows:
            second = second.drop(columns=[key], errors="ignore")
        else:
            match = None
    key = match[0].column if match and roles.labels is None else key
    if key in first and key not in roles.named_columns:
        roles = replace(roles, labels=key)
        notes.append(f"Column {quoted(key)} gives the row labels.")
    if match:
        ours, theirs = match
        second = align_rows(theirs.labelling(second), ours.labels, "the second table")
        second = second.set_axis(first.index)
        matched = [f"The rows of the second table were matched by its {theirs.place}."]
    else:
        second, matched = _line_up(first, second, roles)
    if matched == [PAIRED_IN_ORDER] and (shared := order_by_shared_columns(first, second)):
        second = second.iloc[shared[1]].drop(columns=shared[0]).reset_index(drop=True)
        matched = [f"The rows of the second table were matched by {listing(shared[0])}."]
    return replace(roles, y=second), [*notes, *matched, *(f"Second table: {x}" for x in read)]


def _looks_like_counter(name: object, values: Array) -> bool:
    """Whether a column counts the rows off, or holds distinct whole numbers under such a name."""
    if len(values) < 5 or values.dtype.kind == "c" or np.any(values[:50] != np.round(values[:50])):
        return False
    if np.mean(np.diff(values) == 1) > 0.8:
        return True
    return bool(_IDENTIFIER.search(str(name))) and len(np.unique(values)) == len(values)


def keys_of(
    frame: pd.DataFrame, likely: Iterable[Hashable] = (), repeats: bool = False
) -> Iterator[Key]:
    """Yield what could name the rows: an index, text, and numbers that are distinct.

    With `repeats`, also text and named identifiers that several rows share.
    """
    if not isinstance(frame.index, pd.RangeIndex | pd.MultiIndex):
        yield Key.of(None, frame.index)
    likely = [name for name in likely if name in frame.columns]
    words = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iufcb"]
    outer = frame.columns[at_the_ends(frame.shape[1], _OUTER)]
    for name in dict.fromkeys([*likely, *outer, *words[:_SEARCHED]]):
        column = frame[name]
        is_number = kind_of(column) == "number"
        if column.dtype.kind in "cb" or (is_number and column.dtype.kind == "O"):
            continue
        is_whole = is_number and not (column % 1 > 0).any()
        is_first = name == frame.columns[0]
        is_strong = not is_number or (is_whole and is_first)
        distinct = (column if is_number else column.map(level_text)).nunique() / len(column)
        is_shared = repeats and (not is_number or (is_whole and names_units(name)))
        if name in likely or is_shared or (is_strong and distinct > _DISTINCT):
            yield Key.of(name, column)
        elif distinct == 1 and len(column) >= _FEWEST_WEAK and (is_whole or is_first):
            yield replace(Key.of(name, column), is_weak=True)


def order_by_shared_columns(
    first: pd.DataFrame, second: pd.DataFrame
) -> tuple[list[Hashable], Array] | None:
    """Return columns that together name the rows of both, as site and plot do, and the order."""
    shared = [name for name in second.columns[:_SEARCHED] if name in first.columns]
    if len(shared) < 2:
        return None
    ours, theirs = (pd.MultiIndex.from_frame(x[shared].map(level_text)) for x in (first, second))
    places = theirs.get_indexer(ours) if theirs.is_unique and ours.is_unique else np.array([-1])
    return (shared, places) if places.min() >= 0 else None


def overlap(first: Key, second: Key) -> float:
    """Return the share of the shorter list of labels that the other has too."""
    a, b = set(first.labels), set(second.labels)
    if first.is_weak or second.is_weak:  # Measurements share some values by chance, and ranks all.
        are_ranks = first.is_weak and second.is_weak and a == set(map(str, range(1, len(a) + 1)))
        return float(len(a & b) >= 0.95 * max(len(a), len(b)) and not are_ranks)
    return len(a & b) / min(len(a), len(b)) if len(a & b) > 1 else 0


def best_match(firsts: Iterable[Key], seconds: Iterable[Key]) -> tuple[Key, Key] | None:
    """Return the two keys with the most labels in common, if that is half of them or more."""
    seconds = list(seconds)
    pairs = [(a, b) for a in firsts for b in seconds]
    best = max(pairs, key=_merit, default=None)
    if best is None or overlap(*best) < 1:
        loose = [(a.loosened(), b.loosened()) for a, b in pairs]
        pairs += [
            new
            for old, new in zip(pairs, loose, strict=True)
            if all(x.labels.nunique() == y.labels.nunique() for x, y in zip(old, new, strict=True))
        ]
        best = max(pairs, key=_merit, default=None)
    return best if best and overlap(*best) >= 0.5 else None


def _merit(pair: tuple[Key, Key]) -> tuple[bool, bool, int, int, bool]:
    a, b = pair
    # Two row counters always match, and say no more than position does.
    tells = not (a.counts_rows and b.counts_rows)
    shared = len(set(a.labels) & set(b.labels))
    return overlap(a, b) >= 0.5, tells, shared, -(a.is_weak + b.is_weak), a.column == b.column
