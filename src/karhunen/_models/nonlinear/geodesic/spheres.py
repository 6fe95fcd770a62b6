"""The sphere, and Kendall's space of shapes, which is made from one."""

import math

import numpy as np
from scipy import linalg

from karhunen._models.nonlinear.geodesic.geometry import (
    TOLERANCE,
    Fault,
    Manifold,
    angle_over_sine,
    lengths,
    nearest_rotations,
)
from karhunen._sources.arrays import Array, reciprocal


class Sphere(Manifold):
    noun, metric, table = "unit vectors", "the angle between them", "geodesic_directions"

    def faults(self, points: Array) -> list[Fault]:
        is_off = np.abs(lengths(points) - 1) > TOLERANCE
        return [(is_off, "the length is not 1. Divide it by its length, or name another manifold")]

    def snapped(self, points: Array) -> Array:
        return np.asarray(points * reciprocal(lengths(points))[:, None])

    def first_guess(self, points: Array, masses: Array) -> Array:
        guess = super().first_guess(points, masses)
        return guess if guess.any() else points[0]

    def log(self, base: Array, points: Array) -> Array:
        cosines = points @ base
        sideways = points - np.outer(cosines, base)
        return np.asarray(sideways * angle_over_sine(lengths(sideways), cosines)[:, None])

    def exp(self, base: Array, vectors: Array) -> Array:
        angles = lengths(vectors)[:, None]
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

    def faults(self, points: Array) -> list[Fault]:
        return [(~np.ptp(points, axis=1).any(axis=1), "its landmarks all coincide. Drop it")]

    def snapped(self, points: Array) -> Array:
        centred = points - points[:, :1]
        centred /= np.abs(centred).max(axis=(1, 2), keepdims=True)
        centred -= centred.mean(axis=1, keepdims=True)
        return np.asarray(centred / lengths(centred)[:, None, None])

    def sensitivities(self, points: Array) -> Array:
        return np.asarray(np.abs(points).max(axis=(1, 2)) / points.std(axis=1).max(axis=1))

    def _facing(self, base: Array, points: Array) -> Array:
        return np.asarray(points @ nearest_rotations(points.mT @ base))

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
