"""The product of two shifted matrices.

BLAS would need a shifted copy, and a sweep to look for blanks. It also copies both factors, on no
more threads than the narrow side of a thin product keeps busy.
"""

import math

import numpy as np

from karhunen._linalg.basics.operands import Affine, Standardised
from karhunen._linalg.kernels import crew, machine
from karhunen._linalg.kernels.machine import READ_WORK, MatrixRecord, Shifted, Side
from karhunen._linalg.kernels.programs.multiply import multiply
from karhunen._linalg.kernels.programs.panels import READABLE
from karhunen._sources.arrays import Array, DType
from karhunen._sources.memory import RESIDENT_BYTES, pages_of
from karhunen._sources.source import Block
from karhunen._sources.threads import even_parts, runs, stop_if_abandoned

_PIECE = 384
"""Whole tiles, either way."""
_NORMAL_ROWS = 2**15
"""With more rows at once, too many partial sums would be added in single precision."""
_SMALL_PRODUCT = 2**18
"""Multiply-adds, which BLAS does on one thread."""


def product(left: Array, right: Array) -> Array:
    """Return `left @ right`, of one type, without waking BLAS's threads."""
    if left.size * right.shape[1] <= _SMALL_PRODUCT:
        return np.asarray(left @ right)
    out = np.empty((len(left), right.shape[1]), left.dtype)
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
    columns = Side(z.mean.origin, z.gain)
    shifted = Shifted(z.block.values, Side(factors=z.block.roots), columns)
    combined = np.empty((len(multiples), len(z.gain)), z.precision)
    write_product(Shifted(multiples.astype(z.precision, copy=False)), shifted, combined)
    return combined


def write_product(
    left: Shifted, right: Shifted, out: Array, constant: Array | float | None = 0.0
) -> bool:
    """Write `left @ right + constant`, in the precision of `out`. Return whether it is finite.

    If the constant is None, the product is added to `out`.
    """
    (m, depth), k, dtype = left.values.shape, right.values.shape[1], out.dtype
    # A kernel trusts its addresses.
    assert (out.shape, len(right.values)) == ((m, k), depth)
    assert k == 1 or out.strides[1] == out.itemsize
    assert m * k * depth
    is_in_place, *tiling = _tiling(left, k, dtype)
    kernel = machine.load_kernel(multiply, dtype, is_in_place)
    lefts, rights = MatrixRecord(left.T, dtype), MatrixRecord(right, dtype)
    added = np.zeros(k + 17, dtype)  # The constant, a vector to spare, and the alarm.
    added_at = machine.address_of(added)
    added[:k] = 0 if constant is None else constant
    constant_at, alarm_at = 0 if constant is None else added_at, added_at + added[:-1].nbytes

    work = (depth * (m * k + READ_WORK * (m + k)) + READ_WORK * m * k) * dtype.itemsize / 8
    n_threads = machine.threads_for(work)
    n_rounds = work / (machine.CALL_WORK * n_threads)
    if pages := pages_of(left.values) or pages_of(right.values):
        n_bytes = left.values.nbytes + right.values.nbytes
        n_rounds = max(n_rounds, n_bytes / (RESIDENT_BYTES * n_threads))
    # Threads share out the longest side. If that is the inner one, their results are added.
    longest = (sides := [m, k, depth // 4]).index(max(sides))
    others = [np.zeros((m, k), dtype) for _ in range((n_threads - 1) * (longest == 2))]
    targets = [(machine.address_of(x), x.strides[0] // x.itemsize) for x in (out, *others)]
    extents = [0, m, 0, k, 0, depth]
    for span in even_parts(range((m, k, depth)[longest]), math.ceil(n_rounds), _PIECE):
        stop_if_abandoned()
        # More calls than threads make up for a helper that is late or slow.
        each = min(max(len(span) // (4 * _PIECE * n_threads), 1), 8) if n_threads > 1 else 1
        calls = []
        for i, part in enumerate(
            even_parts(span, len(targets) if others else n_threads * each, 16)
        ):
            extents[2 * longest : 2 * longest + 2] = part.start, part.stop
            places = constant_at * (not extents[4]), *targets[i if others else 0], alarm_at
            calls.append((lefts.address, rights.address, *extents, *tiling, *places))
        crew.run(kernel, calls, n_threads)
        if pages:
            pages.release()
    if not others:
        return math.isfinite(added[-1])
    with np.errstate(all="ignore"):
        out += sum(others[1:], others[0])
    return bool(np.isfinite(out).all())


def _tiling(left: Shifted, k: int, dtype: DType) -> tuple[bool, int, int]:
    """Return whether to read `left` in place, and the terms and rows in one of its tiles.

    With the panels of the other factor, a tile must fit in a thread's scratch.
    """
    values, depth = left.values, left.values.shape[1]
    is_plain = values.dtype == dtype and values.flags.aligned and left.is_plain
    if depth <= 64:
        return is_plain, 64, 384
    # Memory is read best in long lines. Where those are columns, a thin product takes few at once.
    if k <= 32 and depth <= 2**16 and values.strides[1] != values.itemsize:
        return is_plain, 256 // dtype.itemsize, 384
    return (
        (True, 384, 48) if is_plain and values.strides[1] == values.itemsize else (False, 256, 96)
    )
