"""What principal curves and elastic maps share: a flat start, validation and projection."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from karhunen._linalg.basics.eigenproblem import Scale
from karhunen._messages import Caution, listing, percent, plural
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import checked_cells, in_tiles, mapped_rows, output_type
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import GENERAL, Figure, Method
from karhunen._models.nonlinear import scaled_rows
from karhunen._models.nonlinear.curves.piecewise_linear import Shape
from karhunen._models.pca.pca import PCA
from karhunen._results.captions import DIMENSIONS, Caption
from karhunen._results.description import Description, scaling_note, scaling_word
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.device import on_host
from karhunen._sources.memory import reserve
from karhunen._stored import stored
from karhunen._tables.names import by_component
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError

_FURTHEST = 3
_MANY_ROWS, _LONG_GAP = 30, 0.25
_CUT_ACROSS = 8
"""So many times the rows' squared distance from their own neighbours' plane."""
FOLDS = 4
_MARKED = 200
_FLAT = 1e-7
"""A direction with less than this share of the first one's deviation holds only rounding."""
ROUGHLY = 0.01
"""The tolerance of the fits that are judged on held-out rows."""
_FEWEST_ROWS, _MOST_ROWS = 20, 1500
_PATIENCE = 2
_NEGLIGIBLE = 1e-6
_NEIGHBOURS, _PROBES = 12, 300


@dataclass(frozen=True)
class Start:
    """The rows that count, centred and scaled, with the linear components that begin a fit."""

    table: Table
    rows: Array
    masses: Array
    mean: Array
    scale: Array
    is_scaled: Scale
    axes: Array
    deviations: Array
    n_rows: int
    """In all, of which `rows` may be a part."""

    @property
    def variance(self) -> float:
        return float(self.masses @ np.einsum("ij,ij->i", self.rows, self.rows))

    def distinct(self) -> "Start":
        """Join repeats, which must not fall in different folds, as a weight would.

        They come by their distance from the centre, so no order of rows or columns moves a fold.
        """
        factors = np.sqrt(np.arange(2, _MARKED + 2))[: self.rows.shape[1]]
        marks = np.sum(self.rows[:, :_MARKED] * factors, axis=1)
        _, firsts, codes = np.unique(marks, return_index=True, return_inverse=True)
        rows, masses = self.rows[firsts], np.bincount(codes, self.masses)
        order = np.argsort(np.einsum("ij,ij->i", rows, rows), kind="stable")
        return replace(self, rows=rows[order], masses=masses[order], n_rows=len(rows))

    def subset(self, chosen: Array) -> "Start":
        masses = self.masses[chosen]
        return replace(self, rows=self.rows[chosen], masses=masses / masses.sum())

    def project(self, shape: Shape) -> tuple[Array, float]:
        """Return the rows' coordinates, and their mean squared distance."""
        out = np.empty((len(self.rows), shape.nodes.ndim))
        in_tiles(_locator_with_distances(shape), self.rows, out, shape.n_pieces)
        return out[:, :-1], float(self.masses @ out[:, -1])


def _locator_with_distances(shape: Shape) -> Callable[[Array], Array]:
    locate = shape.locator()

    def project(rows: Array) -> Array:
        places = locate(rows)
        residuals = rows - shape.points_at(places)
        return np.column_stack([places, np.einsum("ij,ij->i", residuals, residuals)])

    return project


def start_of(table: Table, sample_weight: Any, scale: Any, directions: int, remedy: str) -> Start:
    scale = check.scale(scale)
    n, p = table.source.count_rows(), table.source.n_columns
    weights = scaled_rows.row_weights(sample_weight, n)
    reserve(32 * n * (p + 4), f"Fitting to {n:,} rows", "Fit on a sample of the rows.")
    mean, divisors = scaled_rows.mean_and_scale(table, weights, scale)
    rows = (checked_cells(table, dtype=float)[weights > 0] - mean) / divisors
    weights = weights[weights > 0]
    if not np.ptp(rows, axis=0).any():
        raise DataError("No column varies from row to row, so there is nothing to fit.")
    pca = PCA(min(directions, p), ddof=0).fit(rows, sample_weight=weights)
    deviations = np.sqrt(pca.explained_variance_)
    if np.sum(deviations > _FLAT * deviations[0]) < directions:
        raise DataError(f"The rows, of {p} feature(s), lie on one straight line. {remedy}")
    masses = weights / weights.sum()
    return Start(table, rows, masses, mean, divisors, scale, pca.components_, deviations, len(rows))


@stored("Validation")
@dataclass(frozen=True)
class Validation:
    stage: int
    distance: float
    """The mean square, of held-out rows from that stage's shape."""
    flat_distance: float
    """The rows' mean squared distance from the best line or plane."""
    variance: float
    """The rows' mean squared distance from their mean."""


def cross_validate(
    start: Start, path: Callable[[Start], Iterator[Shape]], k: int, folds: int, chooses: bool
) -> Validation | None:
    """Return the stiffest stage that is within a standard error of the best; or else the last.

    `path` fits some rows at one stiffness after another. A longer curve lies nearer any rows, new
    ones too (Duchamp and Stuetzle 1996). So a stage is scored as a density would be: its extent
    counts against it, and its distances for each direction that they spread in.
    """
    start = start.distinct()
    order = np.random.default_rng(0).permutation(len(start.rows))[:_MOST_ROWS]
    if len(order) < max(_FEWEST_ROWS, 2 * folds):
        return None
    parts = np.array_split(order, folds)
    fits = [start.subset(np.setdiff1d(order, held)) for held in parts]
    masses, rows = start.masses[order] / start.masses[order].sum(), start.rows[order]
    scores, doubts, distances, extents = (list[float]() for _ in range(4))
    for shapes in zip(*map(path, fits), strict=True):
        places = [x.locator()(start.rows[held]) for x, held in zip(shapes, parts, strict=True)]
        points = [shape.points_at(at) for shape, at in zip(shapes, places, strict=True)]
        residuals = rows - np.concatenate(points)
        squares = np.einsum("ij,ij->i", residuals, residuals) + _NEGLIGIBLE * start.variance
        distances.append(distance := float(masses @ squares))
        extents.append(sum(map(_log_extent, shapes, fits)) / folds)
        spread = min(_effective_directions(residuals), max(rows.shape[1] - k, 1))
        scores.append(np.log(distance) + 2 * (extents[-1] - extents[0]) / spread)
        doubts.append(float(np.sqrt(masses**2 @ (squares / distance - 1) ** 2)))
        if chooses and len(scores) - 1 - np.argmin(scores) >= _PATIENCE:
            break
    best = int(np.argmin(scores))
    stage = int(np.argmax(np.array(scores) <= scores[best] + doubts[best])) if chooses else -1
    centred, along = [], []
    for fit, held in zip(fits, parts, strict=True):
        mean = fit.masses @ fit.rows
        weighted = (fit.rows - mean) * np.sqrt(fit.masses)[:, None]
        axes = np.linalg.svd(weighted, full_matrices=False)[2][:k]
        centred.append(start.rows[held] - mean)
        along.append(centred[-1] @ axes.T)
    variance = float(masses @ np.sum(np.concatenate(centred) ** 2, axis=1))
    flat = max(variance - float(masses @ np.sum(np.concatenate(along) ** 2, axis=1)), 0)
    return Validation(stage, distances[stage] - _NEGLIGIBLE * start.variance, flat, variance)


def _log_extent(shape: Shape, fit: Start) -> float:
    places = shape.locator()(fit.rows)
    return float(np.sum(np.log(np.maximum(places.std(axis=0), 1e-9 * fit.variance**0.5))))


def _effective_directions(residuals: Array) -> float:
    """Return in how many directions, in effect, the residuals spread."""
    sizes = np.linalg.svd(residuals[:_PROBES], compute_uv=False) ** 2
    return float(sizes.sum() ** 2 / (sizes @ sizes)) if sizes[0] ** 2 else 1.0


def _local_distance(start: Start, k: int) -> float:
    """Return the mean squared distance of rows from the line or plane through their neighbours."""
    if len(rows := start.rows[:: 1 + len(start.rows) // 20_000]) < 10 * _NEIGHBOURS:
        return np.inf
    probes = rows[:: 1 + len(rows) // _PROBES]
    near = NearestNeighbors(n_neighbors=_NEIGHBOURS + 1).fit(rows).kneighbors(probes)[1][:, 1:]
    middles = rows[near].mean(axis=1)
    axes = np.linalg.svd(rows[near] - middles[:, None], full_matrices=False)[2][:, :k]
    offsets = probes - middles
    along = np.sum((axes @ offsets[..., None]) ** 2, axis=(1, 2))
    return float(np.mean(np.sum(offsets**2, axis=1) - along))


class Projector(Transformer):
    _method = Method(
        tags=("sparse", "float32"),
        axis_names=DIMENSIONS,
        captions={
            "curved_fit": Caption(
                "Curved against straight",
                "How far the rows lie from each, and the share of their variance that it holds.",
                is_main=True,
            ),
            "nodes": Caption("Nodes", "In the data's units.", has_users_columns=True),
            "node_plane": Caption("Nodes in the flat view", "Where the figure draws each node."),
            "row_residuals": Caption(
                "Residuals of the rows",
                "Each row's distance from the curve or surface.",
                keep="largest",
            ),
            "supplementary_row_residuals": Caption(
                "Residuals of the supplementary rows",
                "Their distances from a curve or surface that they did not shape.",
                keep="largest",
            ),
        },
        figures=(
            Figure("manifold", "Fitted curve or surface", ["node_plane", "row_plane"]),
            *GENERAL,
        ),
    )
    mean_: Array
    scale_: Array
    nodes_: Array
    explained_variance_ratio_: float
    mean_squared_distance_: float
    _shape: Shape
    _is_scaled: Scale
    _flat_distance: float
    _variance: float
    _validation: Validation | None = None
    """None unless it chose the stiffness."""

    @abstractmethod
    def _path(self, start: Start) -> Iterator[Shape]:
        """Yield rough fits, ever more supple, up to the stiffness that is given or allowed."""

    def _adopt_shape(
        self, start: Start, shape: Shape, nodes: Array, distance: float, attributes: dict[str, Any]
    ) -> None:
        k = shape.nodes.ndim - 1
        dtype = result_type(start.table.source.dtype)
        state = {
            "mean_": start.mean,
            "scale_": start.scale,
            "nodes_": (nodes * start.scale + start.mean).astype(dtype),
            "mean_squared_distance_": distance,
            "explained_variance_ratio_": 1 - distance / start.variance,
            "n_components_": k,
            "_shape": shape,
            "_is_scaled": start.is_scaled,
            "_variance": start.variance,
            "_flat_distance": max(start.variance - float(np.sum(start.deviations[:k] ** 2)), 0.0),
        }
        self._adopt(start.table, state | attributes)

    def _directions(self) -> int:
        return self.n_components_

    def _map_rows(self, table: Table, function: Callable[[Array], Array], width: int) -> Any:
        dtype = output_type(table, self.nodes_.dtype)
        return mapped_rows(table, function, width, dtype, self._shape.n_pieces)

    def _of_scaled(self, function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        mean, scale = self.mean_, self.scale_
        return lambda rows: function((rows - mean) / scale)

    def transform(self, X: Any) -> Any:
        """Return the coordinates of each row's nearest point, in the units of the scaled data."""
        table = self._table(X)
        return self._map_rows(table, self._of_scaled(self._shape.locator()), self.n_components_)

    def inverse_transform(self, X: Any) -> Any:
        """Return the points at these coordinates, in the data's units."""
        table = self._score_table(X)
        shape, mean, scale = self._shape, self.mean_, self.scale_
        rows = self._map_rows(table, lambda at: shape.points_at(at) * scale + mean, len(mean))
        return self._restored(rows)

    def _row_tables(self, kind: str, table: Table, index: pd.Index) -> dict[str, pd.DataFrame]:
        project = self._of_scaled(_locator_with_distances(self._shape))
        projected = on_host(self._map_rows(table, project, self.n_components_ + 1))
        return {
            f"{kind}_coordinates": by_component(projected[:, :-1], index),
            f"{kind}_residuals": pd.DataFrame({"distance": np.sqrt(projected[:, -1])}, index),
        }

    def _description(self, study: Study, title: str, methods: str) -> Description:
        tables = self._row_tables("row", study.table, study.index)
        if (extra := study.extra_rows) is not None:
            tables |= self._row_tables("supplementary_row", extra, extra.index)
        k = self.n_components_
        curved, flat = ("curve", "line") if k == 1 else ("surface", "plane")
        distances = np.array([self.mean_squared_distance_, self._flat_distance])
        shares = 1 - distances / self._variance
        fit = {"mean_squared_distance": distances, "proportion": shares}
        start = start_of(study.table, study.weights, self._is_scaled, self._directions(), "")
        tested = self._validation or cross_validate(start, self._path, k, FOLDS, chooses=False)
        if tested:
            unseen = np.array([tested.distance, tested.flat_distance])
            held_out = 1 - unseen / tested.variance
            fit |= {"held_out_distance": unseen, "held_out_proportion": held_out}
        tables["curved_fit"] = pd.DataFrame(fit, [curved, f"PCA {flat}"])
        grid = self.nodes_.shape[:-1]
        nodes = self.nodes_.reshape(-1, len(self.mean_))
        numbers = np.indices(grid).reshape(len(grid), -1) + 1
        index = pd.Index([", ".join(map(str, each)) for each in numbers.T], name="node")
        tables["nodes"] = pd.DataFrame(nodes, index, study.table.column_labels)
        is_in_memory = study.table.source.storage == "memory"
        if is_in_memory and (view := scaled_rows.flat_view(study, self._is_scaled)):
            tables["row_plane"] = view.frame(study.table, study.index)
            x, y = view.coordinates(as_table(nodes)).T
            line = numbers[0] if len(grid) == 2 else 1
            tables["node_plane"] = pd.DataFrame({"line": line, "x": x, "y": y}, index)
        findings = [
            f"The {curved} holds {percent(shares[0])} of the variance of these rows, where the "
            f"best straight {flat} holds {percent(shares[1])}."
        ]
        statistics = {"explained_variance_ratio": self.explained_variance_ratio_}
        if tested:
            statistics["held_out_explained_variance_ratio"] = held_out[0]
            findings[0] = (
                f"The {curved} holds {percent(held_out[0])} of the variance of held-out rows, "
                f"where the best straight {flat} holds {percent(held_out[1])}. Of its own rows it "
                f"holds {percent(shares[0])}."
            )
        if distances[0] > max(_CUT_ACROSS * _local_distance(start, k), 0.01 * self._variance):
            findings.append(
                Caution(
                    f"The rows lie on a much thinner {'strand' if k == 1 else 'sheet'} than the "
                    f"{curved} has found, so it cuts across their folds and its scores mix distant "
                    "parts. It bends from a flat start, and cannot unroll a spiral; Isomap can."
                )
            )
        if shares[0] < 1 - 1e-9:
            furthest = tables["row_residuals"]["distance"].nlargest(_FURTHEST).index
            rows = plural(len(furthest), "row")
            findings.append(f"The {rows} furthest from it are {listing(furthest)}.")
        if k == 1:
            findings += map(
                Caution, _straggler_findings(tables["row_coordinates"]["PC1"][study.masses > 0])
            )
        chosen = " That stiffness was chosen on held-out rows." * bool(self._validation)
        return Description(
            title=title,
            methods=f"Columns were {scaling_word(self._is_scaled)}. {methods}{chosen}",
            tables=tables,
            statistics=statistics,
            notes=[scaling_note(self._is_scaled)],
            findings=findings,
        )


def _straggler_findings(places: pd.Series) -> list[str]:
    """Name wild rows at a curve's ends. It follows them out, so their residuals are small."""
    if len(places) < _MANY_ROWS:
        return []
    ordered, sentences = places.sort_values(), []
    for end in (ordered, ordered[::-1]):
        gaps = np.abs(np.diff(end.iloc[: _FURTHEST + 1])) / np.ptp(ordered.to_numpy())
        if gaps.max() > _LONG_GAP:
            sentences.append(
                f"{gaps.max():.0%} of the curve leads only to "
                f"{listing(end.index[: gaps.argmax() + 1])}, which may hold an error."
            )
    return sentences
