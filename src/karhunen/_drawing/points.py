"""A cloud of rows, as markers or as a density, with each group's centre and ellipse."""

from collections.abc import Iterator
from dataclasses import replace
from numbers import Real

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_hex, to_rgb, to_rgba, to_rgba_array
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse, Patch

from karhunen._drawing.canvas import FAINT, INK, MUTED, add_colour_bar, heading, make_room
from karhunen._drawing.colouring import Colouring, Group
from karhunen._drawing.labels import CENTRE, Labels, is_long
from karhunen._sources.arrays import Array
from karhunen.errors import ParameterError

MOST_MARKERS = 3000
_MOST_VECTOR_MARKERS = 1000
"""More would make an SVG or PDF large and slow."""
_STRAYS = 50
"""So many rows on each side of a density may stay markers: a wild one would coarsen the cells."""
_SHADES = 24
_STEPS = 64
"""Of a colour scale. The eye tells no more apart in small markers, and images compress better."""
_AREAS = {"o": 1.0, "s": 0.85, "D": 0.8, "*": 3.0}
"""Factors that make markers look equally large."""
_FEWEST_ROWS = 4
_MOST_FILLED = 6
_MEANINGS = {
    "rows": "Ellipses hold {} of a normal distribution fitted to each group",
    "mean": "Ellipses are {} confidence regions for the group means (Hotelling's T²)",
}


def draw_points(
    ax: Axes, xy: Array, colouring: Colouring, crowd: int = 0
) -> tuple[list[Artist], str]:
    """Draw the rows. Return the keys for a legend, and a sentence for the caption.

    `crowd` counts all the points of a figure that draws them in parts.
    """
    scale = _colour_scale(colouring)
    rows = np.flatnonzero(np.isfinite(xy[:, 0] + xy[:, 1]))
    size, sentence = float(np.clip(330 / np.sqrt(max(len(rows), crowd, 1)), 6, 30)), ""
    if len(rows) > MOST_MARKERS:
        sentence = f"The {len(rows):,} rows are drawn as a density, darker where there are more."
        if len(colouring.groups) > 1 or scale is not None:
            whose = "its groups' colours, mixed" if scale is None else "its mean value's colour"
            sentence += f" Each cell has {whose}."
        sentence += " A density shows no shapes." * bool(colouring.shapes)
        colouring = replace(colouring, shapes=None)
        rows = _draw_density(ax, xy, rows, colouring, scale)
    make_room(ax, xy[rows])
    for group, marker, members in _alike(colouring, rows):
        colours = to_rgba_array(group.colour)
        if scale is not None and colouring.values is not None:
            colours = scale.to_rgba(colouring.values[members])
        ax.scatter(
            xy[members, 0],
            xy[members, 1],
            size * _AREAS.get(marker, 1.25),
            facecolors=colours,
            marker=marker,
            linewidths=0,
            alpha=0.8,
            zorder=2 if group.is_level else 1.9,
            rasterized=len(rows) > _MOST_VECTOR_MARKERS,
        )
    if scale is not None:
        add_colour_bar(ax, scale, colouring.title)
    if colouring.values is not None and np.isnan(colouring.values).any():
        sentence = f"{sentence} Rows without a value are pale grey.".lstrip()
    return _keys(colouring), sentence


def _alike(colouring: Colouring, rows: Array) -> Iterator[tuple[Group, str, Array]]:
    """Yield the rows that share a group and a marker."""
    for code, group in enumerate(colouring.groups):
        members = rows[colouring.codes[rows] == code]
        if (shapes := colouring.shapes) is None:
            yield group, group.marker, members
        else:
            for place in np.unique(shapes.codes[members]):
                yield group, shapes.groups[place].marker, members[shapes.codes[members] == place]


def _keys(colouring: Colouring) -> list[Artist]:
    if (shapes := colouring.shapes) is None:
        return [legend_key(g.name, g.colour, g.marker) for g in colouring.groups if g.name]
    keys: list[Artist] = [Patch(color=g.colour, label=g.name) for g in colouring.groups if g.name]
    keys += [heading(shapes.title)] * bool(shapes.title or keys)
    return keys + [legend_key(g.name, MUTED, g.marker) for g in shapes.groups]


def draw_alike(ax: Axes, xy: Array, group: Group, crowd: int = 0) -> tuple[list[Artist], str]:
    """Draw points of one colour and marker."""
    return draw_points(ax, xy, Colouring("", [group], np.zeros(len(xy), np.int8)), crowd)


def legend_key(name: str, colour: str, marker: str) -> Artist:
    size = np.sqrt(36 * _AREAS.get(marker, 1.25))
    return Line2D([], [], label=name, color=colour, marker=marker, ms=size, mew=0, ls="none")


def _colour_scale(colouring: Colouring) -> ScalarMappable | None:
    if colouring.values is None:
        return None
    span = Normalize(np.nanmin(colouring.values), np.nanmax(colouring.values))
    return ScalarMappable(span, colouring.palette.scale.resampled(_STEPS).with_extremes(bad=FAINT))


def _draw_density(
    ax: Axes, xy: Array, rows: Array, colouring: Colouring, scale: ScalarMappable | None
) -> Array:
    """Draw the bulk of the rows as an image, and return the others."""
    side = int(np.clip(np.sqrt(len(rows)), 110, 220))
    cells, is_stray, extent = np.zeros(len(rows), int), np.zeros(len(rows), bool), []
    for values, stride in ((xy[rows, 0], 1), (xy[rows, 1], side)):
        low, high = np.partition(values, [_STRAYS, -_STRAYS - 1])[[_STRAYS, -_STRAYS - 1]]
        spare = (high - low) / 2
        low, high = max(low - spare, values.min()), min(high + spare, values.max())
        is_stray |= (values < low) | (values > high)
        if low == high:
            half = (np.ptp(xy[rows]) or 1) / 2
            low, high = low - half, high + half
        cells += stride * np.clip((values - low) * (side / (high - low)), 0, side - 1).astype(int)
        extent += [low, high]
    cells, bulk, k = cells[~is_stray], rows[~is_stray], len(colouring.groups)
    counts = np.bincount(cells * k + colouring.codes[bulk], minlength=side**2 * k).reshape(-1, k)
    total = counts.sum(axis=1)
    mixture = np.rint(_SHADES * counts / np.maximum(total, 1)[:, None])
    mixture /= np.maximum(mixture.sum(axis=1, keepdims=True), 1)
    pixels = np.clip(mixture @ to_rgba_array([group.colour for group in colouring.groups]), 0, 1)
    if scale is not None and colouring.values is not None:
        is_known = np.isfinite(values := colouring.values[bulk])
        sums, sizes = (np.bincount(cells[is_known], w, side**2) for w in (values[is_known], None))
        pixels = scale.to_rgba(sums / np.where(sizes, sizes, np.nan))
    # Few shades compress well, and a lone row must still show.
    shade = np.rint(_SHADES * np.sqrt(np.maximum(total - 1, 0) / max(total.max() - 1, 1))) / _SHADES
    faintest = 0.33 if scale is None else 0.6
    pixels[:, 3] = faintest + (1 - faintest) * shade
    pixels[total == 0] = 0
    box = (extent[0], extent[1], extent[2], extent[3])
    image = AxesImage(ax, origin="lower", interpolation="none", extent=box, zorder=1.5)
    image.set_data(pixels.reshape(side, side, 4))
    image.sticky_edges.x.clear()
    image.sticky_edges.y.clear()
    image.set_clip_path(ax.patch)
    ax.add_image(image)
    make_room(ax, np.reshape(extent, (2, 2)).T)
    return np.asarray(rows[is_stray])


def check_ellipses(kind: str | None, level: float) -> None:
    if kind and kind not in _MEANINGS:
        raise ParameterError(f'ellipses must be "rows", "mean" or None, not {kind!r}.')
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ParameterError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def _squared_radius(kind: str, level: float, n: float) -> float:
    """Return the squared Mahalanobis radius. In a plane, χ² and F have closed forms."""
    if kind == "rows":
        return float(-2 * np.log1p(-level))
    return float((n - 1) / n * np.expm1(-2 * np.log1p(-level) / (n - 2)))


def draw_ellipse(ax: Axes, centre: Array, shape: Array, colour: str, fill: float = 0.09) -> None:
    """Draw the points x for which (x - centre)ᵀ shape⁻¹ (x - centre) is 1."""
    variances, axes = np.linalg.eigh(shape)
    minor, major = 2 * np.sqrt(np.maximum(variances, 0))
    edge = _darker(colour, 0.88)
    ellipse = Ellipse(tuple(centre), major, minor, zorder=1.7, linewidth=1, edgecolor=edge)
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
    are_named = not any(is_long(group.name) for _, group in levels)  # Else the legend must do.
    for code, group in levels:
        rows = np.flatnonzero((colouring.codes == code) & is_placed)
        members, repeats = xy[rows], np.ones(len(rows)) if weights is None else weights[rows]
        if not (n := repeats.sum()):
            continue
        centre = repeats @ members / n
        if kind and min(n, len(rows)) >= _FEWEST_ROWS:
            covariance = ((members - centre).T * repeats) @ (members - centre) / (n - 1)
            fill = 0.09 if len(levels) <= _MOST_FILLED else 0
            shape = covariance * _squared_radius(kind, level, n)
            draw_ellipse(ax, centre, shape, group.colour, fill)
            drawn += 1
        marker = "H" if colouring.shapes else group.marker  # The others now mean something else.
        ax.plot(*centre, marker=marker, ms=8.5, c=group.colour, mec=INK, mew=0.9, zorder=4)
        labels.avoid_points(centre[None])
        if are_named:
            labels.add(centre[None], [group.name], CENTRE, _darker(group.colour, 0.65))
    if not levels:
        return ""
    words = "Outlined markers are group means."
    if kind and drawn:
        few = f"; groups of under {_FEWEST_ROWS} rows have none" if drawn < len(levels) else ""
        words += f" {_MEANINGS[kind].format(f'{100 * level:g}%')}{few}."
    return words
