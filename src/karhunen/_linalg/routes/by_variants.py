"""The principal axes of genotypes, from their two-bit calls.

The file holds variant after variant, and a band of them has all that a product with ZZᵀ needs. So
the iteration is on the samples' side, at one pass a step. A last pass turns its vectors into axes.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from karhunen._linalg.basics.axes import orthonormalise
from karhunen._linalg.basics.eigenproblem import Settings, Spectrum
from karhunen._linalg.basics.finite import CellError
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes import plan
from karhunen._linalg.routes.decomposition import (
    Decomposition,
    FitInfo,
    Solution,
    build_decomposition,
)
from karhunen._linalg.solvers import krylov
from karhunen._linalg.solvers.call_matrix import CallMatrix, count_codes
from karhunen._linalg.solvers.operator import Operator, build_operator
from karhunen._linalg.summaries.moments import Moments
from karhunen._sources import memory
from karhunen._sources.arrays import Array, Centre, epsilon
from karhunen._sources.calls import BLANK, Calls
from karhunen._sources.source import Source
from karhunen._sources.stream import StreamSource
from karhunen._sources.threads import single_threaded_blas

_SINGLE = np.dtype(np.float32)
_DRIFT = 64 * epsilon(_SINGLE)
"""Of a product, in which at most 256 terms are added one by one in single precision."""
_FEWEST_PASSES = 10


def decompose_by_variants(
    source: Source, settings: Settings, decompose: Callable[[Source, Settings], Decomposition]
) -> Decomposition | None:
    """Return the centred principal axes of a source's calls; None if its rows serve better.

    Where an iteration does not suit, a wide table is unpacked, and `decompose` gets its transpose.
    """
    calls = source.calls
    assert calls is not None
    n, p = calls.n_samples, source.n_columns
    plan.check_size(n, p, settings)
    budget = _affordable_passes(source, n, settings.count)
    if budget < _FEWEST_PASSES and n >= p:
        return None
    counts = count_codes(calls)
    if (is_filled := bool(counts[:, BLANK].any())) and not settings.fills_mean:
        raise _first_blank(calls, counts)
    operator = build_operator(None, _moments(calls, counts), settings, _SINGLE)
    matrix = CallMatrix.standardised(calls, operator.moments.centre.value, operator.gain)
    found = None
    if budget >= _FEWEST_PASSES and 4 * (settings.count or p) <= np.count_nonzero(operator.gain):
        found = _iterate(matrix, settings, budget)
    if found is None or found[1].error > found[1].tolerance:
        if n >= p:
            return None
        vectors, info = _solve_unpacked(matrix, settings, decompose)
        found = vectors, replace(info, passes=info.passes + (found[1].passes if found else 0))
    fitted = build_decomposition(_with_axes(matrix, operator, *found), settings, _SINGLE)
    return replace(fitted, is_filled=is_filled)


def _moments(calls: Calls, counts: Array) -> Moments:
    """Return each variant's mean and sum of squares, with its blanks at the mean."""
    n, copies = calls.n_samples, calls.copies
    mean = np.nansum(counts * copies, axis=1) / np.maximum(n - counts[:, BLANK], 1)
    squares = np.nansum(counts * (copies - mean[:, None]) ** 2, axis=1)
    zeros = np.zeros(len(mean))
    return Moments(n, n, n, Centre(mean, zeros), zeros + 1, squares, epsilon(_SINGLE), zeros, zeros)


def _first_blank(calls: Calls, counts: Array) -> CellError:
    column = np.flatnonzero(counts[:, BLANK])[:1]
    cells = calls.select(column).read_samples(np.arange(calls.n_samples))
    return CellError("", int(np.argmax(np.isnan(cells))), int(column[0]), np.nan)


def _block_shape(n: int, count: int) -> tuple[int, int]:
    """Return the vectors in a block, which fill whole slabs, and the blocks between restarts."""
    width, depth = krylov.block_shape(count, n, "memory")
    return -(-width // ops.SLAB) * ops.SLAB, depth


def _affordable_passes(source: Source, n: int, count: int | None) -> int:
    """Return the passes that an iteration may take before a direct route would be done sooner."""
    p, rates = source.n_columns, ops.Rates.of(source)
    if count is None or 4 * count > (side := min(n, p)):
        return 0
    if not memory.fits(32 * side * side):
        return plan.MAX_PASSES
    unpacking, multiplying = 150 if n < p else 1000, side / 2 / (rates.cross_speedup(1) or 1)
    direct = n * p * (unpacking + multiplying) + rates.eigenpairs(side, count)
    slabs = _block_shape(n, count)[0] // ops.SLAB
    return int(min(1.7 * direct / (2 * n * p * slabs * rates.call_multiply + 3e7), plan.MAX_PASSES))


def _iterate(matrix: CallMatrix, settings: Settings, budget: int) -> tuple[Array, FitInfo]:
    """Return the leading eigenvectors of ZZᵀ, by block Lanczos in single precision."""
    n, count, tolerance = matrix.calls.n_samples, settings.count, settings.tolerance_for(_SINGLE)
    assert count is not None
    width, depth = _block_shape(n, count)
    size = 4 * n * (krylov.basis_size(count, width, depth) + 12 * width)
    memory.reserve(size, f"Finding {count:,} components of {n:,} samples", "Ask for fewer.")

    def rounding(values: Array) -> Array:
        return np.asarray(_DRIFT * np.sqrt(values[0] * values) + _DRIFT**2 * values[0] + 1e-300)

    problem = krylov.Problem(
        apply=lambda vectors: matrix.apply(vectors).astype(_SINGLE, order="C"),
        locked=np.empty((0, n), _SINGLE),
        count=count,
        targets=lambda values: np.maximum(0.8 * tolerance * values, rounding(values)),
        max_passes=budget,
        rng=krylov.start_generator(settings.seed),
        may_give_way=budget < plan.MAX_PASSES,
    )
    with single_threaded_blas():  # BLAS's threads would spin through the pass that follows.
        spectrum = krylov.block_lanczos(problem, width, depth)
    errors = spectrum.errors + rounding(spectrum.values)
    error = float(np.max(errors / np.maximum(spectrum.values, errors)))
    reason = f"a few passes over the two-bit calls are the cheapest route to {count} components"
    reason += ops.absence_clause(n * len(matrix.levels))
    info = FitInfo("lanczos", reason, spectrum.passes, error, tolerance, "float32")
    return spectrum.vectors, info


def _solve_unpacked(
    matrix: CallMatrix, settings: Settings, decompose: Callable[[Source, Settings], Decomposition]
) -> tuple[Array, FitInfo]:
    """Return the leading eigenvectors of ZZᵀ, as the axes of Zᵀ."""
    n, p = matrix.calls.n_samples, len(matrix.levels)
    plain = replace(settings, center=False, scale=False, ddof=0, column_weights=None)
    turned = StreamSource(matrix.turned_blocks, n, _SINGLE, p)
    fitted = decompose(turned, replace(plain, fills_mean=False, given_scale=None))
    kept = ~fitted.is_null
    kept[n - 1 :] = False
    solver = fitted.info.solver.replace("covariance_eigh", "gram")
    reason = "the table is wide, and stored by variant"
    return fitted.axes[kept], replace(fitted.info, solver=solver, reason=reason)


def _with_axes(matrix: CallMatrix, operator: Operator, vectors: Array, info: FitInfo) -> Solution:
    """Turn the eigenvectors of ZZᵀ into those of ZᵀZ. `info` gains that pass, and the counting."""
    axes = np.zeros((0, len(matrix.levels)))
    if len(vectors):
        axes = matrix.combine_samples(vectors)
    # The lengths are free of the vectors' errors, to first order.
    values = np.minimum.accumulate(np.einsum("ij,ij->i", axes, axes))
    axes = orthonormalise(axes)[0] if len(axes) else axes
    spectrum = Spectrum(values, axes, info.error * values)
    return Solution(operator, spectrum, replace(info, passes=info.passes + 2))
