"""Principal geodesic analysis (Fletcher, Lu, Pizer and Joshi 2004)."""

import math
import re
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.axes import leading_phases, random_extension
from karhunen._messages import listing, parameter, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import checked_cells, output_type
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import GENERAL, Command, Figure, Flag, Method
from karhunen._models.base.parameters import Wanted, count_to_keep, wanted_components
from karhunen._models.nonlinear import scaled_rows
from karhunen._models.nonlinear.geodesic.geometry import MANIFOLDS, Manifold
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.captions import AxisNames, Caption
from karhunen._results.description import Cells, Description, point_tables, table_of, variance_table
from karhunen._roles.study import Needs, Roles, Study
from karhunen._sources.arrays import Array, epsilon, result_type
from karhunen._sources.device import on_host
from karhunen._sources.memory import reserve
from karhunen._stored import stored
from karhunen._tables.joining import align_rows
from karhunen._tables.names import by_component, component_names
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, ParameterError

_KINDS = ("directions", "rotations", "matrices", "shapes")
_BEYOND = 15
"""Variances found beyond those asked for, so that a scree plot shows what was left out."""
_NEGLIGIBLE = 1e-7
"""Of the first standard deviation."""
_TIE = 1e-5
_TRACED = 10
_STEPS = (-2, -1, 0, 1, 2)
_Shape = tuple[int, ...]
_COORDINATE = re.compile(r"(?<![a-z])[xyz](?![a-z])")
_FORMS = {
    "sphere": "n x d, with d of 2 or more",
    "rotation": "n x d x d, or a table with the d² entries of a matrix in each row",
    "spd": "n x d x d, or a table with the d² entries of a matrix in each row",
    "shape": "n x landmarks x dimensions, with 3 or more landmarks in 2 or more dimensions; or a "
    "table of x1, y1, x2, y2, ... together with n_dimensions",
}


@stored("PGA")
class PGA(Transformer):
    """PCA of points on a manifold, in the tangent space at their Fréchet mean.

    Parameters
    ----------
    n_components : int, float or None
        A number, or a share of the variance to exceed. By default, all that have variance.
    manifold : "sphere", "rotation", "spd", "shape" or None
        What the points are. By default told from the data; a table holds unit vectors.
        They are unit vectors (n x d), rotation matrices or positive-definite matrices (n x d x d),
        or Kendall shapes (n x landmarks x dimensions). With a name, each may be a row of a table.
    n_dimensions : int or None
        For shapes in a table: 2 if its columns are x1, y1, x2, y2 and so on, or 3.
    tol : float
        The mean is found when the points' mean tangent vector is shorter than this.
    max_iter : int
        The most iterations for the mean.

    Attributes
    ----------
    mean_ : array
        The Fréchet mean, in the shape of one point.
    components_ : array of shape (k, tangent coordinates)
        Unit tangent vectors at the mean.
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
        In squared geodesic distance.
    manifold_ : str
    n_iter_, n_components_, n_features_in_, feature_names_in_

    Notes
    -----
    The distances, and the coordinates of `components_`, are these.

    - "sphere": the angle. The coordinates are the d columns.
    - "rotation": the angle. The coordinates are A in R = mean · exp(A); in space, a rotation
      vector.
    - "spd": the affine-invariant ‖log eig(A⁻¹B)‖. The coordinates are the upper triangle of S in L
      exp(S) Lᵀ, times √2 off the diagonal, where L is the mean's Cholesky factor.
    - "shape": Kendall's, which is not free of reflection. The coordinates are moves of the mean's
      landmarks. The mean has unit size, and faces as the first shape does.

    Points within 0.001 of the manifold are moved onto it. Any others are refused, as are blanks and
    a point exactly opposite the mean. Distances from the mean are exact. An analysis names the
    points over 90° from it, or 45° for shapes. If that is their typical distance, the mean may not
    be unique, and `fit` warns.

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> angles = np.array([-1.0, 0.0, 1.0])
    >>> pga = kh.PGA(manifold="sphere").fit(np.c_[np.cos(angles), np.sin(angles), 0 * angles])
    >>> pga.mean_.round(6), pga.explained_variance_.round(6)
    (array([1., 0., 0.]), array([1.]))
    """

    _method = Method(
        command=Command(
            "pga",
            question="How do shapes, directions or rotations vary?",
            main=["manifold"],
            flags=[
                "n_components",
                "manifold",
                Flag("n_dimensions", names=["--dimensions"]),
                "max_iter",
            ],
            prints={
                "frechet_mean": "Fréchet mean",
                "column_coordinates": "Loadings (tangent vectors times their standard deviations)",
            },
            reads="points",
        ),
        needs=Needs(cells="coordinates"),
        tags=("three_d_array", "float32"),
        axis_names=AxisNames("PG", "geodesic"),
        is_nested=True,
        captions={
            "frechet_mean": Caption(
                "Fréchet mean", "The point of least mean squared geodesic distance.", is_main=True
            ),
            **{
                f"geodesic_{kind}": Caption(
                    f"{kind.capitalize()} along the geodesics",
                    "The points at up to two standard deviations from the mean.",
                    "aligned",
                    has_users_columns=True,
                    is_by_axis=True,
                )
                for kind in _KINDS
            },
        },
        figures=(
            *(Figure("geodesics", "Principal geodesics", [f"geodesic_{kind}"]) for kind in _KINDS),
            *GENERAL,
        ),
    )
    components_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    manifold_: str
    mean_: Array
    n_iter_: int
    _base: Array
    _variances: Array
    _total: float

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        manifold: str | None = None,
        n_dimensions: int | None = None,
        tol: float = 1e-10,
        max_iter: int = 500,
    ) -> None:
        self.n_components = n_components
        self.manifold = manifold
        self.n_dimensions = n_dimensions
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the mean, and the geodesics through it along which the points vary most."""
        name = check.choice("manifold", self.manifold, (None, *MANIFOLDS))
        if self.n_dimensions is not None:
            check.whole("n_dimensions", self.n_dimensions, 2)
        wanted = wanted_components(self.n_components)
        tol, max_iter = check.number("tol", self.tol), check.whole("max_iter", self.max_iter)
        stack = _stack_of(X)
        rows = X if stack is None else _flat_table(stack)
        table, sample_weight = self._training(rows, sample_weight)
        n, p = table.source.count_rows(), table.source.n_columns
        weights = scaled_rows.row_weights(sample_weight, n)
        reserve(80 * n * p, f"Geodesic analysis of {n:,} points", "Fit on a sample of them.")
        cells = checked_cells(table, dtype=float)
        shape = (p,) if stack is None else stack.shape[1:]
        name = name or ("shape" if self.n_dimensions else None)
        name = name or _recognise_manifold(cells.reshape(n, *shape))
        manifold, shape = MANIFOLDS[name], _point_shape(name, shape, self.n_dimensions)
        if name == "shape":
            _check_landmark_columns(table, shape[1])
        points = _points_on(manifold, table, shape)
        base, vectors, steps = _frechet_mean(manifold, points, weights, table, tol, max_iter)

        dtype, masses = result_type(table.source.dtype), weights / weights.sum()
        sensitivity = np.median(manifold.sensitivities(cells.reshape(n, *shape)))
        noise = epsilon(dtype) * (10 + sensitivity) + np.linalg.norm(masses @ vectors)
        axes, variances, total = _tangent_axes(manifold, base, vectors, weights, wanted, noise)
        k = len(axes)
        state = {
            "mean_": base.astype(dtype),
            "components_": axes.astype(dtype),
            "explained_variance_": variances[:k].astype(dtype),
            "explained_variance_ratio_": (variances[:k] / (total or 1)).astype(dtype),
            "manifold_": name,
            "n_components_": k,
            "n_iter_": steps,
        }
        self._adopt(table, state)
        self._base, self._variances, self._total = base, variances, total
        return self

    @property
    def _manifold(self) -> Manifold:
        return MANIFOLDS[self.manifold_]

    def _table(self, data: Any) -> Table:
        self._check_fitted()
        if (stack := _stack_of(data)) is None:
            return super()._table(data)
        if stack.shape[1:] != self._base.shape:
            raise DataError(
                f"Each point has the shape {stack.shape[1:]}, and the model's have "
                f"{self._base.shape}. Pass points like those it was fitted on."
            )
        return _flat_table(stack)

    def _tangents(self, table: Table) -> Array:
        points = _points_on(self._manifold, table, self._base.shape)
        return _tangent_vectors(self._manifold, self._base, points, table)

    def _in_type(self, values: Array, table: Table) -> Any:
        dtype = output_type(table, self.components_.dtype)
        return table.in_kind(values.astype(dtype, copy=False))

    def transform(self, X: Any) -> Any:
        """Return the scores of points: geodesic distances from the mean, along each component."""
        table = self._table(X)
        return self._in_type(self._tangents(table) @ self.components_.T, table)

    def inverse_transform(self, X: Any) -> Any:
        """Return the points of the manifold that have these scores, each shaped like `mean_`."""
        table = self._score_table(X)
        vectors = checked_cells(table, dtype=float) @ self.components_
        return self._in_type(self._manifold.exp(self._base, vectors), table)

    def _study(self, data: Any, roles: Roles) -> Study:
        if (stack := _stack_of(data)) is None:
            return super()._study(data, roles)
        if roles.y is not None:
            raise ParameterError("This method takes no y. Leave it out.")
        index, entries = pd.RangeIndex(len(stack)), range(stack[:1].size)
        study = Study.of_data(stack, index, entries, replace(roles, weights=None))
        if roles.weights is None:
            return study
        weights = align_rows(roles.weights, index, "weights")
        return replace(study, weights=scaled_rows.row_weights(weights, len(stack)))

    def _describe(self, study: Study) -> Description:
        manifold, shape, axes = self._manifold, self._base.shape, self.components_
        vectors = self._tangents(study.table if study.data is None else self._table(study.data))
        squares = np.sum(vectors**2, axis=1)
        names, entries = manifold.coordinate_names(shape), manifold.entry_names(shape)
        has_names = any(isinstance(name, str) for name in self._schema.columns or ())
        if self.manifold_ == "sphere" and has_names:
            names = entries = list(study.table.column_labels)
        deviations = np.sqrt(self.explained_variance_)
        tables = {
            "eigenvalues": variance_table(self._variances, self._variances / (self._total or 1)),
            "components": variance_table(self.explained_variance_, self.explained_variance_ratio_),
            "frechet_mean": pd.DataFrame({"mean": self._base.ravel()}, entries),
            "column_coordinates": by_component(axes.T * deviations, names),
            "column_contributions": by_component(axes.T**2, names),
            **point_tables("row", study.index, vectors @ axes.T, squares, study.masses),
        }
        extra_cells = None
        if (extra := study.extra_rows) is not None:
            placed = self._tangents(extra)
            extra_cells = table_of(placed, names)
            reach = np.sum(placed**2, axis=1)
            tables |= point_tables("supplementary_row", extra.index, placed @ axes.T, reach)
        traced = (axes * deviations[:, None])[:_TRACED]
        along = manifold.exp(self._base, np.kron(traced, np.array(_STEPS)[:, None]))
        index = [f"{name} {step:+d} SD" for name in component_names(len(traced)) for step in _STEPS]
        tables[manifold.table] = pd.DataFrame(along.reshape(len(along), -1), index, entries)

        spread = float(np.sqrt(study.masses @ squares))
        noun = manifold.noun
        unit = " radians" if np.isfinite(manifold.convex_radius) else ""
        description = Description(
            title="Principal geodesic analysis",
            methods=f"Rows were taken as {noun}, with distance measured by {manifold.metric}. They "
            "were mapped to the tangent space at their Fréchet mean, and analysed there by PCA "
            "(Fletcher and others 2004). Variances divide by n - 1.",
            tables=tables,
            statistics={"rms_distance": spread},
            cells=Cells(table_of(vectors, names), extra_cells, np.ones(len(names))),
            findings=[f"The {noun} typically lie {spread:.3g}{unit} from their Fréchet mean."],
        )
        if self.manifold is None and self.n_dimensions is None:
            note = f"The rows were taken as {noun}. Set manifold if they are not."
            description.notes.append(note)
        if len(far := study.index[squares > manifold.convex_radius**2]):
            description.notes.append(
                f"Over {np.degrees(manifold.convex_radius):.0f}° from the mean, where the map "
                f"stretches distances: {listing(far)}."
            )
        return description


def _tangent_axes(
    manifold: Manifold, base: Array, vectors: Array, weights: Array, wanted: Wanted, noise: float
) -> tuple[Array, Array, float]:
    """Return the axes, the leading variances and their total. A spread under `noise` is none."""
    normals = manifold.normals(base)
    most = vectors.shape[1] - len(normals)
    if isinstance(wanted, int) and wanted > most:
        raise ParameterError(
            f"{parameter('n_components', wanted)} is more than the {most} dimensions in which "
            f"these {manifold.noun} can differ. Ask for fewer."
        )
    count = min(most, len(vectors), wanted + _BEYOND if isinstance(wanted, int) else most)
    pca = PCA(count, center=False).fit(vectors, sample_weight=weights)
    fitted = Held(pca).decomposition
    deviations, total = fitted.deviations, float(fitted.total) ** 2
    variances = deviations[deviations > noise + _NEGLIGIBLE * deviations[0]] ** 2
    k = count_to_keep(variances, wanted, total)
    axes = pca.components_[: min(k, len(variances))]
    if k > len(axes):  # Axes without variance must still be tangent.
        spare = random_extension(np.r_[normals, axes], k - len(axes), np.random.default_rng(0))
        axes = np.r_[axes, spare * leading_phases(spare, _TIE)[:, None]]
    return axes, np.pad(variances, (0, max(k - len(variances), 0))), total


def _tangent_vectors(manifold: Manifold, base: Array, points: Array, table: Table) -> Array:
    vectors = manifold.log(base, points)
    if (is_opposite := np.isnan(vectors.sum(axis=1))).any():
        raise DataError(
            f"Exactly opposite the mean, and so in no one direction from it: "
            f"{_name_points(table, is_opposite)}. If a point and its opposite mean the same, "
            "give them all the same sense."
        )
    return vectors


def _frechet_mean(
    manifold: Manifold, points: Array, weights: Array, table: Table, tol: float, max_iter: int
) -> tuple[Array, Array, int]:
    """Descend along the mean tangent vector. Return the mean, the tangents there, and the steps."""
    masses, counts = weights / weights.sum(), weights > 0
    base = manifold.first_guess(points[counts], masses[counts])
    if not counts.all():  # A point that does not count must not be refused for lying opposite.
        points = points.copy()
        points[~counts] = points[counts][0]
    vectors = _tangent_vectors(manifold, base, points, table)
    for steps in range(1, max_iter + 1):  # noqa: B007
        move = manifold.step(vectors, masses) * (masses @ vectors)
        base = manifold.snapped(manifold.exp(base, move[None]))[0]
        vectors = _tangent_vectors(manifold, base, points, table)
        if (left := float(np.linalg.norm(masses @ vectors))) <= tol:
            break
    else:
        warn(
            f"The Fréchet mean did not converge in {steps} iterations: the mean tangent vector "
            f"has length {left:.1e}, and tol is {tol:g}. Raise {parameter('max_iter')} or tol."
        )
    if (spread := np.sqrt(masses @ np.sum(vectors**2, axis=1))) > manifold.convex_radius:
        warn(
            f"The points lie all over the manifold, typically {spread:.2f} radians from their "
            "mean, so another mean may do as well and the scores distort their distances. "
            "Analyse each cluster of them apart."
        )
    return base, vectors, steps


def _stack_of(data: Any) -> Array | None:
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


def _flat_table(stack: Array) -> Table:
    return as_table(stack.reshape(len(stack), math.prod(stack.shape[1:])))


def _recognise_manifold(points: Array) -> str:
    """Return the manifold that points of this shape, and most of these values, belong to."""
    if points.ndim == 2:
        return "sphere"
    if points.shape[1] != points.shape[2]:
        return "shape"
    names = ("spd", "rotation")
    fitting = [name for name in names if MANIFOLDS[name].faults(points)[0][0].mean() < 0.5]
    if not fitting:
        raise DataError(
            "These square matrices are neither rotations nor symmetric. Say what they are with "
            f"{parameter('manifold', 'rotation')}, 'spd' or 'shape'."
        )
    # Half-turns are symmetric too, but not positive definite.
    return fitting[-1]


def _point_shape(name: str, original: _Shape, n_dimensions: int | None) -> _Shape:
    """Return the shape of one point, which may have been given flat."""
    shape = original
    if len(original) == 1 and name != "sphere":
        width = (n_dimensions or 1) if name == "shape" else max(math.isqrt(original[0]), 1)
        shape = (original[0] // width, width)
    is_valid = math.prod(shape) == math.prod(original) and min(shape) >= (1 if name == "spd" else 2)
    if name == "sphere":
        is_valid &= len(shape) == 1
    else:
        is_valid &= shape[0] >= 3 if name == "shape" else shape[0] == shape[1]
    if not is_valid:
        raise DataError(
            f"Each point has {' x '.join(map(str, original))} feature(s), which does not suit "
            f"{parameter('manifold', name)}. Give {_FORMS[name]}."
        )
    return shape


def _check_landmark_columns(table: Table, n_dimensions: int) -> None:
    """Refuse columns whose names show that they would be paired into the wrong landmarks."""
    matches = [_COORDINATE.findall(str(name).lower()) for name in table.columns or ()]
    if any(len(each) != 1 for each in matches):
        return
    letters = [each[0] for each in matches]
    if (count := len(set(letters))) <= 1:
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


def _points_on(manifold: Manifold, table: Table, shape: _Shape) -> Array:
    """Return the table's rows as points exactly on the manifold, or name those that are off it."""
    points = checked_cells(table, dtype=float).reshape(-1, *shape)
    if not len(points):
        raise DataError("There are no points. Pass at least one.")
    for is_off, fault in manifold.faults(points):
        if is_off.any():
            named = _name_points(table, is_off)
            raise DataError(f"Off the manifold of {manifold.noun}: {named}. In each, {fault}.")
    return manifold.snapped(points)


def _name_points(table: Table, which: Array) -> str:
    labels = table.row_labels(len(which))[which]
    return f"{'point' if len(labels) == 1 else 'points'} {listing(labels)}"
