"""The column that says when each row was recorded."""

import re
import warnings
from collections.abc import Collection, Hashable
from contextlib import suppress

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array
from karhunen._tables.kinds import kind_of

_CLOCK = r"\d\d?[:.]\d\d(?:[:.]\d\d)?"
_ELAPSED = re.compile(
    r"(elapsed[ _])?(time|timestamp|t)([ _(\[].{1,9})?|seconds|minutes|hours", re.I
)
_DAY = r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}(?:[ T]\d.*)?"
_EPOCH = 5 * 10**8
"""Seconds from 1970 to 1985. No sensor called "time" reads more."""
_DAY_SECONDS = 86_400
SAME_STEP = 0.15
"""Steps that differ by no more than this share are alike, as months are."""
_REGULAR_GAP, _IRREGULAR_GAP = 1.75, 10
"""So many times the usual step."""


def _clock(column: pd.Series) -> pd.Series | None:
    """Return times of day as spans since midnight."""
    if (
        column.dtype.kind != "O"
        or not column.dropna().head(20).astype(str).str.fullmatch(_CLOCK).all()
    ):
        return None
    text = (
        column.astype(str).str.replace(".", ":").str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True)
    )
    return spans if (spans := pd.to_timedelta(text, errors="coerce")).notna().any() else None


def _written(column: pd.Series) -> pd.Series | None:
    """Return dates that are still text. Day and month go the way that gives the shorter record."""
    if column.dtype.kind != "O" or not len(text := column.dropna().astype(str)):
        return None
    if not text.head(20).str.fullmatch(_DAY).all():
        return None
    ways, found = [False] if text.iloc[0][:4].isdecimal() else [True, False], []
    for is_day_first in ways:
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            found.append(pd.to_datetime(column, dayfirst=is_day_first))
    return min(found, key=lambda days: days.max() - days.min(), default=None)


def times_in(
    frame: pd.DataFrame, taken: Collection[Hashable] | None = None
) -> tuple[pd.Series | None, list[Hashable]]:
    """Return each row's time, and the columns that give it. A date may have its clock beside it.

    Rising numbers under a heading such as "time" count too, if `taken` is given and lacks them.
    """
    others = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iufcb"]
    clocks = {name: found for name in others if (found := _clock(frame[name])) is not None}
    written = {name: found for name in others if (found := _written(frame[name])) is not None}
    dates = [x for x in others if x in written or (x not in clocks and kind_of(frame[x]) == "date")]
    clock = next(iter(clocks), None)
    if dates:
        days = written.get(dates[0], frame[dates[0]])
        if _has_several_zones(days):
            return days, dates[:1]
        days = (
            days if days.dtype.kind in "mM" else pd.to_datetime(days.astype(str), errors="coerce")
        )
        if (
            clock is None
            or days.dtype.kind == "m"
            or (days != days.dt.normalize())[days.notna()].any()
        ):
            return days, dates[:1]
        return (days + clocks[clock]).rename(dates[0]), [dates[0], clock]
    if isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return frame.index.to_series(), []
    if frame.index.nlevels == 1 and (days := _written(frame.index.to_series())) is not None:
        return days, []
    if clock is not None:  # A clock that falls back has passed midnight.
        spans = clocks[clock]
        return spans + pd.to_timedelta((spans.diff() < -pd.Timedelta(hours=12)).cumsum(), "D"), [
            clock
        ]
    for name, column in frame.iloc[:, :3].items():
        if (
            _ELAPSED.fullmatch(str(name))
            and name not in (taken or ())
            and column.dtype.kind in "iuf"
        ):
            if _EPOCH < (first := column.min()) <= column.max() < 10**4 * _EPOCH:
                return pd.to_datetime(column, unit="ms" if first > 100 * _EPOCH else "s"), [name]
            if taken is not None and column.is_monotonic_increasing:
                return column, [name]
    return None, []


def _has_several_zones(times: pd.Series) -> bool:
    """pandas holds times of several offsets, as across a change to summer time, only as objects."""
    first = next(iter(times.dropna()), None) if times.dtype == object else None
    return getattr(first, "tzinfo", None) is not None


def in_one_zone(times: pd.Series) -> pd.Series:
    """Return times of several offsets in that of the first, and any others as they are."""
    if not _has_several_zones(times):
        return times
    return pd.to_datetime(times, utc=True).dt.tz_convert(times.dropna().iloc[0].tzinfo)


def usual_step(times: pd.Series | None) -> float | None:
    """Return the time from one row to the next, or None if the record has no regular one."""
    steps = np.zeros(0) if times is None else np.diff(np.unique(as_numbers(times)))
    if not len(steps) or not _is_regular(steps, usual := float(np.median(steps))):
        return None
    return usual


def _is_regular(steps: Array, usual: float) -> bool:
    return bool(np.mean(np.abs(steps - usual) <= SAME_STEP * usual) > 0.7)


def duration_text(span: float, times: pd.Series) -> str:
    """Return a span between these times, with its unit unless they are bare numbers."""
    if times.dtype.kind in "iuf":
        return f"{span:g}"
    units = (("day", _DAY_SECONDS), ("hour", 3600), ("minute", 60))
    unit, size = next((each for each in units if span >= each[1]), ("second", 1))
    return f"{span / size:.4g} {unit}{'s' * (span != size)}"


def as_numbers(times: pd.Series) -> Array:
    """Return times from the earliest, in seconds. One that is blank is that of the row before."""
    times = in_one_zone(times).ffill().bfill()
    spans = times - times.min()
    seconds = spans.dt.total_seconds() if spans.dtype.kind == "m" else spans
    return np.asarray(seconds.fillna(0), float)


def in_order(times: pd.Series | None, n: int, step: float | None = None) -> tuple[Array, Array]:
    """Return the positions of the rows from first to last, and which of those follow a gap.

    `step` is the regular time between rows, if that is known.
    """
    if times is None:
        return np.arange(n), np.zeros(n, bool)
    order = np.argsort(seconds := as_numbers(times), kind="stable")
    if not (steps := np.diff(seconds[order])).any():
        return order, np.zeros(n, bool)
    times, usual = in_one_zone(times), step or float(np.median(steps[steps > 0]))
    if times.dtype.kind == "M" and usual == _DAY_SECONDS and not (times.dt.day_of_week > 4).any():
        days = times.ffill().bfill().dt.tz_localize(None).to_numpy("M8[D]")[order]
        steps = (
            np.busday_count(days[:-1], days[1:]) * usual
        )  # A weekend is no gap in such a record.
    is_regular = step or _is_regular(steps[steps > 0], usual)
    return order, np.r_[False, steps > usual * (_REGULAR_GAP if is_regular else _IRREGULAR_GAP)]
