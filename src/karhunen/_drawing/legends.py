"""The key to a figure: beside its axes or, in a narrow column, above them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from karhunen._drawing.canvas import is_narrow, size_in_points
from karhunen._drawing.style import LETTER_WIDTH, MUTED, SMALL
from karhunen._drawing.text import width_in_letters

_MOST_ACROSS = 6
_KEY = 3
"""The width of a marker and the gaps round it, in units of the type size."""
_ROOM = 0.84
"""The share of a narrow figure's width that lies above its axes."""


def heading(words: str) -> Artist:
    """Return a key that only heads those after it."""
    return Line2D([], [], label=words, linestyle="none")


def _is_heading(key: Artist) -> bool:
    return isinstance(key, Line2D) and key.get_linestyle() == key.get_marker() == "None"


def add_legend(ax: Axes, keys: Sequence[Artist], title: str = "", inside: bool = False) -> None:
    """Name the keys by their labels: beside the axes, or `inside` if their top right is empty."""
    if not keys:
        return
    ncols = int(np.ceil(1.55 * SMALL * (len(keys) + 1) / size_in_points(ax)[1]))
    place: Any
    place, anchor = ("upper right", (1.0, 1.0)) if inside else ("upper left", (1.015, 1.0))
    if is_narrow(ax):
        keys, ncols = _in_lines(ax, [heading(title), *keys])
        ax.get_yticklabels()  # This settles any multiplier, which stands above the axis too.
        gap = 2 + 1.4 * SMALL * bool(ax.yaxis.get_major_formatter().get_offset())
        place, anchor, title = "lower left", (0.0, 1 + gap / size_in_points(ax)[1]), ""
    legend = ax.legend(
        keys,
        [str(key.get_label()) for key in keys],
        title=title or None,
        ncols=ncols,
        loc=place,
        bbox_to_anchor=anchor,
        fontsize=SMALL,
        title_fontsize=SMALL,
        alignment="left",
        frameon=False,
        borderaxespad=0,
        handletextpad=0.5,
        handlelength=1.5,
        columnspacing=1,
    )
    legend.get_title().set_color(MUTED)
    for key, text in zip(keys, legend.get_texts(), strict=True):
        if _is_heading(key):  # It begins where the markers do.
            shift = ScaledTranslation(-2 * SMALL / 72, 0, ax.figure.dpi_scale_trans)
            text.set(color=MUTED, transform=text.get_transform() + shift)


def _in_lines(ax: Axes, keys: Sequence[Artist]) -> tuple[list[Artist], int]:
    """Return the keys in the order that reads across, and the number of columns.

    Each heading begins a line. Matplotlib fills a legend column by column.
    """
    for ncols in range(min(len(keys), _MOST_ACROSS), 0, -1):
        across: list[Artist] = []
        for key in keys:
            across += [heading("")] * (-len(across) % ncols) * _is_heading(key)
            across += [key] * bool(key.get_label())
        across += [heading("")] * (-len(across) % ncols)
        columns = [across[j::ncols] for j in range(ncols)]
        letters = sum(max(width_in_letters(str(x.get_label())) for x in each) for each in columns)
        if (
            LETTER_WIDTH * letters + _KEY * ncols
        ) * SMALL <= _ROOM * ax.figure.bbox.width * 72 / ax.figure.dpi:
            break
    return [key for column in columns for key in column], ncols
