"""The eigenpairs of a centred kernel matrix, and the axes in feature space that they give.

An axis is a mixture of reference rows: all the rows, or landmarks among them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.eigenproblem import NOISE_FLOOR, Spectrum
from karhunen._linalg.kernels.ops import CrossProducts
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.krylov import Problem, basis_size, block_lanczos, start_generator
from karhunen._messages import parameter, warn
from karhunen._models.base.checked_rows import dense_tiles, in_tiles
from karhunen._models.base.parameters import Wanted, count_to_keep
from karhunen._models.nonlinear.kernel.kernel_functions import Kernel
from karhunen._models.nonlinear.scaled_rows import DOUBLE
from karhunen._sources import threads
from karhunen._sources.arrays import Array, DType, epsilon, reciprocal
from karhunen._sources.device import HOST
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block, Source
from karhunen._stored import stored
from karhunen.errors import DataError

_SMALLEST_DIRECTION = 1e-9
"""Of the landmarks' largest eigenvalue. Dividing by a smaller one would magnify rounding."""
_ASYMMETRY = 1e-5
_TIE = 1e-5
_Sums = tuple[float, Array, Array, float]
_SIDE = 256
"""A tile stays in cache from its product to that of its transpose."""
_RESIDUAL = 1e-8
_TOLERANCE = 1e-6
_SINGLE_TOLERANCE = 1e-4
_DIRECT_SIZE = 500
_WIDTH, _DEPTH = 16, 24
_MAX_PASSES = 500
_FIRST_GUESS = 16
_NEGATIVE_SHARE = 1e-5
"""Rounding a definite kernel's values for a file leaves negative eigenvalues smaller than this."""


def _matrix_bytes(size: int) -> int:
    return 4 * size * (size + min(size, _SIDE))


class _TiledMatrix:
    """A symmetric matrix, of which one triangle is held in tiles.

    `band(columns)` returns the function that gives the tile of some rows in those columns.
    """

    def __init__(
        self, size: int, band: Callable[[slice], Callable[[slice], Array]], dtype: DType
    ) -> None:
        self.size, self.dtype = size, dtype
        edges = list(threads.runs(size, _SIDE))
        # One allocation is given large pages, which makes its first use much cheaper.
        spare, self._bands = np.empty(_matrix_bytes(size) // 8, dtype), []
        for number, columns in enumerate(edges):
            width = columns.stop - columns.start
            cells, spare = np.split(spare, [columns.stop * width])
            self._bands.append((columns, edges[: number + 1], cells.reshape(-1, width)))
        n_threads = len(threads.split(len(edges), _matrix_bytes(size)))
        # Bands grow in length, so they are dealt out there and back.
        turns = [*range(n_threads), *reversed(range(n_threads))]
        self._shares = [
            [each for i, each in enumerate(self._bands[::-1]) if turns[i % len(turns)] == thread]
            for thread in range(n_threads)
        ]

        def fill(share: list[tuple[slice, list[slice], Array]]) -> None:
            for columns, above, cells in share:
                threads.stop_if_abandoned()
                tile = band(columns)
                for rows in above:
                    cells[rows] = tile(rows)

        threads.in_parallel(fill, self._shares)

    def diagonal_tiles(self) -> list[Array]:
        return [cells[columns] for columns, _, cells in self._bands]

    def times(self, vectors: Array) -> Array:
        """Return the product of row vectors with the matrix."""
        right = np.ascontiguousarray(vectors.T, self.dtype)

        def multiply(share: list[tuple[slice, list[slice], Array]]) -> Array:
            total = np.zeros(right.shape)
            for columns, above, cells in share:
                threads.stop_if_abandoned()
                for rows in above:
                    total[rows] += cells[rows] @ right[columns]
                    if rows != columns:
                        total[columns] += cells[rows].T @ right[rows]
            return total

        return np.ascontiguousarray(np.sum(threads.in_parallel(multiply, self._shares), axis=0).T)

    def dense(self) -> Array:
        matrix = np.empty((self.size, self.size))
        for columns, _, cells in self._bands:
            matrix[: columns.stop, columns], matrix[columns, : columns.stop] = cells, cells.T
        return matrix


@dataclass(frozen=True)
class _KernelSpectrum:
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
    return _matrix_bytes(size) + _solver_bytes(size, _first_count(wanted, size))


class _CentredKernel:
    """√w H K Hᵀ √w, where H subtracts the weighted mean."""

    def __init__(self, matrix: _TiledMatrix, weights: Array, eps: float, seed: int) -> None:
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
        with threads.single_threaded_blas():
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


def _kernel_spectrum(
    matrix: _TiledMatrix,
    weights: Array,
    wanted: Wanted,
    is_definite: bool,
    eps: float,
    seed: int,
    total: float | None = None,
) -> _KernelSpectrum:
    """Return the centred matrix's leading eigenpairs (Schölkopf, Smola and Müller 1998).

    `is_definite` says that no eigenvalue can be negative, and `eps` how exact the cells are. A
    caller that gives the `total` of which shares are taken has seen to the negative ones itself.
    """
    centred, size = _CentredKernel(matrix, weights, eps, seed), matrix.size
    count = _first_count(wanted, size)
    is_settled = is_definite or total is not None
    total = centred.trace if total is None else total
    pairs = centred.leading(count)
    if not is_settled:
        floor = max(_NEGATIVE_SHARE * pairs.values[0], centred.noise)
        negative = centred.negative(count, floor)
        total += float(negative.sum())
        if not (is_definite := bool(negative[0] <= floor)):
            warn(
                f"The kernel is not positive semi-definite: its centred matrix has the eigenvalue "
                f"{-negative[0]:.3g}, where the largest is {pairs.values[0]:.3g}. Negative "
                "eigenvalues are left out. For true variances, use a kernel such as 'rbf'."
            )
    while (
        isinstance(wanted, float)
        and count < size
        and pairs.values[-1] > centred.noise
        and pairs.values.sum() <= wanted * total
    ):
        pairs = centred.leading(count := min(4 * count, size))
    values = np.where(pairs.values > centred.noise, pairs.values, 0)
    pairs = pairs.first(count_to_keep(values, wanted, total))
    values = values[: len(pairs.values)]
    _check_accuracy(pairs, values, centred.noise)
    vectors = pairs.vectors.T * (values > 0)
    return _KernelSpectrum(values, vectors, centred.levels, max(total, values.sum()), is_definite)


def _single_precision_spectrum(
    kernel: Kernel, rows: Array, dtype: DType, weights: Array, count: int, seed: int
) -> _KernelSpectrum | None:
    """Try a definite kernel in float32, at half the memory. None if that is not exact enough."""
    matrix = _kernel_matrix(kernel, rows, dtype)
    # Only the stored values are rounded, and each by at most half an epsilon.
    centred = _CentredKernel(matrix, weights, epsilon(matrix.dtype) / NOISE_FLOOR, seed)
    pairs = centred.leading(count)
    underflow = matrix.size * float(np.finfo(matrix.dtype).tiny)
    if np.any(pairs.errors + centred.noise + underflow > _SINGLE_TOLERANCE * pairs.values):
        return None
    total = max(centred.trace, pairs.values.sum())
    return _KernelSpectrum(pairs.values, pairs.vectors.T, centred.levels, total, True)


def _check_accuracy(pairs: Spectrum, values: Array, noise: float) -> None:
    error = np.max((pairs.errors - noise) * reciprocal(values))
    if error > _TOLERANCE:
        warn(
            f"The kernel's eigenvalues did not converge in {pairs.passes} passes, and may be off "
            f"by {error:.0e} of their size. Many are nearly equal: try a smaller gamma."
        )
    if noise > 1e-3 * values[0]:
        warn(
            f"The kernel's values are so alike that rounding ({noise:.1e}) blurs even the largest "
            f"eigenvalue ({values[0]:.1e}). Use {parameter('scale', True)}, or another gamma."
        )


@stored("KernelAxes")
@dataclass(frozen=True)
class KernelAxes:
    kernel: Kernel
    reference: Array
    """Scaled rows. They have no columns if the kernel is precomputed."""
    centre: Array
    """The mixture of their images that is the mean of all rows. It sums to one."""
    levels: Array
    """The product of each one's image with that mean."""
    mixtures: Array
    """A column for each axis, which sums to zero."""
    reference_scores: Array
    eigenvalues: Array
    total: float
    """The sum of squares in feature space."""
    coverage: float
    """The share of it that the reference rows span."""
    is_definite: bool

    def scorer(self) -> Callable[[Array], Array]:
        against = self.kernel.against(self.reference)

        def scores(rows: Array) -> Array:
            values = against(rows)
            values -= self.levels
            return np.asarray(values @ self.mixtures)

        return scores

    def squared_distances(self, rows: Array) -> Array:
        """Return how far each row's image lies from the mean, as one column."""
        products = self.kernel.against(self.reference)(rows) @ self.centre
        squares = self.kernel.diagonal(rows) - 2 * products + self.centre @ self.levels
        return np.asarray(squares)[:, None]

    def signed(self, counts: Array) -> "KernelAxes":
        """Make the largest score on each axis positive, among the reference rows that count."""
        signs = leading_phases(self.reference_scores[counts].T, _TIE)
        scores = self.reference_scores * signs
        return replace(self, mixtures=self.mixtures * signs, reference_scores=scores)


def _check_symmetric(tile: Array, mirrored: Array, size: float, top: int, left: int) -> None:
    gaps = np.abs(tile - mirrored.T)
    if gaps.max() > _ASYMMETRY * size:
        i, j = np.unravel_index(gaps.argmax(), gaps.shape)
        raise DataError(
            f"The kernel is not symmetric: it is {tile[i, j]:.6g} for rows {top + i} and "
            f"{left + j} (counted from 0), and {mirrored[j, i]:.6g} the other way round. Correct "
            "it, or average it with its transpose."
        )


def _kernel_matrix(kernel: Kernel, rows: Array, dtype: DType) -> _TiledMatrix:
    if kernel.name == "precomputed":
        size = max(rows.max(), -rows.min())

        def given_band(columns: slice) -> Callable[[slice], Array]:
            def tile(part: slice) -> Array:
                upper = rows[part, columns]
                _check_symmetric(upper, rows[columns, part], size, part.start, columns.start)
                return upper

            return tile

        return _TiledMatrix(len(rows), given_band, dtype)

    def band(columns: slice) -> Callable[[slice], Array]:
        against = kernel.against(rows[columns])
        return lambda part: against(rows[part])

    matrix = _TiledMatrix(len(rows), band, dtype)
    if callable(kernel.name):
        corner = matrix.diagonal_tiles()[0]
        _check_symmetric(corner, corner, np.abs(corner).max(), 0, 0)
    return matrix


def exact_axes(
    kernel: Kernel,
    rows: Array,
    weights: Array,
    wanted: Wanted,
    dtype: DType,
    seed: int,
    total: float | None = None,
) -> KernelAxes:
    """Return the axes of the whole kernel matrix.

    `dtype` is the precision in which the data came, and `total` is as for `_kernel_spectrum`.
    """
    spectrum = None
    is_single = dtype != DOUBLE and kernel.name == "rbf"
    if is_single and isinstance(wanted, int) and not _is_direct(len(weights), wanted):
        spectrum = _single_precision_spectrum(kernel, rows, dtype, weights, wanted, seed)
    if spectrum is None:
        eps = epsilon(dtype if kernel.name == "precomputed" else DOUBLE)
        matrix = _kernel_matrix(kernel, rows, DOUBLE)
        spectrum = _kernel_spectrum(matrix, weights, wanted, kernel.is_definite, eps, seed, total)
    masses = weights / weights.sum()
    roots, lengths = np.sqrt(weights)[:, None], np.sqrt(spectrum.values)
    mixtures = spectrum.vectors * roots * reciprocal(lengths)
    mixtures -= np.outer(masses, mixtures.sum(axis=0))
    if weights.min() > 1e-3 * weights.max():
        scores = spectrum.vectors * lengths / roots
    else:
        against, out = kernel.against(rows), np.empty(mixtures.shape)
        scores = in_tiles(lambda x: (against(x) - spectrum.levels) @ mixtures, rows, out, len(rows))
    return KernelAxes(
        kernel=kernel,
        reference=np.zeros((len(rows), 0)) if kernel.name == "precomputed" else rows,
        centre=masses,
        levels=spectrum.levels,
        mixtures=mixtures,
        reference_scores=scores,
        eigenvalues=spectrum.values,
        total=float(spectrum.total),
        coverage=1.0,
        is_definite=spectrum.is_definite,
    ).signed(weights > 0)


def landmark_axes(
    kernel: Kernel,
    landmarks: Array,
    source: Source,
    scaled: Callable[[Array], Array],
    wanted: Wanted,
) -> KernelAxes:
    """Do PCA of all rows' images within the flat through the landmarks' (Williams and Seeger 2001).

    The kernel values are summed first and whitened afterwards, which saves two thirds of the work.
    """
    m = len(landmarks)
    flat = exact_axes(kernel, landmarks, np.ones(m), None, DOUBLE, 0)
    basis = flat.mixtures[:, flat.eigenvalues >= _SMALLEST_DIRECTION * flat.eigenvalues[0]]
    weight, sums, products, squares = _sums(flat, source, scaled)
    mean = sums @ basis / weight
    scatter = basis.T @ products @ basis - weight * np.outer(mean, mean)
    spanned = float(np.trace(scatter))
    total = max(squares - weight * float(mean @ mean), spanned)
    pairs = eigenpairs(scatter, min(wanted if isinstance(wanted, int) else m, len(scatter)))
    values = np.where(pairs.values > _SMALLEST_DIRECTION * pairs.values[0], pairs.values, 0)
    count = count_to_keep(values, wanted, total)
    spare = (0, max(count - len(values), 0))
    axes = np.pad(pairs.vectors.T * (values > 0), ((0, 0), spare))[:, :count]
    centre = flat.centre + basis @ mean
    return replace(
        flat,
        centre=centre,
        levels=kernel.against(landmarks)(landmarks) @ centre,
        mixtures=basis @ axes,
        reference_scores=(flat.reference_scores[:, : len(mean)] - mean) @ axes,
        eigenvalues=np.pad(values, spare)[:count],
        total=total,
        coverage=spanned / total if total else 1.0,
    ).signed(np.ones(m, bool))


def _sums(flat: KernelAxes, source: Source, scaled: Callable[[Array], Array]) -> _Sums:
    """Sum, about the landmarks' mean: weights, kernel values, their products, squared lengths."""
    m, against = len(flat.reference), flat.kernel.against(flat.reference)
    middle = flat.levels.mean()

    def summarise(block: Block) -> _Sums:
        weight, squares = 0.0, 0.0
        sums, products = np.zeros(m), CrossProducts(m, DOUBLE, HOST)
        for part, tile in dense_tiles(block, 128):
            rows = scaled(tile)
            weights = np.ones(len(rows)) if block.weights is None else block.weights[part]
            values = against(rows)
            means = values @ flat.centre
            values -= flat.levels - middle
            values -= means[:, None]
            weight, sums = weight + weights.sum(), sums + weights @ values
            squares += weights @ (flat.kernel.diagonal(rows) - 2 * means + middle)
            products.add(values if block.weights is None else values * np.sqrt(weights)[:, None])
        return float(weight), sums, products.total(), float(squares)

    def merge(a: _Sums, b: _Sums) -> _Sums:
        return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]

    return source.reduce(summarise, merge, scratch=8 * m * m // 2)
