"""The sums and cross-products of a shifted matrix's columns, in one reading.

BLAS would need a shifted copy to copy again, and one more sweep for the sums.

On x86-64, each column of each 512 rows of a large float32 or float16 table is scaled and rounded to
16-bit integers, which are multiplied exactly, at about twice the speed of BLAS. ARM64 would gain
nothing. Each cell goes up or down at random, so the errors are independent whatever the data. They
are about 2e-4 of a column's standard deviation. Means are summed before the rounding, and scores
are never rounded.
"""

import math
import os
import zlib
from functools import partial

import numpy as np

from karhunen._linalg.basics.operands import InnerProducts, Standardised, Sums
from karhunen._linalg.kernels import crew, machine
from karhunen._linalg.kernels.machine import MatrixRecord, Shifted, Side, aligned
from karhunen._linalg.kernels.product import write_product
from karhunen._linalg.kernels.programs import accumulate
from karhunen._linalg.kernels.programs.program import DOUBLE, PACKED, SINGLE
from karhunen._linalg.kernels.targets import DOUBLES, Arithmetic
from karhunen._sources import threads
from karhunen._sources.arrays import Array, DType, epsilon
from karhunen._sources.memory import RESIDENT_BYTES, pages_of
from karhunen._sources.source import Block

_EPSILON = epsilon(DOUBLE)
DOUBLE_RUN = 2**16
"""Rows summed apart before they join the total, so that rounding builds up slowly."""


def sums_and_products(
    matrix: Shifted,
    diagonal: bool = False,
    seed: int | None = None,
) -> Sums:
    """Return the sums and cross-products of the columns. In the sums, rows' factors count twice.

    The products are of doubles, or of something quicker if that is exact or there is a `seed`. They
    may then be rounded at random: give each block of a table the number of its first row as a seed.
    """
    if not diagonal and matrix.values.shape[1] > 16 and _is_whole(matrix):
        return _of_bytes(matrix)
    if diagonal or seed is None:
        return _multiply(matrix, DOUBLES, diagonal)
    return _multiply(matrix, machine.arithmetic_for(SINGLE.itemsize), seed=seed)


def _of_bytes(matrix: Shifted) -> Sums:
    """Return the exact sums and cross-products of bytes that are shifted along one side."""
    (values, rows, columns), arithmetic = matrix, machine.arithmetic_for(1)
    if arithmetic.cell != "i1":
        return _multiply(matrix, arithmetic)
    # A shifted byte may need nine bits. So the signed bytes A are multiplied, and moved afterwards.
    (n, p), middle = values.shape, 128.0 * (values.dtype.kind == "u")
    signed = Shifted(values, columns=Side(np.full(p, middle)))
    sums, products, *_ = _multiply(signed, arithmetic)
    if rows.origins is None:  # (A + 1dᵀ)ᵀ(A + 1dᵀ) = AᵀA + hdᵀ + dhᵀ, where h = Aᵀ1 + nd/2.
        moves = np.full(p, middle) - (0 if columns.origins is None else columns.origins)
        half, sums = np.outer(sums + moves * (n / 2), moves), sums + n * moves
    else:  # (A + d1ᵀ)ᵀ(A + d1ᵀ) = AᵀA + 1hᵀ + h1ᵀ, where h = Aᵀd + dᵀd/2.
        moves, half = middle - rows.origins.astype(float), np.empty((1, p))
        write_product(Shifted(moves[None]), signed, half, moves @ moves / 2)
        sums = sums + moves.sum()
    products += half
    products += half.T
    return Sums(sums, products, _EPSILON)


def _multiply(
    matrix: Shifted, arithmetic: Arithmetic, diagonal: bool = False, seed: int | None = None
) -> Sums:
    """Return the sums and cross-products. Without a seed, the arithmetic must lose nothing."""
    n, p = matrix.values.shape
    work = n * p * (machine.READ_WORK + (0 if diagonal else p / 2 / arithmetic.speedup))
    # Threads take rows of their own, if those are many and there is room for the triangles.
    n_parts = n_threads = machine.threads_for(work)
    if n_threads > 1:
        room = threads.affordable_parts(matrix.values.nbytes, 8 * p * (4 if diagonal else p))
        n_parts = min(n_threads, room, max(n // max(2 * p, 16), 1))
    n_shares = min(n_threads // n_parts, 1 + p // 64)
    add_up = partial(_add_up, matrix, arithmetic, diagonal, seed, n_parts, n_shares, work / n)
    # Doubles are summed apart in runs, so that their rounding builds up slowly.
    n_runs = -(-n // (DOUBLE_RUN * n_parts)) if arithmetic == DOUBLES else 1
    first, *later = threads.even_parts(range(n), n_runs, 16)
    totals, products = add_up(first)
    for more_totals, more_products in map(add_up, later):
        totals += more_totals
        products += more_products
    if diagonal:
        return Sums(totals[accumulate.SUMS], totals[accumulate.SQUARES].copy(), _EPSILON)
    if seed is None:
        return Sums(totals[accumulate.SUMS], products, _EPSILON)
    if arithmetic.cell == "f4":
        return Sums(totals[accumulate.SUMS], products, epsilon(SINGLE))
    grain = totals[accumulate.STEPS] / 2
    return Sums(totals[accumulate.SUMS], products, _EPSILON, totals[accumulate.ROUNDED_SUMS], grain)


def _add_up(
    matrix: Shifted,
    arithmetic: Arithmetic,
    diagonal: bool,
    seed: int | None,
    n_parts: int,
    n_shares: int,
    row_work: float,
    rows: range,
) -> tuple[Array, Array]:
    """Return the table of totals and the cross-products of some rows.

    Each of so many parts of them has a triangle, whose rows, or else the columns, so many threads
    share out.
    """
    p, n_threads = matrix.values.shape[1], n_parts * n_shares
    element = accumulate.element_of(arithmetic)
    kernel = machine.load_kernel(accumulate.add_products, arithmetic)
    record = MatrixRecord(matrix, accumulate.precision_of(arithmetic))
    side = machine.rounded_up(p, machine.lanes_of(element))
    columns_held = accumulate.BAND if diagonal else side + 2 * accumulate.BAND * (element == PACKED)
    scratch_bytes = 8 * side + element.itemsize * accumulate.TILE * columns_held
    n_rounds = len(rows) * row_work / (machine.CALL_WORK * n_threads)
    if pages := pages_of(matrix.values):
        n_bytes = len(rows) * p * matrix.values.itemsize
        n_rounds = max(n_rounds, n_bytes / (RESIDENT_BYTES * n_parts))
    # For each thread: its totals, and after them any triangle.
    n_tables = n_parts if diagonal else n_threads
    heights = [4 + side * (not diagonal and i < n_parts) for i in range(n_tables)]
    tables = [aligned((height, side), DOUBLE) for height in heights]
    for span in threads.even_parts(rows, math.ceil(n_rounds), 2 * accumulate.TILE):
        threads.stop_if_abandoned()
        calls = []
        for i, part in enumerate(threads.even_parts(span, n_parts, 16)):
            triangle_at = 0 if diagonal else tables[i][1] + 32 * side
            for share in range(n_shares):
                extent = part.start, part.stop, p, share, n_shares
                places = tables[(i + share * n_parts) % n_tables][1], triangle_at
                calls.append((record.address, *extent, seed is None, seed or 0, *places))
        crew.run(kernel, calls, n_threads, scratch_bytes)
        if pages:
            pages.release()
    whole = tables[0][0]
    for table, _ in tables[1:n_parts]:
        if seed is not None:  # The coarser step counts, and not the sum.
            table[accumulate.STEPS] = np.maximum(
                table[accumulate.STEPS] - whole[accumulate.STEPS], 0
            )
        whole += table
    if diagonal:
        return whole[:, :p], whole[:0]
    products = np.empty((p, p))
    fill = machine.load_kernel(accumulate.mirror)
    fill.run(tables[0][1] + 32 * side, side, p, machine.address_of(products))
    return whole[:4, :p].copy(), products


def of_block(
    block: Block, origin: Array, precision: DType, diagonal: bool, earlier_rows: int
) -> Sums:
    """Return the sums and cross-products of a block's shifted and weighted columns."""
    seed, roots = None, block.roots
    if precision != DOUBLE and roots is None:
        seed = earlier_rows + block.start + zlib.crc32(os.fsencode(block.place))
    shifted = Shifted(block.values, Side(factors=roots), Side(origin))
    return sums_and_products(shifted, diagonal, seed)


def inner_products(z: Standardised) -> InnerProducts:
    """Return ZZᵀ, as the cross-products of the transpose."""
    values = z.block.values
    # Bytes that are shifted by whole numbers, and scaled afterwards, have exact products.
    is_whole = values.itemsize == 1 and z.is_scaled_alike
    centre = z.mean
    centre = centre.rebased(np.rint(centre.origin)) if is_whole else centre
    columns = Side(centre.origin, None if is_whole else z.gain)
    shifted = Shifted(values, Side(factors=z.block.roots), columns)
    sums = sums_and_products(shifted.T, seed=None if z.precision == DOUBLE else 0)
    matrix = sums.products * z.gain.max() ** 2 if is_whole else sums.products
    return InnerProducts(matrix, sums.epsilon, centre.offset, sums.grain)


def _is_whole(matrix: Shifted) -> bool:
    """Whether the cells are bytes, shifted by bytes along one side at most."""
    values, rows, columns = matrix
    if values.itemsize > 1 or rows.factors is not None or columns.factors is not None:
        return False
    given = [each for each in (rows.origins, columns.origins) if each is not None]
    return len(given) <= 1 and all(np.array_equal(x.astype(values.dtype), x) for x in given)
