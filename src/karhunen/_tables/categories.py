"""Columns of categories as indicator columns."""

import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._sources.arrays import Array, Matrix
from karhunen._stored import stored
from karhunen._tables.names import listing, quoted
from karhunen.errors import DataError, LimitError

MAX_LEVELS = 10_000
BLANK, UNSEEN = -1, -2
_IDENTIFIER_LEVELS = 20


def level_text(value: Any) -> str:
    """Return a level as text, the same for 1 and 1.0: a blank turns whole numbers into floats."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def check_level_count(name: Hashable, count: int) -> None:
    if count > MAX_LEVELS:
        raise LimitError(
            f"Column {quoted(name)} has {count:,} categories, and the limit is {MAX_LEVELS:,}. "
            "Merge some, or leave the column out."
        )


def levels_of(column: pd.Series) -> list[str]:
    """Return the levels in use: in a categorical's own order, else by value or code point."""
    found = column.unique()
    found = found[~pd.isna(found)]
    check_level_count(column.name, len(found))
    if len(found) > _IDENTIFIER_LEVELS and len(found) > 0.9 * column.count():
        raise DataError(
            f"Column {quoted(column.name)} has {len(found):,} different values in "
            f"{len(column):,} rows, so it identifies rows and does not sort them into categories. "
            "Make it the labels, leave it out, or cut it into classes."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        ordered = list(found.sort_values())
    else:
        ordered = sorted(found, key=None if column.dtype.kind in "iuf" else level_text)
    return list(dict.fromkeys(map(level_text, ordered)))


def look_alike_notes(frame: pd.DataFrame) -> list[str]:
    """Levels that differ only in case, width, or spaces and stops at the ends may be slips."""
    notes = []
    for name, column in frame.loc[:, [x.kind in "OU" for x in frame.dtypes]].items():
        spellings: dict[str, list[str]] = {}
        for level in sorted(set(map(level_text, column.dropna().unique()[:MAX_LEVELS]))):
            plain = unicodedata.normalize("NFKC", level).casefold().strip().rstrip(".")
            spellings.setdefault(plain, []).append(level)
        if alike := [level for each in spellings.values() if len(each) > 1 for level in each]:
            notes.append(
                f"Column {quoted(name)} has levels that look alike, and were kept apart: "
                f"{listing(alike)}. If they mean the same, spell them the same."
            )
    return notes


@stored("Coding")
@dataclass(frozen=True)
class Coding:
    """The levels that some columns had in training."""

    columns: list[Hashable]
    levels: list[list[str]]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        return cls(list(frame.columns), [levels_of(column) for _, column in frame.items()])

    @property
    def names(self) -> list[str]:
        pairs = zip(self.columns, self.levels, strict=True)
        return [f"{column}={level}" for column, levels in pairs for level in levels]

    @property
    def owners(self) -> Array:
        """The position of each level's column."""
        counts = np.array([len(each) for each in self.levels], int)
        return np.repeat(np.arange(len(counts)), counts)

    def codes(self, frame: pd.DataFrame) -> Array:
        """Return each cell's position in `names`, or BLANK, or UNSEEN."""
        codes, start = np.empty((len(frame), len(self.columns)), np.int32, "F"), 0
        for position, (name, levels) in enumerate(zip(self.columns, self.levels, strict=True)):
            cells, found = pd.factorize(frame[name])
            end = start + len(levels)
            places = {level: place for place, level in enumerate(levels, start)}
            known = [places.get(level_text(value), UNSEEN) for value in found]
            codes[:, position], start = np.array([*known, BLANK], np.int32)[cells], end
        return codes

    def indicator(self, codes: Array, dtype: Any = float) -> Matrix:
        """Return the sparse matrix with a one for each cell that has a known level."""
        known = codes >= 0
        starts = np.r_[0, np.cumsum(known.sum(axis=1))]
        starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
        shape = (len(codes), sum(map(len, self.levels)))
        places = codes.ravel() if starts[-1] == codes.size else codes[known]
        return sparse.csr_array((np.ones(starts[-1], dtype), places, starts), shape)
