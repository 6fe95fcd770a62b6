"""Columns of categories as indicator columns, and answers in words as scores from 1."""

import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._messages import Option, listing, quoted
from karhunen._sources.arrays import Array, Matrix
from karhunen._stored import stored
from karhunen._tables.kinds import kind_of
from karhunen._tables.missing_codes import how_to_blank, is_usual_code
from karhunen.errors import DataError, LimitError

_MAX_LEVELS = 10_000
BLANK, _UNSEEN = -1, -2
_IDENTIFIER_LEVELS = 20
Levels = Mapping[Hashable, list[str]]
"""For each column, its answers from the lowest to the highest."""


def level_text(value: Any) -> str:
    """Return a level as text, the same for 1 and 1.0: a blank turns whole numbers into floats."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def check_level_count(name: Hashable, count: int) -> None:
    if count > _MAX_LEVELS:
        raise LimitError(
            f"Column {quoted(name)} has {count:,} categories, and the limit is {_MAX_LEVELS:,}. "
            "Merge some, or leave the column out."
        )


def _levels_of(column: pd.Series) -> list[str]:
    """Return the levels in use: in a categorical's own order, else by value or code point."""
    values = column.unique()
    values = values[~pd.isna(values)]
    check_level_count(column.name, len(values))
    if len(values) > _IDENTIFIER_LEVELS and len(values) > 0.9 * column.count():
        raise DataError(
            f"Column {quoted(column.name)} has {len(values):,} different values in "
            f"{len(column):,} rows, so it identifies rows and does not sort them into categories. "
            "Make it the labels, leave it out, or cut it into classes."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        ordered = list(values.sort_values())
    else:
        ordered = sorted(values, key=None if column.dtype.kind in "iuf" else level_text)
    return list(dict.fromkeys(map(level_text, ordered)))


def look_alike_notes(frame: pd.DataFrame) -> list[str]:
    """Return notes on levels that differ only in case, width, or spaces and stops at the ends."""
    notes = []
    for name, column in frame.loc[:, [x.kind in "OU" for x in frame.dtypes]].items():
        spellings: dict[str, list[str]] = {}
        for level in sorted(set(map(level_text, column.dropna().unique()[:_MAX_LEVELS]))):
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
        return cls(list(frame.columns), [_levels_of(column) for _, column in frame.items()])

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
        """Return each cell's position in `names`, or BLANK, or _UNSEEN."""
        codes, start = np.empty((len(frame), len(self.columns)), np.int32, "F"), 0
        for position, (name, levels) in enumerate(zip(self.columns, self.levels, strict=True)):
            cells, values = pd.factorize(frame[name])
            places = {level: place for place, level in enumerate(levels, start)}
            known = [places.get(level_text(value), _UNSEEN) for value in values]
            codes[:, position] = np.array([*known, BLANK], np.int32)[cells]
            start += len(levels)
        return codes

    def indicator(self, codes: Array, dtype: Any = float) -> Matrix:
        """Return the sparse matrix with a one for each cell that has a known level."""
        known = codes >= 0
        starts = np.r_[0, np.cumsum(known.sum(axis=1))]
        starts = starts.astype(np.int32 if starts[-1] < 2**31 else np.int64)
        shape = (len(codes), sum(map(len, self.levels)))
        places = codes.ravel() if starts[-1] == codes.size else codes[known]
        return sparse.csr_array((np.ones(starts[-1], dtype), places, starts), shape)


def fold_text(level: object) -> str:
    return " ".join(level_text(level).casefold().split())


def can_be_scored(column: pd.Series) -> bool:
    return kind_of(column) in ("number", "flag") or getattr(column.dtype, "ordered", False)


def levels_in(frame: pd.DataFrame) -> dict[Hashable, list[str]]:
    """Return the levels of the ordered categoricals."""
    ordered = {name: x for name, x in frame.dtypes.items() if getattr(x, "ordered", False)}
    return {name: list(map(level_text, dtype.categories)) for name, dtype in ordered.items()}


def _scale(levels: Sequence[str]) -> dict[str, float]:
    """Return each answer's score, from 1. Levels that are all numbers stand for themselves."""
    numbers = pd.to_numeric(pd.Series(levels), errors="coerce")
    scores = numbers if numbers.notna().all() else range(1, len(levels) + 1)
    return dict(zip(map(fold_text, levels), map(float, scores), strict=True))


def score_answers(frame: pd.DataFrame, levels: Levels) -> pd.DataFrame:
    """Return the frame with scores in place of these columns' words.

    A column of numbers holds scores already, unless each is itself an answer, as in "0,1,2,3+".
    """
    names = [name for name in levels if name in frame and kind_of(frame[name]) != "flag"]
    frame = frame.copy(deep=False) if names else frame
    for name in names:
        codes, words = pd.factorize(frame[name])
        scale = _scale(levels[name])
        scores = np.array([scale.get(fold_text(word), np.nan) for word in words], float)
        if (is_unknown := np.isnan(scores)).any():
            scores = pd.to_numeric(pd.Series(list(words)), errors="coerce").to_numpy(float)
            is_off = (scores < min(scale.values()) - 0.5) | (scores > max(scale.values()) + 0.5)
            if (is_off := is_off & ~is_usual_code(scores)).any():  # As if counted from 0.
                scores, is_unknown = np.where(is_off, np.nan, scores), is_off
        if np.isnan(scores).any():
            place = int(np.argmax(is_unknown))
            raise DataError(
                f"Row {quoted(frame.index[int(np.argmax(codes == place))])}, column "
                f"{quoted(name)}: {quoted(words[place])} is not among {listing(levels[name], 9)}. "
                f"Correct it; or, if it means missing, {how_to_blank(str(words[place]))}."
            )
        frame[name] = np.r_[scores, np.nan][codes]
    return frame


def nearest_answers(scores: Array, levels: Sequence[str]) -> Array:
    """Return the answer that comes closest to each score."""
    gaps = np.abs(scores[:, None] - list(_scale(levels).values()))
    return np.asarray(np.array(levels, object)[gaps.argmin(axis=1)])


def scoring_notes(levels: Levels) -> list[str]:
    scales: dict[tuple[str, ...], list[Hashable]] = {}
    for name, answers in levels.items():
        scales.setdefault(tuple(answers), []).append(name)
    notes = []
    for words, names in scales.items():
        scores = zip(_scale(words).values(), words, strict=False)
        scale = ", ".join(f"{score:g} for {quoted(word)}" for score, word in list(scores)[:11])
        notes.append(f"Scored {listing(names)} as {scale} ({Option('supplementary')}).")
    return notes
