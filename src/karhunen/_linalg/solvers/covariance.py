"""Eigenvectors of the p x p scatter matrix."""

from dataclasses import replace

import numpy as np

from karhunen._linalg.basics.spectrum import Request, Spectrum, product_error
from karhunen._linalg.kernels.scatter import grain_error
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.operator import Operator
from karhunen._linalg.summaries.moments import Moments
from karhunen._sources.arrays import Array, epsilon


def covariance_eigh(operator: Operator, request: Request) -> Spectrum:
    """Solve from the moments alone. Squaring costs the eigenvalues far below the largest."""
    found = eigenpairs(
        standardised_scatter(operator), request.count, operator.device, request.enough
    )
    found = found.first(request.kept(found.values))
    rounding = rounding_error(operator.moments, operator.summary_gain, found.values)
    return replace(found, errors=found.errors + rounding)


def standardised_scatter(operator: Operator) -> Array:
    """Return ZᴴZ."""
    moments, gain = operator.summary, operator.summary_gain
    assert isinstance(moments, Moments)
    if gain.min() == gain.max():
        return np.asarray(moments.scatter * gain[0] ** 2)
    matrix = moments.scatter * gain
    matrix *= gain[:, None]
    return np.asarray(matrix)


def rounding_error(moments: Moments, gain: Array, values: Array) -> Array:
    """Return how far the rounding of the moments may have moved these leading eigenvalues."""
    excess, rounded = (float((part * gain) @ gain) for part in (moments.excess, moments.rounding))
    squares, largest = (moments.squares + moments.excess) * gain * gain, values[0] + excess
    # Only the parts summed at the coarsest precision count in full.
    coarse = rounded / moments.epsilon
    of_products = product_error(moments.epsilon, min(largest, coarse), coarse)
    # Repeated values round the same way, and the total is rounded again for each part it gains.
    eps = epsilon(np.dtype(float)) * (4 + (moments.n_rows / 10**7) ** 0.5)
    errors = np.full(len(values), max(of_products, product_error(eps, largest, squares.sum())))
    if moments.grain is None:
        return errors
    errors += grain_error(values, moments.grain * gain, squares)
    return errors
