"""The tables of a factor analysis."""

from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import percent, plural
from karhunen._models.base import parameters as check
from karhunen._models.latent.factors import words
from karhunen._models.latent.factors.adequacy import (
    Inspection,
    chance_eigenvalues,
    sampling_adequacy,
    scale_findings,
    scale_tables,
)
from karhunen._models.latent.factors.correlations import Items
from karhunen._models.latent.factors.solution import recommended
from karhunen._results.description import Description, cloud, variance_table
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.device import on_host
from karhunen._tables.names import by_component, component_names

_LISTED_COLUMNS = 500


def describe(model: Any, study: Study) -> Description:
    names, (p, k), statistics = study.table.column_labels, model.loadings_.shape, model.statistics_
    seen, shares = Inspection.of(model._correlation), model.explained_variance_ratio_
    has_rows = model._centre is not None and study.table.source.storage == "memory"
    values = study.table.dense().astype(float, copy=False) if has_rows else None
    if (chance := model._chance) is None:
        items, seed = None, check.seed(model.random_state)
        if model._is_polychoric and values is not None:
            items = Items.of(study.table, values, study.masses * study.sample_size)
        chance = chance_eigenvalues(model._correlation, statistics["n_samples"], seed, items)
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
    whole = by_component(model.loadings_, names).assign(communality=model.communalities_)
    whole["cross_loading"] = np.sum(np.abs(model.loadings_) >= words.SALIENT, axis=1) > 1
    tables["sorted_loadings"] = whole.loc[tables["factor_pattern"].index]
    if p <= _LISTED_COLUMNS:
        tables |= scale_tables(tables["column_coordinates"], _covariance(model, values, study))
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
        methods=words.methods(model, study, count, tables),
        tables=tables,
        statistics=statistics | {"recommended_components": count},
        notes=words.notes(model, study) + words.on_correlations(model, values),
        held=f"{plural(k, 'factor explains', 'factors explain')} {percent(shares.sum())} "
        "of the variance.",
        findings=[
            words.recommendation(model, count),
            *words.adequacy(statistics, tables["column_communalities"]),
            *words.fit(statistics, residuals),
            *words.loose_columns(tables["factor_pattern"]),
        ],
        closing=scale_findings(tables),
    )


def _covariance(model: Any, values: Array | None, study: Study) -> Array:
    """Scales sum the answers as they are, so these are Pearson's, with blanks taken pairwise."""
    if values is None:
        return np.asarray(model._correlation * model._spread * model._spread[:, None])
    weights, known = study.masses * study.sample_size, ~np.isnan(values)
    weights = weights * known.all(axis=1) if model.missing == "listwise" else weights
    centred = np.nan_to_num(values - np.nanmean(values, axis=0)) / model._spread
    counts, sums = (known.T * weights) @ known, (centred.T * weights) @ known
    products = ((centred.T * weights) @ centred - sums * sums.T / counts) / (counts - 1)
    units = model._spread / model._spread.max()
    return np.asarray(products * units * units[:, None])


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


def _communalities(model: Any, seen: Inspection) -> pd.DataFrame:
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
