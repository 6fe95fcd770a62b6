"""Eigenvectors of the p x p scatter matrix."""

from dataclasses import replace

from karhunen._linalg.eigen import eigenpairs
from karhunen._linalg.moments import Moments
from karhunen._linalg.operator import Operator
from karhunen._linalg.spectrum import Request, Spectrum, product_error


def covariance_eigh(operator: Operator, request: Request) -> Spectrum:
    """Solve from the moments alone. Squaring costs the eigenvalues far below the largest."""
    moments, gain = operator.summary, operator.summary_gain
    assert isinstance(moments, Moments)
    matrix = moments.scatter * gain
    matrix *= gain[:, None]
    found = eigenpairs(matrix, request.count, operator.device)
    found = found.first(request.kept(found.values))
    excess = float((moments.excess * gain) @ gain)
    rounding = product_error(moments.epsilon, found.values[0] + excess, operator.total + excess)
    return replace(found, errors=found.errors + rounding)
