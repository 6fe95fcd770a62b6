"""The sums, the squares and the cross-products of a matrix's columns, in one reading."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from karhunen._linalg.kernels.programs import blocks
from karhunen._linalg.kernels.programs.panels import MAX_SIDE, Tile
from karhunen._linalg.kernels.programs.program import DOUBLE, LINE, PACKED, SINGLE, program
from karhunen._linalg.kernels.targets import Arithmetic
from karhunen._sources.arrays import DType

if TYPE_CHECKING:
    from karhunen._linalg.kernels.programs.code import Code, Pointer, Variable
    from karhunen._linalg.kernels.programs.values import Value

TILE = 256
"""Rows of a panel; twice as many of the matrix if they are packed. Floats sum so many products of
bytes exactly."""
BAND = 192
"""Columns that are read at once, and whose panels stay in the second cache."""
SUMS, SQUARES, ROUNDED_SUMS, STEPS = range(4)
"""The rows of the table of totals. The last two are kept only for 16-bit integers."""
LENGTH, PEAK = 46300, 32700
"""Of a tile's column and of its cells, in steps, so that no sum of products can pass 2³¹."""


def element_of(arithmetic: Arithmetic) -> DType:
    """Return the type of a panel's lanes."""
    cell = np.dtype(arithmetic.cell)
    return cell if cell.kind == "f" else PACKED


def precision_of(arithmetic: Arithmetic) -> DType:
    """Return the type in which cells are shifted and scaled."""
    return DOUBLE if arithmetic.cell == "f8" else SINGLE


@program(lambda instructions: [(each,) for each in instructions.arithmetics])
def add_products(
    code: Code,
    arithmetic: Arithmetic,
    scratch_at: Value,
    view_at: Value,
    start: Value,
    stop: Value,
    p: Value,
    share: Value,
    n_shares: Value,
    is_whole: Value,
    seed: Value,
    totals_at: Value,
    products_at: Value,
) -> None:
    """Add some rows to the totals, and to the upper triangle of the products if there is one.

    Threads that read the same rows `share` out the rows of the triangle, or else the columns.
    """
    code.extension = arithmetic.extension
    element, precision = element_of(arithmetic), precision_of(arithmetic)
    lanes, rows_in_block = code.lanes(element), code.instructions.block_rows
    widest = code.instructions.strip * lanes
    rows_in_lane = element.itemsize // np.dtype(arithmetic.cell).itemsize
    is_packed, is_paired = rows_in_lane > 1, rows_in_lane == 2
    tile = 2 * TILE if is_packed else TILE
    padded, sums = p.rounded_up(lanes), code.local(precision, 2 * MAX_SIDE)
    totals, products = code.pointer(totals_at, DOUBLE), code.pointer(products_at, DOUBLE)
    steps = code.pointer(scratch_at, DOUBLE)
    panels = code.pointer((steps + padded).address, element)
    unrounded = code.pointer((panels + padded * TILE).address, SINGLE)
    # Any odd multiples will do: they are never zero, and differ from one run of rows to the next.
    seeds = code.numbers([pow(48271, i + 2, 2**31 - 1) | 1 for i in range(lanes)], PACKED)
    noise = code.variable(seeds * ((seed + start) * 2 + 1).converted(PACKED), PACKED, lanes)

    def read(top: Value, height: Value, depth: Value, left: Value) -> None:
        width, place = (p - left).at_most(BAND), panels + left * depth
        band = Tile(view_at, top, height, left, width)
        band.read(code, unrounded if is_packed else place, depth * rows_in_lane, sums.address)
        for at in code.range(0, width, lanes):
            column, squares = totals + left + at, (sums + MAX_SIDE + at).load(lanes)
            (column + padded * SUMS).add((sums + at).load(lanes))
            (column + padded * SQUARES).add(squares)
            source, target = unrounded + at * depth * rows_in_lane, place + at * depth
            if is_paired:
                scale = is_whole.equals(0).choose(_finest_scale(code, source, depth, squares), 1)
                step = scale.converted(DOUBLE).like(1) / scale.converted(DOUBLE)
                (steps + left + at).store(step)
                total = _round_to_pairs(code, source, target, depth, scale, noise)
                (column + padded * ROUNDED_SUMS).add(total.converted(DOUBLE) * step)
                coarsest = column + padded * STEPS
                coarsest.store(step.at_least(coarsest.load(lanes)))
            elif is_packed:
                _pack_bytes(code, source, target, depth)

    def multiply(
        first: Value, second: Value, count: int, depth: Value, ahead: blocks.Lookahead
    ) -> None:
        corner = products + first * padded + second
        for i in range(rows_in_block):
            for column in range(0, count * lanes, LINE // DOUBLE.itemsize):
                (corner + padded * i + column).prefetch()
        columns = blocks.panel_columns(code, panels, first, depth)
        strip = [panels + (second + j * lanes) * depth for j in range(count)]
        block = blocks.block_product(code, columns, lanes, strip, depth, ahead)
        for i, line in enumerate(block):
            for j, block_sum in enumerate(line):
                if is_paired:
                    block_sum = block_sum.converted(DOUBLE) * (steps + second + j * lanes).load(
                        lanes
                    )
                    block_sum *= (steps + first + i).load()
                (corner + padded * i + j * lanes).add(block_sum)

    is_wanted = products_at.differs(0)
    n_blocks = (padded + widest) * p // (n_shares * (2 * widest * rows_in_block)) + 1
    for top in code.range(start, stop, tile):
        height = (stop - top).at_most(tile)
        # With no depth, the panels fall on one another and stay in the first cache.
        depth = is_wanted.choose(height.rounded_up(lanes) // rows_in_lane, 0)
        bands = is_wanted.choose(share.like(0), share), is_wanted.choose(share.like(1), n_shares)
        for left in code.range(bands[0] * BAND, p, bands[1] * BAND):
            read(top, height, depth, left)
        upcoming = Tile(view_at, top + tile, (stop - top - tile).at_most(tile), top.like(0), p)
        ahead = blocks.Lookahead(code, upcoming, n_blocks * depth)
        for band in code.range(0, is_wanted.choose(p, 0), BAND):
            for strip in code.range(band, p, widest):
                end = (strip + widest).at_most(padded)
                firsts = band + share * rows_in_block, end.at_most(band + BAND).at_most(p)
                for first in code.range(*firsts, n_shares * rows_in_block):
                    second = strip.at_least(first & -lanes)  # A strip narrows at the diagonal.
                    for count in blocks.strip_widths(code, (end - second) // lanes):
                        multiply(first, second, count, depth, ahead)


@program()
def mirror(code: Code, upper_at: Value, row_length: Value, side: Value, out_at: Value) -> None:
    """Write the symmetric matrix that has this upper triangle."""
    upper, out = code.pointer(upper_at, DOUBLE), code.pointer(out_at, DOUBLE)
    for top in code.range(0, side, 8):  # So many rows fill a cache line of their mirror image.
        for j in code.range(top, side):
            for i in code.range(top, (top + 8).at_most(j + 1)):
                cell = (upper + i * row_length + j).load()
                (out + i * side + j).store(cell)
                (out + j * side + i).store(cell)


def _finest_scale(code: Code, source: Pointer, depth: Value, squares: Value) -> Value:
    lanes = code.lanes(SINGLE)
    peaks = [code.variable(0, SINGLE, lanes) for _ in range(4)]
    for row in code.range(0, depth * 2, len(peaks)):
        for i, peak in enumerate(peaks):
            peak.set(abs((source + (row + i) * lanes).load(lanes)).at_least(peak.value))
    needed = (squares + 1e-35).root() * (1 / LENGTH)  # The floor makes up for any underflow.
    for peak in peaks:
        needed = (peak.value * (1 / PEAK)).at_least(needed)
    return needed.like(1) / needed


def _round_to_pairs(
    code: Code, source: Pointer, target: Pointer, depth: Value, scale: Value, noise: Variable
) -> Value:
    """Scale a panel, round each cell up or down at random without bias, and return the sums."""
    lanes = code.lanes(PACKED)
    total = code.variable(0, PACKED, lanes)
    for row in code.range(0, depth):
        bits = noise.value  # Xorshift (Marsaglia 2003).
        bits ^= bits << 13
        bits ^= bits >> 17
        noise.set(bits := bits ^ (bits << 5))
        # The upper half of each is the whole part.
        even, odd = (
            ((source + (row * 2 + i) * lanes).load(lanes) * (scale * 2**16)).converted(PACKED)
            + part
            for i, part in enumerate((bits & 0xFFFF, bits >> 16))
        )
        (target + row * lanes).store((even >> 16) | (odd & -(2**16)))
        total.add(even.shift_right_signed(16) + odd.shift_right_signed(16))
    return total.value


def _pack_bytes(code: Code, source: Pointer, target: Pointer, depth: Value) -> None:
    """Put four rows in each lane. Their cells are whole numbers from -128 to 127."""
    lanes = code.lanes(PACKED)
    for row in code.range(0, depth):
        first, *others = (
            ((source + (row * 4 + i) * lanes).read(PACKED, lanes) & 0xFF) << 8 * i for i in range(4)
        )
        (target + row * lanes).store(sum(others, first))
