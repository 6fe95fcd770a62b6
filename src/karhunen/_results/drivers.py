"""Each column's part in a row's scores, and what those scores lead one to expect of its cells."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from karhunen._results.description import Cells
from karhunen._sources.arrays import Array, Matrix, reciprocal
from karhunen._sources.source import Block
from karhunen._sources.sparse import with_entries
from karhunen._sources.threads import runs
from karhunen._tables.table import Table

_TILE_CELLS = 2**20
_MATCHED_CELLS, _FEWEST_MATCHED = 2**22, 100
_EXACT = 1e-3
"""How far a sum of parts may lie from a score, as a share of the scores' spread."""


def matrix_of(table: Table) -> Matrix:
    values = table.source.collect().values
    return sparse.csr_array(values) if sparse.issparse(values) else values


def tiles_of(matrix: Matrix, rows: Array, are_counts: bool) -> Iterator[tuple[slice, Array, Array]]:
    """Yield these rows in runs: their cells, as shares if they are counts, and their totals."""
    for run in runs(len(rows), max(_TILE_CELLS // matrix.shape[1], 1)):
        cells = Block(matrix[rows[run]]).dense().astype(float, copy=False)
        totals = cells.sum(axis=1) if are_counts else np.ones(len(cells))
        yield run, cells * reciprocal(totals)[:, None] if are_counts else cells, totals


def _known(moves: Array) -> Array:
    return np.nan_to_num(moves) if np.isnan(moves.sum()) else moves


def _moments(
    matrix: Matrix, masses: Array, weighted: Array, are_counts: bool
) -> tuple[Array, Array, Array]:
    """Return the columns' means, deviations, and covariances with centred scores."""
    if sparse.issparse(matrix):
        cells = with_entries(matrix, _known(matrix.data.astype(float)))
        if are_counts:
            cells = sparse.diags_array(reciprocal(cells.sum(axis=1))) @ cells
        means = masses @ cells
        peaks = abs(cells).max(axis=0).toarray().ravel()
        squares = masses @ (cells @ sparse.diags_array(units := reciprocal(peaks))).power(2)
        return (
            means,
            peaks * np.sqrt(np.maximum(squares - (means * units) ** 2, 0)),
            weighted @ cells,
        )
    rows, p = np.arange(matrix.shape[0]), matrix.shape[1]
    (sums, known, peaks, squares), products = np.zeros((4, p)), np.zeros((len(weighted), p))
    for run, tile, _ in tiles_of(matrix, rows, are_counts):
        sums += masses[run] @ _known(tile)
        known += masses[run] @ ~np.isnan(tile)
        peaks = np.fmax(peaks, np.fmax.reduce(np.abs(tile)))
    means, units = sums * reciprocal(known), reciprocal(peaks)  # Or squares could overflow.
    for run, tile, _ in tiles_of(matrix, rows, are_counts):
        moves = _known(tile - means)
        squares += masses[run] @ (moves * units) ** 2
        products += weighted[:, run] @ moves
    return means, peaks * np.sqrt(squares), products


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
    def of(cls, cells: Cells, scores: Array, kept: int, own: Callable[[], Array | None]) -> Self:
        """`own` gives the method's weights, and is called if the scores are no projection."""
        matrix = matrix_of(cells.table)
        masses = np.ones(len(scores)) if cells.masses is None else cells.masses
        if cells.are_counts:
            masses = masses * np.asarray(matrix.sum(axis=1, dtype=float))
        masses = masses / masses.sum()
        level = masses @ scores
        spread = np.abs(scores - level).max(axis=0)
        standard = (scores - level) * reciprocal(spread)
        weighted = standard.T * masses
        means, deviations, products = _moments(matrix, masses, weighted, cells.are_counts)
        gram = weighted @ standard
        slopes, all_slopes = (
            np.linalg.lstsq(gram[:k, :k], products[:k], 1e-12)[0] for k in (kept, len(gram))
        )
        gain = reciprocal(np.sqrt(means) if cells.are_counts else deviations)
        gain = gain if cells.gain is None or cells.are_counts else cells.gain

        rows = np.flatnonzero(masses)
        rows = rows[:: len(rows) // max(_MATCHED_CELLS // len(means), _FEWEST_MATCHED) + 1]

        def matched(weights: Array) -> tuple[Array, bool]:
            """Scale each axis's weights to its scores, which methods do in many ways."""
            tiles = tiles_of(matrix, rows, cells.are_counts)
            sums = np.concatenate([(x - means) @ weights for _, x, _ in tiles])
            # A row with blanks is scored in other ways, so it counts only if all rows have some.
            is_used = ~np.isnan(sums).any(axis=1)
            if is_used.sum() < 3:
                tiles = tiles_of(matrix, rows, cells.are_counts)
                sums = np.concatenate([_known(x - means) @ weights for _, x, _ in tiles])
                is_used[:] = True
            shares = masses[rows[is_used]] / masses[rows[is_used]].sum()
            sums, wanted = (x - shares @ x for x in (sums[is_used], standard[rows[is_used]]))
            factors = shares @ (sums * wanted) * reciprocal(shares @ sums**2)
            misfit, size = shares @ (sums * factors - wanted) ** 2, shares @ wanted**2
            return weights * factors * spread, bool(np.all(misfit <= _EXACT**2 * size))

        weights, is_exact = matched(np.linalg.pinv(all_slopes * gain, 1e-10) * gain[:, None])
        if not is_exact and (given := own()) is not None and given.size >= weights.size:
            weights, is_exact = matched(given[:, : len(gram)])
        slopes, all_slopes = (x * reciprocal(spread)[: len(x), None] for x in (slopes, all_slopes))
        return cls(means, deviations, gain, level, weights, slopes, all_slopes, is_exact)

    def expected(self, scores: Array) -> Array:
        kept = len(self.slopes)
        return np.asarray(self.means + (scores - self.level)[:, :kept] @ self.slopes)
