"""Whether single precision would be wasted work, judged by the spectrum of a small sample.

A wrong forecast costs only time, since every route bounds its own error.
"""

from functools import cache

import numpy as np

from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.basics.spectrum import count_to_pass, product_error
from karhunen._linalg.kernels.scatter import expected_grain, grain_error
from karhunen._linalg.summaries.origin import CONTINUOUS_GAIN
from karhunen._sources.arrays import Array, double, epsilon, result_type
from karhunen._sources.blas import blas_for

_SAMPLE = 40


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
    sample = values[rows, columns].astype(double(dtype))
    with np.errstate(all="ignore"), blas_for(sample.size):
        if settings.center:
            sample -= sample.mean(axis=0)
        if settings.scale or n < p:  # Among many columns, no few are as large as in a sample.
            lengths = np.linalg.norm(sample, axis=0)
            sample /= np.where(lengths > 0, lengths, 1)
        if settings.column_weights is not None:
            sample *= settings.importance(p)[columns]
        sample = sample if n >= p else sample.T
        products = sample @ sample.conj().T
        squares = np.einsum("ij,ij->j", sample, sample.conj()).real
    if not 0 < (total := squares.sum()) < np.inf:
        return 0.0, 0.0
    spectrum = np.linalg.eigvalsh(products)[::-1]
    if (last := _last_wanted(spectrum, squares, settings)) <= 0:
        return np.inf, np.inf
    allowed, growth = settings.tolerance_for(dtype) * last, max(n, p) / _SAMPLE
    grain = expected_grain(np.sqrt(squares / _SAMPLE))
    of_integers = grain_error(np.array(last * growth), grain, squares * growth) / growth
    of_floats = product_error(epsilon(dtype) / CONTINUOUS_GAIN, spectrum[0], total)
    return of_floats / allowed, float(of_integers / allowed)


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
