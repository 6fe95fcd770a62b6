"""How far rows stand out, by medians: of columns, and of projections (Stahel 1981; Donoho 1982)."""

import numpy as np
from scipy import special

from karhunen._linalg.basics.settings import Scale, divisors
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.threads import runs

MAD_TO_SD = 1 / special.ndtri(0.75)
DIRECTIONS = 250
_SAMPLED_ROWS = 4000
"""Medians of projections are taken over at most so many rows. Every row is then judged by them."""
_TILE_ROWS = 1024
_FARTHEST = 1e50
"""In robust standard deviations. Squares of this, and their ratios, stay in range."""


def standardised(values: Array, by_column: Scale) -> tuple[Array, Array, Array]:
    """Return the rows in robust units, the columns' medians, and the units. Blanks stay blank.

    The unit is the median absolute deviation; where most cells of a column tie, that of the rest.
    Unless `by_column`, all columns share the largest. Pareto scaling takes its root.
    """
    median = np.nanmedian if np.isnan(values).any() else np.median
    centre = median(values, axis=0)
    centred = values - centre
    units = MAD_TO_SD * median(np.abs(centred), axis=0)
    if by_column or not units.any():
        for column in np.flatnonzero(units == 0):
            sizes = np.abs(centred[:, column])
            units[column] = np.median(sizes[sizes > 0]) if (sizes > 0).any() else 0
    units = divisors(units, by_column) if by_column else np.full(len(units), units.max() or 1)
    with np.errstate(over="ignore"):
        centred /= units
    return np.clip(centred, -_FARTHEST, _FARTHEST, out=centred), centre, units


def outlyingness(rows: Array, directions: Array, share: float, rng: np.random.Generator) -> Array:
    """Return each row's greatest distance from the median, in MADs, along any of the directions.

    `share` of the rows are known to be regular, so a tie among fewer is not an exact fit.
    """
    directions = directions * reciprocal(np.linalg.norm(directions, axis=1))[:, None]
    sample = rows
    if len(rows) > _SAMPLED_ROWS:
        sample = rows[rng.choice(len(rows), _SAMPLED_ROWS, replace=False)]
    projected = np.sort(directions @ sample.T)
    centres = projected[:, (len(sample) - 1) // 2 : len(sample) // 2 + 1].mean(axis=1)
    deviations = np.sort(np.abs(projected - centres[:, None]))
    widest = deviations[:, round(share * len(sample)) - 1]
    spreads = np.maximum(deviations[:, len(sample) // 2], 0.1 * widest)
    spreads = np.maximum(spreads, 1e-10 * (spreads.max() or 1))
    weights, offsets = directions.T / spreads, centres / spreads
    parts = runs(len(rows), _TILE_ROWS)
    return np.concatenate([np.abs(rows[part] @ weights - offsets).max(axis=1) for part in parts])


def through_pairs(rows: Array, rng: np.random.Generator) -> Array:
    """Return directions that each join two rows: all there are, if they are few."""
    n = len(rows)
    if n * (n - 1) <= 2 * DIRECTIONS:
        first, second = np.triu_indices(n, 1)
    else:
        first = rng.integers(n, size=DIRECTIONS)
        second = (first + rng.integers(1, n, DIRECTIONS)) % n
    return np.asarray(rows[first] - rows[second])


def smallest(values: Array, count: int) -> Array:
    """Return a mask of so many smallest values, and of any that tie with them."""
    return np.asarray(values <= np.partition(values, count - 1)[count - 1] * (1 + 1e-9))
