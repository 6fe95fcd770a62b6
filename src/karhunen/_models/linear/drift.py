"""Whether a monitor's good rows drift, so that later rows will leave their range."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from karhunen._linalg.fitted.residuals import Plane
from karhunen._models.pca import outliers
from karhunen._models.pca.held import Held
from karhunen._results.supplementary import share_p_values
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.source import Block
from karhunen._tables.names import listing
from karhunen._tables.table import Table, as_table

_FEWEST_ROWS = 40
_SAMPLED_CELLS = 4 * 10**6
_LEVEL = 0.001
_TOO_MANY = 0.08
_SLIGHT = 0.1
"""A trend with less of the variance moves a column by about one deviation over the record."""


def drifting_columns(plane: Plane, table: Table) -> Array:
    """Return the positions of the columns that drift, the worst first.

    A column may do so as a whole, or only against the others, which shows in its residual.
    """
    values = table.whole().values
    rows = Block(values[:: 1 + values.shape[0] * values.shape[1] // _SAMPLED_CELLS, :]).dense()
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
    plane = Plane(Held(pca).decomposition, Held(pca).filler)
    excess = (
        outliers.distances(plane, as_table(values[cut:]))[:2] / np.maximum(limits, 1e-300)[:, None]
    )
    if (rates := np.mean(excess > 1, axis=1)).max() <= 2 * alpha + _TOO_MANY:
        return np.zeros(0, int)
    moves = (
        plane.parts(Block(values[cut:]))[1] if rates.argmax() else plane.standardised(values[cut:])
    )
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
    return np.asarray(shares * (is_clear & (shares > _SLIGHT)))


def drift_sentence(names: Sequence[Hashable], alpha: float) -> str:
    return (
        f"From first to last, the good rows drift in {listing(names)}. Later rows are likely to "
        f"leave their range, and far more than {100 * alpha:g}% may raise an alarm. Fit on a "
        "longer record that covers the whole range, or leave those columns out."
    )
