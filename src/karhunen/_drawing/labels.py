"""Labels that find their places as the figure is drawn, so at any size, zoom or format."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.text import Text

from karhunen._drawing.canvas import make_room, size_in_points
from karhunen._drawing.placement import NEAR, place
from karhunen._drawing.style import INK, MUTED, SMALL, TINY
from karhunen._drawing.text import plain_names, width_in_letters
from karhunen._sources.arrays import Array

_PADDING = np.array([3.0, 2.0])
_AVOIDED_POINTS = 3000
_POINT_COST, _LINE_COST = 5.0, 1.2
"""Of covering one point, and one typographic point's length of a line."""


@dataclass(frozen=True)
class Voice:
    """How a kind of label looks, how far it may stray, and how early it picks its place."""

    size: float
    reach: float
    turn: int
    colour: str = INK
    weight: str = "normal"


COLUMN = Voice(SMALL, reach=90, turn=0)
CENTRE = Voice(SMALL + 1, reach=36, turn=1, weight="bold")
NOTABLE = Voice(SMALL, reach=50, turn=2)
ROW = Voice(TINY, reach=36, turn=3, colour=MUTED)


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
        self._leaders = LineCollection([], colors=MUTED, linewidths=0.5, alpha=0.7, zorder=3.6)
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
            text = self._ax.text(
                point[0],
                point[1],
                name,
                fontsize=voice.size,
                fontweight=voice.weight,
                color=colour or voice.colour,
                ha="center",
                va="center",
                zorder=5,
                in_layout=False,
                bbox={"boxstyle": "round,pad=0.1", "fc": "white", "lw": 0, "alpha": 0.65},
            )
            heading = np.arctan2(point[1], point[0]) if outwards else np.pi / 2
            self._labels.append(_Label(text, point, heading, voice))

    def make_room(self) -> None:
        """Once all is drawn, widen the view for the labels that lead outwards from the origin."""
        outer = [label for label in self._labels if label.voice is COLUMN]
        if not outer:
            return
        frame = 0.95 * size_in_points(self._ax)
        letters = np.array([width_in_letters(label.text.get_text()) for label in outer])
        sizes = np.minimum(np.c_[0.6 * letters + 1, np.full(len(outer), 2)] * SMALL, frame / 5)
        reach = sizes * np.array([(np.cos(each.heading), np.sin(each.heading)) for each in outer])
        tips = np.array([label.anchor for label in outer])
        for _ in range(3):  # A wider view makes the labels longer, in the data's units.
            make_room(self._ax, tips + reach * np.max(self._ax.dataLim.size / frame), 0)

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
        frame = size_in_points(self._ax)
        anchors = self._on_page(np.array([label.anchor for label in labels]))
        for label in labels:
            label.text.set_visible(True)
        sizes = np.array([label.text.get_window_extent(renderer).size for label in labels]) / unit
        view = np.r_[frame, anchors.ravel(), sizes.ravel()].round(2).tolist()
        if view != self._view:
            headings, reaches = np.array([(each.heading, each.voice.reach) for each in labels]).T
            self._view = view
            self._places = place(anchors, sizes + _PADDING, headings, reaches, frame, self._ink())
        is_placed = np.isfinite(self._places.centres[:, 0])
        to_data = self._ax.transData.inverted()
        for label, centre, is_shown in zip(labels, self._places.centres, is_placed, strict=True):
            spot = to_data.transform(centre * unit + box.p0) if is_shown else label.anchor
            label.text.set(position=tuple(spot), visible=bool(is_shown))
        is_far = is_placed & (np.hypot(*(self._places.ends - anchors).T) > NEAR + 1)
        leaders = np.stack([anchors, self._places.ends], axis=1)[is_far] * unit + box.p0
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
