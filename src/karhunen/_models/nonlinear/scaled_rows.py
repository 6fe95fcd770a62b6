"""The rows of a nonlinear method: their weights, their scaling, samples and a flat view."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.basics.eigenproblem import Scale, divisors
from karhunen._linalg.summaries.moments import SAFE_RANGE, Moments
from karhunen._linalg.summaries.survey import survey
from karhunen._messages import parameter
from karhunen._models.base.checked_rows import check_rows, dense_tiles, refusing_blanks
from karhunen._models.pca.pca import PCA, Held
from karhunen._roles.study import Study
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
        marks, width = block.weights > 0, block.values.shape[1]
        picked = [tile[marks[rows]] for rows, tile in dense_tiles(block, width)]
        return np.concatenate([np.zeros((0, width)), *picked])

    rows = table.source.weighted(chosen).reduce(pick, lambda a, b: np.concatenate([a, b]))
    return rows, weights[chosen > 0]


@dataclass(frozen=True)
class FlatView:
    """Two columns as they are; or, of more, the plane of the first two linear components."""

    pca: PCA | None
    names: list[str]

    def coordinates(self, table: Table) -> Array:
        flat = table.dense() if self.pca is None else Held(self.pca).scores(table)
        return np.asarray(flat, float)

    def frame(self, table: Table, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(self.coordinates(table), index, self.names)

    def rows_at(self, coordinates: Array) -> Array:
        return coordinates if self.pca is None else self.pca.inverse_transform(coordinates)


def flat_view(study: Study, scale: Scale) -> FlatView | None:
    labels = study.table.column_labels
    if len(labels) <= 2:
        return FlatView(None, list(map(str, labels))) if len(labels) == 2 else None
    pca = PCA(2, scale=scale).fit(study.table, sample_weight=study.weights)
    shares = enumerate(pca.explained_variance_ratio_, 1)
    return FlatView(pca, [f"Linear PC{number} ({share:.1%})" for number, share in shares])
