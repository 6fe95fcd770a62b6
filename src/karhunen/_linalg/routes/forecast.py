"""Whether single precision would be wasted work, judged by the spectrum of a small sample.

A wrong forecast costs only time, since every route bounds its own error.
"""

from functools import cache

import numpy as np

from karhunen._linalg.basics.settings import Settings, divisors
from karhunen._linalg.basics.spectrum import count_to_pass, product_error
from karhunen._linalg.kernels import ops
from karhunen._linalg.summaries.survey import CONTINUOUS_GAIN
from karhunen._sources.arrays import Array, double, epsilon, reciprocal, result_type
from karhunen._sources.memory import sampled
from karhunen._sources.threads import blas_for

_SAMPLE = 40
_SINGLE = epsilon(np.dtype(np.float32))


@cache
def _places() -> Array:
    """Evenly spaced rows could fall in step with a period in the data."""
    return np.random.default_rng(0).random(_SAMPLE)


def shortfalls(values: Array, n: int, settings: Settings) -> tuple[float, float]:
    """Return by how many times floats, and 16-bit integers, will miss the tolerance; or zeros.

    `values` may be only some of a tall table's `n` rows.
    """
    p, dtype = values.shape[1], result_type(values.dtype)
    some = (_places() * (len(values) if n >= p else p)).astype(int)
    rows, columns = (some, slice(None)) if n >= p else (slice(None), some)
    sample = sampled(values, rows, columns).astype(double(dtype))
    with np.errstate(all="ignore"), blas_for(sample.size):
        if settings.center:
            sample -= sample.mean(axis=0)
        if settings.scale or n < p:  # Among many columns, no few are as large as in a sample.
            lengths = np.linalg.norm(sample, axis=0)
            sample /= divisors(lengths, settings.scale if n >= p else True)
        if settings.column_weights is not None:
            sample *= settings.importance(p)[columns]
        sample = sample if n >= p else sample.T
        tolerance, length = settings.tolerance_for(dtype), max(n, p)
        found = np.array(_by_norms(sample, length, settings)) / tolerance
        if n >= p and found.max() > 0.5:
            found = np.fmin(found, np.array(_by_eigenvalue(sample, length, settings)) / tolerance)
    return (float(found[0]), float(found[1])) if not np.isnan(found).any() else (0.0, 0.0)


def _spectrum(sample: Array) -> tuple[Array, Array]:
    """Return the eigenvalues, and the columns' sums of squares."""
    squares = np.einsum("ij,ij->j", sample, sample.conj()).real
    if not 0 < squares.sum() < np.inf:
        return np.full(len(sample), np.nan), squares
    return np.linalg.eigvalsh(sample @ sample.conj().T)[::-1], squares


def _by_norms(sample: Array, length: int, settings: Settings) -> tuple[float, float]:
    """Foretell `rounding_error`, relative to the last eigenvalue."""
    spectrum, squares = _spectrum(sample)
    last, growth = np.maximum(_last_wanted(spectrum, squares, settings), 0), length / _SAMPLE
    grain = ops.expected_grain(np.sqrt(squares / _SAMPLE))
    of_integers = ops.grain_error(last * growth, grain, squares * growth) / growth
    of_floats = product_error(_SINGLE / CONTINUOUS_GAIN, spectrum[0], squares.sum())
    return of_floats / last, of_integers / last


def _by_eigenvalue(sample: Array, length: int, settings: Settings) -> tuple[float, float]:
    """Foretell `random_error`, which does not depend on the columns' units."""
    spectrum, squares = _spectrum(sample * reciprocal(np.linalg.norm(sample, axis=0)))
    last = np.maximum(_last_wanted(spectrum, squares, settings), 0)
    of_integers = (
        3 * ops.DEVIATIONS * ops.expected_grain(1 / np.sqrt(length * last)) + ops.GRAIN_SHARE / last
    )
    return 3 * ops.DEVIATIONS * _SINGLE / last, float(of_integers)


def _last_wanted(spectrum: Array, squares: Array, settings: Settings) -> float:
    """Estimate the smallest eigenvalue that is wanted. The sample resolves only the first few."""
    side, total = len(squares), squares.sum()
    count, half = min(settings.count or side, side), min(_SAMPLE, side) // 2
    if settings.share is not None:
        count = count_to_pass(spectrum, settings.share * total)
        if 2 * count > half:  # The mean of those left out is a lower bound.
            return float(2 * (1 - settings.share) * total / side)
    # The first half of a sample's own axes take more than their share of the rest.
    floor = 2.5 * spectrum[half:].sum() / (side - half)
    if count <= half:
        return float(max(spectrum[count - 1] - floor * side / _SAMPLE, floor))
    # The rest fall about as one over their rank.
    # Columns in unlike units have eigenvalues that follow their variances.
    return float(min(floor * min(side / (5 * count), 3), np.sort(squares)[-count] / 2))
