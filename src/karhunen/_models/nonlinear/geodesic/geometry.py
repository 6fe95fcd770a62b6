"""The manifolds of directions, shapes, rotations and positive-definite matrices."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import linalg

from karhunen._sources.arrays import Array, reciprocal

_TOLERANCE = 1e-3
"""How far off the manifold a point may be, as after rounding to a few decimals."""
_Fault = tuple[Array, str]
"""Which points are off the manifold, and how."""


class Manifold(ABC):
    """What every manifold provides. Tangent vectors are rows of orthonormal coordinates."""

    noun: ClassVar[str]
    metric: ClassVar[str]
    table: ClassVar[str]
    """The name of the table of points along the geodesics."""
    convex_radius: ClassVar[float] = math.pi / 2
    """Points within this distance of somewhere have just one mean (Afsari 2011)."""

    @abstractmethod
    def faults(self, points: Array) -> list[_Fault]: ...

    @abstractmethod
    def snapped(self, points: Array) -> Array:
        """Return the nearest points that are exactly on the manifold."""

    @abstractmethod
    def log(self, base: Array, points: Array) -> Array:
        """Return the tangent vectors that lead from the base to the points; NaN if not unique."""

    @abstractmethod
    def exp(self, base: Array, vectors: Array) -> Array: ...

    @abstractmethod
    def coordinate_names(self, shape: tuple[int, ...]) -> list[str]: ...

    def entry_names(self, shape: tuple[int, ...]) -> list[str]:
        return ["(" + ", ".join(str(i + 1) for i in at) + ")" for at in np.ndindex(shape)]

    def first_guess(self, points: Array, masses: Array) -> Array:
        return np.asarray(self.snapped(np.tensordot(masses, points, 1)[None])[0])

    def normals(self, base: Array) -> Array:
        """Return orthonormal rows that span the coordinates' directions that are not tangent."""
        return np.zeros((0, len(self.coordinate_names(base.shape))))

    def sensitivities(self, points: Array) -> Array:
        """Return how far a relative error of one in its entries may move each point, roughly."""
        return np.ones(len(points))

    def step(self, vectors: Array, masses: Array) -> float:
        """Return the share of the mean tangent vector by which it is safe to move."""
        return 1.0


def _lengths(points: Array) -> Array:
    return np.asarray(np.linalg.norm(points.reshape(len(points), -1), axis=1))


def _angle_over_sine(sines: Array, cosines: Array) -> Array:
    ratios = np.arctan2(sines, cosines) * reciprocal(sines)
    return np.where((cosines < 0) & (sines < 1e-7), np.nan, ratios)


def _compose(vectors: Array, values: Array) -> Array:
    return np.asarray((vectors * values[:, None]) @ vectors.mT)


def _nearest_rotations(matrices: Array) -> Array:
    left, _, right = np.linalg.svd(matrices)
    left[:, :, -1] *= np.sign(np.linalg.det(left @ right))[:, None]
    return np.asarray(left @ right)


class Sphere(Manifold):
    noun, metric, table = "unit vectors", "the angle between them", "geodesic_directions"

    def faults(self, points: Array) -> list[_Fault]:
        is_off = np.abs(_lengths(points) - 1) > _TOLERANCE
        return [(is_off, "the length is not 1. Divide it by its length, or name another manifold")]

    def snapped(self, points: Array) -> Array:
        return np.asarray(points * reciprocal(_lengths(points))[:, None])

    def first_guess(self, points: Array, masses: Array) -> Array:
        guess = super().first_guess(points, masses)
        return guess if guess.any() else points[0]

    def log(self, base: Array, points: Array) -> Array:
        cosines = points @ base
        sideways = points - np.outer(cosines, base)
        return np.asarray(sideways * _angle_over_sine(_lengths(sideways), cosines)[:, None])

    def exp(self, base: Array, vectors: Array) -> Array:
        angles = _lengths(vectors)[:, None]
        return self.snapped(np.cos(angles) * base + np.sinc(angles / np.pi) * vectors)

    def normals(self, base: Array) -> Array:
        return base[None]

    def coordinate_names(self, shape: tuple[int, ...]) -> list[str]:
        return [f"x{number + 1}" for number in range(shape[0])]

    entry_names = coordinate_names


class Shapes(Manifold):
    """Landmarks, centred and of unit size, lie on a sphere. Each is turned to face the base."""

    noun, metric = "shapes", "Kendall's shape distance, free of position, size and rotation"
    table, convex_radius = "geodesic_shapes", math.pi / 4

    def faults(self, points: Array) -> list[_Fault]:
        return [(~np.ptp(points, axis=1).any(axis=1), "its landmarks all coincide. Drop it")]

    def snapped(self, points: Array) -> Array:
        centred = points - points[:, :1]
        centred /= np.abs(centred).max(axis=(1, 2), keepdims=True)
        centred -= centred.mean(axis=1, keepdims=True)
        return np.asarray(centred / _lengths(centred)[:, None, None])

    def sensitivities(self, points: Array) -> Array:
        return np.asarray(np.abs(points).max(axis=(1, 2)) / points.std(axis=1).max(axis=1))

    def _facing(self, base: Array, points: Array) -> Array:
        return np.asarray(points @ _nearest_rotations(points.mT @ base))

    def first_guess(self, points: Array, masses: Array) -> Array:
        return super().first_guess(self._facing(points[0], points), masses)

    def log(self, base: Array, points: Array) -> Array:
        return Sphere().log(base.ravel(), self._facing(base, points).reshape(len(points), -1))

    def exp(self, base: Array, vectors: Array) -> Array:
        return Sphere().exp(base.ravel(), vectors).reshape(-1, *base.shape)

    def normals(self, base: Array) -> Array:
        axes = np.eye(base.shape[1])
        pairs = zip(*np.triu_indices(len(axes), 1), strict=True)
        turns = [np.outer(base[:, i], axes[j]) - np.outer(base[:, j], axes[i]) for i, j in pairs]
        shifts = [np.broadcast_to(axis, base.shape) for axis in axes]
        return np.asarray(linalg.orth(np.reshape([base, *shifts, *turns], (-1, base.size)).T).T)

    def coordinate_names(self, shape: tuple[int, ...]) -> list[str]:
        axes = "xyz" if shape[1] <= 3 else [f"x{number + 1}_" for number in range(shape[1])]
        return [f"{axes[j]}{i + 1}" for i, j in np.ndindex(shape)]

    entry_names = coordinate_names


class Rotations(Manifold):
    """A tangent vector is the turn that follows the base, in its own axes: R = base exp(A)."""

    noun, metric, table = "rotations", "the angle between them", "geodesic_rotations"

    def faults(self, points: Array) -> list[_Fault]:
        errors = np.abs(points.mT @ points - np.eye(points.shape[1])).max(axis=(1, 2))
        return [
            (errors > 2 * _TOLERANCE, "the columns are not orthonormal. Correct or drop it"),
            (np.linalg.det(points) < 0, "the determinant is -1, a reflection. Flip one axis"),
        ]

    def snapped(self, points: Array) -> Array:
        return _nearest_rotations(points)

    def _entries(self, size: int) -> tuple[Array, ...]:
        # In three dimensions, the order that makes the coordinates a rotation vector.
        return tuple(np.array([[2, 0, 1], [1, 2, 0]])) if size == 3 else np.tril_indices(size, -1)

    def log(self, base: Array, points: Array) -> Array:
        # A rotation's symmetric part holds the cosines of its angles, and the rest their sines.
        turns = base.T @ points
        cosines, planes = np.linalg.eigh((turns + turns.mT) / 2)
        turned = (turns - turns.mT) / 2 @ planes
        turned *= _angle_over_sine(np.linalg.norm(turned, axis=1), cosines)[:, None]
        return np.asarray((turned @ planes.mT)[:, *self._entries(len(base))])

    def exp(self, base: Array, vectors: Array) -> Array:
        skew = np.zeros((len(vectors), *base.shape))
        i, j = self._entries(len(base))
        skew[:, i, j] = vectors
        skew = skew - skew.mT
        squares, planes = np.linalg.eigh(skew.mT @ skew)
        angles = np.sqrt(np.maximum(squares, 0))
        turns = _compose(planes, np.cos(angles)) + skew @ _compose(planes, np.sinc(angles / np.pi))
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

    def faults(self, points: Array) -> list[_Fault]:
        scaled, least = self._unit_free(points)
        is_skew = np.abs(scaled - scaled.mT).max(axis=(1, 2)) > _TOLERANCE
        is_singular = least <= 1e-14 * points.shape[1]
        singular = "an eigenvalue is zero or negative. Drop it, or add a little to every diagonal"
        return [(is_skew, "it is not symmetric. Correct it"), (is_singular, singular)]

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
        return np.asarray(_compose(axes, 2 * np.log(roots))[:, i, j] * weights)

    def exp(self, base: Array, vectors: Array) -> Array:
        values, axes = np.linalg.eigh(self._matrices(vectors))
        return self.snapped(_compose(np.linalg.cholesky(base) @ axes, np.exp(values)))

    def step(self, vectors: Array, masses: Array) -> float:
        """Shorten the step, which negative curvature makes overshoot (Bini and Iannazzo 2013)."""
        spans = np.maximum(np.ptp(np.linalg.eigvalsh(self._matrices(vectors)), axis=1) / 2, 1e-8)
        return 2 / (1 + float(masses @ (spans / np.tanh(spans))))

    def coordinate_names(self, shape: tuple[int, ...]) -> list[str]:
        return [f"({i + 1}, {j + 1})" for i, j in zip(*np.triu_indices(shape[0]), strict=True)]


MANIFOLDS: dict[str, Manifold] = {
    "sphere": Sphere(),
    "rotation": Rotations(),
    "spd": PositiveDefinite(),
    "shape": Shapes(),
}
