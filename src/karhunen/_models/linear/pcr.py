"""Principal component regression."""

from dataclasses import replace

import numpy as np

from karhunen._models.base.estimator import LinearMap
from karhunen._models.base.method import Command
from karhunen._models.base.protocol import clone
from karhunen._models.linear import regression
from karhunen._models.linear.regression import CalibratedRange, Calibration, Folds, Regression
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.description import Description
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.device import on_host
from karhunen._stored import stored
from karhunen._tables.preprocessing.recipe import refit_for_fold
from karhunen._tables.table import Table

_MOST_TRIED = 100


@stored("PCR")
class PCR(Regression):
    """Regress one or more responses on the leading principal components.

    Parameters
    ----------
    n_components : int, float, "cv" or None
        A number of components, or a share of the variance. "cv" chooses by cross-validation.
        It takes the least number, up to 100, within one standard error of the best. None keeps all.
    scale : bool or "pareto"
        Standardise the predictors.
    missing : None, "raise" or "impute"
        As in PCA, for blanks among the predictors.
    cv : int or splitter
        The number of folds. As many as there are rows leaves out one row at a time.
        Or any of scikit-learn's splitters.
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

    Notes
    -----
    The folds, the intervals and the checks on responses are as in `PLS`.

    Examples
    --------
    >>> import karhunen as kh
    >>> pcr = kh.PCR(2).fit([[1, 1], [1, 2], [4, 4], [5, 4]], [3, 4, 12, 14])
    >>> pcr.coef_.round(6), pcr.predict([[2, 2]]).round(6)
    (array([2., 1.]), array([6.]))
    """

    _method = Regression._method.extended(
        command=Command(
            "pcr",
            question="Can the main components predict a number?",
            flags=["n_components", "scale", "cv"],
            defaults={"scale": True},
            prints=regression.PRINTED,
            reads="calibration",
        ),
    )

    pca_: PCA

    def _learn(self, table: Table, Y: Array, weights: Array, folds: Folds | None) -> Calibration:
        pca = PCA(self.n_components, scale=self.scale, missing=self.missing)
        errors = None
        if folds:
            pca.n_components, errors = _cross_validate(pca, table, Y, weights, folds)
        _, slopes, level = _regress(pca, table, Y, weights)
        held = Held(pca)
        centre, deviations = held.centre.value, held.score_deviations
        space = CalibratedRange(centre, held.gain, held.axes, held.axes, deviations)
        space = space.around(held.completed(table), weights)
        return Calibration(space, slopes, level, errors, {"pca_": pca})

    def _scores(self, table: Table) -> Array:
        return on_host(Held(self.pca_).scores(table))

    def _linear_map(self) -> LinearMap:
        coefficients = np.atleast_2d(self.coef_).T.astype(float)
        return coefficients, np.atleast_1d(self.intercept_).astype(float)

    def _describe_components(self, study: Study) -> Description:
        description = Held(self.pca_).describe(study, looks_again=True)
        return replace(description, title="Principal component regression")


def _cross_validate(
    pca: PCA, table: Table, Y: Array, weights: Array, folds: Folds
) -> tuple[int, regression.HeldOutErrors]:
    """Return the count chosen, and the errors of every count, from one PCA a fold."""
    count = min(folds.most_components, table.source.n_columns, _MOST_TRIED)
    pca, squares = clone(pca), []
    for training, held in folds.splits:
        seen = weights * np.bincount(training, minlength=len(Y))
        rows = refit_for_fold(table, seen)
        pca.n_components = min(count, rows.source.n_columns)
        scores, slopes, level = _regress(pca, rows, Y, seen)
        squares.append(regression.held_out_squares(Y - level, scores, slopes, weights, held, count))
    return folds.choose_count(np.array(squares), weights)


def _regress(pca: PCA, table: Table, Y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Fit the PCA. Return every row's scores, the slopes on them, and the mean response."""
    pca.fit(table, sample_weight=None if (weights == 1).all() else weights)
    scores = on_host(Held(pca).scores(table)).astype(float) * ~Held(pca).decomposition.is_null
    level = weights @ Y / weights.sum()
    # Scores are uncorrelated, so each slope stands alone. A second sweep removes their rounding.
    weighted = scores.T * weights
    slopes = np.zeros((scores.shape[1], Y.shape[1]))
    inverse = reciprocal(np.einsum("ji,ij->j", weighted, scores))[:, None]
    for _ in range(2):
        slopes += weighted @ (Y - level - scores @ slopes) * inverse
    return scores, slopes, level
