"""Sensors that have died or frozen. A row that lacks their readings may well look normal."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from karhunen._models.base.warn import warn
from karhunen._models.linear.history import History, run_lengths, spans_of
from karhunen._sources.arrays import Array
from karhunen._sources.memory import fits
from karhunen._stored import stored
from karhunen._tables.times import usual_step
from karhunen.errors import KarhunenWarning

_FEWEST_ROWS = 10
_LONGER = 3
"""A fault lasts so many times the longest run of the kind in the good rows."""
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
    step: float | None = None
    """The time from one good row to the next."""

    @classmethod
    def unknown(cls, n_columns: int) -> Self:
        return cls(np.repeat([[0.0], [np.inf]], n_columns, axis=1))

    @classmethod
    def of(cls, history: History) -> Self:
        p = history.sensors.source.n_columns
        if (stalls := _stalls(history)) is None:
            return cls.unknown(p)
        longest = np.zeros((2, p))
        for kind, j in np.argwhere(stalls.any(axis=1)):
            longest[kind, j] = run_lengths(stalls[kind, :, j]).max()
        longest[1] += 1
        longest[1, longest[1] == len(history.order)] = np.inf  # A constant is meant to be one.
        return cls(longest, usual_step(history.times))

    def faults(self, history: History, is_outage: Array, at_least: int) -> list[SensorFault]:
        """Return the runs that are too long. Sensors that fail together are one fault."""
        if (stalls := _stalls(history)) is None:
            return []
        step = usual_step(history.times)
        # A sensor that is read more often than it changes repeats itself for more rows.
        pace = max(self.step / step, 1) if self.step and step else 1
        needed = np.maximum(_LONGER * self.longest * pace, max(_FEWEST_ROWS, at_least))
        found: dict[tuple[int, int, int], list[int]] = {}
        for kind, j in np.argwhere(stalls.sum(axis=1) + 1 >= needed).tolist():
            for span in spans_of(stalls[kind, :, j]):
                start = span.start - kind  # A frozen run begins with the reading that is repeated.
                if (
                    span.stop - start >= needed[kind, j]
                    and not is_outage[history.order[span]].all()
                ):
                    found.setdefault((kind, start, span.stop), []).append(j)
        return [
            SensorFault(_KINDS[kind], history.order[start:end], columns)
            for (kind, start, end), columns in found.items()
        ]


def _stalls(history: History) -> Array | None:
    """Return which cells are blank, and which repeat the one before, in the order of time."""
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
    stalls[0], stalls[1, 1:] = np.isnan(values), values[1:] == values[:-1]
    return stalls
