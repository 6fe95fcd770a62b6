"""From a table, or from batches of one, to a decomposition."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from karhunen._linalg.basics.cells import CellError
from karhunen._linalg.blanks.filler import Filler
from karhunen._linalg.blanks.fit import by_imputation, by_nipals
from karhunen._linalg.routes import streams
from karhunen._linalg.routes.decompose import decompose
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._linalg.routes.streams import StreamState
from karhunen._models.pca.options import Options
from karhunen._sources.weights import checked_weights
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError


def _weighted(table: Table, weights: Any, forgetting: float) -> tuple[Table, float]:
    """Return the rows with their weights, and how far they make earlier rows fade."""
    if forgetting == 1:
        return table.weighted(weights), 1.0
    n_rows = table.source.count_rows()
    with np.errstate(under="ignore"):
        fading = forgetting ** np.arange(n_rows - 1.0, -1, -1)
    given = 1.0 if weights is None else checked_weights(weights, n_rows)
    return table.weighted(fading * given), forgetting**n_rows


def fit_table(table: Table, weights: Any, options: Options) -> tuple[Decomposition, Filler | None]:
    source, settings = _weighted(table, weights, options.forgetting)[0].source, options.settings
    try:
        return decompose(source, settings), None
    except CellError as error:  # Found at no cost, so complete data pays nothing for this.
        if not (options.allows_blanks and np.isnan(error.value)):
            raise table.named(error) from None
    with table.naming_cells():
        if settings.solver == "nipals":
            return by_nipals(source, settings, options.reorthogonalize)
        return by_imputation(source, settings)


def add_batch(
    state: StreamState | None, table: Table, weights: Any, options: Options
) -> StreamState:
    source, settings = table.source, options.settings
    state = state or streams.start(source.n_columns, source.dtype, settings)
    weighted, fading = _weighted(table, weights, options.forgetting)
    try:
        with table.naming_cells():
            state = state if fading == 1 else streams.faded(state, fading)
            return streams.add(state, weighted.source, settings)
    except CellError as error:
        if not np.isnan(error.value):
            raise
        raise DataError(
            f"{error.where}: the cell is missing (NaN), and blanks cannot be estimated batch by "
            'batch. Fit all the rows at once with missing="impute", or complete each batch first '
            "with a fitted model's impute."
        ) from None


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
