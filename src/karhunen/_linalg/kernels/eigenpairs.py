"""The leading eigenpairs of a symmetric matrix, several at once in the lanes of a vector."""

import math

import numpy as np
from scipy.linalg import blas, lapack

from karhunen._linalg.basics.eigenproblem import count_to_pass
from karhunen._linalg.kernels import machine
from karhunen._linalg.kernels.machine import Shifted, aligned
from karhunen._linalg.kernels.product import product
from karhunen._linalg.kernels.programs import tridiagonal
from karhunen._linalg.kernels.programs.program import DOUBLE
from karhunen._linalg.kernels.scatter import sums_and_products
from karhunen._sources.arrays import Array
from karhunen._sources.threads import blas_for, even_parts, in_parallel, stop_if_abandoned

LARGE_SIDE = 900
"""Beyond this, LAPACK's reduction by blocks and on threads is the quicker."""
_BLOCK = 192
_RESIDUAL = 5e-14
_OVERLAP = 1e-7
"""Vectors that overlap by less are orthogonal to rounding after one correction."""


def leading_pairs(matrix: Array, count: int, enough: float | None) -> tuple[Array, Array] | None:
    """Return eigenvalues, largest first, and their vectors as rows; or None to leave it to LAPACK.

    There may be fewer than `count`, if their sum passes `enough`.
    """
    size, squares = len(matrix), float(np.einsum("ij,ij", matrix, matrix))
    if not 1e-200 < squares < 1e200:
        return None
    norm = 2.0 ** math.frexp(math.sqrt(squares))[1]
    reduced = _Tridiagonal(matrix, norm)
    # The reduction is Lanczos's iteration in another form, so a few pairs settle early.
    early = machine.rounded_up(26 + 3 * count, tridiagonal.RUN) if size <= LARGE_SIDE else size
    for steps in [*(each for each in (early, early + 16) if 3 * each <= size), size]:
        reduced.extend(steps)
        values = reduced.eigenvalues(count + (steps < size))
        if enough is not None:
            count = min(count_to_pass(values[:count] * norm, enough), count)
        if (vectors := reduced.eigenvectors(values, count)) is not None:
            values = values[:steps] * norm
            if steps == size or _are_leading(matrix, squares, values, vectors):
                return values[:count], vectors
    return None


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
    with blas_for(matrix.size):
        scaled = vectors.T * values[:count]
        room = blas.dgemm(1, scaled, vectors, -1, matrix.T).T
        room.ravel()[:: len(room) + 1] += last
        return bool(lapack.dpotrf(room.T, lower=True, clean=False, overwrite_a=True)[1] == 0)


def _orthonormal(vectors: Array) -> Array | None:
    """Make vectors orthogonal in place: each gives up half of any overlap (Löwdin 1950).

    Return None for those of tied eigenvalues, which come out the same and cannot be mended.
    """
    is_many = len(vectors) >= _BLOCK
    overlaps = (
        sums_and_products(Shifted(vectors.T)).products if is_many else product(vectors, vectors.T)
    )
    overlaps.ravel()[:: len(vectors) + 1] -= 1
    worst = np.einsum("ij,ij->i", overlaps, overlaps).max() ** 0.5
    if 1e-14 < worst < _OVERLAP:
        overlaps *= -0.5
        vectors += product(overlaps, vectors)
    return vectors if worst < _OVERLAP else None


class _Tridiagonal:
    """The matrix over its `norm`, whose first rows have been reduced by reflections."""

    def __init__(self, matrix: Array, norm: float) -> None:
        self._size = size = len(matrix)
        self._steps = 0
        self._padded = padded = machine.rounded_up(size + 1, tridiagonal.RUN)
        self._group = tridiagonal.VECTORS * machine.lanes_of(DOUBLE)
        self._bands, self._bands_at = aligned((7, padded), DOUBLE)
        self._bands[0, size:] = 2  # Above every eigenvalue.
        if size <= LARGE_SIDE:
            self._reflections, self._at = aligned((padded, padded), DOUBLE, is_zero=False)
            self._reflections[size:], self._reflections[:, size:] = 0, 0
            np.multiply(matrix, 1 / norm, out=self._reflections[:size, :size])
        else:
            scaled = np.multiply(matrix, 1 / norm, order="C").T
            packed, *bands, _ = lapack.dsytrd(scaled, True, 64 * size, overwrite_a=True)
            self._reflections, self._at, self._steps = packed.T, packed.ctypes.data, size
            for band, entries in zip(self._bands, bands, strict=False):
                band[: len(entries)] = entries

    def extend(self, steps: int) -> None:
        """Carry the reduction on, until so many rows are reduced."""
        run = machine.load_kernel(tridiagonal.reduce).run
        run(self._at, self._size, self._padded, self._steps, steps, self._bands_at)
        self._steps = steps

    def _parts(self, count: int, work: float) -> list[range]:
        n_threads = machine.threads_for(count * work)
        return [range(count)] if n_threads == 1 else even_parts(count, n_threads, self._group)

    def eigenvalues(self, count: int) -> Array:
        """Return at least `count` leading eigenvalues, as many as fill whole groups of lanes."""
        run, steps = machine.load_kernel(tridiagonal.bisect).run, self._steps
        values, values_at = aligned((machine.rounded_up(count, self._group),), DOUBLE)

        def find(part: range) -> None:
            run(self._bands_at, steps, self._padded, part.start, part.stop, values_at)

        in_parallel(find, self._parts(count, 400 * steps), uses_blas=False)
        values[steps:] = values[min(steps, len(values)) - 1]
        return values

    def eigenvectors(self, values: Array, count: int) -> Array | None:
        """Return the vectors as rows, if they are exact to rounding."""
        run, size, group = (
            machine.load_kernel(tridiagonal.eigenvectors).run,
            self._size,
            self._group,
        )
        is_blocked = size > LARGE_SIDE and count >= _BLOCK
        reduced = (
            0 if is_blocked else self._at,
            self._reflections.shape[1],
            self._bands_at,
            self._padded,
        )
        vectors, values_at = np.empty((count, size)), values.ctypes.data

        def find(part: range) -> bool:
            columns, columns_at = aligned((3 * size + 1, group), DOUBLE, is_zero=False)
            scratch_at = columns_at + 8 * group * (size + 1)
            for first in part[::group]:
                stop_if_abandoned()
                run(*reduced, self._steps, size, values_at + 8 * first, columns_at, scratch_at)
                vectors[first : first + group] = columns[:size, : count - first].T
                if not columns[size, : count - first].max() <= _RESIDUAL * abs(values[0]):
                    return False
            return True

        parts = self._parts(count, self._steps * (2 * size + 200))
        if not all(in_parallel(find, parts, uses_blas=False)) or _orthonormal(vectors) is None:
            return None
        for first in reversed(range(0, size - 1, _BLOCK) if is_blocked else ()):
            self._reflect(vectors, first, min(first + _BLOCK, size - 1))
        return vectors

    def _reflect(self, vectors: Array, first: int, stop: int) -> None:
        """Apply a block of reflections at once (Joffrain and others 2006)."""
        normals, factors = (
            np.triu(self._reflections[first:stop, first + 1 :]),
            self._bands[2, first:stop],
        )
        np.fill_diagonal(normals, 1)
        inverse = np.triu(product(normals, normals.T), 1) * factors[:, None]
        np.fill_diagonal(inverse, 1)
        with blas_for(inverse.size):
            mixing = lapack.dtrtri(inverse)[0] * factors
        tail = vectors[:, first + 1 :]
        tail -= product(product(product(tail, normals.T), mixing.T), normals)
