"""The tables that describe a cloud of points on a set of axes."""

from typing import Any

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array, reciprocal
from karhunen._tables.names import component_names


def by_component(values: Array, index: Any) -> pd.DataFrame:
    """Return a matrix with its rows labelled, and its columns named from PC1."""
    return pd.DataFrame(values, index, component_names(values.shape[1]), copy=False)


def variance_table(eigenvalues: Array, shares: Array) -> pd.DataFrame:
    columns = {"eigenvalue": eigenvalues, "proportion": shares, "cumulative": np.cumsum(shares)}
    return pd.DataFrame(columns, component_names(len(eigenvalues)), dtype=float)


def cloud(
    kind: str, index: Any, coordinates: Array, distances: Array | None, masses: Array | None
) -> dict[str, pd.DataFrame]:
    """Return coordinates; cos², given squared distances; and contributions, given masses."""
    tables, squares = {f"{kind}_coordinates": coordinates}, np.abs(coordinates) ** 2
    if distances is not None:
        tables[f"{kind}_cos2"] = squares * reciprocal(distances)[:, None]
    if masses is not None:
        inertia = squares * masses[:, None]
        tables[f"{kind}_contributions"] = inertia * reciprocal(inertia.sum(axis=0))
    return {name: by_component(values, index) for name, values in tables.items()}
