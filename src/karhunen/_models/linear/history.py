"""Rows in their order of time, each beside those just before it (Ku, Storer and Georgakis 1995)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array, result_type
from karhunen._sources.memory import reserve
from karhunen._tables.preprocessing.recipe import Derived, Preprocessed
from karhunen._tables.table import Table
from karhunen._tables.times import (
    SAME_STEP,
    Order,
    duration_text,
    seconds_from_start,
    time_order,
    usual_step,
)
from karhunen.errors import DataError

_FEW_ROWS = 3
"""So few may all lie between gaps, and tell nothing of the interval."""


@dataclass(frozen=True)
class History:
    table: Table
    times: pd.Series | None
    interval: float | None = None
    """The time that one lag stands for, where a model has fixed it."""
    readings: Table | None = None
    """The rows as the sensors gave them, if `table` has been through steps or estimates."""
    subjects: Array | None = None
    """For whole rows without times: a number from 0 up, which a row shares with its replicates."""

    @cached_property
    def _sequence(self) -> Order:
        step = self.interval and self.interval / self._rows_in_a_lag
        return time_order(self.times, self.table.source.count_rows(), step)

    @cached_property
    def _rows_in_a_lag(self) -> int:
        """How many rows make one lag: several, if they come more often than the model's did."""
        if not (self.interval and self.times is not None):
            return 1
        steps = np.diff(np.unique(seconds_from_start(self.times)))
        step = float(np.median(steps)) if len(steps) else 0
        if not usual_step(self.times) and step < 2 * self.interval:
            return 1
        ratio = self.interval / step
        if abs(ratio - round(ratio)) <= SAME_STEP * min(ratio, 1):
            return round(ratio)
        if len(self.times) <= _FEW_ROWS and ratio < 1:
            return 1
        apart, fitted = (duration_text(x, self.times) for x in (step, self.interval))
        raise DataError(
            f"These rows are {apart} apart, and the model's lags are of {fitted}. Resample them to "
            "that, or fit a monitor on good rows at this interval."
        )

    @property
    def order(self) -> Array:
        """The positions of the rows, from first to last."""
        return self._sequence.positions

    @property
    def follows_gap(self) -> Array:
        """Which rows, in the order of time, come after a gap."""
        return self._sequence.follows_gap

    @property
    def depth(self) -> Array:
        """For each row in the order of time, how many have come without a skip, itself included."""
        return run_lengths(np.ones(len(self.order), bool), self._sequence.follows_skip)

    @property
    def sensors(self) -> Table:
        return self.readings or self.table.original

    def sorted(self) -> "History":
        if self.times is None or np.all(np.diff(self.order) > 0):
            return self
        return self._take(self.order)

    def without_empty_rows(self) -> "History":
        if self.table.source.storage != "memory":
            return self
        rows = np.flatnonzero(~np.isnan(self.table.dense()).all(axis=1))
        return self if len(rows) == self.table.source.count_rows() else self._take(rows)

    def _take(self, rows: Array) -> "History":
        times = None if self.times is None else self.times.iloc[rows]
        return History(_rows_of(self.table, rows), times)

    def lagged(self, lags: int, table: Table | None = None) -> Table:
        """Return each row followed by those before it, which are blank beyond a gap."""
        table = table or self.table
        if not lags:
            return table
        n, p = table.source.count_rows(), table.source.n_columns
        reserve(24 * n * p * (lags + 1), f"{lags:,} lags of {n:,} x {p:,}", "Take fewer lags.")
        values, depth = table.dense(), self.depth
        wide = np.full((n, lags + 1, p), np.nan, result_type(values.dtype))
        for lag in range(lags + 1):
            steps = np.flatnonzero(depth > (back := lag * self._rows_in_a_lag))
            wide[self.order[steps], lag] = values[self.order[steps - back]]
        names = list(table.column_labels)
        names += [f"{name} (t-{lag})" for lag in range(1, lags + 1) for name in names]
        return Table(table.with_values(wide.reshape(n, -1)).source, names, table.index, table.like)

    def training(self, lags: int, table: Table | None = None) -> Table:
        """Return sorted rows beside their lags, without those whose past is not all known."""
        if not lags:
            return table or self.table
        return _rows_of(self.lagged(lags, table), np.flatnonzero(self.depth > lags))


def run_lengths(is_member: Array, starts_anew: Array | bool = False) -> Array:
    """Return for each row how many in a row, up to it, are members."""
    steps = np.arange(len(is_member))
    starts = np.where(is_member, np.where(starts_anew, steps, 0), steps + 1)
    return np.asarray(steps + 1 - np.maximum.accumulate(starts))


def spans_of(is_member: Array, starts_anew: Array | bool = False) -> list[slice]:
    """Return each unbroken run of members."""
    lengths = run_lengths(is_member, starts_anew)
    ends = np.flatnonzero((lengths > 0) & (np.r_[lengths[1:], 0] <= 1)) + 1
    return [slice(end - lengths[end - 1], end) for end in ends]


def _rows_of(table: Table, rows: Array) -> Table:
    """Return some rows of a table, which can still take its steps again for a fold."""
    n = table.source.count_rows()
    index = None if table.index is None else table.index[rows]
    table = replace(table.with_values(table.dense()[rows]), index=index)
    if isinstance(table, Derived):
        refit = table.refit
        return replace(table, refit=lambda x: _rows_of(refit(np.bincount(rows, x, n)), rows))
    if isinstance(table, Preprocessed):
        return replace(table, raw=_rows_of(table.raw, rows))
    return table
