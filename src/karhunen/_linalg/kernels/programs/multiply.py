"""The product of two matrices, each shifted and scaled as it is read."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

from karhunen._linalg.kernels.programs import blocks
from karhunen._linalg.kernels.programs.panels import Tile, view_of
from karhunen._linalg.kernels.programs.program import DOUBLE, LINE, SINGLE, program
from karhunen._sources.arrays import DType

if TYPE_CHECKING:
    from karhunen._linalg.kernels.programs.code import Code, Pointer
    from karhunen._linalg.kernels.programs.values import Operand, Value

WIDTH_BYTES = 1536
"""Of the columns of the result whose factor is in panels at once."""
_BANDS = 16
"""Bands of rows that use those panels before they are filled again."""


@program(lambda _: product((SINGLE, DOUBLE), (False, True)))
def multiply(
    code: Code,
    precision: DType,
    is_in_place: bool,
    scratch_at: Value,
    left_at: Value,
    right_at: Value,
    first_row: Value,
    last_row: Value,
    first_column: Value,
    last_column: Value,
    first_term: Value,
    last_term: Value,
    n_terms: Value,
    band_rows: Value,
    constant_at: Value,
    out_at: Value,
    out_width: Value,
    alarm_at: Value,
) -> None:
    """Write part of `leftᵀ right + constant`; or, without a constant, add the product to `out`.

    The alarm is set to NaN if anything is not finite.

    A `left` that needs no shifting or converting can be read in place. Its tiles have `band_rows`
    rows of the result, and `n_terms` that are summed apart before they join it.
    """
    lanes, rows_in_block = code.lanes(precision), code.instructions.block_rows
    width = WIDTH_BYTES // precision.itemsize
    out, constant = code.pointer(out_at, precision), code.pointer(constant_at, precision)
    lefts = code.pointer(scratch_at, precision)
    rights = lefts + band_rows * (last_term - first_term).rounded_up(lanes).at_most(n_terms)
    view = view_of(code, left_at)
    zero, alarm = code.number(0, precision, lanes), code.variable(0, precision, lanes)

    def write(block: list[list[Value]], row: Value, column: Value, is_first: Value) -> None:
        """Only the last vector of a row can be partial. Some processors store those slowly."""
        n_last = last_column - column - (len(block[0]) - 1) * lanes
        mask = code.first_lanes(n_last.at_most(lanes), precision, lanes)
        # Where these are whole rows, a vector may spill onto those that have yet to be written.
        are_whole = column.equals(0) & last_column.equals(out_width) & (n_last <= lanes)
        may_spill = is_first & are_whole & (row + rows_in_block + lanes <= last_row)
        seen = [code.variable(0, precision, lanes) for _ in block[0]]

        def write_row(i: int, is_whole: bool) -> None:
            place = out + (row + i) * out_width + column
            before = is_first.choose((constant + column).address, place.address)
            for j, result in enumerate(block[i]):
                earlier, target = code.pointer(before, precision) + j * lanes, place + j * lanes
                if is_whole or j < len(seen) - 1:
                    target.store(result := result + earlier.load(lanes))
                else:
                    target.store_where(mask, result := result + earlier.load_where(mask, zero))
                seen[j].add(result * 0)

        is_plain = may_spill | (n_last >= lanes) & (row + rows_in_block <= last_row)
        with code.either(is_plain) as (plainly, with_care):
            with plainly:
                for i in range(rows_in_block):
                    write_row(i, True)
            with with_care:
                for i in range(rows_in_block):
                    with code.when(row + i < last_row):
                        write_row(i, False)
        alarm.add(sum((each.value for each in seen[:-1]), mask.choose(seen[-1].value, 0)))

    def upcoming(left: Tile, right: Tile, chunk: Value, chunk_end: Value) -> Tile:
        """Return the next tile of whichever matrix is the larger."""
        is_last_band, term = left.left + band_rows >= chunk_end, left.top + n_terms
        is_last_term = term >= last_term
        top = is_last_term.choose(first_term, term)
        row = is_last_band.choose(is_last_term.choose(chunk_end, chunk), left.left + band_rows)
        options = [
            (left_at, right_at),
            (is_last_band.choose(top, left.top), top),
            (left.height, right.height),
            (row, is_last_term.choose(right.left + width, right.left)),
            (left.width, right.width),
        ]
        is_left = last_row - first_row >= last_column - first_column
        return Tile(*(is_left.choose(*pair) for pair in options))

    def columns(left: Tile, first: Value, depth: Value) -> tuple[list[Pointer], Operand]:
        if not is_in_place:
            return blocks.panel_columns(code, lefts, first, depth), lanes
        corner = view.cells + left.top * view.down + (left.left + first) * view.across
        offsets = [(left.width - first - 1).at_most(i) * view.across for i in range(rows_in_block)]
        step = view.down // precision.itemsize
        return [code.pointer(corner + offset, precision) for offset in offsets], step

    def multiply_band(left: Tile, right: Tile, depth: Value, following: Tile) -> None:
        widest = code.instructions.strip * lanes
        n_strips = (right.width + (widest - 1)) // widest
        ahead = blocks.Lookahead(
            code, following, n_strips * left.width * left.height // rows_in_block
        )
        # Strips are about equally wide, as a lone panel's sums would wait for each other.
        n_panels = (right.width + (lanes - 1)) // lanes
        for number in code.range(0, n_strips):
            start, stop = (n_panels * (number + i) // n_strips for i in range(2))
            strip = start * lanes
            for count in blocks.strip_widths(code, stop - start):
                for first in code.range(0, left.width, rows_in_block):
                    with code.when(left.height >= 64):  # Time enough for the result to arrive.
                        corner = out + (left.left + first) * out_width + right.left + strip
                        for i, j in product(
                            range(rows_in_block),
                            range(0, count * lanes + 1, LINE // precision.itemsize),
                        ):
                            (corner + out_width * i + j).prefetch()
                    panels = [rights + (strip + j * lanes) * depth for j in range(count)]
                    block = blocks.block_product(
                        code, *columns(left, first, depth), panels, left.height, ahead
                    )
                    is_first = left.top.equals(first_term) & constant_at.differs(0)
                    write(block, left.left + first, right.left + strip, is_first)

    for chunk in code.range(first_row, last_row, band_rows * _BANDS):
        chunk_end = (chunk + band_rows * _BANDS).at_most(last_row)
        for column in code.range(first_column, last_column, width):
            for term in code.range(first_term, last_term, n_terms):
                height = (last_term - term).at_most(n_terms)
                depth = height.rounded_up(lanes)
                right = Tile(right_at, term, height, column, (last_column - column).at_most(width))
                right.read(code, rights, depth)
                for row in code.range(chunk, chunk_end, band_rows):
                    left = Tile(left_at, term, height, row, (chunk_end - row).at_most(band_rows))
                    if not is_in_place:
                        left.read(code, lefts, depth)
                    multiply_band(left, right, depth, upcoming(left, right, chunk, chunk_end))
    total = alarm.value.total()
    with code.when(total.equals(0) ^ total.like(0).equals(0)):
        code.pointer(alarm_at, precision).store(total)
