"""The product of two shifted matrices.

BLAS would need a shifted copy, and a sweep to look for blanks. It also copies both factors, on no
more threads than the narrow side of a thin product keeps busy.
"""

import math
from collections.abc import Iterator

import numpy as np

from karhunen._linalg.basics.operands import Affine, Standardised
from karhunen._linalg.kernels import machine
from karhunen._linalg.kernels.machine import READ_WORK, READABLE, MatrixRecord, Shifted, Side
from karhunen._linalg.kernels.programs.multiply import WIDTH_BYTES, multiply
from karhunen._sources.arrays import Array, DType
from karhunen._sources.memory import RESIDENT_BYTES, pages_of
from karhunen._sources.source import Block
from karhunen._sources.threads import even_parts, in_parallel, runs, stop_if_abandoned

_PIECE = 384
"""Whole tiles, either way."""
_NORMAL_ROWS = 2**15
"""With more rows at once, too many partial sums would be added in single precision."""
_SMALL_PRODUCT = 2**18
"""Multiply-adds, which BLAS does on one thread."""


def product(left: Array, right: Array) -> Array:
    """Return `left @ right` for doubles, without waking BLAS's threads."""
    if left.size * right.shape[1] <= _SMALL_PRODUCT:
        return np.asarray(left @ right)
    out = np.empty((len(left), right.shape[1]))
    write_product(Shifted(left), Shifted(right), out)
    return out


def shifted_product(block: Block, affine: Affine, out: Array) -> bool:
    """Write the map of a block's rows into `out`, and return whether that is finite."""
    if (affine.matrix.dtype, affine.precision) in READABLE:
        factor = Shifted(affine.matrix, Side(factors=affine.gain))
    else:
        factor = Shifted(affine.scaled_matrix)
    rows = Shifted(block.values, columns=Side(affine.origin))
    return write_product(rows, factor, out, affine.constant)


def normal_product(block: Block, vectors: Array, origin: Array | None, offsets: Array) -> Array:
    """Return YᵀT above the column sums of T, the weighted scores of the shifted block Y."""
    count, p = vectors.shape
    total = np.zeros((p + 1, count))
    image = np.empty((p, count), vectors.dtype)
    for rows in runs(len(block.values), _NORMAL_ROWS):
        tile = Shifted(block.values[rows], columns=Side(origin))
        scores = np.empty((len(tile.values), count), vectors.dtype)
        write_product(tile, Shifted(vectors.T), scores, -offsets)
        total[p] += weight_and_sum(block, rows, scores)
        write_product(tile.T, Shifted(scores), image)
        total[:p] += image
    return total


def weight_and_sum(block: Block, rows: slice, scores: Array) -> Array:
    """Weight the scores of some of a block's rows in place, and return their sums."""
    if block.weights is not None:
        scores *= block.weights[rows, None]
    return np.asarray(np.einsum("ij->j", scores, dtype=float))


def combine_rows(z: Standardised, multiples: Array) -> Array:
    """Return `multiples @ Z`, for multiples that cancel any mean."""
    columns = Side(z.mean.rounded(z.precision).origin, z.gain)
    shifted = Shifted(z.block.values, Side(factors=z.block.roots), columns)
    combined = np.empty((len(multiples), len(z.gain)), z.precision)
    write_product(Shifted(multiples.astype(z.precision, copy=False)), shifted, combined)
    return combined


def write_product(left: Shifted, right: Shifted, out: Array, constant: Array | None = None) -> bool:
    """Write `left @ right + constant`, in the precision of `out`. Return whether it is finite."""
    (m, depth), k, dtype = left.values.shape, right.values.shape[1], out.dtype
    # A kernel trusts its addresses.
    assert (out.shape, len(right.values)) == ((m, k), depth)
    assert out.flags.c_contiguous
    assert m * k * depth
    is_in_place, n_terms, band_rows = _tiling(left, k, dtype)
    run = machine.load_kernel(multiply, dtype, is_in_place).run
    lefts, rights = MatrixRecord(left.T, dtype), MatrixRecord(right, dtype)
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
    written = in_parallel(lambda job: write(*job), jobs, uses_blas=False)
    if others := [target for target, _ in written if target is not out]:
        with np.errstate(all="ignore"):
            out += sum(others)
        return bool(np.isfinite(out).all())
    return all(is_finite for _, is_finite in written)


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
