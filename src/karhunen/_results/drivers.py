"""Each column's part in a row's scores, and what those scores lead one to expect of its cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.tiles import runs
from karhunen._results.cells import Cells
from karhunen._sources.arrays import Array, Matrix, reciprocal
from karhunen._sources.source import Block
from karhunen._tables.table import Table

_TILE_CELLS = 2**20
_EXACT = 1e-3
"""How far a sum of parts may lie from a score, as a share of the scores' spread."""


def matrix_of(table: Table) -> Matrix:
    values = table.source.collect().values
    return sparse.csr_array(values) if sparse.issparse(values) else values


def tiles_of(matrix: Matrix, rows: Array, are_counts: bool) -> Iterator[tuple[slice, Array, Array]]:
    """Yield these rows in runs: their cells, as shares if they are counts, and their totals."""
    for run in runs(len(rows), max(_TILE_CELLS // matrix.shape[1], 1)):
        cells = Block(matrix[rows[run]]).dense().astype(float)
        totals = cells.sum(axis=1) if are_counts else np.ones(len(cells))
        yield run, cells * reciprocal(totals)[:, None] if are_counts else cells, totals


@dataclass(frozen=True)
class Drivers:
    """A score is `level` plus the sum over the columns of (cell - mean) * weight.

    A cell is expected at its mean plus (scores - level) @ slopes, by least squares. For a method
    that projects its rows, as PCA and CA do, that is the model's own reconstruction.
    """

    means: Array
    deviations: Array
    gain: Array
    level: Array
    weights: Array
    slopes: Array
    """On the kept axes."""
    all_slopes: Array
    is_exact: bool
    """Whether the parts add up to the scores. If not, they are those of a linear likeness."""

    @classmethod
    def of(
        cls, cells: Cells, scores: Array, kept: int, rows: Array, own: Callable[[], Array | None]
    ) -> Self:
        """Learn from these active rows. `own` gives the method's weights, if projection fails."""
        matrix, scores = matrix_of(cells.table), scores[rows]
        masses = np.ones(len(rows)) if cells.masses is None else cells.masses[rows]

        def tiles() -> Iterator[tuple[slice, Array, Array]]:
            return tiles_of(matrix, rows, cells.are_counts)

        if cells.are_counts:
            masses = masses * np.concatenate([totals for *_, totals in tiles()])
        masses = masses / masses.sum()
        sums = sum(
            masses[run] @ np.array([np.nan_to_num(x), ~np.isnan(x)]) for run, x, _ in tiles()
        )
        means, level = sums[0] * reciprocal(sums[1]), masses @ scores  # type: ignore[index]
        spread = np.abs(scores - level).max(axis=0)
        standard = (scores - level) * reciprocal(spread)
        squares, products = np.zeros(len(means)), np.zeros((scores.shape[1], len(means)))
        for run, tile, _ in tiles():
            moves = np.nan_to_num(tile - means)
            squares += masses[run] @ moves**2
            products += (standard[run].T * masses[run]) @ moves
        gram, deviations = (standard.T * masses) @ standard, np.sqrt(squares)
        slopes, all_slopes = (
            np.linalg.lstsq(gram[:k, :k], products[:k], 1e-12)[0] for k in (kept, len(gram))
        )
        gain = reciprocal(np.sqrt(means) if cells.are_counts else deviations)
        gain = gain if cells.gain is None or cells.are_counts else cells.gain

        def matched(weights: Array) -> tuple[Array, bool]:
            """Scale each axis's weights to its scores, which methods do in many ways."""
            sums = np.concatenate([np.nan_to_num(x - means) @ weights for _, x, _ in tiles()])
            factors = masses @ (sums * standard) * reciprocal(masses @ sums**2)
            misfit = masses @ (sums * factors - standard) ** 2
            return weights * factors * spread, bool(np.all(misfit <= _EXACT**2 * gram.diagonal()))

        weights, is_exact = matched(np.linalg.pinv(all_slopes * gain, 1e-10) * gain[:, None])
        if not is_exact and (given := own()) is not None and given.shape == weights.shape:
            weights, is_exact = matched(given)
        slopes, all_slopes = (x * reciprocal(spread)[: len(x), None] for x in (slopes, all_slopes))
        return cls(means, deviations, gain, level, weights, slopes, all_slopes, is_exact)

    def expected(self, scores: Array) -> Array:
        kept = len(self.slopes)
        return np.asarray(self.means + (scores - self.level)[:, :kept] @ self.slopes)
