"""Sensors that have died or frozen. A row that lacks their readings may well look normal."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from karhunen._messages import warn
from karhunen._models.linear.history import History, run_lengths, spans_of
from karhunen._sources.arrays import Array
from karhunen._sources.memory import fits
from karhunen._stored import stored
from karhunen._tables.times import usual_step
from karhunen.errors import KarhunenWarning

_FEWEST_ROWS = 10
_LONGER = 3
"""A fault lasts so many times the longest run of the kind in the good rows."""
_RESTING = 0.1
"""Of the good rows."""
_GONE = 0.8
"""A sensor that is blank in this share of the new rows is dead in them all."""
_KINDS = ("dead", "frozen")


@dataclass(frozen=True)
class SensorFault:
    kind: str
    rows: Array
    """Their positions, from first to last."""
    columns: list[int]


@stored("SensorHabits")
@dataclass(frozen=True)
class SensorHabits:
    """For how long each sensor may be silent, or give one reading, when all is well."""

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

    def faults(self, history: History, is_outage: Array, at_least: int) -> list[SensorFault]:
        """Return the runs that are too long. Sensors that fail together are one fault."""
        if (stalls := _stalls(history)) is None:
            return []
        step, n = usual_step(history.times), len(history.order)
        # A sensor that is read more often than it changes repeats itself for more rows.
        pace = max(self.step / step, 1) if self.step and step else 1
        needed = np.maximum(_LONGER * self.longest * pace, max(_FEWEST_ROWS, at_least))
        if n >= _FEWEST_ROWS / 2 and pace == 1:  # A last few readings do not make a sensor sound.
            is_gone = (stalls[0].mean(axis=0) >= _GONE) & (self.blank_shares < _GONE / 2)
            stalls[0, :, is_gone], stalls[1, :, is_gone], needed[0, is_gone] = True, False, n
        found: dict[tuple[int, int, int], list[int]] = {}
        for kind, j in np.argwhere(stalls.sum(axis=1) + 1 >= needed).tolist():
            for span in spans_of(stalls[kind, :, j]):
                start = span.start - kind  # A frozen run begins with the reading that is repeated.
                is_own = not is_outage[history.order[span]].all() and not (
                    kind and stalls[0, span, j].mean() > 0.5
                )
                if span.stop - start >= needed[kind, j] and is_own:
                    found.setdefault((kind, start, span.stop), []).append(j)
        return [
            SensorFault(_KINDS[kind], history.order[start:end], columns)
            for (kind, start, end), columns in found.items()
        ]


def _stalls(history: History) -> Array | None:
    """Return which cells are blank, and which bring no new reading, in the order of time."""
    table = history.sensors
    if table.source.storage != "memory" and not fits(
        24 * len(history.order) * table.source.n_columns
    ):
        warn(
            "The rows are too many to hold, so no dead or frozen sensor was sought.",
            KarhunenWarning,
        )
        return None
    values = table.dense()[history.order]
    stalls = np.zeros((2, *values.shape), bool)
    stalls[0] = np.isnan(values)
    if stalls[0].any():  # A blank between two equal readings is a part of their run.
        frame = pd.DataFrame(values)
        values = np.where(
            (before := frame.ffill().to_numpy()) == frame.bfill().to_numpy(), before, np.nan
        )
    stalls[1, 1:] = values[1:] == values[:-1]
    return stalls
