"""Runs of alarms, as a table and in sentences."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from karhunen._linalg.fitted.residuals import Plane
from karhunen._messages import Option, as_text, listed, listing, plural, quoted
from karhunen._models.linear.history import History, run_lengths, spans_of
from karhunen._models.linear.sensors import SensorFault
from karhunen._sources.arrays import Array
from karhunen._sources.source import Block
from karhunen._tables.table import Table
from karhunen._tables.times import SAME_STEP, as_numbers, duration_text, hours_put_back, usual_step

BLANK = "(mostly blank)"
_RIVALS = 2
_RIVAL = 0.6
"""Of the first cause's contribution."""
_TOLD = 3
_CHANCE = 0.05
_ROW_WEIGHT, _ENOUGH = 3, 10
"""In limits: the most evidence that one row can give, and what settles the first cause."""
_LASTING, _LASTING_ROWS, _GROSS = 2, 3, 10
"""A later cause adds so many limits for so many rows, or the last in a single one."""
_MOST_LATER = 5


@dataclass(frozen=True)
class Episode:
    kind: str
    """One of "limit", "dead", "frozen" and "outage"."""
    rows: Array
    """Their positions, from first to last."""
    columns: list[Hashable]
    """The one that began it, and any that could as well have."""
    shares: Array
    later: list[tuple[Hashable, int]] = field(default_factory=list)
    """Those that followed, each with the position of its first row."""


@dataclass(frozen=True)
class Causes:
    shares: Array
    """Each column's share in the beginning of the episode."""
    later: list[tuple[int, int]]
    """The columns that followed, each with its first row among the episode's."""


class Corrections:
    """By how much the best correction of each column would lower T² / limit + SPE / limit.

    These are Alcala and Qin's (2009) reconstruction-based contributions: with that index zᵀΦz, and
    g the column's part of Φz, it is gᵀ Φ⁻¹ g over the column and its lags. Unlike the plain
    contributions, a large fault in one column always puts that column first.
    """

    def __init__(self, plane: Plane, limits: tuple[float, float], lags: int) -> None:
        self.plane, self.axes = (
            plane,
            plane.fitted.axes.reshape(len(plane.fitted.axes), lags + 1, -1),
        )
        self.along, self.across = (0 if not 0 < limit < np.inf else 1 / limit for limit in limits)
        self.weights = self.along * plane.whitening**2 - self.across
        self.blocks = np.einsum("k,kaj,kbj->jab", self.weights, self.axes, self.axes)
        self.blocks += self.across * np.eye(lags + 1)
        self.inverses = np.linalg.pinv(self.blocks, hermitian=True)

    def slopes(self, rows: Array) -> Array:
        """Return Φz, by row, lag and column."""
        scores, residuals = self.plane.parts(Block(rows))
        along = self.along * (scores * self.plane.whitening) @ self.plane.fitted.axes
        return np.asarray(along + self.across * residuals).reshape(len(rows), *self.axes.shape[1:])

    def causes(self, slopes: Array, is_read: Array) -> Causes:
        """Return the causes of an episode, from the `slopes` of its rows in the order of time.

        Only a cell that `is_read`, and so no estimate, can be to blame.
        """
        gains = _gains(slopes, self.inverses) * is_read
        # No row outweighs a few others, so that one stray reading cannot take the blame.
        evidence = np.cumsum(
            gains / np.maximum(gains.max(axis=1) / _ROW_WEIGHT, 1)[:, None], axis=0
        )
        opening = evidence[min(np.sum(evidence.max(axis=1) < _ENOUGH), len(evidence) - 1)]
        found = [(int(opening.argmax()), 0)]
        while (len(slopes) >= _LASTING_ROWS or gains.max() > _GROSS) and len(found) <= min(
            _MOST_LATER, len(opening) - 1
        ):
            left = self._given(slopes, [j for j, _ in found]) * is_read
            if not (following := _first_to_fail(left)):
                break
            found.append(following)
        return Causes(opening / max(opening.sum(), 1e-300), found[1:])

    def _given(self, slopes: Array, corrected: list[int]) -> Array:
        """Return the contributions that are left once some columns have been corrected."""
        n, depth, p = slopes.shape
        own = self.axes[:, :, corrected].reshape(len(self.axes), -1)
        cross = np.einsum("k,kaj,kc->ajc", self.weights, self.axes, own)
        cross[:, corrected] += self.across * np.eye(own.shape[1]).reshape(depth, len(corrected), -1)
        solved = cross @ np.linalg.pinv(
            cross[:, corrected].reshape(own.shape[1], -1), hermitian=True
        )
        left = slopes - np.einsum("nc,ajc->naj", slopes[:, :, corrected].reshape(n, -1), solved)
        blocks = self.blocks - np.einsum("ajc,bjc->jab", solved, cross)
        ridge = 1e-6 * self.blocks.max() * np.eye(depth)
        return np.asarray(
            _gains(left, np.linalg.inv(blocks + ridge)) * ~np.isin(range(p), corrected)
        )


def beyond_limits(
    history: History, runs: list[Array], corrections: Corrections, rows: Table
) -> Iterator[Episode]:
    """Yield an episode for each run of rows beyond a limit. `rows` have any lags beside them."""
    names = history.table.column_labels
    cells = Block(rows.whole().values[np.concatenate(runs), :]).dense()
    slopes, is_read = corrections.slopes(cells), ~np.isnan(cells[:, : len(names)])
    for run, end in zip(runs, np.cumsum(list(map(len, runs))), strict=True):
        causes = corrections.causes(slopes[end - len(run) : end], is_read[end - len(run) : end])
        first, *others = np.argsort(-causes.shares, kind="stable")[: 1 + _RIVALS]
        rivals = [j for j in others if causes.shares[j] >= _RIVAL * causes.shares[first]]
        later = [(names[j], run[row]) for j, row in causes.later]
        yield Episode("limit", run, list(names[[first, *rivals]]), causes.shares, later)


def of_sensors(history: History, faults: list[SensorFault], is_outage: Array) -> Iterator[Episode]:
    """Yield an episode for each fault of a sensor, and each run of rows that are mostly blank."""
    names, sensors = history.table.column_labels, history.sensors.column_labels
    for fault in faults:
        shares = names.isin(failed := list(sensors[fault.columns])) / len(failed)
        yield Episode(fault.kind, fault.rows, failed, shares)
    for span in spans_of(is_outage[history.order], history.follows_gap):
        yield Episode("outage", history.order[span], [BLANK], np.zeros(len(names)))


def episode_tables(
    episodes: list[Episode], labels: pd.Index, excess: Array, names: pd.Index
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a row for each episode, and the columns' shares in it."""
    index = pd.RangeIndex(1, len(episodes) + 1, name="episode")
    table = {
        "start": labels[[x.rows[0] for x in episodes]],
        "end": labels[[x.rows[-1] for x in episodes]],
        "length": np.array([len(x.rows) for x in episodes], int),
        "peak": np.array([np.fmax.reduce(excess[x.rows]) for x in episodes], float),
        "column": pd.Index([x.columns[0] for x in episodes], tupleize_cols=False),
        "other_columns": [", ".join(map(str, x.columns[1:])) for x in episodes],
        "kind": [x.kind for x in episodes],
        "later_columns": [
            ", ".join(f"{name} ({as_text(labels[row])})" for name, row in x.later) for x in episodes
        ],
    }
    shares = np.reshape([x.shares for x in episodes], (len(episodes), len(names)))
    return pd.DataFrame(table, index), pd.DataFrame(shares, index, names)


def episode_findings(
    episodes: list[Episode], labels: pd.Index, excess: Array, alpha: float, consecutive: int
) -> list[str]:
    """Tell of the longest episodes of each kind, and count those that chance could give."""
    # The length or height that so many good rows, were they independent, would seldom reach.
    longest = np.log(_CHANCE / len(labels)) / np.log(min(2 * alpha, 0.5))
    beyond = [x for x in episodes if x.kind == "limit"]
    clear = [x for x in beyond if len(x.rows) > longest or np.nanmax(excess[x.rows]) > 5]
    sentences = []
    for alike in ([x for x in episodes if x.kind != "limit"], clear):
        alike = sorted(alike, key=lambda x: (-len(x.rows), -np.nan_to_num(excess[x.rows]).max()))
        sentences += [_sentence(episode, labels, excess) for episode in alike[:_TOLD]]
        if rest := len(alike[_TOLD:]):
            sentences.append(
                f"There {'is' if rest == 1 else 'are'} {plural(rest, 'more episode')} like that."
            )
    if brief := len(beyond) - len(clear):
        said = f"{plural(brief, 'episode is', 'episodes are')} as brief and low as chance gives."
        advice = (
            f" A rule of several in a row, such as {Option('consecutive', 3)}, would spare most."
        )
        sentences.append(said + advice * (consecutive == 1))
    return sentences


def _sentence(episode: Episode, labels: pd.Index, excess: Array) -> str:
    start, rows = f"From {quoted(labels[episode.rows[0]])}", plural(len(episode.rows), "row")
    if episode.kind == "outage":
        return f"{start}, the record is mostly blank for {rows}, and cannot be judged."
    if episode.kind != "limit":
        what = "no reading" if episode.kind == "dead" else "one unchanging reading"
        sensors = "sensor gives" if len(episode.columns) == 1 else "sensors give"
        return (
            f"{start}, the {episode.kind} {sensors} {what} for {rows}: {listing(episode.columns)}."
        )
    first, *rivals = episode.columns
    later = [f"{quoted(name)} from {quoted(labels[row])}" for name, row in episode.later[:_TOLD]]
    return (
        f"{start}, an alarm lasts {rows} and reaches {np.nanmax(excess[episode.rows]):.3g} times "
        f"the limit. It begins with {quoted(first)}"
        + f", or else with {listing(rivals)}" * bool(rivals)
        + f". Also off: {listed(later)}" * bool(later)
        + "."
    )


def record_findings(history: History, usual: float | None) -> list[str]:
    """Tell of what the rows cannot show: gaps, a change of the clock, or another interval."""
    if (times := history.times) is None:
        return []
    sentences, order = [], history.order
    if len(gaps := np.flatnonzero(history.follows_gap)):
        lengths = np.diff(as_numbers(times)[order])[gaps - 1]
        before = times.iloc[order[gaps[lengths.argmax()] - 1]]
        sentences.append(
            f"The record has {plural(len(gaps), 'gap')} in time, of which nothing is known: "
            f"{'the longest ' * (len(gaps) > 1)}{duration_text(lengths.max(), times)} from "
            f"{quoted(before)}."
        )
    if hours_put_back(times).any():
        sentences.append(
            "An hour that occurs twice, or not at all, was taken for a change of the clocks."
        )
    if usual and (step := usual_step(times)) and abs(step - usual) > SAME_STEP * usual:
        sentences.append(
            f"These rows are {duration_text(step, times)} apart, and the good ones were "
            f"{duration_text(usual, times)}. If they are averages over another span, the limits do "
            "not hold."
        )
    return sentences


# The column that began an episode of alarms, and those that went wrong later.


def _gains(slopes: Array, inverses: Array) -> Array:
    return np.asarray(np.einsum("naj,jab,nbj->nj", slopes, inverses, slopes))


def _first_to_fail(gains: Array) -> tuple[int, int] | None:
    leaders, sizes = gains.argmax(axis=1), gains.max(axis=1)
    lasted = run_lengths(sizes > _LASTING, np.r_[False, np.diff(leaders) != 0])
    if not (is_failed := (lasted >= _LASTING_ROWS) | (sizes > _GROSS)).any():
        return None
    row = int(is_failed.argmax())
    return int(leaders[row]), row + 1 - int(lasted[row])
