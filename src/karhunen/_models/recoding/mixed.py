"""Numeric and categorical columns as one matrix, with the column weights of FAMD (Pagès 2004)."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._linalg.basics.finite import check_finite
from karhunen._linalg.summaries.constancy import is_constant
from karhunen._messages import listing, plural, quoted, warn
from karhunen._models.base.checked_rows import check_real, check_rows
from karhunen._roles.text_columns import check_not_damaged_numbers
from karhunen._sources.arrays import Array, Matrix, reciprocal
from karhunen._sources.integers import check_bits_kept
from karhunen._sources.memory import reserve
from karhunen._sources.source import check_some_weight
from karhunen._sources.threads import in_parallel, split
from karhunen._stored import stored
from karhunen._tables.categories import BLANK, Coding, level_text
from karhunen._tables.kinds import kind_of
from karhunen._tables.table import as_table
from karhunen.errors import DataError, KarhunenWarning

MISSING = "(missing)"
"""The level that a blank cell has."""
_TILE_ROWS = 2048
_FEW_LEVELS = 5
_MEASURED_LEVELS = 20


@stored("Mixed")
@dataclass(frozen=True)
class MixedCoding:
    """The matrix holds the standardised numbers, and then an indicator of each level.

    A PCA of it with `weights` and ddof=0 is a FAMD. The rows' weights are in every average.
    """

    numbers: list[Hashable]
    means: Array
    deviations: Array
    """With divisor n; zero for a constant column."""
    coding: Coding
    """A column that had blanks in training has MISSING as its last level."""
    shares: Array
    """The share of the rows that has each level."""

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        weights: Array | None = None,
        categorical: Collection[Hashable] = (),
        allow_blanks: bool = False,
    ) -> tuple[Self, Matrix]:
        """Return the recoding, and the training rows' matrix.

        Text, flags and the `categorical` columns are categories, and the others are numbers.
        """
        check_rows(len(frame))
        check_some_weight(weights)
        numbers = [name for name in frame if name not in categorical and _is_number(frame[name])]
        values = _numbers(frame, numbers, allow_blanks)
        means, deviations = _moments(values, weights, numbers)
        coding, codes = _learn_levels(frame.drop(columns=numbers), weights is not None)
        counts = np.zeros(len(coding.owners))
        for column in codes.T:
            counts += np.bincount(column, weights, len(counts))
        shares = counts / (len(frame) if weights is None else weights.sum())
        mixed = cls(numbers, means, deviations, coding, shares)
        return mixed, mixed._assemble(values, codes)

    @property
    def names(self) -> list[Hashable]:
        """The labels of the matrix's columns."""
        return [*self.numbers, *self.coding.names]

    @property
    def variables(self) -> list[Hashable]:
        return [*self.numbers, *self.coding.columns]

    @property
    def owners(self) -> Array:
        """For each column of the matrix, its place in `variables`."""
        p = len(self.numbers)
        return np.concatenate([np.arange(p), p + self.coding.owners])

    @property
    def weights(self) -> Array:
        """One for a number, and one over its share for a level."""
        return np.concatenate([self.deviations > 0, reciprocal(self.shares)])

    @property
    def units(self) -> tuple[Array, Array]:
        """The offset and factor that take each column of the matrix back to the data's units."""
        levels = np.ones(len(self.shares))
        return np.r_[self.means, 0 * levels], np.r_[self.deviations, levels]

    @property
    def is_blank(self) -> Array:
        """Which levels stand for blank cells."""
        return np.array([each == MISSING for part in self.coding.levels for each in part], bool)

    def rank(self, column_weights: Array, n_rows: int, weights: Array | None) -> int:
        """Return how many axes there are: a variable with all its levels active has one fewer."""
        is_active, p = column_weights > 0, len(self.numbers)
        left_out = np.bincount(self.coding.owners, ~is_active[p:] & (self.shares > 0))
        n_rows = n_rows if weights is None else int(np.count_nonzero(weights))
        return min(int(is_active.sum() - np.count_nonzero(left_out == 0)), n_rows - 1)

    def matrix(self, frame: pd.DataFrame, allow_blanks: bool = False) -> Matrix:
        """Return the matrix of new rows: sparse, unless there are only numbers.

        A cell whose level was not met in training has no indicator, and gets a warning.
        """
        codes = _codes(self.coding, frame)
        if codes.min(initial=0) < 0:
            _warn_of_unseen(frame[self.coding.columns], codes < 0)
        return self._assemble(_numbers(frame, self.numbers, allow_blanks), codes)

    def groups(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the categorical columns of the training rows, as categoricals of their levels."""
        coding, codes = self.coding, _codes(self.coding, frame)
        start, columns = 0, {}
        for name, levels, cells in zip(coding.columns, coding.levels, codes.T, strict=True):
            columns[name] = pd.Categorical.from_codes(cells - start, levels)
            start += len(levels)
        return pd.DataFrame(columns, frame.index)

    def _assemble(self, values: Array, codes: Array) -> Matrix:
        (n, p), gain = values.shape, reciprocal(self.deviations)
        if not self.coding.columns:
            return (values - self.means) * gain
        if not p:
            return self.coding.indicator(codes, np.uint8)
        width = p + codes.shape[1]
        reserve(12 * n * width, "The recoded table", "Pass fewer rows.")
        index_type = np.int32 if n * width < 2**31 else np.int64
        entries: Array = np.empty((n, width))
        places: Array = np.empty((n, width), index_type)
        firsts = np.searchsorted(self.coding.owners, np.arange(codes.shape[1])).astype(codes.dtype)

        def fill(part: slice) -> None:
            # Columns become rows a tile at a time, in the cache.
            for start in range(part.start, part.stop, _TILE_ROWS):
                rows = slice(start, min(start + _TILE_ROWS, part.stop))
                entries[rows, :p] = (values[rows] - self.means) * gain
                entries[rows, p:], places[rows, :p] = codes[rows] >= 0, np.arange(p)
                # An unseen level is a stored zero under its column's first level.
                places[rows, p:] = np.maximum(codes[rows], firsts) + p

        in_parallel(fill, split(n, entries.nbytes))
        starts = np.arange(n + 1, dtype=index_type) * width
        shape = (n, p + len(self.shares))
        return sparse.csr_array((entries.ravel(), places.ravel(), starts), shape)


def _is_number(column: pd.Series) -> bool:
    kind = kind_of(column)
    if kind == "text":
        check_not_damaged_numbers(column)
    return kind in ("number", "date")  # A date is refused with the numbers' message.


def _numbers(frame: pd.DataFrame, names: list[Hashable], allow_blanks: bool) -> Array:
    if not names:
        return np.empty((len(frame), 0))
    table = as_table(frame[names])
    check_real(table)
    with table.naming_cells():
        check_finite(block := table.source.collect(), allow_blanks)
    check_bits_kept(block.values)
    return table.dense()


def _moments(values: Array, weights: Array | None, names: list[Hashable]) -> tuple[Array, Array]:
    """Return the mean and standard deviation of each column's known cells."""
    means, deviations = np.zeros((2, len(names)))
    for j, column in enumerate(values.T):
        known = ~np.isnan(column) if weights is None else ~np.isnan(column) & (weights > 0)
        if not known.any():
            raise DataError(f"Column {quoted(names[j])} has only blanks. Leave it out.")
        cells = column[known].astype(float)
        repeats = None if weights is None else weights[known]
        # About a value of the data, so that a constant column vanishes exactly.
        means[j] = cells[0] + np.average(cells - cells[0], weights=repeats)
        cells -= means[j]
        if (peak := np.abs(cells).max()) and not is_constant(column[known, None])[0]:
            deviations[j] = peak * np.sqrt(np.average((cells / peak) ** 2, weights=repeats))
    return means, deviations


def _learn_levels(frame: pd.DataFrame, is_weighted: bool) -> tuple[Coding, Array]:
    coding = Coding.of(frame)
    levels = []
    for (_, column), seen in zip(frame.items(), coding.levels, strict=True):
        _check_categories(column, len(seen), is_weighted)
        has_blanks = column.hasnans or MISSING in seen
        levels.append([each for each in seen if each != MISSING] + [MISSING] * has_blanks)
    coding = replace(coding, levels=levels)
    return coding, _codes(coding, frame)


def _check_categories(column: pd.Series, count: int, is_weighted: bool) -> None:
    name = quoted(column.name)
    if column.dtype.kind == "c":
        raise DataError(f"Complex data not supported: column {name} does not hold categories.")
    if count > _FEW_LEVELS and count == len(column) and not is_weighted:
        warn(
            f"Column {name} has a different value in every row, so it identifies rows and does "
            "not sort them into categories. Make it the labels, or leave it out.",
            KarhunenWarning,
        )
    elif count > _MEASURED_LEVELS and column.dtype.kind == "f" and (column % 1 > 0).any():
        warn(
            f"Column {name} looks like a measurement, and each of its {count:,} values was taken "
            "as a category. Cut it into classes, or analyse it as a number with FAMD.",
            KarhunenWarning,
        )


def _codes(coding: Coding, frame: pd.DataFrame) -> Array:
    """Return each cell's level. A blank gets its column's level for blanks, where there is one."""
    codes = coding.codes(frame)
    ends = np.cumsum([len(levels) for levels in coding.levels])
    for column, levels, end in zip(codes.T, coding.levels, ends, strict=True):
        if levels[-1] == MISSING:
            column[column == BLANK] = end - 1
    return codes


def _warn_of_unseen(frame: pd.DataFrame, is_unseen: Array) -> None:
    names = [
        f"{name}={MISSING if pd.isna(value) else level_text(value)}"
        for (name, column), rows in zip(frame.items(), is_unseen.T, strict=True)
        for value in column[rows].unique()
    ]
    first = quoted(frame.index[int(np.argmax(is_unseen.any(axis=1)))])
    warn(
        f"Not seen in training: {listing(dict.fromkeys(names))}, in "
        f"{plural(int(is_unseen.sum()), 'cell')} from row {first} on. Such a row is placed by its "
        "other columns. Check the spelling, or fit on data that has every level.",
        KarhunenWarning,
    )
