"""The tables and words of a principal geodesic analysis."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from karhunen._results.clouds import by_component, cloud, variance_table
from karhunen._results.description import Description
from karhunen._tables.names import component_names, listing
from karhunen._tables.study import Study

if TYPE_CHECKING:
    from karhunen._models.nonlinear.geodesic.estimator import PGA

_TRACED = 10
_STEPS = (-2, -1, 0, 1, 2)


def describe(model: "PGA", study: Study) -> Description:
    manifold, shape, axes = model._manifold, model._base.shape, model.components_
    vectors = model._tangents(study.table if study.data is None else model._table(study.data))
    squares = np.sum(vectors**2, axis=1)
    names, entries = manifold.coordinate_names(shape), manifold.entry_names(shape)
    if model.manifold_ == "sphere" and any(isinstance(x, str) for x in model._columns or ()):
        names = entries = list(study.table.column_labels)
    deviations = np.sqrt(model.explained_variance_)
    tables = {
        "eigenvalues": variance_table(model._variances, model._variances / (model._total or 1)),
        "components": variance_table(model.explained_variance_, model.explained_variance_ratio_),
        "frechet_mean": pd.DataFrame({"mean": model._base.ravel()}, entries),
        "column_coordinates": by_component(axes.T * deviations, names),
        "column_contributions": by_component(axes.T**2, names),
        **cloud("row", study.index, vectors @ axes.T, squares, study.masses),
    }
    if (extra := study.extra_rows) is not None:
        placed = model._tangents(extra)
        reach = np.sum(placed**2, axis=1)
        tables |= cloud("supplementary_row", extra.index, placed @ axes.T, reach, None)
    traced = (axes * deviations[:, None])[:_TRACED]
    along = manifold.exp(model._base, np.kron(traced, np.array(_STEPS)[:, None]))
    index = [f"{name} {step:+d} SD" for name in component_names(len(traced)) for step in _STEPS]
    tables[manifold.table] = pd.DataFrame(along.reshape(len(along), -1), index, entries)

    spread = float(np.sqrt(study.masses @ squares))
    unit = " radians" if np.isfinite(manifold.convex_radius) else ""
    found = Description(
        title="Principal geodesic analysis",
        methods=f"Rows were taken as {manifold.noun}, with distance measured by {manifold.metric}. "
        "They were mapped to the tangent space at their Fréchet mean, and analysed there by PCA "
        "(Fletcher and others 2004). Variances divide by n - 1.",
        tables=tables,
        statistics={"rms_distance": spread},
        findings=[f"The {manifold.noun} typically lie {spread:.3g}{unit} from their Fréchet mean."],
    )
    if model.manifold is None and model.n_dimensions is None:
        found.notes.append(f"The rows were taken as {manifold.noun}. Set manifold if they are not.")
    if len(far := study.index[squares > manifold.convex_radius**2]):
        found.notes.append(
            f"Over {np.degrees(manifold.convex_radius):.0f}° from the mean, where the map "
            f"stretches distances: {listing(far)}."
        )
    return found
