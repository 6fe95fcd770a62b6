"""Users' names along an axis: wrapped, turned or thinned out, and never in smaller type."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.text import Text

from karhunen._drawing import canvas
from karhunen._drawing.canvas import SMALL, TINY
from karhunen._drawing.fonts import fitted_names, width_of

_LEADING, _BETWEEN = 1.0, 4.0
"""The step from line to line within a name, in units of the type size; and points between names."""
_EDGES = 30.0
"""Points round a figure and beside its ticks."""
_TITLES = 70.0
"""Points above and below a chart, for its ticks and titles."""
_WIDEST, _TURNED = 300.0, 130.0
"""Points for a name beside a wide chart, and for one that stands on end."""
_FEW = 25
"""So many names may take three lines each."""
_MOST_LINES, _LONG = 30, 12.0
"""The second is in units of the type size."""
_SOME = 90.0
"""Points for each name, where only some are shown."""


def are_better_as_lines(names: pd.Index) -> bool:
    """Whether names are few enough to show, and too long to stand on end along the bottom."""
    return len(names) <= _MOST_LINES and any(width_of(str(name), 1) > _LONG for name in names)


def name_lines(ax: Axes, names: pd.Index, chart: float | None = None, first: int = 0) -> list[Text]:
    """Name the lines from `first` at the top, leaving `chart` points across to draw in.

    A figure of our own takes the size that they need.
    """
    chart = chart or (105 if canvas.is_narrow(ax) else 240)
    (width, height), count = canvas.page_in_points(ax), len(names)
    size, lines = TINY if canvas.is_narrow(ax) else SMALL, 2 + (count <= _FEW)
    if canvas.is_ours(ax):
        width = width if canvas.is_fixed(ax) else np.inf
    else:  # The user has chosen both the size and the names.
        step = (height - _TITLES) / count
        size = float(np.clip(0.8 * step, 1, SMALL))
        lines = int(np.clip(step // (1.15 * size), 1, lines))
    words = fitted_names(names, float(np.clip(width - chart - _EDGES, 80, _WIDEST)), size, lines)
    tallest = 1 + max(each.count("\n") for each in words)
    step = max(
        tallest * _LEADING * size + _BETWEEN * (1 if count <= _FEW else 0.6),
        17 if count <= _FEW else 12,
    )
    across = max(width_of(each, size) for each in words) + chart + _EDGES
    canvas.resize(ax, max(across, 400), max(count * step, 110) + _TITLES + 50 * (width == np.inf))
    ax.set_yticks(first + np.arange(count), words, fontsize=size, linespacing=_LEADING, ma="right")
    ax.set_ylim(first + count - 0.5, first - 0.5)
    ax.tick_params("y", length=0)
    return ax.get_yticklabels()


def name_places(
    ax: Axes, names: pd.Index, first: int = 0, width: float | None = None
) -> list[Text]:
    """Name the places along the bottom from `first`, or as many as have room.

    The `width` is that of a small chart, in points; its names never stand on end.
    """
    may_turn, count = width is None, len(names)
    width, places = width or canvas.size_in_points(ax)[0], np.arange(count)
    step, size, turn = width / count, TINY if canvas.is_narrow(ax) or not may_turn else SMALL, 0
    words = fitted_names(names, _TURNED, size) if step > size else []
    pieces = [piece for each in words for piece in each.split()]
    is_short = all(width_of(each, size) < 1.6 * step and "\n" not in each for each in words)
    if pieces and is_short and max(width_of(x, size) for x in pieces) < step - _BETWEEN:
        words = fitted_names(names, step - _BETWEEN, size, 3)
    elif pieces and may_turn:
        words, turn = fitted_names(names, _TURNED, size, 1 + (step > 2.7 * size)), 90
        canvas.heighten(ax, max(width_of(each, size) for each in words) - size)
    else:
        room = min(max(width_of(str(names[j]), size) for j in (0, count // 2, -1)) + 15, _SOME)
        shown = int(np.clip(width // room, 1, count))
        places = ((np.arange(shown) + 0.5) * count / shown).astype(int)
        words = fitted_names(names[places], width / shown - 2 * _BETWEEN, size, 3)
    ax.set_xticks(places + first, words, fontsize=size, rotation=turn, linespacing=_LEADING)
    texts = ax.get_xticklabels()
    for text in texts * bool(turn):
        text.set(ma="right")
    return texts
