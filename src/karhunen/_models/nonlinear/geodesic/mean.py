"""The Fréchet mean: the point from which the squared geodesic distances sum to the least."""

import numpy as np

from karhunen._models.base.warn import warn
from karhunen._models.nonlinear.geodesic.geometry import Manifold
from karhunen._models.nonlinear.geodesic.points import named
from karhunen._sources.arrays import Array
from karhunen._tables.table import Table
from karhunen.errors import DataError


def tangents(manifold: Manifold, base: Array, points: Array, table: Table) -> Array:
    vectors = manifold.log(base, points)
    if (is_opposite := np.isnan(vectors.sum(axis=1))).any():
        raise DataError(
            f"Exactly opposite the mean, and so in no one direction from it: "
            f"{named(table, is_opposite)}. If a point and its opposite mean the same, give them "
            "all the same sense."
        )
    return vectors


def frechet_mean(
    manifold: Manifold,
    points: Array,
    weights: Array,
    table: Table,
    tolerance: float,
    max_iterations: int,
) -> tuple[Array, Array, int]:
    """Descend along the mean tangent vector. Return the mean, the tangents there, and the steps."""
    masses, counts = weights / weights.sum(), weights > 0
    base = manifold.first_guess(points[counts], masses[counts])
    if not counts.all():  # A point that does not count must not be refused for lying opposite.
        points = points.copy()
        points[~counts] = points[counts][0]
    vectors, steps = tangents(manifold, base, points, table), 0
    while True:
        move = manifold.step(vectors, masses) * (masses @ vectors)
        base = manifold.snapped(manifold.exp(base, move[None]))[0]
        vectors, steps = tangents(manifold, base, points, table), steps + 1
        if (left := float(np.linalg.norm(masses @ vectors))) <= tolerance:
            break
        if steps == max_iterations:
            warn(
                f"The Fréchet mean did not converge in {steps} iterations: the mean tangent "
                f"vector has length {left:.1e}, and tol is {tolerance:g}. Raise max_iter or tol."
            )
            break
    if (spread := np.sqrt(masses @ np.sum(vectors**2, axis=1))) > manifold.convex_radius:
        warn(
            f"The points lie all over the manifold, typically {spread:.2f} radians from their "
            "mean, so another mean may do as well and the scores distort their distances. "
            "Analyse each cluster of them apart."
        )
    return base, vectors, steps
