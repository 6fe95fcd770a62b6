"""An array that is already in memory, here or on a device."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from karhunen._sources.arrays import DType, Matrix
from karhunen._sources.blas import ONE_THREAD_CELLS
from karhunen._sources.memory import reserve
from karhunen._sources.source import UNSPLIT, Block, Source, T
from karhunen._sources.threads import in_parallel, split
from karhunen._sources.weights import checked_weights


class DenseSource(Source):
    """One block, split by rows over threads. A device has its own parallelism."""

    n_rows: int

    def __init__(self, block: Block) -> None:
        self.block, self.device = block, block.device
        self.storage = "memory" if block.device.is_host else "device"
        self.n_rows, self.n_columns = block.values.shape
        self.dtype = block.device.dtype_of(block.values)

    @property
    def n_stored(self) -> int:
        return self.n_rows * self.n_columns

    def _slices(self, scratch: int) -> list[slice]:
        if not self.device.is_host or self.n_stored <= ONE_THREAD_CELLS or scratch == UNSPLIT:
            return [slice(0, self.n_rows)]
        return split(self.n_rows, self.n_stored * max(self.dtype.itemsize, 4), scratch)

    def _values(self, rows: slice) -> Matrix:
        return self.block.values[rows, :]

    def part(self, rows: slice) -> Block:
        """Return some consecutive rows, without copying them."""
        whole = self.block
        if rows == slice(0, self.n_rows):
            return whole
        weights = None if whole.weights is None else whole.weights[rows]
        return Block(
            self._values(rows), weights, whole.start + rows.start, whole.place, self.device
        )

    def reduce(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], scratch: int = 0
    ) -> T:
        parts = [self.part(rows) for rows in self._slices(scratch)]
        with self.device.current():
            return functools.reduce(merge, in_parallel(summarise, parts))

    def map_rows(
        self, function: Callable[[Block, Any], None], width: int, dtype: DType, scratch: int = 0
    ) -> Matrix:
        if self.device.is_host:
            reserve(
                self.n_rows * width * dtype.itemsize,
                f"A result of {self.n_rows:,} x {width:,}",
                "Pass fewer rows at a time, or write the scores to a file with `karhunen reduce`.",
            )
        out = (np.empty if self.device.is_host else self.device.zeros)((self.n_rows, width), dtype)
        self.fill(function, out, scratch)
        return out

    def fill(self, function: Callable[[Block, Any], None], out: Matrix, scratch: int = 0) -> None:
        """Have `function(block, out)` fill in the rows of an existing matrix."""
        slices = self._slices(scratch)
        if len(slices) == 1:
            with self.device.current():
                function(self.block, out)
        else:
            in_parallel(lambda rows: function(self.part(rows), out[rows]), slices)

    def weighted(self, weights: Any) -> "DenseSource":
        return type(self)(replace(self.block, weights=checked_weights(weights, self.n_rows)))

    def select(self, positions: Sequence[int]) -> "DenseSource":
        with self.device.current():
            return type(self)(replace(self.block, values=self.block.values[:, list(positions)]))

    def collect(self) -> Block:
        return self.block
