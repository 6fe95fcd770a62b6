"""From a table, or from batches of one, to a decomposition."""

from dataclasses import replace
from typing import Any

import numpy as np

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.finite import CellError
from karhunen._linalg.blanks.filler import Filler
from karhunen._linalg.blanks.fit import by_imputation, by_nipals
from karhunen._linalg.routes import streams
from karhunen._linalg.routes.decompose import decompose
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._linalg.routes.streams import StreamState
from karhunen._linalg.summaries.scatter_root import ScatterRoot
from karhunen._models.pca.options import Options
from karhunen._sources.integers import near_zero
from karhunen._sources.source import checked_weights
from karhunen._tables.table import Table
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
    """Return the decomposition and, if there were blanks to estimate, what estimates them."""
    source, settings = _weighted(table, weights, options.forgetting)[0].source, options.settings
    if (
        source.dtype == np.longdouble
        and options.allows_blanks
        and settings.center
        and source.storage == "memory"
    ):
        return _fit_near_zero(table, weights, options)
    try:
        return decompose(source, settings), None
    except CellError as error:  # Found at no cost, so complete data pays nothing for this.
        if settings.fills_mean or not (options.allows_blanks and np.isnan(error.value)):
            raise table.named(error) from None
    with table.naming_cells():
        if settings.solver == "nipals":
            return by_nipals(source, settings, options.reorthogonalize)
        return by_imputation(source, settings)


def _fit_near_zero(
    table: Table, weights: Any, options: Options
) -> tuple[Decomposition, Filler | None]:
    """Blanks are estimated in doubles, so long integers are first measured from their least."""
    cells, origin = near_zero(table.source.collect().values)
    fitted, filler = fit_table(table.with_values(cells), weights, options)

    def moved(centre: Centre) -> Centre:
        return Centre(
            np.where(origin, origin, centre.origin), np.where(origin, centre.value, centre.offset)
        )

    moments = replace(fitted.moments, centre=moved(fitted.moments.centre))
    summary = (
        replace(fitted.summary, columns=moments)
        if isinstance(fitted.summary, ScatterRoot)
        else moments
    )
    if filler is not None:
        mean = Centre(origin, filler.mean).rounded(np.dtype(float))
        filler = replace(filler, mean=mean.origin, lost=mean.offset, bounds=None)
    return replace(fitted, summary=summary), filler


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
            'batch. Fit all the rows at once with missing="impute" or "mean", or complete each '
            "batch first with a fitted model's impute."
        ) from None
