"""Runs of alarms, and the columns that drove each."""

import numpy as np
import pandas as pd

from karhunen._linalg.fitted.residuals import Plane
from karhunen._models.linear.history import History
from karhunen._sources.arrays import Array
from karhunen._sources.source import Block
from karhunen._tables.names import listing, plural, quoted

_CAUSES = 3
_RIVAL = 0.6
"""Of the first cause's contribution."""
_TOLD = 3
_CHANCE = 0.05


def reconstruction(plane: Plane, rows: Array, limits: tuple[float, float], lags: int) -> Array:
    """Return by how much the best correction of each column would lower T² / limit + SPE / limit.

    These are Alcala and Qin's (2009) reconstruction-based contributions: with that index zᵀΦz, and
    g the column's part of Φz, it is gᵀ Φ⁻¹ g over the column and its lags. Unlike the plain
    contributions, a large fault in one column always puts that column first.
    """
    scores, residuals = plane.parts(Block(rows))
    axes, p = plane.fitted.axes, rows.shape[1] // (lags + 1)
    along, across = (0 if not 0 < limit < np.inf else 1 / limit for limit in limits)
    slopes = along * (scores * plane.whitening) @ axes + across * residuals
    own, weights = axes.reshape(-1, lags + 1, p), along * plane.whitening**2 - across
    blocks = np.einsum("k,kaj,kbj->jab", weights, own, own) + across * np.eye(lags + 1)
    slopes = slopes.reshape(len(rows), lags + 1, p).transpose(2, 0, 1)
    return np.asarray(np.sum(slopes @ np.linalg.pinv(blocks, hermitian=True) * slopes, axis=2).T)


def episodes_of(history: History, checked: pd.DataFrame, excess: Array) -> list[Array]:
    """Return the positions of each unbroken run of rows beyond a limit that raised an alarm."""
    order = history.order
    lengths = history.runs(~(excess[order] <= 1))
    alarms = np.cumsum(np.r_[0, (checked["t2_alarm"] | checked["spe_alarm"]).to_numpy()[order]])
    ends = np.flatnonzero((lengths > 0) & (np.r_[lengths[1:], 0] <= 1)) + 1
    spans = ((end - lengths[end - 1], end) for end in ends)
    return [order[start:end] for start, end in spans if alarms[end] > alarms[start]]


def episode_tables(
    episodes: list[Array], labels: pd.Index, excess: Array, parts: Array, names: pd.Index
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`parts` holds the sums of each episode's contributions."""
    index = pd.RangeIndex(1, len(episodes) + 1, name="episode")
    shares = parts / np.maximum(parts.sum(axis=1, keepdims=True), 1e-300)
    ranks = np.argsort(-shares, axis=1, kind="stable")[:, :_CAUSES]
    rivals = [
        ", ".join(str(names[j]) for j in order[1:] if row[j] >= _RIVAL * row[order[0]])
        for row, order in zip(shares, ranks, strict=True)
    ]
    table = {
        "start": labels[[rows[0] for rows in episodes]],
        "end": labels[[rows[-1] for rows in episodes]],
        "length": np.array(list(map(len, episodes)), int),
        "peak": np.array([np.fmax.reduce(excess[rows]) for rows in episodes], float),
        "column": names[ranks[:, 0]],
        "other_columns": rivals,
    }
    return pd.DataFrame(table, index), pd.DataFrame(shares, index, names)


def episode_findings(episodes: pd.DataFrame, n: int, alpha: float, consecutive: int) -> list[str]:
    if (is_blank := episodes["peak"].isna()).any():
        starts = listing(episodes["start"][is_blank])
        said = f"The rows are mostly blank, and cannot be judged, from {starts}."
        return [*episode_findings(episodes[~is_blank], n, alpha, consecutive), said]
    if episodes.empty:
        return []
    # The length or height that so many good rows, were they independent, would seldom reach.
    longest = np.log(_CHANCE / n) / np.log(min(2 * alpha, 0.5))
    clear = episodes[(episodes["length"] > longest) | (episodes["peak"] > 5)]
    sentences = [
        f"From {quoted(row.start)}, an alarm lasts {plural(row.length, 'row')} and reaches "
        f"{row.peak:.3g} times the limit. It is driven by {quoted(row.column)}"
        + (f", or else by {listing(row.other_columns.split(', '))}." if row.other_columns else ".")
        for row in clear.sort_values(["length", "peak"], ascending=False).head(_TOLD).itertuples()
    ]
    if brief := len(episodes) - len(clear):
        said = f"{plural(brief, 'episode is', 'episodes are')} as brief and low as chance gives."
        advice = " A rule of several in a row (--consecutive) would spare most."
        sentences.append(said + advice * (consecutive == 1))
    return sentences
