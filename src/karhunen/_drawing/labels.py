"""Labels that find their places as the figure is drawn, so at any size, zoom or format."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text

from karhunen._drawing import canvas
from karhunen._drawing.fonts import plain_names, width_in_letters
from karhunen._sources.arrays import Array

_PADDING = np.array([3.0, 2.0])
_AVOIDED_POINTS = 3000
_POINT_COST, _LINE_COST = 5.0, 1.2
"""Of covering one point, and one typographic point's length of a line."""
_DASHES = (0, (4, 2))
_ARROW = "-|>,head_length=5,head_width=1.8"
_BACKING = {"boxstyle": "round,pad=0.1", "fc": "white", "lw": 0, "alpha": 0.65}
NEAR = 4.0
"""From a point to the label beside it. A label further off needs a line."""
_GAPS = np.array([NEAR, 9, 16, 25, 36, 50, 68, 90])
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CELL = 2.0
_SWEEPS = 3
# Costs, beside the 1 of moving a label one point further off.
_TURNING, _MISLEADING, _CROSSING, _COVERING_AN_ANCHOR = 11.0, 18.0, 30.0, 40.0


@dataclass(frozen=True)
class Voice:
    """How a kind of label looks, how far it may stray, and how early it picks its place."""

    size: float
    reach: float
    turn: int
    colour: str = canvas.INK
    weight: str = "normal"


_COLUMN = Voice(canvas.SMALL, reach=90, turn=0)
CENTRE = Voice(canvas.SMALL + 1, reach=36, turn=1, weight="bold")
NOTABLE = Voice(canvas.SMALL, reach=50, turn=2)
ROW = Voice(canvas.TINY, reach=36, turn=3, colour=canvas.MUTED)


@dataclass(frozen=True)
class _Label:
    text: Text
    anchor: Array
    heading: float
    voice: Voice


class Labels(Artist):
    """The labels of one axes. A label with no room is hidden until there is some."""

    zorder = 3.5

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self._ax, self._view = ax, [0.0]
        self._labels: list[_Label] = []
        self._points, self._lines = np.empty((0, 2)), np.empty((0, 2, 2))
        self._leaders = LineCollection(
            [], colors=canvas.MUTED, linewidths=0.5, alpha=0.7, zorder=3.6
        )
        self.set_in_layout(False)
        ax.add_artist(self)
        ax.add_collection(self._leaders, autolim=False)

    def add(
        self,
        xy: Array,
        names: Iterable[Hashable],
        voice: Voice,
        colour: str | None = None,
        outwards: bool = False,
    ) -> None:
        """Name points: above them, or `outwards` from the origin, where that is free."""
        for point, name in zip(xy, plain_names(names), strict=True):
            text = self._ax.text(point[0], point[1], name, ha="center", va="center", zorder=5)
            text.set(fontsize=voice.size, fontweight=voice.weight, color=colour or voice.colour)
            text.set(in_layout=False, bbox=_BACKING)
            heading = np.arctan2(point[1], point[0]) if outwards else np.pi / 2
            self._labels.append(_Label(text, point, heading, voice))

    def make_room(self) -> None:
        """Once all is drawn, widen the view for the labels that lead outwards from the origin."""
        outer = [label for label in self._labels if label.voice is _COLUMN]
        if not outer:
            return
        frame = 0.95 * canvas.size_in_points(self._ax)
        letters = np.array([width_in_letters(label.text.get_text()) for label in outer])
        sizes = np.c_[0.6 * letters + 1, np.full(len(outer), 2)] * canvas.SMALL
        sizes = np.minimum(sizes, frame / 5)
        reach = sizes * np.array([(np.cos(each.heading), np.sin(each.heading)) for each in outer])
        tips = np.array([label.anchor for label in outer])
        for _ in range(3):  # A wider view makes the labels longer, in the data's units.
            canvas.make_room(self._ax, tips + reach * np.max(self._ax.dataLim.size / frame), 0)

    def avoid_points(self, xy: Array) -> None:
        self._points = np.r_[self._points, xy[:: len(xy) // _AVOIDED_POINTS + 1]]

    def avoid_lines(self, segments: Array) -> None:
        self._lines = np.r_[self._lines, segments]

    def draw(self, renderer: RendererBase) -> None:
        labels = [label for label in self._labels if label.text.axes is not None]
        if not labels:
            return
        labels.sort(key=lambda label: label.voice.turn)
        unit, box = self._ax.figure.dpi / 72, self._ax.bbox
        frame = canvas.size_in_points(self._ax)
        anchors = self._on_page(np.array([label.anchor for label in labels]))
        for label in labels:
            label.text.set_visible(True)
        sizes = np.array([label.text.get_window_extent(renderer).size for label in labels]) / unit
        view = np.r_[frame, anchors.ravel(), sizes.ravel()].round(2).tolist()
        if view != self._view:
            headings, reaches = np.array([(each.heading, each.voice.reach) for each in labels]).T
            self._view = view
            self._places = _place(anchors, sizes + _PADDING, headings, reaches, frame, self._ink())
        centres, ends = self._places
        is_placed = np.isfinite(centres[:, 0])
        to_data = self._ax.transData.inverted()
        for label, centre, is_shown in zip(labels, centres, is_placed, strict=True):
            spot = to_data.transform(centre * unit + box.p0) if is_shown else label.anchor
            label.text.set(position=tuple(spot), visible=bool(is_shown))
        is_far = is_placed & (np.hypot(*(ends - anchors).T) > NEAR + 1)
        leaders = np.stack([anchors, ends], axis=1)[is_far] * unit + box.p0
        self._leaders.set_segments([to_data.transform(leader) for leader in leaders])

    def _on_page(self, xy: Array) -> Array:
        pixels = self._ax.transData.transform(xy) - self._ax.bbox.p0
        return np.asarray(pixels * 72 / self._ax.figure.dpi)

    def _ink(self) -> Array:
        """Return the spots that a label had better not cover, each with its cost."""
        # In a crowd some points must be covered, and a label should not flee from them all.
        cost = _POINT_COST * min(1, 300 / max(len(self._points), 1))
        spots = [np.c_[self._on_page(self._points), np.full(len(self._points), cost)]]
        steps = 160
        for start, end in self._on_page(self._lines.reshape(-1, 2)).reshape(-1, 2, 2):
            cost = _LINE_COST * np.hypot(*(end - start)) / steps
            spots.append(np.c_[np.linspace(start, end, steps), np.full(steps, cost)])
        return np.concatenate(spots)


def draw_arrows(
    ax: Axes, labels: Labels, tips: Array, names: pd.Index, is_extra: bool = False
) -> None:
    """Draw arrows, dashed for supplementary columns."""
    colour, line = (canvas.SUPPLEMENTARY, _DASHES) if is_extra else (canvas.INK, "solid")
    placed = np.flatnonzero(np.isfinite(tips).all(axis=1))
    tips, names = tips[placed], names[placed]
    for tip in tips[tips.any(axis=1)]:
        arrow = FancyArrowPatch((0, 0), tuple(tip), arrowstyle=_ARROW, shrinkA=0, shrinkB=0)
        arrow.set(color=colour, linewidth=0.9, linestyle=line, zorder=3, in_layout=False)
        ax.add_artist(arrow)
    canvas.make_room(ax, np.r_[tips, np.zeros((1, 2))])
    labels.add(tips, names, _COLUMN, colour, outwards=True)
    labels.avoid_lines(np.stack([np.zeros_like(tips), tips], axis=1))


def arrow_scale(points: Array, tips: Array) -> float:
    """Return a round factor that takes the longest arrow to the edge of the cloud."""
    longest = np.nanmax(np.hypot(*tips.T), initial=0)
    radii = np.hypot(*points[:: len(points) // 50_000 + 1].T)
    reach = np.nanquantile(radii, 0.98)
    return float(f"{1.05 * reach / longest:.2g}") if longest > 0 and reach > 0 else 1.0


# Where to put labels so that none overlaps another or leaves the frame. Lengths are in points.


def _place(
    anchors: Array, sizes: Array, headings: Array, reaches: Array, frame: Array, ink: Array
) -> tuple[Array, Array]:
    """Give each label in turn its cheapest free place, then let each move once the rest are known.

    `headings` are the preferred angles, and `reaches` the furthest a label may go. `frame` is a
    width and height. The rows of `ink` are x, y and the cost of covering that spot.
    Return the labels' centres, NaN without room, and where lines from the anchors meet them.
    """
    angles = headings[:, None] + np.tile(_ANGLES, len(_GAPS))
    gaps, half = np.repeat(_GAPS, len(_ANGLES)), sizes[:, None] / 2
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    ends = anchors[:, None] + directions * gaps[:, None]
    # The box touches the end of the line: by a corner on a diagonal, else by a side.
    centres = ends + half * np.clip(1.6 * directions, -1, 1)
    low, high = centres - half, centres + half
    ink = np.r_[ink, np.c_[anchors, np.full(len(anchors), _COVERING_AN_ANCHOR)]]
    costs = gaps + _TURNING * (1 - np.cos(angles - headings[:, None]))
    costs += _covered(low, high, frame, ink)
    costs += _MISLEADING * _is_nearer_another(anchors, low, high, gaps)
    costs[(low < 0).any(axis=2) | (high > frame).any(axis=2) | (gaps > reaches[:, None])] = np.inf
    costs[((anchors < 0) | (anchors > frame)).any(axis=1)] = np.inf

    chosen = np.full(len(anchors), -1)
    for _ in range(_SWEEPS):
        before = chosen.copy()
        for i in range(len(anchors)):
            chosen[i] = -1
            others, free = np.flatnonzero(chosen >= 0), np.flatnonzero(np.isfinite(costs[i]))
            taken = others, chosen[others]
            overlaps = (low[i, free, None] < high[taken]) & (high[i, free, None] > low[taken])
            if not len(free := free[~(overlaps[..., 0] & overlaps[..., 1]).any(axis=1)]):
                continue
            mine = anchors[i], ends[i, free, None]
            theirs = anchors[others], ends[taken]
            crossings = (
                _cuts_box(*mine, low[taken], high[taken]).sum(axis=1)
                + _cuts_box(*theirs, low[i, free, None], high[i, free, None]).sum(axis=1)
                + _cuts_line(*mine, *theirs).sum(axis=1) / 2
            )
            chosen[i] = free[np.argmin(costs[i, free] + _CROSSING * crossings)]
        if (chosen == before).all():
            break
    taken = np.arange(len(anchors)), chosen
    return np.where(chosen[:, None] < 0, np.nan, centres[taken]), ends[taken]


def _is_nearer_another(anchors: Array, low: Array, high: Array, gaps: Array) -> Array:
    """Return which boxes would seem to name another anchor than their own."""
    is_nearer = np.zeros(low.shape[:2], bool)
    for i in range(len(anchors)):
        others = np.delete(anchors, i, axis=0)
        apart = np.maximum(np.maximum(low[i, :, None] - others, others - high[i, :, None]), 0)
        distances = np.hypot(apart[..., 0], apart[..., 1])
        is_nearer[i] = (distances < np.minimum(gaps, 2 * NEAR)[:, None]).any(axis=1)
    return is_nearer


def _covered(low: Array, high: Array, frame: Array, ink: Array) -> Array:
    """Return the cost of the ink under each box, from a summed-area table."""
    shape = np.maximum(np.ceil(frame / _CELL).astype(int), 1)
    extent = [(0, side * _CELL) for side in shape]
    cells = np.histogram2d(ink[:, 0], ink[:, 1], shape, extent, weights=ink[:, 2])[0]
    sums = np.pad(cells.cumsum(axis=0).cumsum(axis=1), ((1, 0), (1, 0)))
    (x0, y0), (x1, y1) = (
        np.moveaxis(np.clip(np.rint(corner / _CELL), 0, shape).astype(int), -1, 0)
        for corner in (low, high)
    )
    return np.asarray(sums[x1, y1] - sums[x0, y1] - sums[x1, y0] + sums[x0, y0])


def _cuts_box(start: Array, end: Array, low: Array, high: Array) -> Array:
    """Clip the line to the box's two slabs, and see if any is left (Liang and Barsky 1984)."""
    step = np.where(end == start, 1e-9, end - start)
    a, b = (low - start) / step, (high - start) / step
    enters, leaves = np.minimum(a, b), np.maximum(a, b)
    first = np.maximum(np.maximum(enters[..., 0], enters[..., 1]), 0)
    return np.asarray(first < np.minimum(np.minimum(leaves[..., 0], leaves[..., 1]), 1))


def _cuts_line(a: Array, b: Array, c: Array, d: Array) -> Array:
    return np.asarray((_side(a, b, c) * _side(a, b, d) < 0) & (_side(c, d, a) * _side(c, d, b) < 0))


def _side(start: Array, end: Array, point: Array) -> Array:
    u, v = end - start, point - start
    return np.asarray(u[..., 0] * v[..., 1] - u[..., 1] * v[..., 0])
