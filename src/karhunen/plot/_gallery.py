"""The figures that suit a result, for a report to show."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from karhunen._results.result import Result
from karhunen.plot._canvas import blank_figure, take_caption
from karhunen.plot._columns import contributions, loadings
from karhunen.plot._correspondence import category_map, correspondence_map, variable_map
from karhunen.plot._curved import kernel_contours, manifold
from karhunen.plot._diagnostics import control_chart, outlier_map
from karhunen.plot._fields import patterns, sampling_errors
from karhunen.plot._geodesics import geodesics
from karhunen.plot._maps import biplot, correlation_circle, scores
from karhunen.plot._paired import paired_columns, paired_scores
from karhunen.plot._partial import bootstrap_ellipses, group_map, partial_points
from karhunen.plot._regression import cross_validation, predictions
from karhunen.plot._robust import corrupted_cells, row_weights
from karhunen.plot._scree import scree
from karhunen.plot._selection import is_complex
from karhunen.plot._sparsity import sparse_variance
from karhunen.plot._spikes import filters, null_band, waveforms
from karhunen.plot._tensors import core_entries, eigentensors, mode_factors
from karhunen.plot._triplot import triplot
from karhunen.plot._variates import variates


@dataclass(frozen=True)
class _Entry:
    draw: Callable[..., Axes]
    title: str
    tables: tuple[str, ...]
    real_axes: int = 0
    """How many real components the first table must have."""
    unless: tuple[str, ...] = ()
    """Tables that show that the method has a better figure of its own."""


_FIGURES = [
    _Entry(predictions, "Observed against predicted", ("predictions", "observed")),
    _Entry(cross_validation, "Cross-validation", ("cross_validation",)),
    _Entry(partial(control_chart, statistic="t2"), "Control chart of T²", ("control_chart",)),
    _Entry(partial(control_chart, statistic="spe"), "Control chart of SPE", ("control_chart",)),
    _Entry(eigentensors, "Components as images", ("eigentensors",), real_axes=2),
    *(
        _Entry(partial(mode_factors, mode=j), f"Factors of mode {j}", (f"mode_{j}_factors",))
        for j in range(6)
    ),
    _Entry(core_entries, "Core", ("core",)),
    _Entry(variates, "First pair of variates", ("row_y_variates",)),
    _Entry(corrupted_cells, "Corrupted cells", ("sparse",)),
    _Entry(row_weights, "Weights of the rows", ("row_relevance",)),
    _Entry(sparse_variance, "Variance beside PCA's", ("sparsity",)),
    _Entry(patterns, "Patterns and their series", ("patterns", "cells")),
    _Entry(sampling_errors, "Sampling errors", ("north",)),
    _Entry(filters, "Filters", ("filters", "filter_taps")),
    _Entry(null_band, "Eigenvalues against chance", ("triggered_spectrum",)),
    _Entry(waveforms, "Waveforms by unit", ("unit_waveforms",)),
    _Entry(scree, "Scree plot", ("eigenvalues",), unless=("triggered_spectrum",)),
    _Entry(triplot, "Triplot", ("row_fitted_coordinates", "row_residual_coordinates")),
    _Entry(triplot, "Triplot", ("row_fitted_coordinates",), 2, ("row_residual_coordinates",)),
    _Entry(paired_scores, "Paired scores", ("row_y_coordinates",), 2),
    _Entry(paired_columns, "Columns of both tables", ("y_column_correlations",), 2),
    _Entry(bootstrap_ellipses, "Compromise, with bootstrap ellipses", ("row_standard_errors",), 2),
    _Entry(partial_points, "Partial points", ("row_coordinates", "row_partial_coordinates"), 2),
    _Entry(group_map, "Map of the groups", ("group_coordinates",), 2),
    _Entry(category_map, "Map of the categories", ("category_contributions", "links"), 2),
    _Entry(variable_map, "Map of the variables", ("links",), 2),
    _Entry(
        correspondence_map,
        "Map of rows and columns",
        ("row_coordinates", "column_masses"),
        real_axes=2,
        unless=("links",),
    ),
    _Entry(
        partial(correspondence_map, scaling="rows"),
        "Asymmetric map",
        ("column_standard_coordinates", "column_masses"),
        real_axes=2,
    ),
    _Entry(manifold, "Fitted curve or surface", ("node_plane", "row_plane")),
    *(
        _Entry(geodesics, "Principal geodesics", (f"geodesic_{kind}",))
        for kind in ("directions", "rotations", "matrices", "shapes")
    ),
    _Entry(
        biplot,
        "Biplot",
        ("row_coordinates", "column_coordinates"),
        real_axes=2,
        unless=("column_masses", "constraint_coordinates"),
    ),
    _Entry(scores, "Map of the rows", ("row_coordinates",), real_axes=1),
    _Entry(kernel_contours, "Contours of PC1", ("kernel_contours", "row_plane")),
    _Entry(correlation_circle, "Correlation circle", ("column_correlations",), real_axes=2),
    _Entry(
        loadings,
        "Loadings",
        ("column_coordinates",),
        unless=("column_masses", "constraint_coordinates"),
    ),
    _Entry(partial(contributions, components=None), "Contributions", ("column_contributions",)),
    _Entry(outlier_map, "Outlier map", ("diagnostics",)),
]
"""In reading order."""


@dataclass(frozen=True)
class Exhibit:
    name: str
    """Lower-case letters, digits and hyphens; no two of a gallery share one."""
    title: str
    _draw: Callable[..., Axes]

    def render(self) -> tuple[Figure, str]:
        """Return a new figure, unknown to pyplot and without title or caption, and the caption."""
        figure, ax = blank_figure()
        return figure, take_caption(self._draw(ax=ax))


def gallery(result: Result) -> list[Exhibit]:
    """Return the figures whose tables the result has. Nothing is drawn until one is rendered."""
    return [
        Exhibit(_slug(entry.title), entry.title, partial(entry.draw, result))
        for entry in _FIGURES
        if _suits(entry, result)
    ]


def _suits(entry: _Entry, result: Result) -> bool:
    if not all(name in result.tables for name in entry.tables):
        return False
    if any(name in result.tables for name in entry.unless):
        return False
    first = result.tables[entry.tables[0]]
    if first.empty or first.shape[1] < entry.real_axes:
        return False
    return not (entry.real_axes and is_complex(first))


def _slug(title: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKD", title).lower()))
