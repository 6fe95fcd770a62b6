"""Shifted, weighted sums and cross-products of rows, in one reading.

BLAS would need a shifted copy to copy again, and one more sweep for the sums. Here a tile is
shifted on its way into panels, and blocks of the product are summed in registers (Goto and van
de Geijn 2008) before they join a total in double precision.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from karhunen._linalg.basics.products import DOUBLE_RUN, mirror
from karhunen._linalg.basics.tiles import runs
from karhunen._linalg.kernels.compiler import LINE, aligned_zeros, run, vector_bytes
from karhunen._sources.arrays import Array, DType
from karhunen._sources.threads import idle_threads, in_parallel

if TYPE_CHECKING:
    from karhunen._linalg.kernels.code import Code, Sum, Value

MAX_SIDE = 2048
"""Beyond this, BLAS is as fast."""
_DOUBLE = np.dtype(np.float64)
_TILE = 256
"""With more rows, the products of bytes would not be exact in single precision."""
_SQUARES_TILE = 8
_CALL_WORK = 2**32
"""About twice the multiply-adds of one call, during which no interrupt is seen."""
_STRIP = 3
"""Panels multiplied at once: with them, a block's sums fill three quarters of the registers."""


@dataclass(frozen=True)
class _Variant:
    stored: DType
    precision: DType
    lanes: int
    is_weighted: bool
    is_diagonal: bool = False
    shifts_rows: bool = False
    """Whether each row has an origin and then an offset, where otherwise each column has one."""


def sums_and_products(
    values: Array, origin: Array, weights: Array | None, precision: DType, diagonal: bool
) -> tuple[Array, Array]:
    """Return the sums of w d and of w dᵀd (or its diagonal), where d = row - origin."""
    if values.itemsize == 1 and weights is None and np.all(origin.astype(values.dtype) == origin):
        precision = np.dtype(np.float32)  # A tile's sums are whole and under 2²⁴, and so exact.
    lanes = vector_bytes() // precision.itemsize
    variant = _Variant(values.dtype, precision, lanes, weights is not None, diagonal)
    shift = np.pad(origin.astype(precision), (0, lanes))
    total = _Total(variant, values.shape[1])
    for rows in runs(len(values), total.run):
        roots = None if weights is None else np.sqrt(weights[rows]).astype(precision)
        total.add(values[rows], shift, roots)
    return total.finished()


def inner_products(
    values: Array, origin: Array, offset: Array, gain: Array, precision: DType
) -> Array:
    """Return ZZᵀ, where Z = (values - origin - offset) diag(gain)."""
    lanes = vector_bytes() // precision.itemsize
    total = _Total(_Variant(values.dtype, precision, lanes, True, shifts_rows=True), len(values))
    for columns in runs(len(origin), total.run):
        shifts = np.column_stack([origin[columns], offset[columns]]).astype(precision)
        total.add(values[:, columns].T, shifts, gain[columns].astype(precision))
    return total.finished()[1]


class _Total:
    """Each run of rows is summed apart, so that rounding builds up slowly."""

    def __init__(self, variant: _Variant, size: int) -> None:
        self._variant, self._size = variant, size
        self._padded = -(-size // variant.lanes) * variant.lanes
        self._sums = np.zeros(self._padded)
        self._products: Array | None = None
        self.run = DOUBLE_RUN if variant.precision == _DOUBLE else 16 * DOUBLE_RUN

    def add(self, values: Array, shifts: Array, roots: Array | None) -> None:
        variant, padded = self._variant, self._padded
        down, across = (stride // values.itemsize for stride in values.strides)
        # Squares alone are limited by memory, which is read best in long lines.
        tile = _SQUARES_TILE if variant.is_diagonal and abs(across) < abs(down) else _TILE
        shape = (padded,) if variant.is_diagonal else (padded, padded)
        products = aligned_zeros(shape, _DOUBLE)
        n_shares = 1 if variant.is_diagonal else min(idle_threads(), 1 + padded // 128)
        step = tile * (1 + _CALL_WORK // (tile * (products.size + 64 * padded)))

        def add_share(share: int) -> Array:
            panels = aligned_zeros(
                (0 if variant.is_diagonal else tile * padded,), variant.precision
            )
            sums = aligned_zeros((padded,), _DOUBLE)
            for rows in runs(len(values), step):
                part, factors = values[rows], 0 if roots is None else roots[rows]
                layout = (*part.shape, down, across, tile, share, n_shares)
                origins = shifts[rows] if variant.shifts_rows else shifts
                run(_kernel, (variant,), part, *layout, origins, factors, panels, sums, products)
            return sums

        self._sums += in_parallel(add_share, range(n_shares))[0]
        if self._products is None:
            self._products = products
        else:
            self._products += products

    def finished(self) -> tuple[Array, Array]:
        assert self._products is not None
        products = np.ascontiguousarray(self._products[(slice(self._size),) * self._products.ndim])
        if products.ndim == 2:
            mirror(products)
        return self._sums[: self._size], products


def _kernel(
    code: "Code",
    variant: _Variant,
    values_at: "Value",
    n_rows: "Value",
    p: "Value",
    down: "Value",
    across: "Value",
    tile: "Value",
    share: "Value",
    n_shares: "Value",
    shifts_at: "Value",
    roots_at: "Value",
    panels_at: "Value",
    sums_at: "Value",
    products_at: "Value",
) -> None:
    """A panel is one vector wide and one tile high. Threads share out the rows of the product."""
    precision, lanes = variant.precision, variant.lanes
    values = code.pointer(values_at, variant.stored)
    shifts, roots, panels = (code.pointer(at, precision) for at in (shifts_at, roots_at, panels_at))
    sums, products = (code.pointer(at, _DOUBLE) for at in (sums_at, products_at))
    padded = (p + (lanes - 1)) // lanes * lanes
    block_rows = lanes * precision.itemsize // 8
    per_line = LINE // variant.stored.itemsize

    def read(row: "Value", left: "Value", is_adjacent: bool) -> "Value":
        cells = values + row * down
        if is_adjacent:
            found = (cells + left).load(lanes)
        else:  # Lanes beyond the last column repeat it.
            columns = [(left + lane).at_most(p - 1) for lane in range(lanes)]
            found = code.vector([(cells + column * across).load() for column in columns])
        found = found.widened(precision)
        if not variant.shifts_rows:
            return found - (shifts + left).load(lanes)
        origin, offset = ((shifts + row * 2 + i).load().repeated(lanes) for i in range(2))
        return found - origin - offset

    def fill_panel(top: "Value", height: "Value", left: "Value", is_adjacent: bool) -> None:
        total, squares = code.sum(precision, lanes), code.sum(precision, lanes)
        for row in code.range(0, height):
            found = term = read(top + row, left, is_adjacent)
            if variant.is_weighted:
                root = (roots + top + row).load().repeated(lanes)
                found = found * root
                term = found * root
            total.add(term)
            if variant.is_diagonal:
                squares.add(found * found)
            else:
                (panels + left * tile + row * lanes).store(found)
        (sums + left).add(total.value)
        if variant.is_diagonal:
            (products + left).add(squares.value)

    def multiply(
        height: "Value", first: "Value", second: "Value", count: int, ahead: "Sum"
    ) -> None:
        block = [[code.sum(precision, lanes) for _ in range(count)] for _ in range(block_rows)]
        corner = products + first * padded + second
        for i in range(block_rows):
            for column in range(0, count * lanes, LINE // _DOUBLE.itemsize):
                (corner + padded * i + column).prefetch()
        panel = first // lanes * lanes
        cells, upcoming = panels + panel * tile + (first - panel), values + ahead.value
        for row in code.range(0, height):
            (upcoming + row * pace).prefetch()
            rights = [
                (panels + (second + j * lanes) * tile + row * lanes).load(lanes)
                for j in range(count)
            ]
            for i, line in enumerate(block):
                cell = (cells + row * lanes + i).load().repeated(lanes)
                for each, right in zip(line, rights, strict=True):
                    each.add(cell * right)
        ahead.add(height * pace)
        for i, line in enumerate(block):
            for j, each in enumerate(line):
                (corner + padded * i + j * lanes).add(each.value)

    adjacent = code.select(across.compare("==", 1), p // lanes * lanes, 0)
    # The next tile is fetched a little at a time, all through the products of this one.
    n_blocks = (padded + 3 * lanes) * padded // (n_shares * (2 * _STRIP * lanes * block_rows)) + 1
    pace = code.select(across.compare("==", 1), (p // n_blocks + 1).at_most(per_line), 0)
    for top in code.range(0, n_rows, tile):
        height = (n_rows - top).at_most(tile)
        for left in code.range(0, adjacent, lanes):
            fill_panel(top, height, left, True)
        for left in code.range(adjacent, p, lanes):
            fill_panel(top, height, left, False)
        if variant.is_diagonal:
            continue
        ahead = code.sum()
        ahead.add((top + tile) * down)
        for done in code.range(0, padded, _STRIP * lanes):
            start = code.value(0)
            for count in range(_STRIP, 0, -1):  # The strip narrows where it meets the diagonal.
                second = padded - done - count * lanes
                stop = second + lanes
                for first in code.range(start + share * block_rows, stop, n_shares * block_rows):
                    multiply(height, first, second, count, ahead)
                start = stop.at_least(0)
