"""Figures of a `Result`. Each function draws on `ax`, or on a new figure, and returns the axes."""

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
from karhunen.plot._sparsity import sparse_variance
from karhunen.plot._spikes import filters, null_band, waveforms
from karhunen.plot._tensors import core_entries, eigentensors, mode_factors
from karhunen.plot._triplot import triplot
from karhunen.plot._variates import variates

__all__ = [
    "biplot",
    "bootstrap_ellipses",
    "category_map",
    "contributions",
    "control_chart",
    "core_entries",
    "correlation_circle",
    "correspondence_map",
    "corrupted_cells",
    "cross_validation",
    "eigentensors",
    "filters",
    "geodesics",
    "group_map",
    "kernel_contours",
    "loadings",
    "manifold",
    "mode_factors",
    "null_band",
    "outlier_map",
    "paired_columns",
    "paired_scores",
    "partial_points",
    "patterns",
    "predictions",
    "row_weights",
    "sampling_errors",
    "scores",
    "scree",
    "sparse_variance",
    "triplot",
    "variable_map",
    "variates",
    "waveforms",
]
