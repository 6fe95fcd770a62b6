"""The rows of a curve or map, centred and scaled, and the flat fit that it starts from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from karhunen._linalg.basics.settings import Scale
from karhunen._models.base import parameters as check
from karhunen._models.base.checked_rows import checked_cells, in_tiles
from karhunen._models.nonlinear import scaled_rows
from karhunen._models.nonlinear.curves.polyline import Polyline
from karhunen._models.nonlinear.curves.surface import Surface
from karhunen._models.pca.pca import PCA
from karhunen._sources.arrays import Array
from karhunen._sources.memory import reserve
from karhunen._tables.table import Table
from karhunen.errors import DataError

_MARKED = 200
_FLAT = 1e-7
"""A direction with less than this share of the first one's deviation holds only rounding."""


@dataclass(frozen=True)
class Start:
    """The rows that count, centred and scaled, with the linear components that begin a fit."""

    table: Table
    rows: Array
    masses: Array
    mean: Array
    scale: Array
    is_scaled: Scale
    axes: Array
    deviations: Array
    n_rows: int
    """In all, of which `rows` may be a part."""

    @property
    def scores(self) -> Array:
        return np.asarray(self.rows @ self.axes.T)

    @property
    def variance(self) -> float:
        return float(self.masses @ np.einsum("ij,ij->i", self.rows, self.rows))

    def distinct(self) -> "Start":
        """Join repeats, which must not fall in different folds, as a weight would.

        They come by their distance from the centre, so no order of rows or columns moves a fold.
        """
        marks = np.sum(
            self.rows[:, :_MARKED] * np.sqrt(np.arange(2, _MARKED + 2))[: self.rows.shape[1]],
            axis=1,
        )
        _, firsts, codes = np.unique(marks, return_index=True, return_inverse=True)
        rows, masses = self.rows[firsts], np.bincount(codes, self.masses)
        order = np.argsort(np.einsum("ij,ij->i", rows, rows), kind="stable")
        return replace(self, rows=rows[order], masses=masses[order], n_rows=len(rows))

    def of_rows(self, chosen: Array) -> "Start":
        masses = self.masses[chosen]
        return replace(self, rows=self.rows[chosen], masses=masses / masses.sum())

    def projected(self, shape: Polyline | Surface) -> tuple[Array, float]:
        """Return the rows' coordinates, and their mean squared distance."""
        out = np.empty((len(self.rows), shape.nodes.ndim))
        in_tiles(with_distances(shape), self.rows, out, shape.n_pieces)
        return out[:, :-1], float(self.masses @ out[:, -1])


def with_distances(shape: Polyline | Surface) -> Callable[[Array], Array]:
    locate = shape.locator()

    def project(rows: Array) -> Array:
        places = locate(rows)
        residuals = rows - shape.points_at(places)
        return np.column_stack([places, np.einsum("ij,ij->i", residuals, residuals)])

    return project


def start_of(table: Table, sample_weight: Any, scale: Any, directions: int, remedy: str) -> Start:
    scale = check.scale(scale)
    n, p = table.source.count_rows(), table.source.n_columns
    weights = scaled_rows.row_weights(sample_weight, n)
    reserve(32 * n * (p + 4), f"Fitting to {n:,} rows", "Fit on a sample of the rows.")
    mean, divisors = scaled_rows.mean_and_scale(table, weights, scale)
    rows, weights = (
        (checked_cells(table, dtype=float)[weights > 0] - mean) / divisors,
        weights[weights > 0],
    )
    if not np.ptp(rows, axis=0).any():
        raise DataError("No column varies from row to row, so there is nothing to fit.")
    pca = PCA(min(directions, p), ddof=0).fit(rows, sample_weight=weights)
    deviations = np.sqrt(pca.explained_variance_)
    if np.sum(deviations > _FLAT * deviations[0]) < directions:
        raise DataError(f"The rows, of {p} feature(s), lie on one straight line. {remedy}")
    masses = weights / weights.sum()
    return Start(table, rows, masses, mean, divisors, scale, pca.components_, deviations, len(rows))
