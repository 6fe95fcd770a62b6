"""Guesses about the active columns and rows that hold too little to analyse."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from karhunen._linalg.summaries.constancy import is_constant
from karhunen._roles.draft import Draft, no_measurement
from karhunen._roles.study import Needs, Roles
from karhunen._roles.verdicts import Verdict
from karhunen._sources.arrays import Array
from karhunen._tables.kinds import constant_columns, kind_of
from karhunen._tables.table import as_table

_HANDFUL = 30
_SCANT, _RARE = 0.25, 0.1
"""Of the fullest column, for a handful of values; and of a typical one, for any number."""
_FEWEST_SAME = 5


def blank_cells(values: Array, needs: Needs) -> Array:
    """Return which cells hold nothing. Among counts, a zero does not."""
    return np.isnan(values) | (values == 0) if needs.cells == "counts" else np.isnan(values)


def unusable_columns(draft: Draft, cells: pd.DataFrame, values: Array) -> Iterator[Verdict]:
    """Judge the active columns by the active rows, whose `values` are NaN where they are blank."""
    needs, roles, names = draft.needs, draft.roles, cells.columns
    counts = len(values) - np.count_nonzero(blank_cells(values, needs), axis=0)
    is_same, fullest = _constant(cells, values, counts, needs), int(counts.max())
    is_free = not (roles.columns or roles.only_doubts)
    is_scant = counts <= max(min(_HANDFUL, _SCANT * fullest), _RARE * np.median(counts))
    for j in np.flatnonzero(is_same | is_scant | (counts == 0)):
        name = names[j]
        is_number = needs.takes_rows or (needs.cells == "mixed" and draft.kinds[name] == "number")
        is_number &= needs.estimates_blanks
        is_guessed = is_free and isinstance(name, str) and name not in draft.measured
        if not counts[j]:
            yield Verdict(name, "set aside", "empty")
        elif counts[j] == 1 < fullest and is_number:
            yield Verdict(name, "set aside", "blank but for one value")
        elif is_scant[j] and is_number and is_guessed and np.sum(~is_scant) > 1:
            # Their blanks' estimates would follow the first axis exactly, and so lead it.
            yield no_measurement(name, "set aside", "blank but for a few values")
        elif not is_same[j]:
            continue
        elif needs.watches_constants:
            yield Verdict(name, "active", "constant, where any change is an alarm")
        elif needs.cells == "counts":
            yield _same_count(name, values, is_same, roles)
        elif not roles.keeps_constants:
            yield Verdict(name, "set aside", "constant")


def _constant(cells: pd.DataFrame, values: Array, counts: Array, needs: Needs) -> Array:
    if needs.cells == "coordinates":
        return np.zeros(len(counts), bool)
    if needs.cells == "counts":
        filled = values[~blank_cells(values, needs).all(axis=1)]
        return np.asarray(np.all(filled == filled[:1], axis=0))
    if not needs.takes_text:
        return constant_columns(values, list(cells.dtypes))
    # A blank is a category, as in a box that is ticked or not.
    constant = is_constant(values, np.dtype(int)) & (counts == len(values))
    is_measured = np.array([kind_of(column) == "number" for _, column in cells.items()])
    if needs.cells == "mixed" and is_measured.any():
        numbers = cells.loc[:, is_measured]
        constant[is_measured] = constant_columns(as_table(numbers).dense(), list(numbers.dtypes))
    return np.asarray(constant)


def _same_count(name: object, counts: Array, is_same: Array, roles: Roles) -> Verdict:
    """Judge a column that has one count in every row, as a sample's size does.

    Counts may agree by chance in a few rows, and a species may be present at every site.
    """
    if roles.columns or roles.keeps_constants:
        return Verdict(name, "active", "the same count in every row", certainty="known")
    verdict = Verdict(name, "set aside", "constant")
    filled = np.nan_to_num(counts).any(axis=1).sum()
    if filled >= _FEWEST_SAME and not (is_same.all() or np.isin(counts, (0, 1)).all()):
        return verdict
    return replace(verdict.as_doubt(), evidence="the same number in every row, and no counts")
