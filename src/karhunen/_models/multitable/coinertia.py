"""Co-inertia analysis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.eigenproblem import Scale
from karhunen._messages import listing, plural
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_rows, checked_cells, output_type
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import GENERAL, Command, Figure, Flag, Method
from karhunen._models.base.parameters import kept_count
from karhunen._models.multitable import paired_tables
from karhunen._models.multitable.association_tests import against_chance, rv_p_value
from karhunen._models.multitable.paired_tables import Standardiser, second_table
from karhunen._results.captions import AxisNames, Caption
from karhunen._results.description import Description, point_tables, scaling_word, variance_table
from karhunen._results.supplementary_columns import correlations_with
from karhunen._roles.study import Needs, Roles, Study
from karhunen._roles.text_columns import check_not_damaged_numbers
from karhunen._sources.arrays import Array, DType, result_type
from karhunen._stored import stored
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import by_component, component_names
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError

_Y_FLAG = Flag("y", help="The second table: the names of columns, or a file with the same rows.")


@stored("Coinertia")
class Coinertia(Transformer):
    """Co-inertia analysis: pairs of axes, one in each table, whose scores covary most.

    Either table may have more columns than rows. Variances divide by n, as in ade4.

    Parameters
    ----------
    n_components : int, float, "auto" or None
        A number of pairs, or a share of the co-inertia to exceed. "auto" is up to five.
        None keeps all.
    scale_x : bool or "pareto"
        Standardise the first table's columns.
    scale_y : bool or "pareto"
        Standardise the second table's columns.
    n_permutations : int
        How many shuffles of the rows to test the RV coefficient against. Zero leaves the test out.
    random_state : int, generator or None
        Seeds the permutations.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    components_, y_components_ : arrays of shape (k, p) and (k, q)
        The axes, as unit rows. The largest entry of each of the first is positive.
    eigenvalues_ : array of shape (k,)
        The squared covariance of each pair of scores.
    rv_ : float
        The RV coefficient: from 0 for unrelated tables, to 1 for the same cloud of rows.
    n_components_, n_features_in_, feature_names_in_

    Notes
    -----
    The command standardises both tables by default; the estimator only centres them. Rows weigh
    alike, as with ade4's `dudi.pca`. An analysis describes each pair of axes in `score_pairs`. The
    fit holds about three dense copies of the table.

    Examples
    --------
    >>> import karhunen as kh
    >>> X, Y = [[1, 1], [1, 2], [4, 4], [5, 4]], [[0, 3], [1, 3], [3, 1], [4, 0]]
    >>> model = kh.Coinertia(1).fit(X, Y)
    >>> x_scores, y_scores = model.transform(X, Y)
    >>> round(model.rv_, 3), y_scores[:, 0].round(2)
    (0.985, array([-2.34, -1.57,  1.25,  2.66]))
    """

    _method = Method(
        command=Command(
            "coinertia",
            question="What do two tables share?",
            flags=["n_components", "scale_x", "scale_y", "n_permutations", _Y_FLAG],
            defaults={"n_components": "auto", "scale_x": True, "scale_y": True},
            prints={
                "eigenvalues": "Co-inertia",
                "score_pairs": "Pairs of scores",
                "axes": "Axes of the first table",
                "y_axes": "Axes of the second table",
            },
            reads="response",
        ),
        needs=Needs(response="table"),
        tags=("sparse", "required", "multi_output", "float32"),
        axis_names=AxisNames("Axis ", "axis"),
        is_nested=True,
        captions={
            "score_pairs": Caption(
                "Pairs of scores",
                "How the two tables' scores vary, and vary together.",
                is_main=True,
                is_by_axis=True,
            ),
            "y_column_coordinates": Caption(
                "Coordinates of the second table's columns",
                "Each one's covariance with the first table's scores.",
                is_main=True,
            ),
            "y_column_contributions": Caption(
                "Contributions of the second table's columns",
                "Each one's share in each axis.",
                "percent",
            ),
            "y_column_correlations": Caption(
                "Correlations of the second table's columns", "Each one's with that table's scores."
            ),
            "y_axes": Caption("Axes of the second table", "Each as a vector of unit length."),
            "row_y_coordinates": Caption(
                "Coordinates in the second table", "Each row's scores there."
            ),
        },
        figures=(
            Figure("paired_scores", "Paired scores", ["row_y_coordinates"], real_axes=2),
            Figure("paired_columns", "Columns of both tables", ["y_column_correlations"], 2),
            *GENERAL,
        ),
    )
    rv_: float
    components_: Array
    y_components_: Array
    eigenvalues_: Array
    _spectrum: Array
    _sides: list[tuple[Standardiser, Array]]
    """For each table, what prepares its rows, and its axes."""
    _y_columns: list[Any]
    _dtype: DType

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        scale_x: bool | str = False,
        scale_y: bool | str = False,
        n_permutations: int = 999,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale_x = scale_x
        self.scale_y = scale_y
        self.n_permutations = n_permutations
        self.random_state = random_state
        self.preprocess = preprocess

    def fit(self, X: Any, Y: Any) -> Self:
        """Learn the axes of both tables."""
        check.whole("n_permutations", self.n_permutations, at_least=0)
        table = self._training(X)[0]
        n = table.source.count_rows()
        frame = second_table(Y, table.row_labels(n))
        check_rows(n)
        first, x, x_basis = _reduce_rows(table, check.scale(self.scale_x, "scale_x"), "X")
        y_table = as_table(frame)
        second, y, y_basis = _reduce_rows(y_table, check.scale(self.scale_y, "scale_y"), "Y")
        size = float(np.linalg.norm(x) * np.linalg.norm(y))
        left, values, right = paired_tables.singular_triples(x.T @ y, size)
        if not len(values):
            raise DataError("No column of X covaries with any of Y, so there are no axes.")
        k = kept_count(self.n_components, values**2)
        dtype = result_type(table.source.dtype)
        x_axes = left.T[:k] if x_basis is None else left.T[:k] @ x_basis.T
        y_axes = right[:k] if y_basis is None else right[:k] @ y_basis.T
        signs = paired_tables.signs_of(x_axes, dtype)[:, None]
        x_axes, y_axes = x_axes * signs, y_axes * signs
        rv = np.sum(values**2) / np.linalg.norm(x.T @ x) / np.linalg.norm(y.T @ y)
        state = {
            "components_": x_axes.astype(dtype),
            "y_components_": y_axes.astype(dtype),
            "eigenvalues_": (values[:k] ** 2).astype(dtype),
            "rv_": min(float(rv), 1.0),
            "n_components_": k,
            "_spectrum": values**2,
            "_sides": [(first, x_axes), (second, y_axes)],
            "_y_columns": list(frame.columns),
            "_dtype": dtype,
        }
        self._adopt(table, state)
        return self

    def transform(self, X: Any, Y: Any = None) -> Any:
        """Return the rows' scores in X; given Y, a pair of those and their scores in Y."""
        table = self._table(X)
        dtype = output_type(table, self._dtype)
        scores = self._project(0, table)[1].astype(dtype)
        if Y is None:
            return scores
        frame = second_table(Y, table.row_labels(len(scores)), self._y_columns)
        return scores, self._project(1, as_table(frame))[1].astype(dtype)

    def _project(self, side: int, table: Table) -> tuple[Array, Array]:
        """Return the centred rows of one table, and their scores."""
        standardiser, axes = self._sides[side]
        rows = standardiser(checked_cells(table, "XY"[side], copies=3))
        return rows, rows @ axes.T

    def _linear_map(self) -> LinearMap:
        standardiser, axes = self._sides[0]
        return centred_map(standardiser.centre.value, standardiser.gain, axes.T)

    def _study(self, data: Any, roles: Roles) -> Study:
        """Return the study. Text in the second table, as in the first, only colours the rows."""
        study = paired_tables.paired_study(data, roles, self._method.needs)
        assert study.y is not None
        words = [name for name, column in study.y.items() if kind_of(column) in ("text", "date")]
        if not words:
            return study
        for name in words:
            check_not_damaged_numbers(study.y[name])
        if len(words) == study.y.shape[1]:
            raise DataError("The second table has no numeric column. For categories, use RDA.")
        new = [x for x in words if x not in study.groups and kind_of(study.y[x]) == "text"]
        note = f"Not numbers, so these columns of the second table shape no axis: {listing(words)}."
        return replace(
            study,
            y=study.y.drop(columns=words),
            extra_y=None if study.extra_y is None else study.extra_y.drop(columns=words),
            groups=pd.concat([study.groups, study.y[new].astype("category")], axis=1),
        ).noted(note)

    def _describe(self, study: Study) -> Description:
        k, masses, index = self.n_components_, study.masses, study.index
        shares, covariances = self._spectrum / self._spectrum.sum(), np.sqrt(self._spectrum[:k])
        x, x_scores = self._project(0, study.table)
        y, y_scores = self._project(1, as_table(study.y))
        sds = np.sqrt([masses @ x_scores**2, masses @ y_scores**2])
        pairs = {"covariance": covariances, "x_sd": sds[0], "y_sd": sds[1]}
        pairs["correlation"] = correlations = covariances / sds[0] / sds[1]
        tables = {
            "eigenvalues": variance_table(self._spectrum, shares),
            "components": variance_table(self._spectrum[:k], shares[:k]),
            "score_pairs": pd.DataFrame(pairs, component_names(k)),
            **point_tables("row", index, x_scores, np.einsum("ij,ij->i", x, x), masses),
            "row_y_coordinates": by_component(y_scores, index),
        }
        for prefix, names, rows, scores, (_, axes) in (
            ("", study.table.column_labels, x, x_scores, self._sides[0]),
            ("y_", self._y_columns, y, y_scores, self._sides[1]),
        ):
            parts = {
                "column_coordinates": axes.T * covariances,
                "column_contributions": axes.T**2,
                "column_correlations": correlations_with(scores, rows, masses),
                "axes": axes.T,
            }
            tables |= {prefix + name: by_component(part, names) for name, part in parts.items()}
        if (extra := study.extra_rows) is not None:
            rows, scores = self._project(0, extra)
            tables |= point_tables(
                "supplementary_row", extra.index, scores, np.sum(rows**2, axis=1)
            )
            if study.extra_y is not None and len(complete := study.extra_y.dropna()):
                paired = by_component(self._project(1, as_table(complete))[1], complete.index)
                tables["supplementary_row_y_coordinates"] = paired.reindex(extra.index)
        first, second = scaling_word(self.scale_x), scaling_word(self.scale_y)
        prepared = f"The first table was {first}, and the second {second}"
        prepared = f"Both tables were {first}" if first == second else prepared
        methods = (
            f"The second table had {plural(y.shape[1], 'column')}. {prepared}; variances divide "
            "by n (Dolédec and Chessel 1994)."
        )
        description = Description("Co-inertia analysis", methods, tables, {"rv": self.rv_})
        description.measure = "co-inertia"
        description.notes.append(f"{prepared}.")
        likeness = f"The two tables have an RV coefficient of {self.rv_:.3f}"
        if count := self.n_permutations:
            p = rv_p_value(x, y, count, check.seed(self.random_state))
            description.statistics["p_value"] = p
            permutations = plural(count, "permutation")
            likeness += f": {against_chance(p)} (p = {p:.3g} in {permutations})"
            description.methods += f" The RV coefficient was tested with {permutations}."
        description.findings += [
            f"{likeness}.",
            f"Their scores on {self._method.axis_names.at(0)} correlate at {correlations[0]:.2f}.",
        ]
        return description


def _reduce_rows(table: Table, scale: Scale, what: str) -> tuple[Standardiser, Array, Array | None]:
    """Return the rows over √n: if they are wide, in an orthonormal basis that comes last."""
    values = checked_cells(table, what, copies=3)
    standardiser = Standardiser.of(values, scale)
    rows = standardiser(values)
    rows /= np.sqrt(len(rows))
    paired_tables.inertia_of(rows, what)
    if rows.shape[1] <= len(rows):
        return standardiser, rows, None
    basis, triangle = np.linalg.qr(rows.T)
    return standardiser, triangle.T, basis
