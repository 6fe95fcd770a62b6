"""Confidence intervals for eigenvalues and loadings, by resampling the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from karhunen._analysis.readying import ready_study
from karhunen._linalg.fitted.influence import standard_errors
from karhunen._models.base import parameters as check
from karhunen._models.base.protocol import clone
from karhunen._models.pca.pca import PCA, Held
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.device import on_host
from karhunen._sources.memory import reserve
from karhunen._statistics.axis_tests import close_axes_notes
from karhunen._tables.names import by_component, component_names
from karhunen._tables.table import Table
from karhunen.errors import ParameterError

_SPARE = 2
"""Further components found in each resample, in case a kept one has changed places with them."""
_STUDENTISED_WORK = 2 * 10**7
"""Beyond it, the loadings' own standard errors cost much and add little."""
_LONGEST_REACH = 37
"""In logarithms: the span of double precision."""


@dataclass(frozen=True, eq=False)
class Intervals:
    """Bootstrap confidence intervals.

    Attributes
    ----------
    eigenvalues : DataFrame
        The columns `eigenvalue`, `lower` and `upper`.
    loadings, loadings_lower, loadings_upper : DataFrame
    notes : tuple of str
        Names any axes that are too close to be told apart.
    """

    eigenvalues: pd.DataFrame
    loadings: pd.DataFrame
    loadings_lower: pd.DataFrame
    loadings_upper: pd.DataFrame
    notes: tuple[str, ...]


def bootstrap(
    X: Any,
    model: PCA | None = None,
    *,
    n_resamples: int = 500,
    level: float = 0.95,
    weights: Any = None,
    weight_kind: str | None = None,
    random_state: Any = 0,
) -> Intervals:
    """Return intervals for a PCA's eigenvalues and loadings.

    Parameters
    ----------
    X : table
        Its numeric columns are used. Blanks are estimated afresh in each resample.
    model : PCA
        By default, all the components of the standardised columns.
    n_resamples : int
    level : float
        The share of samples whose interval should hold the true value.
    weights : column name or array
    weight_kind : "repeats" or "sampling"
        As in `analyze`.
    random_state : int, generator or None

    Notes
    -----
    Each resample's axes are matched to the fit's in order and sign. The intervals are symmetric
    bootstrap-t (Hall 1988), on a log scale for eigenvalues, with standard errors from the rows'
    influence. Rotated solutions, and the loadings of large tables, are not studentised. A note
    names neighbouring axes that Anderson's test cannot tell apart at the 1% level.
    """
    model = PCA(scale=True) if model is None else clone(model)
    check_resamplable(model)
    study = ready_study(X, model, Roles(weights=weights, weight_kind=weight_kind))
    model._fit_study(study)
    return intervals(model, study, n_resamples, level, check.seed(random_state))


def check_resamplable(model: Any) -> None:
    if not isinstance(model, PCA):
        raise ParameterError(f"The bootstrap takes a PCA, not {type(model).__name__}.")


def intervals(model: PCA, study: Study, n_resamples: int, level: float, seed: int) -> Intervals:
    """Symmetric bootstrap-t intervals (Hall 1988), on a log scale for the eigenvalues."""
    n_resamples = check.whole("bootstrap resamples", n_resamples, 20)
    level = check.fraction("level", level)
    held = Held(model)
    if held.decomposition.dtype.kind == "c":
        raise ParameterError("The bootstrap needs real data: complex loadings have no order.")
    k = min(model.n_components_, rank := held.decomposition.rank)
    loadings, values = on_host(model.loadings_)[:, :k], on_host(model.explained_variance_)[:k]
    reserve(
        16 * n_resamples * loadings.size, "The bootstrap", "Ask for fewer components or resamples."
    )
    is_fixed = model.rotation or held.met_blanks  # Spare components would change these.
    other = clone(model).set_params(n_components=k if is_fixed else min(k + _SPARE, rank))
    other.set_params(orient=None)
    if held.options.settings.validates_fill and held.met_blanks:  # Its count is not chosen again.
        count = k if model.rotation else max(k, len(held.filler.axes))
        other.set_params(n_components=count, missing="impute")
    rng, n = np.random.default_rng(seed), round(study.sample_size)
    of_logs, of_loadings = _errors(model, study.table, study.masses * n, k)
    log_ratios, ratios = np.empty((n_resamples, k)), np.empty((n_resamples, *loadings.shape))
    for draw in range(n_resamples):
        other.fit(study.table, sample_weight=(repeats := rng.multinomial(n, study.masses)))
        own = _errors(other, study.table, repeats, k)
        logs = np.log(
            np.maximum(on_host(other.explained_variance_)[:k] * reciprocal(values), 1e-16)
        )
        log_ratios[draw] = np.abs(logs) * _ratio(of_logs[:k], own[0][:k])
        matched, signs = _matched(other, held.axes[:k])
        gaps = on_host(other.loadings_)[:, matched] * signs - loadings
        ratios[draw] = np.abs(gaps) * _ratio(of_loadings[:, :k], own[1][:, matched])
    reach, width = (np.quantile(x, level, axis=0, method="weibull") for x in (log_ratios, ratios))
    lower, upper = values * np.exp(np.outer([-1, 1], np.minimum(reach, _LONGEST_REACH)))
    most: Any = np.inf
    if model.scale is True and model.rotation not in (
        "promax",
        "oblimin",
    ):  # They are correlations.
        most, upper = (
            held.decomposition.importance[:, None],
            np.minimum(upper, held.decomposition.total**2),
        )
    ends = {
        "eigenvalue": values,
        "lower": np.minimum(lower, values),
        "upper": np.maximum(upper, values),
    }
    names = study.table.column_labels
    least, greatest = np.maximum(loadings - width, -most), np.minimum(loadings + width, most)
    bounds = np.minimum(least, loadings), np.maximum(greatest, loadings)
    other.set_params(rotation=None).fit(study.table, sample_weight=study.weights)
    spectrum = Held(other).decomposition.shares
    notes = [] if model.rotation else close_axes_notes(spectrum, k, n)
    return Intervals(
        pd.DataFrame(ends, component_names(k)),
        by_component(loadings, names),
        by_component(bounds[0], names),
        by_component(bounds[1], names),
        tuple(notes),
    )


def _errors(model: PCA, table: Table, weights: Array, k: int) -> tuple[Array, Array]:
    """Return the standard errors of log eigenvalues and of loadings; ones where there are none."""
    held, ones = Held(model), np.ones(model.loadings_.shape)
    if model.rotation or table.source.storage != "memory":
        return ones[0], ones
    values, settings = held.completed(table).dense(), held.options.settings
    is_cheap = values.size * min(values.shape) * k <= _STUDENTISED_WORK
    of_logs, of_loadings = standard_errors(
        values, weights, held.decomposition, settings.scale, is_cheap
    )
    return of_logs, ones if of_loadings is None else of_loadings


def _ratio(original: Array, resampled: Array) -> Array:
    """A resample of very few rows may have no spread at all."""
    return np.asarray(original * reciprocal(np.maximum(resampled, 1e-3 * original)))


def _matched(resampled: PCA, axes: Array) -> tuple[Array, Array]:
    """Return the resample's axes that best match these, and their signs."""
    cosines = axes @ Held(resampled).axes.T
    own, matched = optimize.linear_sum_assignment(np.abs(cosines), maximize=True)
    return matched, np.copysign(1, cosines[own, matched])
