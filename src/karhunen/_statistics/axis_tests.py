"""What each axis is tied to, and whether it can be told from its neighbour."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from karhunen._sources.arrays import Array

LEVEL = 0.05
_DESCRIBED_AXES = 10
_LISTED = 50
_TIES = (
    ("column", "correlation", "column_correlations", "column_p_value"),
    (
        "supplementary column",
        "correlation",
        "supplementary_column_correlations",
        "supplementary_column_p_value",
    ),
    ("group", "eta2", "eta2", "eta2_p_value"),
    ("category", "v_test", "category_v_test", "category_p_value"),
)


def axis_description(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame | None:
    """List, axis by axis, the variables and categories most significantly tied to it."""
    parts = []
    for kind, measure, values_name, p_name in _TIES:
        if values_name not in tables or p_name not in tables:
            continue
        values, p_values = tables[values_name], tables[p_name]
        for number, axis in enumerate(values.columns[:_DESCRIBED_AXES]):
            tied = values[axis][p_values[axis] < LEVEL]
            tied = tied[tied.abs().nlargest(_LISTED).index]
            tied = tied if tied.dtype.kind == "c" else tied.sort_values(ascending=False)
            part = {"component": axis, "kind": kind, "name": tied.index, "measure": measure}
            part |= {"value": tied.to_numpy(), "p_value": p_values[axis][tied.index].to_numpy()}
            parts += [(number, pd.DataFrame(part))] if len(tied) else []
    parts.sort(key=lambda each: each[0])
    return pd.concat([part for _, part in parts]).set_index("component") if parts else None


def close_axes_notes(eigenvalues: Array, kept: int, n: float) -> list[str]:
    """Name neighbours whose eigenvalues could be equal, by Anderson's (1963) test at 1%."""
    values = eigenvalues[: kept + 1]
    values = values[values > 0]
    ratios = values[1:] / values[:-1]
    statistics = (n - 1) * np.log((1 + ratios) ** 2 / (4 * ratios))
    pairs = [
        f"PC{j + 1} and PC{j + 2}" for j in np.flatnonzero(statistics < special.chdtri(2, 0.01))
    ]
    if not pairs:
        return []
    listed = "; ".join(pairs[:5]) + ("; and others" if len(pairs) > 5 else "")
    return [
        f"Too close in variance to be told apart with this many rows: {listed}. Another sample "
        "could swap or mix such a pair, so read their plane and not each axis."
    ]
