"""The tables and words of a kernel PCA."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from karhunen._models.nonlinear.plane import flat_view, scaling_note
from karhunen._results.clouds import by_component, cloud, variance_table
from karhunen._results.description import Description
from karhunen._results.supplementary import correlations_with
from karhunen._sources.arrays import Array
from karhunen._sources.device import on_host
from karhunen._tables.names import percent, quoted
from karhunen._tables.study import Study
from karhunen._tables.table import Table, as_table

if TYPE_CHECKING:
    from karhunen._models.nonlinear.kernel.estimator import KernelPCA

_GRID = 30
_CONTOURED = 10
_DESCRIBED = 3
_STRONG = 0.5
_FORMULAS = {
    "rbf": "the Gaussian kernel exp(-{gamma:.4g} |x - y|²)",
    "laplacian": "the Laplacian kernel exp(-{gamma:.4g} |x - y|₁)",
    "poly": "the polynomial kernel ({gamma:.4g} x·y {coef0:+g})^{degree}",
    "sigmoid": "the sigmoid kernel tanh({gamma:.4g} x·y {coef0:+g})",
    "cosine": "the cosine kernel",
    "linear": "the linear kernel",
    "precomputed": "a precomputed kernel",
}


def describe(model: "KernelPCA", study: Study) -> Description:
    axes, kernel = model._axes, model._axes.kernel
    has_rows = kernel.name != "precomputed"

    def distances(table: Table) -> Array | None:
        if not (has_rows and axes.is_definite):
            return None
        return on_host(model._mapped(table, axes.squared_distances, 1))[:, 0]

    scores = on_host(model._own_scores(study.table))
    variances = variance_table(model.explained_variance_, model.explained_variance_ratio_)
    tables = {"eigenvalues": variances, "components": variances}
    tables |= cloud("row", study.index, scores, distances(study.table), study.masses)
    if (extra := study.extra_rows) is not None:
        placed = on_host(model._scores(extra))
        tables |= cloud("supplementary_row", extra.index, placed, distances(extra), None)
    formula = "the given kernel function" if callable(kernel.name) else _FORMULAS[kernel.name]
    formula = formula.format_map(vars(kernel))
    found = Description(
        title="Kernel principal component analysis",
        methods=f"It used {formula}{' on standardised columns' * model._is_scaled}, centred in "
        "feature space (Schölkopf, Smola and Müller 1998). Variances divide by n - 1.",
        tables=tables,
        statistics={} if kernel.gamma is None else {"gamma": kernel.gamma},
        notes=[scaling_note(model._is_scaled)] * has_rows,
        findings=[f"Variances are those in the feature space of {formula}, not of the columns."],
    )
    if kernel.gamma is not None and model.gamma is None:
        found.notes.append(
            f"gamma was set to {kernel.gamma:.4g} from the spread of the rows. A larger one "
            "brings out finer structure."
        )
    if (m := len(axes.reference)) < study.n_rows:
        found.statistics["landmark_coverage"] = axes.coverage
        found.methods += f" It was approximated from {m:,} random landmarks (Nyström's method)."
        found.findings.append(
            f"The {m:,} landmarks span {percent(axes.coverage)} of that variance. The shares "
            "together fall short by at most the rest."
        )
    if has_rows and study.table.source.storage == "memory":
        _add_columns(found, model, study, scores)
    return found


def _add_columns(found: Description, model: "KernelPCA", study: Study, scores: Array) -> None:
    """Kernel components have no loadings; correlations and contours tie them to the columns."""
    values = correlations_with(scores, study.table.dense(), study.masses)
    correlations = by_component(values, study.table.column_labels)
    found.tables["column_correlations"] = correlations
    for axis, column in correlations.iloc[:, :_DESCRIBED].items():
        name = column.abs().idxmax()
        if abs(r := column[name]) >= _STRONG:
            verb = "rises" if r > 0 else "falls"
            found.findings.append(f"{axis} {verb} most with {quoted(name)} (correlation {r:.2f}).")
        elif r:
            found.findings.append(f"{axis} follows no single column in a straight line.")
    if (view := flat_view(study, model._is_scaled)) is None:
        return
    plane = view.frame(study.table, study.index)
    low, high = plane.min().to_numpy(), plane.max().to_numpy()
    spare = 0.06 * (high - low)
    sides = np.linspace(low - spare, high + spare, _GRID).T
    grid = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)
    heights = model._scores(as_table(view.rows_at(grid)))[:, :_CONTOURED]
    places = pd.DataFrame(grid, columns=["x", "y"])
    found.tables["row_plane"] = plane
    found.tables["kernel_contours"] = places.join(by_component(heights, places.index))
