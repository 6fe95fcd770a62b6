"""Partial least squares regression."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.finite import CellError, check_finite
from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.fitted.projection import project
from karhunen._linalg.routes.plan import check_size
from karhunen._linalg.summaries.moments import merge
from karhunen._models.base import parameters as check
from karhunen._models.base.cells import check_rows, output_type, real
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import Command
from karhunen._models.base.protocol import clone
from karhunen._models.linear import latent_vectors
from karhunen._models.linear.calibrated_range import CalibratedRange
from karhunen._models.linear.folds import Folds, chosen_count, held_out_squares
from karhunen._models.linear.latent_vectors import Vectors, from_moments, from_rows
from karhunen._models.linear.regression import PRINTED, Learnt, Regression
from karhunen._models.pca.estimator import PCA
from karhunen._models.pca.held import Held
from karhunen._models.pca.options import options_of
from karhunen._results.axis_names import AxisNames
from karhunen._results.captions import Caption
from karhunen._results.clouds import by_component, cloud, variance_table
from karhunen._results.description import Description
from karhunen._results.scaling import and_scaled, scaling_note
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, DType, reciprocal, result_type
from karhunen._sources.device import on_host
from karhunen._sources.memory import fits
from karhunen._stored import stored
from karhunen._tables.names import listing, percent, plural
from karhunen._tables.preprocessing.recipe import for_fold, learns_from
from karhunen._tables.table import Table

_MOST_TRIED = 50
_WIDEST_MATRIX = 3000
_PASS = 40
"""A pass over the rows costs as much as so many columns of the p x p matrix."""


@stored("PLS")
class PLS(Regression, Transformer):
    """Regress one or more responses on the components that covary most with them.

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
    n_components_ : int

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
            flags=["n_components", "scale", "cv"],
            defaults={"scale": True},
            prints=PRINTED,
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
            )
        },
    )

    vip_: Array
    components_: Array
    loadings_: Array
    explained_variance_ratio_: Array
    _y_shares: Array
    _spread: Array
    _imputer: PCA | None
    _dtype: DType

    def _learn(self, table: Table, Y: Array, weights: Array, folds: Folds | None) -> Learnt:
        pca = PCA(None if folds else self.n_components, scale=self.scale, missing=self.missing)
        options, (n, p) = options_of(pca, table), (len(Y), table.source.n_columns)
        if options.settings.n_components == "mle":
            raise check.invalid("n_components", "mle", 'a number, a share, "cv" or None')
        check_rows(weights.sum())
        check_size(n, p, options.settings)
        imputer, completed = None, table
        try:
            found, errors = _fitted(table, table, None, Y, weights, folds, options.settings)
        except CellError as error:
            if not (options.allows_blanks and np.isnan(error.value)):
                with table.naming_cells():
                    table.source.reduce(check_finite, lambda *_: None)
                raise
            imputer = pca.set_params(n_components=None).fit(table, sample_weight=weights)
            completed = Held(imputer).completed(table)
            found, errors = _fitted(completed, table, imputer, Y, weights, folds, options.settings)
        if options.allows_blanks and imputer is None:  # New rows may have blanks all the same.
            imputer = pca.set_params(n_components=min(_MOST_TRIED, n - 1, p) // 2 or 1)
            imputer.fit(table, sample_weight=weights)
        deviations = np.sqrt(found.squares / (weights.sum() - 1))
        explained = found.squares * np.sum(found.slopes**2, axis=1)
        own = {
            "vip_": np.sqrt(p * explained @ found.weights**2 / (explained.sum() or 1)),
            "components_": found.weights,
            "loadings_": found.loadings.T * deviations,
            "explained_variance_ratio_": found.x_shares,
            "_y_shares": explained / (found.y_total or 1),
            "_spread": np.sqrt(np.sum((found.loadings.T * deviations) ** 2, axis=1))
            * reciprocal(found.gain),
            "_imputer": imputer,
            "_dtype": result_type(table.source.dtype),
        }
        space = CalibratedRange(
            found.centre, found.gain, found.rotations, found.loadings, deviations
        )
        return Learnt(space.around(completed, weights), found.slopes, found.level, errors, own)

    def transform(self, X: Any) -> Any:
        """Return the scores of rows."""
        table = self._table(X)
        return table.in_kind(self._projected(table))

    def _projected(self, table: Table) -> Any:
        space = self._range
        assert space is not None
        fill = None if self._imputer is None else Held(self._imputer).filler.completed
        weights, dtype = (space.rotations * space.gain).T, output_type(real(table), self._dtype)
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
            **cloud("row", study.index, scores, None, study.masses),
        }
        if (extra := study.extra_rows) is not None:
            tables |= cloud("supplementary_row", extra.index, self._scores(extra), None, None)
        found = Description(
            title="Partial least squares regression",
            methods=f"Predictors were centred{and_scaled(self.scale)}, and the components found by "
            "the kernel algorithm (Dayal and MacGregor 1997).",
            tables=tables,
            notes=[scaling_note(self.scale, "predictor")],
            held=f"{plural(len(shares), 'component holds', 'components hold')} "
            f"{percent(shares.sum())} of the predictors' variance.",
            ddof=None if self.scale else 1,
        )
        if len(leading := importance["vip"][importance["vip"] > 1].sort_values()[::-1].index):
            found.closing.append(f"The most important predictors are {listing(leading)}.")
        if study.blank is not None:
            cells = plural(int(study.blank.sum()), "missing cell was", "missing cells were")
            found.notes.append(sentence := f"{cells} estimated beforehand, by iterative PCA.")
            found.methods += f" {sentence}"
        found.n_axes = min(study.n_rows - 1, study.table.source.n_columns)
        return found


def _fitted(
    table: Table,
    given: Table,
    imputer: PCA | None,
    Y: Array,
    weights: Array,
    folds: Folds | None,
    settings: Settings,
) -> tuple[Vectors, Array | None]:
    """`table` is the `given` one with any blanks estimated by the `imputer`."""
    (n, m), source, errors, both = Y.shape, table.source, None, None
    p, labels = source.n_columns, folds.labels(n) if folds else None
    count = min(n - 1, p) if settings.count is None else settings.count
    count = min(count, folds.most_components, _MOST_TRIED) if folds else count
    parts = len(folds.splits) if folds else 1
    is_worth_it = p < _PASS * count * parts or source.storage in ("file", "cluster")
    by_matrix = is_worth_it and p < min(n, _WIDEST_MATRIX) and source.storage != "sparse"
    by_matrix = by_matrix and fits(32 * (parts + 1) * (p + m) ** 2) and 2 * parts < n
    if folds:
        is_refitted = learns_from(given) or table is not given
        if by_matrix and labels is not None and not is_refitted:
            held = latent_vectors.moments_by_fold(source, Y, weights, labels)
            each = [held[fold] for fold in range(parts)]
            squares = [
                latent_vectors.squares_left(from_moments(others, p, count, settings), own)
                for others, own in zip(latent_vectors.others_of(each), each, strict=True)
            ]
            both = reduce(merge, each)
        else:
            squares = [
                _held_out(given, imputer, Y, weights, x, count, settings) for x in folds.splits
            ]
        sizes = np.array([weights[rows].sum() for _, rows in folds.splits])
        count, errors = chosen_count(np.array(squares), sizes)
    elif by_matrix:
        both = latent_vectors.moments_by_fold(source, Y, weights, np.zeros(n, int))[0]
    found = both and from_moments(both, p, count, settings)
    if not (found and found.is_trusted):
        found = from_rows(source, Y, weights, count, settings)
    if settings.share is not None:
        found = found.first(1 + int(np.sum(np.cumsum(found.x_shares)[:-1] <= settings.share)))
    return found, errors


def _held_out(
    table: Table,
    imputer: PCA | None,
    Y: Array,
    weights: Array,
    split: tuple[Array, Array],
    count: int,
    settings: Settings,
) -> Array:
    (training, held), n = split, len(Y)
    seen = weights * np.bincount(training, minlength=n)
    table = for_fold(table, seen)
    if imputer is not None:
        table = Held(clone(imputer).fit(table, sample_weight=seen)).completed(table, always=True)
    source = table.source
    found = from_rows(source, Y, seen, min(count, source.n_columns), settings)
    centre, axes = (
        Centre(found.centre, np.zeros(len(found.centre))),
        (found.rotations * found.gain).T,
    )
    scores = on_host(project(source, centre, np.zeros(len(axes)), axes, np.dtype(float)))
    return held_out_squares(Y[held] - found.level, scores[held], found.slopes, weights[held], count)
