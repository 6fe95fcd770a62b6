"""The one place that chooses between single and double precision.

Data in single precision is multiplied in it where that is quicker, and where the spectrum of a
small sample says that the tolerance will be met. A wrong forecast costs only time, since every
route bounds its own error and gives way to one in double precision.
"""

from functools import cache

import numpy as np
from scipy import linalg

from karhunen._linalg.basics.eigenproblem import Settings, count_to_pass, divisors, product_error
from karhunen._linalg.kernels import ops
from karhunen._linalg.solvers.covariance import rounding_error, standardised_scatter
from karhunen._linalg.solvers.operator import build_operator
from karhunen._linalg.summaries.moments import Moments
from karhunen._linalg.summaries.survey import CONTINUOUS_GAIN
from karhunen._sources.arrays import Array, DType, double, epsilon, reciprocal, result_type
from karhunen._sources.source import Block, Source
from karhunen._sources.sparse import in_memory
from karhunen._sources.threads import blas_for

_LEAST_WORK = {False: 3 * 10**7, True: 3 * 10**8}
"""Below this many operations, in floats or in 16-bit integers, double precision is as quick."""
_LEAST_SIDE = {False: 64, True: 24}
"""BLAS sums a narrower matrix in long runs, over which repeated values round the same way."""
_SAMPLE = 40
_SINGLE = epsilon(np.dtype(np.float32))


def single_precision_solvers(
    source: Source, n_rows: int, count: int, settings: Settings
) -> frozenset[str]:
    """Return the solvers that should first be tried in single precision, for `count` components."""
    # Minka's choice weighs the very smallest eigenvalues.
    if settings.n_components == "mle" or settings.solver not in ("auto", "lanczos", "randomized"):
        return frozenset()
    is_local, shortfalls = source.storage in ("memory", "device"), (0.0, 0.0)
    if is_local and is_single_quicker(source, n_rows):
        shortfalls = _forecast(source.collect(), n_rows, settings)
    is_direct = source.storage != "sparse" and is_single_quicker(source, n_rows, shortfalls)
    is_iterative = is_single_quicker(source, n_rows, shortfalls, is_iterative=True)
    verdicts = {
        "covariance_eigh": is_direct,
        # Many axes from rounded products would take longer to make orthogonal than was saved.
        "gram": is_direct and is_local and 3 * count <= n_rows,
        "lanczos": is_iterative,
        "randomized": is_iterative,
    }
    return frozenset(solver for solver, is_single in verdicts.items() if is_single)


def is_single_quicker(
    source: Source,
    n_rows: int,
    shortfalls: tuple[float, float] = (0.0, 0.0),
    is_iterative: bool = False,
) -> bool:
    """Whether single precision would save time on `n_rows` rows of the source's kind.

    `shortfalls` are those that `_forecast` gives.
    """
    if result_type(source.dtype) == double(source.dtype):
        return False
    as_integers = not is_iterative and ops.rounds_to_integers(source)
    # An iteration's products are shorter, and floats' errors can be measured afterwards.
    if shortfalls[as_integers] > (10 if is_iterative else 0.8 if as_integers else 1.5):
        return False
    side, n_stored = min(n_rows, source.n_columns), source.count_stored(n_rows)
    is_large = side >= _LEAST_SIDE[as_integers] and n_stored * side > _LEAST_WORK[as_integers]
    # Rounding to integers averages out over the longer side.
    is_large &= n_stored >= 6 * side * side or not as_integers
    return is_large and (source.device.is_host or source.device.keeps_single_precision())


def for_block(n_rows: int | None, settings: Settings, block: Block) -> DType:
    """Return the precision for one block of a tall table that could not be sampled beforehand."""
    source = in_memory(block)
    if source.storage != "memory" or source.n_rows < 2:
        return double(source.dtype)
    n_rows = max(n_rows or source.n_rows, source.n_columns)
    is_single = is_single_quicker(source, n_rows, _forecast(block, n_rows, settings))
    return result_type(source.dtype) if is_single else double(source.dtype)


def for_operator(wanted: DType, gain: Array) -> DType:
    """Return the wanted precision, or double if the columns' gains would leave its range."""
    is_extreme = np.any(gain > 1e15) or np.any((gain < 1e-15) & (gain > 0))
    return double(wanted) if is_extreme else wanted


def for_scores(source: Source, matrix: Array, dtype: DType, gain: Array | None = None) -> DType:
    """Return the precision in which to multiply rows by `diag(gain) @ matrix`, to get `dtype`."""
    if dtype == double(dtype):
        return dtype
    if not source.device.is_host:
        is_large = (source.n_rows or 0) * matrix.size > _LEAST_WORK[False]
        if not (is_large and source.device.keeps_single_precision()):
            return double(dtype)
    # What is held in single precision already is in its range.
    largest = 1.0 if matrix.dtype == dtype else float(np.abs(matrix).max(initial=0))
    sizes = [largest] if gain is None else [float(gain.max()), largest * float(gain.max())]
    return dtype if min(sizes) > 1e-30 and max(sizes) < 1e30 else double(dtype)


def was_single_enough(moments: Moments, count: int, settings: Settings, dtype: DType) -> bool:
    """Whether a stream's moments, taken in single precision, leave a margin for further rows."""
    operator = build_operator(None, moments, settings, dtype)
    with blas_for(len(operator.gain) ** 2 // 2):
        values = linalg.eigvalsh(standardised_scatter(operator).astype(dtype), driver="evd")
    wanted = np.maximum(values[[-1, -count]], 0).astype(float)
    errors = rounding_error(moments, operator.summary_gain, wanted)
    # Rounding to integers averages out as rows arrive, and so needs no margin for them.
    margin = 2 if moments.grain is None else 1.1
    return bool(margin * errors[1] <= settings.tolerance_for(dtype) * wanted[1])


# The forecast


@cache
def _sample_places() -> Array:
    """Return where to sample, from 0 to 1. Even steps could fall in with a period in the data."""
    return np.random.default_rng(0).random(_SAMPLE)


def _forecast(block: Block, n: int, settings: Settings) -> tuple[float, float]:
    """Return by how many times floats, and 16-bit integers, will miss the tolerance; or zeros.

    The block may hold only some of a tall table's `n` rows.
    """
    p, dtype = block.values.shape[1], result_type(block.device.dtype_of(block.values))
    some = (_sample_places() * block.values.shape[n < p]).astype(int)
    columns = slice(None) if n >= p else some
    sample = block.device.take(block.values, some, int(n < p)).astype(double(dtype))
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
        shortfalls = np.array(_by_norms(sample, length, settings)) / tolerance
        if n >= p and shortfalls.max() > 0.5:
            shortfalls = np.fmin(
                shortfalls, np.array(_by_eigenvalue(sample, length, settings)) / tolerance
            )
    return (
        (float(shortfalls[0]), float(shortfalls[1]))
        if not np.isnan(shortfalls).any()
        else (0.0, 0.0)
    )


def _sample_spectrum(sample: Array) -> tuple[Array, Array]:
    """Return a sample's eigenvalues, and its columns' sums of squares."""
    squares = np.einsum("ij,ij->j", sample, sample.conj()).real
    if not 0 < squares.sum() < np.inf:
        return np.full(len(sample), np.nan), squares
    return np.linalg.eigvalsh(sample @ sample.conj().T)[::-1], squares


def _by_norms(sample: Array, length: int, settings: Settings) -> tuple[float, float]:
    """Foretell the `rounding_error` of floats and of integers, over the last wanted eigenvalue."""
    spectrum, squares = _sample_spectrum(sample)
    last, growth = np.maximum(_last_wanted(spectrum, squares, settings), 0), length / _SAMPLE
    grain = ops.expected_grain(np.sqrt(squares / _SAMPLE))
    of_integers = ops.grain_error(last * growth, grain, squares * growth) / growth
    of_floats = product_error(_SINGLE / CONTINUOUS_GAIN, spectrum[0], squares.sum())
    return of_floats / last, of_integers / last


def _by_eigenvalue(sample: Array, length: int, settings: Settings) -> tuple[float, float]:
    """Foretell the `random_error` of floats and of integers, over the last wanted eigenvalue."""
    spectrum, squares = _sample_spectrum(sample * reciprocal(np.linalg.norm(sample, axis=0)))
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
