"""Figures of a `Result`. Each function draws on `ax`, or on a new figure, and returns the axes."""

from karhunen.plot._columns import contributions, loadings
from karhunen.plot._diagnostics import control_chart, outlier_map
from karhunen.plot._maps import biplot, correlation_circle, scores
from karhunen.plot._regression import cross_validation, predictions
from karhunen.plot._scree import scree

__all__ = [
    "biplot",
    "contributions",
    "control_chart",
    "correlation_circle",
    "cross_validation",
    "loadings",
    "outlier_map",
    "predictions",
    "scores",
    "scree",
]
