"""Whether the columns lie in an order, as wavelengths and maturities do, and their bands."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array
from karhunen._tables.table import Table

_POINT = re.compile(r"(X?|nm[ _]?|wl[ _]?)(-?\d+(?:[.,]\d+)?)( ?[^\d\s.,]\S{0,6})?")
_NUMBERED = re.compile(r"(\D*)(\d+(?:\.\d+)?)(\D*)")
_MATURITY = re.compile(
    r"(\D*?)(\d+(?:\.\d+)?)[ ._-]?"
    r"(?:(d)(?:ays?)?|(w)(?:ks?|eeks?)?|(m)(?:o|os|onths?)?|(y)(?:rs?|ears?)?)",
    re.IGNORECASE,
)
_YEARS = (1 / 365, 1 / 52, 1 / 12, 1)
_FEWEST_POINTS, _FEWEST_MATURITIES = 15, 4
_SMOOTH = 0.9
"""The usual correlation of neighbours in a curve. The items of a questionnaire have less."""
_SAMPLED_ROWS = 200
_GAP = 5
"""So many times the usual step between columns is a stretch that was left out."""


def column_positions(table: Table) -> Array | None:
    """Return the numbers by which the columns are named: "900 nm", "10Y", or "nir1" in a curve."""
    names = table.column_labels
    if table.columns is None or isinstance(table.columns, range) or len(names) < _FEWEST_MATURITIES:
        return None
    if (years := _maturities(names)) is not None:
        return years
    if len(names) < _FEWEST_POINTS:
        return None
    numbers = _series(names, _POINT)
    if numbers is not None and not (numbers[0] in (0, 1) and np.all(numbers % 1 == 0)):
        return numbers
    numbers = _series(names, _NUMBERED)  # Items and arrays are numbered too.
    return numbers if numbers is not None and _is_smooth(table) else None


def stretch_starts(positions: Array) -> Array:
    """Return which of these ordered positions follow a stretch that was left out."""
    steps = np.abs(np.diff(positions))
    beside = np.fmax(np.r_[np.nan, steps[:-1]], np.r_[steps[1:], np.nan])
    return np.flatnonzero(steps > _GAP * np.fmax(beside, np.median(steps))) + 1


def bands(strengths: pd.Series, positions: pd.Series) -> list[pd.Index]:
    """Return the runs of neighbours among some columns, those of most strength in all first.

    `positions` has every column's. Each run rises in position.
    """
    positions = positions.sort_values()
    is_chosen = positions.index.isin(strengths.index)
    starts = np.diff(is_chosen, prepend=False)
    starts[stretch_starts(positions.to_numpy())] = True
    runs = strengths[positions.index[is_chosen]].groupby(starts.cumsum()[is_chosen])
    totals = runs.sum().sort_values(ascending=False, kind="stable")
    return [runs.groups[run] for run in totals.index]


def band_name(band: pd.Index) -> Hashable:
    """Return a name such as "1200–1230 nm", with any unit once."""
    if len(band) == 1:
        name: Hashable = band[0]
        return name
    first, last = str(band[0]), str(band[-1])
    ends = _matches([first, last], _POINT)
    if ends and ends[0][3] == ends[1][3] and len(ends[0][3] or "") > 1:
        first = first[: ends[0].end(2)]
    return f"{first}{' to ' if '-' in first + last else '–'}{last}"


def leading_names(strengths: pd.Series, positions: pd.Series | None) -> list[Hashable]:
    """Return the names of some columns, the strongest first; of their bands, if they have order."""
    if positions is None:
        return list(strengths.sort_values(ascending=False).index)
    return list(map(band_name, bands(strengths, positions)))


def _matches(names: Sequence[Hashable], pattern: re.Pattern[str]) -> list[re.Match[str]]:
    """Return the match of every name; none unless all match."""
    if not pattern.fullmatch(str(names[0])):
        return []
    matches = [match for name in names if (match := pattern.fullmatch(str(name)))]
    return matches if len(matches) == len(names) else []


def _series(names: Sequence[Hashable], pattern: re.Pattern[str]) -> Array | None:
    matches = _matches(names, pattern)
    if len({(match[1], match[3]) for match in matches}) != 1:
        return None
    numbers = np.array([float(match[2].replace(",", ".")) for match in matches])
    return numbers if np.all(np.diff(numbers) > 0) or np.all(np.diff(numbers) < 0) else None


def _maturities(names: Sequence[Hashable]) -> Array | None:
    """Return spans of time in years. They need not stand in order."""
    matches = _matches(names, _MATURITY)
    years = np.array([float(x[2]) * _YEARS[(x.lastindex or 3) - 3] for x in matches])
    is_one_curve = len({match[1] for match in matches}) == 1 and len(set(years)) == len(years)
    return years if is_one_curve else None


def _is_smooth(table: Table) -> bool:
    if table.source.storage != "memory" or table.source.dtype.kind == "c":
        return False
    values = table.whole().values
    cells = np.nan_to_num(values[:: 1 + len(values) // _SAMPLED_ROWS].astype(float))
    cells -= cells.mean(axis=0)
    with np.errstate(all="ignore"):
        cells /= np.linalg.norm(cells, axis=0)
    ties = np.nan_to_num(np.einsum("ij,ij->j", cells[:, 1:], cells[:, :-1]))
    return bool(np.median(ties) > _SMOOTH)
