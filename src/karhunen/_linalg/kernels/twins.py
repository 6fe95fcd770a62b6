"""Each operation of `ops.py` on BLAS, LAPACK and SciPy, for any type, system and device.

A function here has the name and the arguments of its operation, whose docstring says what it does.
"""

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import cython_blas

from karhunen._linalg.basics.eigenproblem import count_to_pass
from karhunen._linalg.basics.operands import Affine, InnerProducts, Standardised, Sums
from karhunen._linalg.basics.tiles import (
    LONGEST_RUN,
    MAX_TILE_ROWS,
    dense_columns,
    has_long_rows,
    is_in_place,
    rescale_tile,
    root_weights,
    tile_rows,
    tiles,
)
from karhunen._linalg.kernels.scatter import DOUBLE_RUN
from karhunen._sources.arrays import Array, DType, Matrix, double, epsilon, real_type
from karhunen._sources.calls import unpack
from karhunen._sources.device import Device
from karhunen._sources.source import Block
from karhunen._sources.sparse import transposed_view, with_entries
from karhunen._sources.threads import blas_for, in_parallel, runs, split

TINY_SIDE = 22
"""Up to here, LAPACK has the eigenpairs before a kernel's arrays are ready, or NumPy's checks."""
_DEVICE_SIDE = 128
"""A smaller matrix is not worth sending to a device for its eigenpairs."""
_LONG_LOOP = 512
_BELOW = np.tri(64, k=-1, dtype=bool)
_LARGE_MATRIX = 2**17
_SMALL_TILE = 2**12
"""Cells. Below this, a call through ctypes costs more than it saves."""


# Sums and cross-products


def product_rows(size: int) -> int:
    """Return enough rows that reading the total is a small part of adding a tile's product."""
    return 256 * min(1 + size // 512, 4)


@cache
def _syrk(dtype: DType) -> Callable[..., None] | None:
    """Return BLAS's rank-k update for a real type, if it takes the usual 32-bit integers."""
    if dtype.kind != "f":
        return None
    capsule = cython_blas.__pyx_capi__["ssyrk" if dtype.itemsize == 4 else "dsyrk"]
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    signature = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    if not signature.startswith(b"void (char *, char *, int *, int *, "):
        return None
    address = address_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, signature)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(address)


def _add_to_triangle(syrk: Callable[..., None], tile: Array, total: Array) -> None:
    n_rows, p = (ctypes.byref(ctypes.c_int(size)) for size in tile.shape)
    one = ctypes.byref(ctypes.c_float(1) if tile.itemsize == 4 else ctypes.c_double(1))
    apart = ctypes.byref(ctypes.c_int(tile.strides[1] // tile.itemsize))
    # To Fortran a C matrix is its transpose, so its lower triangle is our upper one.
    transpose, stride = (b"N", p) if tile.flags.c_contiguous else (b"T", apart)
    syrk(b"L", transpose, p, n_rows, one, tile.ctypes.data, stride, one, total.ctypes.data, p)


def mirror(matrix: Array) -> None:
    """Copy a square matrix's upper triangle onto its lower one."""
    for band in runs(len(matrix), len(_BELOW)):
        corner = matrix[band, band]
        np.copyto(corner, corner.T.copy(), where=_BELOW[: len(corner), : len(corner)])
        matrix[band.stop :, band] = matrix[band, band.stop :].T


class CrossProducts:
    """The sum of tileᴴ tile over many tiles, at the speed of one large product.

    NumPy's product allocates and mirrors a new matrix for each tile, and SciPy's wrapper of BLAS
    holds the GIL. The routines that `scipy.linalg.cython_blas` exports do neither, so a tile can be
    small enough to stay in cache. Products are taken in `precision`, and their total is kept in
    double precision.
    """

    def __init__(self, size: int, precision: DType, device: Device) -> None:
        self._device, self._precision = device, precision
        self._recent = device.zeros((size, size), precision)
        self._earlier: Matrix | None = None
        self._rows, self._is_triangle = 0, False

    def add(self, tile: Matrix) -> None:
        device, precision = self._device, self._precision
        limit = DOUBLE_RUN if precision == double(precision) else MAX_TILE_ROWS
        if self._rows and self._rows + tile.shape[0] > limit:
            self._earlier, self._rows = self._sum(), 0
            self._recent = device.zeros(self._recent.shape, precision)
        self._rows += tile.shape[0]
        is_plain = device.is_host and is_in_place(tile, precision)
        if is_plain and tile.size > _SMALL_TILE and (syrk := _syrk(precision)):
            _add_to_triangle(syrk, tile, self._recent)
            self._is_triangle = True
        else:
            self._recent += device.dot(device.conj(tile).T, tile)

    def _sum(self) -> Matrix:
        if self._earlier is None:
            return self._device.cast(self._recent, double(self._precision))
        self._earlier += self._recent
        return self._earlier

    def total(self) -> Array:
        total = self._device.get(self._sum())
        if self._is_triangle:
            mirror(total)
        return total


def rows_in_tile(n_columns: int, precision: DType, diagonal: bool) -> int:
    """Return how many rows `sums_and_products` takes at a time."""
    return tile_rows(n_columns, precision, 4 if diagonal else product_rows(n_columns))


def sums_and_products(
    block: Block, origin: Array, gain: Array | None, precision: DType, diagonal: bool
) -> Sums:
    device, p, wide = block.device, block.values.shape[1], double(precision)
    # An unshifted tile may be the data itself, which must not be rescaled.
    is_plain = device.is_host and gain is None and block.weights is None
    shift = None if is_plain and not origin.any() else origin
    sums, squares = device.zeros((p,), wide), device.zeros((p,), real_type(wide))
    products = CrossProducts(0 if diagonal else p, precision, device)
    ones, placed = device.zeros((0,), precision), None if gain is None else device.put(gain)
    for rows, tile in tiles(block, shift, precision, rows_in_tile(p, precision, diagonal)):
        roots = root_weights(block, rows, precision)
        tile = rescale_tile(tile, roots, placed)
        if ones.shape[0] != tile.shape[0]:
            ones = device.put(np.ones(tile.shape[0], precision))
        if not diagonal:
            products.add(tile)
        elif device.is_host:
            squares += np.einsum("ij,ij->j", tile.conj(), tile).real
        else:
            squares += device.xp.sum(device.xp.abs(tile) ** 2, axis=0)
        multiples = ones if roots is None else roots[:, 0]
        if device.is_host and p > 256:  # NumPy's BLAS threads would compete with SciPy's.
            sums += np.einsum("i,ij->j", multiples, tile)
        else:
            sums += device.dot(device.cast(multiples, device.dtype_of(tile)), tile)
    scatter = device.get(squares) if diagonal else products.total()
    return Sums(device.get(sums), scatter, epsilon(precision))


def plain_sums_and_products(values: Array, origin: Array) -> Sums:
    cells = values - origin if origin.any() else values.astype(float, copy=not values.flags.forc)
    return Sums(np.ones(len(cells)) @ cells, cells.T @ cells, epsilon(cells.dtype))


def sparse_sums_and_squares(tile: Matrix, roots: Array | None) -> Array:
    tile = _in_doubles(tile)
    ones = np.ones(tile.shape[0])
    squared = with_entries(tile, (tile.data.conj() * tile.data).real)
    sums = transposed_view(tile) @ (ones if roots is None else roots[:, 0])
    return np.array([sums, transposed_view(squared) @ ones])


def sparse_cross_products(tile: Matrix) -> Array:
    tile = _in_doubles(tile)
    return np.asarray((tile.T.conj() @ tile).toarray())


def _in_doubles(tile: Matrix) -> Matrix:
    return with_entries(tile, tile.data.astype(double(tile.dtype), copy=False))


# Products with a few vectors


def shifted_product(block: Block, affine: Affine, out: Any) -> bool:
    device, dtype, is_sparse = block.device, affine.precision, sparse.issparse(block.values)
    if is_sparse and has_long_rows(block.values):
        dtype = double(dtype)
    matrix = device.put(affine.scaled_matrix, dtype)
    constant = device.put(affine.constant, affine.precision)
    p, k = matrix.shape
    if is_sparse and k != 2:
        matrix = np.ascontiguousarray(matrix)
    # BLAS copies the matrix for each tile, so a large one needs many rows to pay for that.
    step = tile_rows(max(p, k), dtype, 256 if p * k < _LARGE_MATRIX else 2048)
    out_type = device.dtype_of(out)
    is_direct = device.is_host and out_type == dtype and not is_sparse
    with np.errstate(all="ignore"):
        for rows, tile in tiles(block, affine.origin, dtype, step, keep_sparse=True):
            if is_direct:
                scores = np.matmul(tile, matrix, out=out[rows])
                _add_to_rows(scores, constant)
            else:
                scores = (_sparse_product if is_sparse else device.dot)(tile, matrix)
                scores += constant
                out[rows, :] = scores = device.cast(scores, out_type)
            if not device.xp.all(device.xp.isfinite(scores)):
                return False
    return True


def _sparse_product(tile: Matrix, matrix: Array) -> Matrix:
    """SciPy multiplies by one vector over twice as fast as by two."""
    if matrix.shape[1] == 2:
        return np.column_stack([tile @ each for each in matrix.T])
    return tile @ matrix


def _add_to_rows(matrix: Array, row: Array) -> None:
    """Add a row to every row. Broadcasting would loop over each, which is slow for short ones."""
    together = _LONG_LOOP // len(row) if matrix.flags.c_contiguous else 0
    even = len(matrix) // together * together if 1 < together < len(matrix) else 0
    if even:
        matrix[:even].reshape(-1, together * len(row))[...] += row[None].repeat(together, 0).ravel()
    matrix[even:] += row


def normal_product(block: Block, vectors: Array, origin: Array | None, offsets: Array) -> Array:
    device, (count, p), is_sparse = block.device, vectors.shape, sparse.issparse(block.values)
    dtype, short = vectors.dtype, None
    if is_sparse and dtype != double(dtype):  # SciPy adds a sparse product's terms one by one.
        dtype, short = (dtype, LONGEST_RUN) if _suits_runs(block.values) else (double(dtype), None)
    total = device.zeros((p + 1, count), double(dtype))
    placed = np.ascontiguousarray(vectors.conj().T, dtype) if is_sparse else device.put(vectors)
    shift = device.put(offsets[:, None])
    for rows, tile in tiles(block, origin, dtype, tile_rows(p, dtype, 256), True, short):
        scores = (tile @ placed).conj().T if is_sparse else device.dot(placed, device.conj(tile).T)
        scores -= shift
        if block.weights is not None:
            scores *= device.put(block.weights[rows], real_type(dtype))
        total[:p, :] += (
            transposed_view(tile) @ scores.T if is_sparse else device.dot(scores, tile).T
        )
        total[p, :] += device.xp.sum(device.cast(scores, double(dtype)), axis=1)
    return device.get(total)


def _suits_runs(matrix: Matrix) -> bool:
    """Whether short runs of rows hold enough entries to be quicker than double precision."""
    n_rows, p = matrix.shape
    is_full = n_rows <= LONGEST_RUN or matrix.nnz * LONGEST_RUN > n_rows * max(4 * p, 2**15)
    return is_full and not has_long_rows(matrix)


# The two passes over a wide matrix


class _Bands:
    """The columns of Z, in a part for each thread, and those in bands that fit the cache."""

    def __init__(self, z: Standardised) -> None:
        block, dtype = z.block, z.precision
        if sparse.issparse(block.values):
            block = replace(block, values=block.values.tocsc())
        n, p = block.values.shape
        is_host = block.device.is_host
        self.z = replace(z, block=block)
        self._step = tile_rows(n, dtype, product_rows(n))
        if not is_host:
            column_bytes = n * dtype.itemsize
            self._step = max(1, block.device.tile_bytes(p * column_bytes) // column_bytes)
        scratch = n * (2 * n + self._step) * double(dtype).itemsize
        self.parts = split(p, n * p * dtype.itemsize, scratch) if is_host else [slice(0, p)]

    def of(self, part: slice, widening: int = 1) -> Iterator[slice]:
        for run in runs(part.stop - part.start, widening * self._step):
            yield slice(part.start + run.start, part.start + run.stop)


def inner_products(z: Standardised) -> InnerProducts:
    bands, device = _Bands(z), z.block.device

    def of_part(part: slice) -> Array:
        products = CrossProducts(z.block.values.shape[0], z.precision, device)
        for columns in bands.of(part):
            products.add(device.conj(dense_columns(bands.z, columns)).T)
        return products.total()

    matrix, *others = in_parallel(of_part, bands.parts)
    while others:
        matrix += others.pop()
    return InnerProducts(matrix, epsilon(z.precision))


def combine_rows(z: Standardised, multiples: Array) -> Array:
    if sparse.issparse(z.block.values):
        return _combine_sparse_rows(z, multiples)
    bands, values, device, dtype = _Bands(z), z.block.values, z.block.device, z.precision
    placed = device.put(multiples, dtype)
    combined = np.empty((len(multiples), len(z.gain)), double(dtype))

    def fill(part: slice) -> None:
        for columns in bands.of(part):
            combined[:, columns] = device.get(device.dot(placed, dense_columns(bands.z, columns)))

    def fill_then_centre(part: slice) -> None:
        roots = z.block.roots
        weighted = placed if roots is None else placed * roots.astype(real_type(dtype))
        sums = weighted.sum(axis=1, dtype=double(dtype))
        for columns in bands.of(part, 16):
            shift = np.outer(sums, z.defer_mean().offset[columns])
            combined[:, columns] = (weighted @ values[:, columns] - shift) * z.gain[columns]

    is_plain = isinstance(values, np.ndarray) and values.flags.forc and values.dtype == dtype
    needs_no_copy = is_plain and not z.defer_mean().origin.any()
    in_parallel(fill_then_centre if needs_no_copy else fill, bands.parts)
    return combined


def _combine_sparse_rows(z: Standardised, multiples: Array) -> Array:
    roots, wide = z.block.roots, double(z.precision)
    factor = np.ascontiguousarray((multiples if roots is None else multiples * roots).T, wide)
    parts = tiles(z.block, z.defer_mean().origin, wide, 0, keep_sparse=True)
    total = sum(transposed_view(tile) @ factor[rows] for rows, tile in parts)
    return np.ascontiguousarray(np.transpose(total) * z.gain)


# Two-bit calls


def _unpacked(codes: Array, levels: Array) -> Iterator[tuple[slice, Array]]:
    """Yield a band's variants as floats, so few at a time that they stay in the cache."""
    n = 4 * codes.shape[1]
    for some in runs(len(codes), max(2**18 // n, 16)):
        yield some, unpack(codes[some], n, levels[some].astype(np.float32))


def count_codes(codes: Array, n_samples: int) -> Array:
    words = np.zeros((len(codes), -(-codes.shape[1] // 8)), "<u8")
    words.view(np.uint8)[:, : codes.shape[1]] = codes
    words[:, -1] &= 2 ** (2 * ((n_samples - 1) % 32 + 1)) - 1
    low, high = words & 0x5555555555555555, words >> 1 & 0x5555555555555555
    n_low, n_high, n_both = (np.bitwise_count(x).sum(1, int) for x in (low, high, low & high))
    counts = [n_low - n_both, n_high - n_both, n_both]
    return np.column_stack([n_samples - sum(counts), *counts])


def sum_over_samples(codes: Array, levels: Array, vectors: Array, totals: Array) -> Array:
    parts = [cells @ vectors[:, : cells.shape[1]] for _, cells in _unpacked(codes, levels)]
    return np.concatenate(parts, axis=1, dtype=float)


def sum_over_variants(codes: Array, levels: Array, weights: Array, out: Array) -> None:
    for some, cells in _unpacked(codes, levels):
        out[:, : cells.shape[1]] += cells.T @ weights[:, some].astype(np.float32)


# Eigenpairs


def leading_eigenpairs(
    matrix: Array, count: int, enough: float | None, device: Device
) -> tuple[Array, Array]:
    size = len(matrix)
    if size <= TINY_SIDE and matrix.dtype == np.float64:
        values, vectors, failed = linalg.lapack.dsyev(matrix, lower=True)
        if not failed:
            return values[::-1][:count], vectors.T[::-1][:count]
    with blas_for(matrix.size if size > 64 else 0):
        if not device.is_host and size > _DEVICE_SIDE:
            values, vectors = device.xp.linalg.eigh(device.put(matrix))
            values, vectors = device.get(values), device.get(vectors[:, size - count :])
        elif size <= TINY_SIDE or (2 * count > size and (enough is None or size <= 64)):
            values, vectors = np.linalg.eigh(matrix)
        elif matrix.dtype.kind == "c":
            values, vectors = linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
        else:
            values, vectors = _by_tridiagonal(matrix, count, enough)
    return values[::-1][:count], vectors[:, ::-1][:, :count].conj().T


def stacked_eigenpairs(matrices: Array, count: int) -> tuple[Array, Array]:
    values, vectors = np.linalg.eigh(matrices)
    return values[:, ::-1][:, :count].copy(), vectors.mT[:, ::-1][:, :count].copy()


def _by_tridiagonal(matrix: Array, count: int, enough: float | None) -> tuple[Array, Array]:
    """Reduce the matrix to three diagonals, and find and turn back only the wanted vectors."""
    size, lapack = len(matrix), linalg.lapack
    packed, diagonal, beside, tau, _ = lapack.dsytrd(
        matrix.T, lower=True, lwork=64 * size, overwrite_a=True
    )
    if enough is not None:
        values = linalg.eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")[::-1]
        # The two solvers round differently, so the caller counts again, with one to spare.
        count = min(count_to_pass(values, enough * (1 + 1e-9)) + 1, count)
    values, vectors = _tridiagonal_pairs(diagonal, beside, count)
    vectors = vectors.copy(order="F")
    # The reflectors start one row down: the same memory, read from its second element.
    reflectors = packed.ravel(order="F")[1 : 1 + size * (size - 1)].reshape(size - 1, size).T
    padded = np.zeros((size, count), order="F")
    padded[:-1] = vectors[1:]
    reflectors[-1] = 0
    vectors[1:] = lapack.dormqr("L", "N", reflectors, tau, padded, 64 * size, True)[0][:-1]
    return values, vectors


def _tridiagonal_pairs(diagonal: Array, beside: Array, count: int) -> tuple[Array, Array]:
    """Return the last eigenpairs, by MRRR. LAPACK's own driver would bisect, at twice the cost."""
    size = len(diagonal)
    if count > max(size / 6, size * size / 5000):  # Divide and conquer then finds all sooner.
        values, vectors = linalg.eigh_tridiagonal(diagonal, beside, check_finite=False)
        return values[size - count :], vectors[:, size - count :]
    solve = partial(linalg.eigh_tridiagonal, diagonal, beside, False, "i", (size - count, size - 1))
    try:
        values, vectors = solve(lapack_driver="stemr")
    except linalg.LinAlgError:  # MRRR gives up on some tight clusters.
        values, vectors = solve()
    return values, vectors
