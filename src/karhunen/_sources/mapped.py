"""Rows that are changed block by block on their way to a solver."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from karhunen._sources.arrays import Array, DType
from karhunen._sources.source import Block, DenseSource, Source, T
from karhunen._sources.sparse import in_memory

Change = Callable[[Block], Block]


def map_blocks(source: Source, change: Change, n_columns: int, dtype: DType) -> Source:
    """Return the source of changed blocks: at once if it is in memory, else on each pass.

    `change` keeps the rows, and may give them other values and weights.
    """
    if isinstance(source, DenseSource):
        return in_memory(change(source.block))
    return _Mapped(source, change, n_columns, dtype)


def number_rows(source: Source) -> Source:
    """Return the rows with their numbers as weights, which travel with them in every storage."""
    return source.weighted(np.arange(1.0, source.count_rows() + 1))


def row_numbers(block: Block) -> Array:
    """Return where the rows of a block of `number_rows` stand in the whole, from zero."""
    return np.zeros(0, int) if block.weights is None else block.weights.astype(int) - 1


def _after(change: Change, function: Callable[..., T], block: Block, *more: Any) -> T:
    return function(change(block), *more)


def _columns(positions: list[int], block: Block) -> Block:
    return replace(block, values=block.values[:, positions])


class _Mapped(Source):
    def __init__(self, source: Source, change: Change, n_columns: int, dtype: DType) -> None:
        self._source, self._change = source, change
        self.storage, self.n_rows, self.locate = source.storage, source.n_rows, source.locate
        self.n_columns, self.dtype = n_columns, dtype

    def reduce(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], scratch: int = 0
    ) -> T:
        return self._source.reduce(partial(_after, self._change, summarise), merge, scratch)

    def map_rows(self, function: Callable[[Block, Any], None], width: int, dtype: DType) -> Any:
        return self._source.map_rows(partial(_after, self._change, function), width, dtype)

    def weighted(self, weights: Any) -> Source:
        return _Mapped(self._source.weighted(weights), self._change, self.n_columns, self.dtype)

    def select(self, positions: Sequence[int]) -> Source:
        return _Mapped(self, partial(_columns, list(positions)), len(positions), self.dtype)

    def collect(self) -> Block:
        return self._change(self._source.collect())
