"""Each tick of a time axis, read with the second line before it, gives its own time."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from drawn import axes, noise
from matplotlib.dates import num2date

import karhunen as kh
from karhunen import plot
from karhunen._drawing import canvas
from karhunen._drawing.time_axis import time_axis


def read(ax):
    """Return the ticks' times, as someone would who had only the axis."""
    texts, rest, times = ax.get_xticklabels(), "", []
    for text in texts:
        first, _, second = text.get_text().partition("\n")
        rest = second or rest
        times.append(pd.Timestamp(f"{rest} {first}" if ":" in first else f"{first} {rest}"))
    boxes = [text.get_window_extent() for text in texts]
    assert len(boxes) >= 2
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))
    return times


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_ticks_tell_their_times_from_milliseconds_to_decades(zone):
    ax = canvas.start(axes((4.2, 3), None))
    for step in ("20ms", "1s", "1min", "15min", "2h", "1D", "7D", "MS", "YS"):
        for start in ("2023-12-31 23:59:59", "2023-11-04 22:00"):  # The clocks go back that night.
            times = pd.Series(pd.date_range(start, periods=50, freq=step, tz=zone))
            x = time_axis(ax, times)
            assert (np.diff(x) > 0).all()
            ax.set_xlim(x[0], x[-1])
            true = pd.DatetimeIndex(num2date(ax.get_xticks(), times.dt.tz)).tz_localize(None)
            assert abs(pd.DatetimeIndex(read(ax)) - true).max() < pd.Timedelta("1ms")
            assert not ax.xaxis.get_major_formatter().get_offset()
    assert ax.get_xlabel().endswith(f"({zone})") == bool(zone)


def test_a_few_days_are_not_ticked_by_the_hour():
    ax = canvas.start(axes((8, 3), None))
    ax.plot(time_axis(ax, pd.Series(pd.date_range("2024-03-09", periods=3))), range(3))
    assert [x.get_text() for x in ax.get_xticklabels()] == ["9 Mar\n2024", "10 Mar", "11 Mar"]


def test_a_chart_with_closed_gaps_dates_the_start_of_each_stretch():
    times = pd.date_range("2024-03-09 08:00", periods=2100, freq="10min", tz="Asia/Tokyo")
    times = times[np.arange(2100) % 1000 < 40]
    ax = plot.control_chart(kh.analyze(noise(120, 4).set_axis(times), kh.PCAMonitor(2)), ax=axes())
    assert ax.get_xlabel() == "Time, with the gaps shortened (Asia/Tokyo)"
    x = ax.lines[0].get_xdata()
    rows = x[np.isfinite(x)].searchsorted(ax.get_xticks())
    assert read(ax) == list(times[rows].tz_localize(None))
    assert {0, 40, 80} <= set(rows)
