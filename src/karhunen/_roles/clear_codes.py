"""Numbers such as -999 that can only be codes for a missing cell."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from karhunen._option import Option, by_caller
from karhunen._roles.study import CodeNote
from karhunen._sources.arrays import Array
from karhunen._tables.conventions import Conventions
from karhunen._tables.missing_codes import (
    FILLS,
    NEGATIVE_CODES,
    NINES,
    ROUND_NEGATIVE_CODES,
    SHORT_CODES,
    USUAL_CODES,
    Codes,
    blanked,
    is_usual_code,
    spelt,
)
from karhunen._tables.names import listing, plural

_HEAP = 3
"""So many cells of one value are no chance."""
_TOP_RATING = 11
_FEW_COUNTS = 20
"""A questionnaire may have so many columns of whole numbers that are no ratings, such as ages."""
UNNAMED = "data"
"""What an array without a name is called."""


def _nearest_codes(values: Array) -> Array:
    return np.asarray(USUAL_CODES[np.abs(values[:, None] - USUAL_CODES).argmin(axis=1)])


def _is_clear(code: float, low: Any, high: Any, is_rating: Any, count: int) -> Any:
    """Whether so many cells of a usual code cannot be readings, given the range of the others."""
    gap, reach = np.maximum(low - code, code - high), high - low
    is_heap, is_positive = count >= _HEAP, low >= 0
    if code in FILLS:
        return abs(code) > 1e6 * np.maximum(-low, high)
    if code in NEGATIVE_CODES:
        return is_positive | (gap > 2 * reach) & (code < 2 * low)
    if code in ROUND_NEGATIVE_CODES:
        return is_positive & (is_rating | is_heap & (gap > reach / 2))
    if code in (-1, -2):  # They are points of a scale that has a 0, or that runs from -3 to 3.
        return is_rating & (low >= 1) & (high >= 4)
    if code < 0:
        return is_positive & (is_rating | is_heap)
    is_apart = code > 2 * np.maximum(-low, high)
    if code in NINES:
        return is_apart & (gap > (2 if count > 1 else 5) * reach)
    return (code in SHORT_CODES) & is_apart & (is_rating | is_heap & (gap > 3 * reach))


def _is_rating(levels: Array, counts: Array) -> bool:
    """Counts of rare things are small whole numbers too, but are mostly zeros or skip some."""
    is_short = -_TOP_RATING < levels[0] < levels[-1] <= _TOP_RATING and not np.any(levels % 1)
    is_tally = levels[0] == 0 and len(levels) > 2 and 2 * counts[0] > counts.sum()
    return bool(is_short and not is_tally and 2 * len(levels) > np.ptp(levels) + 1)


def _codes_at_the_ends(column: Array, elsewhere: Mapping[float, int]) -> dict[float, int]:
    """Return a column's clear codes with their numbers of cells, given those `elsewhere` too."""
    levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    is_code = is_usual_code(levels)
    while is_code.any() and counts[~is_code].sum() >= _HEAP:
        rest = levels[~is_code].astype(float)
        is_rating, places = _is_rating(rest, counts[~is_code]), np.flatnonzero(is_code)
        codes = _nearest_codes(levels[places])
        is_code[places] = [
            _is_clear(code, rest[0], rest[-1], is_rating, elsewhere.get(code, count))
            and (len(rest) > 1 or code < 0)
            for code, count in zip(codes, counts[places], strict=True)
        ]
        if is_code[places].all():
            return {float(str(levels[j])): int(counts[j]) for j in places}
    return {}


def _nines_of_a_battery(values: Array, low: Array, high: Array) -> list[int]:
    """Return the columns in which 9 stands beyond a scale of 1 to 5 or less, if several do so."""
    scales = {j: np.unique(values[:, j]) for j in np.flatnonzero((low == 1) & (high == 9)).tolist()}
    rests = {j: levels[levels < 9] for j, levels in scales.items()}
    found = [j for j, rest in rests.items() if rest[-1] == len(rest) <= 5 and not np.any(rest % 1)]
    return found if len(found) == len(scales) >= _HEAP else []


def clear_codes(values: Array, names: pd.Index) -> Codes:
    """Return the numbers that can only be codes for missing, in the columns that have any."""
    if values.dtype.kind not in "iuf" or not values.size:
        return {}
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    cells: dict[float, dict[int, int]] = {}
    lowest = [code for code in USUAL_CODES[np.isin(USUAL_CODES, low)].tolist() if code < 0]
    negatives = {code: int(np.count_nonzero(values[:, low == code] == code)) for code in lowest}
    for j in np.flatnonzero(is_usual_code(low) | is_usual_code(high)).tolist():
        for code, count in _codes_at_the_ends(values[:, j], negatives).items():
            cells.setdefault(code, {})[j] = count
    found: dict[Hashable, tuple[str, ...]] = {
        names[j]: ("9",) for j in _nines_of_a_battery(values, low, high)
    }
    for code, counts in cells.items():
        # Among thousands of counts some column ends in 99 by chance, and then 95 and 103 occur too.
        steps = (-5, -4, 4, 5) if 0 < code < 1e7 else (-2,) if code in (-1, -2) else ()
        nearby = [np.count_nonzero(values == code + step) for step in steps]
        if sum(counts.values()) > 2 * np.median(nearby or 0):
            found |= {names[j]: (*found.get(names[j], ()), spelt(code)) for j in counts}
    return found


def blanked_arrays(
    arrays: Mapping[str, Array],
) -> tuple[dict[str, Array], Conventions, pd.DataFrame | None, list[str]]:
    """Blank the clear codes in arrays of any shape, each of which is one variable.

    With them come the codes, the ranges of the readings, and the notes.
    """
    found, conventions, ranges, notes = dict(arrays), Conventions(), [], []
    for name, values in arrays.items():
        cells, names = values.reshape(-1, 1), pd.Index([name])
        if codes := clear_codes(cells, names):
            notes += code_notes(pd.DataFrame(cells, columns=names), codes)
            conventions = conventions.with_codes(codes)
            cells = blanked(names, conventions, cells)
            found[name] = cells.reshape(values.shape)
        ranges += [] if (own := ranges_of(cells, names)) is None else [own]
    return found, conventions, pd.concat(ranges) if ranges else None, notes


def ranges_of(values: Array, names: pd.Index) -> pd.DataFrame | None:
    """Return each column's least and greatest reading, and whether it holds ratings."""
    if values.dtype.kind not in "iuf" or not values.size:
        return None
    low, high = np.fmin.reduce(values).astype(float), np.fmax.reduce(values).astype(float)
    is_rating = np.zeros(len(names), bool)
    with np.errstate(invalid="ignore"):
        is_whole = (low % 1 == 0) & (high % 1 == 0)
    for j in np.flatnonzero(is_whole & (low > -_TOP_RATING) & (high <= _TOP_RATING)).tolist():
        column = values[:, j]
        is_rating[j] = _is_rating(*np.unique(column[np.isfinite(column)], return_counts=True))
    is_count = is_whole & (low >= 0) & (high > _TOP_RATING)
    if is_count.sum() > _FEW_COUNTS + is_rating.sum() / 10:
        # Among many columns of counts, any number may turn up in any of them.
        high, is_rating = np.full_like(high, np.inf), np.zeros_like(is_rating)
    return pd.DataFrame({"low": low, "high": high, "is_rating": is_rating}, names)


def codes_beyond(values: Array, names: pd.Index, ranges: pd.DataFrame) -> tuple[Codes, Codes]:
    """Return the clear codes in new rows, and the doubtful ones beyond the end of a scale.

    They are judged by the `ranges_of` a fit, and by no other row.
    """
    clear, doubtful = dict[Hashable, tuple[str, ...]](), dict[Hashable, tuple[str, ...]]()
    if values.dtype.kind not in "iuf" or not values.size:
        return clear, doubtful
    known = ranges if ranges.index.equals(names) else ranges.reindex(names)
    low, high = known["low"].to_numpy(), known["high"].to_numpy()
    columns = np.flatnonzero((np.fmin.reduce(values) < low) | (np.fmax.reduce(values) > high))
    low, high, cells = low[columns], high[columns], values[:, columns]
    is_rating = known["is_rating"].to_numpy()[columns].astype(bool)
    is_item = is_rating & (low >= 1) & (ranges["is_rating"].sum() >= _HEAP)
    outside = np.unique(cells[(cells < low) | (cells > high)])
    outside = outside[is_usual_code(outside)]
    for level, code in zip(outside, _nearest_codes(outside).tolist(), strict=True):
        is_met = (cells == level).any(axis=0)
        is_clear = _is_clear(code, low, high, is_rating, 1) | (code == 9) & is_item & (high <= 5)
        is_doubtful = is_item & ~is_clear & (np.maximum(low - code, code - high) >= 2)
        for found, which in ((clear, is_clear), (doubtful, is_doubtful)):
            found |= {x: (*found.get(x, ()), spelt(level)) for x in names[columns[which & is_met]]}
    return clear, doubtful


def code_notes(
    frame: pd.DataFrame, codes: Codes, counts: bool = True, is_new: bool = False
) -> list[str]:
    """Return a sentence for each code that is about to be blanked in this frame."""
    places: dict[str, list[Hashable]] = {}
    for name, own in codes.items():
        for code in own:
            places.setdefault(code, []).append(name)
    notes: list[str] = []
    for code, names in places.items():
        count = int(
            np.isclose(frame[names].to_numpy(float, na_value=np.nan), float(code), 1e-7, 0).sum()
        )
        cells = f"{plural(count, 'cell')} of " * counts
        where, undo = f"{cells}{listing(names)}", f" ({Option('keep_codes', True)})"
        undo = by_caller(command=undo, python="" if is_new else undo)  # `transform` has no keyword.
        notes.append(CodeNote(f"Took {code} for a code for missing, in {where}{undo}."))
    return notes
