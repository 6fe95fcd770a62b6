"""The caption of each table that any method gives."""

from collections.abc import Mapping

from karhunen._results.captions.caption import Caption

_COS2 = "How well each axis represents each {}, from 0 (not at all) to 1 (wholly)."
_CORRELATION_P = "Two-sided tests of no correlation, not corrected for their number."
_STRUCTURE = "Each column's correlation with its own table's canonical variates."
_PER_DEVIATION = "The change in the score for one standard deviation more of each column."
_PER_UNIT = "The change in the score for one unit more of each column."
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
        "Eigenvalues",
        "Each axis's variance or inertia, and its share of the total.",
        is_main=True,
    ),
    "components": Caption(
        "Components kept",
        "The variance of each kept component, after any rotation.",
        is_main=True,
        repeats="eigenvalues",
    ),
    "corrected_eigenvalues": Caption(
        "Corrected eigenvalues",
        "Less the inertia that coding alone creates, with Benzécri's and Greenacre's shares.",
        "even",
        formats={"benzecri": "percent", "greenacre": "percent"},
        is_main=True,
    ),
    "chi_square": Caption(
        "Chi-square by axis", "Each axis's part of Pearson's statistic.", "even", is_main=True
    ),
    "axis_lengths": Caption(
        "Lengths of the axes",
        "In standard deviations of turnover, beside the eigenvalues before rescaling.",
        "even",
        is_main=True,
    ),
    "links": Caption(
        "Ties of the variables to the axes",
        "The share of each axis's variance that a variable explains: r², or η² for categories.",
        "percent",
        is_main=True,
    ),
    "curved_fit": Caption(
        "Curved against straight",
        "How far the rows lie from each, and the share of their variance that it holds.",
        is_main=True,
    ),
    "elastic_stages": Caption("Stages", "The moduli and the energy of each stage of softening."),
    "nodes": Caption("Nodes", "In the data's units.", has_users_columns=True),
    "node_plane": Caption("Nodes in the flat view", "Where the figure draws each node."),
    "kernel_contours": Caption(
        "Contours of the components",
        "The scores of a grid of points in the flat view.",
        keep="first",
    ),
    "frechet_mean": Caption(
        "Fréchet mean", "The point of least mean squared geodesic distance.", is_main=True
    ),
    **{
        f"geodesic_{kind}": Caption(
            f"{kind.capitalize()} along the geodesics",
            "The points at up to two standard deviations from the mean.",
            "aligned",
            has_users_columns=True,
        )
        for kind in ("directions", "rotations", "matrices", "shapes")
    },
    "modes": Caption("Modes", "The size of each mode, and the components kept.", is_main=True),
    "core": Caption(
        "Largest entries of the core", "Each joins one component of every mode.", is_main=True
    ),
    "parafac_trials": Caption(
        "Models tried",
        "Core consistency is near 100% while the model suits the data, and then falls.",
        formats={"explained": "percent", "core_consistency": "percent"},
        is_main=True,
    ),
    **{
        f"mode_{mode}_factors": Caption(f"Factors of mode {mode}", "Each has unit length.")
        for mode in range(6)
    },
    "eigentensors": Caption(
        "Make-up of the components", "The factor of each mode in each component.", keep="first"
    ),
    "starts": Caption("Starts", "The share explained when the starts were compared.", "datum"),
    "row_fit": Caption(
        "Fit of the rows",
        "Each sample's squared distance from the model, and the share of it explained.",
        formats={"explained": "percent"},
        keep="largest",
    ),
    "row_robust_weights": Caption(
        "Weights of the samples", "From 1 for a regular one to 0 for an outlier.", keep="smallest"
    ),
    "permutation_tests": Caption(
        "Permutation tests",
        "Whether the constraints explain more than chance: together, and on each axis in turn.",
        is_main=True,
    ),
    "constraint_tests": Caption(
        "Tests of the constraints", "What each explains beyond all the others.", is_main=True
    ),
    "constraint_coordinates": Caption(
        "Correlations of the constraints", "Each one's with the fitted scores.", is_main=True
    ),
    "constraint_centroids": Caption(
        "Centres of the constraints' categories", "The mean score of each one's rows.", is_main=True
    ),
    "constraint_coefficients": Caption(
        "Canonical coefficients", "What gives the fitted scores from the standardised constraints."
    ),
    "constraint_inflation": Caption(
        "Variance inflation", "Above 20, a constraint nearly follows from the others."
    ),
    "fitted_correlations": Caption(
        "Species-environment correlations", "Between the rows' scores and their fitted scores."
    ),
    "residual_eigenvalues": Caption(
        "Residual eigenvalues", "The axes of what the constraints leave unexplained."
    ),
    "score_pairs": Caption(
        "Pairs of scores", "How the two tables' scores vary, and vary together.", is_main=True
    ),
    "y_column_coordinates": Caption(
        "Coordinates of the second table's columns",
        "Each one's covariance with the first table's scores.",
        is_main=True,
    ),
    "y_column_contributions": Caption(
        "Contributions of the second table's columns", "Each one's share in each axis.", "percent"
    ),
    "y_column_correlations": Caption(
        "Correlations of the second table's columns", "Each one's with that table's scores."
    ),
    "y_axes": Caption("Axes of the second table", "Each as a vector of unit length."),
    "group_summary": Caption("Groups and tables", "Those that shaped the axes.", is_main=True),
    "rv": Caption(
        "RV coefficients",
        "How alike two tables arrange the rows, from 0 (not at all) to 1 (the same).",
        "aligned",
        is_main=True,
        has_users_columns=True,
    ),
    "lg": Caption(
        "Lg coefficients",
        "How many strong directions two groups share, or one group has.",
        "aligned",
        has_users_columns=True,
    ),
    "rv_eigenvalues": Caption("Eigenvalues of the RV matrix", "The first is what tables share."),
    "rv_coordinates": Caption("Interstructure", "The tables, on the axes of the RV matrix."),
    "group_contributions": Caption(
        "Contributions of the groups", "Each one's share in each axis.", "percent", is_main=True
    ),
    "group_coordinates": Caption("Coordinates of the groups", "Each one's variance on each axis."),
    "group_agreement": Caption(
        "Agreement of the groups",
        "The share of the partial points' variance that lies between rows.",
        "percent",
    ),
    "north": Caption(
        "Sampling errors",
        "North's error of each eigenvalue, and whether it is clear of its neighbours'. The last "
        "two columns allow for the persistence of the mode's series.",
        is_main=True,
    ),
    "variable_shares": Caption(
        "Shares of the variables", "Each variable's part of each mode.", "percent", is_main=True
    ),
    "patterns": Caption(
        "Patterns",
        "Each cell's change, in its own units, for one standard deviation of each series.",
        "even",
    ),
    "cells": Caption(
        "Cells", "Each cell's variable and coordinates.", "datum", has_users_columns=True
    ),
    "cell_summary": Caption(
        "Summary of the cells",
        "Communality is the share of a cell's variance that the kept modes hold.",
        formats={"communality": "percent"},
    ),
    "filter_tests": Caption(
        "Tests of the filters",
        "Each eigenvalue against shifted spike trains. P-values allow for the whole spectrum.",
        is_main=True,
    ),
    "filters": Caption("Filters", "Each filter's weights, as a vector of unit length."),
    "triggered_average": Caption(
        "Spike-triggered average",
        "Less the mean stimulus; and as a filter of unit length, after any whitening.",
    ),
    "filter_taps": Caption("Entries of the filters", "Lags are time bins before the spike."),
    "triggered_spectrum": Caption(
        "Whole spectrum", "Every eigenvalue, and the band of shifted spike trains.", "even"
    ),
    "units": Caption(
        "Units",
        "A well-isolated unit has a large isolation distance and a small L-ratio. False positives "
        "and negatives are what the mixture expects, and so a lower bound.",
        formats={"false_positives": "percent", "false_negatives": "percent"},
        is_main=True,
    ),
    "spikes": Caption(
        "Spikes",
        "Each spike's unit, the samples by which it was late, and whether it is far from its unit.",
        keep="alarms",
    ),
    "unit_waveforms": Caption(
        "Waveforms of the units", "The mean, and the 10th and 90th percentiles.", "even"
    ),
    "mixture_choice": Caption("Choice of the mixture", "The lowest BIC was taken."),
    "row_weights": Caption("Row weights", "How many times each row counts.", "datum"),
    "eigenvalue_intervals": Caption(
        "Eigenvalue intervals", "95% bootstrap confidence intervals.", "even", is_main=True
    ),
    "column_coordinates": Caption(
        "Coordinates of the columns",
        "Where each column lies on each axis: in a PCA, its loadings.",
        is_main=True,
    ),
    "factor_pattern": Caption(
        "Sorted loadings",
        "The pattern matrix, by factor and then by size, without the loadings under 0.3.",
        keep="first",
        is_main=True,
    ),
    "factor_structure": Caption(
        "Structure matrix",
        "Each column's correlation with each factor, in the order of the sorted loadings.",
        keep="first",
    ),
    "column_communalities": Caption(
        "Communalities",
        "The share of each column's variance that the other columns explain (initial), that the "
        "factors explain, and that is its own. Complexity is how many factors it draws on.",
        "aligned",
        is_main=True,
    ),
    "factor_tests": Caption(
        "Tests",
        "Bartlett's test of sphericity, and the likelihood-ratio test of fit.",
        formats={"chi_square": "aligned"},
        is_main=True,
    ),
    "factor_extraction": Caption(
        "Variance before rotation", "Each unrotated factor's sum of squared loadings."
    ),
    "column_unrotated": Caption("Unrotated loadings", "The factor matrix, as extracted."),
    "column_score_weights": Caption(
        "Factor score coefficients", "They turn standardised columns into factor scores."
    ),
    "column_intercorrelations": Caption(
        "Correlation matrix", "What was factored.", "aligned", has_users_columns=True
    ),
    "column_residuals": Caption(
        "Residual correlations",
        "The correlations less those that the factors reproduce.",
        "aligned",
        has_users_columns=True,
    ),
    "row_likelihood": Caption(
        "Likelihood of the rows", "The log-density of each row's observed cells.", "even"
    ),
    "wilks_tests": Caption(
        "Wilks' tests",
        "Each tests that this canonical correlation and all after it are zero, by Rao's F.",
        is_main=True,
    ),
    "x_structure": Caption("Structure, first table", _STRUCTURE, is_main=True),
    "y_structure": Caption("Structure, second table", _STRUCTURE, is_main=True),
    "x_standardized": Caption("Standardised coefficients, first table", _PER_DEVIATION),
    "y_standardized": Caption("Standardised coefficients, second table", _PER_DEVIATION),
    "x_coefficients": Caption("Coefficients, first table", _PER_UNIT, "significant"),
    "y_coefficients": Caption("Coefficients, second table", _PER_UNIT, "significant"),
    "redundancy": Caption(
        "Redundancy",
        "The share of each table's variance that its own variate holds, and the other table's.",
        "percent",
        is_main=True,
    ),
    "row_y_variates": Caption("Variates of the second table", "Each row's score on each."),
    "confusion": Caption(
        "Classification",
        "Classes down and predictions across. Without weights, each row is predicted by a fit "
        "that left it out.",
        "datum",
        is_main=True,
        has_users_columns=True,
    ),
    "new_row_classes": Caption(
        "Classes of the other rows", "These rows took no part in the fit.", is_main=True
    ),
    "column_standardized": Caption(
        "Standardised coefficients", "For one standard deviation more, within the classes."
    ),
    "column_coefficients": Caption("Discriminant coefficients", _PER_UNIT, "significant"),
    "column_structure": Caption(
        "Structure matrix", "Each column's correlation with each axis, within the classes."
    ),
    "column_class_means": Caption("Means of the classes", has_users_columns=True),
    "row_classes": Caption(
        "Classes of the rows", "As given, as predicted, and as predicted without the row itself."
    ),
    "row_probabilities": Caption(
        "Probabilities of the classes", format="aligned", keep="first", has_users_columns=True
    ),
    "factor_correlation": Caption(
        "Correlations between the components", "Zero unless the rotation is oblique.", keep="first"
    ),
    "sparsity": Caption(
        "Sparsity and variance",
        "The columns that each component uses, and the variance held so far, beside PCA's.",
        formats={"pca": "percent"},
        is_main=True,
    ),
    "score_correlation": Caption(
        "Correlations between the scores", "The variances are adjusted for these.", keep="first"
    ),
    "corrupted_cells": Caption(
        "Cells furthest from the low-rank part",
        "Worst first, up to 1,000, with the low-rank part's value as the prediction.",
        is_main=True,
    ),
    "low_rank": Caption(
        "Low-rank part", "The table without its corruptions.", has_users_columns=True
    ),
    "sparse": Caption("Sparse part", "The data less the low-rank part.", has_users_columns=True),
    "sparse_scaled": Caption(
        "Sparse part, scaled",
        "The same, in each column's median absolute deviations.",
        has_users_columns=True,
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
    "column_masses": Caption(
        "Masses of the columns", "Each column's share of the counts and of the inertia.", "percent"
    ),
    "column_standard_coordinates": Caption(
        "Standard coordinates of the columns", "Scaled to a weighted variance of one on each axis."
    ),
    "variable_contributions": Caption(
        "Contributions of the variables", "Each variable's share in making each axis.", "percent"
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
    "row_coordinates": Caption("Coordinates of the rows", "Each row's score on each axis."),
    "row_contributions": Caption(
        "Contributions of the rows", "Each row's share in making each axis.", "percent"
    ),
    "row_masses": Caption(
        "Masses of the rows", "Each row's share of the counts and of the inertia.", "percent"
    ),
    "row_standard_coordinates": Caption(
        "Standard coordinates of the rows", "Scaled to a weighted variance of one on each axis."
    ),
    "row_fitted_coordinates": Caption(
        "Fitted coordinates of the rows", "Where the constraints put each row (LC scores)."
    ),
    "row_residual_coordinates": Caption(
        "Residual coordinates of the rows", "On the first axes of what is left unexplained."
    ),
    "row_y_coordinates": Caption("Coordinates in the second table", "Each row's scores there."),
    "row_partial_coordinates": Caption("Partial points", "Where each group alone puts each row."),
    "row_standard_errors": Caption("Standard errors of the rows", "From resampling the tables."),
    "row_cos2": Caption("Squared cosines of the rows", _COS2.format("row")),
    "row_residuals": Caption(
        "Residuals of the rows", "Each row's distance from the curve or surface.", keep="largest"
    ),
    "supplementary_row_residuals": Caption(
        "Residuals of the supplementary rows",
        "Their distances from a curve or surface that they did not shape.",
        keep="largest",
    ),
    "row_plane": Caption(
        "Rows in the flat view", "Where the figure draws each row.", has_users_columns=True
    ),
    "row_relevance": Caption(
        "Weights of the rows", "How much each row counts, from 0 to 1.", "even", keep="smallest"
    ),
    "row_distances": Caption(
        "Robust distances of the rows",
        "Along the components, in standard deviations, and off them.",
        "even",
        keep="largest",
    ),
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
