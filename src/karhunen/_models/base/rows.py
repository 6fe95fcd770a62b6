"""Blocks of rows and their weights, on the way into an estimator."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from karhunen._sources.arrays import Array
from karhunen._sources.source import checked_weights
from karhunen._tables.joining import aligned, is_labelled
from karhunen._tables.table import Table
from karhunen.errors import DataError


def weighted_batches(
    blocks: Iterable[Any], weights: Any, read: Callable[[Any], Table]
) -> Iterator[tuple[Table, Array | None]]:
    """Yield the table that `read` makes of each block, with its rows' weights."""
    is_by_label = isinstance(weights, pd.Series) and is_labelled(weights.index)
    values, seen, count = None if weights is None else checked_weights(weights, None), 0, 0
    for count, table in enumerate(map(read, blocks), 1):  # noqa: B007
        if values is None:
            yield table, None
            continue
        rows = slice(seen, seen := seen + table.source.count_rows())
        if seen > len(values):
            raise DataError(f"sample_weight has {len(values):,} weights, and there are more rows.")
        if is_by_label and table.index is not None and not isinstance(table.index, pd.RangeIndex):
            is_in_step = weights.index[rows].equals(table.index)
            own = weights.iloc[rows] if is_in_step else weights[weights.index.isin(table.index)]
            yield table, checked_weights(aligned(own, table.index, "sample_weight"), None)
        else:
            yield table, values[rows]
    if not count:
        raise DataError("The iterator gave no blocks. If it has been used before, make a new one.")
    if values is not None:
        checked_weights(values, seen)
