"""Rules that read the number of components off a whole spectrum, given largest first."""

import numpy as np
from scipy.special import gammaln

from karhunen._sources.arrays import Array


def minka_rank(eigenvalues: Array, n_rows: float) -> int:
    """Return the rank, from 1 to p - 1, of greatest evidence in Minka's (2000) approximation."""
    p = len(eigenvalues)
    rank = int(np.count_nonzero(eigenvalues))
    if rank < p or p == 1:  # Noise of variance zero has unbounded evidence.
        return max(rank, 1)
    values = eigenvalues / eigenvalues[0]
    k = np.arange(1, p)
    noise = np.cumsum(values[::-1])[::-1][1:] / (p - k)
    half = (p - k + 1) / 2
    prior = np.cumsum(gammaln(half) - half * np.log(np.pi) - np.log(2))
    likelihood = -n_rows / 2 * (np.cumsum(np.log(values[:-1])) + (p - k) * np.log(noise))
    free = p * k - k * (k + 1) / 2

    def log_sum(terms: Array) -> float:
        # A tie would make the approximation infinite; it is read as a gap at the rounding level.
        return float(np.log(np.maximum(terms, 1e-16 * values[-1])).sum())

    # The Hessian's determinant is a product over pairs i < j with i ≤ k, built up as k grows.
    gaps = np.cumsum([log_sum(values[i] - values[i + 1 :]) for i in range(p - 1)])
    inside = np.cumsum([log_sum(1 / values[j] - 1 / values[:j]) for j in range(p - 1)])
    outside = (p - k) * [log_sum(1 / noise[i] - 1 / values[: i + 1]) for i in range(p - 1)]
    hessian = gaps + inside + outside + free * np.log(n_rows)
    volume = (free + k) / 2 * np.log(2 * np.pi) - k / 2 * np.log(n_rows)
    return int(k[np.argmax(prior + likelihood + volume - hessian / 2)])


def gavish_donoho_factor(n_rows: float, n_columns: int) -> float:
    """Return Gavish and Donoho's (2014) threshold for unknown noise, in median singular values."""
    ratio = min(n_rows, n_columns) / max(n_rows, n_columns)
    return 0.56 * ratio**3 - 0.95 * ratio**2 + 1.82 * ratio + 1.43


def gavish_donoho_rank(eigenvalues: Array, n_rows: float, n_columns: int) -> int:
    """Count the singular values above Gavish and Donoho's threshold."""
    singular = np.sqrt(eigenvalues)
    return int(np.sum(singular > gavish_donoho_factor(n_rows, n_columns) * np.median(singular)))


def broken_stick(count: int) -> Array:
    """Return the expected shares of a stick broken at random into so many pieces."""
    return np.cumsum(1 / np.arange(count, 0, -1))[::-1] / count
