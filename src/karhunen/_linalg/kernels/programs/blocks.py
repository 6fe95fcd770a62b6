"""One block of a product of panels, summed in registers (Goto and van de Geijn 2008)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from karhunen._linalg.kernels.programs.panels import Tile, view_of
from karhunen._linalg.kernels.programs.program import INDEX, LINE

if TYPE_CHECKING:
    from karhunen._linalg.kernels.programs.code import Code, Pointer
    from karhunen._linalg.kernels.programs.values import Operand, Value

_UNROLLED = 4
"""With more, LLVM runs out of registers."""


class Lookahead:
    """Fetches the next tile a little at a time, all through the products of this one."""

    def __init__(self, code: Code, tile: Tile, n_steps: Value) -> None:
        view, self._code = view_of(code, tile.view_at), code
        is_by_row = view.across.equals(view.cell_bytes)
        n_lines = is_by_row.choose(tile.height, tile.width).at_least(0)
        length = is_by_row.choose(tile.width, tile.height).at_least(0) * view.cell_bytes + LINE
        self._apart = is_by_row.choose(view.down, view.across)
        is_joined = (self._apart > 0) & (self._apart <= length)
        size = n_lines * is_joined.choose(self._apart, length)
        self._length = is_joined.choose(size, length)
        self._n_fetches = code.instructions.n_fetches
        # A little haste makes up for what is fetched beyond the ends of the lines.
        turn = (size + size // 4) * _UNROLLED // (n_steps + 1)
        self._pace = (turn // self._n_fetches + 1).at_most(LINE)
        corner = view.cells + tile.top * view.down + tile.left * view.across
        self._line, self._offset = code.variable(corner), code.variable()

    def advance(self) -> None:
        offset = self._offset.value
        for step in range(self._n_fetches):
            self._code.pointer(self._line.value + offset + self._pace * step, INDEX).prefetch()
        is_inside = (offset := offset + self._pace * self._n_fetches) < self._length
        self._line.add(is_inside.choose(offset.like(0), self._apart))
        self._offset.set(is_inside.choose(offset, 0))


def strip_widths(code: Code, n_panels: Value) -> Iterator[int]:
    """Write the loop's body once for each width, and run the one for this many panels."""
    for count in range(1, code.instructions.strip + 1):
        with code.when(n_panels.at_most(code.instructions.strip).equals(count)):
            yield count


def panel_columns(code: Code, panels: Pointer, first: Value, depth: Value) -> list[Pointer]:
    """Return the tops of a block's columns, from the `first`."""
    lanes = code.lanes(panels.dtype)
    top = panels + (first & -lanes) * depth + (first & (lanes - 1))
    return [top + i for i in range(code.instructions.block_rows)]


def block_product(
    code: Code,
    columns: list[Pointer],
    step: Operand,
    panels: list[Pointer],
    n_rows: Value,
    ahead: Lookahead,
) -> list[list[Value]]:
    """Return the products of a few columns, whose cells are `step` apart, with a few panels.

    A step that is known beforehand is that of a panel, whose columns lie side by side.
    """
    dtype, lanes = panels[0].dtype, code.lanes(panels[0].dtype)
    # A lone panel's sums would wait for each other, so its rows take turns in two sets of them.
    blocks = [
        [[code.variable(0, dtype, lanes) for _ in panels] for _ in columns]
        for _ in range(2 if len(panels) == 1 else 1)
    ]
    place, offset = code.variable(), code.variable()

    def cells(at: Value) -> Iterator[Value]:
        if isinstance(step, int):
            return code.broadcast(columns[0] + at, len(columns), lanes)
        return ((column + at).load().repeated(lanes) for column in columns)

    def add(count: int) -> None:
        for row in range(count):
            # Left to itself, LLVM would start every load at once, and run out of registers.
            at = offset.value.pinned()
            vectors = [(panel + place.value + row * lanes).load(lanes) for panel in panels]
            for cell, sums in zip(cells(at), blocks[row % len(blocks)], strict=True):
                for each, vector in zip(sums, vectors, strict=True):
                    each.set(_multiply_add(code, each.value, cell, vector))
            offset.set(at + step)
        place.add(count * lanes)

    for _ in code.range(0, n_rows & -_UNROLLED, _UNROLLED):
        ahead.advance()
        add(_UNROLLED)
    for _ in code.range(n_rows & -_UNROLLED, n_rows):
        add(1)
    if len(blocks) == 2:
        return [[a.value + b.value] for (a,), (b,) in zip(*blocks, strict=True)]
    return [[each.value for each in sums] for sums in blocks[0]]


def _multiply_add(code: Code, total: Value, a: Value, b: Value) -> Value:
    """Add products lane by lane. The integers that are packed in a lane have theirs summed."""
    if total.is_real:
        return total + a * b
    if code.instructions.is_arm:
        return _add_dot_products(total, a, b)
    size = code.instructions.vector_bytes
    if code.extension:  # This form saturates, but no sum is that large. LLVM would split the other.
        name = f"llvm.x86.avx512.vpdpwssds.{8 * size}"
        return total.call(name, total.raw.type, total.raw, a.raw, b.raw)
    halves = [each.as_bits(np.dtype("i2"), size // 2).raw for each in (a, b)]
    name = "avx2.pmadd.wd" if size == 32 else "avx512.pmaddw.d.512"
    return total + total.call(f"llvm.x86.{name}", total.raw.type, *halves)


def _add_dot_products(total: Value, a: Value, b: Value) -> Value:
    """Add the products of signed bytes, in each of the two NEON registers that make a vector."""
    halves = []
    for lanes in ([0, 1, 2, 3], [4, 5, 6, 7]):
        half = total.shuffled(lanes)
        factors = [each.shuffled(lanes).as_bits(np.dtype("i1"), 16).raw for each in (b, a)]
        name = "llvm.aarch64.neon.sdot.v4i32.v16i8"
        halves.append(half.call(name, half.raw.type, half.raw, *factors))
    return halves[0].shuffled(list(range(8)), halves[1])
