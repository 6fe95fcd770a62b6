"""The sums and cross-products of a shifted matrix's columns, in one reading.

BLAS would need a shifted copy to copy again, and one more sweep for the sums.
"""

import os
import zlib

import numpy as np

from karhunen._linalg.basics.operands import InnerProducts, Standardised, Sums
from karhunen._linalg.kernels import machine
from karhunen._linalg.kernels.machine import MatrixRecord, Shifted, Side, aligned
from karhunen._linalg.kernels.programs import accumulate
from karhunen._linalg.kernels.programs.program import DOUBLE, PAIR, SINGLE
from karhunen._sources import threads
from karhunen._sources.arrays import Array, DType, epsilon
from karhunen._sources.memory import RESIDENT_BYTES, pages_of
from karhunen._sources.source import Block

_BYTE = np.dtype(np.uint8)
_EPSILON = epsilon(DOUBLE)
PAIR_SPEEDUP = 3
"""How many times as quick as those of doubles the products of 16-bit integers are."""
_BELOW = np.tri(64, k=-1, dtype=bool)
DOUBLE_RUN = 2**16
"""Rows summed apart before they join the total, so that rounding builds up slowly."""


def sums_and_products(
    matrix: Shifted,
    diagonal: bool = False,
    seed: int | None = None,
) -> Sums:
    """Return the sums and cross-products of the columns. In the sums, rows' factors count twice.

    The products are of doubles, or of 16-bit integers if that is exact or there is a `seed`. The
    rounding is then random: give each block of a table the number of its first row as a seed.
    """
    n, p = matrix.values.shape
    is_whole = not diagonal and p > 16 and _is_whole(matrix)
    is_paired = is_whole or (seed is not None and not diagonal)
    element = PAIR if is_paired else DOUBLE
    has_vnni = is_paired and machine.processor().has_vnni
    run = machine.load_kernel(accumulate.add_products, element, has_vnni).run
    record = MatrixRecord(matrix, SINGLE if is_paired else DOUBLE)
    padded, tile = machine.rounded_up(p, machine.lanes_of(element)), accumulate.TILE << is_paired
    row_work = p * (machine.READ_WORK + (0 if diagonal else p / 2 / PAIR_SPEEDUP**is_paired))
    step = tile * int(1 + machine.CALL_WORK / (tile * row_work))
    if pages := pages_of(matrix.values):
        step = min(step, tile * (1 + RESIDENT_BYTES // (tile * p * matrix.values.itemsize)))
    # Doubles are summed apart in runs, so that their rounding builds up slowly.
    apart = n if is_paired else DOUBLE_RUN
    columns_held = accumulate.BAND if diagonal else padded + 2 * accumulate.BAND * is_paired
    shape, n_threads = (0 if diagonal else padded, padded), machine.threads_for(n * row_work)
    room = 8 * padded + element.itemsize * accumulate.TILE * columns_held

    def add_up(rows: range, share: int, n_shares: int, triangle: tuple[Array, int]) -> Array:
        totals = None
        _scratch, scratch_at = aligned((room,), _BYTE, is_zero=False)
        for first in rows[::apart]:
            recent = triangle if first == rows.start else aligned(shape, DOUBLE)
            latest, totals_at = aligned((4, padded), DOUBLE)
            places = scratch_at, totals_at, 0 if diagonal else recent[1]
            for start in range(first, last := min(first + apart, rows.stop), step):
                threads.stop_if_abandoned()
                extent = start, min(start + step, last), p, share, n_shares
                run(record.address, *extent, is_whole, seed or 0, *places)
                if pages:
                    pages.release()
            totals = latest if totals is None else totals + latest
            if recent is not triangle:
                own = slice(share, None, n_shares)
                _by_blocks(triangle[0])[own] += _by_blocks(recent[0])[own]
        assert totals is not None
        return totals[:, :p]

    triangles = [aligned(shape, DOUBLE)]
    if n_threads == 1:
        shares = [add_up(range(n), 0, 1, triangles[0])]
    else:  # Threads take rows of their own, if those are many and there is room for the triangles.
        room_for = threads.affordable_parts(matrix.values.nbytes, triangles[0][0].nbytes)
        n_parts = min(n_threads, room_for, max(n // max(4 * shape[0], 16), 1))
        parts = threads.even_parts(n, n_parts, 16, machine.lead_for(n * row_work))
        n_shares = 1 if diagonal else min(n_threads // len(parts), 1 + p // 64)
        triangles += [aligned(shape, DOUBLE) for _ in parts[1:]]
        jobs = [(parts[j], i, n_shares, triangles[j]) for i, j in np.ndindex(n_shares, len(parts))]
        shares = threads.in_parallel(lambda job: add_up(*job), jobs, uses_blas=False)[: len(parts)]
    totals, products = sum(shares[1:], shares[0]), triangles[0][0]
    if diagonal:
        return Sums(totals[accumulate.SUMS], totals[accumulate.SQUARES], _EPSILON)
    for other, _ in triangles[1:]:
        products += other
    mirror(products := np.ascontiguousarray(products[:p, :p]))
    if is_whole or not is_paired:
        return Sums(totals[accumulate.SUMS], products, _EPSILON)
    grain = np.max([each[accumulate.STEPS] for each in shares], axis=0) / 2
    return Sums(totals[accumulate.SUMS], products, _EPSILON, totals[accumulate.ROUNDED_SUMS], grain)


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
    centre = z.mean.rounded(z.precision)
    centre = centre.rebased(np.rint(centre.origin)) if is_whole else centre
    columns = Side(centre.origin, None if is_whole else z.gain)
    shifted = Shifted(values, Side(factors=z.block.roots), columns)
    sums = sums_and_products(shifted.T, seed=None if z.precision == DOUBLE else 0)
    matrix = sums.products * z.gain.max() ** 2 if is_whole else sums.products
    return InnerProducts(matrix, _EPSILON, centre.offset, sums.grain)


def mirror(matrix: Array) -> None:
    """Copy a square matrix's upper triangle onto its lower one."""
    for band in threads.runs(len(matrix), 64):
        corner = matrix[band, band]
        np.copyto(corner, corner.T.copy(), where=_BELOW[: len(corner), : len(corner)])
        matrix[band.stop :, band] = matrix[band, band.stop :].T


def _by_blocks(products: Array) -> Array:
    return products.reshape(-1, machine.lanes_of(DOUBLE) * products.shape[1])


def _is_whole(matrix: Shifted) -> bool:
    """Whether the cells are bytes, shifted by bytes along one side at most."""
    values, rows, columns = matrix
    if values.itemsize > 1 or rows.factors is not None or columns.factors is not None:
        return False
    given = [each for each in (rows.origins, columns.origins) if each is not None]
    return len(given) <= 1 and all(np.array_equal(x.astype(values.dtype), x) for x in given)
