"""Principal component regression."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, check_cv

from karhunen._models.base import parameters as check
from karhunen._models.base.cells import real
from karhunen._models.base.declarations import GENERAL, Command, Figure
from karhunen._models.base.estimator import Estimator, column_state
from karhunen._models.base.protocol import MultiOutputMixin, RegressorMixin, clone
from karhunen._models.base.response import numeric_response
from karhunen._models.pca.estimator import PCA
from karhunen._models.pca.held import Held
from karhunen._results.captions import Caption
from karhunen._results.description import Description
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.device import on_host
from karhunen._sources.weights import checked_weights
from karhunen._stored import stored
from karhunen._tables.joining import check_same_order
from karhunen._tables.names import percent, plural, quoted
from karhunen._tables.preprocessing.recipe import for_fold
from karhunen._tables.study import Needs, Study
from karhunen._tables.table import Table
from karhunen.errors import DataError, ParameterError

_MOST_TRIED = 100


@stored("PCR")
class PCR(RegressorMixin, MultiOutputMixin, Estimator):
    """Regress one or more responses on the leading principal components.

    Parameters
    ----------
    n_components : int, float, "cv" or None
        A number of components, or a share of the variance. "cv" chooses by cross-validation.
        It takes the number, up to 100, with the least error. None keeps all.
    scale : bool or "pareto"
        Standardise the predictors.
    missing : None, "raise" or "impute"
        As in PCA, for blanks among the predictors.
    cv : int or splitter
        The number of folds. As many as there are rows leaves out one row at a time.
    random_state : int, generator or None
        Seeds the shuffling into folds.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    coef_ : array of shape (p,) or (responses, p)
        In the data's units.
    intercept_ : float or array of shape (responses,)
    cv_errors_ : array
        With "cv": the root mean squared error with 0, 1, 2, ... components.
    pca_ : PCA
    n_components_ : int

    Examples
    --------
    >>> import karhunen as kh
    >>> pcr = kh.PCR(2).fit([[1, 1], [1, 2], [4, 4], [5, 4]], [3, 4, 12, 14])
    >>> pcr.coef_.round(6), pcr.predict([[2, 2]]).round(6)
    (array([2., 1.]), array([6.]))
    """

    _tags = ("sparse",)
    _needs = Needs(response="numbers")
    _command = Command(
        "pcr",
        flags=["n_components", "scale", "cv"],
        defaults={"scale": True},
        prints={"coefficients": "Coefficients, in the data's units", "fit": "Fit"},
        reads="response",
    )
    _captions: ClassVar = {
        "fit": Caption(
            "Quality of fit",
            "The share of each response's variance explained, and the root mean squared error.",
            is_main=True,
            leads=True,
        ),
        "coefficients": Caption(
            "Coefficients",
            "The change in the response for one unit more of each column.",
            is_main=True,
            leads=True,
            has_users_columns=True,
        ),
        "new_row_predictions": Caption(
            "Predictions for the new rows",
            "These rows took no part in the fit.",
            is_main=True,
            leads=True,
            has_users_columns=True,
        ),
        "cross_validation": Caption(
            "Cross-validation",
            "The root mean squared error on held-out rows, by number of components.",
            has_users_columns=True,
        ),
        "observed": Caption("Observed responses", "As given.", "datum", has_users_columns=True),
        "predictions": Caption(
            "Fitted responses", "Predictions for the rows of the fit.", has_users_columns=True
        ),
    }
    _figures = (
        Figure("predictions", "Observed against predicted", ["predictions", "observed"]),
        Figure("cross_validation", "Cross-validation", ["cross_validation"]),
        *GENERAL,
    )
    pca_: PCA
    coef_: Array
    intercept_: Any
    n_components_: int
    cv_errors_: Array
    _slopes: Array
    _level: Array
    _responses: list[str]

    def __init__(
        self,
        n_components: int | float | str | None = "cv",
        *,
        scale: bool | str = False,
        missing: str | None = None,
        cv: Any = 10,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.missing = missing
        self.cv = cv
        self.random_state = random_state
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the components and the regression on them."""
        check_same_order(y, X, "y")
        table, sample_weight = self._training(X, sample_weight)
        n = real(table).source.count_rows()
        response = numeric_response(y, table, n)
        weights = np.ones(n) if sample_weight is None else checked_weights(sample_weight, n)
        pca, learnt = PCA(self.n_components, scale=self.scale, missing=self.missing), {}
        if isinstance(self.n_components, str) and self.n_components == "cv":
            errors = self._cross_validate(pca, table, response.values, weights)
            # Each response counts by its own spread, so that its unit does not matter.
            relative = np.sum(errors * reciprocal(errors[0]), axis=1)
            pca.n_components = int(np.argmax(relative <= relative.min() * (1 + 1e-9) + 1e-20))
            learnt["cv_errors_"] = response.shaped(np.sqrt(errors))
        _, slopes, level = _regress(pca, table, response.values, weights)
        coefficients = (Held(pca).axes * Held(pca).gain).T @ slopes
        intercept = level - Held(pca).centre.value @ coefficients
        learnt |= {
            "coef_": response.shaped(coefficients).T,
            "intercept_": response.shaped(intercept)[()],
        }
        self._adopt(column_state(table) | learnt | {"pca_": pca, "n_components_": len(slopes)})
        self._slopes, self._level = response.shaped(slopes), response.shaped(level)
        self._responses = response.names
        return self

    def _cross_validate(self, pca: PCA, table: Table, Y: Array, weights: Array) -> Array:
        """Return the mean squared error for every number of components, from one PCA a fold."""
        if len(Y) < 3:
            raise DataError(
                f"Cross-validation needs 3 rows, and the data has {plural(len(Y), 'sample')}. "
                "Give n_components as a number."
            )
        splitter = self.cv
        if check.is_whole(self.cv):
            folds = min(check.whole("cv", self.cv, 2), len(Y))
            splitter = KFold(folds, shuffle=True, random_state=check.seed(self.random_state))
        try:
            splits = list(check_cv(splitter).split(Y, Y))
        except ValueError as error:
            raise ParameterError(
                f"cv could not split the rows: {error} Give a number of folds or, for groups, "
                "the folds themselves: cv=list(splitter.split(X, y, groups))."
            ) from None
        smallest = min(len(training) for training, _ in splits)
        count = min(smallest - 1, table.source.n_columns, _MOST_TRIED)
        pca, total = clone(pca).set_params(n_components=count), 0.0
        errors = np.zeros((count + 1, Y.shape[1]))
        for training, held in splits:
            seen = weights * np.bincount(training, minlength=len(Y))
            scores, slopes, level = _regress(pca, for_fold(table, seen), Y, seen)
            residuals, total = Y[held] - level, total + weights[held].sum()
            for k in range(count + 1):
                errors[k] += weights[held] @ residuals**2
                if k < count:
                    residuals -= np.outer(scores[held, k], slopes[k])
        return errors / total

    def predict(self, X: Any) -> Any:
        """Return the predicted responses."""
        table = self._table(X)
        scores = on_host(Held(self.pca_).scores(table))
        return (scores @ self._slopes + self._level).astype(scores.dtype, copy=False)

    def _apply(self, X: Any) -> pd.DataFrame:
        table = self._table(X)
        predicted = self.predict(table)
        return pd.DataFrame(predicted, table.row_labels(len(predicted)), self._responses)

    def _describe(self, study: Study) -> Description:
        names, observed = (
            self._responses,
            numeric_response(study.y, study.table, study.n_rows).values,
        )
        found = Held(self.pca_).describe(study)
        found.title = "Principal component regression"
        predicted = self._apply(study.table)
        errors = study.masses @ (observed - predicted.to_numpy()) ** 2
        r2 = 1 - errors * reciprocal(study.masses @ (observed - study.masses @ observed) ** 2)
        quality = pd.DataFrame({"r2": r2, "rmse": np.sqrt(errors)}, names)
        coefficients = np.c_[np.atleast_1d(self.intercept_), np.atleast_2d(self.coef_)].T
        found.tables |= {
            "coefficients": pd.DataFrame(
                coefficients, ["(intercept)", *study.table.column_labels], names
            ),
            "fit": quality,
            "observed": pd.DataFrame(observed, study.index, names),
            "predictions": predicted,
        }
        if study.extra_rows is not None:
            found.tables["new_row_predictions"] = self._apply(study.extra_rows)
        if hasattr(self, "cv_errors_"):
            curve = pd.DataFrame(self.cv_errors_, columns=names).rename_axis("components")
            found.tables["cross_validation"], quality["cv_rmse"] = (
                curve,
                curve.loc[self.n_components_],
            )
            found.notes.append(f"Cross-validation chose {plural(self.n_components_, 'component')}.")
            found.methods += " The number of components minimised the cross-validated error."
        tested = "held-out" if "cv_rmse" in quality else "these"
        found.findings += [
            f"The regression explains {percent(row['r2'])} of the variance of {quoted(name)}, "
            f"with a typical error of {row.iloc[-1]:.4g} on {tested} rows."
            for name, row in quality.head(5).iterrows()
        ]
        return found


def _regress(pca: PCA, table: Table, Y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Fit the PCA. Return every row's scores, the slopes on them, and the mean response."""
    pca.fit(table, sample_weight=None if (weights == 1).all() else weights)
    scores = on_host(Held(pca).scores(table)).astype(float) * ~Held(pca).decomposition.is_null
    level = weights @ Y / weights.sum()
    # Scores are uncorrelated, so each slope stands alone. A second sweep removes their rounding.
    weighted, slopes = scores.T * weights, np.zeros((scores.shape[1], Y.shape[1]))
    inverse = reciprocal(np.einsum("ji,ij->j", weighted, scores))[:, None]
    for _ in range(2):
        slopes += weighted @ (Y - level - scores @ slopes) * inverse
    return scores, slopes, level
