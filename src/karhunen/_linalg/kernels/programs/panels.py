"""Reading a tile of a matrix of any type and layout into panels, shifted and scaled on the way.

A panel is one vector wide, and its rows are consecutive in memory. Other kernels call `fill` by its
address, so that they need no variant for each type of cell.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from karhunen._linalg.kernels.programs.program import DOUBLE, INDEX, SINGLE, program
from karhunen._sources.arrays import DType

if TYPE_CHECKING:
    from karhunen._linalg.kernels.programs.code import Code, Pointer, Variable
    from karhunen._linalg.kernels.programs.values import Operand, Value

MAX_SIDE = 512
"""Of a tile."""
_EXACT_IN_SINGLE = tuple(map(np.dtype, ("f4", "f2", "i1", "u1")))
_STORED = (DOUBLE, *_EXACT_IN_SINGLE, *map(np.dtype, ("i2", "u2", "i4", "i8")))
READABLE = frozenset([*((x, DOUBLE) for x in _STORED), *((x, SINGLE) for x in _EXACT_IN_SINGLE)])
"""The pairs of a stored type and a precision in which kernels can read it."""


class View(NamedTuple):
    """The record that describes a matrix to a kernel. Strides count bytes.

    The last four are addresses of vectors, or zero where there is nothing to subtract or multiply.
    """

    fill: Value
    cells: Value
    end: Value
    cell_bytes: Value
    down: Value
    across: Value
    row_origins: Value
    row_factors: Value
    column_origins: Value
    column_factors: Value


def view_of(code: Code, address: Value) -> View:
    return View(*((code.pointer(address, INDEX) + i).load() for i in range(len(View._fields))))


class Tile(NamedTuple):
    view_at: Value
    top: Value
    height: Value
    left: Value
    width: Value

    def read(self, code: Code, panels: Pointer, depth: Operand, sums_at: Operand = 0) -> None:
        code.call(view_of(code, self.view_at).fill, *self, panels.address, depth, sums_at)


def transposed(vectors: list[Value]) -> list[Value]:
    """Each stage exchanges one bit of a lane's number with that of its vector's."""
    lanes, bit = len(vectors), 1
    while bit < lanes:
        lows = [i - bit + lanes if i & bit else i for i in range(lanes)]
        vectors = [
            vectors[i - bit].shuffled([lane + bit for lane in lows], vectors[i])
            if i & bit
            else vectors[i].shuffled(lows, vectors[i + bit])
            for i in range(lanes)
        ]
        bit *= 2
    return vectors


@program(lambda _: READABLE)
def fill(
    code: Code,
    stored: DType,
    precision: DType,
    view_at: Value,
    top: Value,
    height: Value,
    left: Value,
    width: Value,
    panels_at: Value,
    depth: Value,
    sums_at: Value,
) -> None:
    """Write the tile in panels `depth` rows apart, with rows of zeros up to a whole vector's count.

    Lanes beyond the last column may hold anything. If there are `sums`, they get each column's
    sum, with the rows' factors as weights; and `MAX_SIDE` further on, its sum of squares.
    """
    view, lanes = view_of(code, view_at), code.lanes(precision)
    panels, sums = code.pointer(panels_at, precision), code.pointer(sums_at, precision)
    zero, spare = code.number(0, precision, lanes), code.local(stored, lanes * lanes)
    is_scaled, is_summed = (view.row_factors | view.column_factors).differs(0), sums_at.differs(0)

    def padded(address: Value, first: Value, count: Value, absent: float) -> Pointer:
        given, copy = code.pointer(address, precision) + first, code.local(precision, MAX_SIDE)
        for at in code.range(0, count, lanes):
            (copy + at).store(zero.like(absent))
        for at in code.range(0, address.differs(0).choose(count, 0), lanes):
            (copy + at).store(
                (given + at).load_where(code.first_lanes(count - at, precision, lanes), zero)
            )
        return copy

    row_origins = padded(view.row_origins, top, height, 0)
    row_factors = padded(view.row_factors, top, height, 1)
    column_origins = padded(view.column_origins, left, width, 0)
    column_factors = padded(view.column_factors, left, width, 1)
    for column in code.range(0, is_summed.choose(width, 0), lanes):
        (sums + column).store(zero)
        (sums + MAX_SIDE + column).store(zero)

    def squares(
        corner: Value, n_lines: Value, apart: Value, length: Value, step: Value
    ) -> Iterator[tuple[Value, list[Variable]]]:
        """Load a vector from each of a few lines, all along them. The last line may be repeated."""
        last = n_lines.at_most(lanes) - 1
        offsets = [last.at_most(i) * apart for i in range(lanes)]
        # A vector may run on past its line, but not past the matrix.
        limit = view.end - offsets[-1].at_least(0) - lanes * stored.itemsize
        limit = step.equals(stored.itemsize).choose(limit, 0)
        for at in code.range(0, length, lanes):
            start, loaded = (
                corner + at * step,
                [code.variable(zero, precision, lanes) for _ in offsets],
            )
            with code.either(start <= limit) as (directly, cell_by_cell):
                with directly:
                    for each, offset in zip(loaded, offsets, strict=True):
                        each.set(code.pointer(start + offset, stored).read(precision, lanes))
                with cell_by_cell:
                    for line in code.range(0, lanes):
                        for i in code.range(0, lanes):
                            inside = last.at_most(line) * apart + i.at_most(length - at - 1) * step
                            (spare + line * lanes + i).store(
                                code.pointer(start + inside, stored).load()
                            )
                    for number, each in enumerate(loaded):
                        each.set((spare + number * lanes).read(precision, lanes))
            yield at, loaded

    def write(rows: list[Variable], row: Value, column: Value) -> None:
        origin, weights = (column_origins + column).load(lanes), row_factors + row
        for i, each in enumerate(rows):
            each.set(each.value - origin - (row_origins + row + i).load())
        with code.when(is_scaled):
            factor = (column_factors + column).load(lanes)
            for i, each in enumerate(rows):
                each.set(each.value * factor * (weights + i).load())
        with code.when(height - row < lanes):
            for i, each in enumerate(rows):
                each.set((height - row > i).choose(each.value, 0))
        vectors, place = [each.value for each in rows], panels + column * depth + row * lanes
        for i, cells in enumerate(vectors):
            (place + i * lanes).store(cells)
        with code.when(is_summed):
            (sums + column).add(
                sum((x * (weights + i).load() for i, x in enumerate(vectors)), zero)
            )
            (sums + MAX_SIDE + column).add(sum((x * x for x in vectors), zero))

    corner, down, across = view.cells + top * view.down + left * view.across, view.down, view.across
    is_by_column = down.equals(stored.itemsize) & across.differs(stored.itemsize)
    for row in code.range(0, is_by_column.choose(code.number(0), height), lanes):
        for column, rows in squares(corner + row * down, height - row, down, width, across):
            write(rows, row, column)
    for column in code.range(0, is_by_column.choose(width, 0), lanes):
        for row, lines in squares(corner + column * across, width - column, across, height, down):
            for line, cells in zip(lines, transposed([each.value for each in lines]), strict=True):
                line.set(cells)
            write(lines, row, column)
