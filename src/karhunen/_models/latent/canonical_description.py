"""The tables and words of a canonical correlation analysis."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from karhunen._models.base.response import numeric_response
from karhunen._results.clouds import by_component, cloud, variance_table
from karhunen._results.description import Description
from karhunen._results.supplementary import correlations_with
from karhunen._results.wilks import wilks_finding, wilks_tests
from karhunen._sources.device import on_host
from karhunen._tables.names import component_names, plural
from karhunen._tables.study import Study
from karhunen._tables.table import as_table

if TYPE_CHECKING:
    from karhunen._models.latent.canonical import CanonicalCorrelation


def describe(model: "CanonicalCorrelation", study: Study) -> Description:
    response, k = numeric_response(study.y, study.table, study.n_rows), model.n_components_
    x_names, y_names = study.table.column_labels, pd.Index(response.names)
    if set(map(str, x_names)) & set(y_names):
        y_names = "y: " + y_names
    u, v = on_host(model._variates(study.table, 0)), model._variates(as_table(response.values), 1)
    crossed = correlations_with(u, response.values, study.masses)
    on_map = by_component(np.r_[model.x_loadings_, crossed], x_names.append(y_names))
    squares = model._spectrum**2
    eigenvalues = variance_table(squares, squares / (squares.sum() or 1))
    tables = {
        "eigenvalues": eigenvalues,
        "components": eigenvalues[:k],
        "column_coordinates": on_map,
        "column_correlations": on_map,
        **cloud("row", study.index, u, None, study.masses),
        "row_y_variates": by_component(v, study.index),
    }
    sides = zip("xy", (x_names, y_names), (model.x_loadings_, model.y_loadings_), strict=True)
    for side, (name, names, loadings) in enumerate(sides):
        raw = model._coefficients[side]
        tables |= {
            f"{name}_structure": by_component(loadings, names),
            f"{name}_coefficients": by_component(raw, names),
            f"{name}_standardized": by_component(raw * model._spreads[side][:, None], names),
        }
    shares = {
        "x_by_own": model.x_loadings_,
        "x_by_other": correlations_with(v, study.table.dense(), study.masses),
        "y_by_own": model.y_loadings_,
        "y_by_other": crossed,
    }
    tables["redundancy"] = pd.DataFrame(
        {name: np.mean(values**2, axis=0) for name, values in shares.items()}, component_names(k)
    )
    if (extra := study.extra_rows) is not None:
        tables |= cloud("supplementary_row", extra.index, model._variates(extra, 0), None, None)
    found = Description(
        title="Canonical correlation analysis",
        methods=f"They were related to a second table of {plural(len(y_names), 'column')}.",
        tables=tables,
        held=f"A second table of {plural(len(y_names), 'column')} shares "
        f"{plural(len(squares), 'pair')} of variates with them.",
        statistics={"first_correlation": float(model._spectrum[0])},
        notes=[
            "The maps show the first table's variates, and the correlations of both tables' "
            "columns with them. Each eigenvalue is a squared canonical correlation."
        ],
        findings=[
            f"The first pair of variates has a {'shrunken ' * model._is_regularised}correlation "
            f"of {model._spectrum[0]:.3f}. The first table's variate explains "
            f"{tables['redundancy']['y_by_other'].iloc[0]:.1%} of the second table's variance."
        ],
    )
    if model._is_regularised:
        found.methods += f" A ridge of {model.regularization} was added to the correlations."
        found.notes.append("With a ridge there are no tests. Judge the pairs on held-out rows.")
        return found
    with np.errstate(divide="ignore"):
        ratios = squares / (1 - squares)
    tests = wilks_tests(ratios, model._ranks[0], model._ranks[1], study.sample_size)
    tables["wilks_tests"] = tests
    found.findings.append(wilks_finding(tests, "canonical correlation"))
    found.methods += " The correlations were tested in turn by Wilks' lambda, with Rao's F."
    return found
