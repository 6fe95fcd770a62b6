"""The centre of each group, and an ellipse around its rows or its mean."""

from numbers import Real

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb, to_rgba
from matplotlib.patches import Ellipse

from karhunen._drawing.canvas import make_room
from karhunen._drawing.colouring import Colouring
from karhunen._drawing.labels import CENTRE, Labels
from karhunen._drawing.style import INK
from karhunen._sources.arrays import Array
from karhunen.errors import ParameterError

_FEWEST_ROWS = 4
_MOST_FILLED = 6
_MEANINGS = {
    "rows": "Ellipses hold {} of a normal distribution fitted to each group",
    "mean": "Ellipses are {} confidence regions for the group means (Hotelling's T²)",
}


def check_ellipses(kind: str | None, level: float) -> None:
    if kind and kind not in _MEANINGS:
        raise ParameterError(f'ellipses must be "rows", "mean" or None, not {kind!r}.')
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ParameterError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def squared_radius(kind: str, level: float, n: float) -> float:
    """Return the squared Mahalanobis radius. In a plane, χ² and F have closed forms."""
    if kind == "rows":
        return float(-2 * np.log1p(-level))
    return float((n - 1) / n * np.expm1(-2 * np.log1p(-level) / (n - 2)))


def draw_ellipse(ax: Axes, centre: Array, shape: Array, colour: str, fill: float = 0.09) -> None:
    """Draw the points x for which (x - centre)ᵀ shape⁻¹ (x - centre) is 1."""
    variances, axes = np.linalg.eigh(shape)
    minor, major = 2 * np.sqrt(np.maximum(variances, 0))
    ellipse = Ellipse(
        tuple(centre), major, minor, zorder=1.7, linewidth=1, edgecolor=_darker(colour, 0.88)
    )
    ellipse.set(angle=np.degrees(np.arctan2(axes[1, 1], axes[0, 1])), fc=to_rgba(colour, fill))
    ax.add_artist(ellipse)
    make_room(ax, centre + np.outer([-1, 1], np.sqrt(np.diag(shape))), 0)


def _darker(colour: str, share: float) -> str:
    red, green, blue = to_rgb(colour)
    return to_hex((share * red, share * green, share * blue))


def draw_groups(
    ax: Axes,
    labels: Labels,
    xy: Array,
    colouring: Colouring,
    weights: Array | None,
    kind: str | None,
    level: float,
) -> str:
    """Mark and name each group's mean, and draw its ellipse. Return words for the caption."""
    levels = [(code, group) for code, group in enumerate(colouring.groups) if group.is_level]
    is_placed, drawn = np.isfinite(xy[:, 0] + xy[:, 1]), 0
    for code, group in levels:
        rows = np.flatnonzero((colouring.codes == code) & is_placed)
        own, repeats = xy[rows], np.ones(len(rows)) if weights is None else weights[rows]
        if not (n := repeats.sum()):
            continue
        centre = repeats @ own / n
        if kind and min(n, len(rows)) >= _FEWEST_ROWS:
            covariance = ((own - centre).T * repeats) @ (own - centre) / (n - 1)
            fill = 0.09 if len(levels) <= _MOST_FILLED else 0
            draw_ellipse(
                ax, centre, covariance * squared_radius(kind, level, n), group.colour, fill
            )
            drawn += 1
        marker = "H" if colouring.shapes else group.marker  # The others now mean something else.
        ax.plot(*centre, marker=marker, ms=8.5, c=group.colour, mec=INK, mew=0.9, zorder=4)
        labels.add(centre[None], [group.name], CENTRE, _darker(group.colour, 0.65))
    if not levels:
        return ""
    words = "Outlined markers are group means."
    if kind and drawn:
        few = f"; groups of under {_FEWEST_ROWS} rows have none" if drawn < len(levels) else ""
        words += f" {_MEANINGS[kind].format(f'{100 * level:g}%')}{few}."
    return words
