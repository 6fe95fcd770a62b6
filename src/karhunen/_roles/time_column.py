"""The column that says when each row was recorded."""

import re
import warnings
from collections.abc import Collection, Hashable
from contextlib import suppress
from typing import Any

import pandas as pd

from karhunen._tables.frames import as_pandas
from karhunen._tables.kinds import kind_of
from karhunen._tables.times import has_several_zones

_CLOCK = r"\d\d?[:.]\d\d(?:[:.]\d\d)?"
_ELAPSED = re.compile(
    r"(elapsed[ _])?(time|timestamp|t)([ _(\[].{1,9})?|seconds|minutes|hours", re.I
)
_DAY = r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}(?:[ T]\d.*)?"
_EPOCH = 5 * 10**8
"""Seconds from 1970 to 1985. No sensor called "time" reads more."""


def _parse_clock(column: pd.Series) -> pd.Series | None:
    """Return times of day as spans since midnight."""
    if column.dtype.kind != "O":
        return None
    if not column.dropna().head(20).astype(str).str.fullmatch(_CLOCK).all():
        return None
    text = column.astype(str).str.replace(".", ":")
    text = text.str.replace(r"^(\d+:\d+)$", r"\1:00", regex=True)
    return spans if (spans := pd.to_timedelta(text, errors="coerce")).notna().any() else None


def _parse_dates(column: pd.Series) -> pd.Series | None:
    """Parse dates written as text, in the order of day and month that gives the shorter record."""
    if column.dtype.kind != "O" or not len(text := column.dropna().astype(str)):
        return None
    if not text.head(20).str.fullmatch(_DAY).all():
        return None
    readings = []
    for is_day_first in [False] if text.iloc[0][:4].isdecimal() else [True, False]:
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            readings.append(pd.to_datetime(column, dayfirst=is_day_first))
    return min(readings, key=lambda days: days.max() - days.min(), default=None)


def split_off_times(data: Any) -> tuple[Any, pd.Series | None]:
    """Return data without its columns of dates, and each row's time, if it is a frame with any."""
    if (frame := as_pandas(data)) is None:
        return data, None
    times, names = times_in(frame)
    return frame.drop(columns=names), times


def times_of_labels(labels: pd.Index) -> pd.Series | None:
    """Return the rows' times, if they are labelled by distinct dates."""
    if labels.dtype.kind not in "MO" or times_in(pd.DataFrame(index=labels[:20]))[0] is None:
        return None
    times = times_in(pd.DataFrame(index=labels))[0]
    return times if times is not None and times.is_unique and not times.hasnans else None


def times_in(
    frame: pd.DataFrame, taken: Collection[Hashable] | None = None
) -> tuple[pd.Series | None, list[Hashable]]:
    """Return each row's time, and the columns that give it. A date may have its clock beside it.

    Rising numbers under a heading such as "time" count too, if `taken` is given and lacks them.
    """
    others = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iufcb"]
    clocks = {name: spans for name in others if (spans := _parse_clock(frame[name])) is not None}
    written = {name: days for name in others if (days := _parse_dates(frame[name])) is not None}
    dates = [x for x in others if x in written or (x not in clocks and kind_of(frame[x]) == "date")]
    clock = next(iter(clocks), None)
    if dates:
        days = written.get(dates[0], frame[dates[0]])
        if has_several_zones(days):
            return days, dates[:1]
        if days.dtype.kind not in "mM":
            days = pd.to_datetime(days.astype(str), errors="coerce")
        may_take_clock = clock is not None and days.dtype.kind != "m"
        if not may_take_clock or (days != days.dt.normalize())[days.notna()].any():
            return days, dates[:1]
        return (days + clocks[clock]).rename(dates[0]), [dates[0], clock]
    if isinstance(frame.index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return frame.index.to_series(), []
    if frame.index.nlevels == 1 and (days := _parse_dates(frame.index.to_series())) is not None:
        return days, []
    if clock is not None:  # A clock that falls back has passed midnight.
        spans = clocks[clock]
        midnights = (spans.diff() < -pd.Timedelta(hours=12)).cumsum()
        return spans + pd.to_timedelta(midnights, "D"), [clock]
    for name, column in frame.iloc[:, :3].items():
        may_be_time = _ELAPSED.fullmatch(str(name)) and column.dtype.kind in "iuf"
        if may_be_time and name not in (taken or ()):
            if _EPOCH < (first := column.min()) <= column.max() < 10**4 * _EPOCH:
                return pd.to_datetime(column, unit="ms" if first > 100 * _EPOCH else "s"), [name]
            if taken is not None and column.is_monotonic_increasing:
                return column, [name]
    return None, []
