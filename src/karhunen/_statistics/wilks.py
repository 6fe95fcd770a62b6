"""Tests of how many canonical correlations are real."""

import numpy as np
import pandas as pd
from scipy import special

from karhunen._messages import plural
from karhunen._sources.arrays import Array
from karhunen._statistics.axis_tests import LEVEL
from karhunen._tables.names import component_names


def wilks_tests(eigenvalues: Array, p: int, q: int, n: float) -> pd.DataFrame:
    """Test that each correlation and all after it are zero. An eigenvalue is r² / (1 - r²).

    The p-value is that of Rao's (1951) F. Bartlett's chi-square has `df` degrees of freedom.
    """
    logs = np.cumsum(np.log1p(eigenvalues)[::-1])[::-1]
    a, b = p - np.arange(len(logs)), q - np.arange(len(logs))
    size, df = n - 1 - (p + q + 1) / 2, a * b
    power = np.sqrt(np.where(df > 2, (df**2 - 4) / np.maximum(a * a + b * b - 5, 1), 1))
    residual_df = size * power - df / 2 + 1
    f = np.expm1(logs / power) * residual_df / df
    columns = {
        "correlation": np.sqrt(-np.expm1(-np.log1p(eigenvalues))),
        "wilks_lambda": np.exp(-logs),
        "chi_square": size * logs,
        "df": df,
        "f": f,
        "residual_df": residual_df,
        "p_value": special.fdtrc(df, residual_df, f),
    }
    return pd.DataFrame(columns, component_names(len(logs)))


def p_words(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def wilks_finding(tests: pd.DataFrame, noun: str, nouns: str = "") -> str:
    count, first = int((tests["p_value"] < LEVEL).cumprod().sum()), tests.iloc[0]
    real = plural(count, noun, nouns) if count else f"no {noun}"
    return (
        f"At the 5% level, Wilks' tests find {real} above chance (overall Λ = "
        f"{first['wilks_lambda']:.3g}, {p_words(first['p_value'])})."
    )
