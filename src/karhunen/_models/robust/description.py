"""The tables and words of a PCA under weights of its own finding."""

from dataclasses import replace

import numpy as np
import pandas as pd

from karhunen._linalg.fitted.residuals import Plane
from karhunen._models.pca import outliers
from karhunen._models.robust.reweighted import KINDS, Reweighted
from karhunen._models.robust.reweighting import TAIL
from karhunen._results.description import Description
from karhunen._tables.names import plural
from karhunen._tables.study import Study

_MEANINGS = ("far along the components", "far off them", "both")


def describe(model: Reweighted, study: Study, title: str, methods: str) -> Description:
    """Return the PCA's description, with the distances and cut-offs of the robust fit."""
    pca, weights = model._pca, model.weights_.astype(float)
    study = replace(study, table=study.table.with_values(study.table.dense()), weights=weights)
    found = pca._describe(study)
    bounds = {"t2_limit": model.score_cutoff_**2, "spe_limit": model.orthogonal_cutoff_**2}
    checked = model.check(study.table)
    diagnostics = _squared(checked, bounds)
    flagged = outliers.flagged_rows(diagnostics, bounds)
    plane = Plane(pca._fitted, pca._blank_filler())
    causes = outliers.outlier_table(plane, study.table, diagnostics, flagged)
    checked = checked.drop(columns="outlier")
    found.tables |= {
        "row_weights": pd.DataFrame({"weight": weights}, study.index),
        "row_distances": checked,
        "diagnostics": diagnostics,
        "outliers": pd.concat([checked.iloc[flagged], causes.drop(columns=["t2", "spe"])], axis=1),
    }
    if study.extra_rows is not None:
        found.tables["new_row_diagnostics"] = _squared(model.check(study.extra_rows), bounds)
    cutoffs = {"score_cutoff": model.score_cutoff_, "orthogonal_cutoff": model.orthogonal_cutoff_}
    scaled = " and scaled to unit variance" * pca._options.settings.scale
    methods += (
        f" Columns were centred{scaled} under those weights, and variances were made consistent "
        f"for normal data. Both cut-offs are {1 - TAIL:.1%} points."
    )
    if study.blank is not None:
        methods += " Missing cells were estimated from the same model."
    if model.n_components is None:
        kept = plural(model.n_components_, "component was", "components were")
        found.notes.append(f"{kept} kept, by parallel analysis of the regular rows.")
        methods += " The number of components was chosen by parallel analysis (Horn 1965)."
    found.findings.append(_tally(checked["kind"]))
    found.notes.append("Variances, shares and correlations are those of the weighted rows.")
    return replace(
        found, title=title, methods=methods, statistics=cutoffs | bounds, masses=study.masses
    )


def _squared(checked: pd.DataFrame, bounds: dict[str, float]) -> pd.DataFrame:
    t2, spe = np.square(checked[["score_distance", "orthogonal_distance"]].to_numpy().T)
    return outliers.alarm_table(t2, spe, bounds, checked.index)


def _tally(kinds: pd.Series) -> str:
    counts = kinds.value_counts()
    parts = [
        f"{counts[kind]:,} {meaning} ({kind})"
        for kind, meaning in zip(KINDS[1:], _MEANINGS, strict=True)
        if kind in counts
    ]
    beyond = f"Rows beyond a cut-off: {', '.join(parts)}." if parts else "No row passes a cut-off."
    return f"{beyond} By chance, about {TAIL:.1%} of regular rows pass each of the two."
