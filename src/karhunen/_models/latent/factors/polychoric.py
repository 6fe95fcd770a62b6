"""The correlations of normal variables that ordered items were cut from (Olsson 1979).

Thresholds come from each item's own shares, and each correlation then maximises the likelihood of
its two items' table. All pairs are solved together.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from karhunen._sources.arrays import Array
from karhunen._sources.memory import reserve
from karhunen._sources.threads import runs
from karhunen._tables.table import Table
from karhunen.errors import DataError

MOST_LEVELS = 12
_EMPTY_CELL = 0.5
"""What an empty cell of a table counts for, as in R's psych. Otherwise it may force ±1."""
_LARGEST = 1 - 1e-9
_FAR = 9.0
"""Stands for an infinite threshold."""
_TOLERANCE, _MOST_STEPS = 1e-9, 60
_PAIRS_AT_ONCE = 4096
_NULL_DRAWS, _NULL_ROWS = 30, 5000


@dataclass(frozen=True)
class Items:
    codes: Array
    """Each cell's place among its column's levels; -1 for a blank."""
    weights: Array

    @classmethod
    def of(cls, table: Table, values: Array, weights: Array) -> Self:
        values, codes = values[weights > 0], np.full(values[weights > 0].shape, -1, np.int8)
        for j, column in enumerate(values.T):
            levels, places = np.unique(column[known := ~np.isnan(column)], return_inverse=True)
            if len(levels) > MOST_LEVELS:
                raise DataError(
                    f"Column {table.column_name(j)} has {len(levels):,} different values, and a "
                    f"polychoric correlation suits items with at most {MOST_LEVELS}. Leave it out, "
                    "make it supplementary, or use Pearson's correlations."
                )
            codes[known, j] = places
        return cls(codes, weights[weights > 0])

    def correlations(self, tolerance: float = _TOLERANCE) -> Array:
        (n, p), size = self.codes.shape, int(self.codes.max()) + 1
        reserve(24 * (p * size) ** 2, f"The tables of {p:,} items", "Choose fewer columns.")
        counts = np.zeros((p * size, p * size))
        for rows in runs(n, max(2**21 // (p * size), 256)):
            marks = (self.codes[rows, :, None] == np.arange(size)).reshape(-1, p * size)
            roots = marks * np.sqrt(self.weights[rows, None])
            counts += roots.T @ roots
        margins = counts.diagonal().reshape(p, size)
        shares = np.minimum(np.cumsum(margins, axis=1) / margins.sum(axis=1, keepdims=True), 1)
        cuts = np.clip(special.ndtri(np.c_[np.zeros(p), shares[:, :-1], np.ones(p)]), -_FAR, _FAR)
        cuts[:, 1:][np.cumsum(margins[:, ::-1] > 0, axis=1)[:, ::-1] - (margins > 0) == 0] = _FAR
        tables, matrix = counts.reshape(p, size, p, size), np.eye(p)
        firsts, seconds = np.triu_indices(p, 1)
        for some in runs(len(firsts), _PAIRS_AT_ONCE):
            a, b = firsts[some], seconds[some]
            exists = (margins[a, :, None] > 0) & (margins[b, None] > 0)
            cells = np.where(exists & (tables[a, :, b] == 0), _EMPTY_CELL, tables[a, :, b])
            matrix[a, b] = matrix[b, a] = _solved(cells, cuts[a, :, None], cuts[b, None], tolerance)
        return matrix

    def null_eigenvalues(self, seed: int) -> Array:
        """Return a spectrum for each of some tables whose columns have been shuffled."""
        rng, n = np.random.default_rng(seed), float(self.weights.sum())
        rows = np.arange(len(self.codes))
        if np.ptp(self.weights) or n != len(rows) or n > _NULL_ROWS:
            rows = rng.choice(rows, int(min(n, _NULL_ROWS)), p=self.weights / n)
        spectra = []
        for _ in range(_NULL_DRAWS):
            shuffled = replace(
                self, codes=rng.permuted(self.codes[rows], axis=0), weights=np.ones(len(rows))
            )
            # Chance correlations shrink with the root of the number of rows.
            spectra.append(
                1 + (np.linalg.eigvalsh(shuffled.correlations(0.02)) - 1) * (len(rows) / n) ** 0.5
            )
        return np.array(spectra)[:, ::-1]


def _solved(cells: Array, h: Array, k: Array, tolerance: float) -> Array:
    """Fisher's scoring, with bisection where it would leave the bracket."""
    found, (low, high) = np.zeros(len(cells)), np.outer([-_LARGEST, _LARGEST], np.ones(len(cells)))
    left = np.arange(len(cells))
    for _ in range(_MOST_STEPS):
        r = found[left]
        chances, slopes = map(_by_cell, _normal(h[left], k[left], r[:, None, None]))
        ratios = slopes / np.maximum(chances, 1e-14)
        score = np.sum(cells[left] * ratios, axis=(1, 2))
        information = np.sum(cells[left] * ratios**2, axis=(1, 2))
        low[left], high[left] = (
            np.where(score > 0, r, low[left]),
            np.where(score < 0, r, high[left]),
        )
        step = r + score / np.maximum(information, 1e-300)
        is_inside = (step >= low[left]) & (step <= high[left])
        found[left] = np.where(is_inside, step, (low[left] + high[left]) / 2)
        if not len(left := left[np.abs(found[left] - r) > tolerance]):
            break
    return found


def _by_cell(corners: Array) -> Array:
    return np.diff(np.diff(corners, axis=1), axis=2)


def _normal(h: Array, k: Array, r: Array) -> tuple[Array, Array]:
    """Return the bivariate normal distribution (Owen 1956), and its slope in r: the density."""
    h, k = (np.where(np.abs(x) < 1e-12, 1e-12, x) for x in (h, k))
    root, below = np.sqrt(1 - r * r), (special.ndtr(h), special.ndtr(k))
    density = np.exp((2 * r * h * k - h * h - k * k) / (2 * root**2)) / (2 * np.pi * root)
    found = below[0] * below[1]
    if r.any():
        inner = np.s_[:, 1:-1, 1:-1]
        x, y = (np.broadcast_to(each, found.shape)[inner] for each in (h, k))
        owen = special.owens_t(x, (y / x - r) / root) + special.owens_t(y, (x / y - r) / root)
        found[inner] = ((below[0] + below[1]) / 2)[inner] - owen - (x * y < 0) / 2
    return found, density
