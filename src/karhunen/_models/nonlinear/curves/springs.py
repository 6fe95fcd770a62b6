"""A grid of nodes held by springs, and its relaxation towards the rows."""

import math
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from karhunen._models.base.tiles import in_tiles
from karhunen._sources.arrays import Array, Matrix

_ANCHOR = 1e-12
"""Ties each node to where it was, so that one that nothing else holds stays put."""


def _differences(shape: tuple[int, ...], orders: tuple[int, ...]) -> Matrix:
    """Return the matrix that takes differences of these orders along the sides of a grid."""
    factors = []
    for size, order in zip(shape, orders, strict=True):
        factor = sparse.eye_array(size, format="csr")
        for _ in range(order):
            factor = factor[1:] - factor[:-1]
        factors.append(factor)
    return reduce(sparse.kron, factors)


class Springs:
    """Edges resist stretching, ribs bending and cells twisting.

    The sums are scaled to integrals over a grid of unit size, so that a modulus means the same
    whatever the number of nodes. Without twisting, a saddle would cost no more than a plane.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        d, size = len(shape), math.prod(shape)
        spacing = math.prod(side - 1 for side in shape) ** (-1 / d)
        edges = [_differences(shape, tuple(orders)) for orders in np.eye(d, dtype=int)]
        ribs = [_differences(shape, tuple(orders)) for orders in 2 * np.eye(d, dtype=int)]
        ribs += [_differences(shape, (1, 1)) * math.sqrt(2)] if d == 2 else []
        self.edges = sparse.vstack(edges, "csr") * spacing ** (d / 2 - 1)
        self.ribs = sparse.vstack(ribs, "csr") * spacing ** (d / 2 - 2)
        # The unknowns are a flat grid and the offsets from it of all but its corners. Only the
        # offsets meet the bending modulus, so however large that is, it cannot swamp the rows.
        flat = np.c_[np.ones(size), np.indices(shape).reshape(d, -1).T * spacing]
        corners = [0, size - 1, shape[-1] - 1][: d + 1]
        offsets = sparse.eye_array(size, format="csc")[:, np.delete(np.arange(size), corners)]
        self.basis = sparse.hstack([offsets, sparse.csc_array(flat)], "csc")
        unbent = sparse.csc_array((self.ribs.shape[0], d + 1))
        self._bends = sparse.hstack([self.ribs @ offsets, unbent], "csc")
        self._stretches = self.edges @ self.basis

    def stiffness(self, stretching: float, bending: float) -> Matrix:
        edges, ribs = self._stretches, self._bends
        return stretching * (edges.T @ edges) + bending * (ribs.T @ ribs)

    def energy(self, nodes: Array, stretching: float, bending: float) -> float:
        edges, ribs = self.edges @ nodes, self.ribs @ nodes
        return float(stretching * np.vdot(edges, edges) + bending * np.vdot(ribs, ribs))


springs_for = lru_cache(2)(Springs)


@dataclass(frozen=True)
class Stage:
    nodes: Array
    owners: Array
    """Each row's nearest node."""
    energies: Array
    """At the start, and after each iteration."""

    @property
    def change(self) -> float:
        """The last fall in energy, as a share."""
        return float(1 - self.energies[-1] / self.energies[-2]) if self.energies[-2] else 0.0


def _nearest_nodes(rows: Array, nodes: Array) -> tuple[Array, Array]:
    sizes, doubled = np.einsum("ij,ij->i", nodes, nodes), -2 * nodes.T

    def nearest(tile: Array) -> Array:
        distances = tile @ doubled
        distances += sizes
        owners = distances.argmin(axis=1)
        residuals = tile - nodes[owners]
        return np.column_stack([owners, np.einsum("ij,ij->i", residuals, residuals)])

    owners, distances = in_tiles(nearest, rows, np.empty((len(rows), 2)), len(nodes)).T
    return owners.astype(int), distances


def relax(
    springs: Springs,
    nodes: Array,
    rows: Array,
    masses: Array,
    moduli: tuple[float, float],
    tolerance: float,
    max_iterations: int,
) -> Stage:
    """Give each row to its nearest node and solve for the nodes, in turn. Neither raises energy."""
    basis, stiffness = springs.basis, springs.stiffness(*moduli)
    energies: list[float] = []
    while True:
        owners, distances = _nearest_nodes(rows, nodes)
        energies.append(float(masses @ distances) + springs.energy(nodes, *moduli))
        stage = Stage(nodes, owners, np.array(energies))
        if len(energies) > 1 and (stage.change <= tolerance or len(energies) > max_iterations):
            return stage
        shares = sparse.csc_array(
            (masses, owners, np.arange(len(rows) + 1)), (len(nodes), len(rows))
        )
        loads = np.bincount(owners, masses, len(nodes)) + _ANCHOR
        system = sparse.csc_array(basis.T @ basis.multiply(loads[:, None]) + stiffness)
        solver = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        nodes = basis @ solver.solve(basis.T @ (shares @ rows + _ANCHOR * nodes))
