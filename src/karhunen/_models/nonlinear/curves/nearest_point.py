"""What a principal curve and an elastic map share: rows go to their nearest point, and back."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.basics.settings import Scale
from karhunen._messages import listing, percent, plural
from karhunen._models.base.checked_rows import mapped_rows, output_type
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import GENERAL, Figure, Method
from karhunen._models.nonlinear.curves.polyline import Polyline
from karhunen._models.nonlinear.curves.start import Start, start_of, with_distances
from karhunen._models.nonlinear.curves.surface import Surface
from karhunen._models.nonlinear.curves.validation import Validation, local_distance, validated
from karhunen._models.nonlinear.scaled_rows import flat_view
from karhunen._results.captions import DIMENSIONS, Caption
from karhunen._results.description import Description, scaled, scaling_note
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.device import on_host
from karhunen._tables.names import by_component
from karhunen._tables.table import Table, as_table

_FURTHEST = 3
_MANY_ROWS, _LONG_GAP = 30, 0.25
_CUT_ACROSS = 8
"""So many times the rows' squared distance from their own neighbours' plane."""
FOLDS = 4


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
    _shape: Polyline | Surface
    _is_scaled: Scale
    _flat_distance: float
    _variance: float
    _validation: Validation | None = None
    """None unless it chose the stiffness."""

    @abstractmethod
    def _path(self, start: Start) -> Iterator[Polyline | Surface]:
        """Yield rough fits, ever more supple, up to the stiffness that is given or allowed."""

    def _settle(
        self, start: Start, shape: Polyline | Surface, nodes: Array, distance: float, **own: Any
    ) -> None:
        k = shape.nodes.ndim - 1
        learnt = {
            "mean_": start.mean,
            "scale_": start.scale,
            "nodes_": (nodes * start.scale + start.mean).astype(
                result_type(start.table.source.dtype)
            ),
            "mean_squared_distance_": distance,
            "explained_variance_ratio_": 1 - distance / start.variance,
            "n_components_": k,
            "_shape": shape,
            "_is_scaled": start.is_scaled,
            "_variance": start.variance,
            "_flat_distance": max(start.variance - float(np.sum(start.deviations[:k] ** 2)), 0.0),
        }
        self._adopt(start.table, learnt | own)

    def _directions(self) -> int:
        return self.n_components_

    def _mapped(self, table: Table, function: Callable[[Array], Array], width: int) -> Any:
        dtype = output_type(table, self.nodes_.dtype)
        return mapped_rows(table, function, width, dtype, self._shape.n_pieces)

    def _of_scaled(self, function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        mean, scale = self.mean_, self.scale_
        return lambda rows: function((rows - mean) / scale)

    def transform(self, X: Any) -> Any:
        """Return the coordinates of each row's nearest point, in the units of the scaled data."""
        table = self._table(X)
        return self._mapped(table, self._of_scaled(self._shape.locator()), self.n_components_)

    def inverse_transform(self, X: Any) -> Any:
        """Return the points at these coordinates, in the data's units."""
        table = self._score_table(X)
        shape, mean, scale = self._shape, self.mean_, self.scale_
        rows = self._mapped(table, lambda places: shape.points_at(places) * scale + mean, len(mean))
        return self._restored(rows)

    def _placed(self, kind: str, table: Table, index: pd.Index) -> dict[str, pd.DataFrame]:
        project = self._of_scaled(with_distances(self._shape))
        found = on_host(self._mapped(table, project, self.n_components_ + 1))
        return {
            f"{kind}_coordinates": by_component(found[:, :-1], index),
            f"{kind}_residuals": pd.DataFrame({"distance": np.sqrt(found[:, -1])}, index),
        }

    def _description(self, study: Study, title: str, methods: str) -> Description:
        tables = self._placed("row", study.table, study.index)
        if (extra := study.extra_rows) is not None:
            tables |= self._placed("supplementary_row", extra, extra.index)
        curved, flat = ("curve", "line") if self.n_components_ == 1 else ("surface", "plane")
        distances = np.array([self.mean_squared_distance_, self._flat_distance])
        shares = 1 - distances / self._variance
        tables["curved_fit"] = pd.DataFrame(
            {"mean_squared_distance": distances, "proportion": shares}, [curved, f"PCA {flat}"]
        )
        k = self.n_components_
        start = start_of(study.table, study.weights, self._is_scaled, self._directions(), "")
        if tested := self._validation or validated(start, self._path, k, FOLDS, chooses=False):
            unseen = np.array([tested.distance, tested.flat_distance])
            tables["curved_fit"]["held_out_distance"] = unseen
            tables["curved_fit"]["held_out_proportion"] = kept = 1 - unseen / tested.variance
        grid = self.nodes_.shape[:-1]
        nodes = self.nodes_.reshape(-1, len(self.mean_))
        numbers = np.indices(grid).reshape(len(grid), -1) + 1
        index = pd.Index([", ".join(map(str, each)) for each in numbers.T], name="node")
        tables["nodes"] = pd.DataFrame(nodes, index, study.table.column_labels)
        if study.table.source.storage == "memory" and (view := flat_view(study, self._is_scaled)):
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
            statistics["held_out_explained_variance_ratio"] = kept[0]
            findings[0] = (
                f"The {curved} holds {percent(kept[0])} of the variance of held-out rows, where "
                f"the best straight {flat} holds {percent(kept[1])}. Of its own rows it holds "
                f"{percent(shares[0])}."
            )
        if distances[0] > max(_CUT_ACROSS * local_distance(start, k), 0.01 * self._variance):
            findings.append(
                f"The rows lie on a much thinner {'strand' if k == 1 else 'sheet'} than the "
                f"{curved} has found, so it cuts across their folds and its scores mix distant "
                "parts. It bends from a flat start, and cannot unroll a spiral; Isomap can."
            )
        if shares[0] < 1 - 1e-9:
            furthest = tables["row_residuals"]["distance"].nlargest(_FURTHEST).index
            findings.append(
                f"The {plural(len(furthest), 'row')} furthest from it are {listing(furthest)}."
            )
        if self.n_components_ == 1:
            findings += _stragglers(tables["row_coordinates"]["PC1"][study.masses > 0])
        chosen = " That stiffness was chosen on held-out rows." * bool(self._validation)
        return Description(
            title=title,
            methods=f"Columns were {scaled(self._is_scaled)}. {methods}{chosen}",
            tables=tables,
            statistics=statistics,
            notes=[scaling_note(self._is_scaled)],
            findings=findings,
        )


def _stragglers(places: pd.Series) -> list[str]:
    """A curve follows a wild row out to its end, and so that row has no large residual."""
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
