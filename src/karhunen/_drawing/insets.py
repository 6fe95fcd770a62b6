"""Several charts inside one Axes, so that such a figure takes `ax` as any other does."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.text import Text

from karhunen._drawing.canvas import (
    FAINT,
    SMALL,
    TINY,
    fixed_width,
    is_ours,
    resize,
    size_in_points,
    start,
)
from karhunen._drawing.fonts import fitted_names, width_of

_LEFT, _BELOW, _ABOVE, _RIGHT = 0.62, 0.45, 0.26, 0.08
"""Inches around each chart, for its ticks and titles."""
_BAR, _EDGES = 0.6, 0.2
_PAGE, _LOWEST = 10.5, 0.7
_SQUEEZE, _WIDE = 0.9, 8.0


def insets(
    ax: Axes | None, n_rows: int, widths: Sequence[float], height: float, bars: int = 0
) -> tuple[Axes, list[list[Axes]]]:
    """Return the hidden outer axes and rows of charts, of these inches in a figure of our own.

    The first `bars` charts of a row have room for a colour bar.
    """
    margins = [_LEFT + _RIGHT + _BAR * (j < bars) for j in range(len(widths))]
    across = fixed - _EDGES if (fixed := fixed_width(ax)) else sum(widths) + sum(margins)
    # In a narrow figure a row of charts wraps, and only a chart that is too wide alone shrinks.
    lines, used = [list[int]()], 0.0
    for j, room in enumerate(np.add(widths, margins)):
        if lines[-1] and used + room > across / _SQUEEZE:
            lines, used = [*lines, []], 0.0
        lines[-1].append(j)
        used += room
    n_lines = n_rows * len(lines)
    if fixed:
        height = min(height, max(_PAGE / n_lines - _BELOW - _ABOVE, _LOWEST))
    step = _BELOW + height + _ABOVE
    ax = start(ax, (across + _EDGES, n_lines * step + 0.4), grid=None)
    _hide(ax)
    rows: list[list[Axes]] = [[] for _ in range(n_rows)]
    for number, line in enumerate(lines * n_rows):
        bottom, left = (n_lines - 1 - number + _BELOW / step) / n_lines, _LEFT
        stretch = (across - sum(margins[j] for j in line)) / sum(widths[j] for j in line)
        for j in line:
            box = (left / across, bottom, stretch * widths[j] / across, height / step / n_lines)
            rows[number // len(lines)].append(_small(start(ax.inset_axes(box), grid=None)))
            left += stretch * widths[j] + margins[j]
    return ax, rows


def stacked(ax: Axes | None, count: int, height: float) -> tuple[Axes, list[Axes]]:
    """Return the hidden outer axes and wide charts one above another, ticked only at the bottom."""
    across = (fixed_width(ax) or _WIDE) - _EDGES
    tall = count * (height + _ABOVE) + _BELOW
    ax = start(ax, grid=None)
    resize(ax, 72 * (across + _EDGES), 72 * (tall + 0.4))
    _hide(ax)
    charts = []
    for place in reversed(range(count)):
        bottom = (_BELOW + place * (height + _ABOVE)) / tall
        box = (_LEFT / across, bottom, 1 - (_LEFT + _RIGHT) / across, height / tall)
        charts.append(_small(start(ax.inset_axes(box), grid=None)))
        charts[-1].tick_params(labelbottom=place == 0)
    return ax, charts


def _hide(ax: Axes) -> None:
    ax.set(xticks=[], yticks=[], frame_on=False)
    if is_ours(ax):  # Where the layout will put it, so that the charts know their sizes.
        ax.set(position=(0.025, 0.025, 0.95, 0.95), in_layout=True)


def _small(chart: Axes) -> Axes:
    chart.tick_params(labelsize=TINY)
    for axis in (chart.xaxis, chart.yaxis):
        axis.label.set_fontsize(SMALL)
        axis.offsetText.set_fontsize(TINY)
    return chart


def add_title(chart: Axes, words: str) -> None:
    """Write the title on one line, or on two smaller ones."""
    room = size_in_points(chart)[0] + 72 * _LEFT / 2
    size = SMALL if width_of(words, SMALL) <= room else TINY
    chart.set_title(fitted_names([words], room, size)[0], fontsize=size, pad=4, linespacing=1)


def add_scale(chart: Axes, colours: ScalarMappable) -> None:
    bar = chart.figure.colorbar(colours, cax=chart.inset_axes((1.03, 0, 0.035, 1)))
    bar.ax.tick_params(labelsize=TINY, color=FAINT, length=2)
    bar.ax.yaxis.offsetText.set_fontsize(TINY)
    bar.ax.spines[:].set_visible(False)


def texts_of(rows: Iterable[Iterable[Axes]]) -> list[Text]:
    """Return the charts' titles and axis labels, which may hold the user's text."""
    charts = [chart for row in rows for chart in row]
    return [text for each in charts for text in (each.title, each.xaxis.label, each.yaxis.label)]
