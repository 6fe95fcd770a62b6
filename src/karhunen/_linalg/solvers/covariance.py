"""Eigenvectors of the p x p scatter matrix."""

from dataclasses import replace

import numpy as np

from karhunen._linalg.basics.eigen import eigenpairs
from karhunen._linalg.basics.spectrum import Request, Spectrum, product_error
from karhunen._linalg.solvers.operator import Operator
from karhunen._linalg.summaries.moments import Moments
from karhunen._sources.arrays import Array, epsilon


def covariance_eigh(operator: Operator, request: Request) -> Spectrum:
    """Solve from the moments alone. Squaring costs the eigenvalues far below the largest."""
    found = eigenpairs(
        standardised_scatter(operator), request.count, operator.device, request.enough
    )
    found = found.first(request.kept(found.values))
    return replace(found, errors=found.errors + rounding_error(operator, found.values[0]))


def standardised_scatter(operator: Operator) -> Array:
    """Return ZᴴZ."""
    moments, gain = operator.summary, operator.summary_gain
    assert isinstance(moments, Moments)
    matrix = moments.scatter * gain
    matrix *= gain[:, None]
    return np.asarray(matrix)


def rounding_error(operator: Operator, largest: float) -> float:
    """Return how far the rounding of the moments may have moved an eigenvalue."""
    moments, gain = operator.moments, operator.summary_gain
    excess, rounded = (float((part * gain) @ gain) for part in (moments.excess, moments.rounding))
    # Only the parts summed at the coarsest precision count in full.
    coarse = rounded / moments.epsilon
    of_products = product_error(moments.epsilon, min(largest + excess, coarse), coarse)
    # Repeated values round the same way, and the total is rounded again for each part it gains.
    eps = epsilon(np.dtype(float)) * (4 + (moments.n_rows / 10**7) ** 0.5)
    return max(of_products, product_error(eps, largest + excess, operator.total + excess))
