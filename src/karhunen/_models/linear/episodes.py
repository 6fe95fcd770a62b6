"""Runs of alarms and of dead or frozen sensors, the columns to blame, and their description."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from karhunen._linalg.fitted.residuals import Plane
from karhunen._messages import Option, as_text, listed, listing, plural, quoted, warn
from karhunen._models.linear.history import History, run_lengths, spans_of
from karhunen._sources.arrays import Array
from karhunen._sources.memory import fits
from karhunen._sources.source import Block
from karhunen._stored import stored
from karhunen._tables.table import Table
from karhunen._tables.times import (
    SAME_STEP,
    duration_text,
    hours_put_back,
    seconds_from_start,
    usual_step,
)
from karhunen.errors import KarhunenWarning

BLANK = "(mostly blank)"
_RIVALS = 2
_RIVAL = 0.6
"""A rival has at least this share of the first cause's contribution."""
_TOLD = 3
_CHANCE = 0.05
_ROW_WEIGHT, _ENOUGH = 3, 10
"""In limits: the most evidence that one row can give, and what settles the first cause."""
_LASTING, _LASTING_ROWS, _GROSS = 2, 3, 10
"""A later cause adds so many limits for so many rows, or the last in a single one."""
_MOST_LATER = 5
_FEWEST_ROWS = 10
_LONGER = 3
"""A fault lasts so many times the longest run of the kind in the good rows."""
_RESTING = 0.1
"""A sensor that rests for this share of the good rows may rest for any time."""
_GONE = 0.8
"""A sensor that is blank in this share of the new rows is dead in them all."""
_KINDS = ("dead", "frozen")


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
    """The columns that followed, each with the position of its first row."""


@stored("SensorHabits")
@dataclass(frozen=True)
class SensorHabits:
    """For how long each sensor may be silent, or give one reading, when all is well.

    A row that lacks the reading of a dead or frozen sensor may well look normal.
    """

    longest: Array
    """In rows: a row for blanks, and one for repeats. It is infinite where that is not known."""
    blank_shares: Array
    step: float | None = None
    """The time from one good row to the next."""

    @classmethod
    def unknown(cls, n_columns: int) -> Self:
        return cls(np.repeat([[0.0], [np.inf]], n_columns, axis=1), np.zeros(n_columns))

    @classmethod
    def of(cls, history: History) -> Self:
        p = history.sensors.source.n_columns
        if (stalls := _stalls(history)) is None:
            return cls.unknown(p)
        longest = np.zeros((2, p))
        for kind, j in np.argwhere(stalls.any(axis=1)):
            longest[kind, j] = run_lengths(stalls[kind, :, j]).max()
        longest[1] += 1
        # A valve or a set point, which rests for long, may rest for any time.
        longest[1, longest[1] > max(_RESTING * len(history.order), _LONGER)] = np.inf
        return cls(longest, stalls[0].mean(axis=0), usual_step(history.times))

    @property
    def is_usually_read(self) -> Array:
        return self.blank_shares < 0.5 if self.blank_shares.min() < 0.5 else self.blank_shares < 1

    def faults(self, history: History, is_outage: Array, at_least: int) -> Iterator[Episode]:
        """Yield an episode for each run that is too long. Sensors that fail together share one."""
        if (stalls := _stalls(history)) is None:
            return
        step, n = usual_step(history.times), len(history.order)
        # A sensor that is read more often than it changes repeats itself for more rows.
        pace = max(self.step / step, 1) if self.step and step else 1
        needed = np.maximum(_LONGER * self.longest * pace, max(_FEWEST_ROWS, at_least))
        if n >= _FEWEST_ROWS / 2 and pace == 1:  # A last few readings do not make a sensor sound.
            is_gone = (stalls[0].mean(axis=0) >= _GONE) & (self.blank_shares < _GONE / 2)
            stalls[0, :, is_gone] = True
            stalls[1, :, is_gone] = False
            needed[0, is_gone] = n
        columns_by_run: dict[tuple[int, int, int], list[int]] = {}
        for kind, j in np.argwhere(stalls.sum(axis=1) + 1 >= needed).tolist():
            for span in spans_of(stalls[kind, :, j]):
                start = span.start - kind  # A frozen run begins with the reading that is repeated.
                is_mostly_blank = kind and stalls[0, span, j].mean() > 0.5
                is_explained = is_mostly_blank or is_outage[history.order[span]].all()
                if span.stop - start >= needed[kind, j] and not is_explained:
                    columns_by_run.setdefault((kind, start, span.stop), []).append(j)
        for (kind, start, end), columns in columns_by_run.items():
            failed = list(history.sensors.column_labels[columns])
            shares = history.table.column_labels.isin(failed) / len(failed)
            yield Episode(_KINDS[kind], history.order[start:end], failed, shares)


def _stalls(history: History) -> Array | None:
    """Return which cells are blank, and which bring no new reading, in the order of time."""
    table = history.sensors
    size = 24 * len(history.order) * table.source.n_columns
    if table.source.storage != "memory" and not fits(size):
        message = "The rows are too many to hold, so no dead or frozen sensor was sought."
        warn(message, KarhunenWarning)
        return None
    values = table.dense()[history.order]
    stalls = np.zeros((2, *values.shape), bool)
    stalls[0] = np.isnan(values)
    if stalls[0].any():  # A blank between two equal readings is a part of their run.
        frame = pd.DataFrame(values)
        before = frame.ffill().to_numpy()
        values = np.where(before == frame.bfill().to_numpy(), before, np.nan)
    stalls[1, 1:] = values[1:] == values[:-1]
    return stalls


class Corrections:
    """By how much the best correction of each column would lower T² / limit + SPE / limit.

    These are Alcala and Qin's (2009) reconstruction-based contributions: with that index zᵀΦz, and
    g the column's part of Φz, it is gᵀ Φ⁻¹ g over the column and its lags. Unlike the plain
    contributions, a large fault in one column always puts that column first.
    """

    def __init__(self, plane: Plane, limits: tuple[float, float], lags: int) -> None:
        self.plane = plane
        self.axes = plane.fitted.axes.reshape(len(plane.fitted.axes), lags + 1, -1)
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

    def causes(self, slopes: Array, is_read: Array) -> tuple[Array, list[tuple[int, int]]]:
        """Return each column's share in beginning an episode, and the columns that followed.

        Each of those comes with its first row. The `slopes` are in the order of time. Only a cell
        that `is_read`, and so no estimate, can be to blame.
        """
        gains = _gains(slopes, self.inverses) * is_read
        # No row outweighs a few others, so that one stray reading cannot take the blame.
        damping = np.maximum(gains.max(axis=1) / _ROW_WEIGHT, 1)
        evidence = np.cumsum(gains / damping[:, None], axis=0)
        opening = evidence[min(np.sum(evidence.max(axis=1) < _ENOUGH), len(evidence) - 1)]
        failures = [(int(opening.argmax()), 0)]
        may_have_later = len(slopes) >= _LASTING_ROWS or gains.max() > _GROSS
        while may_have_later and len(failures) <= min(_MOST_LATER, len(opening) - 1):
            left = self._gains_after(slopes, [j for j, _ in failures]) * is_read
            if not (following := _first_to_fail(left)):
                break
            failures.append(following)
        return opening / max(opening.sum(), 1e-300), failures[1:]

    def _gains_after(self, slopes: Array, corrected: list[int]) -> Array:
        """Return the contributions that are left once some columns have been corrected."""
        n, depth, p = slopes.shape
        axes = self.axes[:, :, corrected].reshape(len(self.axes), -1)
        size = axes.shape[1]
        cross = np.einsum("k,kaj,kc->ajc", self.weights, self.axes, axes)
        cross[:, corrected] += self.across * np.eye(size).reshape(depth, len(corrected), -1)
        solved = cross @ np.linalg.pinv(cross[:, corrected].reshape(size, -1), hermitian=True)
        left = slopes - np.einsum("nc,ajc->naj", slopes[:, :, corrected].reshape(n, -1), solved)
        blocks = self.blocks - np.einsum("ajc,bjc->jab", solved, cross)
        inverses = np.linalg.inv(blocks + 1e-6 * self.blocks.max() * np.eye(depth))
        return np.asarray(_gains(left, inverses) * ~np.isin(range(p), corrected))


def _gains(slopes: Array, inverses: Array) -> Array:
    return np.asarray(np.einsum("naj,jab,nbj->nj", slopes, inverses, slopes))


def _first_to_fail(gains: Array) -> tuple[int, int] | None:
    """Return the first column with a lasting or gross contribution, and the row where it began."""
    leaders, sizes = gains.argmax(axis=1), gains.max(axis=1)
    lasted = run_lengths(sizes > _LASTING, np.r_[False, np.diff(leaders) != 0])
    if not (is_failed := (lasted >= _LASTING_ROWS) | (sizes > _GROSS)).any():
        return None
    row = int(is_failed.argmax())
    return int(leaders[row]), row + 1 - int(lasted[row])


def of_limits(
    history: History, runs: list[Array], corrections: Corrections, rows: Table
) -> Iterator[Episode]:
    """Yield an episode for each run of rows beyond a limit. `rows` have any lags beside them."""
    names = history.table.column_labels
    cells = Block(rows.whole().values[np.concatenate(runs), :]).dense()
    slopes = corrections.slopes(cells)
    is_read = ~np.isnan(cells[:, : len(names)])
    for run, end in zip(runs, np.cumsum(list(map(len, runs))), strict=True):
        span = slice(end - len(run), end)
        shares, followers = corrections.causes(slopes[span], is_read[span])
        first, *others = np.argsort(-shares, kind="stable")[: 1 + _RIVALS]
        rivals = [j for j in others if shares[j] >= _RIVAL * shares[first]]
        later = [(names[j], run[row]) for j, row in followers]
        yield Episode("limit", run, list(names[[first, *rivals]]), shares, later)


def of_outages(history: History, is_outage: Array) -> Iterator[Episode]:
    """Yield an episode for each run of rows that are mostly blank."""
    shares = np.zeros(history.table.source.n_columns)
    for span in spans_of(is_outage[history.order], history.follows_gap):
        yield Episode("outage", history.order[span], [BLANK], shares)


def as_tables(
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


def as_findings(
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
            verb = "is" if rest == 1 else "are"
            sentences.append(f"There {verb} {plural(rest, 'more episode')} like that.")
    if brief := len(beyond) - len(clear):
        text = f"{plural(brief, 'episode is', 'episodes are')} as brief and low as chance gives."
        rule = Option("consecutive", 3)
        advice = f" A rule of several in a row, such as {rule}, would spare most."
        sentences.append(text + advice * (consecutive == 1))
    return sentences


def _sentence(episode: Episode, labels: pd.Index, excess: Array) -> str:
    start = f"From {quoted(labels[episode.rows[0]])}"
    rows = plural(len(episode.rows), "row")
    if episode.kind == "outage":
        return f"{start}, the record is mostly blank for {rows}, and cannot be judged."
    if episode.kind != "limit":
        what = "no reading" if episode.kind == "dead" else "one unchanging reading"
        sensors = "sensor gives" if len(episode.columns) == 1 else "sensors give"
        names = listing(episode.columns)
        return f"{start}, the {episode.kind} {sensors} {what} for {rows}: {names}."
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
        lengths = np.diff(seconds_from_start(times)[order])[gaps - 1]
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
