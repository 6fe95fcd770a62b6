"""Straight segments: the nearest point on any of them, and a curve made of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from karhunen._sources.arrays import Array, reciprocal
from karhunen._stored import stored


def segment_finder(starts: Array, ends: Array) -> Callable[[Array], tuple[Array, Array, Array]]:
    """Return the function that gives rows their nearest segments.

    It also gives the share of the way along its line, and the squared distance less |row|².
    """
    steps = ends - starts
    squares = np.einsum("ij,ij->i", steps, steps)
    duals = steps * reciprocal(squares)[:, None]
    offsets, sizes = np.einsum("ij,ij->i", starts, duals), np.einsum("ij,ij->i", starts, starts)
    doubled = -2 * starts.T

    def nearest(rows: Array) -> tuple[Array, Array, Array]:
        along = rows @ duals.T
        along -= offsets
        within = np.clip(along, 0, 1)
        # |x - a - td|² = |x - a|² + t (t - 2s) |d|², where s is the best t on the whole line.
        distances = within - along
        distances -= along
        distances *= within
        distances *= squares
        distances += sizes
        distances += rows @ doubled
        best = np.arange(len(rows)), distances.argmin(axis=1)
        return best[1], along[best], distances[best]

    return nearest


@stored("Polyline")
@dataclass(frozen=True)
class Polyline:
    """A curve whose coordinate is arc length. An open one goes straight on past its ends."""

    nodes: Array
    """If the curve is closed, the last is the first again."""
    is_closed: bool
    first: float = 0.0
    """The coordinate of the first node."""

    @property
    def ticks(self) -> Array:
        lengths = np.linalg.norm(np.diff(self.nodes, axis=0), axis=1)
        return np.asarray(self.first + np.r_[0, np.cumsum(lengths)])

    @property
    def n_pieces(self) -> int:
        return len(self.nodes) - 1

    def locator(self) -> Callable[[Array], Array]:
        """Return the function that gives the coordinate of the nearest point, as one column."""
        ticks, nearest = self.ticks, segment_finder(self.nodes[:-1], self.nodes[1:])
        lengths, (least, most) = np.diff(ticks), np.outer([0.0, 1], np.ones(self.n_pieces))
        if not self.is_closed:
            # Only a row whose nearest point is an end goes past it, so that an extension which
            # cuts across the curve takes no rows from it.
            least[0], most[-1] = -np.inf, np.inf

        def locate(rows: Array) -> Array:
            piece, along, _ = nearest(rows)
            places = ticks[piece] + np.clip(along, least[piece], most[piece]) * lengths[piece]
            return np.asarray(np.mod(places, ticks[-1]) if self.is_closed else places)[:, None]

        return locate

    def points_at(self, coordinates: Array) -> Array:
        ticks, places = self.ticks, coordinates[:, 0]
        piece, along = cells_of(ticks, np.mod(places, ticks[-1]) if self.is_closed else places)
        return np.asarray(self.nodes[piece] + along[:, None] * np.diff(self.nodes, axis=0)[piece])

    def between(self, low: float, high: float) -> "Polyline":
        """Return the stretch of an open curve between two coordinates."""
        ticks, gap = self.ticks[1:-1], 1e-6 * (high - low)
        inner = ticks[(ticks > low + gap) & (ticks < high - gap)]
        return Polyline(self.points_at(np.r_[low, inner, high][:, None]), False)


def cells_of(ticks: Array, places: Array) -> tuple[Array, Array]:
    """Return the interval of each place, and its share of the way: past 0 or 1 beyond the ends."""
    cell = np.clip(np.searchsorted(ticks, places, "right") - 1, 0, len(ticks) - 2)
    return cell, (places - ticks[cell]) * reciprocal(np.diff(ticks))[cell]
