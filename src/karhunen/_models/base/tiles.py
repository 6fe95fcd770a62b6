"""A function of each row, worked out a tile at a time in whatever storage the rows lie."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.finite import check_finite
from karhunen._linalg.blanks.filler import blanks_of
from karhunen._models.base.cells import real, refusing_blanks
from karhunen._sources.arrays import Array, DType
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block
from karhunen._sources.sparse import row_view
from karhunen._sources.threads import in_parallel, runs, split
from karhunen._tables.table import Table

_TILE_CELLS = 2**15
_FEWEST_TILE_ROWS = 64
_LARGER_TILES = 32
"""A function that needs no more than the rows themselves gets so many times the usual cells."""


def dense_tiles(block: Block, cost: int) -> Iterator[tuple[slice, Array]]:
    """Yield runs of rows as doubles: few enough that `cost` cells for each stay in cache."""
    values = block.values
    for rows in runs(values.shape[0], max(_TILE_CELLS // cost, _FEWEST_TILE_ROWS)):
        part = row_view(values, rows) if sparse.issparse(values) else values[rows, :]
        yield rows, replace(block, values=part).dense().astype(float, copy=False)


def in_tiles(function: Callable[[Array], Array], values: Array, out: Array, cost: int) -> Array:
    """Fill `out` with a function of the rows, on as many threads as the work is worth."""

    def fill(part: slice) -> None:
        for rows, tile in dense_tiles(Block(values[part]), cost):
            out[part][rows] = function(tile)

    in_parallel(fill, split(len(values), 8 * len(values) * cost))
    return out


def mapped_rows(
    table: Table,
    function: Callable[[Array], Array],
    width: int,
    dtype: DType,
    cost: int | None = None,
    has_blanks: bool = False,
) -> Any:
    """Return a function of the rows of a table. `cost` is the cells that it needs for each."""
    cost = cost or 1 + table.source.n_columns // _LARGER_TILES
    check = blanks_of if has_blanks else check_finite

    def fill(block: Block, out: Any) -> None:
        for rows, tile in dense_tiles(block, cost):
            check(Block(tile, start=block.start + rows.start, place=block.place))
            out[rows, :] = block.device.put(function(tile), dtype)

    with real(table).naming_cells() if has_blanks else refusing_blanks(table):
        if table.source.storage != "memory":
            return table.in_kind(table.source.map_rows(fill, width, dtype))
        check(Block(values := table.dense()))
    size = len(values) * width * dtype.itemsize
    reserve(size, f"A result of {len(values):,} x {width:,}", "Pass fewer rows at a time.")
    return in_tiles(function, values, np.empty((len(values), width), dtype), cost)
