"""An axis of time whose ticks can be read on their own, from parts of a second to centuries."""

from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import Formatter, Locator, MaxNLocator

from karhunen._drawing import canvas
from karhunen._drawing.fonts import width_of
from karhunen._sources.arrays import Array
from karhunen._tables.times import in_one_zone

_DAY = 86_400
_UNITS = {
    "ms": (0.001, (1, 2, 5, 10, 20, 50, 100, 200, 500), "00:00:00.000"),
    "s": (1, (1, 2, 5, 10, 15, 30), "28 Mar 2000"),
    "m": (60, (1, 2, 5, 10, 15, 30), "28 Mar 2000"),
    "h": (3600, (1, 2, 3, 6, 12), "28 Mar 2000"),
    "D": (_DAY, (1, 2, 7, 14), "28 Mar"),
    "M": (30.44 * _DAY, (1, 2, 3, 6), "2000"),
    "Y": (365.25 * _DAY, (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000), "2000"),
}
"""By NumPy's name: the seconds in a unit, the round counts of it, and its widest label."""
_ORIGINS = {"D": 4, "Y": -1970}
"""From NumPy's first day to a Monday, and from its first year to the year 0."""
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_GAP = 7.0
"""Points between labels."""
_LIMITS = (np.datetime64("0001-01-03"), np.datetime64("9999-12-29"))
_DURATIONS = (("days", _DAY, 10), ("hours", 3600, 2), ("minutes", 60, 2), ("seconds", 1, 0))
"""A unit, its seconds, and how many of it a record must last."""


def time_axis(ax: Axes, times: pd.Series, title: str = "") -> Array:
    """Make the bottom axis one of these dates, durations or numbers. Return their places."""
    times = in_one_zone(times)
    if times.dtype.kind != "M":
        x, title = _elapsed(times, title)
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.set_xlabel(title)
        return x
    zone = times.dt.tz
    # By the instant, so that a line does not run backwards when the clocks change.
    x = np.asarray(dates.date2num((times.dt.tz_convert(None) if zone else times).to_numpy()))
    steps = np.diff(np.unique(x[np.isfinite(x)])) * _DAY
    ax.xaxis_date(zone)
    ax.xaxis.set_major_locator(locator := _RoundTimes(zone, steps.min() if len(steps) else _DAY))
    ax.xaxis.set_major_formatter(_WholeTimes(locator))
    ax.set_xlabel(_with_zone(title or ("Date" if _unit_of(times) == "D" else "Time"), times))
    return x


def tick_rows(ax: Axes, x: Array, times: pd.Series, starts: Array, title: str) -> None:
    """Tick an axis that is not to scale with the times of some rows; if it can, of `starts`."""
    room = 1.25 * width_of(_UNITS["ms"][2], canvas.SMALL) / canvas.size_in_points(ax)[0] * np.ptp(x)
    rows = [0]
    for row in (*starts[:: len(starts) // 50 + 1], *np.linspace(0, len(x) - 1, 25).astype(int)):
        if np.abs(x[rows] - x[row]).min() >= room:
            rows.append(row)
    rows.sort()
    if times.dtype.kind == "M":
        shown = times.iloc[rows]
        unit = _unit_of(shown)
        is_slow = (shown.diff().min() > pd.Timedelta(minutes=10)) and unit != "D"
        words, title = _labels(list(shown), "m" if is_slow else unit), _with_zone(title, times)
    else:
        numbers, named = _elapsed(times, "")
        unit = named.removeprefix("Time")
        words, title = (
            [f"{each:.10g}" for each in numbers[rows].round(2 if unit else 6)],
            title + unit,
        )
    ax.set_xticks(x[rows], words)
    ax.set_xlabel(title)


def _elapsed(times: pd.Series, title: str) -> tuple[Array, str]:
    if times.dtype.kind != "m":
        return times.to_numpy(float), title or "Time"
    seconds = times.dt.total_seconds()
    unit, size, _ = next(x for x in _DURATIONS if seconds.abs().max() >= x[1] * x[2])
    return seconds.to_numpy() / size, f"Time ({unit})"


def _with_zone(title: str, times: pd.Series) -> str:
    return f"{title} ({times.dt.tz})" if times.dt.tz else title


def _unit_of(times: pd.Series) -> str:
    """Return the largest unit, up to a day, in which all these times are whole."""
    clock = times.dropna().dt.tz_localize(None).to_numpy()
    return next((x for x in "Dms" if (clock == clock.astype(f"M8[{x}]")).all()), "ms")


def _labels(times: Sequence[pd.Timestamp], unit: str) -> list[str]:
    """Return labels whose second line, wherever it changes, has the rest of the date."""
    labels, before = [], ""
    for time in times:
        month = _MONTHS[time.month - 1]
        day, clock = f"{time.day} {month}", f"{time.hour:02}:{time.minute:02}"
        clock += f":{time.second:02}" * (unit in ("s", "ms"))
        clock += f".{time.microsecond // 1000:03}" * (unit == "ms")
        year = str(time.year)
        by_unit = {"Y": (year, ""), "M": (month, year), "D": (day, year)}
        first, rest = by_unit.get(unit, (clock, f"{day} {year}"))
        labels.append(first if rest == before else f"{first}\n{rest}")
        before = rest
    return labels


class _RoundTimes(Locator):
    """Round times on the local clock: as many as have room, and no closer than the rows."""

    def __init__(self, zone: tzinfo | None, finest: float) -> None:
        self.zone, self._finest, self.unit = zone, finest, "D"

    def local(self, x: Any) -> pd.DatetimeIndex:
        days = np.clip(np.atleast_1d(x), *dates.date2num(_LIMITS))
        since = np.rint(days * _DAY * 1000).astype("m8[ms]")
        times = pd.DatetimeIndex(np.datetime64(dates.get_epoch(), "ms") + since)
        return times.tz_localize("UTC").tz_convert(self.zone) if self.zone else times

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return (v0 - 1, v1 + 1) if v0 == v1 else (v0, v1) if v0 < v1 else (0, 1)

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        size = axis.majorTicks[0].label1.get_fontsize()
        seconds_a_point = (high - low) * _DAY / max(canvas.size_in_points(axis.axes)[0], 1)
        finest = 0.9 * min(self._finest, (high - low) * _DAY / 2)
        self.unit, count = next(
            (
                (unit, count)
                for unit, (seconds, counts, widest) in _UNITS.items()
                for count in counts
                if seconds * count >= max(finest, (width_of(widest, size) + _GAP) * seconds_a_point)
            ),
            ("Y", 5000),
        )
        ends = self.local([low, high]).tz_localize(None).to_numpy()
        first, last = ends.astype(f"M8[{self.unit}]").astype(np.int64)
        first += (_ORIGINS.get(self.unit, 0) - first) % count
        clock = np.arange(first, last + 1, count).astype(f"M8[{self.unit}]").astype("M8[ms]")
        times = pd.DatetimeIndex(clock)
        if self.zone:  # Of an hour that comes twice, the first.
            times = times.tz_localize(self.zone, np.ones(len(times), bool), "NaT")
            times = times.dropna().tz_convert(None)
        x = np.asarray(dates.date2num(times.to_numpy()))
        return x[(x >= low) & (x <= high)]


class _WholeTimes(Formatter):
    def __init__(self, locator: _RoundTimes) -> None:
        self._locator = locator

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.format_ticks([x])[0].replace("\n", " ")

    def format_ticks(self, values: list[float]) -> list[str]:
        return _labels(list(self._locator.local(values)), self._locator.unit)
