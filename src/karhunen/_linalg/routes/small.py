"""The covariance route for a small, ordinary matrix, where Python's own overhead is the cost."""

import math

import numpy as np
from scipy.linalg import lapack

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.basics.signs import DOUBLE_TIE, leading_phases
from karhunen._linalg.basics.spectrum import default_tolerance, product_error
from karhunen._linalg.routes.decomposition import Decomposition, FitInfo
from karhunen._linalg.summaries.constancy import reach
from karhunen._linalg.summaries.moments import SAFE_RANGE, Moments
from karhunen._sources.arrays import Array, epsilon

_MAX_CELLS = 2**13
_MAX_COLUMNS = 32
_DOUBLE = np.dtype(np.float64)
_EPSILON = epsilon(_DOUBLE)
_REACH = reach(_DOUBLE)
_TOLERANCE = default_tolerance(_DOUBLE)
_REASON = "the p x p matrix is the cheapest route for a small matrix"


def decompose_small(values: Array, settings: Settings) -> Decomposition | None:
    """Return None at the first sign of anything unusual, which `decompose` then deals with."""
    n, p = values.shape
    count, divisor = p if settings.n_components is None else settings.count, n - settings.ddof
    is_plain = settings.solver == "auto" and settings.center and settings.column_weights is None
    is_small = p <= _MAX_COLUMNS and p < n <= _MAX_CELLS // p and values.dtype == _DOUBLE
    if not (is_plain and is_small and count and count <= p and divisor >= 1):
        return None
    origin, ones = values[0].copy(), np.ones(p)
    with np.errstate(all="ignore"):
        centred = values - origin
        offset = np.add.reduce(centred) / n
        centred -= offset
        scatter = centred.T.dot(centred)
    squares = scatter.diagonal()
    listed = squares.tolist()
    if not (sum(listed) < SAFE_RANGE[1] and min(listed) > SAFE_RANGE[0]):
        return None
    if math.sqrt(min(listed) / n) <= _REACH * max(map(abs, origin.tolist())):  # It may be rounding.
        return None
    scale = np.sqrt(squares / divisor) if settings.scale else ones
    matrix = scatter / (scale * scale[:, None]) if settings.scale else scatter
    eigenvalues, vectors, failed = lapack.dsyev(matrix)
    spectrum, tolerance = eigenvalues.tolist()[::-1], settings.tolerance or _TOLERANCE
    total, rest = sum(spectrum), sum(spectrum[count:])
    rounding = product_error(4 * _EPSILON, spectrum[0], total)
    if failed or rounding > tolerance * spectrum[-1]:
        return None
    axes = vectors.T[::-1][:count]
    centre, zeros = Centre(origin, offset), np.zeros(p)
    error = rounding / spectrum[count - 1]
    return Decomposition(
        axes=axes * leading_phases(axes, DOUBLE_TIE)[:, None],
        deviations=np.sqrt(eigenvalues[::-1][:count] / divisor),
        rest=math.sqrt(rest / divisor),
        total=math.sqrt(total / divisor),
        rank=p,
        scale=scale,
        importance=ones,
        divisor=divisor,
        dtype=_DOUBLE,
        summary=Moments(n, n, float(n), centre, ones, scatter, _EPSILON, zeros, _EPSILON * squares),
        info=FitInfo("covariance_eigh", _REASON, 1, error, tolerance, "float64"),
    )
