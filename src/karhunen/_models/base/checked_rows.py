"""The checks on cells that most estimators need: enough, real, and none of them blank."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.finite import CellError, check_finite
from karhunen._linalg.blanks.filler import blanks_of
from karhunen._sources.arrays import Array, DType, result_type
from karhunen._sources.integers import check_bits_kept
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block
from karhunen._sources.sparse import row_view
from karhunen._sources.threads import in_parallel, runs, split
from karhunen._tables.table import Table
from karhunen.errors import DataError

_TILE_CELLS = 2**15
_FEWEST_TILE_ROWS = 64
_LARGER_TILES = 32
"""A function that needs no more than the rows themselves gets so many times the usual cells."""


def check_rows(n_rows: float, fewest: int = 2) -> None:
    """The wording is what scikit-learn's checks look for."""
    if n_rows < fewest:
        raise DataError(
            f"The data has {n_rows:g} sample(s), and this method needs at least {fewest}. Add "
            "rows. With weights, each row counts as often as its weight, and zero as none."
        )


def reserve_copies(table: Table, copies: float = 3, what: str = "X") -> None:
    """Refuse a table of which so many working copies would not fit in memory."""
    n, p = table.source.count_rows(), table.source.n_columns
    purpose = f"Working on all of {what} at once ({n:,} x {p:,})"
    reserve(int(8 * copies * n * p), purpose, "Pass a sample of the rows.")


def check_real(table: Table, what: str = "") -> Table:
    """Refuse complex cells. `what` names the table, where there are several."""
    if table.source.dtype.kind == "c":
        place = f" in {what}" if what else ""
        raise DataError(f"Complex data not supported{place}. Split each column into its two parts.")
    return table


@contextmanager
def refusing_blanks(table: Table, what: str = "") -> Iterator[None]:
    """Name a cell that turns out not to be finite, for a model without a `missing` parameter."""
    try:
        with check_real(table, what).naming_cells():
            yield
    except CellError as error:
        where = type(error)(error.place or what, error.row, error.column).where
        problem = (
            "missing (NaN). Drop the row, or have the blanks estimated by kh.analyze or "
            "`karhunen impute`"
            if np.isnan(error.value)
            else f"infinite ({error.value}). Correct it, or drop the row"
        )
        raise DataError(f"{where}: the cell is {problem}.") from None


def checked_cells(
    table: Table, what: str = "", *, copies: float = 0, dtype: Any = None, has_blanks: bool = False
) -> Array:
    """Return all the cells, which may share the data's memory. Each must be a finite real.

    There must be room for so many working `copies`. With `has_blanks`, NaN is let through.
    """
    if copies:
        reserve_copies(check_real(table, what), copies, what or "X")
    with check_real(table, what).naming_cells() if has_blanks else refusing_blanks(table, what):
        check_bits_kept((block := table.whole()).values)
        values = np.asarray(block.dense(), dtype)
        (blanks_of if has_blanks else check_finite)(Block(values))
    return values


def output_type(table: Table, fitted: DType) -> DType:
    """Return the type of a result for these rows: single only if the model and they both are."""
    return np.promote_types(fitted, result_type(table.source.dtype))


# A function of each row, worked out a tile at a time in whatever storage the rows lie.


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

    with check_real(table).naming_cells() if has_blanks else refusing_blanks(table):
        if table.source.storage != "memory":
            return table.in_kind(table.source.map_rows(fill, width, dtype))
        check(Block(values := table.dense()))
    size = len(values) * width * dtype.itemsize
    reserve(size, f"A result of {len(values):,} x {width:,}", "Pass fewer rows at a time.")
    return in_tiles(function, values, np.empty((len(values), width), dtype), cost)
