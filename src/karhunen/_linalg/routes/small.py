"""The covariance route for a small, ordinary matrix, where Python's own overhead is the cost."""

import math

import numpy as np
from scipy.linalg import lapack

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.basics.signs import DOUBLE_TIE, SINGLE_TIE, leading_phases
from karhunen._linalg.basics.spectrum import product_error
from karhunen._linalg.routes.decomposition import Decomposition, FitInfo
from karhunen._linalg.summaries.constancy import reach
from karhunen._linalg.summaries.moments import SAFE_RANGE, Moments
from karhunen._sources.arrays import Array, epsilon, result_type
from karhunen._sources.blas import blas_for

_MAX_CELLS = 2**18
_MAX_COLUMNS = 100
_UNTHREADED_CELLS = 2**13
_DOUBLE = np.dtype(np.float64)
_EPSILON = epsilon(_DOUBLE)
_REASON = "the p x p matrix is the cheapest route for a small matrix"


def decompose_small(values: Array, settings: Settings) -> Decomposition | None:
    """Return None at the first sign of anything unusual, which `decompose` then deals with."""
    n, p = values.shape
    count, divisor = p if settings.n_components is None else settings.count, n - settings.ddof
    is_plain = settings.solver == "auto" and settings.center and settings.column_weights is None
    is_small = p <= _MAX_COLUMNS and p < n <= _MAX_CELLS // p
    is_small &= values.dtype == _DOUBLE or (values.dtype.kind in "iuf" and values.itemsize < 8)
    if not (is_plain and is_small and count and count <= p and divisor >= 1):
        return None
    with blas_for(values.size if values.size > _UNTHREADED_CELLS else 0):
        return _solved(values, settings, count, divisor)


def _solved(values: Array, settings: Settings, count: int, divisor: float) -> Decomposition | None:
    (n, p), dtype = values.shape, result_type(values.dtype)
    centred = np.array(values.T, float, order="C")  # NumPy's loops are quick only along long rows.
    origin, ones = centred[:, 0].copy(), np.ones(p)
    with np.errstate(all="ignore"):
        centred -= origin[:, None]
        offset = np.add.reduce(centred, 1) / n
        centred -= offset[:, None]
        scatter = centred.dot(centred.T)
    squares = scatter.diagonal()
    listed = squares.tolist()
    if not (sum(listed) < SAFE_RANGE[1] and min(listed) > SAFE_RANGE[0]):
        return None
    if math.sqrt(min(listed) / n) <= 2 * reach(values.dtype) * max(map(abs, origin.tolist())):
        return None  # It may be rounding.
    scale = np.sqrt(squares / divisor) if settings.scale else ones
    matrix = scatter / (scale * scale[:, None]) if settings.scale else scatter
    eigenvalues, vectors, failed = (lapack.dsyevd if p > 24 else lapack.dsyev)(matrix)
    spectrum, tolerance = eigenvalues.tolist()[::-1], settings.tolerance_for(dtype)
    total, rest = sum(spectrum), sum(spectrum[count:])
    rounding = product_error(4 * _EPSILON, spectrum[0], total)
    if failed or rounding > tolerance * min(spectrum[count - 1], rest if count < p else total):
        return None
    axes = vectors.T[::-1][:count]
    centre, zeros = Centre(origin, offset), np.zeros(p)
    error = rounding / spectrum[count - 1]
    return Decomposition(
        axes=axes * leading_phases(axes, DOUBLE_TIE if dtype == _DOUBLE else SINGLE_TIE)[:, None],
        deviations=np.sqrt(eigenvalues[::-1][:count] / divisor),
        rest=math.sqrt(rest / divisor),
        total=math.sqrt(total / divisor),
        rank=p,
        scale=scale,
        importance=ones,
        divisor=divisor,
        dtype=dtype,
        summary=Moments(n, n, float(n), centre, ones, scatter, _EPSILON, zeros, _EPSILON * squares),
        info=FitInfo("covariance_eigh", _REASON, 1, error, tolerance, "float64"),
    )
