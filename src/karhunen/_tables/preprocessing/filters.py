"""Savitzky and Golay's (1964) filter, over wavelengths that may be uneven or have gaps."""

from collections.abc import Hashable, Sequence
from math import factorial

import numpy as np
from scipy import sparse

from karhunen._sources.arrays import Array, Matrix
from karhunen._tables.names import numbered_series

_ORDER = 2
_FEWEST_IN_A_SERIES = 5
_GAP = 2.5
"""A gap is so many times the steps on both sides of it, or a window of the usual steps."""


def uneven_positions(names: Sequence[Hashable] | None, window: int) -> Array | None:
    """Return the columns' runs and positions, as two rows; None for one run of even steps.

    A run is a series of numbered names without a gap, and its positions are in the series' usual
    steps. Any other column has no run, and no filter changes it.
    """
    series = [
        x
        for x in numbered_series(names or ())
        if len({*x.values()}) == len(x) >= _FEWEST_IN_A_SERIES
    ]
    if names is None or 2 * sum(map(len, series)) <= len(names):
        return None
    found, places, count = np.full((2, len(names)), np.nan), {x: j for j, x in enumerate(names)}, 0
    for own in series:
        columns = np.sort([places[name] for name in own])
        numbers = np.array([own[names[j]] for j in columns])
        runs = _runs(numbers, window)
        for run in runs:
            numbers[run] = _unrounded(numbers[run])
            found[0, columns[run]], count = count, count + 1
        usual = np.median(np.diff(np.sort(numbers))) * (np.sign(np.median(np.diff(numbers))) or 1)
        found[1, columns] = numbers / usual
    return None if count == 1 and np.allclose(np.diff(found[1]), 1) else found


def _runs(numbers: Array, window: int) -> list[Array]:
    order = np.argsort(numbers)
    steps = np.diff(numbers[order])
    beside = np.fmax(np.r_[np.nan, steps[:-1]], np.r_[steps[1:], np.nan])
    return np.split(
        order, np.flatnonzero((steps > _GAP * beside) | (steps > window * np.median(steps))) + 1
    )


def _unrounded(rising: Array) -> Array:
    """Return even steps, if these are such but for their last digit, as 400, 402, 403, 405 are."""
    even = np.linspace(rising[0], rising[-1], len(rising))
    digit = next(
        (
            x
            for x in 10.0 ** -np.arange(7)
            if np.allclose(rising, np.round(rising / x) * x, 0, x / 1e3)
        ),
        0,
    )
    is_rounded = len(rising) > 2 and np.abs(rising - even).max() <= min(
        digit, 0.7 * (even[1] - even[0])
    )
    return (
        even
        if is_rounded and np.ptp(np.diff(rising)) <= 1.01 * digit < 0.95 * (even[1] - even[0])
        else rising
    )


def filtered(derivative: int, rows: Array, window: float) -> Array:
    """Filter evenly spaced columns. Each end is read off the parabola through its window."""
    from scipy.signal import savgol_filter  # Slow to import, and seldom needed.

    return np.asarray(savgol_filter(rows, int(window), _ORDER, derivative, axis=1))


def filter_matrix(derivative: int, runs_and_positions: Array, window: int) -> Matrix:
    """Return what multiplies rows, to filter each run of columns by its positions."""
    runs, positions = runs_and_positions
    others = np.flatnonzero(np.isnan(runs))
    entries = [(np.ones(len(others)), others, others)]
    for number in range(int(np.nanmax(runs)) + 1):
        run = np.flatnonzero(runs == number)
        run = run[np.argsort(positions[run])]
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
