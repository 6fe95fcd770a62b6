"""The maximum-likelihood fit of probabilistic PCA."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.finite import CellError
from karhunen._linalg.basics.settings import Settings, divisors
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._models.base import parameters as check
from karhunen._models.base.warn import warn
from karhunen._models.latent.likelihood import LEAST_NOISE, isotropic_em
from karhunen._models.latent.rows import Observed
from karhunen._models.pca.estimator import PCA
from karhunen._models.pca.held import Held
from karhunen._models.pca.options import options_of
from karhunen._models.pca.spectrum import parallel_analysis, whole_spectrum
from karhunen._option import parameter
from karhunen._sources.arrays import Array, epsilon, result_type
from karhunen._sources.memory import reserve
from karhunen._sources.threads import blas_for
from karhunen._tables.names import plural
from karhunen._tables.table import Table
from karhunen.errors import DataError, ParameterError

_BOUNDED_COLUMNS = 500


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


def plain_pca(model: Any, n_components: Any) -> PCA:
    return PCA(n_components, scale=model.scale, ddof=0, random_state=model.random_state)


def fit_model(model: Any, table: Table, weights: Any) -> dict[str, Any]:
    """Return the fitted attributes."""
    tolerance, limit = check.number("tol", model.tol), check.whole("max_iter", model.max_iter)
    pca, p = plain_pca(model, model.n_components), table.source.n_columns
    settings = options_of(pca, table).settings
    if p < 2:
        raise DataError("The data has 1 feature(s) (column), and signal and noise need 2.")
    if settings.count is not None and not 0 < settings.count < p:
        raise ParameterError(
            f"{parameter('n_components', settings.count)} does not suit {p:,} columns: the signal "
            f"and the noise each need a direction. Ask for 1 to {p - 1:,}."
        )
    if model.n_components is None:
        pca.n_components = max(parallel_analysis(table, weights, settings).count, 1)
    bound = np.nan
    try:
        fit = _closed_form(fitted := _leading(pca, table, weights))
        bound = _loss_bound(table.weighted(weights), settings, fitted)
    except CellError as error:
        if not np.isnan(error.value):
            raise
        fit = _by_em(pca, table.weighted(weights), tolerance, limit)
    if fit.is_noiseless:
        warn(
            f"With {plural(len(fit.axes), 'component')} no noise is left, so the covariance "
            "matrix is singular and the likelihood has no maximum. Scores and estimates hold, but "
            "not the likelihood, information or standard errors. For those, keep fewer components."
        )
    return _attributes(fit, result_type(table.source.dtype)) | {"information_loss_bound_": bound}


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


def _leading(pca: PCA, table: Table, weights: Any) -> Decomposition:
    fitted, p = Held(pca.fit(table, sample_weight=weights)).decomposition, table.source.n_columns
    if not fitted.total:
        raise DataError("No column varies from row to row, so there are no components.")
    if len(fitted.axes) == p:  # A share of the variance took every direction.
        pca.n_components = p - 1
        return Held(pca.fit(table, sample_weight=weights)).decomposition
    return fitted


def _closed_form(fitted: Decomposition) -> _Fit:
    (k, p), moments = fitted.axes.shape, fitted.moments
    unit = fitted.total / p**0.5
    noise = (fitted.rest / unit) ** 2 / (p - k)
    is_noiseless = bool(noise <= (10 * epsilon(fitted.dtype)) ** 2 or fitted.is_null.any())
    noise = max(noise, LEAST_NOISE) if is_noiseless else noise
    variances = np.maximum((fitted.deviations / unit) ** 2, noise)
    logs = np.log(variances).sum() + (p - k) * np.log(noise) + 2 * np.log(fitted.scale * unit).sum()
    likelihood = np.array([-moments.weight / 2 * (p * np.log(2 * np.pi * np.e) + logs)])
    return _Fit(
        moments.centre, fitted.scale, unit, fitted.axes, variances, noise, likelihood, is_noiseless
    )


def _by_em(pca: PCA, table: Table, tolerance: float, limit: int) -> _Fit:
    data = Observed.of(table)
    spread, p = data.spread, table.source.n_columns
    scale = divisors(spread, check.scale(pca.scale))
    unit = float(np.hypot.reduce(spread / scale)) / p**0.5 or 1.0
    values = np.divide(data.centred, scale * unit, out=data.centred)
    first = _leading(pca.set_params(scale=False), table.with_values(values), data.weights)
    k = len(first.axes)
    purpose = f"EM for {k:,} components of {p:,} columns"
    reserve(8 * (6 * p * (k + 1) ** 2 + values.size), purpose, "Ask for fewer components.")
    values[data.blank] = np.nan
    start, noise = first.axes.T * first.deviations, first.rest**2 / (p - k)
    with blas_for(values.size):
        found = isotropic_em(values, data.weights, start, noise, tolerance, limit)
    is_noiseless = found.noise <= 2 * LEAST_NOISE
    if found.change > tolerance and not is_noiseless:
        warn(
            f"After {plural(limit, 'iteration')} EM still moved by {found.change:.1e}, where "
            f"{tolerance:g} was wanted. Raise {parameter('max_iter')}, or ask for fewer components."
        )
    left, sizes, _ = np.linalg.svd(found.loadings, full_matrices=False)
    return _Fit(
        centre=Centre(data.centre.origin, data.centre.offset + found.mean * scale * unit),
        scale=scale,
        unit=unit,
        axes=(left * leading_phases(left.T, 1e-5)).T,
        variances=sizes**2 + found.noise,
        noise=found.noise,
        log_likelihoods=found.log_likelihoods - data.counts @ np.log(scale * unit),
        is_noiseless=is_noiseless,
    )


def _attributes(fit: _Fit, dtype: np.dtype[Any]) -> dict[str, Any]:
    k, p = fit.axes.shape
    loadings = fit.axes.T * np.sqrt(fit.variances - fit.noise)
    with np.errstate(over="ignore", under="ignore"):
        square = np.float64(fit.unit) ** 2
        numbers = {
            "components_": fit.axes,
            "loadings_": loadings * fit.unit,
            "explained_variance_": fit.variances * square,
            "explained_variance_ratio_": fit.variances
            / (fit.variances.sum() + (p - k) * fit.noise),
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
