"""Rows and their weights on the way into an estimator. Only `Estimator` calls this."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from karhunen._models.base.warn import warn
from karhunen._sources.weights import checked_weights
from karhunen._tables.joining import aligned, check_same_order, is_labelled
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, KarhunenWarning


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


def batches(
    blocks: Iterable[Any], weights: Any, columns: Sequence[Hashable] | None = None
) -> Iterator[tuple[Table, Any]]:
    """Yield each block with its weights, its columns matched to those of the first."""
    weights = None if weights is None else checked_weights(weights, None)
    width, seen = None, 0
    for number, block in enumerate(blocks):
        table = as_table(block, columns)
        columns, width = columns or table.columns, width or table.source.n_columns
        if table.source.n_columns != width:
            raise DataError(
                f"Block {number} has {table.source.n_columns:,} columns and block 0 has "
                f"{width:,}. Every block needs the same columns."
            )
        start, seen = seen, seen + (0 if weights is None else table.source.count_rows())
        if weights is not None and seen > len(weights):
            raise DataError(f"sample_weight has {len(weights):,} weights, and there are more rows.")
        yield replace(table, columns=columns), None if weights is None else weights[start:seen]
    if width is None:
        raise DataError("The iterator gave no blocks. If it has been used before, make a new one.")
    if weights is not None:
        checked_weights(weights, seen)
