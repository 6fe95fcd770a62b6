"""Quantiles of many columns. NumPy sorts with vector instructions, far sooner than it selects."""

from collections.abc import Sequence

import numpy as np

from karhunen._sources.arrays import Array


def column_quantiles(rows: Array, shares: Sequence[float]) -> Array:
    """Return a row for each share, as `np.nanquantile(rows, shares, axis=0)` does."""
    ordered = np.array(rows.T, float, order="C")
    ordered.sort()
    last = np.full(len(ordered), len(rows) - 1)
    is_gappy = np.isnan(ordered[:, -1])
    last[is_gappy] = np.maximum(np.count_nonzero(~np.isnan(ordered[is_gappy]), axis=1) - 1, 0)
    places, columns = np.multiply.outer(shares, last), np.arange(len(ordered))
    low, high = (ordered[columns, to(places).astype(int)] for to in (np.floor, np.ceil))
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(low == high, low, low + (high - low) * (places % 1)))
