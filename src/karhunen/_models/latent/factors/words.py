"""A factor analysis in sentences."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.fitted.parallel_analysis import PERCENTILE
from karhunen._messages import Option, listing, plural
from karhunen._results.captions import FACTORS
from karhunen._results.description import count_sentence
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._statistics.axis_tests import LEVEL
from karhunen._statistics.wilks import p_words

SALIENT = 0.3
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


def _extraction(model: Any) -> str:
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


def _blanks(model: Any, study: Study) -> list[str]:
    if study.blank is None:
        return []
    cells = plural(int(study.blank.sum()), "cell was", "cells were")
    n = f"{model.statistics_['n_samples']:,.0f} rows"
    n += "" if model.missing == "listwise" else ", the harmonic mean over the pairs of columns"
    how = "pairwise" if model._is_polychoric and model.missing != "listwise" else model.missing
    return [f"{cells} missing ({study.blank.mean():.1%}), and {_BLANKS[how]}. The tests count {n}."]


def notes(model: Any, study: Study) -> list[str]:
    return [_extraction(model), *_blanks(model, study)]


def on_correlations(model: Any, values: Array | None) -> list[str]:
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


def methods(model: Any, study: Study, count: int, tables: Collection[str]) -> str:
    sentences = notes(model, study)
    if model.n_components is None:
        sentences.append(count_sentence(count, model.n_components_, "factors"))
    if "bartlett_p_value" in model.statistics_:
        sentences.append("Adequacy was judged by KMO and Bartlett's test of sphericity.")
    if "p_value" in model.statistics_:
        sentences.append("The fit was tested by chi-square, and measured by RMSEA.")
    if "reliability" in tables:
        sentences.append("Scales were measured by Cronbach's alpha and McDonald's omega.")
    if model._centre is not None:
        kind = "Bartlett's" if model.scores == "bartlett" else "the regression"
        sentences.append(f"Factor scores were computed by {kind} method.")
    return " ".join(sentences)


def recommendation(model: Any, count: int) -> str:
    chance = f"those of {PERCENTILE}% of tables of unrelated columns"
    text = f"Parallel analysis recommends {plural(count, 'factor')}, by the eigenvalues that "
    text += f"exceed {chance} or stand clear of the noise that earlier factors leave."
    if not count:
        text = f"Parallel analysis finds no factor: no eigenvalue is above {chance}."
    if model.n_components is None and count > model.n_components_:
        text += f" So few columns can identify only {model.n_components_}."
    return text


def adequacy(statistics: dict[str, float], columns: pd.DataFrame) -> list[str]:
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
    if len(weak := columns.index[columns["kmo"] < 0.5]):
        sentences.append(f"KMO is below 0.5 for {listing(weak)}.")
    return sentences


def fit(statistics: dict[str, float], residuals: Array) -> list[str]:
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
    return [
        *sentences,
        f"The residual correlations have a root mean square of {statistics['rmsr']:.3f}, and "
        f"{large:.0%} of them exceed {_LARGE_RESIDUAL}.",
    ]


def loose_columns(salient: pd.DataFrame) -> list[str]:
    """`salient` is blank where a loading is small."""
    homes, members = salient.notna().sum(axis=1), salient.notna().sum()
    remarks = {
        f"No loading reaches {SALIENT} for": listing(homes.index[homes == 0], 8),
        f"Several loadings reach {SALIENT} for": listing(homes.index[homes > 1], 8),
        f"Fewer than three columns reach {SALIENT} on": FACTORS.listing(
            members.index[members < 3], 8
        ),
    }
    return [f"{text} {names}." for text, names in remarks.items() if names]
