"""Rows that stand out: the outlier map and the control chart."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from scipy.ndimage import maximum_filter1d

from karhunen._drawing import canvas
from karhunen._drawing.colouring import Group
from karhunen._drawing.fonts import plain_name
from karhunen._drawing.labels import NEAR, NOTABLE, Labels
from karhunen._drawing.points import draw_alike, legend_key
from karhunen._drawing.selection import Choice, choose_strongest, require_table
from karhunen._drawing.time_axis import tick_rows, time_axis
from karhunen._results.result import Result
from karhunen._sources.arrays import Array
from karhunen._tables.times import in_one_zone, seconds_from_start, time_order
from karhunen.errors import ParameterError

_STATISTICS = {"t2": ("T²", canvas.PALETTE[4], "o"), "spe": ("SPE", canvas.PALETTE[6], "s")}
_NAMED, _STRETCHES, _HATCHED = 8, 600, 200
_MARKED = 1.1
"""Points across that each row needs, to have a marker."""
_LOGARITHMIC = 12
"""Past so many times the limit, a linear scale would flatten the ordinary rows."""


@dataclass(frozen=True)
class _Checks:
    """The statistics of the model's own rows, followed by those of any new ones."""

    index: pd.Index
    values: Array
    limits: Array
    n_own: int
    is_alarm: Array

    @property
    def excess(self) -> Array:
        return np.asarray(self.values / np.where(self.limits > 0, self.limits, 1))

    def named(self, labels: Choice) -> Array:
        usual = min(int(self.is_alarm.sum()), _NAMED)
        excess = np.nan_to_num(self.excess).max(axis=1)
        order = np.where(self.is_alarm, excess, -1 / (1 + excess))
        return choose_strongest(labels, self.index, order, usual, "row")

    def count(self) -> str:
        alarms, n = self.is_alarm, self.n_own
        new = f", and {alarms[n:].sum():,} of {len(alarms) - n:,} new rows" * (n < len(alarms))
        return f"With an alarm: {alarms[:n].sum():,} of {n:,} rows{new}."


def _gather_checks(result: Result, name: str, statistics: list[str]) -> _Checks:
    fitted = require_table(result, name)
    rows = pd.concat([fitted, result.tables.get("new_row_diagnostics", fitted.iloc[:0])])
    limits = np.array([result.statistics.get(f"{each}_limit", np.nan) for each in statistics])
    is_alarm = np.array(rows[[f"{each}_alarm" for each in statistics]].any(axis=1))
    if len(statistics) > 1 and "outliers" in result.tables:  # With any from the second look.
        is_alarm[: len(fitted)] |= fitted.index.isin(result.tables["outliers"].index)
    return _Checks(rows.index, rows[statistics].to_numpy(float), limits, len(fitted), is_alarm)


def outlier_map(
    result: Result, *, labels: Choice = None, caption: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw each row's distance within the model against its distance from it, with the limits.

    Parameters
    ----------
    labels : number or row names
        The rows to name, or how many of the worst. By default up to 8 beyond a limit.
    result, caption, ax
        As for `scores`.
    """
    checks = _gather_checks(result, "diagnostics", list(_STATISTICS))
    xy, corner = np.sqrt(np.fmax(checks.values, 0)), np.sqrt(checks.limits)
    named, is_alarm = checks.named(labels), checks.is_alarm
    is_exact = _leaves_nothing(result) and not (xy[:, 1] > corner[1]).any()
    ax = canvas.start(ax, (7.6, 5.0))
    if is_exact:
        xy[:, 1], corner[1] = 0, np.nan
        ax.set(ylim=(-1, 1), yticks=[0])
    is_new, keys, density = np.arange(len(xy)) >= checks.n_own, [], ""
    for group, is_member in (
        (Group("ordinary", canvas.MAIN, "o"), ~is_alarm & ~is_new),
        (Group("alarm", canvas.ALARM, "D"), is_alarm & ~is_new),
        (Group("new rows", canvas.SUPPLEMENTARY, "*"), is_new),
    ):
        if is_member.any():
            drawn, words = draw_alike(ax, xy[is_member], group, crowd=len(xy))
            keys += drawn
            density = density or (words and "Crowds are drawn as a density.")
    for line, limit in zip((ax.axvline, ax.axhline), corner, strict=True):
        if np.isfinite(limit):
            line(limit, color=canvas.MUTED, linestyle="--", linewidth=1)
    canvas.make_room(ax, np.array([[0, 0], np.nan_to_num(corner, posinf=0)]), 0)
    ax.set(xlabel="Score distance, √T²", ylabel="Distance from the model, √SPE")
    names = Labels(ax, labels)
    names.avoid_points(xy)
    names.add(xy[named], checks.index[named], NOTABLE)
    canvas.add_legend(ax, keys if len(keys) > 1 else [])
    sentences = [
        "Dashed lines are the limits. Rows to the right are extreme along the components.",
        "The components fit every row exactly." if is_exact else "Rows above do not fit them.",
        "A marked row within them was found by the robust second look."
        * bool((is_alarm & (checks.excess <= 1).all(axis=1)).any()),
        checks.count(),
        density,
    ]
    return canvas.finish(ax, sentences, caption)


def _leaves_nothing(result: Result) -> bool:
    """Return whether the residuals are only rounding, which should not be magnified."""
    variances = result.tables.get("column_variance")
    if variances is None or "residual" not in variances:
        return False
    return bool((variances["residual"] <= 1e-12 * variances.sum(axis=1)).all())


def control_chart(
    result: Result,
    *,
    statistic: str | None = None,
    labels: Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw T² and SPE row by row against their limits, the model's own rows before any new ones.

    Parameters
    ----------
    statistic : "t2", "spe" or None
        One statistic in its own units. By default both, each divided by its limit.
    result, labels, caption, ax
        As for `outlier_map`.
    """
    if statistic not in (None, *_STATISTICS):
        raise ParameterError(f'statistic must be "t2", "spe" or None, not {statistic!r}.')
    statistics = [statistic] if statistic else list(_STATISTICS)
    has_chart = isinstance(result, Result) and "control_chart" in result.tables
    checks = _gather_checks(result, "control_chart" if has_chart else "diagnostics", statistics)
    n = len(checks.index)
    heights, limit = (checks.values, checks.limits[0]) if statistic else (checks.excess, 1.0)

    ax = canvas.start(ax, (8.0, 4.0), grid="y")
    width, times = canvas.size_in_points(ax)[0], _times(result, n)
    x, breaks = _row_axis(ax, checks.index) if times is None else _time_axis(ax, times)
    if labels is None:
        named = _peaks(checks, width) if times is None else np.arange(0)
    else:
        named = checks.named(labels)
    names, keys = Labels(ax, labels), list[Artist]()
    for name, series in zip(statistics, heights.T, strict=True):
        words, colour, marker = _STATISTICS[name]
        rows = np.union1d(_peaks_and_troughs(series), named)
        size, cuts = 2.6 if n * _MARKED <= width else 0, np.unique(rows.searchsorted(breaks))
        line = (np.insert(each[rows].astype(float), cuts, np.nan) for each in (x, series))
        keys += ax.plot(*line, c=colour, lw=0.8, marker=marker, ms=size, label=words)
        above = rows[(series[rows] > limit) & checks.is_alarm[rows]]
        ax.plot(x[above], series[above], marker, c=canvas.ALARM, ms=5 if size else 3.5, mew=0)
        names.avoid_points(np.c_[x[rows], np.nan_to_num(series[rows])])
    keys.append(ax.axhline(limit, color=canvas.INK, linestyle="--", linewidth=1, label="limit"))
    keys += [legend_key("alarm", canvas.ALARM, "o")] * bool(checks.is_alarm.any())
    tops = np.c_[x[named], np.nan_to_num(heights[named]).max(axis=1)]
    ring: dict[str, Any] = {"facecolors": "none", "edgecolors": canvas.INK, "linewidths": 0.7}
    ax.scatter(tops[:, 0], tops[:, 1], 42, zorder=3, **ring)
    voice = replace(NOTABLE, reach=NEAR) if labels is None else NOTABLE
    names.add(tops, checks.index[named], voice)
    what = _STATISTICS[statistic][0] if statistic else "T² and SPE"
    ax.set(ylabel=what if statistic else "Statistic / limit")
    ax.margins(0.02, 0.12)
    against = f"with its limit of {limit:.4g}" if statistic else "each divided by its limit"
    sentences = [f"{what} of each row, {against}.", checks.count()]
    for row in breaks[:_HATCHED]:
        ax.axvspan(x[row - 1], x[row], fill=False, hatch="////", ec=canvas.FAINT, lw=0, zorder=0)
    sentences.append("Hatching marks gaps in the record." * bool(len(breaks)))
    if checks.n_own < n:
        half = 0.5 if times is None else 0
        first, last = x[checks.n_own] - half, x[-1] + half
        ax.axvspan(first, last, color=canvas.MUTED, alpha=0.09, lw=0, zorder=0)
        sentences.append("New rows, which did not shape the model, are shaded.")
    if limit > 0 and np.nanmax(heights) > _LOGARITHMIC * limit:
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(limit)))
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.12g}"))
        sentences.append("The scale is logarithmic, except in its lowest step.")
    ax.set_ylim(bottom=0)
    if n > 2 * _STRETCHES:
        sentences.append(f"The line joins the extremes of each of {_STRETCHES} stretches of rows.")
    canvas.add_legend(ax, keys)
    return canvas.finish(ax, sentences, caption)


def _peaks(checks: _Checks, width: float) -> Array:
    """Return the worst alarms among the rows that top their neighbours, and so have room."""
    excess = np.nan_to_num(checks.excess).max(axis=1)
    letters = max(len(plain_name(name)) for name in checks.index[[0, -1]])
    reach = int(len(excess) * (letters + 1) * canvas.LETTER_WIDTH * NOTABLE.size / width / 2)
    rows = np.flatnonzero(checks.is_alarm & (excess == maximum_filter1d(excess, 2 * reach + 1)))
    return rows[np.argsort(-excess[rows], kind="stable")[:_NAMED]]


def _row_axis(ax: Axes, index: pd.Index) -> tuple[Array, Array]:
    """Tick the axis by row. Return as `_time_axis` does."""
    ax.set_xlabel("Row number")
    if index.dtype.kind in "iu":
        _tick_own_numbers(ax, index.to_numpy())
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return np.arange(1, len(index) + 1), np.arange(0)


def _tick_own_numbers(ax: Axes, numbers: Array) -> None:
    """Tick the axis with the rows' labels, which may start from 0, or afresh for new rows."""
    least, n = int(numbers.min()), len(numbers)
    most = 3 if canvas.is_narrow(ax) and numbers.max() > 9999 else 6
    step = int(np.diff(MaxNLocator(most, integer=True, steps=[1, 2, 5, 10]).tick_values(0, n))[0])
    is_round = (numbers % step == 0) & ((numbers > least) | (np.arange(n) == 0))
    places = np.flatnonzero(is_round)
    if not 2 <= len(places) <= _NAMED or np.diff(places).min() < step / 2:
        places = np.arange(0, n, step)
    ax.set_xticks(places + 1, [f"{number:,}" for number in numbers[places]])


def _times(result: Result, n: int) -> pd.Series | None:
    """Return the rows' times, if all have them and stand in their order."""
    parts = [result.tables[x]["time"] for x in ("times", "new_row_times") if x in result.tables]
    if not parts or len(times := in_one_zone(pd.concat(parts))) != n or times.dtype.kind == "O":
        return None
    return times if (times := times.ffill().bfill()).is_monotonic_increasing else None


def _time_axis(ax: Axes, times: pd.Series) -> tuple[Array, Array]:
    """Tick the axis by time. Return each row's place, and the rows that follow a gap."""
    breaks = np.flatnonzero(time_order(times, n := len(times)).follows_gap)
    lengths = np.diff(seconds_from_start(times))
    if lengths[breaks - 1].sum() <= 0.4 * lengths.sum():
        return time_axis(ax, times, "Time" if times.dtype.kind == "M" else "Elapsed time"), breaks
    x = np.arange(n) + breaks.searchsorted(np.arange(n), "right") * n / 20 / len(breaks)
    tick_rows(ax, x, times, breaks, "Time, with the gaps shortened")
    return x, breaks


def _peaks_and_troughs(series: Array) -> Array:
    """Return the rows that give a long series its outline, so that no spike is lost."""
    if len(series) <= 2 * _STRETCHES:
        return np.arange(len(series))
    filled = np.nan_to_num(series)
    edges = np.linspace(0, len(series), _STRETCHES + 1).astype(int)
    extremes = [(part.argmin(), part.argmax()) for part in np.split(filled, edges[1:-1])]
    return np.unique(edges[:-1, None] + extremes)
