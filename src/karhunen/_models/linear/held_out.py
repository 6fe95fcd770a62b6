"""T² and SPE of good rows under models that never saw them, nor their neighbours in time."""

import numpy as np

from karhunen._linalg.fitted.residuals import Plane
from karhunen._models.linear.history import History
from karhunen._models.pca import outliers
from karhunen._models.pca.estimator import PCA
from karhunen._models.pca.held import Held
from karhunen._sources.arrays import Array
from karhunen._sources.source import Block
from karhunen._tables.preprocessing.recipe import for_fold, learns_from
from karhunen._tables.table import Table, as_table

_LEAVE_ONE_OUT_ROWS = 100
_FOLDS = 10
_FEWEST_IN_TIME = 20
_SLIGHT = 0.15
_FORGOTTEN = 0.2
"""The correlation at which a gap is wide enough. Squares are then correlated by only 0.04."""
_SAMPLED_CELLS = 10**6


def autocorrelation(plane: Plane, table: Table) -> float:
    """Return the lag-one correlation of the scores or the residuals; zero if it could be chance."""
    first = table.whole().values[: max(_SAMPLED_CELLS // table.source.n_columns, 200), :]
    if (n := first.shape[0]) < _FEWEST_IN_TIME:
        return 0.0
    found = 0.0
    for part in plane.parts(Block(as_table(first).dense())):
        part = part - part.mean(axis=0)
        if (total := np.sum(part**2)) > n * outliers.rounding_spe(plane.fitted):
            products = np.einsum("ij,ij->i", part[1:], part[:-1])
            if products.sum() > 3.3 * np.linalg.norm(products):
                found = max(found, float(products.sum() / total))
    return found if found > _SLIGHT else 0.0


def held_out(pca: PCA, history: History, completed: Table, memory: float, lags: int) -> Array:
    """Return T² and SPE as two rows. With a `memory`, the folds are blocks with a gap each side.

    That is hv-block cross-validation (Racine 2000).
    """
    table = history.training(lags)
    values, n = table.dense(), table.source.count_rows()
    known = np.flatnonzero(history.depth > lags)
    rows, found, gap = np.arange(n), np.empty((2, n)), 0
    folds = rows % (n if n <= _LEAVE_ONE_OUT_ROWS else _FOLDS)
    if memory or lags:
        reach = np.log(_FORGOTTEN) / np.log(np.clip(memory, 0.01, 0.999))
        folds, gap = rows * _FOLDS // n, int(min(np.ceil(reach) + lags, n // 8))
    for fold in np.unique(folds):
        held = rows[is_held := folds == fold]
        is_used = (rows < held[0] - gap) | (rows > held[-1] + gap) if gap else ~is_held
        if learns_from(history.table):
            weights = np.bincount(known, is_used, len(history.order))
            completed = history.training(lags, for_fold(history.table, weights))
            values = completed.dense()
        pca.fit(completed.source, sample_weight=is_used)
        plane = Plane(Held(pca).decomposition, Held(pca).filler)
        found[:, held] = outliers.distances(plane, as_table(values[held]))[:2]
        # Complete rows will have residuals in the cells that were blank here.
        found[1, held] /= 1 - np.isnan(values[held]).mean(axis=1)
    return found
