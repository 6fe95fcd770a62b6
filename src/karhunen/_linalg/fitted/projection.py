"""Scores of new rows, a tile at a time and without a centred copy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.cells import check_finite
from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.tiles import has_long_rows, runs, tile_rows, tiles
from karhunen._linalg.kernels import choice
from karhunen._linalg.kernels import sparse as sparse_kernel
from karhunen._linalg.kernels.product import write_product
from karhunen._linalg.kernels.shifted import Shifted, Side
from karhunen._sources.arrays import Array, DType, Matrix, double, real_type, result_type
from karhunen._sources.dense import DenseSource
from karhunen._sources.source import UNSPLIT, Block, Source
from karhunen._sources.sparse import in_memory
from karhunen.errors import DataError

_PREPARED_CELLS = 2**21
_QUICK_CELLS = 2**19
_LONG_LOOP = 512
_LARGE_MATRIX = 2**17
_HARMLESS_MEAN = {4: 16, 8: 1024}
"""How many standard deviations may be taken off after the product, by the bytes of a real.

The rounding is then about that of the cells themselves: 2e-6 of the spread, or 2e-13.
"""


@dataclass(frozen=True)
class _Affine:
    """`(rows - origin) @ diag(gain) @ matrix + constant`."""

    origin: Array | None
    gain: Array | None
    matrix: Array
    constant: Array
    precision: DType

    def __call__(self, block: Block, out: Any) -> None:
        is_suited = choice.reads(block.values, self.precision, self.origin) and self.matrix.size > 0
        is_suited = is_suited and out.dtype == self.precision and out.flags.c_contiguous
        kernel = self._by_sparse_kernel if sparse.issparse(block.values) else self._by_kernel
        ways = partial(kernel, block, out), partial(self._by_library, block, out)
        if not choice.kernel_or_twin(is_suited, *ways):
            check_finite(block)
            device = block.device
            row = np.flatnonzero(~np.isfinite(device.get(out)).all(axis=1))[0]
            raise DataError(
                f"The result is too large for {device.dtype_of(out)}. Look for a wild value from "
                f"row {block.start + row} on, or pass the data as float64."
            )

    @cached_property
    def _whole_matrix(self) -> Array:
        matrix = self.matrix if self.gain is None else self.matrix * self.gain[:, None]
        return np.asarray(matrix, self.precision)

    # Each way returns whether the result is finite.

    def _by_kernel(self, block: Block, out: Array) -> bool:
        is_readable = choice.reads_type(self.matrix.dtype, self.precision)
        factor = (
            Shifted(self.matrix, Side(factors=self.gain))
            if is_readable
            else Shifted(self._whole_matrix)
        )
        return write_product(
            Shifted(block.values, columns=Side(self.origin)), factor, out, self.constant
        )

    def _by_sparse_kernel(self, block: Block, out: Array) -> bool:
        for rows, tile in tiles(block, self.origin, self.precision, 0, keep_sparse=True):
            sparse_kernel.write_product(tile, self._whole_matrix, out[rows], self.constant)
        return bool(np.isfinite(out).all())

    def _by_library(self, block: Block, out: Any) -> bool:
        device, dtype, is_sparse = block.device, self.precision, sparse.issparse(block.values)
        if is_sparse and has_long_rows(block.values):
            dtype = double(dtype)
        matrix = device.put(self._whole_matrix, dtype)
        constant = device.put(self.constant, self.precision)
        if is_sparse and matrix.shape[1] != 2:
            matrix = np.ascontiguousarray(matrix)
        (p, k), out_type = self.matrix.shape, device.dtype_of(out)
        # BLAS copies the matrix for each tile, so a large one needs many rows to pay for that.
        step = tile_rows(max(p, k), dtype, 256 if p * k < _LARGE_MATRIX else 2048)
        is_direct = device.is_host and out_type == dtype and not is_sparse
        if not k:  # No score could show a bad cell.
            check_finite(block)
            return True
        with np.errstate(all="ignore"):
            for rows, tile in tiles(block, self.origin, dtype, step, keep_sparse=True):
                if is_direct:
                    _add_to_rows(scores := np.matmul(tile, matrix, out=out[rows]), constant)
                else:
                    scores = (
                        _sparse_product(tile, matrix) if is_sparse else device.dot(tile, matrix)
                    )
                    scores += constant
                    out[rows, :] = scores = device.cast(scores, out_type)
                if not device.xp.all(device.xp.isfinite(scores)):
                    return False
        return True


def _sparse_product(tile: Matrix, matrix: Array) -> Matrix:
    """SciPy multiplies by one vector over twice as fast as by two."""
    return (
        np.column_stack([tile @ each for each in matrix.T])
        if matrix.shape[1] == 2
        else tile @ matrix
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
    gain: Array | None = None,
) -> Any:
    """Return `(rows - centre) @ diag(gain) @ matrix`, in the kind of array that the source gives.

    `spread` is each column's standard deviation, which tells where centring can wait.
    """
    source = source.nearest()
    precision, k = _precision(source, matrix, dtype, gain), matrix.shape[1]
    centre, n_rows = centre.rounded(precision), source.n_rows or math.inf
    sizes = np.abs(centre.origin)
    is_far = sizes > _HARMLESS_MEAN[real_type(precision).itemsize] * spread
    if source.storage in ("sparse", "cluster"):  # A cluster's chunks may be sparse.
        centre = centre.rebased(np.where(is_far, centre.origin, 0))
    elif not is_far.any() and n_rows * source.n_columns > choice.FEWEST_CELLS:
        # With few rows, shifting them takes less than finding the scores of the mean.
        is_shifted = n_rows < 32 * k and choice.suits(source)
        centre = Centre(centre.origin, 0 * sizes) if is_shifted else Centre(0 * sizes, centre.value)
    offset = centre.offset if gain is None else centre.offset * gain
    # BLAS would wake threads, which go on spinning.
    constant = -np.einsum("i,ij->j", offset, matrix) if offset.any() else np.zeros(k)
    affine = _Affine(
        centre.origin if centre.origin.any() else None, gain, matrix, constant, precision
    )
    return _mapped(source, prepared(prepare, affine), k, dtype)


def project_few(
    rows: Array, centre: Centre, spread: Array, matrix: Array, gain: Array | None
) -> Array | None:
    """The same for a modest array, with few checks. Return None unless all is ordinary."""
    (p, k), dtype, (mean, lost) = matrix.shape, matrix.dtype, (centre.origin, centre.offset)
    if rows.shape[1:] != (p,) or not (0 < rows.size <= _QUICK_CELLS and 0 < p * k <= _QUICK_CELLS):
        return None
    # Long integers need care.
    is_plain = rows.dtype == dtype or (rows.dtype.kind in "iuf" and rows.itemsize < 8)
    if not (is_plain and dtype.kind == "f" and result_type(rows.dtype) == dtype):
        return None
    if rows.size <= choice.FEWEST_CELLS:
        if not math.isfinite(np.vdot(centred := rows - mean, centred)):
            return None
        centred -= lost
        if gain is not None:
            centred *= gain
        return np.asarray(centred.dot(matrix))
    is_near = (np.abs(mean) <= _HARMLESS_MEAN[dtype.itemsize] * spread).all()
    out, offset = np.empty((len(rows), k), dtype), mean + lost if is_near else lost
    constant = np.einsum("i,ij", -offset if gain is None else -offset * gain, matrix)

    def by_kernel() -> bool:
        shifted = Shifted(rows, columns=Side(None if is_near else mean))
        return write_product(shifted, Shifted(matrix, Side(factors=gain)), out, constant)

    def by_library() -> bool:
        with np.errstate(all="ignore"):
            whole = matrix if gain is None else np.multiply(matrix, gain[:, None], dtype=dtype)
            np.matmul(rows.astype(dtype, copy=False) if is_near else rows - mean, whole, out=out)
            _add_to_rows(out, constant.astype(dtype))
        return bool(np.isfinite(out).all())

    return out if choice.kernel_or_twin(choice.reads(rows, dtype), by_kernel, by_library) else None


def _add_to_rows(matrix: Array, row: Array) -> None:
    """Broadcasting would make a loop of each row, which is slow if they are short."""
    together = _LONG_LOOP // len(row) if matrix.flags.c_contiguous else 0
    even = len(matrix) // together * together if 1 < together < len(matrix) else 0
    if even:
        matrix[:even].reshape(-1, together * len(row))[...] += row[None].repeat(together, 0).ravel()
    matrix[even:] += row


def reconstruct(scores: Source, matrix: Array, mean: Array, dtype: DType) -> Any:
    """Return `scores @ matrix + mean`."""
    affine = _Affine(None, None, matrix, mean, _precision(scores, matrix, dtype))
    return _mapped(scores, affine, len(mean), dtype)


def _mapped(
    source: Source, function: Callable[[Block, Any], None], width: int, dtype: DType
) -> Any:
    is_plain = source.storage == "memory" and isinstance(function, _Affine)
    if is_plain and isinstance(source, DenseSource) and choice.suits(source):
        return source.map_rows(function, width, dtype, UNSPLIT)  # A kernel shares out its own work.
    return source.map_rows(function, width, dtype)


def _precision(source: Source, matrix: Array, dtype: DType, gain: Array | None = None) -> DType:
    if dtype == double(dtype) or source.storage == "device":
        return double(dtype)
    # What is held in single precision already is in its range.
    largest = 1.0 if matrix.dtype == dtype else float(np.abs(matrix).max(initial=0))
    sizes = [largest] if gain is None else [float(gain.max()), largest * float(gain.max())]
    return dtype if min(sizes) > 1e-30 and max(sizes) < 1e30 else double(dtype)
