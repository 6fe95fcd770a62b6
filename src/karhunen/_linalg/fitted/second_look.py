"""Outliers that hide each other, or that have bent the components towards themselves.

A forward search (Atkinson, Riani and Cerioli 2004): fit the three quarters of the rows that are
least outlying, test the others as new rows, take in those that pass, and repeat.
"""

import numpy as np
from scipy import special

from karhunen._linalg.basics.eigenproblem import Scale, divisors
from karhunen._linalg.basics.rank import gavish_donoho_rank
from karhunen._linalg.kernels import ops
from karhunen._linalg.summaries.quantiles import column_quantiles
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.source import Block, DenseSource
from karhunen._sources.threads import runs, single_threaded_blas

FEWEST_ROWS = 12
_CORE = 0.75
_MOST_COMPONENTS = 10
_FOLDS = 6
_DIRECTIONS = 200
_FITTED_CELLS, _FITTED_ROWS = 2 * 10**6, 2000
_MOST_WORK = 4 * 10**9
_ROUNDS = 12
_TILE_CELLS = 2**16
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
    with single_threaded_blas(), np.errstate(all="ignore"):
        (centre,) = column_quantiles(sample, [0.5])
        # The deviation of a column without its furthest quarter; zero if all the rest tie.
        (spread,) = column_quantiles(np.abs(sample - centre), [_CORE])
        spread *= spread > 100 * rounding * np.abs(centre)
        gain = (spread > 0) / divisors(spread, scale)
        if np.count_nonzero(gain) < 2:
            return np.zeros(n)
        used = slice(None) if gain.all() else gain > 0
        gain = gain[used] / np.max(spread * gain)
        rows = np.subtract(sample[:, used], centre[used], order="C")
        np.clip(np.multiply(rows, gain, out=rows), -1e100, 1e100, out=rows)
        floor = (
            100 * rounding * np.linalg.norm(1 + centre[used] * gain * np.sign(centre[used]))
        ) ** 2
        inside = np.zeros(len(rows), bool)
        inside[np.argsort(_outlyingness(rows, rng))[: int(np.ceil(_CORE * len(rows)))]] = True
        for _ in range(_ROUNDS):
            test = _Test(rows[inside], scale, alpha / (3 * n), floor)
            excess = np.zeros(len(rows))
            excess[~inside] = test.excess(rows[~inside], 0, 1)
            if not (passes := ~inside & (excess <= 1)).any():
                break
            inside |= passes
    if sample is values:
        return np.where(inside, 0, excess)

    def judge(block: Block, out: Array) -> None:
        with np.errstate(all="ignore"):
            for some in runs(len(out), max(_TILE_CELLS // len(gain), 8)):
                out[some, 0] = test.excess(block.values[some, used], centre[used], gain)

    return np.asarray(DenseSource(Block(values)).map_rows(judge, 1, np.dtype(float))[:, 0])


def _outlyingness(rows: Array, rng: np.random.Generator) -> Array:
    """Each row's greatest robust distance along the directions of rows (Stahel 1981)."""
    along = rows @ rows[rng.permutation(len(rows))[:_DIRECTIONS]].T
    gaps = np.abs(along - column_quantiles(along, [0.5]))
    return np.asarray(np.max(gaps * reciprocal(column_quantiles(gaps, [_CORE])), axis=1))


class _Model:
    """A few components of some rows, which are overwritten, and the noise of each column."""

    def __init__(self, rows: Array, gram: Array | None, count: int | None, floor: float) -> None:
        """`gram` has the rows' products with each other, if they are fewer than the columns."""
        (n, p), self.mean, self.floor = rows.shape, rows.mean(axis=0), floor
        rows -= self.mean
        if gram is None:
            products = ops.plain_sums_and_products(rows, np.zeros(p)).products
        else:
            products = gram - (means := gram.mean(axis=0)) - means[:, None] + means.mean()
        if count is None:
            values = np.linalg.eigvalsh(products)[::-1][: n - 1]
            above = gavish_donoho_rank(np.maximum(values, 0), n, p)
            count = max(min(above, _MOST_COMPONENTS, n // 5, p - 1), 1)
        values, vectors = ops.leading_eigenpairs(products, count)
        values = np.maximum(values, 1e-14 * values[0] + floor)
        self.axes = vectors if gram is None else vectors / np.sqrt(values)[:, None] @ rows
        self.variances = values / (n - 1)
        self._take_off_axes(rows)
        self.noise = np.sqrt(np.einsum("ij,ij->j", rows, rows) / (n - 1 - count) + floor)

    def _take_off_axes(self, centred: Array) -> Array:
        """Leave the residuals in place of centred rows, and return their scores."""
        scores = centred @ self.axes.T
        for some in runs(len(centred), max(_TILE_CELLS // centred.shape[1], 8)):
            tile = centred[some]
            tile -= np.matmul(scores[some], self.axes, out=np.empty_like(tile))
        return np.asarray(scores)

    def statistics(self, rows: Array) -> Array:
        """Return the T², the SPE and the largest residual of rows, which are overwritten."""
        rows -= self.mean
        scores = self._take_off_axes(rows)
        spe = np.einsum("ij,ij->i", rows, rows)
        rows /= self.noise
        worst = np.abs(rows, out=rows).max(axis=1)
        return np.array(
            [scores**2 @ (1 / self.variances), spe + self.floor, np.maximum(worst, 1e-3)]
        )


class _Test:
    """Limits for new rows: those of normal theory, or of the core's own held-out rows if wider."""

    def __init__(self, core: Array, scale: Scale, alpha: float, floor: float) -> None:
        """`core` is overwritten."""
        (n, p), self.centre = core.shape, core.mean(axis=0)
        core -= self.centre
        self.gain = 1 / divisors(np.sqrt(np.einsum("ij,ij->j", core, core) / n), scale is True)
        core *= self.gain
        # Each fold of a wide core takes its rows' products from those of all the rows.
        gram = ops.plain_sums_and_products(core.T, np.zeros(n)).products if n < p else None
        room = np.empty_like(core)

        def fit(rows: Array, count: int | None) -> _Model:
            own = core.take(rows, 0, room[: len(rows)], "clip")
            return _Model(own, None if gram is None else gram[np.ix_(rows, rows)], count, floor)

        self.model = fit(np.arange(n), None)
        k, folds = len(self.model.variances), np.arange(n) % _FOLDS
        held = np.hstack(
            [fit(np.flatnonzero(folds != x), k).statistics(core[folds == x]) for x in range(_FOLDS)]
        )
        normal = np.array([to(x) for to, x in zip(_TRANSFORMS, held, strict=True)])
        reach = -special.stdtrit(n - 1, alpha) * np.sqrt(1 + 1 / n)
        t2, spe, worst = normal.mean(axis=1) + reach * normal.std(axis=1, ddof=1)
        by_theory = k * (n * n - 1) / (n * (n - k)) * special.fdtri(k, n - k, 1 - alpha)
        by_cell = -special.stdtrit(n - 1 - k, alpha / (2 * p))
        self.limits = np.array(
            [max(t2**3, by_theory), max(spe**3, 4 * floor), max(np.exp(worst), by_cell)]
        )

    def excess(self, rows: Array, centre: Array | float, gain: Array | float) -> Array:
        """Return how far over its limits each row is, once it is centred and scaled."""
        # NumPy's loops are quick only along the longer side.
        cells = np.subtract(rows, centre, order="F" if len(rows) > rows.shape[1] else "C")
        cells *= gain * self.gain
        cells -= self.centre * self.gain
        t2, spe, worst = self.model.statistics(cells) / self.limits[:, None]
        return np.asarray(np.nan_to_num(np.maximum(np.maximum(t2, spe), worst**2), nan=np.inf))
