"""Eigenvectors of the p x p scatter matrix."""

from dataclasses import replace

import numpy as np

from karhunen._linalg.basics.spectrum import Request, Spectrum
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.operator import Operator
from karhunen._linalg.solvers.rounding import is_rounded_at_random, random_error, rounding_error
from karhunen._linalg.summaries.moments import Moments
from karhunen._sources.arrays import Array

_NEIGHBOURS = 32
"""More eigenvalues, which show how far the last that is wanted stands from the rest."""
_ISOLATED = 8


def covariance_eigh(operator: Operator, request: Request) -> Spectrum:
    """Solve from the moments alone. Squaring costs the eigenvalues far below the largest."""
    moments, gain = operator.moments, operator.summary_gain
    count, enough, is_random = request.count, request.enough, is_rounded_at_random(moments)
    if is_random and count > _ISOLATED:
        count = min(count + _NEIGHBOURS, len(gain))
        enough = enough and enough + (operator.total - enough) / 8
    found = eigenpairs(standardised_scatter(operator), count, operator.device, enough)
    kept, errors = request.kept(found.values), rounding_error(moments, gain, found.values)
    if is_random and errors[kept - 1] > request.tolerance * found.values[kept - 1]:
        errors = np.minimum(errors, random_error(moments, gain, found))
    return replace(found, errors=found.errors + errors).first(kept)


def standardised_scatter(operator: Operator) -> Array:
    """Return ZᴴZ."""
    moments, gain = operator.summary, operator.summary_gain
    assert isinstance(moments, Moments)
    if gain.min() == gain.max():
        return np.asarray(moments.scatter * gain[0] ** 2)
    matrix = moments.scatter * gain
    matrix *= gain[:, None]
    return np.asarray(matrix)
