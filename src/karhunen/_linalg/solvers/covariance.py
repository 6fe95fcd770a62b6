"""Eigenvectors of the p x p scatter matrix, and a bound on what its rounding did to them.

The error of the products is taken as 10 eps √(λ₁ trace), counting whatever cancelled, and four
times that in double precision. This estimate is statistical. It was checked on data with few
distinct values, whose roundings add up, and is why BLAS's float32 products need at least 64
columns. It is four times smaller for a block whose sample shows no common value and no heavy tail.

Where cells were rounded to 16-bit integers, the error is the smaller of two bounds: the norm of the
perturbation, and `random_error`, which does not depend on the columns' units. On the tests' twelve
hard kinds of table, the true error reaches about half of it.
"""

from dataclasses import replace

import numpy as np

from karhunen._linalg.basics.eigenproblem import Request, Spectrum, product_error
from karhunen._linalg.kernels import ops
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.operator import Operator
from karhunen._linalg.summaries.moments import Moments
from karhunen._linalg.summaries.survey import CONTINUOUS_GAIN
from karhunen._sources.arrays import Array, epsilon

_NEIGHBOURS = 32
"""More eigenvalues, which show how far the last that is wanted stands from the rest."""
_ISOLATED = 8
_SINGLE, _DOUBLE = (epsilon(np.dtype(each)) for each in ("f4", "f8"))


def covariance_eigh(operator: Operator, request: Request) -> Spectrum:
    """Solve from the scatter matrix alone. Squaring costs the eigenvalues far below the largest."""
    moments, gain = operator.moments, operator.summary_gain
    count, enough, is_random = request.count, request.enough, is_rounded_at_random(moments)
    if is_random and count > _ISOLATED:
        count = min(count + _NEIGHBOURS, len(gain))
        enough = enough and enough + (operator.total - enough) / 8
    spectrum = eigenpairs(
        standardised_scatter(operator), count, operator.device, enough, request.overlap
    )
    kept, errors = request.kept(spectrum.values), rounding_error(moments, gain, spectrum.values)
    if is_random and errors[kept - 1] > request.tolerance * spectrum.values[kept - 1]:
        errors = np.minimum(errors, random_error(moments, gain, spectrum))
    precision = None
    if moments.is_single:
        is_complex = moments.scatter.dtype.kind == "c"
        precision = (
            "int16" if moments.grain is not None else "complex64" if is_complex else "float32"
        )
    return replace(spectrum, errors=spectrum.errors + errors, precision=precision).first(kept)


def standardised_scatter(operator: Operator) -> Array:
    """Return ZᴴZ, the scatter matrix with the columns scaled."""
    moments, gain = operator.summary, operator.summary_gain
    assert isinstance(moments, Moments)
    if gain.min() == gain.max():
        return np.asarray(moments.scatter * gain[0] ** 2)
    matrix = moments.scatter * gain
    matrix *= gain[:, None]
    return np.asarray(matrix)


# How far the rounding of the scatter matrix may have moved its eigenvalues


def rounding_error(moments: Moments, gain: Array, values: Array) -> Array:
    """Bound the errors of these leading eigenvalues by the norm of the perturbation (Weyl)."""
    excess, rounded = (float((part * gain) @ gain) for part in (moments.excess, moments.rounding))
    squares, largest = _squares(moments, gain), values[0] + excess
    # Only the parts summed at the coarsest precision count in full.
    coarse = rounded / moments.epsilon
    of_products = product_error(moments.epsilon, min(largest, coarse), coarse)
    errors = np.full(len(values), max(of_products, _of_doubles(moments, largest, squares)))
    if moments.grain is not None:
        errors += ops.grain_error(values, moments.grain * gain, _rounded_squares(moments, gain))
    return errors


def _squares(moments: Moments, gain: Array) -> Array:
    """Return all that was summed on the diagonal of ZᴴZ, before any of it cancelled."""
    return np.asarray((moments.squares + moments.excess) * gain * gain)


def _rounded_squares(moments: Moments, gain: Array) -> Array:
    """Bound the part of the diagonal that went through integers, by the tiles' steps."""
    assert moments.grain is not None
    deviations = 2 * moments.grain * gain / ops.expected_grain(np.ones(1))
    return np.asarray(np.minimum(_squares(moments, gain), moments.n_rows * deviations**2))


def _of_doubles(moments: Moments, largest: float, squares: Array) -> float:
    """Bound the error from double-precision sums.

    Repeated values round the same way, and the total is rounded again for each part it gains.
    """
    eps = _DOUBLE * (4 + (moments.n_rows / 10**7) ** 0.5)
    return product_error(eps, largest, squares.sum())


def is_rounded_at_random(moments: Moments) -> bool:
    """Whether there are single-precision errors, and those of any two entries are independent."""
    if moments.grain is not None:
        return moments.epsilon < _SINGLE / CONTINUOUS_GAIN
    return moments.epsilon == _SINGLE / CONTINUOUS_GAIN


def random_error(moments: Moments, gain: Array, spectrum: Spectrum) -> Array:
    """Bound independent rounding errors by their effect on each eigenvalue, and on its axis.

    That is far less than their norm. In the basis of the eigenvectors, entry (k, j) of the
    perturbation has a variance of at most aₖbⱼ + aⱼbₖ. An eigenvalue moves by its own entry, and by
    what its neighbours push it. An axis leans towards each other one by their entry over their gap.
    """
    squares, values = _squares(moments, gain), spectrum.values
    weights = np.abs(spectrum.vectors) ** 2
    largest = values[0] + float((moments.excess * gain) @ gain)
    if moments.grain is None:  # Entry (i, j) of the matrix is off by about eps √(SᵢᵢSⱼⱼ).
        a, by_column, bias = _SINGLE * (weights @ squares), _SINGLE * squares, 0.0
        a_beyond = max(by_column.sum() - a.sum(), 0)
    else:
        a, by_column = values, (moments.grain * gain) ** 2
        a_beyond = min(values[-1] * (len(gain) - len(values)), max(squares.sum() - values.sum(), 0))
        rounded = _rounded_squares(moments, gain)
        shifting = _SINGLE * (np.sqrt(weights) @ np.sqrt(rounded))
        bias = ops.GRAIN_SHARE * (weights @ rounded) + shifting * (2 * np.sqrt(values) + shifting)
    b = weights @ by_column
    variances = np.outer(a, b)
    variances = variances + variances.T + 1e-300
    gaps = np.maximum(np.abs(values - values[:, None]), np.sqrt(variances))
    # The eigenvalues that were not found may all lie just below the last that was.
    beyond = a * max(by_column.sum() - b.sum(), 0) + b * a_beyond
    pushed = (variances / gaps).sum(axis=1)
    pushed += beyond / np.maximum(values - values[-1], np.sqrt(beyond) + 1e-300)
    own = ops.DEVIATIONS * np.sqrt(2 * variances.diagonal())
    own = np.maximum(own, _leaning(values, variances, beyond) / 2)
    doubles = _of_doubles(moments, largest, squares)
    if moments.grain is not None:
        doubles = max(doubles, product_error(moments.epsilon, largest, squares.sum()))
    return np.asarray(own + 2 * pushed + bias + doubles)


def _leaning(values: Array, variances: Array, beyond: Array) -> Array:
    """Bound each axis's angle, times its eigenvalue and the relative gap to the nearest other.

    `variances` are those of the perturbation's entries, and `beyond` their sums over the axes that
    were not found. A Gaussian vector's length passes its mean by a few of its largest deviations.
    """
    gaps = np.abs(values - values[:, None]) + 1e-300
    np.fill_diagonal(gaps, np.inf)
    larger = np.maximum(values, values[:, None]) + 1e-300
    nearest = values * (gaps / larger).min(axis=1, initial=1)
    squares = variances * (nearest[:, None] / gaps) ** 2
    of_others = beyond * (nearest / np.maximum(values - values[-1], nearest + 1e-300)) ** 2
    spread = np.sqrt(squares.max(axis=1))
    return np.asarray(np.sqrt(squares.sum(axis=1) + of_others) + ops.DEVIATIONS * spread)
