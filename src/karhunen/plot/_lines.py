"""Loadings and coefficients as lines over the wavelength."""

import re

import numpy as np
from matplotlib.axes import Axes

from karhunen._drawing.canvas import MUTED, PALETTE, add_legend, finish, start
from karhunen._drawing.fonts import plain
from karhunen._drawing.selection import table as table_of
from karhunen._results.result import Result, as_read

_MOST_LINES = 4
_DASHES = ("-", "--", "-.", ":")
_GAP = 5
"""So many times the usual step between columns is a stretch that was left out."""
_WORDS = {"column_coordinates": "Loading", "coefficients": "Coefficient", "axes": "Weight"}


def lines(
    result: Result,
    *,
    table: str = "column_coordinates",
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a table as lines over the numbers that name the columns, such as wavelengths.

    Parameters
    ----------
    table : str
        The loadings by default; or "coefficients", "axes" or "column_importance".
    result, caption, ax
        As for `scores`.
    """
    places = table_of(result, "column_positions", "The columns must be named by numbers, in order.")
    table_of(result, table)
    values, x = as_read(result, table).loc[places.index], places["position"].to_numpy()
    steps = np.abs(np.diff(x))
    breaks = np.flatnonzero(steps > _GAP * np.median(steps)) + 1
    ax, keys = start(ax, (8.0, 4.0), grid="y"), []
    for (name, column), colour, dashes in zip(values.items(), PALETTE, _DASHES, strict=False):
        xy = (np.insert(each, breaks, np.nan) for each in (x, column.to_numpy().real.astype(float)))
        keys += ax.plot(*xy, dashes, color=colour, linewidth=1.2, label=plain(name))
    ax.axhline(0, color=MUTED, linewidth=0.7, zorder=1)
    unit = re.sub(r"^X?[-\d.,]+ ?|[\d.,_]", "", str(places.index[0]))
    ax.set(xlabel=plain(f"Column ({unit})" if unit else "Column"), xlim=(x[0], x[-1]))
    ax.set(ylabel=_WORDS.get(table, plain(values.columns[0])))
    add_legend(ax, keys)
    more = f"The first {_MOST_LINES} of {values.shape[1]:,} are drawn." * (
        values.shape[1] > _MOST_LINES
    )
    return finish(ax, ["Peaks and troughs mark the bands that count most.", more], caption)
