"""Outliers that hide each other, or that have bent the components towards themselves.

A forward search (Atkinson, Riani and Cerioli 2004): fit the three quarters of the rows that are
least outlying, test the others as new rows, take in those that pass, and repeat.
"""

import numpy as np
from scipy import special

from karhunen._linalg.basics.eigenproblem import Scale, divisors
from karhunen._linalg.basics.rank import gavish_donoho_rank
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.threads import blas_for

FEWEST_ROWS = 12
_CORE = 0.75
_MOST_COMPONENTS = 10
_FOLDS = 6
_DIRECTIONS = 200
_FITTED_CELLS, _FITTED_ROWS = 2 * 10**6, 2000
_MOST_WORK = 4 * 10**9
_ROUNDS = 12
_TRANSFORMS = (np.cbrt, np.cbrt, np.log)
"""What makes each statistic about normal: T², SPE, and the largest residual of a cell."""


def is_within_reach(n: int, p: int) -> bool:
    return n >= FEWEST_ROWS and p > 1 and min(n, _FITTED_ROWS) * p * min(n, p) <= _MOST_WORK


def outlying(values: Array, scale: Scale, alpha: float, rounding: float) -> Array:
    """Return how far each row is over its limits: above 1 in about `alpha` of normal tables.

    `rounding` is the relative precision of the cells.
    """
    rng, n = np.random.default_rng(0), len(values)
    most = min(max(_FITTED_CELLS // values.shape[1], 200), _FITTED_ROWS)
    sample = values if n <= most else values[rng.choice(n, most, replace=False)]
    with blas_for(sample.size), np.errstate(all="ignore"):
        centre = np.median(sample, axis=0)
        # The deviation of a column without its furthest quarter; zero if all the rest tie.
        spread = np.quantile(np.abs(sample - centre), _CORE, axis=0)
        spread *= spread > 100 * rounding * np.abs(centre)
        gain = (spread > 0) / divisors(spread, scale)
        if np.count_nonzero(gain) < 2:
            return np.zeros(n)
        gain, used = gain[gain > 0] / np.max(spread * gain), gain > 0
        rows = np.clip((sample[:, used] - centre[used]) * gain, -1e100, 1e100)
        floor = (
            100 * rounding * np.linalg.norm(1 + centre[used] * gain * np.sign(centre[used]))
        ) ** 2
        inside = np.zeros(len(rows), bool)
        inside[np.argsort(_outlyingness(rows, rng))[: int(np.ceil(_CORE * len(rows)))]] = True
        for _ in range(_ROUNDS):
            test = _Test(rows[inside], scale, alpha / (3 * n), floor)
            passes = ~inside & (test.excess(rows) <= 1)
            if not passes.any():
                break
            inside |= passes
        if sample is values:
            return np.where(inside, 0, test.excess(rows))
        parts = np.array_split(values, 1 + values.size // _FITTED_CELLS)
        return np.concatenate([test.excess((x[:, used] - centre[used]) * gain) for x in parts])


def _outlyingness(rows: Array, rng: np.random.Generator) -> Array:
    """Each row's greatest robust distance along the directions of rows (Stahel 1981)."""
    along = rows @ rows[rng.permutation(len(rows))[:_DIRECTIONS]].T
    gaps = np.abs(along - np.median(along, axis=0))
    return np.asarray(np.max(gaps * reciprocal(np.quantile(gaps, _CORE, axis=0)), axis=1))


class _Model:
    def __init__(self, rows: Array, count: int | None, floor: float) -> None:
        (n, p), self.mean, self.floor = rows.shape, rows.mean(axis=0), floor
        centred = rows - self.mean
        values, vectors = np.linalg.eigh(centred @ centred.T if n < p else centred.T @ centred)
        values, vectors = values[::-1][: n - 1], vectors[:, ::-1]
        if count is None:
            above = gavish_donoho_rank(np.maximum(values, 0), n, p)
            count = max(min(above, _MOST_COMPONENTS, n // 5, p - 1), 1)
        values = np.maximum(values[:count], 1e-14 * values[0] + floor)
        self.axes = (
            centred.T @ vectors[:, :count] / np.sqrt(values) if n < p else vectors[:, :count]
        )
        self.variances = values / (n - 1)
        residuals = centred - centred @ self.axes @ self.axes.T
        self.noise = np.sqrt(np.sum(residuals**2, axis=0) / (n - 1 - count) + floor)

    def statistics(self, rows: Array) -> Array:
        scores = (centred := rows - self.mean) @ self.axes
        residuals = centred - scores @ self.axes.T
        spe = np.einsum("ij,ij->i", residuals, residuals)
        worst = np.max(np.abs(residuals) / self.noise, axis=1)
        return np.array(
            [scores**2 @ (1 / self.variances), spe + self.floor, np.maximum(worst, 1e-3)]
        )


class _Test:
    """Limits for new rows: those of normal theory, or of the core's own held-out rows if wider."""

    def __init__(self, core: Array, scale: Scale, alpha: float, floor: float) -> None:
        self.gain = 1 / divisors(core.std(axis=0), scale is True)
        (n, p), core = core.shape, core * self.gain
        self.model = _Model(core, None, floor)
        k, folds = len(self.model.variances), np.arange(n) % _FOLDS
        held = np.concatenate(
            [
                _Model(core[folds != x], k, floor).statistics(core[folds == x])
                for x in range(_FOLDS)
            ],
            1,
        )
        normal = np.array([to(x) for to, x in zip(_TRANSFORMS, held, strict=True)])
        reach = -special.stdtrit(n - 1, alpha) * np.sqrt(1 + 1 / n)
        t2, spe, worst = normal.mean(axis=1) + reach * normal.std(axis=1, ddof=1)
        by_theory = k * (n * n - 1) / (n * (n - k)) * special.fdtri(k, n - k, 1 - alpha)
        by_cell = -special.stdtrit(n - 1 - k, alpha / (2 * p))
        self.limits = np.array(
            [max(t2**3, by_theory), max(spe**3, 4 * floor), max(np.exp(worst), by_cell)]
        )

    def excess(self, rows: Array) -> Array:
        ratios = self.model.statistics(rows * self.gain) / self.limits[:, None]
        return np.asarray(
            np.nan_to_num(np.max(ratios ** np.array([[1], [1], [2]]), axis=0), nan=np.inf)
        )
