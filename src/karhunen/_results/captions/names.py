"""Names of tables, columns and statistics, as a reader should see them."""

from collections.abc import Hashable, Mapping

from karhunen._results.captions.caption import Caption, Format
from karhunen._results.captions.tables import CAPTIONS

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
    "the columns": ("column_", "supplementary_column_", "loadings_", "axes", "variable_", "links"),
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
