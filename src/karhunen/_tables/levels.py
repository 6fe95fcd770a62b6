"""Answers in words, such as "Disagree" and "Agree", as scores from 1."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from karhunen._option import Option
from karhunen._sources.arrays import Array
from karhunen._tables.categories import level_text
from karhunen._tables.kinds import kind_of
from karhunen._tables.missing_codes import how_to_blank, is_usual_code
from karhunen._tables.names import listing
from karhunen._text import quoted
from karhunen.errors import DataError

Levels = Mapping[Hashable, list[str]]
"""For each column, its answers from the lowest to the highest."""


def folded(level: object) -> str:
    return " ".join(level_text(level).casefold().split())


def ordered_levels(column: pd.Series) -> list[str] | None:
    is_ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    return list(map(level_text, column.dtype.categories)) if is_ordered else None


def can_be_scored(column: pd.Series) -> bool:
    return kind_of(column) in ("number", "flag") or ordered_levels(column) is not None


def levels_in(frame: pd.DataFrame) -> dict[Hashable, list[str]]:
    """Return the levels of the ordered categoricals."""
    names = [name for name, x in frame.dtypes.items() if getattr(x, "ordered", False)]
    return {name: ordered_levels(frame[name]) or [] for name in names}


def _scale(levels: Sequence[str]) -> dict[str, float]:
    """Levels that are all numbers stand for themselves."""
    numbers = pd.to_numeric(pd.Series(levels), errors="coerce")
    scores = numbers if numbers.notna().all() else range(1, len(levels) + 1)
    return dict(zip(map(folded, levels), map(float, scores), strict=True))


def scored(frame: pd.DataFrame, levels: Levels) -> pd.DataFrame:
    """Return the frame with scores in place of these columns' words.

    A column of numbers holds scores already, unless each is itself an answer, as in "0,1,2,3+".
    """
    names = [name for name in levels if name in frame and kind_of(frame[name]) != "flag"]
    frame = frame.copy(deep=False) if names else frame
    for name in names:
        (codes, found), scale = pd.factorize(frame[name]), _scale(levels[name])
        scores = np.array([scale.get(folded(word), np.nan) for word in found], float)
        if (is_unknown := np.isnan(scores)).any():
            scores = pd.to_numeric(pd.Series(list(found)), errors="coerce").to_numpy(float)
            is_off = (scores < min(scale.values()) - 0.5) | (scores > max(scale.values()) + 0.5)
            if (is_off := is_off & ~is_usual_code(scores)).any():  # As if counted from 0.
                scores, is_unknown = np.where(is_off, np.nan, scores), is_off
        if np.isnan(scores).any():
            place = int(np.argmax(is_unknown))
            raise DataError(
                f"Row {quoted(frame.index[int(np.argmax(codes == place))])}, column "
                f"{quoted(name)}: {quoted(found[place])} is not among {listing(levels[name], 9)}. "
                f"Correct it; or, if it means missing, {how_to_blank(str(found[place]))}."
            )
        frame[name] = np.r_[scores, np.nan][codes]
    return frame


def nearest_answers(scores: Array, levels: Sequence[str]) -> Array:
    """Return the answer that comes closest to each score."""
    gaps = np.abs(scores[:, None] - list(_scale(levels).values()))
    return np.asarray(np.array(levels, object)[gaps.argmin(axis=1)])


def scoring_notes(levels: Levels) -> list[str]:
    scales: dict[tuple[str, ...], list[Hashable]] = {}
    for name, own in levels.items():
        scales.setdefault(tuple(own), []).append(name)
    notes = []
    for words, names in scales.items():
        scores = zip(_scale(words).values(), words, strict=False)
        scale = ", ".join(f"{score:g} for {quoted(word)}" for score, word in list(scores)[:11])
        notes.append(f"Scored {listing(names)} as {scale} ({Option('supplementary')}).")
    return notes
