"""The order of a record in time, its usual step and its gaps."""

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array

_DAY_SECONDS = 86_400
SAME_STEP = 0.15
"""Steps that differ by no more than this share are alike, as months are."""
_REGULAR_GAP, _IRREGULAR_GAP = 1.75, 10
"""So many times the usual step."""


def has_several_zones(times: pd.Series) -> bool:
    """pandas holds times of several offsets, as across a change to summer time, only as objects."""
    first = next(iter(times.dropna()), None) if times.dtype == object else None
    return getattr(first, "tzinfo", None) is not None


def in_one_zone(times: pd.Series) -> pd.Series:
    """Return times of several offsets in that of the first, and any others as they are."""
    if not has_several_zones(times):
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
