"""Where to put labels so that none overlaps another or leaves the frame. Lengths are in points."""

from dataclasses import dataclass

import numpy as np

from karhunen._sources.arrays import Array

NEAR = 4.0
"""From a point to the label beside it. A label further off needs a line."""
_GAPS = np.array([NEAR, 9, 16, 25, 36, 50, 68, 90])
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_CELL = 2.0
_SWEEPS = 3
# Costs, beside the 1 of moving a label one point further off.
_TURNING, _MISLEADING, _CROSSING, _COVERING_AN_ANCHOR = 11.0, 18.0, 30.0, 40.0


@dataclass(frozen=True)
class Places:
    centres: Array
    """NaN for a label that found no room."""
    ends: Array
    """Where a line from the anchor meets the label."""


def place(
    anchors: Array, sizes: Array, headings: Array, reaches: Array, frame: Array, ink: Array
) -> Places:
    """Give each label in turn its cheapest free place, then let each move once the rest are known.

    `headings` are the preferred angles, and `reaches` the furthest a label may go. `frame` is a
    width and height. The rows of `ink` are x, y and the cost of covering that spot.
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
    return Places(np.where(chosen[:, None] < 0, np.nan, centres[taken]), ends[taken])


def _is_nearer_another(anchors: Array, low: Array, high: Array, gaps: Array) -> Array:
    """Return which boxes would seem to name another anchor than their own."""
    found = np.zeros(low.shape[:2], bool)
    for i in range(len(anchors)):
        others = np.delete(anchors, i, axis=0)
        apart = np.maximum(np.maximum(low[i, :, None] - others, others - high[i, :, None]), 0)
        distances = np.hypot(apart[..., 0], apart[..., 1])
        found[i] = (distances < np.minimum(gaps, 2 * NEAR)[:, None]).any(axis=1)
    return found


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
