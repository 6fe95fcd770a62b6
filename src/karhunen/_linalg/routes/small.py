"""The direct route for a modest, ordinary matrix, where Python's own overhead is the cost."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.eigenproblem import (
    NOISE_FLOOR,
    Settings,
    Spectrum,
    count_to_pass,
    harmless_overlap,
    product_error,
)
from karhunen._linalg.basics.operands import Affine, Standardised
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes.decomposition import FitInfo, Solution
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.gram import centred_inner_products, scores_to_axes
from karhunen._linalg.solvers.operator import Operator, Summary
from karhunen._linalg.summaries.moments import SAFE_RANGE, Moments
from karhunen._linalg.summaries.scatter_root import ScatterRoot
from karhunen._linalg.summaries.survey import survey
from karhunen._sources.arrays import Array, Centre, Matrix, epsilon, result_type, rounding_reach
from karhunen._sources.source import Block, Source
from karhunen._sources.threads import ONE_THREAD_CELLS

_DOUBLE = np.dtype(np.float64)
_EPSILON = epsilon(_DOUBLE)
_sum, _least = np.add.reduce, np.minimum.reduce
_TINY_CELLS = 2**14
_NARROW = 32
"""So few columns are multiplied about as soon as they are read, and threads gain less."""
_SMALL_MEAN = 64
"""A mean whose square is within so many variances is not worth a copy that shifts it."""

_Centred = tuple[Centre, Array, Array]
"""The centre, the scatter matrix, and what cancelled on its diagonal."""


def reason_for(is_wide: bool) -> str:
    return f"the {'n x n' if is_wide else 'p x p'} matrix is the cheapest route for a small matrix"


def summarise(source: Source) -> Moments:
    """Return the moments of a small job's rows, in double precision: if wide, only the diagonal."""
    is_wide = (source.n_rows or 0) <= source.n_columns
    moments = _quick_moments(source.collect().values) if source.storage == "memory" else None
    return moments or survey(source, _DOUBLE, center=True, diagonal=is_wide)


def solve(cells: Matrix, moments: Moments, settings: Settings) -> Solution | None:
    """Solve from the products on the shorter side. Return None at any sign of the unusual."""
    (n, p), squares, ones = cells.shape, moments.squares, moments.unit
    is_wide, dtype, divisor = n <= p, result_type(cells.dtype), moments.weight - settings.ddof
    rank = min(n - 1, p)
    count = rank if settings.count is None else settings.count
    smallest, total = float(_least(squares)), float(_sum(squares))
    if not (smallest or settings.scale) and total:  # A constant column does no harm.
        smallest = float(_least(squares[squares != 0]))
    is_in_range = SAFE_RANGE[0] < smallest and total < SAFE_RANGE[1]
    is_ordinary = is_in_range and moments.band is None and not np.count_nonzero(ones - 1)
    if not (is_ordinary and 0 < count <= rank and settings.n_components != "mle"):
        return None

    scale, gain = ones, np.sign(squares)
    if settings.scale:
        scale, total = np.sqrt(squares / divisor), p * divisor
        if settings.scale == "pareto":
            scale, total = np.sqrt(scale), float(scale.sum()) * divisor
        gain /= scale
    if is_wide:
        mean = moments.centre.rounded(_DOUBLE)
        z = Standardised(Block(cells), mean, gain, _DOUBLE, squares, lambda: mean)
        (matrix, *_), _, excess = centred_inner_products(z, total)
    elif settings.scale:
        matrix, excess = moments.scatter * (gain * gain[:, None]), moments.excess @ (gain * gain)
    else:
        matrix, excess = moments.scatter.copy(), float(_sum(moments.excess))
    enough = settings.share and settings.share * total
    pairs = eigenpairs(matrix, count, enough=enough, overlap=harmless_overlap(epsilon(dtype)))
    count = count if enough is None else min(count_to_pass(pairs.values, enough), rank)
    values, axes = pairs.values[:count], pairs.vectors[:count]

    kept = values.tolist()
    tolerance = settings.tolerance_for(dtype)
    rest = total - math.fsum(kept) if count < rank else 0.0
    rounding = product_error(max(4 * _EPSILON, moments.epsilon), kept[0] + excess, total + excess)
    # If one column follows from the others, the last eigenvalue need only be shown to be nothing.
    may_be_null = 1 < count == p and rounding > tolerance * kept[-1] and bool(gain.all())
    least = kept[-1 - may_be_null]
    if rounding * (1 + may_be_null) > tolerance * min(least, rest if count < rank else total):
        return None
    summary: Summary = moments
    floor = (NOISE_FLOOR * epsilon(dtype)) ** 2 * kept[0]
    if is_measured := may_be_null and rounding > floor:
        # A column that is merely tiny must stay in the summary, which may yet be standardised.
        is_tiny = settings.scale is not True and rounding > tolerance * smallest
        if is_tiny or sparse.issparse(cells):
            return None
        if _squares_along(cells, moments.centre, axes[-1] / scale) > floor:
            return None
        values[-1] = 0
        root = np.sqrt(values)[:, None] * axes * scale
        columns = replace(moments, scatter=squares.copy())
        summary = ScatterRoot(columns, root, np.zeros(p), rounding / least)

    rows, errors = None, pairs.errors[:count] + rounding
    if is_wide:
        turned = scores_to_axes(Spectrum(values, axes, errors), z)
        axes, rows = turned.vectors, turned.row_vectors
    solver, passes = ("gram", 3) if is_wide else ("covariance_eigh", 1 + is_measured)
    reason = reason_for(is_wide) + ops.absence_clause(n * p)
    return Solution(
        Operator(None, summary, scale, gain / math.sqrt(divisor), 1.0, total / divisor, _DOUBLE),
        Spectrum(values / divisor, axes, errors / divisor, 0, rest / divisor, row_vectors=rows),
        FitInfo(solver, reason, passes, rounding / least, tolerance, "float64"),
    )


def _squares_along(cells: Array, centre: Centre, direction: Array) -> float:
    """Return the sum of squared scores along a direction, which bounds the least eigenvalue."""
    scores = np.empty((len(cells), 1))
    origin = centre.origin if centre.origin.any() else None
    affine = Affine(origin, None, direction[:, None], np.zeros(1), _DOUBLE)
    ops.shifted_product(Block(cells), affine, scores)
    scores -= centre.offset @ direction
    return float(np.einsum("ij,ij", scores, scores))


def _quick_moments(values: Array) -> Moments | None:
    """Return the moments in a few calls; None if a column is extreme, blank or nearly constant."""
    n, p = values.shape
    if values.itemsize >= 8 and values.dtype != np.float64:  # It may have more bits than a double.
        return None
    with np.errstate(all="ignore"):
        if n <= p:
            centred: _Centred | None = _squares_about_first_row(values)
        elif n * p <= _TINY_CELLS:
            centred = _scatter_of_centred_copy(values)
        else:
            centred = _scatter_about_sampled_mean(values)
        if centred is None:
            return None
        centre, scatter, excess = centred
        squares = scatter if n <= p else scatter.diagonal()
        if not (_sum(squares) < SAFE_RANGE[1] and (smallest := _least(squares)) > SAFE_RANGE[0]):
            return None
        level = np.maximum.reduce(np.abs(centre.origin))
        if math.sqrt(smallest / n) <= 2 * rounding_reach(values.dtype) * level:
            return None
    rounding = _EPSILON * (squares + excess)
    return Moments(n, n, float(n), centre, np.ones(p), scatter, _EPSILON, excess, rounding)


def _squares_about_first_row(values: Array) -> _Centred:
    """Return the centre and the sums of squares of a few rows, so few that little can cancel."""
    origin = values[0].astype(float)
    sums, squares, *_ = ops.sums_and_products(Block(values), origin, None, _DOUBLE, True, 0)
    offset = sums / len(values)
    excess = sums * offset
    squares -= excess
    return Centre(origin, offset), squares, excess


def _scatter_of_centred_copy(values: Array) -> _Centred:
    """Return the centre and the scatter matrix, from an exactly centred copy of the cells."""
    centred = np.array(values.T, float, order="C")  # NumPy's loops are quick only along long rows.
    origin = centred[:, 0].copy()
    centred -= origin[:, None]
    offset = np.add.reduce(centred, 1) / len(values)
    centred -= offset[:, None]
    return Centre(origin, offset), centred.dot(centred.T), np.zeros(len(origin))


def _scatter_about_sampled_mean(values: Array) -> _Centred | None:
    """Return the centre and the scatter matrix, from products about the mean of a few rows.

    Return None if that proves far from the true mean, or if BLAS would need a large copy.
    """
    some = values[:: 1 + len(values) // 16]
    origin = np.add.reduce(some, 0, float) / len(some)
    origin = origin if values.dtype.kind == "f" else np.rint(origin)
    if not ops.is_compiled("cross_products", values):  # A kernel shifts the rows for nothing.
        if values.size > ONE_THREAD_CELLS * (1 + (values.shape[1] <= _NARROW)):
            return None
        gaps = some - origin
        if (len(some) * origin**2 <= _SMALL_MEAN * np.einsum("ij,ij->j", gaps, gaps)).all():
            origin = 0 * origin
    sums, products, *_ = ops.plain_sums_and_products(values, origin)
    offset = sums / len(values)
    products -= sums[:, None] * offset
    excess = sums * offset
    is_near = not np.count_nonzero(excess > 4 * _SMALL_MEAN * products.diagonal())
    return (Centre(origin, offset), products, excess) if is_near else None
