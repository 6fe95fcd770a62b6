"""Which columns of numbers are not measurements. docs/roles.md has the same rules as a table.

A heading and the values under it must agree before a column is set aside. One of the two alone
raises a doubt at most.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from karhunen._roles.answers import BATTERY
from karhunen._roles.exports import export_columns
from karhunen._roles.headings import (
    BACKGROUND,
    CLASSES,
    COUNTING,
    IDENTIFIERS,
    NUMBERS,
    RATED,
    UNITS,
    words_of,
)
from karhunen._roles.totals import total_columns
from karhunen._roles.transposing import is_spectral_axis
from karhunen._sources.arrays import Array
from karhunen._tables.names import at_the_ends

Role = Literal["bookkeeping", "identifier", "code", "total", "axis", "doubt"]

_FEWEST_ITEMS, _LONGEST_SCALE = 6, 10
_NAMELESS = re.compile(r"unnamed.*|#|no|nr|index|idx|x|v1|row ?names?")
_MOST_CLASSES = 30
_GLANCE = 50
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class Verdict:
    role: Role
    reason: str
    """What the column is taken for, or looks like."""


@dataclass(frozen=True)
class _Whole:
    """A column of whole numbers, without its blanks."""

    words: list[str]
    values: Array
    is_first: bool
    stands_out: bool
    """Whether most of the other columns hold fractions."""

    @cached_property
    def counts(self) -> pd.Series:
        return pd.Series(self.values).value_counts().sort_index()

    @property
    def is_distinct(self) -> bool:
        return len(self.counts) == len(self.values)

    @property
    def has_few_levels(self) -> bool:
        return len(self.counts) <= min(12, len(self.values) / 3)

    @property
    def is_gapless(self) -> bool:
        return bool(self.counts.index[-1] - self.counts.index[0] + 1 == len(self.counts))

    @property
    def is_numbering(self) -> bool:
        """Whether the values are 1, 2, 3 or 0, 1, 2, in any order and with any repeats."""
        return self.is_gapless and self.counts.index[0] in (0, 1)

    @property
    def counts_rows(self) -> bool:
        return (
            bool(np.mean(np.diff(self.values) == 1) > 0.8) and len(self.counts) > _FEWEST_ROWS - 1
        )

    @property
    def is_laid_out(self) -> bool:
        """Whether each value fills one run of rows, or all recur equally often, as by design."""
        is_even = self.counts.min() == self.counts.max() > 2
        in_runs = np.count_nonzero(np.diff(self.values)) + 1 == len(self.counts)
        return 2 * len(self.counts) <= len(self.values) and bool(is_even or in_runs)

    def ends_with(self, words: set[str]) -> bool:
        return bool(self.words) and self.words[-1] in words


def _named_identifier(column: _Whole) -> bool:
    """Such as batch_id and Plate No., but not leaf number or lines of code."""
    *before, last = column.words or [""]
    if column.words[:1] in (["id"], ["#"]) and set(column.words[1:]) & (UNITS | NUMBERS):
        return True
    if last in NUMBERS and last != "code":
        is_listed = column.is_numbering or column.has_few_levels
        return bool(set(before) & UNITS and (last != "index" or is_listed)) or bool(
            set(before) & CLASSES and is_listed
        )
    return last in IDENTIFIERS or (last == "code" and len(before) == 1)


def _numbered_unit(column: _Whole) -> bool:
    """Such as replicates 1, 2, 3, 1, 2, 3, but not the runs among a cricketer's figures."""
    if not column.ends_with(UNITS) or COUNTING & set(column.words):
        return False
    is_sorted = bool(np.all(np.diff(column.values) >= 0))
    is_listed = column.is_distinct and (column.is_first or is_sorted)
    is_coded = column.has_few_levels or (column.is_gapless and len(column.words) == 1)
    return is_listed or (is_coded and column.counts.index[0] > 0) or column.is_laid_out


def _row_counter(column: _Whole) -> bool:
    is_nameless = bool(_NAMELESS.fullmatch(" ".join(column.words)))
    is_rising = bool(np.all(np.diff(column.values) > 0))
    return is_rising and is_nameless and (column.counts_rows or column.words[0] not in ("x", "v1"))


def _named_class(column: _Whole) -> bool:
    """Such as Class, soil type and type of glass, but not species where it counts them."""
    words = column.words[:1] if column.words[1:2] == ["of"] else column.words
    if not words or words[-1] not in CLASSES or COUNTING & set(words):
        return False
    if words[-1] in RATED and not (
        len(words) == 1 and (column.is_laid_out or len(column.counts) < 5)
    ):
        return False
    is_few = len(column.counts) <= min(_MOST_CLASSES, len(column.values) / 2)
    is_coded = column.is_numbering or column.is_laid_out or column.has_few_levels
    return (is_few and is_coded) or words[-1].startswith(("zip", "post"))


def _headed_like_a_class(column: _Whole) -> bool:
    is_headed = set(column.words) & (CLASSES | IDENTIFIERS) and not COUNTING & set(column.words)
    return bool(is_headed) and column.has_few_levels and len(column.words) == 1


def _like_a_counter(column: _Whole) -> bool:
    return column.counts_rows or (
        column.ends_with(NUMBERS) and column.is_first and column.is_distinct
    )


def _like_a_class(column: _Whole) -> bool:
    """Ratings are neither sorted nor balanced, and cylinders are not numbered from 1."""
    if not (column.stands_out and 2 <= len(column.counts) <= 12 and column.is_numbering):
        return False
    return column.is_laid_out or (len(column.counts) == 3 and column.counts.index[0] == 1)


_RULES: list[tuple[Callable[[_Whole], bool], Verdict]] = [
    (_named_identifier, Verdict("identifier", "an identifier")),
    (_row_counter, Verdict("identifier", "an identifier")),
    (_numbered_unit, Verdict("identifier", "an identifier")),
    (_named_class, Verdict("code", "a code for classes")),
    (_like_a_counter, Verdict("doubt", "a row counter or an identifier")),
    (_headed_like_a_class, Verdict("doubt", "a code for classes")),
    (_like_a_class, Verdict("doubt", "a code for classes")),
]
"""The first that holds decides."""


def _whole_columns(numbers: pd.DataFrame) -> Iterator[tuple[Hashable, _Whole]]:
    glance = numbers.iloc[:_GLANCE].to_numpy(float, na_value=np.nan)
    with np.errstate(invalid="ignore"):
        is_whole = ~np.any(glance % 1 > 0, axis=0)
        rises = np.mean(np.diff(glance, axis=0) == 1, axis=0) > 0.5
    stands_out = bool(2 * is_whole.sum() < len(is_whole))
    telling = IDENTIFIERS | NUMBERS | UNITS | CLASSES | {"unnamed"}
    for place in filter(is_whole.__getitem__, at_the_ends(len(is_whole))):
        words = words_of(name := numbers.columns[place])
        if stands_out or rises[place] or not telling.isdisjoint(words):  # Or no rule could hold.
            values = numbers.iloc[:, place].dropna().to_numpy()
            is_usable = len(values) >= _FEWEST_ROWS and np.isfinite(values).all()
            if is_usable and not np.any(values % 1) and values.min() < values.max():
                column = _Whole(words, values, place == 0, stands_out)
                if not _is_an_item(column, glance):
                    yield name, column


def _is_an_item(column: _Whole, glance: Array) -> bool:
    """Whether a column is a rating like its neighbours, whatever its heading."""
    low, high = column.counts.index[[0, -1]]
    if len(column.counts) < 4 or high - low > _LONGEST_SCALE or column.is_laid_out:
        return False
    ends = np.fmin.reduce(glance), np.fmax.reduce(glance)
    alike = (np.abs(ends[0] - low) <= 1) & (ends[1] == high) & ~np.any(glance % 1 > 0, axis=0)
    return bool(alike.sum() > BATTERY) and not column.ends_with(IDENTIFIERS | NUMBERS)


def _beside_items(frame: pd.DataFrame, names: list[Hashable], n_items: int) -> list[Hashable]:
    """Return columns such as age, if most of the others are ratings on one scale."""
    outer = (names[place] for place in at_the_ends(len(names)))
    background = [name for name in outer if BACKGROUND.intersection(words_of(name))]
    if not background:
        return []
    cells = frame[[name for name in names if name not in background]].iloc[:_GLANCE]
    is_rating = (cells.isin(range(_LONGEST_SCALE + 1)) | cells.isna()).mean() > 0.8
    n_ratings = n_items + int(is_rating.sum())
    return background if n_ratings >= max(_FEWEST_ITEMS, 0.8 * (n_items + cells.shape[1])) else []


def verdicts(
    frame: pd.DataFrame, names: Sequence[Hashable], n_items: int
) -> dict[Hashable, Verdict]:
    """Judge these columns of real numbers, which stand beside so many items in words.

    Those that are left out are measurements.
    """
    program, added = export_columns(frame.columns)
    found = dict.fromkeys(set(added) & set(names), Verdict("bookkeeping", f"added by {program}"))
    if len(frame) < 3 or not names:
        return found
    numbers = frame if len(names) == frame.shape[1] else frame[list(names)]
    if is_spectral_axis(numbers.iloc[:, 0]):
        found[names[0]] = Verdict("axis", "the axis of a spectrum")
    for name, column in _whole_columns(numbers):
        if verdict := next((verdict for holds, verdict in _RULES if holds(column)), None):
            found.setdefault(name, verdict)
    others = [name for name in names if name not in found or found[name].role == "doubt"]
    totals, like_totals = total_columns(numbers if len(others) == len(names) else frame[others])
    found |= dict.fromkeys(like_totals, Verdict("doubt", "a total of other columns"))
    found |= dict.fromkeys(totals, Verdict("total", "the sum or mean of other columns"))
    for name in _beside_items(frame, [name for name in names if name not in found], n_items):
        found[name] = Verdict("doubt", "background beside the items of a questionnaire")
    return found
