"""Scores of new rows, a tile at a time and without a centred copy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.cells import check_finite
from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.tiles import has_long_rows, runs, tile_rows, tiles
from karhunen._sources.arrays import Array, DType, double
from karhunen._sources.source import Block, Source
from karhunen._sources.sparse import in_memory
from karhunen.errors import DataError

_PREPARED_CELLS = 2**21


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
        step, out_type = tile_rows(len(self.matrix), dtype, 256), device.dtype_of(out)
        if not self.matrix.size:  # No score could show a bad cell.
            check_finite(block)
        with np.errstate(all="ignore"):
            for rows, tile in tiles(block, self.origin, dtype, step, keep_sparse=True):
                scores = tile @ matrix if sparse.issparse(tile) else device.dot(tile, matrix)
                scores += constant
                scores = device.cast(scores, out_type)
                if not device.xp.all(device.xp.isfinite(scores)):
                    check_finite(block)
                    raise DataError(
                        f"The result is too large for {out_type}. Look for a wild value from row "
                        f"{block.start + rows.start} on, or pass the data as float64."
                    )
                out[rows, :] = scores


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
    if source.storage in ("sparse", "cluster"):  # A cluster's chunks may be sparse.
        centre = centre.rebased(np.where(np.abs(centre.origin) > 2 * spread, centre.origin, 0))
    constant = (-centre.offset @ matrix).astype(precision)
    affine = _Affine(centre.origin, np.ascontiguousarray(matrix, precision), constant)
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
