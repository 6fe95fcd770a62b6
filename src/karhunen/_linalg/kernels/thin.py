"""A large matrix, dense or sparse, times a few vectors.

BLAS first copies both factors into panels, which takes as long as a product this thin. SciPy's
sparse product keeps no sum in registers.
"""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from karhunen._linalg.kernels.compiler import LINE, aligned_zeros, run, vector_bytes
from karhunen._sources.arrays import Array, DType, Matrix

if TYPE_CHECKING:
    from karhunen._linalg.kernels.code import Code, Value

MAX_WIDTH = 64
_BYTE = np.dtype(np.uint8)
_TERMS_ALONG_ROWS = 512
"""Terms summed apart before they join the total, so that rounding builds up as slowly as BLAS's."""
_TERMS_ACROSS_ROWS = 24
"""Each of these terms is a stream from memory, and the processor follows only so many."""


def zeros(n_rows: int, width: int, dtype: DType) -> Array:
    """Return room for `width` vectors as columns, with more columns to fill the last line."""
    lanes = LINE // dtype.itemsize
    return aligned_zeros((n_rows, -(-width // lanes) * lanes), dtype)


def add_product(total: Array, matrix: Matrix, factor: Array) -> None:
    """Add `matrix @ factor` to `total`. Both are as wide as `zeros` makes the factor."""
    (n_rows, depth), width, dtype = matrix.shape, total.shape[1], factor.dtype
    # A kernel trusts its addresses.
    assert (len(total), factor.shape) == (n_rows, (depth, width))
    assert all(each.flags.c_contiguous for each in (total, factor))
    assert (matrix.dtype, total.dtype) in ((dtype, dtype), (dtype, np.float64))
    if sparse.issparse(matrix):
        arrays = [np.ascontiguousarray(a) for a in (matrix.indptr, matrix.indices, matrix.data)]
        is_by_row = matrix.format == "csr"
        variant = (dtype, total.dtype, arrays[0].dtype, arrays[1].dtype, width, is_by_row)
        recent = aligned_zeros((0 if is_by_row else n_rows, width), dtype)
        counts = np.zeros(len(recent), _BYTE)
        run(_sparse, variant, total, factor, len(arrays[0]) - 1, *arrays, recent, counts)
        total[: len(recent)] += recent
        return
    down, across = (stride // dtype.itemsize for stride in matrix.strides)
    height = 6 if vector_bytes() == 32 else 8  # Enough sums in flight, and all in registers.
    # Two vectors a row halve the loads for each multiply-add.
    lanes = math.gcd(width, 2 * vector_bytes() // dtype.itemsize)
    is_along_rows = abs(across) <= abs(down)
    reading = (_TERMS_ALONG_ROWS, height, down) if is_along_rows else (_TERMS_ACROSS_ROWS, 32, 0)
    layout = (n_rows, depth, width, down, across)
    run(_dense, (dtype, total.dtype, height, lanes), total, factor, matrix, *layout, *reading)


def _dense(
    code: "Code",
    dtype: DType,
    total_type: DType,
    height: int,
    lanes: int,
    total_at: "Value",
    factor_at: "Value",
    matrix_at: "Value",
    n_rows: "Value",
    depth: "Value",
    width: "Value",
    down: "Value",
    across: "Value",
    terms: "Value",
    lead: "Value",
    sweep: "Value",
) -> None:
    """Cells are fetched `lead` rows early. Along rows, eight terms `sweep` over the next rows."""
    factor, matrix = (code.pointer(at, dtype) for at in (factor_at, matrix_at))
    total = code.pointer(total_at, total_type)

    def add_rows(top: "Value", count: int, first: "Value") -> None:
        for strip in code.range(0, width, lanes):
            sums = [code.sum(dtype, lanes) for _ in range(count)]
            for term in code.range(first, (first + terms).at_most(depth)):
                line = (factor + term * width + strip).load(lanes)
                early = matrix + (top + lead) * down + term * across
                (early + (term & 7) * sweep).prefetch()
                for row, each in enumerate(sums):
                    cell = matrix + (top + row) * down + term * across
                    each.add(cell.load().repeated(lanes) * line)
            for row, each in enumerate(sums):
                (total + (top + row) * width + strip).add(each.value)

    even = n_rows // height * height
    for first in code.range(0, depth, terms):
        for top in code.range(0, even, height):
            add_rows(top, height, first)
        for top in code.range(even, n_rows):
            add_rows(top, 1, first)


def _sparse(
    code: "Code",
    dtype: DType,
    total_type: DType,
    start_type: DType,
    index_type: DType,
    width: int,
    is_by_row: bool,
    total_at: "Value",
    factor_at: "Value",
    n_lines: "Value",
    starts_at: "Value",
    indices_at: "Value",
    data_at: "Value",
    recent_at: "Value",
    counts_at: "Value",
) -> None:
    """By column, terms gather in `recent`, and a row of that joins the total at every 256th."""
    factor, data, recent = (code.pointer(at, dtype) for at in (factor_at, data_at, recent_at))
    starts, indices = code.pointer(starts_at, start_type), code.pointer(indices_at, index_type)
    total, counts = code.pointer(total_at, total_type), code.pointer(counts_at, _BYTE)

    def entry(place: "Value") -> tuple["Value", "Value"]:
        return (data + place).load().repeated(width), (indices + place).load()

    for line in code.range(0, n_lines):
        begin, end = (starts + line).load(), (starts + line + 1).load()
        if is_by_row:
            for first in code.range(begin, end, _TERMS_ALONG_ROWS):
                row = code.sum(dtype, width)
                for place in code.range(first, (first + _TERMS_ALONG_ROWS).at_most(end)):
                    value, index = entry(place)
                    row.add(value * (factor + index * width).load(width))
                (total + line * width).add(row.value)
        else:
            shared = (factor + line * width).load(width)
            for place in code.range(begin, end):
                value, index = entry(place)
                (target := recent + index * width).add(value * shared)
                for _ in code.range(0, (counts + index).count()):
                    (total + index * width).add(target.load(width))
                    target.store(code.sum(dtype, width).value)
