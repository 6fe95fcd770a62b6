"""One pass over the rows that gives their moments.

Each block is shifted by the median of a few of its rows while it is in cache, which costs almost
nothing. Everything else is read off the sums: a poor shift, squares out of range, a NaN.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.finite import check_finite
from karhunen._linalg.basics.tiles import rescale_tile, root_weights, tile_rows, tiles
from karhunen._linalg.kernels import ops
from karhunen._linalg.summaries import constancy
from karhunen._linalg.summaries.moments import SAFE_RANGE, Moments, add_outer, merge, power_of_two
from karhunen._sources.arrays import Array, Centre, DType, Matrix, double, epsilon, rounding_reach
from karhunen._sources.source import Block, Source
from karhunen.errors import DataError

_MAX_CANCELLATION = 16
_LIGHT_TAILS = 4
"""A larger variance, for the square of its interquartile range, comes from a few rows."""
_SINGLE_RANGE = (1e-12, 1e15)
TOLERABLE_CANCELLATION = 1024
"""In double precision, where it saves a shift or the sorting of a sample."""
CONTINUOUS_GAIN = 4
"""By how much the error of a long sum is smaller, if its terms neither repeat nor dwarf others."""
_SAMPLE = 63
_LARGE_BLOCK = 2**16
"""Cells. In a larger block of doubles, a small mean is not worth the copy that shifts it."""


def survey(
    source: Source,
    precision: DType,
    center: bool,
    diagonal: bool,
    earlier_rows: int = 0,
    choose_precision: Callable[[Block], DType] | None = None,
) -> Moments:
    """Return the moments of a source, about its mean or about zero, from one pass.

    With `diagonal`, the scatter is only each column's sum of squares. `choose_precision` may
    overrule `precision` for each block. `earlier_rows` counts those of the same table before these.
    """

    def summarise(block: Block) -> Moments:
        own = precision if choose_precision is None else choose_precision(block)
        return moments_of(block, own, center, diagonal, earlier_rows)

    return source.reduce(summarise, merge, ops.scratch_of_sums(source, precision, diagonal))


def moments_of(
    block: Block, precision: DType, center: bool, diagonal: bool, earlier_rows: int = 0
) -> Moments:
    """Return one block's moments.

    It is multiplied again if the sums show that the shift was poor, or that the squares left the
    range of their type.
    """
    n_rows, p = block.values.shape
    weight = float(n_rows if block.weights is None else block.weights.sum())
    n_weighted = n_rows if block.weights is None else int(np.count_nonzero(block.weights))
    centred = center and weight > 0
    wide, unit, is_rescaled = double(precision), np.ones(p), False
    reach = rounding_reach(block.device.dtype_of(block.values))
    with np.errstate(all="ignore"):
        origin, ranges = (
            _choose_origin(block, precision, diagonal) if centred else (np.zeros(p), None)
        )
        origin = origin.astype(wide)
        is_tolerant = precision == wide and (diagonal or not origin.any())
        limit = TOLERABLE_CANCELLATION if is_tolerant else _MAX_CANCELLATION
        for corrections_left in range(4, -1, -1):
            gain = 1 / unit if is_rescaled else None
            shifted = ops.sums_and_products(block, origin, gain, precision, diagonal, earlier_rows)
            scatter, eps = shifted.products, shifted.epsilon
            squares = scatter if diagonal else scatter.diagonal().real
            mean = shifted.sums / weight if centred else np.zeros(p, wide)
            excess = (mean * shifted.sums.conj()).real
            # What a column must have, beyond any that cancels, for no closer look to be needed.
            least = weight * (2 * reach * np.abs(origin).max()) ** 2 + _SINGLE_RANGE[0] ** 2
            margins = squares - excess * (1 + 1 / limit)
            if is_ordinary := margins.min() > least and squares.max() < _SINGLE_RANGE[1] ** 2:
                break
            peaks, far = _peaks_out_of_range(block, origin, squares, precision), margins < 0
            if not corrections_left or not (peaks.any() or far.any()):
                break
            if is_rescaled := is_rescaled or bool(peaks.any()):
                precision, unit = wide, np.where(peaks > 0, power_of_two(peaks), unit)
            if not peaks.any():
                origin = np.where(far, (origin + mean * unit).astype(precision), origin)
        if ranges is not None and eps == epsilon(precision) > epsilon(wide):
            is_even = (squares <= _LIGHT_TAILS * weight * ranges.astype(float) ** 2).all()
            eps /= CONTINUOUS_GAIN if is_even and block.weights is None else 1
        rounding = eps * squares
        if diagonal:
            scatter -= excess
        elif centred:
            sums = shifted.sums if shifted.rounded_sums is None else shifted.rounded_sums
            add_outer(scatter, sums.conj() / -weight, sums)
    centre = Centre(origin, mean * unit)
    moments = Moments(
        n_rows,
        n_weighted,
        weight,
        centre,
        unit,
        scatter,
        eps,
        excess,
        rounding,
        grain=shifted.grain,
    )
    if (is_ordinary and not is_rescaled) or not centred:
        return moments
    return replace(moments, band=_constant_band(block, moments))


def _constant_band(block: Block, moments: Moments) -> Array | None:
    """Return the numbers of which each column could be a rounding; None if all clearly vary."""
    device, level = block.device, moments.centre.value
    stored = device.dtype_of(block.values)
    widths = rounding_reach(stored) * np.abs(level)
    # A variance this small may have come out below zero.
    is_narrow = np.sqrt(np.abs(moments.squares) / moments.weight) <= widths / moments.unit
    # Nothing but zero is a rounding of zero.
    if not (rounding_reach(stored) and (is_narrow & (level != 0)).any()):
        return None
    band = np.where(is_narrow, constancy.band_of(level[None], stored), [[np.inf], [-np.inf]])
    if len(columns := np.flatnonzero(is_narrow & (moments.squares != 0))):
        for part in _columns_by_tiles(block, columns, level.dtype):
            cells = part.dense() if part.weights is None else part.dense()[part.weights > 0]
            band[:, columns] = constancy.common(band[:, columns], constancy.band_of(cells, stored))
    return band


def _columns_by_tiles(block: Block, columns: Array, dtype: DType) -> Iterator[Block]:
    """Yield some of a block's columns, a run of rows at a time."""
    device, step = block.device, tile_rows(block.values.shape[1], dtype, 4)
    for rows, tile in tiles(block, None, dtype, step, keep_sparse=True):
        if sparse.issparse(tile):
            tile = tile[:, columns]
        else:
            tile = device.xp.take(tile, device.put(columns), axis=1)
        weights = None if block.weights is None else block.weights[rows]
        yield replace(block, values=tile, weights=weights)


def _peaks_out_of_range(block: Block, origin: Array, squares: Array, precision: DType) -> Array:
    """Return the largest deviation of each column whose squares cannot be trusted; else zero."""
    low, high = SAFE_RANGE if precision == double(precision) else _SINGLE_RANGE
    peaks = np.zeros(len(origin))
    # In a coarser type, or next to an origin of ordinary size, any other value leaves a square.
    is_coarse = low == SAFE_RANGE[0] and block.device.dtype_of(block.values).char not in "dDgG"
    constant = (squares == 0) & (is_coarse | (np.abs(origin) * epsilon(precision) > low))
    doubtful = np.flatnonzero(~(((squares > low**2) & (squares < high**2)) | constant))
    if not len(doubtful):
        return peaks
    if not np.isfinite(squares).all():
        check_finite(block)
    wide = double(precision)
    for part in _columns_by_tiles(block, doubtful, wide):
        peaks[doubtful] = np.maximum(peaks[doubtful], _peaks(part, origin[doubtful], wide))
    if not np.isfinite(peaks).all():
        raise DataError(
            f"The values of column {np.argmax(peaks)} differ by more than a float64 can hold. "
            "Look for a code such as 1.8e308 that stands for a missing cell."
        )
    return peaks


def _peaks(block: Block, origin: Array, dtype: DType) -> Array:
    """Return each column's largest weighted distance from the origin."""
    device, peaks = block.device, np.zeros(len(origin))
    for rows, tile in tiles(block, origin, dtype, block.values.shape[0], keep_sparse=True):
        sizes = abs(rescale_tile(tile, root_weights(block, rows, dtype), None))
        if sparse.issparse(sizes):
            np.maximum.at(peaks, sizes.indices, sizes.data)
        else:
            peaks = np.maximum(peaks, device.get(device.xp.max(sizes, axis=0)))
    return peaks


def _choose_origin(block: Block, precision: DType, diagonal: bool) -> tuple[Array, Array | None]:
    """Return what to shift a block by: the medians of a few rows, so that a constant vanishes.

    In single precision, return the rows' interquartile ranges too, unless some value is a common
    one.
    """
    values, device = block.values, block.device
    n_rows, p = values.shape
    usable = None if block.weights is None else np.flatnonzero(block.weights)
    population = n_rows if usable is None else len(usable)
    is_shift_free = ops.is_compiled("cross_products", values) and not sparse.issparse(values)
    if is_shift_free and diagonal and population <= TOLERABLE_CANCELLATION:
        # No row is further from the mean than that.
        return values[0 if usable is None else usable[0]], None
    count = min(population, 5 if p > 4096 or sparse.issparse(values) else _SAMPLE)
    rows = np.arange(1, 2 * count, 2) * population // (2 * count)
    rows = rows if usable is None else usable[rows]
    if sparse.issparse(values):
        return _choose_sparse_origin(values, rows), None
    sample = device.take(values, rows, 0)
    ordered = np.sort(sample.astype(np.float32) if sample.dtype == np.float16 else sample, axis=0)
    median = ordered[count // 2]
    if precision != np.float64:
        is_varied = count == _SAMPLE and not (ordered[2:] == ordered[:-2]).any()
        return median, np.abs(ordered[3 * count // 4] - ordered[count // 4]) if is_varied else None
    if n_rows * p > _LARGE_BLOCK and not is_shift_free:
        lower, middle, upper = ordered[[count // 4, count // 2, 3 * count // 4]].astype(float)
        spread = upper - lower
        if np.all(np.abs(middle) <= 12 * spread) and middle @ middle <= 6 * (spread @ spread):
            return np.zeros(p), None
    return median, None


def _choose_sparse_origin(values: Matrix, rows: Array) -> Array:
    """Return a shift for only the columns that are far from zero, as it fills a column in."""
    sample = np.zeros((len(rows), values.shape[1]), values.dtype)
    for line, row in zip(sample, rows, strict=True):
        stored = slice(*values.indptr[row : row + 2])
        line[values.indices[stored]] = values.data[stored]
    full = np.flatnonzero(sample.all(axis=0))
    some, origin = (
        sample[:, full].astype(double(values.dtype)),
        np.zeros(values.shape[1], values.dtype),
    )
    far = full[np.abs(some[0]) > 16 * np.abs(some - some[0]).max(axis=0)]
    origin[far] = sample[0, far]
    return origin
