"""The leading eigenpairs of a symmetric matrix, several at once in the lanes of a vector."""

import math
import operator

import numpy as np
from scipy.linalg import lapack

from karhunen._linalg.basics.eigenproblem import ORTHOGONAL, count_to_pass
from karhunen._linalg.kernels import crew, machine
from karhunen._linalg.kernels.machine import Shifted, Side, aligned
from karhunen._linalg.kernels.product import product, write_product
from karhunen._linalg.kernels.programs import sharing, tridiagonal
from karhunen._linalg.kernels.programs.program import DOUBLE, INDEX, SINGLE, Program
from karhunen._linalg.kernels.scatter import sums_and_products
from karhunen._sources.arrays import Array
from karhunen._sources.threads import even_parts, single_threaded_blas, stop_if_abandoned

LARGE_SIDE = 2000
"""Beyond this, the matrix outgrows the caches, and LAPACK's reduction by blocks is the quicker."""
_BLOCK = 96
_BLOCKED_SIDE = 400
"""From here on, many vectors are reflected back sooner by products of matrices."""
_ROWS_FOR_A_THREAD = 64
_FIRST_GUESS = 8
_RESIDUAL = 5e-14
_ROUNDING = 4e-16
_DUST = 1e-15
"""Added to entries, lest their products underflow in single precision, which is slow."""
_OVERLAP = 1e-7
"""Vectors that overlap by less are orthogonal to rounding after one correction."""


def leading_pairs(
    matrix: Array, count: int, enough: float | None, overlap: float = ORTHOGONAL
) -> tuple[Array, Array] | None:
    """Return eigenvalues, largest first, and their vectors as rows; or None to leave it to LAPACK.

    There may be fewer than `count`, if their sum passes `enough`. The vectors may `overlap` by so
    much.
    """
    size, squares = len(matrix), float(np.einsum("ij,ij", matrix, matrix))
    if not 1e-200 < squares < 1e200:
        return None
    norm = 2.0 ** math.frexp(math.sqrt(squares))[1]
    reduced = _Tridiagonal(matrix, norm)
    wanted, failures = count if enough is None else min(count, _FIRST_GUESS), 0
    while True:
        # The reduction is Lanczos's iteration in another form, so a few pairs settle early.
        steps = machine.rounded_up(26 + 3 * wanted, tridiagonal.RUN) + 16 * failures
        reduced.extend(steps if 3 * steps <= size and failures < 2 else size)
        is_whole = reduced.steps == size
        values = reduced.eigenvalues(wanted + (not is_whole))
        if enough is not None:
            found = values[: min(count, min(reduced.steps, len(values)) - (not is_whole))]
            if (lacking := enough / norm - found.sum()) >= 0 and len(found) < count:
                at_least = lacking / max(found[-1], lacking / count, 1e-300)
                wanted = min(len(found) + max(math.ceil(1.5 * at_least), len(found)), count)
                continue
            wanted = min(count_to_pass(found * norm, enough), len(found))
        if (vectors := reduced.eigenvectors(values, wanted, overlap)) is not None:
            values = values[: reduced.steps] * norm
            if is_whole or _are_leading(matrix, squares, values, vectors):
                return values[:wanted], vectors
        if is_whole:
            return None
        failures += 1


def stacked_pairs(matrices: Array, count: int) -> tuple[Array, Array, Array]:
    """Return the leading eigenvalues and vectors of small matrices, and which were not found."""
    n, size = matrices.shape[:2]
    padded = machine.rounded_up(size + 1, tridiagonal.RUN)
    group = machine.target().instructions.group * machine.lanes_of(DOUBLE)
    n_found = machine.rounded_up(count, group)

    def stack(*shape: int) -> tuple[Array, Array]:
        cells, at = aligned((n, *shape), DOUBLE)
        return cells, at + cells.strides[0] * np.arange(n)

    def calls(program: Program, *arguments: int | Array) -> Array:
        return crew.call_table(machine.load_kernel(program), *arguments)

    reflections, matrix_at = stack(padded, padded)
    bands, bands_at = stack(tridiagonal.IMAGES + 1, padded)
    values, values_at = stack(n_found)
    residuals, residuals_at = stack(n_found)
    vectors, out_at = stack(count, size)
    squares = np.einsum("nij,nij->n", matrices, matrices)
    is_lost = ~((squares > 1e-200) & (squares < 1e200))
    norms = 2.0 ** np.frexp(np.sqrt(np.where(is_lost, 1, squares)))[1]
    np.divide(matrices, norms[:, None, None], out=reflections[:, :size, :size])
    reflections[is_lost], bands[:, tridiagonal.DIAGONAL, size:] = 0, 2
    sweeps = calls(tridiagonal.sweep, matrix_at, size, padded, bands_at, 0, 1)
    _board, board_at = aligned((sharing.BOARD_WORDS,), INDEX)
    posted = board_at, machine.address_of(sweeps) + sweeps.strides[0] * np.arange(n), 1
    crew.run_table(calls(tridiagonal.reduce, *posted, matrix_at, padded, 0, size, bands_at))
    crew.run_table(calls(tridiagonal.bisect, bands_at, size, padded, 0, n_found, values_at))
    reduced, places = (matrix_at, padded, bands_at, padded), (values_at, residuals_at, out_at)
    crew.run_table(calls(tridiagonal.eigenvectors, *reduced, size, size, 0, count, *places))
    overlaps = np.abs(vectors @ vectors.mT - np.eye(count)).max(axis=(1, 2))
    is_exact = residuals[:, :count].max(axis=1) <= _RESIDUAL * np.abs(values[:, 0])
    is_lost |= ~(is_exact & (overlaps <= 10 * ORTHOGONAL))
    return values[:, :count] * norms[:, None], vectors, is_lost


def _are_leading(matrix: Array, squares: float, values: Array, vectors: Array) -> bool:
    """Whether no other eigenvalue passes those of these vectors. `values` are Ritz values."""
    count, last = len(vectors), float(values[len(vectors) - 1])
    # Each eigenvalue is at least its Ritz value, and all their squared distances from any level
    # have a known sum. The best level is about the mean of those left.
    trace, size = float(matrix.trace()), len(matrix)
    level = (trace - float(values[:count].sum())) / (size - count)
    whole = squares * (1 + 1e-12) - 2 * level * trace + size * level * level
    others = np.maximum(np.delete(values, count) - level, 0)
    if level + math.sqrt(max(whole - others @ others, 0)) < last:
        return True
    room = np.negative(matrix, order="C")
    write_product(Shifted(vectors.T), Shifted(vectors, Side(factors=values[:count])), room, None)
    room.ravel()[:: len(room) + 1] += last
    with single_threaded_blas():  # Its other threads would spin beside the helpers.
        return bool(lapack.dpotrf(room.T, lower=True, clean=False, overwrite_a=True)[1] == 0)


def _orthonormalise(vectors: Array, overlap: float) -> bool:
    """Make vectors orthogonal in place: each gives up half of any overlap (Löwdin 1950).

    Return False for those of tied eigenvalues, which come out the same and cannot be mended.
    """
    is_many = 2 * len(vectors) >= _BLOCK
    overlaps = sums_and_products(Shifted(vectors.T)).products if is_many else vectors @ vectors.T
    overlaps.ravel()[:: len(vectors) + 1] -= 1
    worst = math.sqrt(np.einsum("ij,ij->i", overlaps, overlaps).max())
    if overlap < worst < _OVERLAP and is_many:  # So small a change needs few digits.
        change = np.empty(vectors.shape, SINGLE)
        halves = np.multiply(overlaps, -0.5, dtype=SINGLE)
        write_product(Shifted(halves), Shifted((vectors + _DUST).astype(SINGLE)), change)
        vectors += change
    elif overlap < worst < _OVERLAP:
        vectors -= 0.5 * overlaps @ vectors
    return worst < _OVERLAP


class _Tridiagonal:
    """The matrix over its `norm`, whose first `steps` rows have been reduced by reflections."""

    def __init__(self, matrix: Array, norm: float) -> None:
        self._size = size = len(matrix)
        self.steps, self._n_known = 0, 0
        self._padded = padded = machine.rounded_up(size + 1, tridiagonal.RUN)
        self._group = machine.target().instructions.group * machine.lanes_of(DOUBLE)
        self._n_threads = min(machine.threads_for(size**3 / 4), max(size // _ROWS_FOR_A_THREAD, 1))
        self._bands, self._bands_at = aligned(
            (tridiagonal.IMAGES + self._n_threads, padded), DOUBLE
        )
        self._bands[tridiagonal.DIAGONAL, size:] = 2  # Above every eigenvalue.
        self._found, self._found_at = aligned((2, size + 2 * self._group), DOUBLE)
        """The eigenvalues, and their vectors' residuals."""
        if size <= LARGE_SIDE:
            self._reflections, self._at = aligned((padded, padded), DOUBLE, is_zero=False)
            self._reflections[size:], self._reflections[:, size:] = 0, 0
            np.multiply(matrix, 1 / norm, out=self._reflections[:size, :size])
        else:
            scaled = np.multiply(matrix, 1 / norm, order="C").T
            packed, *bands, _ = lapack.dsytrd(scaled, True, 64 * size, overwrite_a=True)
            self._reflections, self._at, self.steps = packed.T, packed.ctypes.data, size
            for band, entries in zip(self._bands, bands, strict=False):
                band[: len(entries)] = entries

    def extend(self, steps: int) -> None:
        """Carry the reduction on, until at least so many rows are reduced."""
        reduce, sweep = map(machine.load_kernel, (tridiagonal.reduce, tridiagonal.sweep))
        while self.steps < steps:
            stop_if_abandoned()
            # As the rows get fewer, so do the threads.
            left = self._size - self.steps
            n_parts = min(self._n_threads, max((left - 1) // _ROWS_FOR_A_THREAD, 1))
            stop = min(steps, self.steps + 1 + machine.CALL_WORK // left**2)
            stop = min(stop, self._size - n_parts * _ROWS_FOR_A_THREAD * (n_parts > 1))
            given = self._at, self._size, self._padded, self._bands_at
            further = self._at, self._padded, self.steps, stop, self._bands_at
            sweeps = [(*given, part, n_parts) for part in range(n_parts)]
            crew.run(sweep, sweeps, n_parts, leader=(reduce, further))
            self.steps, self._n_known = stop, 0

    def _parts(self, pairs: range, work: float) -> list[range]:
        """Share out some eigenpairs, of so much work each, in whole groups."""
        return even_parts(pairs, machine.threads_for(len(pairs) * work), self._group)

    def eigenvalues(self, count: int) -> Array:
        """Return at least `count` leading eigenvalues, as many as fill whole groups of lanes."""
        kernel, steps = machine.load_kernel(tridiagonal.bisect), self.steps
        if (count := machine.rounded_up(count, self._group)) > self._n_known:
            parts = self._parts(range(self._n_known, count), 400 * steps)
            given = self._bands_at, steps, self._padded
            crew.run(kernel, [(*given, x.start, x.stop, self._found_at) for x in parts], len(parts))
            self._n_known = count
        values = self._found[0, : self._n_known]
        values[steps:] = values[min(steps, len(values)) - 1]
        return values

    def eigenvectors(self, values: Array, count: int, overlap: float) -> Array | None:
        """Return the vectors as rows, if they are exact to rounding."""
        kernel, size = machine.load_kernel(tridiagonal.eigenvectors), self._size
        is_blocked = size >= _BLOCKED_SIDE and count >= _BLOCK
        reduced = self._at * (not is_blocked), self._reflections.shape[1], self._bands_at
        vectors, work = np.empty((count, size)), self.steps * (2 * size * (not is_blocked) + 200)
        places = (
            self._found_at,
            self._found_at + self._found.strides[0],
            machine.address_of(vectors),
        )
        parts = self._parts(range(count), work)
        calls = [
            (*reduced, self._padded, self.steps, size, x.start, x.stop, *places) for x in parts
        ]
        crew.run(kernel, calls, len(parts), 24 * size * self._group)
        residual, listed = float(self._found[1, :count].max()), values[:count].tolist()
        if not residual <= _RESIDUAL * abs(listed[0]):
            return None
        # Two vectors overlap by at most the sum of their residuals, over the gap between them.
        gap = min(map(operator.sub, listed, listed[1:]), default=math.inf)
        if 2 * (residual + _ROUNDING) > overlap * gap and not _orthonormalise(vectors, overlap):
            return None
        for first in reversed(range(0, self.steps - 1, _BLOCK) if is_blocked else ()):
            self._reflect(vectors, first, min(first + _BLOCK, self.steps - 1))
        return vectors

    def _reflect(self, vectors: Array, first: int, stop: int) -> None:
        """Apply a block of reflections at once (Joffrain and others 2006)."""
        normals = np.triu(self._reflections[first:stop, first + 1 : self._size])
        factors = self._bands[tridiagonal.FACTORS, first:stop]
        np.fill_diagonal(normals, 1)
        inverse = np.triu(sums_and_products(Shifted(normals.T)).products, 1) * factors[:, None]
        np.fill_diagonal(inverse, 1)
        with single_threaded_blas():
            mixing = lapack.dtrtri(inverse)[0] * -factors
        tail = vectors[:, first + 1 :]
        along = product(product(tail, normals.T), mixing.T)
        write_product(Shifted(along), Shifted(normals), tail, None)
