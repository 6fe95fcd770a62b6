"""Elastic maps: a grid of nodes held by springs (Gorban and Zinovyev 2005)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu

from karhunen._messages import parameter, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import in_tiles
from karhunen._models.base.method import Command, Flag
from karhunen._models.nonlinear.curves import projector
from karhunen._models.nonlinear.curves.piecewise_linear import Polyline, Shape, skirted_surface
from karhunen._models.nonlinear.curves.projector import FOLDS, ROUGHLY, Projector, Start
from karhunen._results.captions import Caption
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, Matrix
from karhunen._sources.memory import reserve
from karhunen._stored import stored
from karhunen.errors import ParameterError

_CHAIN, _SIDE, _MOST_OBLONG = 30, 14, 4
_REACH = 2.0
"""Standard deviations from the middle of the first grid to its sides."""
_LARGEST_MODULUS = 1e12
_STRETCHING, _BENDING, _SOFTENING, _SOFTEST = 1e-4, 2e-5, (1000, 100, 10, 1), 0.1
_ANCHOR = 1e-12
"""Ties each node to where it was, so that one that nothing else holds stays put."""
_Moduli = tuple[float, float]
"""Of stretching and of bending."""


@dataclass(frozen=True)
class _Stage:
    nodes: Array
    owners: Array
    """Each row's nearest node."""
    energies: Array
    """At the start, and after each iteration."""

    @property
    def change(self) -> float:
        """The last fall in energy, as a share."""
        return float(1 - self.energies[-1] / self.energies[-2]) if self.energies[-2] else 0.0


@stored("ElasticMap")
class ElasticMap(Projector):
    """A chain or sheet of nodes, drawn towards the rows and held smooth by springs.

    A row's scores are the coordinates of its nearest point on the curve or surface.

    Parameters
    ----------
    n_components : 1 or 2
        2 for a surface, or 1 for a curve.
    n_nodes : int, pair of int or None
        Nodes along each side. By default 30 for a curve, and about 200 in all for a surface.
        The sides are then in the proportions of the first two principal components.
    stretching : float
        More shrinks the map.
    bending : float
        More flattens the map.
        Neither modulus depends on the data's unit or on the number of nodes.
    softening : sequence of float
        A stage is run for each of these, with both moduli multiplied by it.
    n_folds : int or None
        So many folds choose the stage to stop at, unless the moduli or the stages are changed.
        They may also choose a further one, ten times softer. None runs every stage.
    scale : bool or "pareto"
        Standardise the columns.
    tol : float
        A stage ends when the energy falls by less than this share.
    max_iter : int
        The most iterations in each stage.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    nodes_ : array of shape (a, p) or (a, b, p)
        In the data's units.
    energies_ : list of arrays
        For each stage, the energy at its start and after each iteration.
    mean_squared_distance_, explained_variance_ratio_ : float
        Of the rows from the map, and one less its share of their variance.
    mean_, scale_ : arrays of shape (p,)
    n_iter_, n_components_, n_features_in_, feature_names_in_

    Notes
    -----
    A grid y starts on the leading principal components, and minimises mean ‖row - nearest
    node‖² + stretching ∫ ‖∇y‖² + bending ∫ ‖∇²y‖². Within a stage, giving rows to their nearest
    nodes alternates with one sparse solve, and the energy never rises. Held-out rows judge the
    stages as in `PrincipalCurve`.

    Scores are distances along the map from its middle. A surface is continued past its border as
    far as the fitted rows reach, and a new row further out is placed at the edge. Blanks are as in
    `KernelPCA`.

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> u, v = np.random.default_rng(0).uniform(-1, 1, (2, 500))
    >>> sheet = np.c_[u, v, u**2]
    >>> round(kh.ElasticMap().fit(sheet).explained_variance_ratio_, 2)
    1.0
    >>> kh.PCA(2).fit(sheet).explained_variance_ratio_.sum().round(2)
    np.float64(0.88)
    """

    _method = Projector._method.extended(
        command=Command(
            "elastic-map",
            question="Do the rows lie on a curved sheet?",
            flags=[
                "n_components",
                Flag("n_nodes", names=["--nodes"]),
                "stretching",
                "bending",
                "scale",
                "max_iter",
            ],
            defaults={"scale": True},
            prints={"curved_fit": "Fit"},
        ),
        captions={
            "elastic_stages": Caption(
                "Stages", "The moduli and the energy of each stage of softening."
            )
        },
    )
    energies_: list[Array]
    n_iter_: int
    _moduli: list[_Moduli]

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_nodes: int | Sequence[int] | None = None,
        stretching: float = _STRETCHING,
        bending: float = _BENDING,
        softening: Sequence[float] = _SOFTENING,
        n_folds: int | None = FOLDS,
        scale: bool | str = False,
        tol: float = 1e-4,
        max_iter: int = 300,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_nodes = n_nodes
        self.stretching = stretching
        self.bending = bending
        self.softening = softening
        self.n_folds = n_folds
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Lay a grid on the leading principal components, and let it settle stage by stage."""
        if not check.is_whole(k := self.n_components) or k not in (1, 2):
            raise check.invalid("n_components", k, "1 for a curve or 2 for a surface")
        moduli = self._stages()
        tol, max_iter = check.number("tol", self.tol), check.whole("max_iter", self.max_iter)
        table, weights = self._training(X, sample_weight)
        start = projector.start_of(table, weights, self.scale, k, "Use n_components=1.")
        sides = self._sides(start)
        size, p = math.prod(sides), len(start.mean)
        reserve(size * (20_000 + 200 * p), f"A grid of {size:,} nodes", "Lower n_nodes.")
        tested = None
        if self._chooses_stage():
            folds = check.whole("n_folds", self.n_folds, 2)
            tested = projector.cross_validate(start, self._path, k, folds, chooses=True)
            moduli = moduli[: 1 + tested.stage] if tested else moduli[:-1]
        stages = list(self._relax_stages(start, moduli, tol, max_iter))
        stage, energies = stages[-1], [each.energies for each in stages]
        if stage.change > tol:
            warn(
                f"The map did not converge in {max_iter} iterations: its energy last fell by "
                f"{stage.change:.1e} of itself, and tol is {tol:g}. Raise {parameter('max_iter')}."
            )
        nodes, shape = stage.nodes.reshape(*sides, p), _shape_of(stage, sides, start)
        places, distance = start.project(shape)
        shape = _centred(shape, start.masses @ places)
        steps = sum(len(each) - 1 for each in energies)
        state = {"_moduli": moduli, "_validation": tested, "energies_": energies, "n_iter_": steps}
        self._adopt_shape(start, shape, nodes, distance, state)
        return self

    def _chooses_stage(self) -> bool:
        """Return whether folds choose the last stage: only with the default moduli and stages."""
        settings = self.stretching, self.bending, *np.ravel(self.softening)
        return self.n_folds is not None and settings == (_STRETCHING, _BENDING, *_SOFTENING)

    def _relax_stages(
        self, start: Start, moduli: list[_Moduli], tol: float, max_iter: int
    ) -> Iterator[_Stage]:
        sides = self._sides(start)
        lines = np.meshgrid(*(np.linspace(-_REACH, _REACH, side) for side in sides), indexing="ij")
        nodes = (np.stack(lines, axis=-1).reshape(-1, len(sides)) * start.deviations) @ start.axes
        for each in moduli:
            stage = _relax(_springs_for(sides), nodes, start, each, tol, max_iter)
            nodes = stage.nodes
            yield stage

    def _path(self, start: Start) -> Iterator[Shape]:
        for stage in self._relax_stages(start, self._stages(), ROUGHLY, self.max_iter):
            yield _shape_of(stage, self._sides(start), start)

    def _stages(self) -> list[_Moduli]:
        stretching = check.number("stretching", self.stretching, at_most=_LARGEST_MODULUS)
        bending = check.number("bending", self.bending, at_most=_LARGEST_MODULUS)
        if not stretching + bending:
            raise ParameterError(
                "With no stretching and no bending, nothing holds the grid. Set one."
            )
        softening = self.softening if np.ndim(self.softening) == 1 else ()
        factors = [check.number("softening", each, at_most=_LARGEST_MODULUS) for each in softening]
        if not factors or 0 in factors:
            expected = "factors above 0, such as (100, 10, 1)"
            raise check.invalid("softening", self.softening, expected)
        factors += [_SOFTEST] * self._chooses_stage()
        return [(stretching * factor, bending * factor) for factor in factors]

    def _sides(self, start: Start) -> tuple[int, ...]:
        k, n_nodes = len(start.deviations), self.n_nodes
        if n_nodes is None:
            stretch = math.sqrt(min(start.deviations[0] / start.deviations[-1], _MOST_OBLONG))
            return (_CHAIN,) if k == 1 else (round(_SIDE * stretch), round(_SIDE / stretch))
        sides: Any = n_nodes if np.ndim(n_nodes) == 1 else [n_nodes] * k
        if len(sides) != k:
            raise check.invalid("n_nodes", n_nodes, "one number, or one for each component")
        return tuple(check.whole("n_nodes", side, 3) for side in sides)

    def _describe(self, study: Study) -> Description:
        stretching, bending = self._moduli[-1]
        grid = " x ".join(map(str, self.nodes_.shape[:-1]))
        description = self._description(
            study,
            "Elastic map analysis",
            f"A grid of {grid} nodes (Gorban and Zinovyev 2005) was softened in "
            f"{plural(len(self._moduli), 'stage')}, to moduli of {stretching:g} for stretching "
            f"and {bending:g} for bending.",
        )
        stages = zip(self._moduli, self.energies_, strict=True)
        description.tables["elastic_stages"] = pd.DataFrame(
            [(*moduli, len(each) - 1, each[0], each[-1]) for moduli, each in stages],
            pd.RangeIndex(1, len(self._moduli) + 1, name="stage"),
            ["stretching", "bending", "iterations", "first_energy", "last_energy"],
        )
        meaning = "Scores are distances along the map, measured from its middle."
        description.findings.insert(1, meaning)
        return description


def _shape_of(stage: _Stage, sides: tuple[int, ...], start: Start) -> Shape:
    nodes = stage.nodes.reshape(*sides, -1)
    if len(sides) == 1:
        return Polyline(nodes, False)
    return skirted_surface(nodes, start.rows, stage.owners)


def _centred(shape: Shape, middle: Array) -> Shape:
    if isinstance(shape, Polyline):
        return replace(shape, first=-float(middle[0]))
    return replace(shape, ticks=(shape.ticks[0] - middle[0], shape.ticks[1] - middle[1]))


def _differences(shape: tuple[int, ...], orders: tuple[int, ...]) -> Matrix:
    """Return the matrix that takes differences of these orders along the sides of a grid."""
    factors = []
    for size, order in zip(shape, orders, strict=True):
        factor = sparse.eye_array(size, format="csr")
        for _ in range(order):
            factor = factor[1:] - factor[:-1]
        factors.append(factor)
    return reduce(sparse.kron, factors)


class _Springs:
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


_springs_for = lru_cache(2)(_Springs)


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


def _relax(
    springs: _Springs, nodes: Array, start: Start, moduli: _Moduli, tol: float, max_iter: int
) -> _Stage:
    """Give each row to its nearest node and solve for the nodes, in turn. Neither raises energy."""
    rows, masses = start.rows, start.masses
    basis, stiffness = springs.basis, springs.stiffness(*moduli)
    energies: list[float] = []
    while True:
        owners, distances = _nearest_nodes(rows, nodes)
        energies.append(float(masses @ distances) + springs.energy(nodes, *moduli))
        stage = _Stage(nodes, owners, np.array(energies))
        if len(energies) > 1 and (stage.change <= tol or len(energies) > max_iter):
            return stage
        starts = np.arange(len(rows) + 1)
        shares = sparse.csc_array((masses, owners, starts), (len(nodes), len(rows)))
        loads = np.bincount(owners, masses, len(nodes)) + _ANCHOR
        system = sparse.csc_array(basis.T @ basis.multiply(loads[:, None]) + stiffness)
        solver = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        nodes = basis @ solver.solve(basis.T @ (shares @ rows + _ANCHOR * nodes))
