"""A matrix as a kernel reads it: shifted and scaled along either side, without a copy."""

import ctypes
from typing import NamedTuple

import numpy as np

from karhunen._linalg.kernels.machine import kernel
from karhunen._linalg.kernels.programs import panels
from karhunen._sources.arrays import Array, DType

_Record = ctypes.c_int64 * len(panels.View._fields)


class Side(NamedTuple):
    """What is subtracted from each row, or each column, and what it is then multiplied by."""

    origins: Array | None = None
    factors: Array | None = None


class Shifted(NamedTuple):
    values: Array
    rows: Side = Side()
    columns: Side = Side()

    @property
    def is_plain(self) -> bool:
        return all(each is None for each in self.rows + self.columns)

    @property
    def T(self) -> "Shifted":
        return Shifted(self.values.T, self.columns, self.rows)


class Reading:
    """The record of a matrix, at an `address` that holds for as long as this object lives."""

    def __init__(self, matrix: Shifted, precision: DType) -> None:
        values, rows, columns = matrix
        (n_rows, n_columns), (down, across) = values.shape, values.strides
        cells, size = values.ctypes.data, values.itemsize
        end = cells + max(down * (n_rows - 1), 0) + max(across * (n_columns - 1), 0) + size
        fill = kernel(panels.fill, values.dtype, precision).address
        record = _Record(fill, cells, end, size, down, across)
        self.address, self._alive = ctypes.addressof(record), [record, values]
        for place, vector in enumerate(rows + columns, -4):
            if vector is not None:
                # A kernel trusts its addresses.
                assert vector.shape == (n_rows if place < -2 else n_columns,)
                self._alive.append(vector := np.ascontiguousarray(vector, precision))
                record[place] = vector.ctypes.data
