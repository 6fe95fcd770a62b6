"""Columns as named arrows from the origin."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from karhunen._drawing.canvas import make_room
from karhunen._drawing.labels import COLUMN, Labels
from karhunen._drawing.style import INK, SUPPLEMENTARY
from karhunen._sources.arrays import Array

_DASHES = (0, (4, 2))


def draw_arrows(
    ax: Axes, labels: Labels, tips: Array, names: pd.Index, is_extra: bool = False
) -> None:
    """Draw arrows, dashed for supplementary columns."""
    colour, line = (SUPPLEMENTARY, _DASHES) if is_extra else (INK, "solid")
    placed = np.flatnonzero(np.isfinite(tips).all(axis=1))
    tips, names = tips[placed], names[placed]
    for tip in tips[tips.any(axis=1)]:
        arrow = FancyArrowPatch(
            (0, 0), tuple(tip), arrowstyle="-|>,head_length=5,head_width=1.8", shrinkA=0, shrinkB=0
        )
        arrow.set(color=colour, linewidth=0.9, linestyle=line, zorder=3, in_layout=False)
        ax.add_artist(arrow)
    make_room(ax, np.r_[tips, np.zeros((1, 2))])
    labels.add(tips, names, COLUMN, colour, outwards=True)
    labels.avoid_lines(np.stack([np.zeros_like(tips), tips], axis=1))


def arrow_scale(points: Array, tips: Array) -> float:
    """Return a round factor that takes the longest arrow to the edge of the cloud."""
    longest = np.nanmax(np.hypot(*tips.T), initial=0)
    radii = np.hypot(*points[:: len(points) // 50_000 + 1].T)
    reach = np.nanquantile(radii, 0.98)
    return float(f"{1.05 * reach / longest:.2g}") if longest > 0 and reach > 0 else 1.0
