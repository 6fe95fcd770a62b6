"""What every manifold provides. Tangent vectors are rows of orthonormal coordinates."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from karhunen._sources.arrays import Array, reciprocal

TOLERANCE = 1e-3
"""How far off the manifold a point may be, as after rounding to a few decimals."""
Fault = tuple[Array, str]
"""Which points are off the manifold, and how."""


class Manifold(ABC):
    noun: ClassVar[str]
    metric: ClassVar[str]
    table: ClassVar[str]
    """The name of the table of points along the geodesics."""
    convex_radius: ClassVar[float] = math.pi / 2
    """Points within this distance of somewhere have just one mean (Afsari 2011)."""

    @abstractmethod
    def faults(self, points: Array) -> list[Fault]: ...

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


def lengths(points: Array) -> Array:
    return np.asarray(np.linalg.norm(points.reshape(len(points), -1), axis=1))


def angle_over_sine(sines: Array, cosines: Array) -> Array:
    ratios = np.arctan2(sines, cosines) * reciprocal(sines)
    return np.where((cosines < 0) & (sines < 1e-7), np.nan, ratios)


def composed(vectors: Array, values: Array) -> Array:
    return np.asarray((vectors * values[:, None]) @ vectors.mT)


def nearest_rotations(matrices: Array) -> Array:
    left, _, right = np.linalg.svd(matrices)
    left[:, :, -1] *= np.sign(np.linalg.det(left @ right))[:, None]
    return np.asarray(left @ right)
