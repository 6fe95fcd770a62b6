"""The leading eigenpairs of a symmetric matrix, several at once in the lanes of a vector."""

import math

import numpy as np
from scipy.linalg import lapack

from karhunen._linalg.basics.spectrum import count_to_pass
from karhunen._linalg.kernels import machine
from karhunen._linalg.kernels.machine import aligned
from karhunen._linalg.kernels.product import product_of
from karhunen._linalg.kernels.programs import spectrum
from karhunen._linalg.kernels.programs.program import DOUBLE
from karhunen._sources.arrays import Array
from karhunen._sources.threads import even_parts, in_parallel, stop_if_abandoned

_CACHED_SIZE = 480
"""A larger matrix does not stay in cache, and LAPACK's reduction by blocks is then quicker."""
_RESIDUAL = 5e-14
_OVERLAP = 1e-7
"""Vectors that overlap by less are orthogonal to rounding after one correction."""


def leading_pairs(matrix: Array, count: int, enough: float | None) -> tuple[Array, Array] | None:
    """Return eigenvalues, largest first, and their vectors as rows; or None if some are tied.

    There may be fewer than `count`, if their sum passes `enough`.
    """
    squares = float(np.einsum("ij,ij", matrix, matrix))
    if not 1e-200 < squares < 1e200:
        return None
    norm = 2.0 ** math.frexp(math.sqrt(squares))[1]
    reduced = _Tridiagonal(matrix, norm)
    values = reduced.eigenvalues(count)
    if enough is not None:
        count = min(count_to_pass(values[:count] * norm, enough), count)
    vectors, residuals = reduced.eigenvectors(values, count)
    if not residuals.max() <= _RESIDUAL * abs(values[0]):
        return None
    # Close eigenvalues' vectors overlap. Each gives up half of that (Löwdin 1950).
    overlaps = product_of(vectors, vectors.T)
    overlaps.ravel()[:: count + 1] -= 1
    worst = np.einsum("ij,ij->i", overlaps, overlaps).max() ** 0.5
    if not worst < _OVERLAP:
        return None
    if worst > 1e-14:
        overlaps *= -0.5
        vectors += product_of(overlaps, vectors)
    return values[:count] * norm, vectors


class _Tridiagonal:
    """The matrix over its `norm`, reduced by reflections."""

    def __init__(self, matrix: Array, norm: float) -> None:
        self._size = size = len(matrix)
        self._padded = padded = machine.rounded_up(size + 1, spectrum.RUN)
        self._group = spectrum.VECTORS * machine.lanes_of(DOUBLE)
        self._bands, self._bands_at = aligned((7, padded), DOUBLE)
        self._bands[0, size:] = 2  # Above every eigenvalue.
        if size <= _CACHED_SIZE:
            self._reflections, self._at = aligned((padded, padded), DOUBLE)
            np.multiply(matrix, 1 / norm, out=self._reflections[:size, :size])
            scratch_at = self._bands_at + 3 * 8 * padded
            machine.kernel(spectrum.reduce).run(self._at, size, padded, self._bands_at, scratch_at)
        else:
            scaled = np.multiply(matrix, 1 / norm, order="C").T
            packed, *bands, _ = lapack.dsytrd(scaled, True, 64 * size, overwrite_a=True)
            self._reflections, self._at = packed.T, packed.ctypes.data
            for band, found in zip(self._bands, bands, strict=False):
                band[: len(found)] = found

    def _parts(self, count: int, work: float) -> list[range]:
        return even_parts(count, machine.threads_for(count * work), self._group)

    def eigenvalues(self, count: int) -> Array:
        """Return at least so many, to fill whole groups."""
        run, size = machine.kernel(spectrum.bisect).run, self._size
        values, values_at = aligned((machine.rounded_up(count, self._group),), DOUBLE)

        def find(part: range) -> None:
            run(self._bands_at, size, self._padded, part.start, part.stop, values_at)

        in_parallel(find, self._parts(count, 400 * size), uses_blas=False)
        values[size:] = values[min(size, len(values)) - 1]
        return values

    def eigenvectors(self, values: Array, count: int) -> tuple[Array, Array]:
        """Return the vectors as rows, and the norms of their residuals."""
        run, size, group = machine.kernel(spectrum.eigenvectors).run, self._size, self._group
        reduced = self._at, self._reflections.shape[1], self._bands_at, size, self._padded
        vectors, residuals = np.empty((count, size)), np.empty(count)
        values_at = values.ctypes.data

        def find(part: range) -> None:
            found, found_at = aligned((3 * size + 1, group), DOUBLE, is_zero=False)
            scratch_at = found_at + 8 * group * (size + 1)
            for first in part[::group]:
                stop_if_abandoned()
                run(*reduced, values_at + 8 * first, found_at, scratch_at)
                kept, width = slice(first, first + group), count - first
                vectors[kept], residuals[kept] = found[:size, :width].T, found[size, :width]

        in_parallel(find, self._parts(count, size * (2 * size + 200)), uses_blas=False)
        return vectors, residuals
