"""Exploratory factor analysis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.blanks.incomplete_moments import conditional
from karhunen._linalg.fitted import rotation
from karhunen._linalg.fitted.projection import project
from karhunen._messages import listing, parameter, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_real, mapped_rows, output_type
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import BIPLOT, FACTOR_LOADINGS, GENERAL, Command, Flag, Method
from karhunen._models.latent import likelihood
from karhunen._models.latent.factors import adequacy, correlations, extraction
from karhunen._models.latent.factors.adequacy import SALIENT, Inspection
from karhunen._models.latent.factors.correlations import Correlations
from karhunen._models.latent.factors.extraction import Extraction, most_factors
from karhunen._models.latent.factors.factor_description import describe
from karhunen._models.latent.factors.scales import Scales
from karhunen._results.captions import FACTORS, Caption
from karhunen._roles.matrices import matrix_frame, matrix_notes, matrix_table
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, Centre, DType, result_type
from karhunen._sources.device import on_host
from karhunen._sources.threads import blas_for
from karhunen._stored import stored
from karhunen._tables.table import Table, labels_only
from karhunen.errors import DataError, ParameterError

_MISSING_HELP = "By default, the correlations are estimated from all the observed cells."
_EXACT = 1e-7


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

    Notes
    -----
    With p columns, k factors need (p - k)² ≥ p + k. Maximum likelihood refuses a singular matrix;
    the other methods warn, and give no tests. The likelihood can have local maxima, so five starts
    are tried with up to 50 columns, and one beyond. At convergence, "principal_axis" and "minres"
    reach the same solution. For a column that the others predict with R² over 0.98, the least
    uniqueness is (1 - R²) / 4. Memory grows with the square of the columns, and an analysis has the
    tables of correlations and residuals for up to 500.

    Factors are ordered by variance. After an oblique rotation, that is the sum of pattern times
    structure, so the variances still add up. The chi-square has Bartlett's correction, and is a
    likelihood-ratio test only for "ml". RMSEA comes with its 90% interval.

    With "impute" or "pairwise", the tests count the harmonic mean of the rows that each pair
    shares, and a pairwise matrix may be indefinite. For its scores, a row's blanks stand at their
    expected values given its other cells.

    For polychoric correlations, an item's thresholds come from all its answers. An empty cell of a
    pair's table counts for a half, as in `psych::polychoric`. A matrix that is not positive
    definite is repaired, and the analysis says so. Parallel analysis shuffles the items and takes
    the same correlations.

    In a scale, a reversed answer x becomes low + high - x, from the lowest and highest answers on
    that scale or from its list of words. Omega comes from one factor of the scale's own items, and
    needs three of them.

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
            question="Which traits lie behind the answers to a questionnaire?",
            is_common=True,
            main=["rotation", "method", "correlation"],
            flags=[
                "n_components",
                "method",
                Flag("rotation", words={"none": None}),
                "kaiser_normalization",
                "correlation",
                "scores",
                Flag("missing", help=_MISSING_HELP),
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
        figures=(*FACTOR_LOADINGS, *(each for each in GENERAL if each is not BIPLOT)),
        captions={
            "sorted_loadings": Caption(
                "Sorted loadings",
                "The pattern matrix, by factor and then by size. Loadings under 0.3 are faint, and "
                "an item with two that are not is marked as cross-loading.",
                formats={"communality": "aligned"},
                keep="first",
                is_main=True,
                faint_below=SALIENT,
            ),
            "scale_scores": Caption(
                "Scale scores",
                "Each row's mean on the items of each scale, with reversed ones turned.",
                keep="first",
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
    _scales: Scales | None = None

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
        self._check_parameters(check_real(table).source.n_columns)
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
        self._check_parameters(table.source.n_columns)
        return self._factor(table, correlations.of_matrix(table, n))

    def _check_parameters(self, p: int) -> None:
        check.choice("method", self.method, extraction.METHODS)
        check.choice("rotation", self.rotation, (None, *rotation.ROTATIONS))
        check.choice("scores", self.scores, ("regression", "bartlett"))
        check.choice("missing", self.missing, (None, "raise", "impute", "pairwise", "listwise"))
        check.choice("correlation", self.correlation, ("pearson", "polychoric"))
        check.whole("max_iter", self.max_iter)
        if self.kaiser_normalization is not None:
            check.flag("kaiser_normalization", self.kaiser_normalization)
        if p < 2:
            raise DataError("The data has 1 feature(s) (column), and so no correlations to factor.")
        count, most = self.n_components, most_factors(p)
        if count is not None and check.whole("n_components", count) > most:
            raise ParameterError(
                f"{p:,} columns can identify at most {plural(most, 'factor')}: with {count:,}, the "
                "model has more parameters than there are correlations. Ask for fewer, or use PCA."
            )
        if not most:
            warn(
                "Two columns cannot identify a factor: only the product of their loadings is "
                "known, and they were made equal in size. Add a third column."
            )

    def _factor(self, table: Table, data: Correlations) -> Self:
        with blas_for(data.matrix.size):
            state = self._attributes(table, data)
        self._adopt(table, state)
        return self

    def _attributes(self, table: Table, data: Correlations) -> dict[str, Any]:
        """Extract and rotate the factors, and return all that a fit learns."""
        matrix, p = data.matrix, len(data.matrix)
        spectrum = Inspection.of(matrix)
        if spectrum.inverse is None:
            _check_singular(spectrum, table, data.n, self.method)
        count, chance = self.n_components, None
        if count is None:
            seed = check.seed(self.random_state)
            chance = adequacy.chance_eigenvalues(matrix, data.n, seed, data.items)
            count = adequacy.recommended_count(spectrum.values, chance)
            count = max(min(count, most_factors(p)), 1)

        def extract(k: int) -> Extraction:
            return extraction.extract(matrix, spectrum.unexplained, k, self.method, self.max_iter)

        factors = extract(int(count))
        _check_needed(matrix, factors, extract)
        _warn_of_extraction(factors, table)
        loadings = rotation.arranged(factors.loadings, np.eye(count), 0).pattern
        noise, dtype = factors.uniquenesses, result_type(table.source.dtype)
        turned = _along_scales(_rotate(loadings, self.rotation, self.kaiser_normalization))
        precision = spectrum.inverse
        if precision is None:
            precision = np.linalg.inv(loadings @ loadings.T + np.diag(noise))
        weights = precision @ turned.structure
        if self.scores == "bartlett":
            weights = turned.pattern / noise[:, None]
            weights = np.linalg.solve(turned.pattern.T @ weights, weights.T).T
        numbers = {
            "loadings_": turned.pattern,
            "components_": (turned.pattern / np.linalg.norm(turned.pattern, axis=0)).T,
            "structure_": turned.structure,
            "factor_correlation_": turned.correlation,
            "uniquenesses_": noise,
            "communalities_": np.sum(loadings**2, axis=1),
            "explained_variance_ratio_": turned.variances / p,
        }
        if data.centre is not None:
            numbers |= {"mean_": data.centre.value, "scale_": data.spread}
        return {name: value.astype(dtype) for name, value in numbers.items()} | {
            "statistics_": adequacy.fit_statistics(matrix, spectrum, loadings, noise, data.n),
            "n_components_": int(count),
            "n_iter_": factors.iterations,
            "_correlation": matrix,
            "_precision": precision,
            "_chance": chance,
            "_centre": data.centre and data.centre.normalised(),
            "_spread": data.spread,
            "_unrotated": loadings,
            "_noise": noise,
            "_weights": weights,
            "_dtype": dtype,
            "_scales": None if data.centre is None else Scales.of(turned.pattern, table),
        }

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
            standard = likelihood.standardised(values, centre, 1 / self._spread)
            filled, _ = conditional(standard, np.isnan(values), self._precision)
            return np.asarray(filled @ self._weights)

        return mapped_rows(table, scores, self.n_components_, dtype, has_blanks=True)

    @property
    def _adds_columns(self) -> bool:
        return self._scales is not None

    def _further_columns(self, table: Table, scores: Array) -> dict[str, Array]:
        assert self._scales is not None
        return {f"{name}_scale": x.to_numpy() for name, x in self._scales.scores(table).items()}

    def _linear_map(self) -> LinearMap:
        return centred_map(self._known_centre().value, 1 / self._spread, self._weights)

    def score_samples(self, X: Any) -> Any:
        """Return the log-likelihood of each row's observed cells."""
        table = self._table(X)
        model = self._known_centre(), 1 / self._spread, self._unrotated, self._noise, self._dtype
        return likelihood.log_densities(table, *model)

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
        frame = matrix_frame(data, roles)
        n = self.n_samples = check.whole("n_samples", roles.n_samples, at_least=3)
        table = labels_only(pd.RangeIndex(n), frame.columns)
        return Study(table, n, data=frame, notes=matrix_notes(data, n))

    _describe = describe


def _along_scales(turned: rotation.Rotation) -> rotation.Rotation:
    """Point each factor the way of most of its items, or else of the sum of their loadings.

    Its largest loading may well be that of a reversed item.
    """
    sizes = np.abs(turned.pattern)
    salient = turned.pattern * (sizes >= np.maximum(sizes.max(axis=1, keepdims=True), SALIENT))
    votes = np.sign(salient).sum(axis=0)
    signs = np.where(np.where(votes, votes, salient.sum(axis=0).round(4)) < 0, -1, 1)
    return replace(
        turned,
        pattern=turned.pattern * signs,
        matrix=turned.matrix * signs,
        correlation=turned.correlation * signs * signs[:, None],
    )


def _rotate(loadings: Array, method: str | None, kaiser: bool | None) -> rotation.Rotation:
    """Rotate the loadings. Where `kaiser` is None, as in R, only varimax steps are normalised."""
    if method is None:
        return rotation.arranged(loadings, np.eye(loadings.shape[1]), 0)
    if kaiser is None and method == "promax":
        first = rotation.rotate(loadings, "varimax")
        matrix = first.matrix @ rotation.promax_matrix(first.pattern)
        turned = rotation.arranged(loadings, matrix, first.error)
    else:
        normalises = method == "varimax" if kaiser is None else kaiser
        turned = rotation.rotate(loadings, method, normalises)
    if turned.error > rotation.TOLERANCE:
        warn(f"The {method} rotation stopped {turned.error:.0e} short. Rotate fewer factors.")
    return turned


def _check_singular(spectrum: Inspection, table: Table, n: float, method: str) -> None:
    """Say why the correlations have no inverse: an error for a likelihood, and else a warning."""
    p, last = len(spectrum.values), np.abs(spectrum.vectors[:, -1])
    names = listing(table.column_labels[last > 0.1 * last.max()], 8)
    if n <= p:
        cause, remedy = f"singular, as {n:g} rows are too few for {p:,} columns", "Add rows"
    elif spectrum.values[-1] < -1e-8 * spectrum.values[0]:
        cause = (
            f"not positive definite (it has the eigenvalue {spectrum.values[-1]:.2g}), as the "
            f"correlations among {names} contradict each other"
        )
        remedy = "Look for a slip, estimate blanks rather than delete pairwise"
    else:
        cause = f"singular, as the columns {names} follow exactly from each other"
        remedy = "Leave one out (a total score is the usual cause)"
    if method == "ml":
        raise DataError(
            f"The correlation matrix is {cause}, so it has no likelihood. "
            f"{remedy}, or use {parameter('method', 'minres')}."
        )
    warn(f"The correlation matrix is {cause}, so there are no tests and no KMO.")


def _check_needed(matrix: Array, factors: Extraction, extract: Callable[[int], Extraction]) -> None:
    """Refuse a factor that is empty or arbitrary, because fewer fit exactly."""

    def is_exact(loadings: Array) -> bool:
        return bool(np.abs(np.triu(matrix - loadings @ loadings.T, 1)).max() < _EXACT)

    count = factors.loadings.shape[1]
    is_spare = np.sum(factors.loadings**2, axis=0).min() < _EXACT
    if not is_spare and is_exact(factors.loadings):
        is_spare = is_exact(extract(count - 1).loadings if count > 1 else matrix[:, :0])
    if is_spare:
        raise ParameterError(
            f"The correlations hold fewer common factors than {count}. Ask for fewer, or use PCA."
        )


def _warn_of_extraction(factors: Extraction, table: Table) -> None:
    if factors.error > extraction.TOLERANCE:
        warn(
            f"After {plural(factors.iterations, 'iteration')} the uniquenesses still moved by "
            f"{factors.error:.1e}, where {extraction.TOLERANCE:g} was wanted. Raise "
            f"{parameter('max_iter')}, or ask for fewer factors."
        )
    if factors.is_heywood.any():
        warn(
            f"Heywood case: the factors take all the variance of "
            f"{listing(table.column_labels[factors.is_heywood])}, whose uniqueness was held at "
            f"{factors.uniquenesses[factors.is_heywood].max():.2g}. The usual causes are too many "
            "factors, too few rows, or columns that nearly repeat each other."
        )
