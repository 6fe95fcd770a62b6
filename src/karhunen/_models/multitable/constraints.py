"""The constraints of an ordination, as the columns of a regression."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg

from karhunen._models.base.cells import held_cells
from karhunen._models.base.warn import warn
from karhunen._models.multitable.cells import Standardiser
from karhunen._sources.arrays import Array, epsilon, result_type
from karhunen._sources.memory import reserve
from karhunen._stored import stored
from karhunen._tables.categories import BLANK, Coding
from karhunen._tables.kinds import check_not_damaged_numbers, kind_of
from karhunen._tables.names import listing, quoted
from karhunen._tables.table import as_table
from karhunen.errors import DataError, KarhunenWarning

_COLLINEAR = 1e-7
"""A column with less than this of its length outside the earlier ones is left out, as in R."""


@stored("Constraints")
@dataclass(frozen=True)
class Constraints:
    """The numeric columns, and then an indicator for each level of the others."""

    columns: list[Hashable]
    numbers: list[Hashable]
    coding: Coding
    standardiser: Standardiser
    used: Array
    """Which of those the regression takes: not a first level, nor what follows from others."""

    @classmethod
    def of(cls, frame: pd.DataFrame, masses: Array) -> Self:
        kinds = {name: kind_of(column) for name, column in frame.items()}
        if dates := [name for name in kinds if kinds[name] == "date"]:
            raise DataError(
                f"Constraint {quoted(dates[0])} holds dates or times. Leave it out, or turn it "
                "into a number or a category."
            )
        numbers = [name for name in kinds if kinds[name] == "number"]
        words = frame.drop(columns=numbers)
        for _, column in words.items():
            check_not_damaged_numbers(column)
        coding = Coding.of(words)
        raw = _raw(frame, numbers, coding)
        standardiser = Standardiser.of(raw, scale=True, masses=masses)
        is_first = np.r_[np.zeros(len(numbers), bool), np.diff(coding.owners, prepend=-1) > 0]
        found = cls(list(frame.columns), numbers, coding, standardiser, ~is_first)
        varies = np.bincount(found.owners, standardiser.gain > 0, len(kinds)) > 0
        if not varies.any():
            raise DataError("No constraint varies from row to row, so none can explain anything.")
        if not varies.all():
            constant = listing(frame.columns[~varies])
            warn(f"Constraints left out as constant: {constant}.", KarhunenWarning)
        # A column far from zero is known only to the rounding of its own type.
        noise = np.abs(standardiser.centre.value) * standardiser.gain + 1
        noise[: len(numbers)] *= [_precision(frame[name]) for name in numbers]
        noise[len(numbers) :] = 0
        return replace(found, used=found._independent(standardiser(raw), masses, noise))

    @property
    def names(self) -> pd.Index:
        return pd.Index([*self.numbers, *self.coding.names], dtype=object, tupleize_cols=False)

    @property
    def owners(self) -> Array:
        """The position in `columns` of each column of the matrix."""
        places = np.array([self.columns.index(x) for x in (*self.numbers, *self.coding.columns)])
        count = len(self.numbers)
        return np.concatenate([places[:count], places[count + self.coding.owners]])

    def matrix(self, frame: pd.DataFrame) -> Array:
        """Return every column, standardised as in training."""
        return self.standardiser(_raw(frame, self.numbers, self.coding))

    def _independent(self, matrix: Array, masses: Array, noise: Array) -> Array:
        """Go through the columns in the user's order, so that the later of two is left out."""
        weighted, names = matrix * np.sqrt(masses)[:, None], self.names
        order = [j for j in np.argsort(self.owners, kind="stable") if self.used[j]]
        most = min(len(order), len(matrix))
        basis, triangle = np.zeros((most, len(matrix))), np.zeros((most, most))
        kept, aliases = list[int](), list[str]()
        for j in (j for j in order if self.standardiser.gain[j]):
            left, rank, along = weighted[:, j], len(kept), np.zeros(len(kept))
            for _ in range(2):  # Twice is enough for orthogonality.
                step = basis[:rank] @ left
                left, along = left - step @ basis[:rank], along + step
            slopes = (
                np.abs(linalg.solve_triangular(triangle[:rank, :rank], along)) if rank else along
            )
            length = float(np.linalg.norm(left))
            if not rank or length > max(_COLLINEAR, noise[j] + slopes @ noise[kept]):
                basis[rank], triangle[: rank + 1, rank] = left / length, np.r_[along, length]
                kept.append(j)
            else:
                causes = names[kept][slopes > 1e-4 * slopes.max()]
                aliases.append(f"{quoted(names[j])} follows from {listing(causes)}")
        if aliases:
            more = f"; and {len(aliases) - 5:,} more" if len(aliases) > 5 else ""
            warn(
                f"Collinear constraints were left out, which does not change the axes: "
                f"{'; '.join(aliases[:5])}{more}.",
                KarhunenWarning,
            )
        return np.isin(np.arange(len(names)), kept)


def _precision(column: pd.Series) -> float:
    return epsilon(result_type(as_table(column.to_frame()).source.dtype))


def _raw(frame: pd.DataFrame, numbers: list[Hashable], coding: Coding) -> Array:
    width = len(numbers) + len(coding.owners)
    reserve(4 * 8 * len(frame) * width, "Coding the constraints", "Merge or drop some categories.")
    codes = coding.codes(frame)
    if len(bad := np.argwhere(codes < 0)):
        row, position = bad[0]
        name = coding.columns[position]
        problem = (
            'the cell is missing. Drop the row, or give it a category such as "unknown"'
            if codes[row, position] == BLANK
            else f"the level {quoted(frame[name].iloc[row])} was not seen in training. "
            f"Use one of {listing(coding.levels[position])}, or fit again"
        )
        raise DataError(f"Y, row {quoted(frame.index[row])}, column {quoted(name)}: {problem}.")
    measured = [held_cells(as_table(frame[numbers]), "Y")] if numbers else []
    return np.hstack([*measured, coding.indicator(codes).toarray()])
