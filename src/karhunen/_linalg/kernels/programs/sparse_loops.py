"""Products of a sparse matrix that is held by rows, with its columns in order."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from karhunen._linalg.kernels.programs.program import DOUBLE, INDEX, LINE, SINGLE, program
from karhunen._sources.arrays import DType

if TYPE_CHECKING:
    from karhunen._linalg.kernels.programs.code import Code, Pointer
    from karhunen._linalg.kernels.programs.values import Value

_TYPES = tuple(product((SINGLE, DOUBLE), (np.dtype("i4"), INDEX)))
_BYTE = np.dtype("u1")
_TERMS = 256
"""Summed apart before they join the total, so that rounding builds up as slowly as BLAS's."""
_TOGETHER = 4
_LINES = 4
"""Of a dense row, that are held in registers."""


def _strips(code: Code, width: Value, dtype: DType) -> Iterator[list[Value]]:
    """Cut a dense row of whole cache lines into strips. Yield where each one's lines start."""
    line = LINE // dtype.itemsize
    for left in code.range(0, width, _LINES * line):
        for count in range(1, _LINES + 1):
            with code.when((width - left).at_most(_LINES * line).equals(count * line)):
                yield [left + i * line for i in range(count)]


@program(lambda _: _TYPES)
def gather(
    code: Code,
    dtype: DType,
    index_type: DType,
    n_rows: Value,
    starts_at: Value,
    indices_at: Value,
    data_at: Value,
    factor_at: Value,
    width: Value,
    constant_at: Value,
    out_at: Value,
    out_width: Value,
) -> None:
    """Write the first columns of `matrix @ factor + constant`. The constant is in doubles."""
    data, factor, out = (code.pointer(at, dtype) for at in (data_at, factor_at, out_at))
    starts, indices = code.pointer(starts_at, index_type), code.pointer(indices_at, index_type)
    constant, lanes = code.pointer(constant_at, DOUBLE), LINE // dtype.itemsize
    for strip in _strips(code, width, dtype):
        for row in code.range(0, n_rows):
            begin, end = ((starts + row + i).read(INDEX) for i in range(2))
            totals = [code.variable((constant + at).load(lanes), DOUBLE, lanes) for at in strip]
            for first in code.range(begin, end, _TERMS):
                sums = [code.variable(0, dtype, lanes) for _ in strip]
                for place in code.range(first, (first + _TERMS).at_most(end)):
                    line = factor + (indices + place).read(INDEX) * width
                    for at, each in zip(strip, sums, strict=True):
                        each.add((line + at).load(lanes) * (data + place).load())
                for total, each in zip(totals, sums, strict=True):
                    total.add(each.value.converted(DOUBLE))
            for at, total in zip(strip, totals, strict=True):
                mask = code.first_lanes(out_width - at, dtype, lanes)
                (out + row * out_width + at).store_where(mask, total.value.converted(dtype))


@program(lambda _: _TYPES)
def spread(
    code: Code,
    dtype: DType,
    index_type: DType,
    n_rows: Value,
    starts_at: Value,
    indices_at: Value,
    data_at: Value,
    factor_at: Value,
    width: Value,
    recent_at: Value,
    counts_at: Value,
    total_at: Value,
) -> None:
    """Add `matrixᵀ @ factor` to `recent`, a row of which joins the `total` at every 256th term."""
    data, factor, recent = (code.pointer(at, dtype) for at in (data_at, factor_at, recent_at))
    starts, indices = code.pointer(starts_at, index_type), code.pointer(indices_at, index_type)
    counts, total = code.pointer(counts_at, _BYTE), code.pointer(total_at, DOUBLE)
    lanes = LINE // dtype.itemsize
    for strip in _strips(code, width, dtype):
        for row in code.range(0, n_rows):
            lines = [(factor + row * width + at).load(lanes) for at in strip]
            for place in code.range(*((starts + row + i).read(INDEX) for i in range(2))):
                index, value = (indices + place).read(INDEX), (data + place).load()
                for at, line in zip(strip, lines, strict=True):
                    (recent + index * width + at).add(line * value)
                (counts + index).store(count := (counts + index).load() + 1)
                with code.when(count.equals(0)):
                    for at in strip:
                        (total + index * width + at).add((recent + index * width + at).load(lanes))
                        (recent + index * width + at).store(lines[0].like(0))


@program(lambda _: _TYPES)
def add_columns(
    code: Code,
    dtype: DType,
    index_type: DType,
    n_rows: Value,
    starts_at: Value,
    indices_at: Value,
    data_at: Value,
    totals_at: Value,
) -> None:
    """Add to each column's sum, and to its sum of squares, which stands beside it."""
    starts, indices = code.pointer(starts_at, index_type), code.pointer(indices_at, index_type)
    data, totals = code.pointer(data_at, dtype), code.pointer(totals_at, DOUBLE)
    for place in code.range(starts.read(INDEX), (starts + n_rows).read(INDEX)):
        cell = (data + place).read(DOUBLE).repeated(2)
        (totals + (indices + place).read(INDEX) * 2).add(cell.shuffled([0, 2], cell * cell))


@program(lambda _: _TYPES)
def add_pairs(
    code: Code,
    dtype: DType,
    index_type: DType,
    n_rows: Value,
    starts_at: Value,
    indices_at: Value,
    data_at: Value,
    cursors_at: Value,
    first: Value,
    stop: Value,
    products_at: Value,
    p: Value,
) -> None:
    """Add a band of rows of the upper triangle of `matrixᵀ @ matrix`, in double precision.

    Each row's cursor is at or before its first entry in the band, and is left just after its last.
    """
    starts, indices = code.pointer(starts_at, index_type), code.pointer(indices_at, index_type)
    data, cursors = code.pointer(data_at, dtype), code.pointer(cursors_at, INDEX)
    products = code.pointer(products_at, DOUBLE)

    def add(line: Pointer, value: Value, place: Value, count: int) -> None:
        """All the loads come first, so that none has to wait for the address of a store."""
        targets = [line + (indices + place + i).read(INDEX) for i in range(count)]
        sums = [x.load() + (data + place + i).read(DOUBLE) * value for i, x in enumerate(targets)]
        for target, partial_sum in zip(targets, sums, strict=True):
            target.store(partial_sum)

    for row in code.range(0, n_rows):
        end, cursor = (starts + row + 1).read(INDEX), code.variable((cursors + row).load())
        limit = code.variable(end)
        for place in code.range(cursor.value, limit):
            column = (indices + place).read(INDEX)
            limit.set((column < stop).choose(end, 0))
            cursor.set((column < stop).choose(place + 1, place))
            with code.when((column >= first) & (column < stop)):
                line, value = products + column * p, (data + place).read(DOUBLE)
                even = place + ((end - place) & -_TOGETHER)
                for other in code.range(place, even, _TOGETHER):
                    add(line, value, other, _TOGETHER)
                for other in code.range(even, end):
                    add(line, value, other, 1)
        (cursors + row).store(cursor.value)
