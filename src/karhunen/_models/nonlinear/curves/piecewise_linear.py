"""Curves of straight segments and surfaces of flat triangles, and nearest points on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from karhunen._sources.arrays import Array, reciprocal
from karhunen._stored import stored

_FLAT_TRIANGLE = 1e-10
"""The squared sine below which a triangle counts as no more than its edges."""


def _segment_finder(starts: Array, ends: Array) -> Callable[[Array], tuple[Array, Array, Array]]:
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
        nearest = _segment_finder(self.nodes[:-1], self.nodes[1:])
        ticks = self.ticks
        lengths = np.diff(ticks)
        least, most = np.zeros(self.n_pieces), np.ones(self.n_pieces)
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
        piece, along = _cells_of(ticks, np.mod(places, ticks[-1]) if self.is_closed else places)
        return np.asarray(self.nodes[piece] + along[:, None] * np.diff(self.nodes, axis=0)[piece])

    def between(self, low: float, high: float) -> "Polyline":
        """Return the stretch of an open curve between two coordinates."""
        ticks, gap = self.ticks[1:-1], 1e-6 * (high - low)
        inner = ticks[(ticks > low + gap) & (ticks < high - gap)]
        return Polyline(self.points_at(np.r_[low, inner, high][:, None]), False)


def _cells_of(ticks: Array, places: Array) -> tuple[Array, Array]:
    """Return the interval of each place, and its share of the way: past 0 or 1 beyond the ends."""
    cell = np.clip(np.searchsorted(ticks, places, "right") - 1, 0, len(ticks) - 2)
    return cell, (places - ticks[cell]) * reciprocal(np.diff(ticks))[cell]


@stored("Surface")
@dataclass(frozen=True)
class Surface:
    """A grid of nodes as a continuous surface: each cell is two flat triangles."""

    nodes: Array
    """a x b x p."""
    ticks: tuple[Array, Array]
    """The coordinate of each line of the grid."""

    @property
    def n_pieces(self) -> int:
        return int(3 * self.nodes.shape[0] * self.nodes.shape[1])

    def locator(self) -> Callable[[Array], Array]:
        """Return the function that gives the coordinates of the nearest point."""
        nodes = self.nodes.reshape(-1, self.nodes.shape[2])
        places = np.stack(np.meshgrid(*self.ticks, indexing="ij"), axis=-1).reshape(-1, 2)
        at = np.arange(len(nodes)).reshape(self.nodes.shape[:2])
        near, down, across, far = at[:-1, :-1], at[1:, :-1], at[:-1, 1:], at[1:, 1:]
        starts = np.concatenate([at[:-1], at[:, :-1], down], axis=None)
        ends = np.concatenate([at[1:], at[:, 1:], across], axis=None)
        corners = np.array([[near, far], [down, across], [across, down]]).reshape(3, -1)
        on_edge = _segment_finder(nodes[starts], nodes[ends])
        on_face = _triangle_finder(*nodes[corners])

        def locate(rows: Array) -> Array:
            edge, along, to_edge = on_edge(rows)
            start, end = places[starts[edge]], places[ends[edge]]
            face, s, t, to_face = on_face(rows)
            a, b, c = places[corners[:, face]]
            inside = a + s[:, None] * (b - a) + t[:, None] * (c - a)
            beside = start + np.clip(along, 0, 1)[:, None] * (end - start)
            return np.asarray(np.where((to_face <= to_edge)[:, None], inside, beside))

        return locate

    def points_at(self, coordinates: Array) -> Array:
        (i, s), (j, t) = map(_cells_of, self.ticks, coordinates.T)
        nodes, s, t = self.nodes, s[:, None], t[:, None]
        down, across = nodes[i + 1, j], nodes[i, j + 1]
        lower = nodes[i, j] * (1 - s - t) + down * s + across * t
        upper = nodes[i + 1, j + 1] * (s + t - 1) + down * (1 - t) + across * (1 - s)
        return np.asarray(np.where(s + t <= 1, lower, upper))


Shape = Polyline | Surface


def _triangle_finder(
    a: Array, b: Array, c: Array
) -> Callable[[Array], tuple[Array, Array, Array, Array]]:
    """Return the function that gives rows the nearest triangle that they lie directly over.

    It also gives their shares of the sides from a to b and to c, and the squared distance less
    |row|², which is infinite if there is no such triangle.
    """
    u, v = b - a, c - a
    uu, uv, vv = (np.einsum("ij,ij->i", *pair) for pair in ((u, u), (u, v), (v, v)))
    areas = uu * vv - uv**2
    inverse = reciprocal(areas * (areas > _FLAT_TRIANGLE * uu * vv))
    au, av, aa = (np.einsum("ij,ij->i", a, each) for each in (u, v, a))
    aa[inverse == 0] = np.inf
    ss, st, tt, doubled = vv * inverse, uv * inverse, uu * inverse, -2 * a.T

    def nearest(rows: Array) -> tuple[Array, Array, Array, Array]:
        on_u, on_v = rows @ u.T - au, rows @ v.T - av
        s, t = on_u * ss - on_v * st, on_v * tt - on_u * st
        distances = rows @ doubled + aa - s * on_u - t * on_v
        distances[(s < 0) | (t < 0) | (s + t > 1)] = np.inf
        best = np.arange(len(rows)), distances.argmin(axis=1)
        return best[1], s[best], t[best], distances[best]

    return nearest


def skirted_surface(nodes: Array, rows: Array, owners: Array) -> Surface:
    """Return a grid's surface, continued straight on as far as rows overhang each side.

    Nodes settle at the middle of their rows, so the outermost rows always lie beyond the grid.
    """
    shape = np.array(nodes.shape[:2])
    at = np.array(np.unravel_index(owners, nodes.shape[:2])).T
    is_outer = ((at == 0) | (at == shape - 1)).any(axis=1)
    (i, j), at = at[is_outer].T, at[is_outer]
    duals = np.linalg.pinv(np.stack(list(np.gradient(nodes, axis=(0, 1))), axis=-1), rcond=1e-6)
    reach = at + np.einsum("nap,np->na", duals[i, j], rows[is_outer] - nodes[i, j])
    before = np.clip(-reach.min(axis=0, initial=0), 0.5, shape)
    after = np.clip(reach.max(axis=0, initial=0) - (shape - 1), 0.5, shape)
    ticks = []
    for axis in (0, 1):
        steps = np.linalg.norm(np.diff(nodes, axis=axis), axis=2).mean(axis=1 - axis)
        ticks.append(_extend(np.r_[0, np.cumsum(steps)], before[axis], after[axis]))
    nodes = _extend(nodes, before[0], after[0])
    nodes = _extend(nodes.swapaxes(0, 1), before[1], after[1]).swapaxes(0, 1)
    return Surface(np.ascontiguousarray(nodes), (ticks[0], ticks[1]))


def _extend(line: Array, before: float, after: float) -> Array:
    first, last = line[0] + before * (line[0] - line[1]), line[-1] + after * (line[-1] - line[-2])
    return np.concatenate([[first], line, [last]])
