"""The product of two shifted matrices.

BLAS would need a shifted copy, and a sweep to look for blanks. It also copies both factors, on no
more threads than the narrow side of a thin product keeps busy.
"""

import math
from collections.abc import Iterator

import numpy as np

from karhunen._linalg.kernels import machine
from karhunen._linalg.kernels.choice import kernel_or_twin, reads_type
from karhunen._linalg.kernels.machine import READ_WORK, Reading, Shifted
from karhunen._linalg.kernels.programs.product import WIDTH_BYTES, multiply
from karhunen._linalg.kernels.programs.program import DOUBLE
from karhunen._sources.arrays import Array, DType
from karhunen._sources.memory import RESIDENT_BYTES, pages_of
from karhunen._sources.threads import even_parts, in_parallel, stop_if_abandoned

_PIECE = 384
"""Whole tiles, either way."""
_SMALL_PRODUCT = 2**18
"""Multiply-adds, which BLAS does on one thread."""


def product_of(left: Array, right: Array) -> Array:
    """Return `left @ right`, without waking BLAS's threads if a kernel can do it."""

    def by_kernel() -> Array:
        write_product(Shifted(left), Shifted(right), out := np.empty((len(left), right.shape[1])))
        return out

    is_large = left.size * right.shape[1] > _SMALL_PRODUCT
    is_suited = is_large and left.dtype == right.dtype == DOUBLE and reads_type(DOUBLE)
    return kernel_or_twin(is_suited, by_kernel, lambda: left @ right)


def write_product(left: Shifted, right: Shifted, out: Array, constant: Array | None = None) -> bool:
    """Write `left @ right + constant`, in the precision of `out`. Return whether it is finite."""
    (m, depth), k, dtype = left.values.shape, right.values.shape[1], out.dtype
    # A kernel trusts its addresses.
    assert (out.shape, len(right.values)) == ((m, k), depth)
    assert out.flags.c_contiguous
    assert m * k * depth
    is_in_place, n_terms, band_rows = _tiling(left, k, dtype)
    run = machine.kernel(multiply, dtype, is_in_place).run
    lefts, rights = Reading(left.T, dtype), Reading(right, dtype)
    room = min(depth + 15, n_terms) * (band_rows + min(k + 15, WIDTH_BYTES // dtype.itemsize))
    work = (depth * (m * k + READ_WORK * (m + k)) + READ_WORK * m * k) * dtype.itemsize / 8
    n_calls = work / machine.CALL_WORK
    if pages := pages_of(left.values) or pages_of(right.values):
        n_calls = max(n_calls, (left.values.nbytes + right.values.nbytes) / RESIDENT_BYTES)

    def write(rows: range, columns: range, terms: range) -> tuple[Array, bool]:
        target = np.empty_like(out) if terms.start else out
        scratch, scratch_at = machine.aligned((room + k,), dtype, is_zero=False)
        scratch[room:] = 0 if terms.start or constant is None else constant
        places = scratch_at + room * dtype.itemsize, target.ctypes.data, k, scratch_at
        is_finite = True
        for piece in _pieces(rows, columns, n_calls * len(terms) / (m * k * depth)):
            run(
                lefts.address,
                rights.address,
                *piece,
                terms.start,
                terms.stop,
                n_terms,
                band_rows,
                *places,
            )
            is_finite &= math.isfinite(scratch[0])
            if pages:
                pages.release()
        return target, is_finite

    ranges = [range(m), range(k), range(depth)]
    if (n_threads := machine.threads_for(work)) == 1:
        return write(*ranges)[1]
    # Threads share out the longest side. If that is the inner one, their results are added.
    longest = (sides := [m, k, depth // 4]).index(max(sides))
    parts = even_parts(len(ranges[longest]), n_threads, 16, machine.lead_for(work))
    jobs = [[*ranges[:longest], part, *ranges[longest + 1 :]] for part in parts]
    found = in_parallel(lambda job: write(*job), jobs, uses_blas=False)
    if others := [target for target, _ in found if target is not out]:
        with np.errstate(all="ignore"):
            out += sum(others)
        return bool(np.isfinite(out).all())
    return all(is_finite for _, is_finite in found)


def _tiling(left: Shifted, k: int, dtype: DType) -> tuple[bool, int, int]:
    """Return whether to read `left` in place, and the terms and rows in one of its tiles."""
    values, depth = left.values, left.values.shape[1]
    is_plain = values.dtype == dtype and values.flags.aligned and left.is_plain
    # Memory is read best in long lines. Where those are columns, a thin product takes few at once.
    if depth <= 64 or (k <= 32 and depth <= 2**16 and values.strides[1] != values.itemsize):
        return is_plain, 64, 384
    return (
        (True, 384, 48) if is_plain and values.strides[1] == values.itemsize else (False, 256, 96)
    )


def _pieces(
    rows: range, columns: range, calls_a_cell: float
) -> Iterator[tuple[int, int, int, int]]:
    """Cut the longer side of a part of the result, so that an interrupt is soon seen."""
    longer, shorter = (rows, columns) if len(rows) > len(columns) else (columns, rows)
    step = _PIECE * int(1 + 1 / (_PIECE * len(shorter) * calls_a_cell))
    for start in longer[::step]:
        stop_if_abandoned()
        piece, whole = (start, min(start + step, longer.stop)), (shorter.start, shorter.stop)
        yield (*piece, *whole) if longer is rows else (*whole, *piece)
