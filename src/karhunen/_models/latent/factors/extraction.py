"""Common factors of a correlation matrix.

Given the uniquenesses, the best loadings are eigenvectors, so only the uniquenesses are searched
for (Jöreskog 1967).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize

from karhunen._linalg.basics.iteration import fixed_point
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._sources.arrays import Array
from karhunen._sources.threads import blas_for

METHODS = ("ml", "principal_axis", "minres")
TOLERANCE = 1e-6
_FLOOR = 0.005
"""The least uniqueness, as in R's factanal."""
_RESTARTS = 4
_RESTARTED_COLUMNS = 50
_Criterion = Callable[[Array], tuple[float, Array, Array]]
"""From a point to the loss, its gradient and the loadings."""


@dataclass(frozen=True)
class Extraction:
    loadings: Array
    uniquenesses: Array
    is_heywood: Array
    """Which uniquenesses would have gone below their floor."""
    iterations: int
    error: float
    """The root mean square of the gradient that is left."""


def most_factors(p: int) -> int:
    """Return the most factors that have no more parameters than there are correlations."""
    return int((2 * p + 1 - np.sqrt(8 * p + 1)) / 2 + 1e-9)


def extract(
    correlation: Array, unexplained: Array | None, count: int, method: str, limit: int
) -> Extraction:
    """Return so many unrotated factors, by one of the `METHODS`.

    `unexplained` is one minus each squared multiple correlation; None if they do not exist.
    """
    p = len(correlation)
    # No uniqueness exceeds `unexplained`, so precise measurements need a lower floor.
    floor = np.full(p, _FLOOR) if unexplained is None else np.minimum(_FLOOR, unexplained / 4)
    if unexplained is None:
        unexplained = 1 - np.abs(correlation - np.eye(p)).max(axis=1)
    is_ml = method == "ml"
    criterion = partial(_likelihood if is_ml else _squares, correlation, count)
    first = np.maximum(unexplained * (1 - count / (2 * p) if is_ml else 1), floor)
    rng = np.random.default_rng(0)
    others = rng.uniform(0.05, 1, (_RESTARTS * (is_ml and p <= _RESTARTED_COLUMNS), p))
    to_point: Callable[[Array], Array] = np.log if is_ml else np.asarray
    low, high, point, used = to_point(floor), to_point(np.ones(p)), to_point(first), 0

    def step(point: Array) -> tuple[Array, Array]:
        """For least squares this is principal axis factoring: communalities onto the diagonal."""
        point = np.clip(point, low, high)
        _, gradient, loadings = criterion(point)
        return np.clip(point - gradient, low, high), loadings

    with blas_for(p * p):
        if method != "principal_axis":
            starts = [point, *map(to_point, np.maximum(others * unexplained, floor))]
            point, used = _lowest(criterion, starts, optimize.Bounds(low, high), limit)
        # A line search stalls at the root of the loss's rounding; the gradient alone goes further.
        steps = limit if method == "principal_axis" else min(limit - used, 30)
        outcome = fixed_point(step, point, 1e-10, steps, history=8)
    uniquenesses = np.exp(outcome.point) if is_ml else outcome.point
    is_heywood = uniquenesses <= floor * (1 + 1e-4)
    iterations = used + outcome.iterations
    return Extraction(outcome.result, uniquenesses, is_heywood, iterations, outcome.change)


def _lowest(
    criterion: _Criterion, starts: list[Array], bounds: optimize.Bounds, limit: int
) -> tuple[Array, int]:
    """Return the lowest of the local minima, and its iterations. The first start wins a tie."""
    options = {"gtol": 1e-8, "ftol": 1e-15, "maxiter": limit, "maxcor": 20, "maxls": 10}
    search = partial(optimize.minimize, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    minima = [search(lambda point: criterion(point)[:2], start) for start in starts]
    lowest = min(each.fun for each in minima)
    return next((each.x, each.nit) for each in minima if each.fun <= lowest + 1e-7)


def _likelihood(correlation: Array, count: int, logs: Array) -> tuple[float, Array, Array]:
    """log |Σ| + tr(R Σ⁻¹), by the logarithms of the uniquenesses."""
    roots = np.exp(logs / 2)
    spectrum = eigenpairs(correlation / roots / roots[:, None], count)
    excess = np.maximum(spectrum.values - 1, 0)
    scaled, inverse = spectrum.vectors.T * np.sqrt(excess), np.exp(-logs)
    loss = np.sum(logs + inverse) + np.sum(np.log1p(excess) - excess)
    return float(loss), np.sum(scaled**2, axis=1) + 1 - inverse, scaled * roots[:, None]


def _squares(correlation: Array, count: int, uniquenesses: Array) -> tuple[float, Array, Array]:
    """Half the sum of the squared residual correlations."""
    p = len(correlation)
    # Adding one to the eigenvalues keeps them positive.
    spectrum = eigenpairs(correlation + np.diag(1 - uniquenesses), count)
    loadings = spectrum.vectors.T * np.sqrt(np.maximum(spectrum.values - 1, 0))
    residuals = correlation - loadings @ loadings.T
    residuals[np.diag_indices(p)] -= uniquenesses
    return float(np.vdot(residuals, residuals)) / 2, -residuals.diagonal(), loadings
