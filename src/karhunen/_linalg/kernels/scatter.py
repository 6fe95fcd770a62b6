"""The sums and cross-products of a shifted matrix's columns, in one reading.

BLAS would need a shifted copy to copy again, and one more sweep for the sums.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from karhunen._linalg.basics.products import DOUBLE_RUN, mirror
from karhunen._linalg.kernels import machine
from karhunen._linalg.kernels.machine import Reading, Shifted, aligned
from karhunen._linalg.kernels.programs import scatter
from karhunen._linalg.kernels.programs.program import DOUBLE, PAIR, SINGLE
from karhunen._sources.arrays import Array, epsilon
from karhunen._sources.memory import RESIDENT_BYTES, pages_of
from karhunen._sources.threads import affordable_parts, even_parts, in_parallel, stop_if_abandoned

_BYTE = np.dtype(np.uint8)
DEVIATIONS = 6
"""A margin, in standard deviations, that is passed with a chance of about 10⁻⁸."""
GRAIN_SHARE = 2 * scatter.TILE / (2 * scatter.PEAK) ** 2
"""The most that rounding adds to a column's sum of squares, relative to that."""
PAIR_GAIN = 3
"""How many times as quick as those of doubles the products of 16-bit integers are."""


class Sums(NamedTuple):
    """Of the shifted and scaled columns. In `sums`, the rows' factors count twice, as weights."""

    sums: Array
    products: Array
    """p x p, or its diagonal alone."""
    rounded_sums: Array | None = None
    """If the cells were rounded for the products, the sums that go with those."""
    grain: Array | None = None
    """And for each column, half its largest step, which bounds the spread of that rounding."""


def sums_and_products(
    matrix: Shifted,
    diagonal: bool = False,
    seed: int | None = None,
    into: tuple[Array, int] | None = None,
) -> Sums:
    """Multiply in double precision, or as 16-bit integers if that is exact or there is a `seed`.

    The rounding is then random. Give each block of a table the number of its first row as a seed.
    With `into`, the products are added to that padded triangle, which is returned as it is.
    """
    n, p = matrix.values.shape
    is_whole = not diagonal and p > 16 and _is_whole(matrix)
    is_paired = is_whole or (seed is not None and not diagonal)
    element = PAIR if is_paired else DOUBLE
    has_vnni = is_paired and machine.processor().has_vnni
    run = machine.kernel(scatter.add_products, element, has_vnni).run
    reading = Reading(matrix, SINGLE if is_paired else DOUBLE)
    padded, tile = machine.rounded_up(p, machine.lanes_of(element)), scatter.TILE << is_paired
    row_work = p * (machine.READ_WORK + (0 if diagonal else p / 2 / PAIR_GAIN**is_paired))
    step = tile * int(1 + machine.CALL_WORK / (tile * row_work))
    if pages := pages_of(matrix.values):
        step = min(step, tile * (1 + RESIDENT_BYTES // (tile * p * matrix.values.itemsize)))
    # Doubles are summed apart in runs, so that their rounding builds up slowly.
    apart = n if is_paired else DOUBLE_RUN
    columns_held = scatter.BAND if diagonal else padded + 2 * scatter.BAND * is_paired
    shape, n_threads = (0 if diagonal else padded, padded), machine.threads_for(n * row_work)
    room = 8 * padded + element.itemsize * scatter.TILE * columns_held

    def add_up(rows: range, share: int, n_shares: int, triangle: tuple[Array, int]) -> Array:
        totals = None
        _scratch, scratch_at = aligned((room,), _BYTE, is_zero=False)
        for first in rows[::apart]:
            recent = triangle if first == rows.start else aligned(shape, DOUBLE)
            latest, totals_at = aligned((4, padded), DOUBLE)
            places = scratch_at, totals_at, 0 if diagonal else recent[1]
            for start in range(first, last := min(first + apart, rows.stop), step):
                stop_if_abandoned()
                extent = start, min(start + step, last), p, share, n_shares
                run(reading.address, *extent, is_whole, seed or 0, *places)
                if pages:
                    pages.release()
            totals = latest if totals is None else totals + latest
            if recent is not triangle:
                own = slice(share, None, n_shares)
                _by_blocks(triangle[0])[own] += _by_blocks(recent[0])[own]
        assert totals is not None
        return totals[:, :p]

    triangles = [into or aligned(shape, DOUBLE)]
    if n_threads == 1:
        found = [add_up(range(n), 0, 1, triangles[0])]
    else:  # Threads take rows of their own, if those are many and there is room for the triangles.
        room_for = affordable_parts(matrix.values.nbytes, triangles[0][0].nbytes)
        n_parts = min(n_threads, room_for, max(n // max(4 * shape[0], 16), 1))
        parts = even_parts(n, n_parts, 16, machine.lead_for(n * row_work))
        n_shares = 1 if diagonal else min(n_threads // len(parts), 1 + p // 64)
        triangles += [aligned(shape, DOUBLE) for _ in parts[1:]]
        jobs = [(parts[j], i, n_shares, triangles[j]) for i, j in np.ndindex(n_shares, len(parts))]
        found = in_parallel(lambda job: add_up(*job), jobs, uses_blas=False)[: len(parts)]
    totals, products = sum(found[1:], found[0]), triangles[0][0]
    if diagonal:
        return Sums(totals[scatter.SUMS], totals[scatter.SQUARES])
    for other, _ in triangles[1:]:
        products += other
    if into is None:
        mirror(products := np.ascontiguousarray(products[:p, :p]))
    if is_whole or not is_paired:
        return Sums(totals[scatter.SUMS], products)
    grain = np.max([each[scatter.STEPS] for each in found], axis=0) / 2
    return Sums(totals[scatter.SUMS], products, totals[scatter.ROUNDED_SUMS], grain)


def products_of_blocks(blocks: Iterable[Array], p: int) -> tuple[Array, Array | None]:
    """Return the cross-products of blocks of float32 rows, and the grain of their rounding."""
    padded, grain, start = machine.rounded_up(p, machine.lanes_of(PAIR)), np.zeros(p), 0
    triangle = aligned((padded, padded), DOUBLE)
    for values in blocks:
        found = sums_and_products(Shifted(values), seed=start, into=triangle)
        assert found.grain is not None
        grain, start = np.maximum(grain, found.grain), start + len(values)
    mirror(products := np.ascontiguousarray(triangle[0][:p, :p]))
    return products, grain


def grain_error(eigenvalues: Array, grain: Array, squares: Array) -> Array:
    """Return how far rounding the columns to integers may have moved each eigenvalue.

    The errors E are independent and have mean zero, so their part in the span of the columns is a
    square random matrix, whose norm is about the sum of those of its longest row and column
    (Bandeira and van Handel 2016). That moves the singular values, and EᵀE the eigenvalues.
    """
    inside = (len(grain) ** 0.5 + DEVIATIONS) * grain.max() + np.linalg.norm(grain)
    inside += epsilon(SINGLE) * squares.sum() ** 0.5  # Shifting and scaling round too.
    whole = inside + (GRAIN_SHARE * squares.max()) ** 0.5
    return np.asarray(2 * np.sqrt(eigenvalues) * inside + whole**2)


def expected_grain(deviations: Array) -> Array:
    return np.asarray(deviations * (1.1 * (2 * scatter.TILE) ** 0.5 / (2 * scatter.LENGTH)))


def _by_blocks(products: Array) -> Array:
    return products.reshape(-1, machine.lanes_of(DOUBLE) * products.shape[1])


def _is_whole(matrix: Shifted) -> bool:
    """Whether the cells are bytes, shifted by bytes along one side at most."""
    values, rows, columns = matrix
    if values.itemsize > 1 or rows.factors is not None or columns.factors is not None:
        return False
    given = [each for each in (rows.origins, columns.origins) if each is not None]
    return len(given) <= 1 and all(np.array_equal(x.astype(values.dtype), x) for x in given)
