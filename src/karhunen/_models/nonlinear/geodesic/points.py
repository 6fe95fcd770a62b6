"""From an array or a table to points that are known to lie on a manifold."""

import math
import re
from typing import Any

import numpy as np

from karhunen._models.base.cells import checked_cells
from karhunen._models.nonlinear.geodesic.geometry import Manifold
from karhunen._models.nonlinear.geodesic.matrices import PositiveDefinite, Rotations
from karhunen._models.nonlinear.geodesic.spheres import Shapes, Sphere
from karhunen._option import parameter
from karhunen._sources.arrays import Array
from karhunen._sources.device import on_host
from karhunen._tables.names import listing
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError

MANIFOLDS: dict[str, Manifold] = {
    "sphere": Sphere(),
    "rotation": Rotations(),
    "spd": PositiveDefinite(),
    "shape": Shapes(),
}


Shape = tuple[int, ...]
_COORDINATE = re.compile(r"(?<![a-z])[xyz](?![a-z])")
_FORMS = {
    "sphere": "n x d, with d of 2 or more",
    "rotation": "n x d x d, or a table with the d² entries of a matrix in each row",
    "spd": "n x d x d, or a table with the d² entries of a matrix in each row",
    "shape": "n x landmarks x dimensions, with 3 or more landmarks in 2 or more dimensions; or a "
    "table of x1, y1, x2, y2, ... together with n_dimensions",
}


def stack_of(data: Any) -> Array | None:
    """Return data that is a series of matrices as an array, and None for any other."""
    if isinstance(data, list | tuple) and data and np.ndim(data[0]) == 2:
        shapes = [np.shape(each) for each in data]
        if odd := next((i for i, shape in enumerate(shapes) if shape != shapes[0]), 0):
            raise DataError(
                f"Point {odd} has the shape {shapes[odd]} and point 0 has {shapes[0]}. "
                "Give them all the same size."
            )
        return on_host(data)
    if len(shape := tuple(getattr(data, "shape", ()))) > 3:
        raise DataError(
            f"An array of shape {shape} is not a series of vectors or matrices. Reshape it, so "
            "that its first dimension alone counts the points."
        )
    return on_host(data) if len(shape) == 3 else None


def flattened(stack: Array) -> Table:
    return as_table(stack.reshape(len(stack), math.prod(stack.shape[1:])))


def recognised(points: Array) -> str:
    """Return the manifold that points of this shape, and most of these values, belong to."""
    if points.ndim == 2:
        return "sphere"
    if points.shape[1] != points.shape[2]:
        return "shape"
    fitting = [
        name for name in ("spd", "rotation") if MANIFOLDS[name].faults(points)[0][0].mean() < 0.5
    ]
    if not fitting:
        raise DataError(
            "These square matrices are neither rotations nor symmetric. Say what they are with "
            f"{parameter('manifold', 'rotation')}, 'spd' or 'shape'."
        )
    # Half-turns are symmetric too, but not positive definite.
    return fitting[-1]


def point_shape(name: str, given: Shape, n_dimensions: int | None) -> Shape:
    """Return the shape of one point, which may have been given flat."""
    shape = given
    if len(given) == 1 and name != "sphere":
        width = (n_dimensions or 1) if name == "shape" else max(math.isqrt(given[0]), 1)
        shape = (given[0] // width, width)
    is_valid = math.prod(shape) == math.prod(given) and min(shape) >= (1 if name == "spd" else 2)
    if name == "sphere":
        is_valid &= len(shape) == 1
    else:
        is_valid &= shape[0] >= 3 if name == "shape" else shape[0] == shape[1]
    if not is_valid:
        raise DataError(
            f"Each point has {' x '.join(map(str, given))} feature(s), which does not suit "
            f"{parameter('manifold', name)}. Give {_FORMS[name]}."
        )
    return shape


def check_landmark_columns(table: Table, n_dimensions: int) -> None:
    """Refuse columns whose names show that they would be paired into the wrong landmarks."""
    found = [_COORDINATE.findall(str(name).lower()) for name in table.columns or ()]
    if not found or any(len(each) != 1 for each in found):
        return
    letters = [each[0] for each in found]
    if (count := len(set(letters))) == 1:
        return
    if count != n_dimensions:
        raise DataError(
            f"The columns' names give {count} coordinates for each landmark, not {n_dimensions}. "
            f"Set {parameter('n_dimensions')} to {count}."
        )
    if letters != letters[:count] * (len(letters) // count):
        raise DataError(
            f"The columns run {listing(table.column_labels)}, so neighbours are not one landmark. "
            "Put them in the order x1, y1, x2, y2 and so on."
        )


def points_on(manifold: Manifold, table: Table, shape: Shape) -> Array:
    """Return the table's rows as points exactly on the manifold, or name those that are off it."""
    points = checked_cells(table, dtype=float).reshape(-1, *shape)
    if not len(points):
        raise DataError("There are no points. Pass at least one.")
    for is_off, fault in manifold.faults(points):
        if is_off.any():
            raise DataError(
                f"Off the manifold of {manifold.noun}: {named(table, is_off)}. In each, {fault}."
            )
    return manifold.snapped(points)


def named(table: Table, which: Array) -> str:
    labels = table.row_labels(len(which))[which]
    return f"{'point' if len(labels) == 1 else 'points'} {listing(labels)}"
