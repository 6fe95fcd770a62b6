"""Principal coordinates analysis (Gower 1966), of rows or of a table of their distances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.spatial import distance

from karhunen._messages import Caution, Detail, Option, listing, parameter, percent, plural
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_rows, checked_cells, output_type
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import GENERAL, ROW_MAP, Command, Figure, Flag, Method
from karhunen._models.base.parameters import wanted_components
from karhunen._models.nonlinear.kernel.feature_axes import KernelAxes, exact_axes
from karhunen._models.nonlinear.kernel.kernel_functions import Kernel
from karhunen._models.nonlinear.scaled_rows import DOUBLE
from karhunen._results.captions import AxisNames
from karhunen._results.description import Description, point_tables, variance_table
from karhunen._results.supplementary_columns import correlations_with
from karhunen._roles.guesses import label_column
from karhunen._roles.matrices import mirror_distances
from karhunen._roles.preparation import prepare_study
from karhunen._roles.study import Needs, Roles, Study
from karhunen._sources.arrays import Array, DType, Matrix, reciprocal, result_type
from karhunen._sources.memory import reserve
from karhunen._sources.threads import in_parallel, runs
from karhunen._statistics.partial_test import Geometry
from karhunen._stored import stored
from karhunen._tables.attached import with_notes
from karhunen._tables.categories import level_text
from karhunen._tables.conditions import Conditions, cross_products, least_squares_inverse
from karhunen._tables.names import by_component, select_columns
from karhunen._tables.preprocessing.recipe import Preprocessed
from karhunen._tables.table import Table, as_frame
from karhunen.errors import DataError, ParameterError

_WHOLE_SPECTRUM = 6000
_USUAL_AXES = 5
_BAND = 256
_ROUNDING = 1e-6
_DEPENDENT = 1e-7
"""Below this share of the largest singular value, a direction is a dependence among columns."""
_METRICS = {"braycurtis": "Bray-Curtis dissimilarities", "precomputed": "the given distances"}
_USUAL_METRICS = (
    "braycurtis jaccard dice euclidean cityblock canberra cosine correlation precomputed"
).split()
_ALIASES = {"bray": "braycurtis", "manhattan": "cityblock"}
_OF_AMOUNTS = ("braycurtis", "jensenshannon")
_OF_PRESENCES = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
"""SciPy defines these for true and false, and makes nonsense of counts."""


@stored("PCoA")
class PCoA(Transformer):
    """Map the rows so that their distances match any measure of how unlike they are.

    Parameters
    ----------
    n_components : int, float or None
        A number of axes, or a share of the positive eigenvalues. By default, up to five.
    metric : str or function
        One of SciPy's distances, such as jaccard; or precomputed, for a matrix of them.
        New rows are then given by their distances from the rows of the fit.
    conditions : names or None
        Columns of the table whose effects are taken out of the distances, as by vegan's Condition.
    strata : name, labels or None
        The column within whose groups the tests shuffle the rows, such as blocks.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    eigenvalues_ : array of shape (n,)
        All of them, negative ones included, as R's `cmdscale` gives them. Beyond 6,000 rows,
        those after the axes are NaN.
    explained_variance_ratio_ : array of shape (k,)
        Shares of the sum of the positive eigenvalues; beyond 6,000 rows, of all of them.
    n_components_, n_features_in_, feature_names_in_

    Notes
    -----
    A file of distances may hold one triangle. "jaccard", "dice" and SciPy's other metrics for true
    and false go by presence and absence. "mahalanobis" and "seuclidean" keep the covariance of the
    fit for new rows. `transform` places new rows by Gower's formula, so a model and its file hold
    the rows of the fit.

    The tests of supplementary columns, here and in `PCA`, shuffle from a fixed seed. A marginal
    test shuffles the residuals of the other groupings (Freedman and Lane 1983). Large tables get
    199 shuffles. The F distribution serves for the largest, for weighted ones, for groups that all
    have 1,000 rows, and for arrows from 10,000 rows on; the column `permutations` says which. The
    first 20 groupings are tested, and `goes_with` names the one most tied to each. The findings are
    corrected for the number of groupings, but no table is. They credit no axis to a grouping that
    fails its marginal test beside another.

    `pairwise_tests` has the marginal test of each two groups, for groupings of up to 20, with
    Holm's `adjusted_p_value`. Beyond six groups, too many for shuffling to resolve, they go by F.

    Where each level of another column lies within one group, the tests compare the means of those
    levels, by F if they are under ten. That column must hold subjects, or be headed as `cage`,
    `plot` or `batch` are, or have eight levels that are not the combinations of two other
    groupings. A marginal test allows for no finer grouping, and for subjects only if four fifths of
    the grouping's variation is within them, as that of visits is. A number that has one value for
    each subject is tested by their count.

    Other methods have `group_tests` on their kept axes, where there are subjects or several
    groupings.

    Examples
    --------
    >>> import karhunen as kh
    >>> pcoa = kh.PCoA(2).fit([[4, 0, 1], [3, 1, 1], [0, 5, 2], [0, 2, 6]])
    >>> pcoa.eigenvalues_[:2].round(4)
    array([0.5337, 0.1089])
    """

    _method = Method(
        command=Command(
            "pcoa",
            question="Which samples are alike, by a distance of my choice?",
            is_common=True,
            main=["metric"],
            flags=[
                "n_components",
                Flag("metric", usual=_USUAL_METRICS),
                Flag("strata", reads="column"),
            ],
            prints={
                "group_tests": "PERMANOVA",
                "pairwise_tests": "Each two groups, with Holm's correction",
                "arrow_tests": "Supplementary numbers on the map",
            },
            reads="conditioned",
        ),
        takes_conditions=True,
        tags=("sparse",),
        axis_names=AxisNames("PCoA", "axis"),
        is_nested=True,
        gets_advice=False,
        figures=(
            ROW_MAP,
            Figure("arrow_map", "Supplementary numbers", ["row_coordinates", "arrow_tests"], 2),
            *GENERAL,
        ),
    )

    eigenvalues_: Array
    explained_variance_ratio_: Array
    _axes: KernelAxes
    _rows: Array
    """The rows of the fit; without columns if the distances were given."""
    _metric: Any
    _settings: dict[str, Array]
    """What a metric would otherwise learn afresh from each set of rows."""
    _dtype: DType
    _by_presence: bool = False
    _removal: "_Removal | None" = None

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        metric: Any = "braycurtis",
        conditions: Any = None,
        strata: Any = None,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.conditions = conditions
        self.strata = strata
        self.preprocess = preprocess

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = _canonical_metric(self.metric) == "precomputed"
        tags.input_tags.positive_only = _canonical_metric(self.metric) in (
            "precomputed",
            *_OF_AMOUNTS,
        )
        return tags

    def fit(self, X: Any, y: Any = None, *, conditions: Any = None, protect: Any = None) -> Self:
        """Learn the axes from rows, or from a square matrix of their distances.

        `conditions` and `protect` are as for `PCA.fit`.
        """
        if not isinstance(X, Table):
            X = self._with_conditions(
                X, self.conditions if conditions is None else conditions, protect
            )
        metric = _canonical_metric(self.metric)
        if metric == "precomputed" and self._asked_steps():
            raise ParameterError("Precomputed distances have no rows to preprocess.")
        table = self._training(X, judged=metric != "precomputed")[0]
        check_rows(n := table.source.count_rows())
        remedy = "Pass a sample, and transform the rest."
        reserve(28 * n * n, f"The distances of {n:,} rows", remedy)
        rows = _checked_rows(table, metric)
        wanted = wanted_components(self.n_components)
        by_presence = isinstance(metric, str) and metric in _OF_PRESENCES
        rows = (rows != 0) * 1.0 if by_presence else rows
        settings = _metric_settings(rows, metric)
        products = _products(table, rows, rows, metric, settings)
        size, removal = -products.min(), None
        if table.conditions is not None:
            removal = _Removal.of(table.conditions, products)
            products = removal.adjust(products, table.conditions.design)
        if not np.ptp(products) > 1e-12 * size:
            raise DataError("Every distance is zero, so there is nothing to map.")
        count = min(_USUAL_AXES if wanted is None else wanted, n)
        axes, spectrum = _solve(products, count)
        if (k := int(np.count_nonzero(axes.eigenvalues))) < count and isinstance(wanted, int):
            raise ParameterError(
                f"{parameter('n_components', wanted)} is too many: the distances of these {n:,} "
                f"samples have {plural(k, 'positive eigenvalue')} (n_features={rows.shape[1]}). "
                "Ask for fewer."
            )
        state = {
            "eigenvalues_": spectrum,
            "explained_variance_ratio_": axes.eigenvalues[:k] / axes.total,
            "n_components_": k,
            "_axes": axes,
            "_rows": np.zeros((n, 0)) if metric == "precomputed" else rows.copy(),
            "_metric": metric,
            "_settings": settings,
            "_by_presence": by_presence,
            "_removal": removal,
            "_dtype": result_type(table.source.dtype),
        }
        self._adopt(table, state)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, conditions: Any = None, protect: Any = None
    ) -> Any:
        """Learn the axes and return the coordinates of the same rows."""
        self.fit(X, y, conditions=conditions, protect=protect)
        return self._axes.reference_scores[:, : self.n_components_].astype(self._dtype)

    def transform(self, X: Any, *, conditions: Any = None) -> Any:
        """Return the coordinates of rows, by Gower's (1968) formula for adding a point."""
        table = self._table(self._table_given(X, conditions))
        return table.in_kind(self._project(table).astype(output_type(table, self._dtype)))

    @property
    def _takes_cells(self) -> bool:
        return bool(_canonical_metric(self.metric) != "precomputed")

    def _project(self, table: Table) -> Array:
        rows, score = _checked_rows(table, self._metric, is_square=False), self._axes.scorer()
        rows = (rows != 0) * 1.0 if self._by_presence else rows
        parts = []
        for run in runs(len(rows), max(2**22 // len(self._rows), 1)):
            products = _products(
                table, rows[run], self._rows, self._metric, self._settings, run.start
            )
            if self._removal:
                products = self._removal.adjust(products, table.conditions.design[run])
            parts.append(score(products))
        return np.concatenate(parts)[:, : self.n_components_]

    def _arranged(self, data: Any, roles: Roles) -> Any:
        return (
            _with_diagonal(data, roles) if _canonical_metric(self.metric) == "precomputed" else data
        )

    def _study(self, data: Any, roles: Roles) -> Study:
        conditions = self.conditions if roles.conditions is None else roles.conditions
        roles = replace(roles, conditions=conditions, strata=self.strata)
        if _canonical_metric(self.metric) == "precomputed":
            return _distance_study(data, roles)
        are_absences = _canonical_metric(self.metric) in (*_OF_PRESENCES, *_OF_AMOUNTS)
        needs = replace(self._method.needs, estimates_blanks=not are_absences)
        study = prepare_study(data, replace(roles, keeps_constants=True), needs)
        return study.with_blanks_as_zeros("taken as 0, an absence") if are_absences else study

    def _held_rows(self) -> int:
        return len(self._rows) * bool(self._rows.size)

    def _describe(self, study: Study) -> Description:
        k, values, table = self.n_components_, self.eigenvalues_, study.table
        rows, scores = _checked_rows(table, self._metric), self._axes.reference_scores[:, :k]
        fitted = rows if self._metric == "precomputed" else self._rows
        products = _products(table, fitted, fitted, self._metric, self._settings)
        if self._removal:
            products = self._removal.adjust(products, table.conditions.design)
        products = _double_centre(products)
        positive = values[values > _ROUNDING * values[0]]
        tables = {
            "eigenvalues": variance_table(positive, positive / self._axes.total),
            "components": variance_table(values[:k], self.explained_variance_ratio_),
            **point_tables("row", study.index, scores, None, study.masses),
        }
        if self._metric != "precomputed":
            cells = correlations_with(scores, rows, study.masses)
            correlations = by_component(cells, table.column_labels)
            tables |= {"column_coordinates": correlations, "column_correlations": correlations}
        if (extra := study.extra_rows) is not None:
            tables |= point_tables("supplementary_row", extra.index, self._project(extra))
        name = getattr(self._metric, "__name__", self._metric)
        measure = _METRICS.get(name, f"{name} distances")
        description = Description(
            title="Principal coordinates analysis",
            methods=f"It used {measure} (Gower 1966), with no correction for negative eigenvalues.",
            tables=tables,
            measure="positive eigenvalues",
            notes=[f"The rows were compared by {measure}."],
            geometry=Geometry(products, is_gram=True),
        )
        if self._metric in _OF_AMOUNTS and len(empty := study.index[~rows.any(axis=1)]):
            description.findings.append(
                Caution(
                    "An empty row is as far as can be from all that are not, which may shape the "
                    f"map. Consider leaving out {listing(empty)}."
                )
            )
        if len(negative := values[values < -_ROUNDING * values[0]][::-1]):
            numbers = range(1, len(negative) + 1)
            tables["negative_eigenvalues"] = pd.DataFrame({"eigenvalue": negative}, numbers)
            share = description.statistics["negative_share"] = -negative.sum() / self._axes.total
            outweighs = -negative[0] > values[k - 1]
            larger = ", and the largest outweighs the last axis" if outweighs else ""
            some = plural(len(negative), "eigenvalue is", "eigenvalues are")
            description.findings.append(
                (Caution if outweighs else Detail)(
                    f"No map can hold these distances exactly: {some} "
                    f"negative, amounting to {percent(share)} of the positive ones{larger}."
                )
            )
        return description


@stored("Removal")
@dataclass(frozen=True)
class _Removal:
    """The regression on conditions, in the space whose inner products the distances give.

    Without protected effects it is that of partial db-RDA (McArdle and Anderson 2001).
    """

    fitting: Array
    """It takes the rows of the fit to the effects."""
    design: Matrix
    """Of the rows of the fit."""
    effects: Array
    """Their products with the rows of the fit."""

    @classmethod
    def of(cls, conditions: Conditions, products: Array) -> Self:
        whole = conditions.whole_design(ones := np.ones(len(products)))
        fitting = least_squares_inverse(cross_products(whole, ones)) @ whole.T
        fitting = conditions.terms.centred(fitting[-conditions.design.shape[1] :])
        fitting -= fitting.mean(axis=1, keepdims=True)  # A constant has no effect.
        return cls(fitting, conditions.design, fitting @ products)

    def adjust(self, products: Array, design: Matrix) -> Array:
        """Return the products of some rows with those of the fit, both less their effects."""
        products = products - design @ self.effects
        return np.asarray(products - products @ self.fitting.T @ self.design.T)


def _canonical_metric(metric: Any) -> Any:
    return _ALIASES.get(metric.lower(), metric.lower()) if isinstance(metric, str) else metric


def _checked_rows(table: Table, metric: Any, is_square: bool = True) -> Array:
    if metric == "precomputed" and is_square and table.source.n_rows == table.source.n_columns:
        table = table.with_values(mirror_distances(table.dense()).astype(float, copy=False))
    rows = checked_cells(table, dtype=float)
    if metric in ("precomputed", *_OF_AMOUNTS) and rows.min() < 0:
        row, column = np.argwhere(rows < 0)[0].tolist()
        what = "Distances" if metric == "precomputed" else f"The cells for {metric}"
        remedy = "Correct it"
        if isinstance(table, Preprocessed):
            remedy = f"It is so after the steps {listing(map(str, table.steps))}. Leave those out"
        raise DataError(
            f"Negative values in data: row {table.row_name(row)}, column "
            f"{table.column_name(column)}. {what} cannot be negative. {remedy}, or use "
            f"another metric, such as {Option('metric', 'euclidean')}."
        )
    is_hollow = len(set(rows.shape)) == 1 and np.all(rows.diagonal() <= _ROUNDING * rows.max())
    if metric == "precomputed" and is_square and not is_hollow:
        raise DataError(
            "Precomputed distances must be a square matrix with zeros on its diagonal. For "
            "similarities, pass 1 - similarity; for SciPy's pdist, pass its squareform."
        )
    return rows


def _metric_settings(rows: Array, metric: Any) -> dict[str, Array]:
    if metric == "seuclidean":
        return {"V": np.where(np.ptp(rows, axis=0), rows.var(axis=0, ddof=1), 1)}
    if metric == "mahalanobis":
        # From the standardised rows, or a column in small units would pass for rounding.
        gain = reciprocal(rows.std(axis=0, ddof=1) * (np.ptp(rows, axis=0) > 0))
        standardised = (rows - rows.mean(axis=0)) * gain
        inverse = np.linalg.pinv(standardised, rcond=_DEPENDENT) * gain[:, None]
        return {"VI": (len(rows) - 1) * inverse @ inverse.T}
    return {}


def _products(
    table: Table,
    rows: Array,
    others: Array,
    metric: Any,
    settings: dict[str, Array],
    start: int = 0,
) -> Array:
    """Return minus half the squared distances, which serve as a kernel."""
    if metric == "precomputed":
        return np.asarray(-0.5 * rows**2)
    products = np.empty((len(rows), len(others)))
    is_symmetric = rows is others

    def fill(bands: list[slice]) -> None:
        for band in bands:
            end = band.stop if is_symmetric else len(others)
            tile = distance.cdist(rows[band], others[:end], metric, **settings)
            products[band, :end] = tile = -0.5 * tile**2
            if is_symmetric:
                products[:end, band] = tile.T

    bands = list(runs(len(rows), _BAND))
    try:
        in_parallel(fill, [bands[::2], bands[1::2]], uses_blas=False)
    except (ValueError, TypeError) as error:
        expected = f'one of SciPy\'s, or "precomputed" ({error})'
        raise check.invalid("metric", metric, expected) from None
    if is_symmetric:
        np.fill_diagonal(products, 0)
    elif metric == "russellrao":  # It alone puts a row at a distance from itself.
        is_same = distance.cdist(rows, others, "hamming") == 0
        products[is_same & (is_same.cumsum(axis=1) == 1)] = 0
    if not np.isfinite(products.sum()):
        is_empty = np.outer(~rows.any(axis=1), ~others.any(axis=1))
        products[is_empty] = 0  # Two empty rows are alike, though many formulas give 0 / 0.
    if not np.isfinite(products.sum()):
        row = int(np.argmax(np.sum(~np.isfinite(products), axis=1)))
        raise DataError(
            f"Row {table.row_name(start + row)} has no {getattr(metric, '__name__', metric)} "
            "distance from some others, as happens with an empty row. Drop it, or use "
            "another metric."
        )
    return products


def _double_centre(products: Array) -> Array:
    products -= products.mean(axis=0)
    products -= products.mean(axis=1)[:, None]
    return products


def _solve(products: Array, count: int | float) -> tuple[KernelAxes, Array]:
    """Return the axes and the whole spectrum."""
    n, kernel = len(products), Kernel("precomputed", None, 1, 0)
    spectrum, total = np.full(n, np.nan), float(np.trace(products) - products.sum() / n)
    if n <= _WHOLE_SPECTRUM:
        spectrum = linalg.eigvalsh(
            _double_centre(products.copy()).T, overwrite_a=True, check_finite=False
        )[::-1]
        total = float(spectrum[spectrum > 0].sum())
    axes = exact_axes(kernel, products, np.ones(n), count, DOUBLE, 0, total)
    positive = np.flatnonzero(axes.eigenvalues > 0)
    spectrum[positive] = axes.eigenvalues[positive]
    return axes, spectrum


def _distance_study(data: Any, roles: Roles) -> Study:
    """Return the study of distances. One triangle will do, and named columns in any order."""
    if roles.supplementary_rows or roles.columns:
        raise ParameterError("With precomputed distances, give only those to map; then use apply.")
    study = prepare_study(data, roles, Needs(cells="coordinates", takes_matrix=True))
    table, labels = study.table, study.index.map(level_text)
    if table.source.n_columns != study.n_rows:
        raise DataError(
            f"Distances must be a square matrix, and there are {study.n_rows:,} rows and "
            f"{table.source.n_columns:,} columns of numbers. Exclude any that is no distance."
        )
    order = pd.Index(table.column_labels.map(level_text)).get_indexer(labels)
    order = order if order.min() >= 0 else np.arange(len(labels))
    values = mirror_distances(table.dense()[:, order]).astype(float, copy=False)
    table = replace(table.with_values(values), columns=list(table.column_labels[order]))
    return replace(study, table=table, blank=None)


def _with_diagonal(data: Any, roles: Roles) -> pd.DataFrame:
    """Restore a triangle's diagonal, and the empty row and column that R does not print."""
    frame = as_frame(data).copy()
    others = select_columns((*roles.supplementary, *roles.exclude), list(frame.columns))
    is_number = [x.dtype.kind in "iuf" or x.isna().all() for _, x in frame.items()]
    names = [x for x in frame.columns[is_number] if x not in others][-len(frame) :]
    if len(names) < len(frame):
        return frame
    key = label_column(frame, roles.labels)
    labels = frame.index if key is None else pd.Index(frame[key])
    rows, columns = (list(map(level_text, each)) for each in (labels, names))
    if rows[:-1] == columns[1:] and rows[-1] not in columns:
        first = pd.DataFrame({} if key is None else {key: names[0]}, [names[0]])
        whole = pd.concat([first, frame.assign(**{rows[-1]: np.nan})], ignore_index=key is not None)
        frame, names = with_notes(whole, frame), [*names, rows[-1]]
        rows = columns = [columns[0], *rows]
    places = map(rows.index, columns) if set(rows) == set(columns) else range(len(names))
    for row, name in zip(places, names, strict=True):
        if pd.isna(frame[name].iloc[row]):
            cells = frame[name].to_numpy(float, copy=True, na_value=np.nan)
            cells[row] = 0
            frame[name] = cells
    return frame
