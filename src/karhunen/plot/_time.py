"""Scores, shares and axes against time."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from karhunen._drawing import canvas, selection
from karhunen._drawing.fonts import WHOLE, plain_names
from karhunen._drawing.time_axis import time_axis
from karhunen._results.result import Result, axis_names
from karhunen._sources.arrays import Array

_SIZE = (8.0, 4.0)
_MOST_AXES, _MOST_COLUMNS = 3, 6
_DASHES = ("-", "--", "-.", ":")
_ROLLING = "Use kh.rolling."


def score_series(
    result: Result,
    components: selection.Components = None,
    *,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the scores of dated rows against time.

    Parameters
    ----------
    components : one or several numbers or names
        By default the first three.
    result, caption, ax
        As for `scores`.
    """
    times = selection.require_table(result, "times", "The rows must be labelled by dates.")["time"]
    scores = selection.require_table(result, "row_coordinates").loc[times.index]
    names = selection.chosen_components(result, components, scores.columns, _MOST_AXES)
    ax = _draw(scores[names].to_numpy().real, selection.axis_titles(result, names), times, ax)
    ax.axhline(0, color=canvas.MUTED, linewidth=0.7, zorder=1)
    ax.set(ylabel="Score")
    return canvas.finish(ax, ["Each row's score, at its time."], caption)


def window_shares(result: Result, *, caption: bool = True, ax: Axes | None = None) -> Axes:
    """Draw each component's share of the variance, window by window.

    Parameters
    ----------
    result, caption, ax
        As for `scores`.
    """
    shares = selection.require_table(result, "window_shares", _ROLLING)
    shown = shares.iloc[:, :_MOST_COLUMNS]
    ax = _draw(shown.to_numpy(), list(shown.columns), _window_times(result), ax)
    ax.set(ylabel="Share of the variance", ylim=(0, None))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    more = f"The first {_MOST_COLUMNS} components are drawn." * (shares.shape[1] > _MOST_COLUMNS)
    return canvas.finish(ax, ["Each window stands at the time of its last row.", more], caption)


def window_axes(
    result: Result,
    component: int | str = 1,
    *,
    top: selection.Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the columns' weights in one axis, window by window.

    Parameters
    ----------
    component : number or name
    top : number or names
        How many of the weightiest columns to draw, or which. By default 6.
    result, caption, ax
        As for `scores`.
    """
    axes, names = selection.require_table(result, "window_axes", _ROLLING), result.active_columns
    axis = selection.chosen_components(result, component, axes.columns[1:], 1)[0]
    weights, labels = axes[axis].to_numpy().reshape(-1, len(names)), pd.Index(names)
    sizes = np.mean(weights**2, axis=0)
    shown = np.sort(selection.choose_strongest(top, labels, sizes, _MOST_COLUMNS, "column"))
    ax = _draw(weights[:, shown], plain_names(labels[shown], WHOLE), _window_times(result), ax)
    ax.axhline(0, color=canvas.MUTED, linewidth=0.7, zorder=1)
    ax.set(ylabel=f"Weight in {axis_names(result.model)(axis)}")
    more = selection.left_out_sentence(top, len(shown), len(names), "column", "that weigh most")
    return canvas.finish(ax, ["Level lines mean that the axis keeps its meaning.", more], caption)


def _window_times(result: Result) -> pd.Series:
    if "window_times" in result.tables:
        return result.tables["window_times"]["time"]
    labels = result.tables["window_shares"].index
    is_counted = labels.dtype.kind in "iuf" and labels.is_monotonic_increasing
    numbers = labels if is_counted else np.arange(1, len(labels) + 1)
    return pd.Series(numbers, name="Last row of the window" if is_counted else "Window")


def _draw(series: Array, names: list[str], times: pd.Series, ax: Axes | None) -> Axes:
    """Draw a line for each column, in the order of time."""
    ax = canvas.start(ax, _SIZE, grid="y")
    x = time_axis(ax, times, str(times.name).capitalize() * (times.dtype.kind in "iuf"))
    order, keys = np.argsort(x, kind="stable"), []
    for j, name in enumerate(names):
        colour, dashes = canvas.PALETTE[j % len(canvas.PALETTE)], _DASHES[j % len(_DASHES)]
        dashes += "o" * (len(x) == 1)
        keys += ax.plot(x[order], series[order, j], dashes, c=colour, lw=1.0, label=name)
    ax.margins(x=0.01)
    canvas.add_legend(ax, keys)
    return ax
