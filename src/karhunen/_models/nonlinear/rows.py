"""Rows on their way into a nonlinear method: real, finite, scaled, and a tile at a time."""

from typing import Any

import numpy as np

from karhunen._linalg.basics.settings import Scale, divisors
from karhunen._linalg.summaries.moments import SAFE_RANGE, Moments
from karhunen._linalg.summaries.survey import survey
from karhunen._models.base.cells import check_rows, refusing_blanks
from karhunen._models.base.tiles import dense_tiles
from karhunen._option import parameter
from karhunen._sources.arrays import Array
from karhunen._sources.source import Block, checked_weights
from karhunen._tables.table import Table
from karhunen.errors import DataError

DOUBLE = np.dtype(np.float64)


def row_weights(sample_weight: Any, n_rows: int) -> Array:
    """Return each row's repeats, of which there must be enough for a variance."""
    check_rows(n_rows)
    weights = np.ones(n_rows) if sample_weight is None else checked_weights(sample_weight, n_rows)
    if not 1 + 1e-6 < weights.sum() < np.inf:
        total = "are all zero" if not weights.any() else f"sum to {weights.sum():g}"
        raise DataError(
            f"The rows' weights {total}. A weight counts repeats of its row, so the sum must be "
            "finite and above 1. Rescale sample_weight."
        )
    return weights


def mean_and_scale(table: Table, weights: Array, scale: Scale) -> tuple[Array, Array]:
    """Return the columns' means, and what each is divided by."""
    source = table.source if (weights == 1).all() else table.source.weighted(weights)
    with refusing_blanks(table):
        moments: Moments = survey(source, DOUBLE, center=True, diagonal=True)
    spread = moments.true_norms / np.sqrt(moments.weight - 1)
    if not scale and spread.any() and not SAFE_RANGE[0] < spread.max() < SAFE_RANGE[1]:
        raise DataError(
            f"Column {table.column_name(int(spread.argmax()))} varies by {spread.max():.0e}, so "
            "squared distances are out of range. Change its unit, or use "
            f"{parameter('scale', True)}."
        )
    return moments.centre.value, divisors(spread, scale)


def random_rows(
    table: Table, weights: Array, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return random rows and their weights: the same ones however the table is stored."""
    chosen, counted = np.zeros(len(weights)), np.flatnonzero(weights)
    chosen[rng.choice(counted, min(size, len(counted)), replace=False)] = 1

    def pick(block: Block) -> Array:
        assert block.weights is not None
        marks, tiles = block.weights > 0, dense_tiles(block, block.values.shape[1])
        return np.concatenate(
            [np.zeros((0, block.values.shape[1]))] + [x[marks[at]] for at, x in tiles]
        )

    rows = table.source.weighted(chosen).reduce(pick, lambda a, b: np.concatenate([a, b]))
    return rows, weights[chosen > 0]
