"""Which columns of whole numbers are identifiers or codes, and not measurements.

A heading and the values under it must agree before a column is set aside. One of the two alone
raises a doubt at most.
"""

import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from karhunen._messages import Option
from karhunen._roles.answers import BATTERY, LONGEST_SCALE
from karhunen._roles.draft import GLANCE, Draft, no_measurement
from karhunen._roles.headings import (
    CLASSES,
    COUNTING,
    IDENTIFIERS,
    NUMBERS,
    RATED,
    UNITS,
    words_of,
)
from karhunen._roles.text_columns import role_of_codes
from karhunen._roles.verdicts import Verdict
from karhunen._sources.arrays import Array
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import at_the_ends

_MOST_CODES = 12
_NAMELESS = re.compile(r"unnamed.*|#|no|nr|index|idx|x|v1|row ?names?")
_MOST_CLASSES = 30
_FEWEST_ROWS = 5


@dataclass(frozen=True)
class _WholeColumn:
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
        return bool(np.mean(np.diff(self.values) == 1) > 0.8) and len(self.counts) >= _FEWEST_ROWS

    @property
    def is_laid_out(self) -> bool:
        """Whether each value fills one run of rows, or all recur equally often, as by design."""
        is_even = self.counts.min() == self.counts.max() > 2
        in_runs = np.count_nonzero(np.diff(self.values)) + 1 == len(self.counts)
        return 2 * len(self.counts) <= len(self.values) and bool(is_even or in_runs)

    def ends_with(self, words: set[str]) -> bool:
        return bool(self.words) and self.words[-1] in words


def _named_identifier(column: _WholeColumn) -> bool:
    """Whether a heading is like batch_id or Plate No., and not leaf number or lines of code."""
    *before, last = column.words or [""]
    if column.words[:1] in (["id"], ["#"]) and set(column.words[1:]) & (UNITS | NUMBERS):
        return True
    if last in NUMBERS and last != "code":
        is_listed = column.is_numbering or column.has_few_levels
        numbers_units = set(before) & UNITS and (last != "index" or is_listed)
        return bool(numbers_units or (set(before) & CLASSES and is_listed))
    return last in IDENTIFIERS or (last == "code" and len(before) == 1)


def _numbered_unit(column: _WholeColumn) -> bool:
    """Whether a column numbers units, as replicates 1, 2, 1, 2 do and a cricketer's runs do not."""
    if not column.ends_with(UNITS) or COUNTING & set(column.words):
        return False
    is_sorted = bool(np.all(np.diff(column.values) >= 0))
    is_listed = column.is_distinct and (column.is_first or is_sorted)
    is_coded = column.has_few_levels or (column.is_gapless and len(column.words) == 1)
    return is_listed or (is_coded and column.counts.index[0] > 0) or column.is_laid_out


def _row_counter(column: _WholeColumn) -> bool:
    if not _NAMELESS.fullmatch(" ".join(column.words)):
        return False
    is_rising = bool(np.all(np.diff(column.values) > 0))
    return column.counts_rows or (is_rising and column.words[0] not in ("x", "v1"))


def _named_class(column: _WholeColumn) -> bool:
    """Whether codes are headed like Class or soil type. "Species" may count them instead."""
    words = column.words[:1] if column.words[1:2] == ["of"] else column.words
    if not words or words[-1] not in CLASSES or COUNTING & set(words):
        return False
    is_plainly_coded = len(words) == 1 and (column.is_laid_out or len(column.counts) < 5)
    if words[-1] in RATED and not is_plainly_coded:
        return False
    most = _MOST_CODES if words[-1] == "target" else _MOST_CLASSES  # It is as often an amount.
    is_few = len(column.counts) <= min(most, len(column.values) / 2)
    is_coded = column.is_numbering or column.is_laid_out or column.has_few_levels
    return (is_few and is_coded) or words[-1].startswith(("zip", "post"))


def _headed_like_a_class(column: _WholeColumn) -> bool:
    is_headed = set(column.words) & (CLASSES | IDENTIFIERS) and not COUNTING & set(column.words)
    return bool(is_headed) and column.has_few_levels and len(column.words) == 1


def _like_a_counter(column: _WholeColumn) -> bool:
    is_first_number = column.ends_with(NUMBERS) and column.is_first
    return column.counts_rows or (is_first_number and column.is_distinct)


def _like_a_class(column: _WholeColumn) -> bool:
    """Whether a column holds a few codes from 0 or 1, in a table that is mostly fractions."""
    # Ratings are neither sorted nor balanced, and cylinders are not numbered from 1.
    if not (column.stands_out and 2 <= len(column.counts) <= 12 and column.is_numbering):
        return False
    return column.is_laid_out or (len(column.counts) == 3 and column.counts.index[0] == 1)


def _numbered_runs(column: _WholeColumn) -> bool:
    """Whether a column runs 1, 1, 1, 2, 2, 2 and so on, which no measurement gives by chance."""
    is_even = column.counts.min() == column.counts.max() > 1
    is_sorted = bool(np.all(np.diff(column.values) >= 0))
    is_long = len(column.counts) > _MOST_CODES
    return column.stands_out and column.is_numbering and is_even and is_sorted and is_long


_IDENTIFIERS, _CODES = "identifiers", "codes for classes"
_RULES: list[tuple[Callable[[_WholeColumn], bool], str, bool]] = [
    (_named_identifier, _IDENTIFIERS, True),
    (_row_counter, _IDENTIFIERS, True),
    (_numbered_unit, _IDENTIFIERS, True),
    (_named_class, _CODES, True),
    (_numbered_runs, _CODES, True),
    (_like_a_counter, "a running count, as of rows or years", False),
    (_headed_like_a_class, _CODES, False),
    (_like_a_class, _CODES, False),
]
"""Each has what it takes a column to hold, and whether it is sure. The first that holds decides."""


def identifiers_and_codes(draft: Draft) -> Iterator[Verdict]:
    if len(draft.frame) < 3 or not (names := draft.numbers()):
        return
    cells = draft.needs.cells
    for name, column in _whole_columns(draft.cells(names)):
        if not (rule := next((rule for rule in _RULES if rule[0](column)), None)):
            continue
        _, evidence, is_sure = rule
        role = role_of_codes(draft.frame[name])
        verdict = no_measurement(name, role, evidence)
        if cells == "categories" and evidence != _IDENTIFIERS:
            continue
        if is_sure and (name in draft.passive or not (cells == "mixed" and evidence == _CODES)):
            yield verdict
        elif name not in draft.passive:
            yield verdict.as_doubt()


def categories_or_measurements(draft: Draft) -> Iterator[Verdict]:
    """For a method of categories, make codes active and other numbers supplementary."""
    for name in (
        draft.in_table(draft.undecided("number")) if draft.needs.cells == "categories" else ()
    ):
        if holds_codes(draft.frame[name]):
            yield Verdict(name, "active", "codes for categories", Option("supplementary", name))
        else:
            yield Verdict(name, "supplementary", "measurements", Option("exclude", name))


def holds_codes(column: pd.Series) -> bool:
    """Whether a column has only a few whole numbers."""
    if kind_of(column) != "number":
        return False
    values = column.dropna().unique()
    return len(values) <= _MOST_CODES and all(float(value).is_integer() for value in values)


def _whole_columns(numbers: pd.DataFrame) -> Iterator[tuple[Hashable, _WholeColumn]]:
    glance = numbers.iloc[:GLANCE].to_numpy(float, na_value=np.nan)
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
                column = _WholeColumn(words, values, place == 0, stands_out)
                if not _is_an_item(column, glance):
                    yield name, column


def _is_an_item(column: _WholeColumn, glance: Array) -> bool:
    """Whether a column is a rating like its neighbours, whatever its heading."""
    low, high = column.counts.index[[0, -1]]
    if len(column.counts) < 4 or high - low > LONGEST_SCALE or column.is_laid_out:
        return False
    ends = np.fmin.reduce(glance), np.fmax.reduce(glance)
    alike = (np.abs(ends[0] - low) <= 1) & (ends[1] == high) & ~np.any(glance % 1 > 0, axis=0)
    return bool(alike.sum() > BATTERY) and not column.ends_with(IDENTIFIERS | NUMBERS)
