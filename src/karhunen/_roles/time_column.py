"""The column that says when each row was recorded."""

import re
import warnings
from collections.abc import Collection, Hashable
from contextlib import suppress

import pandas as pd

from karhunen._tables.kinds import kind_of
from karhunen._tables.times import has_several_zones

_CLOCK = r"\d\d?[:.]\d\d(?:[:.]\d\d)?"
_ELAPSED = re.compile(
    r"(elapsed[ _])?(time|timestamp|t)([ _(\[].{1,9})?|seconds|minutes|hours", re.I
)
_DAY = r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}(?:[ T]\d.*)?"
_EPOCH = 5 * 10**8
"""Seconds from 1970 to 1985. No sensor called "time" reads more."""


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
        if has_several_zones(days):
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
