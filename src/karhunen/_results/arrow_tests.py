"""Permutation tests of supplementary numbers, by their arrows on the first two axes."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

from karhunen._results.partial_test import SHUFFLE, WORK, affordable_permutations
from karhunen._results.permutation import p_value
from karhunen._sources.arrays import Array


def arrow_tests(scores: pd.DataFrame, numbers: pd.DataFrame) -> pd.DataFrame | None:
    """Regress each number on the first two axes, as vegan's `envfit` does."""
    plane, found = scores.iloc[:, :2], {}
    for name, column in numbers.items():
        known = np.isfinite(column.to_numpy())
        if (n := int(known.sum())) <= plane.shape[1] + 1 or not np.ptp(column[known]):
            continue
        x, y = (each.to_numpy(float)[known] for each in (plane, column))
        x, y = x - x.mean(axis=0), y - y.mean()
        y, basis = y / np.hypot.reduce(y), np.linalg.svd(x, full_matrices=False)[0]
        explained, slopes = _explained(basis, y), np.linalg.lstsq(x, y)[0]
        r2, k = float(explained(np.arange(n)[None])[0]), x.shape[1]
        count = affordable_permutations(WORK / numbers.shape[1], SHUFFLE * n)
        p = (
            p_value(explained, n, n, count, 0)
            if count
            else special.betainc((n - k - 1) / 2, k / 2, max(1 - r2, 0))
        )
        direction = slopes / (np.hypot.reduce(slopes) or 1)
        found[name] = dict(zip(plane.columns, direction, strict=True)) | {"r2": r2, "p_value": p}
    return pd.DataFrame.from_dict(found, "index") if found else None


def _explained(basis: Array, unit: Array) -> Callable[[Array], Array]:
    return lambda orders: np.sum((unit[orders] @ basis) ** 2, axis=1)
