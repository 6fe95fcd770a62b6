"""Partial least squares regression."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.eigenproblem import Settings, divisors
from karhunen._linalg.basics.finite import CellError, check_finite
from karhunen._linalg.fitted.projection import project
from karhunen._linalg.routes.plan import check_size
from karhunen._linalg.solvers.operator import build_operator
from karhunen._linalg.summaries.moments import Moments, merge
from karhunen._linalg.summaries.survey import survey
from karhunen._messages import listing, percent, plural
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_real, check_rows, output_type
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import Command
from karhunen._models.base.protocol import clone
from karhunen._models.base.response import (
    Response,
    accuracy,
    class_response,
    holds_classes,
    numeric_response,
)
from karhunen._models.linear import regression
from karhunen._models.linear.pls_classes import describe_classes
from karhunen._models.linear.regression import CalibratedRange, Calibration, Folds, Regression
from karhunen._models.pca.fitting import options_of
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.captions import AxisNames, Caption
from karhunen._results.description import (
    Description,
    and_scaled,
    point_tables,
    scaling_note,
    variance_table,
)
from karhunen._roles.ordered_columns import column_positions, leading_names
from karhunen._roles.preparation import answered_study
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, Centre, DType, reciprocal, result_type
from karhunen._sources.device import on_host
from karhunen._sources.mapped import number_rows, row_numbers
from karhunen._sources.memory import fits
from karhunen._sources.source import UNSPLIT, Block, DenseSource, Source
from karhunen._sources.sparse import in_memory
from karhunen._sources.threads import blas_for, runs
from karhunen._stored import stored
from karhunen._tables.names import by_component
from karhunen._tables.preprocessing.recipe import learns_from, refit_for_fold
from karhunen._tables.table import Table

_MOST_TRIED = 50
_ROWS_FOR_A_COLUMN = 5
_WIDEST_MATRIX = 3000
_PASS = 40
"""A pass over the rows costs as much as so many columns of the p x p matrix."""
_DOUBLE = np.dtype(np.float64)
_CHUNK_CELLS = 2**21
_EXHAUSTED = 1e-13
_TRUSTED = 1e-9
"""Of the whole variance: a weaker score is lost in the rounding of the p x p matrix."""


@stored("PLS")
class PLS(Regression, Transformer):
    """Regress one or more responses on the components that covary most with them.

    A response of words or categories makes it a classifier, PLS-DA.

    Parameters
    ----------
    n_components : int, float, "cv" or None
        A number of components, or a share of the variance. "cv" chooses by cross-validation.
        It takes the least number, up to 50, within one standard error of the best. None keeps all.
    scale : bool or "pareto"
        Standardise the predictors.
        As in R's pls, the responses are only centred.
    missing : None, "raise" or "impute"
        "impute" estimates blanks among the predictors beforehand, by a PCA.
    cv : int or splitter
        As in `PCR`.
    random_state : int, generator or None
        Seeds the shuffling into folds.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    coef_ : array of shape (p,) or (responses, p)
        In the data's units.
    intercept_ : float or array of shape (responses,)
    vip_ : array of shape (p,)
        Each predictor's importance in the projection. Their squares average one.
    cv_errors_ : array
        With "cv": the root mean squared error with 0, 1, 2, ... components.
    components_ : array of shape (k, p)
        The weights, as unit rows.
    loadings_ : array of shape (p, k)
        Each predictor's covariance with the standardised scores. With scale=True, correlations.
    explained_variance_ratio_ : array of shape (k,)
        Each component's share of the predictors' variance.
    classes_ : array
        For a response of classes, in sorted order. Each has a row of `coef_`.
    n_components_ : int

    Notes
    -----
    Each fold of the cross-validation has its own centring, scaling and steps. `PLS` needs only
    cross-products, so the rows may be sparse, a Dask array or a scan.

    The intervals that `apply` writes are those of least squares, with the held-out error for their
    deviation, so they widen with T². With a given count, `fit` does not cross-validate, and `PLS`
    then has intervals only with five rows for each column. An analysis or a command always has
    them. Rows that are not in memory are judged as extrapolated along the components alone.

    An analysis names any response that is far from its prediction. It leaves out a wild one only if
    a model of the other rows explains half their variance.

    PLS-DA regresses an indicator of each class, and `predict` gives the class of the largest. As in
    mixOmics, `scale=True` standardises the indicators too. `p_value` compares the held-out Q² with
    that of 199 shuffles of the classes, each of which takes its own best count up to ten.
    Replicates that share a class are shuffled as one. There is no test with weights, or for more
    than about ten million cells.

    Examples
    --------
    >>> import karhunen as kh
    >>> pls = kh.PLS(2).fit([[1, 1], [1, 2], [4, 4], [5, 4]], [3, 4, 12, 14])
    >>> pls.coef_.round(6), pls.predict([[2, 2]]).round(6)
    (array([2., 1.]), array([6.]))
    """

    _method = Regression._method.extended(
        command=Command(
            "pls",
            question="Can these columns predict a number or a class?",
            is_common=True,
            flags=["n_components", "scale", "cv"],
            defaults={"scale": True},
            prints=regression.PRINTED
            | {
                "confusion": "Classes (down) and held-out predictions (across)",
                "new_row_classes": "Classes of the other rows",
            },
            reads="calibration",
        ),
        axis_names=AxisNames("LV"),
        is_nested=True,
        captions={
            "column_importance": Caption(
                "Importance of the predictors",
                "Variable importance in projection (VIP). Those above 1 matter more than most.",
                keep="largest",
                is_main=True,
            ),
            "class_responses": Caption(
                "Predicted indicators",
                "Near 1 for a row's class, and near 0 for the others. They are no probabilities.",
                "aligned",
                keep="first",
                has_users_columns=True,
            ),
        },
    )

    vip_: Array
    classes_: Array
    components_: Array
    loadings_: Array
    explained_variance_ratio_: Array
    _y_shares: Array
    _spread: Array
    _imputer: PCA | None
    _dtype: DType

    def _learn(self, table: Table, Y: Array, weights: Array, folds: Folds | None) -> Calibration:
        pca = PCA(None if folds else self.n_components, scale=self.scale, missing=self.missing)
        options = options_of(pca, table)
        settings = options.settings
        n, p = len(Y), table.source.n_columns
        if settings.n_components == "mle":
            raise check.invalid("n_components", "mle", 'a number, a share, "cv" or None')
        check_rows(weights.sum())
        check_size(n, p, settings)
        imputer, completed = None, table
        try:
            fit, errors = _fit_components(table, table, None, Y, weights, folds, settings)
        except CellError as error:
            if not (options.allows_blanks and np.isnan(error.value)):
                with table.naming_cells():
                    table.source.reduce(check_finite, lambda *_: None)
                raise
            imputer = pca.set_params(n_components=None).fit(table, sample_weight=weights)
            completed = Held(imputer).completed(table)
            fit, errors = _fit_components(completed, table, imputer, Y, weights, folds, settings)
        if options.allows_blanks and imputer is None:  # New rows may have blanks all the same.
            imputer = pca.set_params(n_components=min(_MOST_TRIED, n - 1, p) // 2 or 1)
            imputer.fit(table, sample_weight=weights)
        deviations = np.sqrt(fit.squares / (weights.sum() - 1))
        explained = fit.squares * np.sum(fit.slopes**2, axis=1)
        loadings = fit.loadings.T * deviations
        attributes = {
            "vip_": np.sqrt(p * explained @ fit.weights**2 / (explained.sum() or 1)),
            "components_": fit.weights,
            "loadings_": loadings,
            "explained_variance_ratio_": fit.x_shares,
            "_y_shares": explained / (fit.y_total or 1),
            "_spread": np.sqrt(np.sum(loadings**2, axis=1)) * reciprocal(fit.gain),
            "_imputer": imputer,
            "_dtype": result_type(table.source.dtype),
        }
        space = CalibratedRange(fit.centre, fit.gain, fit.rotations, fit.loadings, deviations)
        space = space.around(completed, weights)
        return Calibration(space, fit.slopes, fit.level, errors, attributes)

    def _response(self, y: Any, table: Table, n_rows: int) -> Response:
        return (class_response if holds_classes(y) else numeric_response)(y, table, n_rows)

    def _fitted_parameters(self, k: int, p: int, n: float) -> int | None:
        """The components follow the response, so each takes more than one."""
        return p if n >= _ROWS_FOR_A_COLUMN * p else None

    def predict(self, X: Any) -> Any:
        """Return the predicted responses or classes, with a warning for rows unlike the fit's."""
        predicted = super().predict(X)
        return self.classes_[predicted.argmax(axis=1)] if hasattr(self, "classes_") else predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R²; or, for classes, the share of the rows that are put in the right one."""
        if not hasattr(self, "classes_"):
            return super().score(X, y, sample_weight)
        return accuracy(self.predict, self._table(X), y, sample_weight)

    def _apply(self, X: Any) -> pd.DataFrame:
        table = super()._apply(X)
        if hasattr(self, "classes_"):
            best = table.iloc[:, : len(self.classes_)].to_numpy().argmax(axis=1)
            table.insert(0, "predicted", self.classes_[best], allow_duplicates=True)
        return table

    def _study(self, data: Any, roles: Roles) -> Study:
        study = super()._study(data, roles)
        if not holds_classes(study.y):
            return study
        return answered_study(data, roles, replace(self._method.needs, response="labels"))

    def _describe(self, study: Study) -> Description:
        if hasattr(self, "classes_"):
            return describe_classes(self, study)
        return super()._describe(study)

    def _rows_for_fold(self, study: Study, seen: Array) -> Table:
        """Return all the rows, with their steps and blanks settled by those that have weight."""
        return _refitted(study.table, None if study.blank is None else self._imputer, seen)

    def transform(self, X: Any) -> Any:
        """Return the scores of rows."""
        table = self._table(X)
        return table.in_kind(self._projected(table))

    def _projected(self, table: Table) -> Any:
        space = self._range
        assert space is not None
        fill = None if self._imputer is None else Held(self._imputer).filler.completed
        weights = (space.rotations * space.gain).T
        dtype = output_type(check_real(table), self._dtype)
        centre = Centre(space.centre, np.zeros(len(space.centre)))
        with table.naming_cells():
            return project(table.source, centre, self._spread, weights, dtype, fill)

    def _scores(self, table: Table) -> Array:
        return on_host(self._projected(table))

    def _linear_map(self) -> LinearMap:
        assert self._range is not None
        return centred_map(self._range.centre, self._range.gain, self._range.rotations.T)

    def _describe_components(self, study: Study) -> Description:
        names, scores = study.table.column_labels, self._scores(study.table)
        shares = self.explained_variance_ratio_
        variances = variance_table(np.sum(self.loadings_**2, axis=0), shares)
        importance = pd.DataFrame({"vip": self.vip_}, names)
        tables = {
            "eigenvalues": variances.assign(response_share=np.cumsum(self._y_shares)),
            "components": variances,
            "column_coordinates": by_component(self.loadings_, names),
            "column_importance": importance,
            "axes": by_component(self.components_.T, names),
            **point_tables("row", study.index, scores, None, study.masses),
        }
        if (extra := study.extra_rows) is not None:
            tables |= point_tables("supplementary_row", extra.index, self._scores(extra))
        description = Description(
            title="Partial least squares regression",
            methods=f"Predictors were centred{and_scaled(self.scale)}, and the components found by "
            "the kernel algorithm (Dayal and MacGregor 1997).",
            tables=tables,
            notes=[scaling_note(self.scale, "predictor")],
            held=f"{plural(len(shares), 'component holds', 'components hold')} "
            f"{percent(shares.sum())} of the predictors' variance.",
            ddof=None if self.scale else 1,
            n_axes=min(study.n_rows - 1, study.table.source.n_columns),
        )
        if len(excess := importance["vip"][importance["vip"] > 1] ** 2 - 1):
            places = column_positions(study.table)
            leading = leading_names(excess, None if places is None else pd.Series(places, names))
            what = "predictors" if places is None else "bands"
            what = f"{what} are" if len(leading) > 1 else f"{what[:-1]} is"
            description.closing.append(f"The most important {what} {listing(leading)}.")
        if study.blank is not None:
            cells = plural(int(study.blank.sum()), "missing cell was", "missing cells were")
            description.notes.append(sentence := f"{cells} estimated beforehand, by iterative PCA.")
            description.methods += f" {sentence}"
        return description


@dataclass(frozen=True)
class _Components:
    """PLS components of z = (row - centre) gain, with a row of each matrix for each."""

    centre: Array
    gain: Array
    level: Array
    weights: Array
    rotations: Array
    """The scores are z rotationsᵀ."""
    loadings: Array
    slopes: Array
    squares: Array
    """Each score's sum of squares; zero where the data has no further component."""
    total: float
    """The sum of squares of z."""
    y_total: float

    @property
    def x_shares(self) -> Array:
        return np.asarray(self.squares * np.sum(self.loadings**2, axis=1) / (self.total or 1))

    @property
    def is_trusted(self) -> bool:
        least = _TRUSTED * self.total * np.sum(self.rotations**2, axis=1)
        return bool(np.all((self.squares > least) | (self.squares == 0)))


def _fit_components(
    table: Table,
    raw: Table,
    imputer: PCA | None,
    Y: Array,
    weights: Array,
    folds: Folds | None,
    settings: Settings,
) -> tuple[_Components, regression.HeldOutErrors | None]:
    """Return the components and, if folds chose their number, the held-out errors.

    `table` is the `raw` one with any blanks estimated by the `imputer`.
    """
    n, m = Y.shape
    source, p = table.source, table.source.n_columns
    count = min(n - 1, p) if settings.count is None else settings.count
    count = min(count, folds.most_components, _MOST_TRIED) if folds else count
    parts = len(folds.splits) if folds else 1
    is_worth_it = p < _PASS * count * parts or source.storage in ("file", "cluster")
    by_matrix = is_worth_it and p < min(n, _WIDEST_MATRIX) and source.storage != "sparse"
    by_matrix = by_matrix and fits(32 * (parts + 1) * (p + m) ** 2) and 2 * parts < n
    errors, both = None, None
    if folds:
        labels = folds.labels(n)
        is_refitted = learns_from(raw) or table is not raw
        if by_matrix and labels is not None and not is_refitted:
            held = _moments_by_fold(source, Y, weights, labels)
            each = [held[fold] for fold in range(parts)]
            fits_without = (_from_moments(rest, p, count, settings) for rest in _others_of(each))
            squares = list(map(_squares_left, fits_without, each))
            both = reduce(merge, each)
        else:
            refit = partial(_refitted_squares, raw, imputer, Y, weights, count, settings)
            squares = [refit(split) for split in folds.splits]
        count, errors = folds.choose_count(np.array(squares), weights)
    elif by_matrix:
        both = _moments_by_fold(source, Y, weights, np.zeros(n, int))[0]
    fit = both and _from_moments(both, p, count, settings)
    if not (fit and fit.is_trusted):
        fit = _from_rows(source, Y, weights, count, settings)
    if settings.share is not None:
        count = 1 + int(np.sum(np.cumsum(fit.x_shares)[:-1] <= settings.share))
        names = ("weights", "rotations", "loadings", "slopes", "squares")
        fit = replace(fit, **{name: getattr(fit, name)[:count] for name in names})
    return fit, errors


def _refitted_squares(
    table: Table,
    imputer: PCA | None,
    Y: Array,
    weights: Array,
    count: int,
    settings: Settings,
    split: tuple[Array, Array],
) -> Array:
    """Return the sums of squares that a fit, steps and all, leaves of one fold's responses."""
    training, held = split
    seen = weights * np.bincount(training, minlength=len(Y))
    source = _refitted(table, imputer, seen).source
    fit = _from_rows(source, Y, seen, min(count, source.n_columns), settings)
    centre = Centre(fit.centre, np.zeros(len(fit.centre)))
    axes = (fit.rotations * fit.gain).T
    scores = on_host(project(source, centre, np.zeros(len(axes)), axes, np.dtype(float)))
    return regression.held_out_squares(Y - fit.level, scores, fit.slopes, weights, held, count)


def _refitted(table: Table, imputer: PCA | None, seen: Array) -> Table:
    table = refit_for_fold(table, seen)
    if imputer is None:
        return table
    return Held(clone(imputer).fit(table, sample_weight=seen)).completed(table, always=True)


def _kernel_pls(
    times: Callable[[Array], Array], cross: Array, count: int, total: float
) -> tuple[Array, Array, Array, Array, Array]:
    """Return weights, rotations, loadings, slopes and squares, from XᵀY and products with XᵀX.

    It is Dayal and MacGregor's (1997) kernel algorithm, which deflates only XᵀY.
    """
    p, m = cross.shape
    size = np.linalg.norm(cross)
    cross = cross.copy()
    weights, rotations, loadings = np.zeros((3, count, p))
    slopes, squares = np.zeros((count, m)), np.zeros(count)
    for k in range(count):
        if np.linalg.norm(cross) <= _EXHAUSTED * size:
            break
        weight = cross[:, 0] if m == 1 else np.linalg.svd(cross, full_matrices=False)[0][:, 0]
        weight = rotation = weight / np.linalg.norm(weight)
        for _ in range(2):  # The second sweep removes the rounding of the first.
            rotation = rotation - (loadings[:k] @ rotation) @ rotations[:k]
        image = times(rotation)
        if (square := rotation @ image) <= _EXHAUSTED**2 * total * (rotation @ rotation):
            break
        weights[k], rotations[k], loadings[k], squares[k] = weight, rotation, image / square, square
        slopes[k] = rotation @ cross / square
        cross -= np.outer(image, slopes[k])
    signs = np.where(squares > 0, leading_phases(weights, 1e-8), 1)[:, None] if count else 1
    return weights * signs, rotations * signs, loadings * signs, slopes * signs, squares


def _gain(moments: Moments, settings: Settings) -> Array:
    spread = moments.true_norms / np.sqrt(moments.weight - 1)
    return np.asarray((spread > 0) / divisors(spread, settings.scale))


def _from_moments(both: Moments, p: int, count: int, settings: Settings) -> _Components:
    """Fit from the moments of the p predictors and the responses side by side."""
    gain, mean = _gain(both, settings)[:p], both.centre.value
    factors = np.r_[gain, np.ones(len(mean) - p)] * both.unit
    scatter = both.scatter * factors * factors[:, None]
    gram, squares = np.ascontiguousarray(scatter[:p, :p]), scatter.diagonal()
    total = float(squares[:p].sum())
    with blas_for(gram.size):
        vectors = _kernel_pls(gram.__matmul__, scatter[:p, p:], count, total)
    return _Components(mean[:p], gain, mean[p:], *vectors, total, float(squares[p:].sum()))


def _from_rows(
    source: Source, Y: Array, weights: Array, count: int, settings: Settings
) -> _Components:
    """Fit with one pass over the rows for each component, and no p x p matrix."""
    weighted = source if (weights == 1).all() else source.weighted(weights)
    moments = survey(weighted, _DOUBLE, center=True, diagonal=True)
    gain, level = _gain(moments, settings), weights @ Y / weights.sum()
    answers = (Y - level) * weights[:, None]
    total = float(np.sum((moments.norms * gain) ** 2))
    operator = build_operator(weighted, moments, settings, _DOUBLE)
    origin = operator.centre.origin
    cross = number_rows(source).reduce(partial(_cross_products, answers, origin), add)
    cross = (cross - np.outer(operator.centre.offset, answers.sum(axis=0))) * gain[:, None]
    back = gain * reciprocal(operator.gain)
    vectors = _kernel_pls(lambda x: operator.apply((x * back)[None])[0] * back, cross, count, total)
    y_total = float(np.sum(answers * (Y - level)))
    return _Components(moments.centre.value, gain, level, *vectors, total, y_total)


def _cross_products(answers: Array, origin: Array, block: Block) -> Array:
    responses, whole = answers[row_numbers(block)], in_memory(block)
    products = np.zeros((whole.n_columns, answers.shape[1]))
    for rows in runs(whole.n_rows, max(_CHUNK_CELLS // 16 // whole.n_columns, 16)):
        part = whole.part(rows)
        is_plain = part.device.is_host and not origin.any()
        products += (part.values if is_plain else part.dense() - origin).T @ responses[rows]
    return np.asarray(products)


def _moments_by_fold(source: Source, Y: Array, weights: Array, folds: Array) -> dict[int, Moments]:
    """Return the moments of each fold's predictors and responses side by side, from one pass."""
    summarise = partial(_block_by_fold, Y, None if (weights == 1).all() else weights, folds)
    return number_rows(source).reduce(summarise, _merge_folds, UNSPLIT)


def _block_by_fold(
    Y: Array, weights: Array | None, folds: Array, block: Block
) -> dict[int, Moments]:
    positions, values = row_numbers(block), block.dense()
    moments: dict[int, Moments] = {}
    p, labels = values.shape[1], folds[positions]
    buffer = np.empty((min(max(_CHUNK_CELLS // p, 4 * p), len(values)), p + Y.shape[1]))
    for fold in np.unique(labels).tolist():
        members = np.flatnonzero(labels == fold)
        for run in runs(len(members), len(buffer)):
            rows, cells = members[run], buffer[: run.stop - run.start]
            for few in runs(len(rows), 64):  # Gathered while in cache.
                cells[few, :p] = values[rows[few]]
            cells[:, p:] = Y[positions[rows]]
            part = Block(cells, None if weights is None else weights[positions[rows]])
            moments = _merge_folds(moments, {fold: survey(DenseSource(part), _DOUBLE, True, False)})
    return moments


def _merge_folds(a: dict[int, Moments], b: dict[int, Moments]) -> dict[int, Moments]:
    return a | {fold: merge(a[fold], each) if fold in a else each for fold, each in b.items()}


def _others_of(parts: list[Moments]) -> list[Moments]:
    """Return for each part the moments of all the rest, in few merges."""
    before = list(accumulate(parts[:-1], merge))
    after = list(accumulate(parts[:0:-1], merge))[::-1]
    return [after[0], *map(merge, before, after[1:]), before[-1]]


def _squares_left(fit: _Components, held: Moments) -> Array:
    """Return the sums of squares that 0, 1, 2, ... components leave of other rows' responses."""
    p, gap = len(fit.centre), held.centre.value - np.r_[fit.centre, fit.level]
    about = held.scatter * held.unit * held.unit[:, None] + held.weight * np.outer(gap, gap)
    rotations = fit.rotations * fit.gain
    between, with_y = rotations @ about[:p, :p] @ rotations.T, rotations @ about[:p, p:]
    earlier = np.tril(between, -1) @ fit.slopes
    steps = fit.slopes * (between.diagonal()[:, None] * fit.slopes + 2 * (earlier - with_y))
    return np.asarray(np.maximum(np.cumsum(np.r_[about.diagonal()[None, p:], steps], axis=0), 0))
