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
    from karhunen._linalg.kernels.code import Code, Pointer, Value

MAX_WIDTH = 64
_TERMS_ALONG_ROWS = 512
"""Terms summed apart before they join the total, so that rounding builds up as slowly as BLAS's."""
_TERMS_ACROSS_ROWS = 24
"""Each of these terms is a stream from memory, and the processor follows only so many."""


def zeros(n_rows: int, width: int, dtype: DType) -> Array:
    """Return room for `width` vectors as columns, with more columns to fill the last line."""
    lanes = LINE // dtype.itemsize
    return aligned_zeros((n_rows, -(-width // lanes) * lanes), dtype)


def add_product(total: Array, matrix: Matrix, factor: Array) -> None:
    """Add `matrix @ factor` to `total`. Both come from `zeros`."""
    (n_rows, depth), width, dtype = matrix.shape, total.shape[1], total.dtype
    # A kernel trusts its addresses.
    assert (len(total), factor.shape, factor.strides) == (n_rows, (depth, width), total.strides)
    assert matrix.dtype == factor.dtype == dtype
    if sparse.issparse(matrix):
        arrays = [np.ascontiguousarray(a) for a in (matrix.indptr, matrix.indices, matrix.data)]
        variant = (dtype, arrays[0].dtype, arrays[1].dtype, width, matrix.format == "csr")
        run(_sparse, variant, total, factor, len(arrays[0]) - 1, *arrays)
        return
    down, across = (stride // dtype.itemsize for stride in matrix.strides)
    height = 6 if vector_bytes() == 32 else 8  # Enough sums in flight, and all in registers.
    # Two vectors a row halve the loads for each multiply-add.
    lanes = math.gcd(width, 2 * vector_bytes() // dtype.itemsize)
    is_along_rows = abs(across) <= abs(down)
    reading = (_TERMS_ALONG_ROWS, height, down) if is_along_rows else (_TERMS_ACROSS_ROWS, 32, 0)
    layout = (n_rows, depth, width, down, across)
    run(_dense, (dtype, height, lanes), total, factor, matrix, *layout, *reading)


def _dense(
    code: "Code",
    dtype: DType,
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
    total, factor, matrix = (code.pointer(at, dtype) for at in (total_at, factor_at, matrix_at))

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
) -> None:
    total, factor, data = (code.pointer(at, dtype) for at in (total_at, factor_at, data_at))
    starts, indices = code.pointer(starts_at, start_type), code.pointer(indices_at, index_type)

    def entry(place: "Value", vectors: "Pointer") -> tuple["Value", "Pointer"]:
        return (data + place).load().repeated(width), vectors + (indices + place).load() * width

    for line in code.range(0, n_lines):
        places = code.range((starts + line).load(), (starts + line + 1).load())
        if is_by_row:
            row = code.sum(dtype, width)
            for place in places:
                value, source = entry(place, factor)
                row.add(value * source.load(width))
            (total + line * width).add(row.value)
        else:
            shared = (factor + line * width).load(width)
            for place in places:
                value, target = entry(place, total)
                target.add(value * shared)
