"""What is said of the tables, columns and statistics that methods share."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from karhunen._messages import listed

Format = Literal[
    "aligned",  # The same decimals throughout, so that small values may show as 0.
    "even",  # The same decimals, unless small values would be lost.
    "significant",  # Four significant digits.
    "datum",  # Up to seven, as a value was typed.
    "percent",  # A fraction, shown as a percentage.
    "p",  # A p-value.
]
Relevance = Literal["first", "largest", "smallest", "alarms"]
_LABEL = re.compile(r"PC(\d+)")


@dataclass(frozen=True)
class AxisNames:
    prefix: str = "PC"
    noun: str = "component"
    last: float = math.inf
    """Later axes keep their labels, as do those that a rotation leaves alone."""

    def __call__(self, label: object) -> str:
        label_parts = _LABEL.match(text := str(label))
        return self.prefix + text[2:] if label_parts and int(label_parts[1]) <= self.last else text

    def at(self, place: int) -> str:
        return f"{self.prefix}{place + 1}"

    def listing(self, labels: Iterable[object], limit: int = 5) -> str:
        return listed(map(self, labels), limit)


PRINCIPAL = AxisNames()
DIMENSIONS = AxisNames("Dim ", "dimension")
FACTORS, EOFS = AxisNames("Factor ", "factor"), AxisNames("EOF ", "mode")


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
    leads: bool = False
    """Whether it comes even before the eigenvalues."""
    has_users_columns: bool = False
    """Whether the user named the columns, so that `HEADERS` and `FORMATS` do not apply."""
    is_by_axis: bool = False
    """Whether its rows are axes."""
    axis_cells: str = ""
    """How the names begin of any columns whose cells name axes."""
    faint_below: float = 0
    """The size under which a value that goes by component is printed faint."""
    repeats: str | None = None
    """A table whose first rows often say the same."""
    holds: Literal["columns", "cells", "worst cells"] | None = None
    """What it repeats of the data itself, which a report of results leaves out or cuts short."""


_COS2 = "How well each axis represents each {}, from 0 (not at all) to 1 (wholly)."
_CORRELATION_P = "Two-sided tests of no correlation, not corrected for their number."
PER_UNIT = "The change in the score for one unit more of each column."
ALARMS = "T² is the distance along the components, and SPE the squared distance off them."
AS_POINTS = {
    "column_coordinates": Caption(
        "Coordinates of the columns",
        "Where each column or category lies on each axis.",
        is_main=True,
    ),
    "row_coordinates": Caption("Coordinates of the rows", "Where each row lies on each axis."),
}
"""For methods whose users speak of coordinates, and not of loadings and scores."""
_CAUSES = "Worst first, with the cell most to blame and what the other columns predict for it."

# In the order of reading.
CAPTIONS = {
    "new_row_alarms": Caption("Alarms among the new rows", _CAUSES, is_main=True, leads=True),
    "eigenvalues": Caption(
        "Eigenvalues and variance explained",
        "Each axis's variance or inertia, and its share of the total.",
        is_main=True,
        is_by_axis=True,
    ),
    "components": Caption(
        "Components kept",
        "The variance of each kept component, after any rotation.",
        is_main=True,
        repeats="eigenvalues",
        is_by_axis=True,
    ),
    "variable_labels": Caption(
        "What the columns are", "As the file describes them.", keep="first", is_main=True
    ),
    "roles": Caption(
        "Roles of the columns",
        "What each column was taken for and why, with the flag or keyword that reverses that.",
        keep="first",
    ),
    "group_tests": Caption(
        "Tests of the groups (PERMANOVA)",
        "PERMANOVA over all dimensions (in a PCA or PCoA; otherwise on the kept axes), of each "
        "grouping alone and given the others (marginal), and a test that the groups are equally "
        "spread. The units are what was shuffled, if not the rows. With no permutations, the F "
        "distribution was used.",
        formats={
            "dispersion_p_value": "p",
            "marginal_p_value": "p",
            "r2": "percent",
            "marginal_r2": "percent",
        },
        is_main=True,
    ),
    "pairwise_tests": Caption(
        "Tests of each two groups",
        "PERMANOVA on the rows of the two, given the other groupings. The adjusted p-value has "
        "Holm's correction for the pairs of that grouping.",
        formats={"r2": "percent", "adjusted_p_value": "p"},
        keep="first",
    ),
    "arrow_tests": Caption(
        "Supplementary numbers on the map",
        "The direction in which each rises fastest on the first two axes, the share of its "
        "variance that they explain, and a permutation test of that.",
        formats={"r2": "percent"},
        is_main=True,
    ),
    "negative_eigenvalues": Caption(
        "Negative eigenvalues", "The part of the distances that no map can hold."
    ),
    "column_positions": Caption("Positions of the columns", "The numbers in their names.", "datum"),
    "new_row_times": Caption("Times of the new rows", "When each was recorded.", holds="columns"),
    "times": Caption("Times", "When each row was recorded.", holds="columns"),
    "links": Caption(
        "Ties of the variables to the axes",
        "The share of each axis's variance that a variable explains: r², or η² for categories.",
        "percent",
        is_main=True,
    ),
    "row_weights": Caption(
        "Row weights", "How many times each row counts.", "datum", holds="columns"
    ),
    "eigenvalue_intervals": Caption(
        "Eigenvalue intervals",
        "95% bootstrap confidence intervals.",
        "even",
        is_main=True,
        is_by_axis=True,
    ),
    "column_coordinates": Caption(
        "Loadings",
        "How strongly each column goes with each axis, and in which direction.",
        is_main=True,
    ),
    "reliability": Caption(
        "Reliability (Cronbach's alpha)",
        "Each factor's items summed to a scale, with those marked - reversed: Cronbach's "
        "alpha and McDonald's omega total.",
        "aligned",
        is_main=True,
        is_by_axis=True,
    ),
    "item_reliability": Caption(
        "Items in their scales",
        "Each item's correlation with the sum of the others, and the scale's alpha without it.",
        "aligned",
        is_main=True,
        axis_cells="factor",
    ),
    "factor_tests": Caption(
        "Bartlett's test and fit",
        "Bartlett's test of sphericity, and any likelihood-ratio test of fit.",
        formats={"chi_square": "aligned"},
        is_main=True,
    ),
    "quantile_groups": Caption(
        "Quantile groups",
        "Groups of about equal weight along the first axis, with their bounds on it.",
        is_main=True,
    ),
    "quantiles": Caption("Quantiles of the rows", "Each row's score and its group.", keep="first"),
    "window_shares": Caption(
        "Shares through time",
        "Each component's share of the variance, in the window that ends with that row.",
        "percent",
        keep="first",
    ),
    "window_eigenvalues": Caption(
        "Eigenvalues through time", "Of the window that ends with that row.", "even", keep="first"
    ),
    "window_axes": Caption(
        "Axes through time", "Each column's weight in each axis, window by window.", keep="first"
    ),
    "window_times": Caption("Times of the windows", "When each ends.", holds="columns"),
    "confusion": Caption(
        "Confusion table",
        "Classes down and predictions across. Each row is predicted by a fit that left it "
        "out, except in an LDA with weights.",
        "datum",
        leads=True,
        is_main=True,
        has_users_columns=True,
    ),
    "new_row_classes": Caption(
        "Classes of the other rows", "These rows took no part in the fit.", is_main=True
    ),
    "row_classes": Caption(
        "Classes of the rows",
        "As given, as predicted, and as predicted without the row itself.",
    ),
    "wilks_tests": Caption(
        "Wilks' tests",
        "Each tests that this canonical correlation and all after it are zero, by Rao's F.",
        is_main=True,
        is_by_axis=True,
    ),
    "factor_correlation": Caption(
        "Correlations between the axes",
        "Zero unless the rotation is oblique.",
        keep="first",
        is_by_axis=True,
    ),
    "outliers": Caption("Outliers", _CAUSES, is_main=True),
    "wild_cells": Caption(
        "Wild cells",
        "Each lies beyond the other cells of its column by at least twice their range.",
        "datum",
        holds="worst cells",
    ),
    "skewed_cells": Caption(
        "Cells in long tails",
        "They put their rows far out, and would not on a logarithmic scale.",
        "datum",
        holds="worst cells",
    ),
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
        is_by_axis=True,
    ),
    "axis_description": Caption(
        "What each axis is tied to",
        "Columns and groups related to each axis at the 5% level, as a guide to reading it.",
        formats={"value": "aligned"},
        is_by_axis=True,
    ),
    "column_summary": Caption(
        "Communalities, means and deviations",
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
    "column_cos2": Caption("Squared cosines (cos²) of the columns", _COS2.format("column")),
    "column_variance": Caption(
        "Variance of the columns",
        "Each column's variance in its own units, split by component.",
        "significant",
    ),
    "column_masses": Caption(
        "Masses of the columns", "Each column's share of the counts and of the inertia.", "percent"
    ),
    "loadings_lower": Caption("Loadings, lower ends", "Of 95% bootstrap confidence intervals."),
    "loadings_upper": Caption("Loadings, upper ends", "Of 95% bootstrap confidence intervals."),
    "axes": Caption("Eigenvectors", "The direction of each component, as a vector of unit length."),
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
        "Coordinates of the categories",
        "Where each category lies on each axis.",
        repeats="column_coordinates",
    ),
    "category_contributions": Caption(
        "Contributions of the categories",
        "Each active category's share in making each axis.",
        "percent",
        repeats="column_contributions",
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
    "row_coordinates": Caption("Scores", "Where each row lies on each axis."),
    "row_contributions": Caption(
        "Contributions of the rows", "Each row's share in making each axis.", "percent"
    ),
    "row_cos2": Caption("Squared cosines (cos²) of the rows", _COS2.format("row")),
    "row_plane": Caption(
        "Rows in the flat view", "Where the figure draws each row.", has_users_columns=True
    ),
    "diagnostics": Caption("T² and SPE of the rows", ALARMS, keep="alarms"),
    "new_row_diagnostics": Caption("T² and SPE of the new rows", ALARMS, keep="alarms"),
    "supplementary_row_coordinates": Caption(
        "Scores of the supplementary rows", "Placed on axes that they did not shape."
    ),
    "supplementary_row_cos2": Caption(
        "Squared cosines of the supplementary rows", _COS2.format("row")
    ),
    "estimated_cells": Caption(
        "Estimated cells", "Each blank, and the value that stood in for it."
    ),
    "groups": Caption("Groups of the rows", "As given.", "datum", has_users_columns=True),
    "supplementary_values": Caption(
        "Supplementary values", "As given.", "datum", has_users_columns=True, holds="columns"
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
    "adjusted_p_value": "Adjusted p-value",
    "adjusted_r2": "Adjusted R²",
    "benzecri": "Benzécri",
    "cramers_v": "Cramér's V",
    "bartlett_chi_square": "Bartlett's χ²",
    "bartlett_df": "Bartlett's df",
    "bartlett_p_value": "Bartlett's p-value",
    "bic": "BIC",
    "chi_square": "χ²",
    "kmo": "KMO",
    "n_samples": "Rows counted",
    "rmsea": "RMSEA",
    "rmsea_lower": "RMSEA, lower end (90%)",
    "rmsea_upper": "RMSEA, upper end (90%)",
    "rmsr": "RMS residual",
    "tli": "TLI",
    "wilks_lambda": "Wilks' Λ",
    "cv_rmse": "Held-out RMSE",
    "df": "df",
    "average_p_value": "P-value of the average",
    "l_ratio": "L-ratio",
    "snr": "SNR",
    "p_value": "P-value",
    "n_nonzero": "Columns used",
    "pca": "PCA",
    "pseudo_f": "Pseudo-F",
    "r2": "R²",
    "residual_sd": "Residual SD",
    "rmse": "RMSE",
    "rmsep": "RMSEP",
    "vip": "VIP",
    "f": "Pseudo-F",
    "dispersion_f": "Dispersion F",
    "dispersion_p_value": "Dispersion p-value",
    "marginal_r2": "Marginal R²",
    "marginal_p_value": "Marginal p-value",
    "n_items": "Count",
    "item_rest": "Item-rest correlation",
    "rv": "RV",
    "sd": "SD",
    "spe": "SPE",
    "spe_alarm": "SPE alarm",
    "spe_limit": "SPE limit",
    "t2": "T²",
    "t2_alarm": "T² alarm",
    "t2_limit": "T² limit",
    "vif": "VIF",
    "x_sd": "SD in the first table",
    "y_sd": "SD in the second",
}
"""Names of columns and statistics that need more than a capital letter."""

TOPICS: Mapping[str, tuple[str, ...]] = {
    "the model": (),
    "the columns": (
        "column_",
        "supplementary_column_",
        "loadings_",
        "axes",
        "variable_",
        "links",
        "roles",
    ),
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


def captions_of(model: Any, names: Iterable[str]) -> dict[str, Caption]:
    """Return the captions of these tables, in the order of reading.

    A model's own follow the variances. A table without a caption gets
    what its name tells, and leads the folded ones.
    """
    own: dict[str, Caption] = dict(model._method.captions)
    known, names = CAPTIONS | own, list(names)
    added = (name for name in own if name not in AS_POINTS)
    order = [*(x for x in names if x not in known), "eigenvalues", "components", *added, *CAPTIONS]
    captions = {
        name: known.get(name)
        or Caption(in_words(name), format="p" if name.endswith("p_value") else None)
        for name in order
        if name in names
    }
    return dict(sorted(captions.items(), key=lambda item: not item[1].leads))
