"""Probabilistic PCA (Tipping and Bishop 1999)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.eigenproblem import Settings, divisors
from karhunen._linalg.basics.finite import CellError
from karhunen._linalg.fitted.projection import reconstruct
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._messages import Detail, parameter, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import check_real, mapped_rows, output_type, refusing_blanks
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import Command, Method
from karhunen._models.latent import likelihood
from karhunen._models.latent.likelihood import LEAST_NOISE, Observed, Posterior
from karhunen._models.pca.component_count import parallel_analysis, whole_spectrum
from karhunen._models.pca.fitting import options_of
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.captions import Caption
from karhunen._results.description import (
    Description,
    and_scaled,
    count_sentence,
    point_tables,
    scaling_note,
    scaling_word,
    variance_table,
)
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, Centre, DType, epsilon, result_type
from karhunen._sources.device import on_host
from karhunen._sources.memory import reserve
from karhunen._sources.threads import blas_for
from karhunen._stored import stored
from karhunen._tables.names import by_component
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, ParameterError

_BOUNDED_COLUMNS = 500


@stored("ProbabilisticPCA")
class ProbabilisticPCA(Transformer):
    """PCA as a normal distribution: a few hidden variables, and equal noise in every column.

    Complete data has a closed form. With blanks (NaN), EM maximises the likelihood of the
    observed cells. Variances divide by n.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        A number of components, or a share of the variance. By default, as recommended.
        It must be less than the number of columns. "mle" is Minka's choice, and the recommendation
        that of parallel analysis.
    scale : bool or "pareto"
        Standardise the columns.
    tol : float
        EM stops when a step moves the parameters by less than this.
    max_iter : int
        The most steps of EM.
    random_state : int, generator or None
        Seeds parallel analysis, the iterative solvers and `sample`.
    preprocess : list of str or None
        As in `PCA`.

    Attributes
    ----------
    components_ : array of shape (k, p)
        The axes, as unit rows.
    loadings_ : array of shape (p, k)
        The axes as columns, times the root of their variance above the noise.
    explained_variance_, explained_variance_ratio_ : arrays of shape (k,)
    noise_variance_ : float
    mutual_information_ : float
        Between a row's noiseless signal and its scores, in nats.
    information_loss_bound_ : float
        The most that the scores can have lost of a row's information on its signal, in nats.
        It holds for any signal in Gaussian noise. NaN with blanks, or if wide or over 500 columns.
    log_likelihood_ : float
        Summed over the rows, in the data's units.
    log_likelihoods_ : array of shape (n_iter_,)
        The same at each iteration.
    mean_, scale_, n_components_, n_iter_

    Notes
    -----
    A row is `mean_ + loadings_ @ z` plus noise, and `transform` gives the mean of z given the
    observed cells. Complete data may be in any storage that `PCA` takes, except an iterator. Data
    with blanks must be in memory. The standard errors of `impute` leave out the uncertainty of the
    parameters.

    `noise_variance_` is the mean of all p - k eigenvalues left out. `mutual_information_` is ½ Σ
    log(eigenvalue / noise). `information_loss_bound_` is ½ Σ log(eigenvalue / least eigenvalue)
    over those left out, and no other k axes have a lower bound (Geiger and Kubin 2012).

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> model = kh.ProbabilisticPCA(1).fit([[1, 1], [1, 2], [4, 4], [5, 4]])
    >>> filled, errors = model.impute([[4, np.nan]], return_std=True)
    >>> round(float(model.noise_variance_), 3), filled.round(2), errors.round(2)
    (0.125, array([[4.  , 3.61]]), array([[0.  , 0.43]]))
    """

    _method = Method(
        command=Command(
            "probabilistic-pca",
            question="How likely is each row, and how sure is each estimate of a blank?",
            flags=["n_components", "scale", "max_iter"],
            defaults={"scale": True},
            prints={
                "column_coordinates": "Loadings (axes times the root of their variance above the "
                "noise)",
                "estimated_cells": "Estimated cells",
            },
        ),
        tags=("allow_nan", "sparse", "float32"),
        is_nested=True,
        captions={
            "row_likelihood": Caption(
                "Likelihood of the rows", "The log-density of each row's observed cells.", "even"
            )
        },
    )
    loadings_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    noise_variance_: float
    mutual_information_: float
    information_loss_bound_: float = np.nan
    log_likelihood_: float
    scale_: Array
    n_iter_: int
    components_: Array
    mean_: Array
    log_likelihoods_: Array
    # `(x - centre) * gain` is `loadings @ z` plus noise, in units that keep squares in range.
    _centre: Centre
    _gain: Array
    _loadings: Array
    _noise: Array
    _dtype: DType

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        scale: bool | str = False,
        tol: float = 1e-8,
        max_iter: int = 1000,
        random_state: Any = 0,
        preprocess: Sequence[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.preprocess = preprocess

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the model. A weight counts repeats of its row."""
        table, weights = self._training(X, sample_weight)
        p = check_real(table).source.n_columns
        tolerance, limit = check.number("tol", self.tol), check.whole("max_iter", self.max_iter)
        pca = self._plain_pca(self.n_components)
        settings = options_of(pca, table).settings
        if p < 2:
            raise DataError("The data has 1 feature(s) (column), and signal and noise need 2.")
        if settings.count is not None and not 0 < settings.count < p:
            raise ParameterError(
                f"{parameter('n_components', settings.count)} does not suit {p:,} columns: the "
                f"signal and the noise each need a direction. Ask for 1 to {p - 1:,}."
            )
        if self.n_components is None:
            pca.n_components = max(parallel_analysis(table, weights, settings).count, 1)
        bound = np.nan
        try:
            fitted = _fit_leading(pca, table, weights)
            fit = _closed_form(fitted)
            bound = _loss_bound(table.weighted(weights), settings, fitted)
        except CellError as error:
            if not np.isnan(error.value):
                raise
            fit = _by_em(pca, table.weighted(weights), tolerance, limit)
        if fit.is_noiseless:
            warn(
                f"With {plural(len(fit.axes), 'component')} no noise is left, so the covariance "
                "matrix is singular and the likelihood has no maximum. Scores and estimates hold, "
                "but not the likelihood, information or standard errors. For those, keep fewer "
                "components."
            )
        state = _attributes(fit, result_type(table.source.dtype))
        self._adopt(table, state | {"information_loss_bound_": bound})
        return self

    def _plain_pca(self, n_components: Any) -> PCA:
        return PCA(n_components, scale=self.scale, ddof=0, random_state=self.random_state)

    def transform(self, X: Any) -> Any:
        """Return the mean of the hidden variables, given each row's observed cells."""
        table = self._table(X)
        return table.in_kind(self._scores(table))

    def _scores(self, table: Table) -> Any:
        dtype = output_type(table, self._dtype)
        return mapped_rows(table, self._hidden_means, self.n_components_, dtype, has_blanks=True)

    def _linear_map(self) -> LinearMap:
        pulls = self._loadings / self._noise[:, None]
        precision = np.eye(self.n_components_) + self._loadings.T @ pulls
        return centred_map(self._centre.value, self._gain, np.linalg.solve(precision, pulls.T).T)

    def _posteriors(self, values: Array) -> Iterator[Posterior]:
        standard = likelihood.standardised(values, self._centre, self._gain)
        return (each for _, each in likelihood.posteriors(standard, self._loadings, self._noise))

    def _hidden_means(self, values: Array) -> Array:
        return np.concatenate([posterior.means for posterior in self._posteriors(values)])

    def inverse_transform(self, X: Any) -> Any:
        """Return the noiseless rows, in the data's units, that these hidden variables give."""
        table = self._score_table(X)
        matrix, dtype = self._loadings.T / self._gain, output_type(table, self._dtype)
        with refusing_blanks(table):
            rows = reconstruct(table.source, matrix, self._centre.value, dtype)
        return self._restored(table.in_kind(rows))

    def score_samples(self, X: Any) -> Any:
        """Return the log-likelihood of each row's observed cells."""
        table = self._table(X)
        model = self._centre, self._gain, self._loadings, self._noise, self._dtype
        return likelihood.log_densities(table, *model)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood of the rows."""
        return float(np.mean(on_host(self.score_samples(X)), dtype=float))

    def get_covariance(self) -> Array:
        """Return the model's covariance matrix, in the data's units."""
        self._check_fitted()
        p = len(self._gain)
        reserve(24 * p * p, f"A {p:,} x {p:,} matrix", "Work from loadings_ instead.")
        matrix = self._loadings @ self._loadings.T + np.diag(self._noise)
        return np.asarray(matrix / self._gain / self._gain[:, None], self._dtype)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Return rows drawn from the model. Without a `random_state`, the model's own is used."""
        self._check_fitted()
        n, (p, k) = check.whole("n_samples", n_samples), self._loadings.shape
        reserve(24 * n * p, f"A sample of {n:,} x {p:,}", "Draw fewer rows at a time.")
        seed = check.seed(self.random_state if random_state is None else random_state)
        rng = np.random.default_rng(seed)
        drawn = rng.standard_normal((n, k)) @ self._loadings.T
        drawn += rng.standard_normal((n, p)) * np.sqrt(self._noise)
        return np.asarray(drawn / self._gain + self._centre.value, self._dtype)

    def impute(self, X: Any, *, return_std: bool = False) -> Any:
        """Return the rows with each NaN at its mean given the rest of its row.

        With `return_std`, also return the standard error of each cell, in the units of any
        `preprocess`: zero if it was observed. A frame comes back as a pandas frame.
        """
        cells = self._imputed(X, lambda table: self._of_cells(table, self._filled))
        if not return_std:
            return cells
        std = self._of_cells(table := self._table(X), self._errors)
        if table.index is None:
            return cells, table.in_kind(std)
        return cells, pd.DataFrame(std, table.index, table.columns)

    def _of_cells(self, table: Table, function: Callable[[Array], Array]) -> Any:
        dtype = output_type(table, np.dtype(np.float32))
        return mapped_rows(table, function, len(self._gain), dtype, has_blanks=True)

    def _filled(self, values: Array) -> Array:
        expected = self._hidden_means(values) @ self._loadings.T / self._gain + self._centre.value
        return np.where(np.isnan(values), expected, values)

    def _errors(self, values: Array) -> Array:
        variances = [
            likelihood.predictive_variances(posterior, self._loadings, self._noise)
            for posterior in self._posteriors(values)
        ]
        return np.where(np.isnan(values), np.sqrt(np.concatenate(variances)) / self._gain, 0)

    def _describe(self, study: Study) -> Description:
        table, names = study.table, study.table.column_labels
        p, k = self._loadings.shape
        kept = variance_table(self.explained_variance_, self.explained_variance_ratio_)
        variances = np.sum(self._loadings**2, axis=1) + self._noise
        correlations = self._loadings / np.sqrt(variances)[:, None]
        likelihoods = {"log_likelihood": on_host(self.score_samples(table))}
        tables = {
            "eigenvalues": kept,
            "components": kept,
            "column_coordinates": by_component(self.loadings_, names),
            "column_correlations": by_component(correlations, names),
            "column_cos2": by_component(correlations**2, names),
            **point_tables("row", study.index, on_host(self._scores(table)), None, study.masses),
            "row_likelihood": pd.DataFrame(likelihoods, study.index),
        }
        if (extra := study.extra_rows) is not None:
            tables |= point_tables("supplementary_row", extra.index, self._scores(extra))
        description = Description(
            title="Probabilistic PCA",
            methods=f"Columns were centred{and_scaled(self.scale)}. The model of Tipping and "
            "Bishop (1999) was fitted by maximum likelihood, so variances divide by n.",
            tables=tables,
            notes=[scaling_note(self.scale)] if self.scale else [],
            ddof=None if self.scale else 0,
        )
        settings = options_of(self._plain_pca(k), table).settings
        if study.blank is None and self.n_iter_ == 1:
            whole = whole_spectrum(table.weighted(study.weights).source, settings)
            n = max(whole.rank, k)
            tables["eigenvalues"] = variance_table(whole.deviations[:n] ** 2, whole.shares[:n])
        else:
            self._add_blanks(description, study)
        if self.n_components is None:
            horn = parallel_analysis(table, study.weights, settings)
            description.findings.append(Detail(horn.reason))
            description.methods += f" {count_sentence(horn.count, k)}"
            description.statistics["recommended_components"] = horn.count
        lost = ""
        if np.isfinite(bound := self.information_loss_bound_):
            lost = f"Whatever its distribution, they lose at most {bound / np.log(2):.2f}. "
            description.statistics["information_loss_bound"] = bound
        column = f"{scaling_word(self.scale)} column" if self.scale else "column"
        parameters = p * k - k * (k - 1) / 2 + 1 + p
        description.statistics |= {
            "noise_variance": float(self.noise_variance_),
            "mutual_information": self.mutual_information_,
            "log_likelihood": self.log_likelihood_,
            "bic": float(parameters * np.log(study.sample_size) - 2 * self.log_likelihood_),
        }
        description.findings.append(
            f"The noise has a variance of {float(self.noise_variance_):.4g} in each {column}. "
            f"A row's scores carry {self.mutual_information_ / np.log(2):.2f} bits about its "
            f"signal. {lost}The log-likelihood is {self.log_likelihood_:,.2f}."
        )
        return replace(description, n_axes=len(tables["eigenvalues"]) - 1)

    def _add_blanks(self, description: Description, study: Study) -> None:
        """Add the estimated cells, and the model's spectrum in place of the data's."""
        p, k = self._loadings.shape
        spectrum = np.r_[self.explained_variance_, np.full(p - k, self.noise_variance_)]
        eigenvalues = variance_table(spectrum, spectrum / spectrum.sum())
        description.tables["eigenvalues"] = eigenvalues[: max(min(p, study.n_rows - 1), k)]
        values = study.table.dense()
        rows, columns = np.nonzero(np.isnan(values))
        cells = {
            "column": study.table.column_labels[columns],
            "estimate": self._of_cells(as_table(values), self._filled)[rows, columns],
            "standard_error": self._of_cells(as_table(values), self._errors)[rows, columns],
        }
        description.tables["estimated_cells"] = pd.DataFrame(cells, study.index[rows])
        description.notes += [
            f"{plural(len(rows), 'missing cell was', 'missing cells were')} left out of the "
            "likelihood, and then estimated from the model.",
            "The eigenvalues are the model's, so those after the components all equal the noise.",
        ]
        description.methods += (
            f" Missing cells ({len(rows):,}, or {len(rows) / values.size:.1%}) were taken to be "
            "missing at random, and the likelihood of the others was maximised by EM."
        )


@dataclass(frozen=True)
class _Fit:
    """`(x - centre) / (scale * unit)` has these variances along the axes, and noise across."""

    centre: Centre
    scale: Array
    unit: float
    axes: Array
    variances: Array
    noise: float
    log_likelihoods: Array
    is_noiseless: bool


def _loss_bound(table: Table, settings: Settings, fitted: Decomposition) -> float:
    """Return ½ Σ log(eigenvalue / noise) over those left out (Geiger and Kubin 2012).

    What is left out tells most if it is Gaussian, and least if it is the last components. The noise
    is taken as the least eigenvalue, since the mean of those left out may include some signal.
    """
    p = table.source.n_columns
    if p > _BOUNDED_COLUMNS or fitted.rank < p:
        return np.nan
    whole = whole_spectrum(table.source, settings, fitted)
    left = whole.deviations[len(fitted.axes) :][~whole.is_null[len(fitted.axes) :]]
    return float(np.log(left / left[-1]).sum()) if len(left) else 0.0


def _fit_leading(pca: PCA, table: Table, weights: Any) -> Decomposition:
    """Fit the PCA, with at least one direction left for the noise."""
    fitted, p = Held(pca.fit(table, sample_weight=weights)).decomposition, table.source.n_columns
    if not fitted.total:
        raise DataError("No column varies from row to row, so there are no components.")
    if len(fitted.axes) == p:  # A share of the variance took every direction.
        pca.n_components = p - 1
        return Held(pca.fit(table, sample_weight=weights)).decomposition
    return fitted


def _closed_form(fitted: Decomposition) -> _Fit:
    """Return the maximum-likelihood fit to complete rows."""
    (k, p), moments = fitted.axes.shape, fitted.moments
    unit = fitted.total / p**0.5
    noise = (fitted.rest / unit) ** 2 / (p - k)
    is_noiseless = bool(noise <= (10 * epsilon(fitted.dtype)) ** 2 or fitted.is_null.any())
    noise = max(noise, LEAST_NOISE) if is_noiseless else noise
    variances = np.maximum((fitted.deviations / unit) ** 2, noise)
    logs = np.log(variances).sum() + (p - k) * np.log(noise) + 2 * np.log(fitted.scale * unit).sum()
    history = np.array([-moments.weight / 2 * (p * np.log(2 * np.pi * np.e) + logs)])
    centre = moments.centre
    return _Fit(centre, fitted.scale, unit, fitted.axes, variances, noise, history, is_noiseless)


def _by_em(pca: PCA, table: Table, tolerance: float, limit: int) -> _Fit:
    """Return the maximum-likelihood fit to rows with blanks, from the PCA of their mean fill."""
    data = Observed.of(table)
    spread, p = data.spread, table.source.n_columns
    scale = divisors(spread, check.scale(pca.scale))
    unit = float(np.hypot.reduce(spread / scale)) / p**0.5 or 1.0
    values = np.divide(data.centred, scale * unit, out=data.centred)
    first = _fit_leading(pca.set_params(scale=False), table.with_values(values), data.weights)
    k = len(first.axes)
    purpose = f"EM for {k:,} components of {p:,} columns"
    reserve(8 * (6 * p * (k + 1) ** 2 + values.size), purpose, "Ask for fewer components.")
    values[data.blank] = np.nan
    start, noise = first.axes.T * first.deviations, first.rest**2 / (p - k)
    with blas_for(values.size):
        em = likelihood.isotropic_em(values, data.weights, start, noise, tolerance, limit)
    is_noiseless = em.noise <= 2 * LEAST_NOISE
    if em.change > tolerance and not is_noiseless:
        warn(
            f"After {plural(limit, 'iteration')} EM still moved by {em.change:.1e}, where "
            f"{tolerance:g} was wanted. Raise {parameter('max_iter')}, or ask for fewer components."
        )
    left, sizes, _ = np.linalg.svd(em.loadings, full_matrices=False)
    return _Fit(
        centre=Centre(data.centre.origin, data.centre.offset + em.mean * scale * unit),
        scale=scale,
        unit=unit,
        axes=(left * leading_phases(left.T, 1e-5)).T,
        variances=sizes**2 + em.noise,
        noise=em.noise,
        log_likelihoods=em.log_likelihoods - data.counts @ np.log(scale * unit),
        is_noiseless=is_noiseless,
    )


def _attributes(fit: _Fit, dtype: DType) -> dict[str, Any]:
    k, p = fit.axes.shape
    loadings = fit.axes.T * np.sqrt(fit.variances - fit.noise)
    with np.errstate(over="ignore", under="ignore"):
        square = np.float64(fit.unit) ** 2
        total = fit.variances.sum() + (p - k) * fit.noise
        numbers = {
            "components_": fit.axes,
            "loadings_": loadings * fit.unit,
            "explained_variance_": fit.variances * square,
            "explained_variance_ratio_": fit.variances / total,
            "noise_variance_": fit.noise * square,
            "mean_": fit.centre.value,
            "scale_": fit.scale,
        }
        numbers = {name: value.astype(dtype) for name, value in numbers.items()}
    return numbers | {
        "mutual_information_": float(np.log(fit.variances / fit.noise).sum() / 2),
        "log_likelihood_": float(fit.log_likelihoods[-1]),
        "log_likelihoods_": fit.log_likelihoods,
        "n_components_": k,
        "n_iter_": len(fit.log_likelihoods),
        "_centre": fit.centre.normalised(),
        "_gain": 1 / (fit.scale * fit.unit),
        "_loadings": loadings,
        "_noise": np.full(p, fit.noise),
        "_dtype": dtype,
    }
