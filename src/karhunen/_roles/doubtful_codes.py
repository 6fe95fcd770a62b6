"""Numbers such as 99 and -999 that may stand for a missing cell, though not clearly."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from karhunen._option import Option
from karhunen._roles.verdicts import Doubt, Verdict
from karhunen._sources.arrays import Array
from karhunen._tables.missing_codes import how_to_blank, is_usual_code, spelt
from karhunen._tables.names import listing, plural

_MOST_CELLS, _MOST_COLUMNS = 3 * 10**6, 1000
_MOST_CODES = 4
_HEAP = 3
_FEWEST_ROWS = 8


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


def _suspects(values: Array) -> Array:
    """Return the columns whose least or greatest value is a usual code, or is far or repeated."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    inner = np.where((values == low) | (values == high), np.nan, values)
    inner_low, inner_high = np.fmin.reduce(inner), np.fmax.reduce(inner)
    is_far = np.fmax(inner_low - low, high - inner_high) > 3 * (inner_high - inner_low)
    is_heaped = np.sum((values == low) | (values == high), axis=0) > 2
    return np.flatnonzero(is_usual_code(low) | is_usual_code(high) | is_far | is_heaped)


def code_doubts(values: Array, names: pd.Index) -> Iterator[Doubt]:
    """Yield a doubt for each code, with the flag that blanks it and no true reading."""
    if values.dtype.kind not in "iuf" or len(values) < _FEWEST_ROWS:
        return
    sample = values[:: 1 + values.size // _MOST_CELLS if len(values) > 1000 else 1].astype(float)
    places, step = dict[float, list[int]](), 1 + len(names) // _MOST_COLUMNS
    with np.errstate(all="ignore"):
        for j in (step * _suspects(sample[:, ::step])).tolist():
            levels, counts = np.unique(sample[np.isfinite(sample[:, j]), j], return_counts=True)
            for code in _far_ends(levels, counts, 1) + _far_ends(-levels[::-1], counts[::-1], -1):
                places.setdefault(code, []).append(j)
        for code, columns in sorted(places.items(), key=lambda item: -len(item[1]))[:_MOST_CODES]:
            if doubt := _doubt(values, names, code, columns, step):
                yield doubt


def _doubt(
    values: Array, names: pd.Index, code: float, columns: list[int], step: int
) -> Doubt | None:
    cells = np.count_nonzero(values == code, axis=0)
    if code > 0 and np.isin([code - 1, code + 1], values).all():  # Then it is also a reading.
        columns = [j for j in columns if cells[j] >= _HEAP]
    if len(columns) == 1 and not (
        is_usual_code(np.array(code)) or _varies(values[:, columns[0]], 11)
    ):
        return None  # One gap in one short scale.
    # Among thousands of counts, some column ends in a 99 by chance; the others then have it too.
    if not columns or (
        len(names) > 50 and cells[columns].sum() < max(cells[::step].sum() / 2, _HEAP)
    ):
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
