"""What each table is called, what it shows, and how its numbers read."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Format = Literal[
    "aligned",  # The same decimals throughout, so that small values may show as 0.
    "even",  # The same decimals, unless small values would be lost.
    "significant",  # Four significant digits.
    "datum",  # Up to seven, as a value was typed.
    "percent",  # A fraction, shown as a percentage.
    "p",  # A p-value.
]
Relevance = Literal["first", "largest", "smallest", "alarms"]


@dataclass(frozen=True)
class Caption:
    heading: str
    explanation: str = ""
    format: Format | None = None
    """By default "aligned" under a component, and "significant" elsewhere."""
    formats: Mapping[str, Format] = field(default_factory=dict)
    """Exceptions, by column."""
    keep: Relevance | None = None
    """The rows to show of a long table. By default the largest if it goes by component."""
    is_main: bool = False
    has_users_columns: bool = False
    """Whether the user named the columns, so that `HEADERS` and `FORMATS` do not apply."""
    repeats: str | None = None
    """A table whose first rows often say the same."""


_COS2 = "How well each axis represents each {}, from 0 (not at all) to 1 (wholly)."
_CORRELATION_P = "Two-sided tests of no correlation, not corrected for their number."
_ALARMS = "T² is the distance along the components, and SPE the squared distance off them."
_CAUSES = "Worst first, with the cell most to blame and what the other columns predict for it."

# In the order of reading.
CAPTIONS: Mapping[str, Caption] = {
    "fit": Caption(
        "Quality of fit",
        "The share of each response's variance explained, and the root mean squared error.",
        is_main=True,
    ),
    "coefficients": Caption(
        "Coefficients",
        "The change in the response for one unit more of each column.",
        is_main=True,
        has_users_columns=True,
    ),
    "new_row_alarms": Caption("Alarms among the new rows", _CAUSES, is_main=True),
    "new_row_predictions": Caption(
        "Predictions for the new rows",
        "These rows took no part in the fit.",
        is_main=True,
        has_users_columns=True,
    ),
    "eigenvalues": Caption(
        "Eigenvalues", "The variance along each axis, and its share of the total.", is_main=True
    ),
    "components": Caption(
        "Components kept",
        "The variance of each kept component, after any rotation.",
        is_main=True,
        repeats="eigenvalues",
    ),
    "row_weights": Caption("Row weights", "How many times each row counts.", "datum"),
    "eigenvalue_intervals": Caption(
        "Eigenvalue intervals", "95% bootstrap confidence intervals.", "even", is_main=True
    ),
    "column_coordinates": Caption(
        "Coordinates of the columns",
        "Where each column lies on each axis: in a PCA, its loadings.",
        is_main=True,
    ),
    "factor_correlation": Caption(
        "Correlations between the components", "Zero unless the rotation is oblique.", keep="first"
    ),
    "outliers": Caption("Rows that stand out", _CAUSES, is_main=True),
    "relations": Caption(
        "Columns that follow from others",
        "Linear relations that hold exactly or nearly.",
        formats={"r2": "datum"},
        is_main=True,
    ),
    "component_rules": Caption("How many components to keep", "What each rule would keep."),
    "component_thresholds": Caption(
        "Thresholds for keeping a component",
        "Each eigenvalue beside what the rules hold it to.",
        "even",
    ),
    "cross_validation": Caption(
        "Cross-validation",
        "The root mean squared error on held-out rows, by number of components.",
        has_users_columns=True,
    ),
    "axis_description": Caption(
        "What each axis is tied to",
        "Columns and groups related to each axis at the 5% level, as a guide to reading it.",
        formats={"value": "aligned"},
    ),
    "column_summary": Caption(
        "Summary of the columns",
        "Communality is the share of a column's variance that the kept components hold.",
        formats={"mean": "datum", "communality": "percent"},
    ),
    "column_contributions": Caption(
        "Contributions of the columns", "Each column's share in making each axis.", "percent"
    ),
    "column_correlations": Caption(
        "Correlations of the columns", "Each column's correlation with each component."
    ),
    "column_p_value": Caption(
        "P-values of the columns",
        "Tests of no correlation. Only a guide, as the axes were made from these columns.",
        "p",
    ),
    "column_cos2": Caption("Squared cosines of the columns", _COS2.format("column")),
    "column_variance": Caption(
        "Variance of the columns",
        "Each column's variance in its own units, split by component.",
        "significant",
    ),
    "loadings_lower": Caption("Loadings, lower ends", "Of 95% bootstrap confidence intervals."),
    "loadings_upper": Caption("Loadings, upper ends", "Of 95% bootstrap confidence intervals."),
    "axes": Caption("Axes", "The direction of each component, as a vector of unit length."),
    "variable_subset": Caption(
        "Columns that stand for the rest",
        "Chosen one at a time, with the share of all the variance that each adds.",
    ),
    "eta2": Caption(
        "Separation of the groups",
        "The share of each axis's variance that lies between the groups (η²).",
        "percent",
    ),
    "eta2_p_value": Caption(
        "P-values of the separation", "F tests that the groups have the same centre.", "p"
    ),
    "category_members": Caption("Sizes of the categories", "The number of rows in each."),
    "category_coordinates": Caption(
        "Coordinates of the categories", "Where each category lies on each axis."
    ),
    "category_v_test": Caption(
        "V-tests of the categories",
        "Each centre's distance from the origin in standard errors; beyond 2 is notable.",
    ),
    "category_p_value": Caption(
        "P-values of the categories", "Tests that a category differs from the other rows.", "p"
    ),
    "category_cos2": Caption("Squared cosines of the categories", _COS2.format("category")),
    "supplementary_column_coordinates": Caption(
        "Coordinates of the supplementary columns", "Placed on axes that they did not shape."
    ),
    "supplementary_column_correlations": Caption(
        "Correlations of the supplementary columns", "Each one's correlation with each component."
    ),
    "supplementary_column_p_value": Caption(
        "P-values of the supplementary columns", _CORRELATION_P, "p"
    ),
    "supplementary_column_cos2": Caption(
        "Squared cosines of the supplementary columns", _COS2.format("column")
    ),
    "row_coordinates": Caption("Coordinates of the rows", "Each row's score on each axis."),
    "row_contributions": Caption(
        "Contributions of the rows", "Each row's share in making each axis.", "percent"
    ),
    "row_cos2": Caption("Squared cosines of the rows", _COS2.format("row")),
    "diagnostics": Caption("Distances of the rows", _ALARMS, keep="alarms"),
    "control_chart": Caption("Control chart", _ALARMS, keep="alarms", repeats="diagnostics"),
    "new_row_diagnostics": Caption("Distances of the new rows", _ALARMS, keep="alarms"),
    "supplementary_row_coordinates": Caption(
        "Coordinates of the supplementary rows", "Placed on axes that they did not shape."
    ),
    "supplementary_row_cos2": Caption(
        "Squared cosines of the supplementary rows", _COS2.format("row")
    ),
    "estimated_cells": Caption(
        "Estimated cells", "Each blank, and the value that stood in for it."
    ),
    "observed": Caption("Observed responses", "As given.", "datum", has_users_columns=True),
    "predictions": Caption(
        "Fitted responses", "Predictions for the rows of the fit.", has_users_columns=True
    ),
    "groups": Caption("Groups of the rows", "As given.", "datum", has_users_columns=True),
    "supplementary_values": Caption(
        "Supplementary values", "As given.", "datum", has_users_columns=True
    ),
}

FORMATS: Mapping[Hashable, Format] = {
    "proportion": "percent",
    "cumulative": "percent",
    "p_value": "p",
    "eigenvalue": "even",
    "t2": "even",
    "spe": "even",
    "value": "datum",
}
"""Columns that read the same in any table."""

HEADERS: Mapping[Hashable, str] = {
    "cv_rmse": "Held-out RMSE",
    "p_value": "P-value",
    "r2": "R²",
    "residual_sd": "Residual SD",
    "rmse": "RMSE",
    "sd": "SD",
    "spe": "SPE",
    "spe_alarm": "SPE alarm",
    "spe_limit": "SPE limit",
    "t2": "T²",
    "t2_alarm": "T² alarm",
    "t2_limit": "T² limit",
}
"""Names of columns and statistics that need more than a capital letter."""

TOPICS: Mapping[str, tuple[str, ...]] = {
    "the model": (),
    "the columns": ("column_", "supplementary_column_", "loadings_", "axes", "variable_subset"),
    "the groups": ("category_", "eta2", "groups"),
    "the rows": (
        *("row_", "supplementary_row_", "new_row_", "supplementary_values", "diagnostics"),
        *("control_chart", "estimated_cells", "observed", "predictions"),
    ),
}
"""What tables are about, by how their names begin. Any other is about the model."""


def topic_of(name: str) -> str:
    return next((topic for topic in TOPICS if name.startswith(TOPICS[topic])), "the model")


def in_words(name: str) -> str:
    words = name.replace("_", " ")
    return HEADERS.get(name, words[:1].upper() + words[1:])


def caption_of(name: str) -> Caption:
    """Return a table's caption, or else what its name tells."""
    return CAPTIONS.get(name) or Caption(
        in_words(name), format="p" if name.endswith("p_value") else None
    )
