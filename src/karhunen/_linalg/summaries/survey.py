"""One pass over the rows that gives their moments.

Each block is shifted by the median of a few of its rows while it is in cache, which costs almost
nothing. Everything else is read off the sums: a poor shift, squares out of range, a NaN.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.cells import check_finite
from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.products import CrossProducts, product_rows
from karhunen._linalg.basics.tiles import rescaled, root_weights, tile_rows, tiles
from karhunen._linalg.kernels import choice
from karhunen._linalg.kernels import scatter as kernel
from karhunen._linalg.summaries import constancy
from karhunen._linalg.summaries.moments import SAFE_RANGE, Moments, add_outer, merge, power_of_two
from karhunen._sources.arrays import Array, DType, Matrix, double, epsilon, real_type
from karhunen._sources.source import Block, Source
from karhunen._sources.sparse import transposed_view, with_entries
from karhunen.errors import DataError

SPARSE_PRODUCT_DENSITY = 0.03
"""Above this share of stored entries, BLAS on dense tiles beats a sparse product."""
_MAX_CANCELLATION = 16
_UNSHIFTED_CANCELLATION = 1024
_LARGE_BLOCK = 2**16
"""Cells. In a larger block of doubles, a small mean is not worth the copy that shifts it."""
_SINGLE_RANGE = (1e-12, 1e15)


def survey(
    source: Source, precision: DType, center: bool, diagonal: bool, earlier_rows: int = 0
) -> Moments:
    """Return the moments of a source, about its mean or about zero."""
    p = source.n_columns
    compiled = source.storage == "memory" and (diagonal or p <= kernel.MAX_SIDE)
    compiled = compiled and choice.suits(source, earlier_rows)
    scratch = _rows(p, precision, diagonal) * p * precision.itemsize
    if not diagonal:
        scratch += p * p * (precision.itemsize + double(precision).itemsize)
    summarise = partial(
        moments_of, precision=precision, center=center, diagonal=diagonal, compiled=compiled
    )
    return source.reduce(summarise, merge, scratch)


def _rows(n_columns: int, precision: DType, diagonal: bool) -> int:
    return tile_rows(n_columns, precision, 4 if diagonal else product_rows(n_columns))


def moments_of(
    block: Block, precision: DType, center: bool, diagonal: bool, compiled: bool = False
) -> Moments:
    n_rows, p = block.values.shape
    weight = float(n_rows if block.weights is None else block.weights.sum())
    n_weighted = n_rows if block.weights is None else int(np.count_nonzero(block.weights))
    centred = center and weight > 0
    wide, unit = double(precision), np.ones(p)
    with np.errstate(all="ignore"):
        origin = _origin(block, precision, compiled).astype(wide) if centred else np.zeros(p, wide)
        limit = _MAX_CANCELLATION if origin.any() or precision != wide else _UNSHIFTED_CANCELLATION
        for corrections_left in range(4, -1, -1):
            sums, scatter = choice.kernel_or_twin(
                compiled and bool((unit == 1).all()),
                partial(
                    kernel.sums_and_products,
                    block.values,
                    origin,
                    block.weights,
                    precision,
                    diagonal,
                ),
                partial(_accumulate, block, origin, unit, precision, diagonal),
            )
            squares = scatter if diagonal else scatter.diagonal().real
            mean = sums / weight if centred else np.zeros(p, wide)
            excess = weight * np.abs(mean) ** 2
            peaks = _peaks_out_of_range(block, origin, squares, precision)
            far = excess > limit * (squares - excess)
            if not corrections_left or not (peaks.any() or far.any()):
                break
            if peaks.any():
                precision, unit = wide, np.where(peaks > 0, power_of_two(peaks), unit)
            else:
                nearer = (origin + mean * unit).astype(precision)
                origin = np.where(far, nearer, origin)
        eps = epsilon(precision) * (1 if diagonal else _drift(block))
        rounding = eps * squares
        if diagonal:
            scatter -= excess
        else:
            add_outer(scatter, mean.conj() * -weight, mean)
    centre = Centre(origin, mean * unit)
    found = Moments(n_rows, n_weighted, weight, centre, unit, scatter, eps, excess, rounding)
    return replace(found, band=_band(block, found)) if centred else found


def _band(block: Block, moments: Moments) -> Array | None:
    """Look again at the columns whose spread is small enough to be nothing but rounding."""
    device, level = block.device, moments.centre.value
    stored = device.dtype_of(block.values)
    widths = constancy.reach(stored) * np.abs(level)
    # A variance this small may have come out below zero.
    is_narrow = np.sqrt(np.abs(moments.squares) / moments.weight) <= widths / moments.unit
    if not (constancy.reach(stored) and is_narrow.any()):
        return None
    band = np.where(is_narrow, constancy.band_of(level[None], stored), [[np.inf], [-np.inf]])
    if len(columns := np.flatnonzero(is_narrow & (moments.squares != 0))):
        for part in _columns_by_tiles(block, columns, level.dtype):
            cells = part.dense() if part.weights is None else part.dense()[part.weights > 0]
            band[:, columns] = constancy.common(band[:, columns], constancy.band_of(cells, stored))
    return band


def _columns_by_tiles(block: Block, columns: Array, dtype: DType) -> Iterator[Block]:
    device, step = block.device, tile_rows(block.values.shape[1], dtype, 4)
    for rows, tile in tiles(block, None, dtype, step, keep_sparse=True):
        if sparse.issparse(tile):
            tile = tile[:, columns]
        else:
            tile = device.xp.take(tile, device.put(columns), axis=1)
        weights = None if block.weights is None else block.weights[rows]
        yield replace(block, values=tile, weights=weights)


def _origin(block: Block, precision: DType, is_shift_free: bool) -> Array:
    """Return medians of a few rows. They are values of the data, so a constant column vanishes."""
    values, device = block.values, block.device
    n_rows, p = values.shape
    usable = None if block.weights is None else np.flatnonzero(block.weights)
    population = n_rows if usable is None else len(usable)
    count = min(population, 63 if p <= 4096 else 5)
    rows = np.arange(1, 2 * count, 2) * population // (2 * count)
    rows = rows if usable is None else usable[rows]
    if not device.is_host:
        sample = device.get(device.xp.take(values, device.put(rows), axis=0))
    elif sparse.issparse(values):
        sample = values[rows].toarray()
        sample[:, ~sample.all(axis=0)] = 0  # A shift would fill in these columns.
    else:
        sample = values[rows]
    ordered = np.sort(sample, axis=0)
    median = ordered[count // 2]
    is_shift_dear = not is_shift_free and n_rows * p > _LARGE_BLOCK
    if is_shift_dear and sample.dtype == precision == np.float64:
        spread = ordered[3 * count // 4] - ordered[count // 4]
        if np.all(np.abs(median) <= 12 * spread) and median @ median <= 4 * (spread @ spread):
            return np.zeros(p)
    return np.asarray(median)


def _is_very_sparse(block: Block) -> bool:
    values = block.values
    limit = SPARSE_PRODUCT_DENSITY * math.prod(values.shape)
    return bool(sparse.issparse(values) and values.nnz < limit)


def _drift(block: Block) -> float:
    """Return how many times as coarse as BLAS's the sums are: SciPy adds their terms one by one."""
    if not _is_very_sparse(block):
        return 1.0
    return max(1.0, float(np.bincount(block.values.indices).max(initial=0)) / 64)


def _accumulate(
    block: Block, origin: Array, unit: Array, precision: DType, diagonal: bool
) -> tuple[Array, Array]:
    """Return the weighted sums and cross-products of `(values - origin) / unit`."""
    device, p, wide = block.device, block.values.shape[1], double(precision)
    keep_sparse = sparse.issparse(block.values) and (diagonal or _is_very_sparse(block))
    gain = None if (unit == 1).all() else device.put(1 / unit)
    # An unshifted tile may be the data itself, which must not be rescaled.
    is_plain = device.is_host and gain is None and block.weights is None
    shift = None if is_plain and not origin.any() else origin
    sums = device.zeros((p,), wide)
    squares = device.zeros((p,), real_type(wide))
    products = CrossProducts(0 if diagonal or keep_sparse else p, precision, device)
    pairs = np.zeros((p, p), wide) if keep_sparse and not diagonal else None
    ones = device.zeros((0,), precision)
    for rows, tile in tiles(block, shift, precision, _rows(p, precision, diagonal), keep_sparse):
        roots = root_weights(block, rows, precision)
        tile = rescaled(tile, roots, gain)
        if ones.shape[0] != tile.shape[0]:
            ones = device.put(np.ones(tile.shape[0], precision))
        if diagonal:
            squares += _squares(block, tile)
        elif pairs is not None:
            pairs += (tile.T.conj() @ tile).toarray()
        else:
            products.add(tile)
        sums += _combination(block, ones if roots is None else roots[:, 0], tile)
    scatter = device.get(squares) if diagonal else products.total() if pairs is None else pairs
    return device.get(sums), scatter


def _combination(block: Block, multiples: Matrix, tile: Matrix) -> Matrix:
    device = block.device
    if sparse.issparse(tile):
        return transposed_view(tile) @ multiples
    if device.is_host and tile.shape[1] > 256:  # NumPy's BLAS threads would compete with SciPy's.
        return np.einsum("i,ij->j", multiples, tile)
    return device.dot(device.cast(multiples, device.dtype_of(tile)), tile)


def _squares(block: Block, tile: Matrix) -> Matrix:
    if sparse.issparse(tile):
        squared = with_entries(tile, (tile.data.conj() * tile.data).real)
        return transposed_view(squared) @ np.ones(tile.shape[0], squared.dtype)
    if block.device.is_host:
        return np.einsum("ij,ij->j", tile.conj(), tile).real
    xp = block.device.xp
    return xp.sum(xp.abs(tile) ** 2, axis=0)


def _peaks_out_of_range(block: Block, origin: Array, squares: Array, precision: DType) -> Array:
    """Return the largest deviation of each column whose squares cannot be trusted; else zero."""
    low, high = SAFE_RANGE if precision == double(precision) else _SINGLE_RANGE
    peaks = np.zeros(len(origin))
    # Next to an origin of ordinary size, any other value would have left a square.
    constant = (squares == 0) & (np.abs(origin) * epsilon(precision) > low)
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
    device, peaks = block.device, np.zeros(len(origin))
    for rows, tile in tiles(block, origin, dtype, block.values.shape[0], keep_sparse=True):
        sizes = abs(rescaled(tile, root_weights(block, rows, dtype), None))
        if sparse.issparse(sizes):
            np.maximum.at(peaks, sizes.indices, sizes.data)
        else:
            peaks = np.maximum(peaks, device.get(device.xp.max(sizes, axis=0)))
    return peaks
