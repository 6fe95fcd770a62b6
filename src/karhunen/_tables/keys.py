"""Finding the columns by which two tables name the same rows, whatever their headings."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

import pandas as pd

from karhunen._tables.categories import level_text
from karhunen._tables.kinds import kind_of
from karhunen._text import quoted

_SEARCHED = 30
_DISTINCT = 0.5


@dataclass(frozen=True)
class Key:
    column: Hashable | None
    """None for an index."""
    labels: pd.Index
    """As text, so that 7 meets "7"."""

    @classmethod
    def of(cls, column: Hashable | None, values: Iterable[object]) -> "Key":
        return cls(column, pd.Index([level_text(x).strip() for x in values], dtype=object))

    @property
    def place(self) -> str:
        return "row labels" if self.column is None else f"column {quoted(self.column)}"

    def labelling(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the key's own frame with it for an index, and not for a column."""
        return frame.drop(columns=[self.column], errors="ignore").set_axis(self.labels)

    def loosened(self) -> "Key":
        """R writes "1-a" as "X1.a", and a spreadsheet writes 007 as 7."""
        plain = (re.sub(r"[\W_]+", ".", label.casefold()) for label in self.labels)
        return Key.of(self.column, (re.sub(r"^x?0*(?=\d)", "", label) for label in plain))


def keys_of(frame: pd.DataFrame, likely: Iterable[Hashable] = ()) -> Iterator[Key]:
    """Yield what could name the rows: an index, text, and whole numbers if first or `likely`."""
    if not isinstance(frame.index, pd.RangeIndex | pd.MultiIndex):
        yield Key.of(None, frame.index)
    likely = [name for name in likely if name in frame.columns]
    words = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iufcb"]
    for name in dict.fromkeys([*likely, *frame.columns[:1], *words[:_SEARCHED]]):
        column = frame[name]
        if kind_of(column) == "number" and (column.dtype.kind == "c" or (column % 1 > 0).any()):
            continue
        if name in likely or column.map(level_text).nunique() > _DISTINCT * len(column):
            yield Key.of(name, column)


def overlap(first: Key, second: Key) -> float:
    """Return the share of the shorter list of labels that the other has too."""
    a, b = set(first.labels), set(second.labels)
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


def _merit(pair: tuple[Key, Key]) -> tuple[bool, int, bool]:
    a, b = pair
    return overlap(a, b) >= 0.5, len(set(a.labels) & set(b.labels)), a.column == b.column
