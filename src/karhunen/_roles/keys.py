"""Finding the columns by which two tables name the same rows, whatever their headings."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from karhunen._roles.headings import names_units
from karhunen._sources.arrays import Array
from karhunen._tables.categories import level_text
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import at_the_ends
from karhunen._text import quoted

_SEARCHED, _OUTER = 30, 15
_FEWEST_WEAK = 8
_DISTINCT = 0.5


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
        """Return the key's own frame with it for an index, and not for a column."""
        return frame.drop(columns=[self.column], errors="ignore").set_axis(self.labels)

    def loosened(self) -> "Key":
        """R writes "1-a" as "X1.a", and a spreadsheet writes 007 as 7."""
        plain = (re.sub(r"[\W_]+", ".", label.casefold()) for label in self.labels)
        labels = [re.sub(r"^x?0*(?=\d)", "", label) for label in plain]
        return self if self.is_weak else Key.of(self.column, labels)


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
        is_strong = name in likely or not is_number or (is_whole and name == frame.columns[0])
        distinct = (column if is_number else column.map(level_text)).nunique() / len(column)
        is_shared = repeats and (not is_number or (is_whole and names_units(name)))
        if name in likely or is_shared or (is_strong and distinct > _DISTINCT):
            yield Key.of(name, column)
        elif (
            distinct == 1 and len(column) >= _FEWEST_WEAK and (is_whole or name == frame.columns[0])
        ):
            yield replace(Key.of(name, column), is_weak=True)


def order_by_shared_columns(
    first: pd.DataFrame, second: pd.DataFrame
) -> tuple[list[Hashable], Array] | None:
    """Return columns that together name the rows of both, as site and plot do, and the order."""
    shared = [name for name in second.columns[:_SEARCHED] if name in first.columns]
    if len(shared) < 2:
        return None
    own, theirs = (pd.MultiIndex.from_frame(x[shared].map(level_text)) for x in (first, second))
    places = theirs.get_indexer(own) if theirs.is_unique and own.is_unique else np.array([-1])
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
