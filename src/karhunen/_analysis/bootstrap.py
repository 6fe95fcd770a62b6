"""Confidence intervals for eigenvalues and loadings, by resampling the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from karhunen._analysis.readying import ready_study
from karhunen._models.base import parameters as check
from karhunen._models.base.protocol import clone
from karhunen._models.pca.estimator import PCA
from karhunen._models.pca.held import Held
from karhunen._results.axes import close_axes_notes
from karhunen._results.clouds import by_component
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.device import on_host
from karhunen._sources.memory import reserve
from karhunen._tables.names import component_names
from karhunen._tables.study import Roles, Study
from karhunen.errors import ParameterError

_SPARE = 2
"""Further components found in each resample, in case a kept one has changed places with them."""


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
        Repeats of each row.
    random_state : int, generator or None
    """
    model = PCA(scale=True) if model is None else clone(model)
    check_resamplable(model)
    study = ready_study(X, model, Roles(weights=weights))[0]
    model._fit_study(study)
    return intervals(model, study, n_resamples, level, check.seed(random_state))


def check_resamplable(model: Any) -> None:
    if not isinstance(model, PCA):
        raise ParameterError(f"The bootstrap takes a PCA, not {type(model).__name__}.")


def intervals(model: PCA, study: Study, n_resamples: int, level: float, seed: int) -> Intervals:
    n_resamples, tail = (
        check.whole("bootstrap resamples", n_resamples, 20),
        (1 - check.fraction("level", level)) / 2,
    )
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
    rng, n = np.random.default_rng(seed), round(study.sample_size)
    drawn_values, drawn_loadings = (
        np.empty((n_resamples, k)),
        np.empty((n_resamples, *loadings.shape)),
    )
    for draw in range(n_resamples):
        other.fit(study.table, sample_weight=rng.multinomial(n, study.masses))
        drawn_values[draw] = on_host(other.explained_variance_)[:k]
        drawn_loadings[draw] = _aligned(other, held.axes[:k])

    # On a log scale a variance is nearly normal, and the bias of its rank can be taken off.
    logs = np.log(np.maximum(drawn_values * reciprocal(values), 1e-16))
    reach = special.stdtrit(max(n - 1, 1), 1 - tail) * logs.std(axis=0, ddof=1)
    lower, upper = values * np.exp(-logs.mean(axis=0) + np.outer([-1, 1], reach))
    ends = {
        "eigenvalue": values,
        "lower": np.minimum(lower, values),
        "upper": np.maximum(upper, values),
    }
    names = study.table.column_labels
    bounds = (
        by_component(each, names) for each in np.quantile(drawn_loadings, [tail, 1 - tail], axis=0)
    )
    other.set_params(rotation=None).fit(study.table, sample_weight=study.weights)
    spectrum = Held(other).decomposition.shares
    notes = [] if model.rotation else close_axes_notes(spectrum, k, n)
    return Intervals(
        pd.DataFrame(ends, component_names(k)),
        by_component(loadings, names),
        next(bounds),
        next(bounds),
        tuple(notes),
    )


def _aligned(resampled: PCA, axes: Array) -> Array:
    """Return the resample's loadings in the order, and with the signs, that best match the axes."""
    cosines = axes @ Held(resampled).axes.T
    own, matched = optimize.linear_sum_assignment(np.abs(cosines), maximize=True)
    return np.asarray(
        on_host(resampled.loadings_)[:, matched] * np.copysign(1, cosines[own, matched])
    )
