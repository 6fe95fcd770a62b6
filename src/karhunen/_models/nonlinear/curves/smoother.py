"""A cubic smoothing spline of given degrees of freedom, as a P-spline (Eilers and Marx 1996)."""

import numpy as np
from scipy import linalg, optimize, sparse

from karhunen._sources.arrays import Array

_FEWEST_KNOTS = 48
_LOG_PENALTIES = (-18.0, 30.0)


def knots_for(freedom: float) -> int:
    """Return enough intervals that the penalty, and not their number, sets the smoothness."""
    return max(_FEWEST_KNOTS, int(4 * freedom))


def _basis(places: Array, intervals: int, is_closed: bool) -> sparse.csr_array:
    """Return the cubic B-splines on equal intervals of [0, 1], at these places."""
    cell = np.minimum((places * intervals).astype(int), intervals - 1)
    t = places * intervals - cell
    s = 1 - t
    values = np.column_stack(
        [s * s * s, 4 - 3 * t * t * (1 + s), 4 - 3 * s * s * (1 + t), t * t * t]
    )
    size = intervals if is_closed else intervals + 3
    columns = (cell[:, None] + np.arange(4)) % size
    starts = np.arange(0, values.size + 1, 4)
    return sparse.csr_array((values.ravel() / 6, columns.ravel(), starts), (len(places), size))


def smoothed(
    places: Array, rows: Array, masses: Array, freedom: float, is_closed: bool, at: Array
) -> Array:
    """Smooth each column against places in [0, 1], and return its values `at` others."""
    intervals = knots_for(freedom)
    basis = _basis(places, intervals, is_closed)
    weighted = basis.T.multiply(masses).tocsr()
    gram, identity = (weighted @ basis).toarray(), np.eye(basis.shape[1])
    bends = np.diff(np.r_[identity, identity[:2]] if is_closed else identity, 2, axis=0)
    # Demmler and Reinsch's basis makes both matrices diagonal, so a penalty's trace is a sum.
    fidelity, modes = linalg.eigh(gram, gram + bends.T @ bends)
    roughness = np.sum((bends @ modes) ** 2, axis=0)
    fidelity = np.maximum(fidelity, 0)

    def excess(log_penalty: float) -> float:
        return float(np.sum(fidelity / (fidelity + np.exp(log_penalty) * roughness))) - freedom

    low, high = _LOG_PENALTIES
    if excess(low) > 0 > excess(high):
        log_penalty = optimize.brentq(excess, low, high)
    else:  # Too few distinct places for that freedom, or a straight line.
        log_penalty = low if excess(low) <= 0 else high
    gains = 1 / (fidelity + np.exp(log_penalty) * roughness)
    coefficients = (modes * gains) @ (modes.T @ (weighted @ rows))
    return np.asarray(_basis(at, intervals, is_closed) @ coefficients)
