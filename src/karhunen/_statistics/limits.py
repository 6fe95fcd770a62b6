"""Upper limits for Hotelling's T² and for the squared prediction error (SPE)."""

import numpy as np
from scipy import special

from karhunen._sources.arrays import Array


def t2_for_training_rows(n: float, k: int, alpha: float) -> float:
    """Tracy, Young and Mason (1992)."""
    if n <= k + 1:
        return np.inf
    return float((n - 1) ** 2 / n * special.betainccinv(k / 2, (n - k - 1) / 2, alpha))


def t2_about_known_mean(n: float, k: int, alpha: float) -> float:
    return float(k * (n - 1) / (n - k) * special.fdtri(k, n - k, 1 - alpha))


def t2_for_new_rows(n: float, k: int, alpha: float) -> float:
    return t2_about_known_mean(n, k, alpha) * (n + 1) / n


def scaled_chi_square(mean: float, variance: float, alpha: float) -> float:
    """The limit of the multiple of a chi-square that has these moments (Box 1954)."""
    if not (mean and variance):
        return mean
    return float(variance / (2 * mean) * special.chdtri(2 * mean**2 / variance, alpha))


def jackson_mudholkar(residual_eigenvalues: Array, alpha: float) -> float:
    """Jackson and Mudholkar's (1979) limit, which takes (SPE / θ₁) to the power h₀ as normal.

    As h₀ falls to zero and below, that fails. Pearson's (1959) shifted chi-square has the same
    three moments, and takes over.
    """
    size = float(residual_eigenvalues.sum())
    if not size:
        return 0.0
    theta2, theta3 = (float(np.sum((residual_eigenvalues / size) ** power)) for power in (2, 3))
    h0 = 1 - 2 * theta3 / (3 * theta2**2)
    if h0 < 1e-3:
        freedom = theta2**3 / theta3**2
        return size * float(1 + theta3 / theta2 * (special.chdtri(freedom, alpha) - freedom))
    normal = -special.ndtri(alpha)
    base = 1 + normal * h0 * np.sqrt(2 * theta2) + theta2 * h0 * (h0 - 1)
    return size * float(max(base, 0) ** (1 / h0))


def spe_among_outliers(spe: Array, variances: Array, alpha: float) -> float:
    """A limit that outliers cannot raise: ∛SPE is about normal (Wilson and Hilferty 1931).

    `variances` are the residual eigenvalues, whose shape gives the length of the tail.
    """
    roots = np.cbrt(spe)
    middle = np.median(roots)
    spread = (np.quantile(roots, 0.75) - middle) / special.ndtri(0.75)
    robust = float(middle - special.ndtri(alpha) * spread) ** 3
    typical = jackson_mudholkar(variances, 0.5)
    shaped = middle**3 * jackson_mudholkar(variances, alpha) / typical if typical else 0.0
    return max(robust, float(shaped))
