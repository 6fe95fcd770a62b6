"""A block of rows, shifted and multiplied by a matrix, without a copy of the block."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.finite import check_finite
from karhunen._linalg.basics.tiles import has_long_rows, tile_rows, tiles
from karhunen._linalg.kernels import choice
from karhunen._linalg.kernels import sparse_products as sparse_kernel
from karhunen._linalg.kernels.machine import Shifted, Side
from karhunen._linalg.kernels.product import write_product
from karhunen._sources.arrays import Array, DType, Matrix, double
from karhunen._sources.source import Block
from karhunen.errors import DataError

_LONG_LOOP = 512
_LARGE_MATRIX = 2**17


@dataclass(frozen=True)
class Affine:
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
        factor = Shifted(self.matrix, Side(factors=self.gain))
        if not choice.reads_type(self.matrix.dtype, self.precision):
            factor = Shifted(self._whole_matrix)
        rows = Shifted(block.values, columns=Side(self.origin))
        return write_product(rows, factor, out, self.constant)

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
                    add_to_rows(scores := np.matmul(tile, matrix, out=out[rows]), constant)
                else:
                    scores = (_sparse_product if is_sparse else device.dot)(tile, matrix)
                    scores += constant
                    out[rows, :] = scores = device.cast(scores, out_type)
                if not device.xp.all(device.xp.isfinite(scores)):
                    return False
        return True


def _sparse_product(tile: Matrix, matrix: Array) -> Matrix:
    """SciPy multiplies by one vector over twice as fast as by two."""
    if matrix.shape[1] == 2:
        return np.column_stack([tile @ each for each in matrix.T])
    return tile @ matrix


def add_to_rows(matrix: Array, row: Array) -> None:
    """Broadcasting would make a loop of each row, which is slow if they are short."""
    together = _LONG_LOOP // len(row) if matrix.flags.c_contiguous else 0
    even = len(matrix) // together * together if 1 < together < len(matrix) else 0
    if even:
        matrix[:even].reshape(-1, together * len(row))[...] += row[None].repeat(together, 0).ravel()
    matrix[even:] += row
