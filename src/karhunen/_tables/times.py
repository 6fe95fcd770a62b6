"""The order of a record in time, its usual step and its gaps."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from karhunen._messages import quoted
from karhunen._sources.arrays import Array
from karhunen.errors import DataError

_DAY_SECONDS = 86_400
SAME_STEP = 0.15
"""Steps that differ by no more than this share are alike, as months are."""
_REGULAR, _IRREGULAR = (1.75, 4.5), (10, 10)
"""So many times the usual step of such a record: it has skipped a row, and it has stopped."""
_HOUR = 3600
_CHANGE_MONTHS, _CHANGE_HOURS = (3, 4, 10, 11), (0, 1, 2, 3)
"""Clocks change on a Sunday night in these, in either hemisphere."""


def has_several_zones(times: pd.Series) -> bool:
    """Whether times are objects with offsets, as pandas holds them across a change of clocks."""
    first = next(iter(times.dropna()), None) if times.dtype == object else None
    return getattr(first, "tzinfo", None) is not None


def in_one_zone(times: pd.Series) -> pd.Series:
    """Return times of several offsets in that of the first, and any others as they are."""
    if not has_several_zones(times):
        return times
    return pd.to_datetime(times, utc=True).dt.tz_convert(times.dropna().iloc[0].tzinfo)


def usual_step(times: pd.Series | None) -> float | None:
    """Return the time from one row to the next, or None if the record has no regular one."""
    steps = np.zeros(0) if times is None else np.diff(np.unique(seconds_from_start(times)))
    if not len(steps) or not _is_regular(steps, usual := float(np.median(steps))):
        return None
    return usual


def _is_regular(steps: Array, usual: float) -> bool:
    return bool(np.mean(np.abs(steps - usual) <= SAME_STEP * usual) > 0.7)


def duration_text(span: float, times: pd.Series) -> str:
    """Return a span between these times, with its unit unless they are bare numbers."""
    if times.dtype.kind in "iuf":
        return f"{span:g}"
    units = (("day", _DAY_SECONDS), ("hour", _HOUR), ("minute", 60))
    unit, size = next((each for each in units if span >= each[1]), ("second", 1))
    return f"{span / size:.4g} {unit}{'s' * bool(span != size)}"


def seconds_from_start(times: pd.Series) -> Array:
    """Return times from the earliest, in seconds. One that is blank is that of the row before."""
    times = in_one_zone(times).ffill().bfill()
    spans = times - times.min()
    seconds = spans.dt.total_seconds() if spans.dtype.kind == "m" else spans
    seconds = np.asarray(seconds.fillna(0), float)
    return np.asarray(seconds + _HOUR * hours_put_back(times))


def hours_put_back(times: pd.Series) -> Array:
    """Return how many hours each local time is behind, because the clocks changed before it."""
    behind = np.zeros(len(times), int)
    if not (isinstance(times.dtype, np.dtype) and times.dtype.kind == "M") or len(times) < 3:
        return behind
    if (times := times.ffill().bfill()).iloc[0] > times.iloc[-1]:
        return hours_put_back(times.iloc[::-1])[::-1]
    clock, when = times.to_numpy(), times.dt
    is_change_day = when.month.isin(_CHANGE_MONTHS) & (when.day_of_week == 6)
    is_night = is_change_day & when.hour.isin(_CHANGE_HOURS)
    hours, places = clock.astype("M8[h]"), np.flatnonzero(is_night)
    steps = np.r_[np.inf, np.diff(clock) / np.timedelta64(1, "s")]
    is_in_order = np.mean(steps < 0) < 0.1
    for hour in np.unique(hours[places[steps[places] <= 0]]):
        rows = np.flatnonzero(hours == hour)
        falls = rows[(steps[rows] < -_HOUR / 4) & (steps[rows] >= -_HOUR)]
        # The clock falls once; or, if the rows were sorted by it, an hour has twice the rows.
        if is_in_order and len(falls) == 1:
            behind[rows[rows >= falls[0]]] += 1
        elif 0 < 1.5 * max(np.sum(hours == hour - 1), np.sum(hours == hour + 1)) <= len(rows):
            behind[rows[pd.Index(clock[rows]).duplicated()]] += 1
        else:
            continue
        behind[hours > hour] += 1
    if is_in_order and (usual := np.median(steps)) < _HOUR / 2:  # In spring an hour is left out.
        for row in places[np.abs(steps[places] - _HOUR - usual) <= SAME_STEP * usual]:
            behind[row:] -= 1
    return behind


class Order(NamedTuple):
    positions: Array
    """Of the rows, from first to last."""
    follows_skip: Array
    """Which of those do not come straight after the row before."""
    follows_gap: Array
    """Which come after the record has stopped for a while."""


def time_order(times: pd.Series | None, n: int, step: float | None = None) -> Order:
    """Put a record in order. `step` is the regular time between rows, if that is known."""
    never = np.zeros(n, bool)
    if times is None:
        return Order(np.arange(n), never, never)
    order = np.argsort(seconds := seconds_from_start(times), kind="stable")
    if not (steps := np.diff(seconds[order])).any():
        return Order(order, never, never)
    times = in_one_zone(times)
    usual = step or float(np.median(steps[steps > 0]))
    if times.dtype.kind == "M" and usual == _DAY_SECONDS and not (times.dt.day_of_week > 4).any():
        days = times.ffill().bfill().dt.tz_localize(None).to_numpy("M8[D]")[order]
        steps = np.busday_count(days[:-1], days[1:]) * usual  # A weekend is no gap here.
    is_regular = step or _is_regular(steps[steps > 0], usual)
    skip, gap = _REGULAR if is_regular else _IRREGULAR
    return Order(order, np.r_[False, steps > usual * skip], np.r_[False, steps > usual * gap])


def strict_order(times: pd.Series | None, labels: pd.Index) -> Array:
    """Return the positions of one series' rows, from first to last. Each needs its own time."""
    if times is None:
        return np.arange(len(labels))
    if times.hasnans:
        row = quoted(labels[int(np.argmax(times.isna()))])
        raise DataError(f"Row {row} has no date, and so no place in the series. Give it one.")
    order = np.argsort(seconds := seconds_from_start(times), kind="stable")
    for place in np.flatnonzero(np.diff(seconds[order]) == 0)[:1]:
        raise DataError(
            f"Several rows have the time {quoted(times.iloc[order[place]])}, so they are not one "
            "series. Keep one row for each time, with a column for each series."
        )
    return order
