"""The leading eigenpairs of a centred kernel matrix (Schölkopf, Smola and Müller 1998)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from karhunen._linalg.basics.spectrum import NOISE_FLOOR, Spectrum
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.krylov import Problem, basis_size, block_lanczos, start_generator
from karhunen._messages import parameter, warn
from karhunen._models.base.parameters import Wanted, enough
from karhunen._sources.arrays import Array, DType, epsilon, reciprocal
from karhunen._sources.memory import reserve
from karhunen._sources.threads import (
    in_parallel,
    runs,
    single_threaded_blas,
    split,
    stop_if_abandoned,
)

_SIDE = 256
"""A tile stays in cache from its product to that of its transpose."""


def matrix_bytes(size: int) -> int:
    return 4 * size * (size + min(size, _SIDE))


class TiledMatrix:
    """`band(columns)` returns the function that gives the tile of some rows in those columns."""

    def __init__(
        self, size: int, band: Callable[[slice], Callable[[slice], Array]], dtype: DType
    ) -> None:
        self.size, self.dtype = size, dtype
        edges = list(runs(size, _SIDE))
        # One allocation is given large pages, which makes its first use much cheaper.
        spare, self._bands = np.empty(matrix_bytes(size) // 8, dtype), []
        for number, columns in enumerate(edges):
            width = columns.stop - columns.start
            stored, spare = np.split(spare, [columns.stop * width])
            self._bands.append((columns, edges[: number + 1], stored.reshape(-1, width)))
        threads = len(split(len(edges), matrix_bytes(size)))
        # Bands grow in length, so they are dealt out there and back.
        turns = [*range(threads), *reversed(range(threads))]
        self._shares = [
            [each for i, each in enumerate(self._bands[::-1]) if turns[i % len(turns)] == thread]
            for thread in range(threads)
        ]

        def fill(share: list[tuple[slice, list[slice], Array]]) -> None:
            for columns, above, stored in share:
                stop_if_abandoned()
                tile = band(columns)
                for rows in above:
                    stored[rows] = tile(rows)

        in_parallel(fill, self._shares)

    def diagonal_tiles(self) -> list[Array]:
        return [stored[columns] for columns, _, stored in self._bands]

    def times(self, vectors: Array) -> Array:
        """Return the product of row vectors with the matrix."""
        right = np.ascontiguousarray(vectors.T, self.dtype)

        def multiply(share: list[tuple[slice, list[slice], Array]]) -> Array:
            total = np.zeros(right.shape)
            for columns, above, stored in share:
                stop_if_abandoned()
                for rows in above:
                    total[rows] += stored[rows] @ right[columns]
                    if rows != columns:
                        total[columns] += stored[rows].T @ right[rows]
            return total

        return np.ascontiguousarray(np.sum(in_parallel(multiply, self._shares), axis=0).T)

    def dense(self) -> Array:
        matrix = np.empty((self.size, self.size))
        for columns, _, stored in self._bands:
            matrix[: columns.stop, columns], matrix[columns, : columns.stop] = stored, stored.T
        return matrix


_RESIDUAL = 1e-8
_TOLERANCE = 1e-6
_SINGLE_TOLERANCE = 1e-4
_DIRECT_SIZE = 500
_WIDTH, _DEPTH = 16, 24
_MAX_PASSES = 500
_FIRST_GUESS = 16
_NEGATIVE_SHARE = 1e-5
"""Rounding a definite kernel's values for a file leaves negative eigenvalues smaller than this."""


@dataclass(frozen=True)
class KernelSpectrum:
    values: Array
    vectors: Array
    """Unit columns; zero where the value is."""
    levels: Array
    """The weighted mean of each column of the matrix."""
    total: float
    """The sum of all the positive eigenvalues."""
    is_definite: bool


def _is_direct(size: int, count: int) -> bool:
    return size <= _DIRECT_SIZE or 15 * count > size


def _first_count(wanted: Wanted, size: int) -> int:
    return min(size, _FIRST_GUESS if isinstance(wanted, float) else wanted or size)


def _solver_bytes(size: int, count: int) -> int:
    if _is_direct(size, count):
        return 8 * size * (2 * size + 3 * count)
    return 8 * size * (basis_size(count, _WIDTH, _DEPTH) + 4 * count)


def bytes_needed(size: int, wanted: Wanted) -> int:
    return matrix_bytes(size) + _solver_bytes(size, _first_count(wanted, size))


class _Centred:
    """√w H K Hᵀ √w, where H subtracts the weighted mean."""

    def __init__(self, matrix: TiledMatrix, weights: Array, eps: float, seed: int) -> None:
        self.matrix, self.rng = matrix, start_generator(seed)
        self.masses, self.roots = weights / weights.sum(), np.sqrt(weights)
        self.levels = matrix.times(self.masses[None])[0]
        diagonal = np.concatenate([tile.diagonal() for tile in matrix.diagonal_tiles()])
        self.trace = float(weights @ (diagonal - self.levels))
        # Rounding goes by the size of the matrix before it is centred.
        self.noise = NOISE_FLOOR * eps * float(weights @ (np.abs(diagonal) + np.abs(self.levels)))

    def times(self, vectors: Array, sign: int) -> Array:
        mixtures = vectors * self.roots
        images = self.matrix.times(mixtures - np.outer(mixtures.sum(axis=1), self.masses))
        return np.asarray((images - (images @ self.masses)[:, None]) * (sign * self.roots))

    def dense(self) -> Array:
        matrix = self.matrix.dense()
        matrix -= self.levels
        matrix -= (matrix @ self.masses)[:, None]
        matrix *= self.roots
        matrix *= self.roots[:, None]
        return matrix

    def by_lanczos(self, count: int, sign: int, floor: float, passes: int) -> Spectrum:
        problem = Problem(
            apply=partial(self.times, sign=sign),
            locked=np.zeros((0, self.matrix.size)),
            count=count,
            targets=lambda values: _RESIDUAL * values + floor + np.finfo(float).tiny,
            max_passes=passes,
            rng=self.rng,
        )
        with single_threaded_blas():
            return block_lanczos(problem, _WIDTH, _DEPTH)

    def leading(self, count: int) -> Spectrum:
        size = self.matrix.size
        remedy = f"Ask for fewer components, or set {parameter('n_landmarks')}."
        reserve(_solver_bytes(size, count), f"Finding {count:,} kernel components", remedy)
        if _is_direct(size, count):
            return eigenpairs(self.dense(), count)
        return self.by_lanczos(count, 1, self.noise, _MAX_PASSES)

    def negative(self, count: int, floor: float) -> Array:
        """Return the sizes of the negative eigenvalues; of a large matrix, only the greatest."""
        if _is_direct(self.matrix.size, count):
            return np.maximum(-np.linalg.eigvalsh(self.dense()), 0)
        return self.by_lanczos(_WIDTH, -1, floor, _DEPTH).values


def kernel_spectrum(
    matrix: TiledMatrix,
    weights: Array,
    wanted: Wanted,
    is_definite: bool,
    eps: float,
    seed: int,
    total: float | None = None,
) -> KernelSpectrum:
    """`is_definite` says that no eigenvalue can be negative, and `eps` how exact the cells are.

    A caller that gives the `total` of which shares are taken has seen to the negative ones itself.
    """
    centred, size = _Centred(matrix, weights, eps, seed), matrix.size
    count, is_settled = _first_count(wanted, size), is_definite or total is not None
    total = centred.trace if total is None else total
    found = centred.leading(count)
    if not is_settled:
        floor = max(_NEGATIVE_SHARE * found.values[0], centred.noise)
        negative = centred.negative(count, floor)
        total += float(negative.sum())
        if not (is_definite := bool(negative[0] <= floor)):
            warn(
                f"The kernel is not positive semi-definite: its centred matrix has the eigenvalue "
                f"{-negative[0]:.3g}, where the largest is {found.values[0]:.3g}. Negative "
                "eigenvalues are left out. For true variances, use a kernel such as 'rbf'."
            )
    while (
        isinstance(wanted, float)
        and count < size
        and found.values[-1] > centred.noise
        and found.values.sum() <= wanted * total
    ):
        found = centred.leading(count := min(4 * count, size))
    values = np.where(found.values > centred.noise, found.values, 0)
    found = found.first(enough(values, wanted, total))
    values = values[: len(found.values)]
    _check_accuracy(found, values, centred.noise)
    vectors = found.vectors.T * (values > 0)
    return KernelSpectrum(values, vectors, centred.levels, max(total, values.sum()), is_definite)


def single_precision_spectrum(
    build: Callable[[], TiledMatrix], weights: Array, count: int, seed: int
) -> KernelSpectrum | None:
    """Try a definite kernel in float32, at half the memory. None if that is not exact enough."""
    if _is_direct(len(weights), count):
        return None
    matrix = build()
    # Only the stored values are rounded, and each by at most half an epsilon.
    centred = _Centred(matrix, weights, epsilon(matrix.dtype) / NOISE_FLOOR, seed)
    found, underflow = centred.leading(count), matrix.size * float(np.finfo(matrix.dtype).tiny)
    if np.any(found.errors + centred.noise + underflow > _SINGLE_TOLERANCE * found.values):
        return None
    total = max(centred.trace, found.values.sum())
    return KernelSpectrum(found.values, found.vectors.T, centred.levels, total, True)


def _check_accuracy(found: Spectrum, values: Array, noise: float) -> None:
    error = np.max((found.errors - noise) * reciprocal(values))
    if error > _TOLERANCE:
        warn(
            f"The kernel's eigenvalues did not converge in {found.passes} passes, and may be off "
            f"by {error:.0e} of their size. Many are nearly equal: try a smaller gamma."
        )
    if noise > 1e-3 * values[0]:
        warn(
            f"The kernel's values are so alike that rounding ({noise:.1e}) blurs even the largest "
            f"eigenvalue ({values[0]:.1e}). Use {parameter('scale', True)}, or another gamma."
        )
