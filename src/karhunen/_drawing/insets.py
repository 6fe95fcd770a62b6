"""Several charts inside one Axes, so that such a figure takes `ax` as any other does."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.text import Text

from karhunen._drawing.canvas import start
from karhunen._drawing.style import FAINT, SMALL, TINY

_LEFT, _BELOW, _ABOVE, _RIGHT = 0.62, 0.45, 0.26, 0.08
"""Inches around each chart, for its ticks and titles."""


def insets(
    ax: Axes | None, n_rows: int, widths: Sequence[float], height: float, bars: int = 0
) -> tuple[Axes, list[list[Axes]]]:
    """Return the hidden outer axes and rows of charts, of these inches in a figure of our own.

    The first `bars` charts of a row have room for a colour bar.
    """
    rooms = [_LEFT + width + _RIGHT + 0.6 * (j < bars) for j, width in enumerate(widths)]
    across, step = sum(rooms), _BELOW + height + _ABOVE
    ax = start(ax, (across + 0.2, n_rows * step + 0.4), grid=None)
    ax.set(xticks=[], yticks=[], frame_on=False)
    rows = []
    for row in range(n_rows):
        bottom = (n_rows - 1 - row + _BELOW / step) / n_rows
        lefts = np.cumsum([0, *rooms[:-1]]) + _LEFT
        boxes = [
            (left / across, bottom, width / across, height / step / n_rows)
            for left, width in zip(lefts, widths, strict=True)
        ]
        rows.append([_small(start(ax.inset_axes(box), grid=None)) for box in boxes])
    return ax, rows


def _small(chart: Axes) -> Axes:
    chart.tick_params(labelsize=TINY)
    for axis in (chart.xaxis, chart.yaxis):
        axis.label.set_fontsize(SMALL)
        axis.offsetText.set_fontsize(TINY)
    return chart


def add_title(chart: Axes, words: str) -> None:
    chart.set_title(words, fontsize=SMALL, pad=4)


def add_scale(chart: Axes, colours: ScalarMappable) -> None:
    bar = chart.figure.colorbar(colours, cax=chart.inset_axes((1.03, 0, 0.035, 1)))
    bar.ax.tick_params(labelsize=TINY, color=FAINT, length=2)
    bar.ax.yaxis.offsetText.set_fontsize(TINY)
    bar.ax.spines[:].set_visible(False)


def texts_of(rows: Iterable[Iterable[Axes]]) -> list[Text]:
    """Return the text that may be the user's."""
    return [
        text
        for row in rows
        for chart in row
        for text in (chart.title, chart.xaxis.label, chart.yaxis.label)
    ]
