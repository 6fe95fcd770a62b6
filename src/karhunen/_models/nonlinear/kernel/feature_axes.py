"""Axes in feature space as mixtures of reference rows: all the rows, or landmarks among them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.kernels.ops import CrossProducts
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._models.base.checked_rows import dense_tiles, in_tiles
from karhunen._models.base.parameters import Wanted, enough
from karhunen._models.nonlinear.kernel.kernel_eigenpairs import (
    TiledMatrix,
    kernel_spectrum,
    single_precision_spectrum,
)
from karhunen._models.nonlinear.kernel.kernel_functions import Kernel
from karhunen._models.nonlinear.scaled_rows import DOUBLE
from karhunen._sources.arrays import Array, DType, epsilon, reciprocal
from karhunen._sources.device import HOST
from karhunen._sources.source import Block, Source
from karhunen._stored import stored
from karhunen.errors import DataError

_SMALLEST_DIRECTION = 1e-9
"""Of the landmarks' largest eigenvalue. Dividing by a smaller one would magnify rounding."""
_ASYMMETRY = 1e-5
_TIE = 1e-5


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
        return np.asarray(self.kernel.diagonal(rows) - 2 * products + self.centre @ self.levels)[
            :, None
        ]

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


def _matrix(kernel: Kernel, rows: Array, dtype: DType) -> TiledMatrix:
    if kernel.name == "precomputed":
        size = max(rows.max(), -rows.min())

        def given(columns: slice) -> Callable[[slice], Array]:
            def tile(part: slice) -> Array:
                upper = rows[part, columns]
                _check_symmetric(upper, rows[columns, part], size, part.start, columns.start)
                return upper

            return tile

        return TiledMatrix(len(rows), given, dtype)

    def band(columns: slice) -> Callable[[slice], Array]:
        against = kernel.against(rows[columns])
        return lambda part: against(rows[part])

    matrix = TiledMatrix(len(rows), band, dtype)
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
    """`dtype` is the precision in which the data came, and `total` as for `kernel_spectrum`."""
    masses, found = weights / weights.sum(), None
    if dtype != DOUBLE and kernel.name == "rbf" and isinstance(wanted, int):
        build = partial(_matrix, kernel, rows, dtype)
        found = single_precision_spectrum(build, weights, wanted, seed)
    if found is None:
        eps = epsilon(dtype if kernel.name == "precomputed" else DOUBLE)
        matrix = _matrix(kernel, rows, DOUBLE)
        found = kernel_spectrum(matrix, weights, wanted, kernel.is_definite, eps, seed, total)
    roots, lengths = np.sqrt(weights)[:, None], np.sqrt(found.values)
    mixtures = found.vectors * roots * reciprocal(lengths)
    mixtures -= np.outer(masses, mixtures.sum(axis=0))
    if weights.min() > 1e-3 * weights.max():
        scores = found.vectors * lengths / roots
    else:
        against, out = kernel.against(rows), np.empty(mixtures.shape)
        scores = in_tiles(lambda x: (against(x) - found.levels) @ mixtures, rows, out, len(rows))
    return KernelAxes(
        kernel=kernel,
        reference=np.zeros((len(rows), 0)) if kernel.name == "precomputed" else rows,
        centre=masses,
        levels=found.levels,
        mixtures=mixtures,
        reference_scores=scores,
        eigenvalues=found.values,
        total=float(found.total),
        coverage=1.0,
        is_definite=found.is_definite,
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
    found = eigenpairs(scatter, min(wanted if isinstance(wanted, int) else m, len(scatter)))
    values = np.where(found.values > _SMALLEST_DIRECTION * found.values[0], found.values, 0)
    count = enough(values, wanted, total)
    spare = (0, max(count - len(values), 0))
    axes = np.pad(found.vectors.T * (values > 0), ((0, 0), spare))[:, :count]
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


_Sums = tuple[float, Array, Array, float]


def _sums(flat: KernelAxes, source: Source, scaled: Callable[[Array], Array]) -> _Sums:
    """Sum, about the landmarks' mean: weights, kernel values, their products, squared lengths."""
    m, against = len(flat.reference), flat.kernel.against(flat.reference)
    middle = flat.levels.mean()

    def summarise(block: Block) -> _Sums:
        weight, sums, products, squares = 0.0, np.zeros(m), CrossProducts(m, DOUBLE, HOST), 0.0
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
