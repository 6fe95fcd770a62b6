"""Labels that find their places as the figure is drawn, so at any size, zoom or format."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text

from karhunen._drawing import canvas
from karhunen._drawing.fonts import WHOLE, fitted_names, plain_names, width_of
from karhunen._messages import plural, question_of
from karhunen._sources.arrays import Array
from karhunen._tables.names import as_names

_PADDING = np.array([3.0, 2.0])
_AVOIDED_POINTS = 3000
_POINT_COST, _LINE_COST = 120.0, 1.2
"""Of covering one point, and one typographic point's length of a line."""
_MARKER = 1.5
"""How far a point keeps a label off, beyond the label's own padding."""
_DASHES = (0, (4, 2))
_ARROW = "-|>,head_length=5,head_width=1.8"
_BACKING = {"boxstyle": "round,pad=0.1", "fc": "white", "lw": 0, "alpha": 0.65}
NEAR = 4.0
"""From a point to the label beside it. A label further off needs a line."""
_GAPS = np.array([NEAR, 9, 16, 25, 36, 50, 68, 90, 115])
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CELL = 1.0
_SWEEPS = 3
# Costs, beside the 1 of moving a label one point further off.
_TURNING, _MISLEADING, _CROSSING = 11.0, 18.0, 30.0
_LINE_LETTERS, _MOST_LINES = 13.0, 3
"""The width of a label's line, in units of the type size."""
_CROWDED, _MOST_NUMBERED = 0.1, 30
"""Long names that would cover such a share of the axes are numbered, and listed below."""
_FEW_MARKS = 8
"""So few points or names are no crowd."""


@dataclass(frozen=True)
class Voice:
    """How a kind of label looks, how far it may stray, and how early it picks its place."""

    size: float
    reach: float
    turn: int
    colour: str = canvas.INK
    weight: str = "normal"
    insists: bool = False
    """Whether it may cover points when it has no other place. Any other is then left out."""

    def insisting(self) -> "Voice":
        return replace(self, insists=True, reach=_GAPS[-1])


_COLUMN = Voice(canvas.SMALL, reach=115, turn=0, insists=True)
CENTRE = Voice(canvas.SMALL + 1, reach=68, turn=1, weight="bold")
"""For groups, whose names the legend has too."""
NOTABLE = Voice(canvas.SMALL, reach=90, turn=3)
ROW = Voice(canvas.TINY, reach=50, turn=4, colour=canvas.MUTED)


@dataclass(eq=False)
class _Label:
    text: Text
    anchor: Array
    heading: float
    voice: Voice

    @property
    def size(self) -> Array:
        """About the points that it takes across and up."""
        words, size = self.text.get_text(), self.voice.size
        return np.array([width_of(words, size), 1.15 * size * (words.count("\n") + 1)])


class Labels(canvas.Names):
    """The labels of one axes. A label with no room is hidden until there is some.

    `choices` are a figure's arguments that may name rows or columns, whose labels then insist.
    """

    zorder = 3.5

    def __init__(self, ax: Axes, *choices: Any) -> None:
        super().__init__()
        self._ax, self._view = ax, [0.0]
        self._labels: list[_Label] = []
        self._asked = {str(x) for c in choices if not isinstance(c, Integral) for x in as_names(c)}
        self._unlisted, self._is_settled = 0, False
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
        """Name points, the weightiest first: above them, or `outwards` from the origin."""
        names = list(names)
        if canvas.is_narrow(self._ax):
            voice = replace(voice, size=max(voice.size - 1, canvas.TINY))
        for point, name, words in zip(xy, names, plain_names(names, 3 * WHOLE), strict=True):
            if not np.isfinite(point).all():
                continue
            text = self._ax.text(point[0], point[1], words, ha="center", va="center", zorder=5)
            text.set(fontsize=voice.size, fontweight=voice.weight, color=colour or voice.colour)
            text.set(in_layout=False, bbox=_BACKING, linespacing=1.05)
            heading = np.arctan2(point[1], point[0]) if outwards else np.pi / 2
            own = voice.insisting() if str(name) in self._asked else voice
            self._labels.append(_Label(text, point, heading, own))

    def avoid_points(self, xy: Array) -> None:
        self._points = np.r_[self._points, xy[:: len(xy) // _AVOIDED_POINTS + 1]]

    def avoid_lines(self, segments: Array) -> None:
        self._lines = np.r_[self._lines, segments]

    def arrange(self) -> list[str]:
        self._labels.sort(key=lambda label: label.voice.turn)
        long = [x for x in self._labels if is_long(x.text.get_text())]
        area, key = sum(label.size.prod() for label in long), []
        share = _CROWDED * (2 if len(self._points) + len(self._lines) <= _FEW_MARKS else 1)
        is_full = area > share * canvas.size_in_points(self._ax).prod()
        width, most = _LINE_LETTERS, _MOST_LINES
        if is_full and not canvas.is_ours(self._ax):  # The user's figure cannot grow for a key.
            width, most = 1.5 * _LINE_LETTERS, 1
        elif is_full:
            key = self._number([label for label in self._labels if label.voice.turn != CENTRE.turn])
        words = [label.text.get_text() for label in self._labels]
        for label, lines in zip(self._labels, fitted_names(words, width, 1, most), strict=True):
            label.text.set_text(lines)
        self._make_room()
        return key

    def _number(self, labels: list[_Label]) -> list[str]:
        """Put numbers for long names, or for the questions of answers. Return the key to them."""
        numbers: dict[str, str] = {}
        for label in labels:
            name = question_of(words := label.text.get_text())
            if width_of(name, 1) <= _LINE_LETTERS / (1 if name == words else 2):
                continue
            if name not in numbers and len(numbers) >= _MOST_NUMBERED and not label.voice.insists:
                self._labels.remove(label)
                label.text.remove()
                self._unlisted += 1
                continue
            number = numbers.setdefault(name, f"[{len(numbers) + 1}]")
            label.text.set_text(number + words[len(name) :])
            if name == words:  # It is in the key, and takes little room.
                label.voice = label.voice.insisting()
        room = canvas.page_in_points(self._ax)[0] - 6 * canvas.TINY
        names = fitted_names(numbers, room, canvas.TINY)
        indented = (name.replace("\n", "\n      ") for name in names)
        return [f"{n} {name}" for n, name in zip(numbers.values(), indented, strict=True)]

    def _make_room(self) -> None:
        """Widen the view for the labels of arrows, which lead outwards from the origin."""
        if not (outer := [label for label in self._labels if label.voice.turn == _COLUMN.turn]):
            return
        frame = 0.95 * canvas.size_in_points(self._ax)
        sizes = np.minimum(np.array([label.size for label in outer]) + 2 * canvas.SMALL, frame / 5)
        reach = sizes * np.array([(np.cos(each.heading), np.sin(each.heading)) for each in outer])
        tips = np.array([label.anchor for label in outer])
        for _ in range(3):  # A wider view makes the labels longer, in the data's units.
            canvas.make_room(self._ax, tips + reach * np.max(self._ax.dataLim.size / frame), 0)

    def is_crowded(self) -> bool:
        return bool(self._unlisted) or sum(not x.voice.insists for x in self._labels) > _FEW_MARKS

    def settle(self) -> str:
        self._put_in_place(None)
        self._is_settled = True
        own = [x.text.get_visible() for x in self._labels if x.voice.turn != CENTRE.turn]
        if not (lost := own.count(False) + self._unlisted):
            return ""
        names, verb = plural(len(own) + self._unlisted, "name"), "are" if lost > 1 else "is"
        return f"For want of free room, {lost:,} of the {names} {verb} left out."

    def draw(self, renderer: RendererBase) -> None:
        if not self._is_settled:
            self._put_in_place(renderer)

    def _put_in_place(self, renderer: RendererBase | None) -> None:
        labels = [label for label in self._labels if label.text.axes is not None]
        if not labels:
            return
        unit, box = self._ax.figure.dpi / 72, self._ax.bbox
        frame = canvas.size_in_points(self._ax)
        anchors = self._on_page(np.array([label.anchor for label in labels]))
        for label in labels:
            label.text.set_visible(True)
        sizes = np.array([label.text.get_window_extent(renderer).size for label in labels]) / unit
        view = np.r_[frame, anchors.ravel(), sizes.ravel()].round(2).tolist()
        if view != self._view:
            points = self._on_page(self._points)
            self._view = view
            self._places = _place(labels, anchors, sizes + _PADDING, frame, points, self._ink())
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
        """Return spots along the lines that a label had better not cover, each with its cost."""
        spots, steps = [np.empty((0, 3))], 160
        for start, end in self._on_page(self._lines.reshape(-1, 2)).reshape(-1, 2, 2):
            cost = _LINE_COST * np.hypot(*(end - start)) / steps
            spots.append(np.c_[np.linspace(start, end, steps), np.full(steps, cost)])
        return np.concatenate(spots)


def is_long(name: str) -> bool:
    """Whether a name would need more than one line of a label."""
    return width_of(name, 1) > _LINE_LETTERS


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
    labels: list[_Label], anchors: Array, sizes: Array, frame: Array, points: Array, ink: Array
) -> tuple[Array, Array]:
    """Give each label in turn its cheapest free place, then let each move once the rest are known.

    `frame` is a width and height. The rows of `ink` are x, y and the cost of covering that spot.
    Return the labels' centres, NaN without room, and where lines from the anchors meet them.
    """
    headings, reaches = np.array([(each.heading, each.voice.reach) for each in labels]).T
    insists = np.array([each.voice.insists for each in labels])
    angles = headings[:, None] + np.tile(_ANGLES, len(_GAPS))
    gaps, half = np.repeat(_GAPS, len(_ANGLES)), sizes[:, None] / 2
    directions = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    ends = anchors[:, None] + directions * gaps[:, None]
    # The box touches the end of the line: by a corner on a diagonal, else by a side.
    centres = ends + half * np.clip(1.6 * directions, -1, 1)
    low, high = centres - half, centres + half
    text_low, text_high = low + _PADDING / 2, high - _PADDING / 2
    marks = np.r_[points, anchors]
    hidden = _covered(low - _MARKER, high + _MARKER, frame, np.c_[marks, np.ones(len(marks))])
    costs = gaps + _TURNING * (1 - np.cos(angles - headings[:, None]))
    # In a density some rows must be covered, and a label should not flee from them all.
    costs += _covered(low, high, frame, ink) + hidden * _POINT_COST * min(1, 300 / len(marks)) ** 2
    costs[(hidden > 0) & ~insists[:, None]] = np.inf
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
            cuts = _cuts_box(*mine, text_low[taken], text_high[taken]).sum(axis=1)
            cuts += _cuts_box(*theirs, text_low[i, free, None], text_high[i, free, None]).sum(
                axis=1
            )
            crossings = 3 * cuts + _cuts_line(*mine, *theirs).sum(axis=1) / 2
            if not insists[i]:  # A line through another label would seem to end there.
                crossings[cuts > 0] = np.inf
            if np.isfinite(totals := costs[i, free] + _CROSSING * crossings).any():
                chosen[i] = free[np.argmin(totals)]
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
    ink = ink[((ink[:, :2] >= 0) & (ink[:, :2] < frame)).all(axis=1)]
    places = (ink[:, :2] / _CELL).astype(int) @ [shape[1], 1]
    cells = np.bincount(places, ink[:, 2], shape.prod()).reshape(shape)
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
