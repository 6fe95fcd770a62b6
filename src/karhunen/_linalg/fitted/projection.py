"""Scores of new rows, and rows from scores, a tile at a time and without a centred copy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from karhunen._linalg.basics.finite import check_finite
from karhunen._linalg.basics.operands import Affine
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes.precision import for_scores
from karhunen._sources.arrays import Array, Centre, DType, real_type, result_type
from karhunen._sources.source import UNSPLIT, Block, DenseSource, Source
from karhunen._sources.sparse import in_memory
from karhunen._sources.threads import runs
from karhunen.errors import DataError

_PREPARED_CELLS = 2**21
_QUICK_CELLS = 2**19
_FEW_AXES = 8
_HARMLESS_MEAN = {4: 16, 8: 1024}
"""How many standard deviations may be taken off after the product, by the bytes of a real.

The rounding is then about that of the cells themselves: 2e-6 of the spread, or 2e-13.
"""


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


def after_preparing(
    prepare: Callable[[Block], Block] | None, function: Callable[[Block, Any], None]
) -> Callable[[Block, Any], None]:
    """Return a function of blocks that first passes their rows through any `prepare`."""
    return function if prepare is None else _Prepared(prepare, function)


def copy_rows(block: Block, out: Any) -> None:
    device = block.device
    out[...] = device.cast(block.exact() if device.is_host else block.values, device.dtype_of(out))


def project(
    source: Source,
    centre: Centre,
    spread: Array,
    matrix: Array,
    dtype: DType,
    prepare: Callable[[Block], Block] | None = None,
    gain: Array | None = None,
) -> Any:
    """Return `(rows - centre) @ diag(gain) @ matrix`, in the kind of array that the source gives.

    `spread` is each column's standard deviation, which tells where centring can wait.
    """
    source = source.nearest()
    precision, k = for_scores(source, matrix, dtype, gain), matrix.shape[1]
    centre, n_rows = centre.rounded(precision), source.n_rows or math.inf
    sizes = np.abs(centre.origin)
    is_far = sizes > _HARMLESS_MEAN[real_type(precision).itemsize] * spread
    if source.storage in ("sparse", "cluster"):  # A cluster's chunks may be sparse.
        centre = centre.rebased(np.where(is_far, centre.origin, 0))
    elif not is_far.any() and n_rows * source.n_columns > ops.FEWEST_CELLS:
        # With few rows, shifting them takes less than finding the scores of the mean.
        is_shifted = n_rows < 32 * k and ops.is_compiled_for("product", source)
        centre = Centre(centre.origin, 0 * sizes) if is_shifted else Centre(0 * sizes, centre.value)
    offset = centre.offset if gain is None else centre.offset * gain
    # BLAS would wake threads, which go on spinning.
    constant = -np.einsum("i,ij->j", offset, matrix) if offset.any() else np.zeros(k)
    origin = centre.origin if centre.origin.any() else None
    affine = Affine(origin, gain, matrix, constant, precision)
    return _map_rows(source, affine, dtype, prepare)


def project_few(
    rows: Array, centre: Centre, spread: Array, matrix: Array, gain: Array | None
) -> Array | None:
    """Return the scores of a modest array, with few checks; None unless all is ordinary."""
    (p, k), dtype, (mean, lost) = matrix.shape, matrix.dtype, (centre.origin, centre.offset)
    most = _QUICK_CELLS * (1 + (k <= _FEW_AXES))
    if rows.shape[1:] != (p,) or not (0 < rows.size <= most and 0 < p * k <= _QUICK_CELLS):
        return None
    # Long integers need care.
    is_plain = rows.dtype == dtype or (rows.dtype.kind in "iuf" and rows.itemsize < 8)
    if not (is_plain and dtype.kind == "f" and result_type(rows.dtype) == dtype):
        return None
    if rows.size <= ops.FEWEST_CELLS:
        if not math.isfinite(np.vdot(centred := rows - mean, centred)):
            return None
        centred -= lost
        if gain is not None:
            centred *= gain
        return np.asarray(centred.dot(matrix))
    if gain is not None and not 1e-30 < gain.max() < 1e30:
        return None
    is_near = (np.abs(mean) <= _HARMLESS_MEAN[dtype.itemsize] * spread).all()
    origin: Array | None = mean
    constant = np.zeros(k)
    # With few rows, a kernel shifts them sooner than the scores of the mean are found.
    if not (is_near and len(rows) < 32 * k and ops.is_compiled("product", rows)):
        origin, offset = (None, mean + lost) if is_near else (mean, lost)
        constant = np.einsum("i,ij", -offset if gain is None else -offset * gain, matrix)
    out = np.empty((len(rows), k), dtype)
    affine = Affine(origin, None if gain is None else gain.astype(dtype), matrix, constant, dtype)
    return out if ops.shifted_product(Block(rows), affine, out) else None


def reconstruct(scores: Source, matrix: Array, mean: Array, dtype: DType) -> Any:
    """Return `scores @ matrix + mean`."""
    affine = Affine(None, None, matrix, mean, for_scores(scores, matrix, dtype))
    return _map_rows(scores, affine, dtype)


def _map_rows(
    source: Source, affine: Affine, dtype: DType, prepare: Callable[[Block], Block] | None = None
) -> Any:
    """Return the affine map of every row, after any `prepare`."""
    write, width = partial(_write_map, affine), affine.matrix.shape[1]
    is_plain = source.storage == "memory" and prepare is None
    if is_plain and isinstance(source, DenseSource) and ops.is_compiled_for("product", source):
        return source.map_rows(write, width, dtype, UNSPLIT)  # A kernel shares out its own work.
    return source.map_rows(after_preparing(prepare, write), width, dtype)


def _write_map(affine: Affine, block: Block, out: Any) -> None:
    """Write the affine map of a block's rows, or name the cell that keeps it from being finite."""
    if not affine.matrix.size:  # No score could show a bad cell.
        check_finite(block)
    elif not ops.shifted_product(block, affine, out):
        check_finite(block)
        row = np.flatnonzero(~np.isfinite(block.device.get(out)).all(axis=1))[0]
        raise DataError(
            f"The result is too large for {block.device.dtype_of(out)}. Look for a wild value from "
            f"row {block.start + row} on, or pass the data as float64."
        )
