"""Pairing `sample_weight` with the rows."""

from typing import Any

import pandas as pd

from karhunen._models.base.warn import warn
from karhunen._tables.joining import aligned, check_same_order, is_labelled
from karhunen.errors import KarhunenWarning


def paired_weights(weights: Any, data: Any) -> Any:
    """Return the weights in the order of the rows: by label, where both have labels."""
    index = getattr(data, "index", None)
    if not (isinstance(weights, pd.Series) and isinstance(index, pd.Index)):
        return weights
    if weights.index.equals(index) or len(weights) != len(index):
        return weights
    check_same_order(weights, data, "sample_weight")
    if not (is_labelled(index) and is_labelled(weights.index)) or index.isin(weights.index).all():
        return aligned(weights, index, "sample_weight")
    warn(
        "sample_weight has other labels than the rows, and was paired with them by position. If "
        "that is right, pass sample_weight.to_numpy().",
        KarhunenWarning,
    )
    return weights
