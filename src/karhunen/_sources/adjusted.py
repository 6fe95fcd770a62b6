"""Rows less the effects of known conditions, `X - design @ effects`, never formed as a whole."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._sources.arrays import Array, DType, Matrix, result_type
from karhunen._sources.mapped import map_blocks, number_rows, row_numbers
from karhunen._sources.source import Block, DenseSource, Factored, Source, T, checked_weights
from karhunen._sources.sparse import canonical, in_memory
from karhunen._sources.stream import StreamSource
from karhunen._sources.threads import runs

_TILE_CELLS = 2**21


@dataclass(frozen=True)
class Adjustment:
    """What is taken from each row. It holds no cells, as it may travel to a cluster."""

    design: Matrix
    """Sparse, with a row for each row of the table."""
    effects: Array
    levels: Array
    """The one value of each column that the conditions wholly explain; NaN for the others."""
    dtype: DType
    weights: Array | None = None

    def tiles(self, block: Block) -> Iterator[tuple[slice, Block]]:
        """Yield the adjusted rows of a numbered block, a few at a time."""
        whole, is_level = in_memory(block), ~np.isnan(self.levels)
        n, step = whole.n_rows, max(_TILE_CELLS // whole.n_columns, 16)
        for rows in runs(n, step) if n else [slice(0, 0)]:
            part = whole.part(rows)
            cells = part.dense() - self.design[row_numbers(part)] @ self.effects
            cells[:, is_level] = 0 * cells[:, is_level] + self.levels[is_level]
            values = cells.astype(self.dtype, copy=False)
            yield rows, Block(values, self._weights_of(part), part.start, part.place)

    def beside_design(self, block: Block) -> Block:
        """Return a numbered sparse block with the columns of the design after its own."""
        design = self.design[row_numbers(block)]
        values = canonical(sparse.hstack([block.values, design], "csr", float))
        return replace(block, values=values, weights=self._weights_of(block))

    def _weights_of(self, block: Block) -> Array | None:
        return None if self.weights is None else self.weights[row_numbers(block)]

    def summarise(
        self, of_tile: Callable[[Block], T], merge: Callable[[T, T], T], block: Block
    ) -> T:
        return functools.reduce(merge, (of_tile(tile) for _, tile in self.tiles(block)))

    def fill(self, function: Callable[[Block, Any], None], block: Block, out: Any) -> None:
        for rows, tile in self.tiles(block):
            function(tile, out[rows])


def adjust_rows(source: Source, design: Matrix, effects: Array, levels: Array) -> Source:
    """Return the adjusted rows: at once if they are dense and in memory, else on each pass."""
    adjustment = Adjustment(design, effects, levels, result_type(source.dtype))
    adjusted = _Adjusted(source, adjustment)
    if source.storage != "memory":
        return adjusted
    return DenseSource(Block(adjusted.map_rows(_copy, source.n_columns, adjusted.dtype)))


def _copy(block: Block, out: Any) -> None:
    out[:, :] = block.values


class _Adjusted(Source):
    def __init__(self, source: Source, adjustment: Adjustment) -> None:
        if source.storage == "device":
            source = DenseSource(Block(source.collect().dense()))
        self._source, self._adjustment = source, adjustment
        self._numbered = number_rows(source)
        self.storage = "cluster" if source.storage == "cluster" else "file"
        self.n_rows, self.n_columns = adjustment.design.shape[0], source.n_columns
        self.dtype, self.locate = adjustment.dtype, source.locate

    def reduce(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], scratch: int = 0
    ) -> T:
        of_block = partial(self._adjustment.summarise, summarise, merge)
        return self._numbered.reduce(of_block, merge, scratch)

    def map_rows(self, function: Callable[[Block, Any], None], width: int, dtype: DType) -> Any:
        return self._numbered.map_rows(partial(self._adjustment.fill, function), width, dtype)

    def weighted(self, weights: Any) -> Source:
        checked = checked_weights(weights, self.n_rows)
        return _Adjusted(self._source, replace(self._adjustment, weights=checked))

    def select(self, positions: Sequence[int]) -> Source:
        own, places = self._adjustment, list(positions)
        fewer = replace(own, effects=own.effects[:, places], levels=own.levels[places])
        return _Adjusted(self._source.select(positions), fewer)

    def collect(self) -> Block:
        whole = adjust_rows(
            DenseSource(Block(self._source.collect().dense())),
            self._adjustment.design,
            self._adjustment.effects,
            self._adjustment.levels,
        )
        return replace(whole.collect(), weights=self._adjustment.weights)

    def count_stored(self, n_rows: int) -> int:
        return self._source.count_stored(n_rows)

    @cached_property
    def factored(self) -> Factored | None:
        source, own = self._source, self._adjustment
        is_sparse = source.storage == "sparse" or (
            isinstance(source, StreamSource) and sparse.issparse(next(iter(source.read())).values)
        )
        if not is_sparse:
            return None
        width, weights = self.n_columns + len(own.effects), own.weights
        wider = map_blocks(self._numbered, own.beside_design, width, np.dtype(float))
        weighted = own.design if weights is None else own.design.multiply(weights[:, None])
        products = (own.design.T @ weighted).toarray()
        return Factored(wider, own.effects, np.sum(products @ own.effects * own.effects, axis=0))
