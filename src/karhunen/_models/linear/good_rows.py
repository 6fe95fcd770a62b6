"""What a monitor's good rows tell: their autocorrelation, held-out T² and SPE, and any drift."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from karhunen._linalg.fitted.residuals import Plane
from karhunen._messages import Caution, listing
from karhunen._models.linear.history import History
from karhunen._models.pca import outliers
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.supplementary_columns import share_p_values
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.source import Block
from karhunen._tables.preprocessing.recipe import learns_from, refit_for_fold
from karhunen._tables.table import Table, as_table

_LEAVE_ONE_OUT_ROWS = 100
_FOLDS = 10
_FEWEST_IN_TIME = 20
_SLIGHT = 0.15
_FORGOTTEN = 0.2
"""The correlation at which a gap is wide enough. Squares are then correlated by only 0.04."""
_SAMPLED_CELLS = 10**6
_FEWEST_ROWS = 40
_DRIFT_CELLS = 4 * 10**6
_LEVEL = 0.001
_TOO_MANY = 0.08
_SLIGHT_DRIFT = 0.1
"""A trend with less of the variance moves a column by about one deviation over the record."""


def autocorrelation(plane: Plane, table: Table) -> float:
    """Return the lag-one correlation of the scores or the residuals; zero if it could be chance."""
    values = table.whole().values
    n = min(max(_SAMPLED_CELLS // table.source.n_columns, 200), values.shape[0])
    if n < _FEWEST_IN_TIME:
        return 0.0
    largest = 0.0
    for part in plane.parts(Block(as_table(values[:n, :]).dense())):
        part = part - part.mean(axis=0)
        if (total := np.sum(part**2)) > n * outliers.rounding_spe(plane.fitted):
            products = np.einsum("ij,ij->i", part[1:], part[:-1])
            if products.sum() > 3.3 * np.linalg.norm(products):
                largest = max(largest, float(products.sum() / total))
    return largest if largest > _SLIGHT else 0.0


def held_out_distances(
    pca: PCA, history: History, completed: Table, memory: float, lags: int
) -> Array:
    """Return two rows, T² and SPE, of the good rows under models that never saw them.

    Replicates share a fold. With a `memory`, the folds are blocks of time with a gap on each side.
    That is hv-block cross-validation (Racine 2000).
    """
    table = history.training(lags)
    values, n = table.dense(), table.source.count_rows()
    known = np.flatnonzero(history.depth > lags)
    rows = np.arange(n)
    distances = np.empty((2, n))
    gap = 0
    units = rows if history.subjects is None else history.subjects
    folds = units if units.max() < _LEAVE_ONE_OUT_ROWS else units % _FOLDS
    if memory or lags:
        reach = np.log(_FORGOTTEN) / np.log(np.clip(memory, 0.01, 0.999))
        folds = rows * _FOLDS // n
        gap = int(min(np.ceil(reach) + lags, n // 8))
    for fold in np.unique(folds):
        held = rows[is_held := folds == fold]
        is_used = (rows < held[0] - gap) | (rows > held[-1] + gap) if gap else ~is_held
        if learns_from(history.table):
            weights = np.bincount(known, is_used, len(history.order))
            completed = history.training(lags, refit_for_fold(history.table, weights))
            values = completed.dense()
        pca.fit(completed.source, sample_weight=is_used)
        plane = Held(pca).plane
        distances[:, held] = outliers.distances(plane, as_table(values[held]))[:2]
        # Complete rows will have residuals in the cells that were blank here.
        distances[1, held] /= 1 - np.isnan(values[held]).mean(axis=1)
    return distances


def drifting_columns(plane: Plane, table: Table) -> Array:
    """Return the positions of the columns that drift, the worst first.

    A column may do so as a whole, or only against the others, which shows in its residual.
    """
    values = table.whole().values
    rows = as_table(values[:: 1 + values.shape[0] * values.shape[1] // _DRIFT_CELLS, :]).dense()
    if len(rows) < _FEWEST_ROWS:
        return np.zeros(0, int)
    residuals = plane.parts(Block(rows))[1]
    residuals *= np.mean(residuals**2, axis=0) > outliers.rounding_spe(plane.fitted)
    shares = _trend_shares(plane.standardised(rows))
    shares = shares if shares.any() else _trend_shares(residuals)
    return np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]


def wandering_columns(pca: Any, table: Table, limits: tuple[float, float], alpha: float) -> Array:
    """Return the columns that moved most, if the last good rows would have raised many alarms.

    A record may wander without a trend, so its first two thirds are made to judge the rest.
    """
    values = table.dense()
    if (cut := 2 * len(values) // 3) < max(_FEWEST_ROWS, pca.n_components + 3):
        return np.zeros(0, int)
    pca.fit(as_table(values[:cut]))
    plane = Held(pca).plane
    later = values[cut:]
    excess = outliers.distances(plane, as_table(later))[:2] / np.maximum(limits, 1e-300)[:, None]
    if (rates := np.mean(excess > 1, axis=1)).max() <= 2 * alpha + _TOO_MANY:
        return np.zeros(0, int)
    moves = plane.parts(Block(later))[1] if rates.argmax() else plane.standardised(later)
    sizes = np.mean(moves**2, axis=0)
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= sizes.max() / 2)]


def _trend_shares(series: Array) -> Array:
    """Return the share of each column's variance that is a straight line; 0 if slight or chance.

    The test counts n (1 - r) / (1 + r) rows, where r is the autocorrelation of what the line leaves
    (Santer and others 2000). A smooth curve then counts as almost none, and is judged by its share.
    """
    n, p = series.shape
    time = np.linspace(-1, 1, n) / np.linalg.norm(np.linspace(-1, 1, n))
    series = series - series.mean(axis=0)
    series *= reciprocal(np.linalg.norm(series, axis=0))
    slopes = time @ series
    left, shares = series - np.outer(time, slopes), slopes**2
    memory = np.sum(left[1:] * left[:-1], axis=0) * reciprocal(np.sum(left**2, axis=0))
    effective = n * (1 - np.maximum(memory, 0)) / (1 + np.maximum(memory, 0))
    is_clear = (share_p_values(shares, 1, effective) < _LEVEL / p) | (shares > 0.7)
    return np.asarray(shares * (is_clear & (shares > _SLIGHT_DRIFT)))


def drift_sentence(names: Sequence[Hashable], alpha: float) -> str:
    return Caution(
        f"From first to last, the good rows drift in {listing(names)}. Later rows are likely to "
        f"leave their range, and far more than {100 * alpha:g}% may raise an alarm. Fit on a "
        "longer record that covers the whole range, or leave those columns out."
    )
