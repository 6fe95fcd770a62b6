"""Scores of new rows, a tile at a time and without a centred copy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.cells import check_finite
from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.tiles import has_long_rows, runs, tile_rows, tiles
from karhunen._sources.arrays import Array, DType, double, real_type
from karhunen._sources.source import Block, Source
from karhunen._sources.sparse import in_memory
from karhunen.errors import DataError

_PREPARED_CELLS = 2**21
FEW_CELLS = 2**13
"""Up to here rows are always centred first, so that `PCA`'s short way gives the same bits."""
_WIDE = 128
_LARGE_MATRIX = 2**17
_HARMLESS_MEAN = {4: 16, 8: 1024}
"""How many standard deviations may be taken off after the product, by the bytes of a real.

The rounding is then about that of the cells themselves: 2e-6 of the spread, or 2e-13.
"""


@dataclass(frozen=True)
class _Affine:
    """`(rows - origin) @ matrix + constant`."""

    origin: Array | None
    matrix: Array
    constant: Array

    def __call__(self, block: Block, out: Any) -> None:
        device, dtype = block.device, self.matrix.dtype
        if sparse.issparse(block.values) and has_long_rows(block.values):
            dtype = double(dtype)
        matrix, constant = device.put(self.matrix, dtype), device.put(self.constant)
        if sparse.issparse(block.values):
            matrix = np.ascontiguousarray(matrix)
        (p, k), out_type = self.matrix.shape, device.dtype_of(out)
        # BLAS copies the matrix for each tile, so a large one needs many rows to pay for that.
        step = tile_rows(max(p, k), dtype, 256 if p * k < _LARGE_MATRIX else 2048)
        is_direct = device.is_host and out_type == dtype and not sparse.issparse(block.values)
        if is_direct and 1 < k < _WIDE and block.values.shape[0] > 64:
            # One long loop, where broadcasting makes one a row.
            constant = constant[None].repeat(min(step, len(out)), axis=0)
        if not self.matrix.size:  # No score could show a bad cell.
            check_finite(block)
        with np.errstate(all="ignore"):
            for rows, tile in tiles(block, self.origin, dtype, step, keep_sparse=True):
                if is_direct:
                    scores = np.matmul(tile, matrix, out=out[rows])
                    scores += constant[: len(scores)] if constant.ndim == 2 else constant
                else:
                    scores = tile @ matrix if sparse.issparse(tile) else device.dot(tile, matrix)
                    scores += constant
                    out[rows, :] = scores = device.cast(scores, out_type)
                if not device.xp.all(device.xp.isfinite(scores)):
                    check_finite(block)
                    raise DataError(
                        f"The result is too large for {out_type}. Look for a wild value from row "
                        f"{block.start + rows.start} on, or pass the data as float64."
                    )


@dataclass(frozen=True)
class _Prepared:
    """Passes each run of rows through `prepare` on its way to `function`."""

    prepare: Callable[[Block], Block]
    function: Callable[[Block, Any], None]

    def __call__(self, block: Block, out: Any) -> None:
        whole = in_memory(block)
        step = max(1, _PREPARED_CELLS // whole.n_columns)
        for rows in runs(whole.n_rows, step):
            self.function(self.prepare(whole.part(rows)), out[rows, :])


def prepared(
    prepare: Callable[[Block], Block] | None, function: Callable[[Block, Any], None]
) -> Callable[[Block, Any], None]:
    return function if prepare is None else _Prepared(prepare, function)


def copy_rows(block: Block, out: Any) -> None:
    device = block.device
    out[...] = device.cast(block.dense() if device.is_host else block.values, device.dtype_of(out))


def project(
    source: Source,
    centre: Centre,
    spread: Array,
    matrix: Array,
    dtype: DType,
    prepare: Callable[[Block], Block] | None = None,
) -> Any:
    """Return `(rows - centre) @ matrix`, in the kind of array that the source gives.

    `spread` is each column's standard deviation, which tells where centring can wait.
    """
    precision = _precision(source, matrix, dtype)
    centre = centre.rounded(precision)
    is_large = (source.n_rows or math.inf) * source.n_columns > FEW_CELLS
    reach = _HARMLESS_MEAN[real_type(precision).itemsize] * spread
    if source.storage in ("sparse", "cluster"):  # A cluster's chunks may be sparse.
        centre = centre.rebased(np.where(np.abs(centre.origin) > 2 * spread, centre.origin, 0))
    elif is_large and np.all(np.abs(centre.origin) <= reach):
        centre = centre.rebased(np.zeros_like(centre.origin))
    constant = (-centre.offset @ matrix).astype(precision)
    origin = centre.origin if centre.origin.any() else None
    affine = _Affine(origin, np.asarray(matrix, precision), constant)
    return source.map_rows(prepared(prepare, affine), matrix.shape[1], dtype)


def reconstruct(scores: Source, matrix: Array, mean: Array, dtype: DType) -> Any:
    """Return `scores @ matrix + mean`."""
    precision = _precision(scores, matrix, dtype)
    affine = _Affine(None, np.ascontiguousarray(matrix, precision), mean.astype(precision))
    return scores.map_rows(affine, len(mean), dtype)


def _precision(source: Source, matrix: Array, dtype: DType) -> DType:
    if dtype == double(dtype) or source.storage == "device":
        return double(dtype)
    return dtype if 1e-30 < np.abs(matrix).max(initial=0) < 1e30 else double(dtype)
