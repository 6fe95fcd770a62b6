"""Savitzky and Golay's (1964) filter, over wavelengths that may be uneven or have gaps."""

from collections.abc import Hashable, Sequence
from math import factorial

import numpy as np
from scipy import sparse

from karhunen._sources.arrays import Array, Matrix
from karhunen._tables.names import numbered_series

_ORDER = 2
_EVEN = 0.05
"""Steps that differ by no more than this share are alike, but for the rounding of their names."""
_GAP = 2.5
"""A gap is so many times the steps on both sides of it."""


def uneven_positions(names: Sequence[Hashable] | None) -> Array | None:
    """Return the numbers in the columns' names, in their usual steps, unless those are all even."""
    if names is None or len(series := numbered_series(names)) < max(len(names), 3):
        return None
    positions = np.array(list(series.values()))
    if not (steps := np.diff(np.sort(positions))).all():
        return None
    positions /= np.median(steps) * (np.sign(np.median(np.diff(positions))) or 1)
    return None if np.allclose(np.diff(positions), 1, 0, _EVEN) else positions


def filtered(derivative: int, rows: Array, window: float) -> Array:
    """Filter evenly spaced columns. Each end is read off the parabola through its window."""
    from scipy.signal import savgol_filter  # Slow to import, and seldom needed.

    return np.asarray(savgol_filter(rows, int(window), _ORDER, derivative, axis=1))


def filter_matrix(derivative: int, positions: Array, window: int) -> Matrix:
    """Return what multiplies rows, to filter them by their positions. A gap ends the windows."""
    order = np.argsort(positions)
    steps = np.diff(positions[order])
    beside = np.fmax(np.r_[np.nan, steps[:-1]], np.r_[steps[1:], np.nan])
    is_gap = (steps > _GAP * beside) | (steps > window * np.median(steps))
    entries = []
    for run in np.split(order, np.flatnonzero(is_gap) + 1):
        width = min(window, len(run))
        starts = np.clip(np.arange(len(run)) - width // 2, 0, len(run) - width)
        used = run[starts[:, None] + np.arange(width)]
        powers = (positions[used] - positions[run, None])[..., None] ** np.arange(
            min(_ORDER + 1, width)
        )
        if derivative < width:  # A lone point has no slope.
            weights = np.linalg.pinv(powers)[:, derivative] * factorial(derivative)
            entries.append((weights.ravel(), used.ravel(), run.repeat(width)))
    values, sources, targets = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, (sources, targets)), (len(positions),) * 2)
