"""The tables and sentences of a factor analysis."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.fitted.parallel_analysis import PERCENTILE
from karhunen._messages import Caution, Detail, Option, listing, percent, plural
from karhunen._models.base import parameters as check
from karhunen._models.latent.factors import adequacy
from karhunen._models.latent.factors.adequacy import SALIENT, Inspection
from karhunen._models.latent.factors.correlations import Items
from karhunen._results.captions import FACTORS
from karhunen._results.description import Description, count_sentence, point_tables, variance_table
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.device import on_host
from karhunen._statistics.axis_tests import LEVEL
from karhunen._statistics.wilks import p_words
from karhunen._tables.names import by_component, component_names

_LISTED_COLUMNS = 500
_FEW_LEVELS = 7
_LARGE_RESIDUAL = 0.05
_METHODS = {
    "ml": "maximum likelihood",
    "principal_axis": "iterated principal axes",
    "minres": "minimum residuals",
}
_BLANKS = {
    "impute": "the correlations were estimated from all the other cells by EM",
    "pairwise": "each correlation came from the rows that have both values",
    "listwise": "the correlations came from the complete rows alone",
}
_GRADES = {0.9: "excellent", 0.8: "good", 0.7: "fair", 0.6: "mediocre", 0.5: "poor", 0: "too low"}


def describe(model: Any, study: Study) -> Description:
    names, statistics = study.table.column_labels, model.statistics_
    p, k = model.loadings_.shape
    shares = model.explained_variance_ratio_
    spectrum = Inspection.of(model._correlation)
    has_rows = model._centre is not None and study.table.source.storage == "memory"
    values = study.table.dense().astype(float, copy=False) if has_rows else None
    if (chance := model._chance) is None:
        items, seed = None, check.seed(model.random_state)
        if model._is_polychoric and values is not None:
            items = Items.of(study.table, values, study.masses * study.sample_size)
        n = statistics["n_samples"]
        chance = adequacy.chance_eigenvalues(model._correlation, n, seed, items)
    eigenvalues = variance_table(spectrum.values, spectrum.values / p)
    pattern = by_component(model.loadings_, names)
    salient = _sorted_pattern(pattern)
    tables = {
        "eigenvalues": eigenvalues,
        "components": variance_table(shares * p, shares),
        "component_thresholds": eigenvalues.assign(parallel_analysis=chance),
        "factor_tests": test_table(statistics),
        "factor_pattern": salient,
        "column_coordinates": pattern,
        "column_correlations": by_component(model.structure_, names),
        "column_communalities": _communalities(model, spectrum).set_axis(names),
        "column_score_weights": by_component(model._weights, names),
    }
    whole = pattern.assign(communality=model.communalities_)
    whole["cross_loading"] = np.sum(np.abs(model.loadings_) >= SALIENT, axis=1) > 1
    tables["sorted_loadings"] = whole.loc[salient.index]
    if p <= _LISTED_COLUMNS:
        tables |= adequacy.scale_tables(pattern, _covariance(model, values, study))
    if model.rotation and k > 1:
        extracted = np.sum(model._unrotated**2, axis=0)
        tables["factor_extraction"] = variance_table(extracted, extracted / p)
        tables["column_unrotated"] = by_component(model._unrotated, names)
    if model.rotation in ("promax", "oblimin") and k > 1:
        tables["factor_correlation"] = by_component(model.factor_correlation_, component_names(k))
        tables["factor_structure"] = tables["column_correlations"].loc[salient.index]
    residuals = model._correlation - model._unrotated @ model._unrotated.T
    np.fill_diagonal(residuals, 0)
    if p <= _LISTED_COLUMNS:
        tables["column_intercorrelations"] = pd.DataFrame(model._correlation, names, names)
        tables["column_residuals"] = pd.DataFrame(residuals, names, names)
    if model._centre is not None:
        scores = on_host(model._scores(study.table))
        tables |= point_tables("row", study.index, scores)
        if (extra := study.extra_rows) is not None:
            tables |= point_tables("supplementary_row", extra.index, model._scores(extra))
    if model._scales:
        parts = [model._scales.scores(rows) for rows in (study.table, study.extra_rows) if rows]
        tables["scale_scores"] = pd.concat(parts)
    count = adequacy.recommended_count(spectrum.values, chance)
    return Description(
        title="Factor analysis",
        methods=_methods(model, study, count, tables),
        tables=tables,
        statistics=statistics | {"recommended_components": count},
        notes=_notes(model, study) + _correlation_notes(model, values),
        held=f"{plural(k, 'factor explains', 'factors explain')} {percent(shares.sum())} "
        "of the variance.",
        findings=[
            Detail(_recommendation(model, count)),
            *adequacy_findings(statistics, tables["column_communalities"].get("kmo")),
            *map(Detail, _fit_findings(statistics, residuals)),
            *map(Caution, _loose_findings(salient)),
        ],
        closing=adequacy.scale_findings(tables),
    )


def _covariance(model: Any, values: Array | None, study: Study) -> Array:
    """Return Pearson's covariances, with blanks taken pairwise: scales sum answers as they are."""
    if values is None:
        return np.asarray(model._correlation * model._spread * model._spread[:, None])
    is_used = ~np.isnan(values).any(axis=1) | (model.missing != "listwise")
    return adequacy.pairwise_covariance(values, study.masses * study.sample_size * is_used)


def test_table(statistics: dict[str, float]) -> pd.DataFrame:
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
    return pattern.where(sizes >= SALIENT).iloc[order]


def _communalities(model: Any, spectrum: Inspection) -> pd.DataFrame:
    squares = model.loadings_.astype(float) ** 2
    common = np.sum(model._unrotated**2, axis=1)
    table = pd.DataFrame({"communality": common, "uniqueness": model._noise})
    # The number of factors that a column needs (Hofmann 1978).
    table["complexity"] = squares.sum(axis=1) ** 2 * reciprocal(np.sum(squares**2, axis=1))
    if spectrum.inverse is not None:
        table.insert(0, "initial", 1 - 1 / spectrum.inverse.diagonal())
        table["kmo"] = adequacy.sampling_adequacy(model._correlation, spectrum.inverse)[1]
    return table


def _extraction_sentence(model: Any) -> str:
    factors = plural(model.n_components_, "factor was", "factors were")
    kind = "polychoric " * model._is_polychoric
    text = f"{factors} extracted from the {kind}correlations by {_METHODS[model.method]}"
    if not model.rotation or model.n_components_ == 1:
        return f"{text}, and not rotated."
    kaiser = model.kaiser_normalization
    how = "with" if kaiser or (kaiser is None and model.rotation == "varimax") else "without"
    how += " Kaiser normalisation"
    if kaiser is None and model.rotation == "promax":
        how = "from a Kaiser-normalised varimax"
    power = " (power 4)" * (model.rotation == "promax")
    return f"{text}, and rotated by {model.rotation}{power}, {how}."


def _notes(model: Any, study: Study) -> list[str]:
    """Return how the factors were extracted, and what was done about any blanks."""
    if study.blank is None:
        return [_extraction_sentence(model)]
    cells = plural(int(study.blank.sum()), "cell was", "cells were")
    n = f"{model.statistics_['n_samples']:,.0f} rows"
    n += "" if model.missing == "listwise" else ", the harmonic mean over the pairs of columns"
    how = "pairwise" if model._is_polychoric and model.missing != "listwise" else model.missing
    blanks = f"{cells} missing ({study.blank.mean():.1%}), and {_BLANKS[how]}. The tests count {n}."
    return [_extraction_sentence(model), blanks]


def _correlation_notes(model: Any, values: Array | None) -> list[str]:
    if model._is_polychoric:
        return ["The tests assume Pearson's correlations, and are only a rough guide with these."]
    if values is None or np.any(values[:200] % 1 > 0):
        return []
    levels = max(len(np.unique(column[~np.isnan(column)])) for column in values[:2000].T)
    sentence = (
        f"The items have at most {levels} levels, so Pearson's correlations understate their "
        f"ties. Try {Option('correlation', 'polychoric')}."
    )
    return [sentence] * (levels <= _FEW_LEVELS)


def _methods(model: Any, study: Study, count: int, tables: Collection[str]) -> str:
    sentences = _notes(model, study)
    if model.n_components is None:
        sentences.append(count_sentence(count, model.n_components_, "factors"))
    if "bartlett_p_value" in model.statistics_:
        sentences.append("Adequacy was judged by KMO and Bartlett's test of sphericity.")
    if "p_value" in model.statistics_:
        sentences.append("The fit was tested by chi-square, and measured by RMSEA.")
    if "reliability" in tables:
        sentences.append("Scales were measured by Cronbach's alpha and McDonald's omega.")
    if model._scales:
        sentences.append(model._scales.words)
    if model._centre is not None:
        kind = "Bartlett's" if model.scores == "bartlett" else "the regression"
        sentences.append(f"Factor scores were computed by {kind} method.")
    return " ".join(sentences)


def _recommendation(model: Any, count: int) -> str:
    chance = f"those of {PERCENTILE}% of tables of unrelated columns"
    text = f"Parallel analysis recommends {plural(count, 'factor')}, by the eigenvalues that "
    text += f"exceed {chance} or stand clear of the noise that earlier factors leave."
    if not count:
        text = f"Parallel analysis finds no factor: no eigenvalue is above {chance}."
    if model.n_components is None and count > model.n_components_:
        text += f" So few columns can identify only {model.n_components_}."
    return text


def adequacy_findings(statistics: dict[str, float], by_column: pd.Series) -> list[str]:
    """Return the sentences on KMO, whole and of each column, and on Bartlett's test."""
    if "kmo" not in statistics:
        return []
    kmo, p_value = statistics["kmo"], statistics["bartlett_p_value"]
    grade = next(word for least, word in _GRADES.items() if kmo >= least)
    verdict = "finds" if p_value < LEVEL else "finds no"
    sentences = [
        f"Sampling adequacy is {grade} (KMO = {kmo:.3f}), and Bartlett's test {verdict} "
        f"correlations to factor (χ² = {statistics['bartlett_chi_square']:,.2f}, "
        f"df = {statistics['bartlett_df']:,.0f}, {p_words(p_value)})."
    ]
    if kmo < 0.5 or not p_value < LEVEL:
        sentences[0] = Caution(sentences[0])
    if len(weak := by_column.index[by_column < 0.5]):
        sentences.append(Caution(f"KMO is below 0.5 for {listing(weak)}."))
    return sentences


def _fit_findings(statistics: dict[str, float], residuals: Array) -> list[str]:
    p, sentences = len(residuals), []
    if statistics.get("df", 1) <= 0:
        return ["The model has no degrees of freedom, so its fit cannot be tested."]
    if "p_value" in statistics:
        verdict = "rejects" if statistics["p_value"] < LEVEL else "does not reject"
        tli = f", TLI {statistics['tli']:.3f}" if "tli" in statistics else ""
        sentences.append(
            f"The test of fit {verdict} an exact fit (χ² = {statistics['chi_square']:,.2f}, "
            f"df = {statistics['df']:,.0f}, {p_words(statistics['p_value'])}). RMSEA is "
            f"{statistics['rmsea']:.3f} (90% interval {statistics['rmsea_lower']:.3f} to "
            f"{statistics['rmsea_upper']:.3f}){tli} and BIC {statistics['bic']:,.1f}."
        )
    large = np.count_nonzero(np.abs(residuals) > _LARGE_RESIDUAL) / (p * (p - 1))
    sentences.append(
        f"The residual correlations have a root mean square of {statistics['rmsr']:.3f}, and "
        f"{large:.0%} of them exceed {_LARGE_RESIDUAL}."
    )
    return sentences


def _loose_findings(salient: pd.DataFrame) -> list[str]:
    """Name the columns and factors with too few or too many `salient` (non-blank) loadings."""
    homes, members = salient.notna().sum(axis=1), salient.notna().sum()
    thin = FACTORS.listing(members.index[members < 3], 8)
    remarks = {
        f"No loading reaches {SALIENT} for": listing(homes.index[homes == 0], 8),
        f"Several loadings reach {SALIENT} for": listing(homes.index[homes > 1], 8),
        f"Fewer than three columns reach {SALIENT} on": thin,
    }
    return [f"{text} {names}." for text, names in remarks.items() if names]
