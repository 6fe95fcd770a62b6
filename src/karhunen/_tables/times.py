"""The column that says when each row was recorded."""

import re
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array
from karhunen._tables.kinds import kind_of

_CLOCK = r"\d\d?[:.]\d\d(?:[:.]\d\d)?"
_ELAPSED = re.compile(
    r"(elapsed[ _])?(time|timestamp|t)([ _(\[].{1,9})?|seconds|minutes|hours", re.I
)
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


def times_in(
    frame: pd.DataFrame, taken: Collection[Hashable] | None = None
) -> tuple[pd.Series | None, list[Hashable]]:
    """Return each row's time, and the columns that give it. A date may have its clock beside it.

    Rising numbers under a heading such as "time" count too, if `taken` is given and lacks them.
    """
    others = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iufcb"]
    clocks = {name: found for name in others if (found := _clock(frame[name])) is not None}
    dates = [name for name in others if name not in clocks and kind_of(frame[name]) == "date"]
    clock = next(iter(clocks), None)
    if dates:
        days = frame[dates[0]]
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
    if clock is not None:  # A clock that falls back has passed midnight.
        spans = clocks[clock]
        return spans + pd.to_timedelta((spans.diff() < -pd.Timedelta(hours=12)).cumsum(), "D"), [
            clock
        ]
    for name in () if taken is None else frame.columns[:3]:
        is_named = _ELAPSED.fullmatch(str(name)) and name not in (taken or ())
        if is_named and frame[name].dtype.kind in "iuf" and frame[name].is_monotonic_increasing:
            return frame[name], [name]
    return None, []


def as_numbers(times: pd.Series) -> Array:
    """Return times from the earliest, in seconds. One that is blank is that of the row before."""
    times = times.ffill().bfill()
    spans = times - times.min()
    seconds = spans.dt.total_seconds() if spans.dtype.kind == "m" else spans
    return np.asarray(seconds.fillna(0), float)


def in_order(times: pd.Series | None, n: int) -> tuple[Array, Array]:
    """Return the positions of the rows from first to last, and which of those follow a gap."""
    if times is None:
        return np.arange(n), np.zeros(n, bool)
    order = np.argsort(seconds := as_numbers(times), kind="stable")
    if not (steps := np.diff(seconds[order])).any():
        return order, np.zeros(n, bool)
    usual = np.median(steps[steps > 0])
    is_regular = np.mean(np.abs(steps - usual) <= 0.15 * usual) > 0.7
    return order, np.r_[False, steps > usual * (_REGULAR_GAP if is_regular else _IRREGULAR_GAP)]
