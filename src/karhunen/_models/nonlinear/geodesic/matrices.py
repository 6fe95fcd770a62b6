"""The manifolds of rotations and of positive-definite matrices."""

import math

import numpy as np
from scipy import linalg

from karhunen._models.nonlinear.geodesic.geometry import (
    TOLERANCE,
    Fault,
    Manifold,
    angle_over_sine,
    composed,
    nearest_rotations,
)
from karhunen._sources.arrays import Array, reciprocal


class Rotations(Manifold):
    """A tangent vector is the turn that follows the base, in its own axes: R = base exp(A)."""

    noun, metric, table = "rotations", "the angle between them", "geodesic_rotations"

    def faults(self, points: Array) -> list[Fault]:
        errors = np.abs(points.mT @ points - np.eye(points.shape[1])).max(axis=(1, 2))
        return [
            (errors > 2 * TOLERANCE, "the columns are not orthonormal. Correct or drop it"),
            (np.linalg.det(points) < 0, "the determinant is -1, a reflection. Flip one axis"),
        ]

    def snapped(self, points: Array) -> Array:
        return nearest_rotations(points)

    def _entries(self, size: int) -> tuple[Array, ...]:
        # In three dimensions, the order that makes the coordinates a rotation vector.
        return tuple(np.array([[2, 0, 1], [1, 2, 0]])) if size == 3 else np.tril_indices(size, -1)

    def log(self, base: Array, points: Array) -> Array:
        # A rotation's symmetric part holds the cosines of its angles, and the rest their sines.
        turns = base.T @ points
        cosines, planes = np.linalg.eigh((turns + turns.mT) / 2)
        turned = (turns - turns.mT) / 2 @ planes
        turned *= angle_over_sine(np.linalg.norm(turned, axis=1), cosines)[:, None]
        return np.asarray((turned @ planes.mT)[:, *self._entries(len(base))])

    def exp(self, base: Array, vectors: Array) -> Array:
        skew = np.zeros((len(vectors), *base.shape))
        i, j = self._entries(len(base))
        skew[:, i, j] = vectors
        skew = skew - skew.mT
        squares, planes = np.linalg.eigh(skew.mT @ skew)
        angles = np.sqrt(np.maximum(squares, 0))
        turns = composed(planes, np.cos(angles)) + skew @ composed(planes, np.sinc(angles / np.pi))
        return np.asarray(base @ turns)

    def coordinate_names(self, shape: tuple[int, ...]) -> list[str]:
        if shape[0] == 3:
            return [f"about {axis}" for axis in "xyz"]
        return [f"{j + 1} towards {i + 1}" for i, j in zip(*self._entries(shape[0]), strict=True)]


class PositiveDefinite(Manifold):
    """With base = L Lᵀ, a point is L exp(S) Lᵀ. Cholesky's L is as exact in any units."""

    noun, metric = "positive-definite matrices", "the affine-invariant metric"
    table, convex_radius = "geodesic_matrices", math.inf

    def _unit_free(self, points: Array) -> tuple[Array, Array]:
        """Return the matrices scaled to a unit diagonal, and then their least eigenvalues."""
        inverse = np.sqrt(reciprocal(np.abs(np.diagonal(points, axis1=1, axis2=2))))
        scaled = points * inverse[:, None] * inverse[:, :, None]
        return scaled, np.linalg.eigvalsh(self.snapped(scaled))[:, 0]

    def sensitivities(self, points: Array) -> Array:
        return 1 / self._unit_free(points)[1]

    def faults(self, points: Array) -> list[Fault]:
        scaled, least = self._unit_free(points)
        return [
            (
                np.abs(scaled - scaled.mT).max(axis=(1, 2)) > TOLERANCE,
                "it is not symmetric. Correct it",
            ),
            (
                least <= 1e-14 * points.shape[1],
                "an eigenvalue is zero or negative. Drop it, or add a little to every diagonal",
            ),
        ]

    def snapped(self, points: Array) -> Array:
        return np.asarray((points + points.mT) / 2)

    def _entries(self, size: int) -> tuple[Array, Array, Array]:
        i, j = np.triu_indices(size)
        return i, j, np.where(i == j, 1, math.sqrt(2))

    def _matrices(self, vectors: Array) -> Array:
        size = math.isqrt(2 * vectors.shape[1])
        (i, j, weights), matrices = self._entries(size), np.empty((len(vectors), size, size))
        matrices[:, i, j] = matrices[:, j, i] = vectors / weights
        return matrices

    def log(self, base: Array, points: Array) -> Array:
        whitening = linalg.solve_triangular(np.linalg.cholesky(base), np.eye(len(base)), lower=True)
        axes, roots, _ = np.linalg.svd(whitening @ np.linalg.cholesky(points))
        i, j, weights = self._entries(len(base))
        return np.asarray(composed(axes, 2 * np.log(roots))[:, i, j] * weights)

    def exp(self, base: Array, vectors: Array) -> Array:
        values, axes = np.linalg.eigh(self._matrices(vectors))
        return self.snapped(composed(np.linalg.cholesky(base) @ axes, np.exp(values)))

    def step(self, vectors: Array, masses: Array) -> float:
        """Negative curvature makes a whole step overshoot (Bini and Iannazzo 2013)."""
        spans = np.maximum(np.ptp(np.linalg.eigvalsh(self._matrices(vectors)), axis=1) / 2, 1e-8)
        return 2 / (1 + float(masses @ (spans / np.tanh(spans))))

    def coordinate_names(self, shape: tuple[int, ...]) -> list[str]:
        return [f"({i + 1}, {j + 1})" for i, j in zip(*np.triu_indices(shape[0]), strict=True)]
