"""Numbers such as -999 that stand for a missing cell: the clear ones, and the doubtful."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import Option, by_caller, listing, plural, quoted
from karhunen._roles.study import CodeNote
from karhunen._roles.verdicts import Doubt, Verdict
from karhunen._sources.arrays import Array
from karhunen._sources.source import Block
from karhunen._sources.stream import StreamSource
from karhunen._tables.conventions import NO_CONVENTIONS, Conventions
from karhunen._tables.missing_codes import (
    FILLS,
    NEGATIVE_CODES,
    NINES,
    ROUND_NEGATIVE_CODES,
    SHORT_CODES,
    USUAL_CODES,
    Codes,
    blank_matrix_codes,
    how_to_blank,
    is_usual_code,
    spelt,
)

_HEAP = 3
"""So many cells of one value are no chance."""
_TOP_RATING = 11
_FEW_COUNTS = 20
"""A questionnaire may have so many columns of whole numbers that are no ratings, such as ages."""
UNNAMED = "data"
"""What an array without a name is called."""
_MOST_CELLS, _MOST_COLUMNS = 3 * 10**6, 1000
_MOST_CODES = 4
_FEWEST_ROWS = 8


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
    """Whether values fill a short scale. Rare counts are mostly zeros, or skip some steps."""
    is_short = -_TOP_RATING < levels[0] < levels[-1] <= _TOP_RATING and not np.any(levels % 1)
    is_tally = levels[0] == 0 and len(levels) > 2 and 2 * counts[0] > counts.sum()
    return bool(is_short and not is_tally and 2 * len(levels) > np.ptp(levels) + 1)


def _codes_at_the_ends(column: Array, elsewhere: Mapping[float, int]) -> dict[float, int]:
    """Return a column's clear codes with their numbers of cells, given those `elsewhere` too."""
    levels, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    is_code = is_usual_code(levels)
    while is_code.any() and counts[~is_code].sum() >= _HEAP:
        rest = levels[~is_code].astype(float)
        is_rating = _is_rating(rest, counts[~is_code])
        places = np.flatnonzero(is_code)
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
    short = [j for j, rest in rests.items() if rest[-1] == len(rest) <= 5 and not np.any(rest % 1)]
    return short if len(short) == len(scales) >= _HEAP else []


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
    nines = _nines_of_a_battery(values, low, high)
    codes: dict[Hashable, tuple[str, ...]] = {names[j]: ("9",) for j in nines}
    for code, counts in cells.items():
        # Among thousands of counts some column ends in 99 by chance, and then 95 and 103 occur too.
        steps = (-5, -4, 4, 5) if 0 < code < 1e7 else (-2,) if code in (-1, -2) else ()
        nearby = [np.count_nonzero(values == code + step) for step in steps]
        if sum(counts.values()) > 2 * np.median(nearby or 0):
            codes |= {names[j]: (*codes.get(names[j], ()), spelt(code)) for j in counts}
    return codes


def blank_array_codes(
    arrays: Mapping[str, Array],
) -> tuple[dict[str, Array], Conventions, pd.DataFrame | None, list[str]]:
    """Blank the clear codes in arrays of any shape, each of which is one variable.

    With them come the codes, the ranges of the readings, and the notes.
    """
    cleaned, conventions = dict(arrays), Conventions()
    ranges, notes = [], []
    for name, values in arrays.items():
        cells, names = values.reshape(-1, 1), pd.Index([name])
        if codes := clear_codes(cells, names):
            notes += code_notes(pd.DataFrame(cells, columns=names), codes)
            conventions = conventions.with_codes(codes)
            cells = blank_matrix_codes(names, conventions, cells)
            cleaned[name] = cells.reshape(values.shape)
        ranges += [] if (extent := ranges_of(cells, names)) is None else [extent]
    return cleaned, conventions, pd.concat(ranges) if ranges else None, notes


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
        for codes, which in ((clear, is_clear), (doubtful, is_doubtful)):
            codes |= {x: (*codes.get(x, ()), spelt(level)) for x in names[columns[which & is_met]]}
    return clear, doubtful


def code_notes(
    frame: pd.DataFrame, codes: Codes, counts: bool = True, is_new: bool = False
) -> list[str]:
    """Return a sentence for each code that is about to be blanked in this frame."""
    places: dict[str, list[Hashable]] = {}
    for name, spellings in codes.items():
        for code in spellings:
            places.setdefault(code, []).append(name)
    notes: list[CodeNote] = []
    for code, names in places.items():
        values = frame[names].to_numpy(float, na_value=np.nan)
        count = int(np.isclose(values, float(code), 1e-7, 0).sum())
        where = f"{plural(count, 'cell')} of " * counts + listing(names)
        undo = f" ({Option('keep_codes', True)})"
        undo = by_caller(command=undo, python="" if is_new else undo)  # `transform` has no keyword.
        notes.append(CodeNote(f"Took {code} for a code for missing, in {where}{undo}."))
        notes[-1].code = code
    return [*notes]


@dataclass
class CodeSearch:
    """A search for clear codes and for the columns' ranges, block by block."""

    names: pd.Index
    conventions: Conventions = NO_CONVENTIONS
    ranges: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, source: StreamSource) -> "CodeSearch | None":
        """Return a new search; None for cells and genotypes, which mark their own blanks."""
        names = source.columns or [f"V{j + 1}" for j in range(source.n_columns)]
        return cls(pd.Index(names)) if source.about_rows is None else None

    def add(self, block: Block) -> None:
        values = block.values
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "iuf" or not values.size:
            return
        if self.ranges is None:
            self.ranges = ranges_of(values, self.names)
        assert self.ranges is not None
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        self.ranges = self.ranges.assign(
            low=np.fmin(self.ranges["low"], low), high=np.fmax(self.ranges["high"], high)
        )
        is_suspect = is_usual_code(np.r_[low, high]).any()
        if is_suspect and (codes := clear_codes(values, self.names)):
            self.conventions = self.conventions.with_codes(codes)
            self.notes += code_notes(pd.DataFrame(values, columns=self.names), codes, counts=False)

    @property
    def verdict(self) -> str:
        """The start of a sentence on the first code that was found."""
        name, (code, *_) = next(iter(self.conventions.column_na.items()))
        return f"{code} in column {quoted(name)} is clearly a code for missing"


def _far_ends(levels: Array, counts: Array, sign: int) -> list[float]:
    """Return any codes at the top of these rising values, which have been multiplied by `sign`."""
    for size in range(min(_MOST_CODES, len(levels) - 2), 0, -1):
        ends, rest, repeats = levels[-size:], levels[:-size], counts[-size:]
        gap, reach = ends[0] - rest[-1], rest[-1] - rest[0]
        step = np.diff(rest[-6:]).mean()
        # Ratings fill every step of a short scale, and do not thin out towards its end.
        is_scale = 3 <= len(rest) == reach + 1 <= 11 and counts[-size - 1] > 0.02 * counts.sum()
        if not is_usual_code(sign * ends).all():
            is_heap = repeats.sum() >= max(_HEAP, 2 * size) and 1 not in sign * ends
            is_beyond = gap >= (2 if sign * ends[0] < 0 <= sign * rest[-1] else 3)
            is_far = is_heap and (is_beyond if is_scale else len(rest) >= 10 and gap > 3 * reach)
        elif sign < 0 and ends[0] < 0:  # 9 may be a code above ratings, but hardly below ages.
            is_far = size == 1 and ends[0] <= -99 and repeats[0] > 1 and gap > reach
        elif sign < 0 and rest[-1] <= 0:  # Below readings that are never negative.
            is_far = gap > 1.5 * step and (repeats.sum() > 1 or ends[0] >= 99)
        elif is_scale and gap >= 2 and rest[0] == 1:  # 9 beyond an unused 8.
            is_far = True
        elif repeats.sum() == 1:
            is_far = gap > 3 * reach and len(rest) >= 3
        else:
            is_heaped = repeats.max() > 2 * counts[-size - 1] or reach <= 10
            is_far = gap > 2.5 * step and gap > (0.3 if is_heaped else 1) * reach
        if is_far and (len(rest) > 2 or gap > 3 * reach):
            return [float(sign * end) for end in ends]
    return []


def _suspect_columns(values: Array) -> Array:
    """Return the columns whose least or greatest value is a usual code, or is far or repeated."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    inner = np.where((values == low) | (values == high), np.nan, values)
    inner_low, inner_high = np.fmin.reduce(inner), np.fmax.reduce(inner)
    is_far = np.fmax(inner_low - low, high - inner_high) > 3 * (inner_high - inner_low)
    is_heaped = np.sum((values == low) | (values == high), axis=0) > 2
    return np.flatnonzero(is_usual_code(low) | is_usual_code(high) | is_far | is_heaped)


def code_doubts(values: Array, names: pd.Index) -> Iterator[Doubt]:
    """Yield a doubt for each number that may be a code for missing, with how to blank it."""
    if values.dtype.kind not in "iuf" or len(values) < _FEWEST_ROWS:
        return
    sample = values[:: 1 + values.size // _MOST_CELLS if len(values) > 1000 else 1].astype(float)
    places: dict[float, list[int]] = {}
    step = 1 + len(names) // _MOST_COLUMNS
    with np.errstate(all="ignore"):
        for j in (step * _suspect_columns(sample[:, ::step])).tolist():
            levels, counts = np.unique(sample[np.isfinite(sample[:, j]), j], return_counts=True)
            for code in _far_ends(levels, counts, 1) + _far_ends(-levels[::-1], counts[::-1], -1):
                places.setdefault(code, []).append(j)
        for code, columns in sorted(places.items(), key=lambda item: -len(item[1]))[:_MOST_CODES]:
            if doubt := _doubt_on_code(values, names, code, columns, step):
                yield doubt


def _doubt_on_code(
    values: Array, names: pd.Index, code: float, columns: list[int], step: int
) -> Doubt | None:
    cells = np.count_nonzero(values == code, axis=0)
    if code > 0 and np.isin([code - 1, code + 1], values).all():  # Then it is also a reading.
        columns = [j for j in columns if cells[j] >= _HEAP]
    is_unusual = not is_usual_code(np.array(code))
    if len(columns) == 1 and is_unusual and not _varies(values[:, columns[0]], 11):
        return None  # One gap in one short scale.
    # Among thousands of counts, some column ends in a 99 by chance; the others then have it too.
    fewest = max(cells[::step].sum() / 2, _HEAP)
    if not columns or (len(names) > 50 and cells[columns].sum() < fewest):
        return None
    for j in np.setdiff1d(np.flatnonzero(cells), columns).tolist():
        rest = values[values[:, j] != code, j].astype(float)
        low, high = np.fmin.reduce(rest, initial=np.inf), np.fmax.reduce(rest, initial=-np.inf)
        if max(low - code, code - high) > (high - low) / 4 and (abs(code) > 1 or _varies(rest)):
            columns = [*columns, j]
    written = np.array(code, values.dtype if values.dtype.kind == "f" else float)
    text, where = spelt(written), names[sorted(columns)]
    is_everywhere = cells[columns].sum() == cells.sum()
    flag = text if is_everywhere else f"{_in_ranges(names, sorted(columns))}={text}"
    evidence = f"numbers with {text} for missing"
    count = plural(int(cells[columns].sum()), "cell")
    return Doubt(
        f"{text} fills {count} of {listing(where)}, far from the other values, and was analysed "
        f"as a reading. If it is a code for missing, {how_to_blank(flag)}.",
        tuple(Verdict(x, "active", evidence, Option("na", f"{x}={text}"), "doubt") for x in where),
    )


def _varies(values: Array, fewest: int = _FEWEST_ROWS) -> bool:
    return len(np.unique(values[:1000])) > fewest


def _in_ranges(names: pd.Index, places: list[int]) -> str:
    runs = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
    parts = ([f"{names[run[0]]}:{names[run[-1]]}"] if len(run) > 2 else names[run] for run in runs)
    return ",".join(str(name) for part in parts for name in part)
