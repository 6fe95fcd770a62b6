"""The tables and words of a sparse PCA."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from karhunen._results.clouds import by_component, cloud, variance_table
from karhunen._results.description import Description
from karhunen._sources.arrays import reciprocal
from karhunen._sources.device import on_host
from karhunen._tables.names import component_names, percent, plural
from karhunen._tables.study import Study

if TYPE_CHECKING:
    from karhunen._models.linear.sparse.estimator import SparsePCA


def describe(model: "SparsePCA", study: Study) -> Description:
    names, axes = study.table.column_labels, model.components_.T
    shares, components = model.explained_variance_ratio_, component_names(model.n_components_)
    variances = variance_table(model.explained_variance_, shares)
    gains = reciprocal(np.sqrt(model._score_covariance.diagonal()))
    column_gains = model._total * reciprocal(model._spread / model.scale_)
    cost = {"n_nonzero": model.n_nonzero_, "cumulative": np.cumsum(shares)}
    tables = {
        "eigenvalues": variances,
        "components": variances,
        "sparsity": pd.DataFrame(cost | {"pca": np.cumsum(model._dense_shares)}, components),
        "column_coordinates": by_component(model.loadings_, names),
        "column_contributions": by_component(axes**2, names),
        "column_correlations": by_component(
            model._column_covariance.T * gains * column_gains[:, None], names
        ),
        "axes": by_component(axes, names),
        "score_correlation": by_component(
            model._score_covariance * np.outer(gains, gains), components
        ),
        **cloud("row", study.index, on_host(model._scores(study.table)), None, study.masses),
    }
    if (extra := study.extra_rows) is not None:
        tables |= cloud("supplementary_row", extra.index, model._scores(extra), None, None)
    finding = (
        f"The components use {int(axes.any(axis=1).sum()):,} of the "
        f"{plural(len(names), 'column')}. As many ordinary components would hold "
        f"{percent(model._dense_shares.sum())} of the variance."
    )
    return Description(
        title="Sparse PCA",
        methods=f"Columns were centred{' and scaled to unit variance' * model.scale}. Each "
        f"component's columns were chosen by the generalised power method (Journée, Nesterov, "
        f"Richtárik and Sepulchre 2010), {_rule(model)}, and their weights were not shrunk. "
        "Variances are adjusted for correlated scores (Zou, Hastie and Tibshirani 2006).",
        tables=tables,
        notes=_notes(model, study),
        findings=[finding],
        ddof=None if model.scale else 1,
    )


def _rule(model: "SparsePCA") -> str:
    if model.n_nonzero is not None:
        return "with their number fixed"
    if model.alpha is None:
        return "with a penalty of half its largest unpenalised loading"
    return f"with an L1 penalty of {model.alpha:g}"


def _notes(model: "SparsePCA", study: Study) -> list[str]:
    notes = [
        "Each column was standardised, so that its unit does not matter."
        if model.scale
        else "Columns were not standardised, so those that vary most are chosen first.",
        "Each variance is what a component adds to those before it, as scores may be correlated.",
    ]
    if model.n_components is None and model.alpha != 0 and np.size(model.n_nonzero) == 1:
        kept = plural(model.n_components_, "component was", "components were")
        notes.append(f"{kept} kept, by parallel analysis.")
    if model.n_nonzero is None and model.alpha is None:
        notes.append(
            "Each component's penalty was half its largest unpenalised loading. To choose the "
            "sparsity, give the number of non-zero loadings or alpha."
        )
    if study.blank is not None:
        cells = plural(int(study.blank.sum()), "missing cell was", "missing cells were")
        notes.append(f"{cells} estimated from the rest of the table.")
    return notes
