"""The mean and covariance of rows that have blank cells."""

import numpy as np

from karhunen._linalg.basics.iteration import Outcome, fixed_point
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.threads import runs

_GATHERED_ENTRIES = 2**18
_TOLERANCE = 1e-9
_MAX_ITERATIONS = 500
_LEAST_EIGENVALUE = 1e-9


def conditional(
    centred: Array, blank: Array, precision: Array, weights: Array | None = None
) -> tuple[Array, Array]:
    """Return the rows with each blank at its mean given the rest of its row.

    With `weights`, the second result is the weighted sum of the blanks' covariances. For the
    blanks m of a row and the precision K, they are -Kₘₘ⁻¹ Kₘₒ xₒ and Kₘₘ⁻¹.
    """
    filled, p = np.where(blank, 0, centred), len(precision)
    counts, doubt = np.count_nonzero(blank, axis=1), np.zeros(0 if weights is None else p * p)
    for count in np.unique(counts[counts > 0]):
        alike = np.flatnonzero(counts == count)
        for run in runs(len(alike), max(1, _GATHERED_ENTRIES // max(count * count, p))):
            rows = alike[run]
            columns = np.nonzero(blank[rows])[1].reshape(-1, count)
            pairs = columns[:, :, None] * p + columns[:, None, :]
            covariances = np.linalg.inv(precision.take(pairs))
            pulls = np.take_along_axis(filled[rows] @ precision, columns, axis=1)
            filled[rows[:, None], columns] = -(covariances @ pulls[:, :, None])[..., 0]
            if weights is not None:
                parts = covariances * weights[rows, None, None]
                doubt += np.bincount(pairs.ravel(), parts.ravel(), p * p)
    return filled, doubt.reshape(-1, p)


def normal_em(standard: Array, blank: Array, weights: Array, prior: float = 0) -> Outcome[None]:
    """Maximum likelihood (Dempster, Laird and Rubin 1977). The point is the mean over the matrix.

    The columns have unit variance, and are zero in the blanks. `prior` adds so many imagined rows
    in which they are unrelated (Schafer 1997).
    """
    pull = prior / (weights.sum() + prior)
    shares, is_short = weights / weights.sum(), blank.any(axis=1)
    whole, short, blank = standard[~is_short], standard[is_short], blank[is_short]
    sums, products = shares[~is_short] @ whole, (whole.T * shares[~is_short]) @ whole
    shares = shares[is_short]

    def step(point: Array) -> tuple[Array, None]:
        values, vectors = np.linalg.eigh(point[1:])
        # An extrapolated matrix may be indefinite, and that of dependent columns is singular.
        precision = (vectors / np.maximum(np.abs(values), _LEAST_EIGENVALUE)) @ vectors.T
        filled, doubt = conditional(short - point[0], blank, precision, shares)
        filled += point[0]
        mean = sums + shares @ filled
        covariance = products + (filled.T * shares) @ filled + doubt - np.outer(mean, mean)
        covariance += pull * (np.eye(len(mean)) - covariance)
        return np.vstack([mean, (covariance + covariance.T) / 2]), None

    start = np.vstack([np.zeros(len(sums)), np.eye(len(sums))])
    return fixed_point(step, start, _TOLERANCE, _MAX_ITERATIONS, history=5)


def pairwise(standard: Array, blank: Array, weights: Array) -> Array:
    """Return each pair's correlation over the rows that have both. The blanks are zero."""
    counted = ~blank * weights[:, None]
    inverse = reciprocal(counted.T @ ~blank)
    sums = standard.T @ counted
    squares = (standard * standard).T @ counted - sums * sums * inverse
    products = (standard.T * weights) @ standard - sums * sums.T * inverse
    return np.asarray(products * reciprocal(np.sqrt(np.maximum(squares * squares.T, 0))))
