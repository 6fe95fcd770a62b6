"""Exploratory factor analysis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.blanks.covariance import conditional
from karhunen._linalg.fitted.projection import project
from karhunen._models.base import parameters as check
from karhunen._models.base.cells import output_type, real
from karhunen._models.base.declarations import Command, Flag
from karhunen._models.base.estimator import Transformer, column_state
from karhunen._models.latent import rows
from karhunen._models.latent.factors import correlations, words
from karhunen._models.latent.factors.fitting import check_parameters, fit_factors, recommended
from karhunen._models.latent.factors.statistics import (
    Inspection,
    chance_eigenvalues,
    sampling_adequacy,
)
from karhunen._results.captions import Caption
from karhunen._results.clouds import by_component, cloud, variance_table
from karhunen._results.description import Description
from karhunen._sources.arrays import Array, DType, reciprocal, result_type
from karhunen._sources.blas import blas_for
from karhunen._sources.device import on_host
from karhunen._stored import stored
from karhunen._tables.matrices import matrix_frame, matrix_notes, matrix_table
from karhunen._tables.names import component_names, percent, plural
from karhunen._tables.study import Roles, Study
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

    _tags = ("sparse", "float32")
    _command = Command(
        "factor-analysis",
        flags=[
            Flag("n_components", names=["--factors", "--components", "-k"]),
            "method",
            Flag("rotation", words={"none": None}),
            "kaiser_normalization",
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
            "factor_structure": "Structure matrix (correlations with the factors)",
            "factor_correlation": "Correlations between the factors",
            "column_communalities": "Communalities",
            "factor_tests": "Tests",
        },
        reads="table_or_matrix",
        most_rows=300,
    )
    _captions: ClassVar = {
        "factor_pattern": Caption(
            "Sorted loadings",
            "The pattern matrix, by factor and then by size, without the loadings under 0.3.",
            keep="first",
            is_main=True,
        ),
        "factor_structure": Caption(
            "Structure matrix",
            "Each column's correlation with each factor, in the order of the sorted loadings.",
            keep="first",
        ),
        "column_communalities": Caption(
            "Communalities",
            "The share of each column's variance that the other columns explain (initial), that "
            "the factors explain, and that is its own. Complexity is how many factors it draws on.",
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
            "Variance before rotation", "Each unrotated factor's sum of squared loadings."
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
    }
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
        return self._factor(table, correlations.of_rows(table, sample_weight, self.missing))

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
        self._adopt(column_state(table) | learnt)
        return self

    def transform(self, X: Any) -> Any:
        """Return the factor scores. Where blanks are allowed, each stands at its expected value."""
        table = self._table(X)
        return table.in_kind(self._scores(table))

    def _scores(self, table: Table) -> Any:
        centre, dtype = self._known_centre(), output_type(table, self._dtype)
        if self.missing in (None, "raise"):
            with table.naming_cells():
                weights = self._weights / self._spread[:, None]
                return project(table.source, centre, self._spread, weights, dtype)

        def scores(values: Array) -> Array:
            standard = rows.standardised(values, centre, 1 / self._spread)
            filled, _ = conditional(standard, np.isnan(values), self._precision)
            return np.asarray(filled @ self._weights)

        return rows.by_rows(table, scores, self.n_components_, dtype)

    def score_samples(self, X: Any) -> Any:
        """Return the log-likelihood of each row's observed cells."""
        table = self._table(X)
        model = self._known_centre(), 1 / self._spread, self._unrotated, self._noise, self._dtype
        return rows.log_densities(table, *model)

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


_LISTED_COLUMNS = 500


def describe(model: "FactorAnalysis", study: Study) -> Description:
    names, (p, k), statistics = study.table.column_labels, model.loadings_.shape, model.statistics_
    seen, shares = Inspection.of(model._correlation), model.explained_variance_ratio_
    chance = chance_eigenvalues(p, statistics["n_samples"], check.seed(model.random_state))
    eigenvalues = variance_table(seen.values, seen.values / p)
    tables = {
        "eigenvalues": eigenvalues,
        "components": variance_table(shares * p, shares),
        "component_thresholds": eigenvalues.assign(parallel_analysis=chance),
        "factor_tests": _tests(statistics),
        "factor_pattern": _sorted_pattern(by_component(model.loadings_, names)),
        "column_coordinates": by_component(model.loadings_, names),
        "column_correlations": by_component(model.structure_, names),
        "column_communalities": _communalities(model, seen).set_axis(names),
        "column_score_weights": by_component(model._weights, names),
    }
    if model.rotation and k > 1:
        extracted = np.sum(model._unrotated**2, axis=0)
        tables["factor_extraction"] = variance_table(extracted, extracted / p)
        tables["column_unrotated"] = by_component(model._unrotated, names)
    if model.rotation in ("promax", "oblimin") and k > 1:
        tables["factor_correlation"] = by_component(model.factor_correlation_, component_names(k))
        tables["factor_structure"] = tables["column_correlations"].loc[
            tables["factor_pattern"].index
        ]
    residuals = model._correlation - model._unrotated @ model._unrotated.T
    np.fill_diagonal(residuals, 0)
    if p <= _LISTED_COLUMNS:
        tables["column_intercorrelations"] = pd.DataFrame(model._correlation, names, names)
        tables["column_residuals"] = pd.DataFrame(residuals, names, names)
    if model._centre is not None:
        scores = on_host(model._scores(study.table))
        tables |= cloud("row", study.index, scores, None, None)
        if (extra := study.extra_rows) is not None:
            tables |= cloud("supplementary_row", extra.index, model._scores(extra), None, None)
    count = recommended(seen.values, chance)
    return Description(
        title="Factor analysis",
        methods=words.methods(model, study),
        tables=tables,
        statistics=statistics | {"recommended_components": count},
        notes=words.notes(model, study),
        held=f"{plural(k, 'factor explains', 'factors explain')} {percent(shares.sum())} "
        "of the variance.",
        findings=[
            words.recommendation(model, count),
            *words.adequacy(statistics, tables["column_communalities"]),
            *words.fit(statistics, residuals),
            *words.loose_columns(tables["factor_pattern"]),
        ],
    )


def _tests(statistics: dict[str, float]) -> pd.DataFrame:
    tests = {"Bartlett: no correlations": "bartlett_", "Fit: these factors suffice": ""}
    rows = {
        test: [statistics[prefix + name] for name in ("chi_square", "df", "p_value")]
        for test, prefix in tests.items()
        if f"{prefix}p_value" in statistics
    }
    table = pd.DataFrame.from_dict(rows, "index", float, ["chi_square", "df", "p_value"])
    return table.astype({"df": int})


def _sorted_pattern(pattern: pd.DataFrame) -> pd.DataFrame:
    """Put each column under the factor it loads on most, and blank the small loadings."""
    sizes = pattern.abs().to_numpy()
    order = np.lexsort((-sizes.max(axis=1), sizes.argmax(axis=1)))
    return pattern.where(sizes >= words.SALIENT).iloc[order]


def _communalities(model: "FactorAnalysis", seen: Inspection) -> pd.DataFrame:
    squares = model.loadings_.astype(float) ** 2
    table = pd.DataFrame(
        {
            "communality": np.sum(model._unrotated**2, axis=1),
            "uniqueness": model._noise,
            # The number of factors that a column needs (Hofmann 1978).
            "complexity": squares.sum(axis=1) ** 2 * reciprocal(np.sum(squares**2, axis=1)),
        }
    )
    if seen.inverse is not None:
        table.insert(0, "initial", 1 - 1 / seen.inverse.diagonal())
        table["kmo"] = sampling_adequacy(model._correlation, seen.inverse)[1]
    return table
