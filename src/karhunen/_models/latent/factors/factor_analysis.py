"""Exploratory factor analysis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.blanks.incomplete_moments import conditional
from karhunen._linalg.fitted.projection import project
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import mapped_rows, output_type, real
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import Command, Flag, Method
from karhunen._models.latent import latent_rows
from karhunen._models.latent.factors import correlations, words
from karhunen._models.latent.factors.factor_tables import describe
from karhunen._models.latent.factors.solution import check_parameters, fit_factors
from karhunen._results.captions import FACTORS, Caption
from karhunen._results.description import Description
from karhunen._roles.matrices import matrix_frame, matrix_notes, matrix_table
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, DType, result_type
from karhunen._sources.device import on_host
from karhunen._sources.threads import blas_for
from karhunen._stored import stored
from karhunen._tables.table import Table, labels_only
from karhunen.errors import ParameterError


@stored("FactorAnalysis")
class FactorAnalysis(Transformer):
    """Explain the correlations among the columns by a few common factors.

    Unlike PCA, it leaves each column a variance of its own. Results are on the scale of
    correlations, as in R and SPSS.

    Parameters
    ----------
    n_components : int or None
        The number of factors. By default, what parallel analysis recommends.
    method : "ml", "principal_axis" or "minres"
        Maximum likelihood, iterated principal axes, or minimum residuals.
    rotation : None, "varimax", "quartimax", "promax" or "oblimin"
        Oblimin and promax let the factors correlate.
    kaiser_normalization : bool or None
        Let every column count equally in the rotation, as SPSS does. By default, as in R.
        R normalises varimax and the varimax step of promax, and nothing else.
    correlation : "pearson" or "polychoric"
        Polychoric correlations suit ordered items with few levels, binary ones included.
        They take blanks pairwise.
    scores : "regression" or "bartlett"
        The kind of factor scores.
    missing : None, "raise", "impute", "pairwise" or "listwise"
        "impute" estimates the correlations from all the observed cells, by EM. None raises.
    n_samples : int or None
        The data is a matrix of correlations or covariances that came from so many rows.
    max_iter : int
        The most steps of the extraction.
    random_state : int, generator or None
        Seeds parallel analysis.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    loadings_, structure_ : arrays of shape (p, k)
        The pattern, and the columns' correlations with the factors.
    factor_correlation_ : array of shape (k, k)
    uniquenesses_, communalities_ : arrays of shape (p,)
    explained_variance_ratio_ : array of shape (k,)
    statistics_ : dict
        KMO, Bartlett's test, the chi-square test of fit, and indices of fit.
    components_ : array of shape (k, p)
        The columns of the pattern, as unit rows.
    mean_, scale_, n_components_, n_iter_

    Examples
    --------
    >>> import karhunen as kh
    >>> R = [[1, 0.5, 0.5], [0.5, 1, 0.5], [0.5, 0.5, 1]]
    >>> model = kh.FactorAnalysis(1, n_samples=100).fit(R)
    >>> model.loadings_.ravel().round(4), round(model.statistics_["kmo"], 4)
    (array([0.7071, 0.7071, 0.7071]), 0.6923)
    """

    _method = Method(
        command=Command(
            "factor-analysis",
            flags=[
                "n_components",
                "method",
                Flag("rotation", words={"none": None}),
                "kaiser_normalization",
                "correlation",
                "scores",
                Flag(
                    "missing",
                    help="By default, the correlations are estimated from all the observed cells.",
                ),
                "n_samples",
                "max_iter",
            ],
            defaults={"rotation": "oblimin"},
            prints={
                "eigenvalues": "Initial eigenvalues",
                "factor_extraction": "Variance of the factors before rotation",
                "components": "Variance of the factors",
                "column_coordinates": "Loadings (pattern matrix)",
                "factor_pattern": "The same, sorted, without loadings under 0.3",
                "reliability": "Reliability of each factor's items as a scale (- marks reversed "
                "ones)",
                "item_reliability": "Items in their scales",
                "factor_structure": "Structure matrix (correlations with the factors)",
                "factor_correlation": "Correlations between the factors",
                "column_communalities": "Communalities",
                "factor_tests": "Tests",
            },
            reads="table_or_matrix",
            most_rows=300,
        ),
        tags=("sparse", "float32"),
        axis_names=FACTORS,
        captions={
            "sorted_loadings": Caption(
                "Sorted loadings",
                "The pattern matrix, by factor and then by size. Loadings under 0.3 are faint, and "
                "an item with two that are not is marked as cross-loading.",
                formats={"communality": "aligned"},
                keep="first",
                is_main=True,
                faint_below=words.SALIENT,
            ),
            "reliability": Caption(
                "Reliability",
                "Each factor's items summed to a scale, with those marked - reversed: Cronbach's "
                "alpha and McDonald's omega total.",
                "aligned",
                is_main=True,
                is_by_axis=True,
            ),
            "item_reliability": Caption(
                "Items in their scales",
                "Each item's correlation with the sum of the others, and the scale's alpha without "
                "it.",
                "aligned",
                is_main=True,
                axis_cells="factor",
            ),
            "factor_pattern": Caption(
                "Salient loadings", "The sorted loadings, without those under 0.3.", keep="first"
            ),
            "factor_structure": Caption(
                "Structure matrix",
                "Each column's correlation with each factor, in the order of the sorted loadings.",
                keep="first",
            ),
            "column_communalities": Caption(
                "Communalities",
                "The share of each column's variance that the other columns explain (initial), "
                "that the factors explain, and that is its own. Complexity is how many factors it "
                "draws on.",
                "aligned",
                is_main=True,
            ),
            "factor_tests": Caption(
                "Tests",
                "Bartlett's test of sphericity, and the likelihood-ratio test of fit.",
                formats={"chi_square": "aligned"},
                is_main=True,
            ),
            "factor_extraction": Caption(
                "Variance before rotation",
                "Each unrotated factor's sum of squared loadings.",
                is_by_axis=True,
            ),
            "column_unrotated": Caption("Unrotated loadings", "The factor matrix, as extracted."),
            "column_score_weights": Caption(
                "Factor score coefficients", "They turn standardised columns into factor scores."
            ),
            "column_intercorrelations": Caption(
                "Correlation matrix", "What was factored.", "aligned", has_users_columns=True
            ),
            "column_residuals": Caption(
                "Residual correlations",
                "The correlations less those that the factors reproduce.",
                "aligned",
                has_users_columns=True,
            ),
        },
    )
    loadings_: Array
    structure_: Array
    factor_correlation_: Array
    explained_variance_ratio_: Array
    statistics_: dict[str, float]
    components_: Array
    uniquenesses_: Array
    communalities_: Array
    mean_: Array
    scale_: Array
    n_iter_: int
    _correlation: Array
    _precision: Array
    _chance: Array | None = None
    """The eigenvalues of parallel analysis, if it chose the count."""
    _centre: Centre | None
    _spread: Array
    _unrotated: Array
    _noise: Array
    _weights: Array
    _dtype: DType

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str = "ml",
        rotation: str | None = None,
        kaiser_normalization: bool | None = None,
        correlation: str = "pearson",
        scores: str = "regression",
        missing: str | None = None,
        n_samples: int | None = None,
        max_iter: int = 2000,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.rotation = rotation
        self.kaiser_normalization = kaiser_normalization
        self.correlation = correlation
        self.scores = scores
        self.missing = missing
        self.n_samples = n_samples
        self.max_iter = max_iter
        self.random_state = random_state
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the factors. A weight counts repeats of its row."""
        if self.n_samples is not None:
            return self.fit_matrix(matrix_table(X, Roles(weights=sample_weight)), self.n_samples)
        table, sample_weight = self._training(X, sample_weight)
        check_parameters(self, real(table).source.n_columns)
        correlate = correlations.of_items if self._is_polychoric else correlations.of_rows
        return self._factor(table, correlate(table, sample_weight, self.missing))

    @property
    def _is_polychoric(self) -> bool:
        return self.correlation == "polychoric"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan |= self._is_polychoric and self.missing is None
        return tags

    def fit_matrix(self, matrix: Any, n_samples: int) -> Self:
        """Learn the factors from the correlations or covariances of so many rows.

        The matrix is whole, or one triangle with or without a diagonal of ones.
        """
        table, n = self._training_matrix(matrix, n_samples)
        check_parameters(self, table.source.n_columns)
        return self._factor(table, correlations.of_matrix(table, n))

    def _factor(self, table: Table, given: correlations.Correlations) -> Self:
        with blas_for(given.matrix.size):
            learnt = fit_factors(self, table, given, result_type(table.source.dtype))
        self._adopt(table, learnt)
        return self

    def transform(self, X: Any) -> Any:
        """Return the factor scores. Where blanks are allowed, each stands at its expected value."""
        table = self._table(X)
        return table.in_kind(self._scores(table))

    def _scores(self, table: Table) -> Any:
        centre, dtype = self._known_centre(), output_type(table, self._dtype)
        if self.missing == "raise" or (self.missing is None and not self._is_polychoric):
            with table.naming_cells():
                weights = self._weights / self._spread[:, None]
                return project(table.source, centre, self._spread, weights, dtype)

        def scores(values: Array) -> Array:
            standard = latent_rows.standardised(values, centre, 1 / self._spread)
            filled, _ = conditional(standard, np.isnan(values), self._precision)
            return np.asarray(filled @ self._weights)

        return mapped_rows(table, scores, self.n_components_, dtype, has_blanks=True)

    def _linear_map(self) -> LinearMap:
        return centred_map(self._known_centre().value, 1 / self._spread, self._weights)

    def score_samples(self, X: Any) -> Any:
        """Return the log-likelihood of each row's observed cells."""
        table = self._table(X)
        model = self._known_centre(), 1 / self._spread, self._unrotated, self._noise, self._dtype
        return latent_rows.log_densities(table, *model)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood of the rows."""
        return float(np.mean(on_host(self.score_samples(X)), dtype=float))

    def _known_centre(self) -> Centre:
        if self._centre is None:
            raise ParameterError(
                "A model of a correlation matrix knows no means, so it cannot score rows. Fit it "
                'on the rows, or multiply standardised rows by the table "column_score_weights".'
            )
        return self._centre

    def _study(self, data: Any, roles: Roles) -> Study:
        if self.n_samples is None:
            return super()._study(data, roles)
        return self._matrix_study(data, replace(roles, n_samples=self.n_samples))

    def _matrix_study(self, data: Any, roles: Roles) -> Study:
        frame, n = matrix_frame(data, roles), check.whole("n_samples", roles.n_samples, at_least=3)
        table, self.n_samples = labels_only(pd.RangeIndex(n), frame.columns), n
        return Study(table, n, data=frame, notes=matrix_notes(data, n))

    def _describe(self, study: Study) -> Description:
        return describe(self, study)
