"""Guesses about the columns that hold no numbers: labels, groups, dates and remarks."""

from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd

from karhunen._messages import Option, quoted
from karhunen._roles import headings
from karhunen._roles.draft import GLANCE, Draft
from karhunen._roles.verdicts import Role, Verdict
from karhunen._tables.attached import conventions_of
from karhunen._tables.times import usual_step
from karhunen.errors import DataError

_MOST_GROUPS = 1000
_FEW_GROUPS = 30
_FEWEST_SUBJECTS = 8
_SMALL_GROUP = 5
_SAMPLED_ROWS = 1000
_AMOUNT = r"[-+]?\d+(?:[.,]\d+)* ?[^\d\s.,:/_-]\S{0,7}"


def _first_cells(column: pd.Series, count: int) -> pd.Series:
    """Return so many cells that are not blank, without searching a long column if possible."""
    first = column.head(count)
    return column.dropna().head(count) if first.hasnans else first


def role_of_codes(column: pd.Series, counts_blanks: bool = False) -> Role:
    """Return the role of values that name things: the rows, their subjects or their groups."""
    n, levels = len(column), column.nunique(dropna=not counts_blanks)
    if levels == n or levels > max(0.8 * n, _SMALL_GROUP):
        return "labels"
    # A column "subject" may as well hold mathematics and history, which have no digits.
    is_numbered = _first_cells(column, GLANCE).astype(str).str.contains(r"\d").mean() > 0.5
    is_many = levels > _FEW_GROUPS or (is_numbered and levels >= min(_FEWEST_SUBJECTS, n / 2))
    if headings.names_subjects(column.name) and is_many:
        return "subjects"
    if levels <= _FEW_GROUPS:
        return "group"
    is_small = levels * _SMALL_GROUP > column.count() or headings.names_units(column.name)
    is_scattered = is_small and not headings.names_batches(column.name)
    return "subjects" if is_scattered or levels > _MOST_GROUPS else "group"


def dates(draft: Draft) -> Iterator[Verdict]:
    """Label the rows by the dates of a series; set aside others, which may identify people."""
    for name in draft.undecided("date"):
        column = draft.frame[name].dropna()
        is_series = (
            column.dtype.kind != "M"
            or column.is_monotonic_increasing
            or column.is_monotonic_decreasing
            or usual_step(column)
        )
        is_birthday = not headings.BIRTH.isdisjoint(headings.words_of(name))
        if role_of_codes(draft.frame[name]) == "labels" and is_series and not is_birthday:
            yield Verdict(name, "labels", "dates or times", Option("exclude", name))
        else:
            yield Verdict(name, "set aside", "dates or times", Option("labels", name))


def lists(draft: Draft) -> Iterator[Verdict]:
    for name in draft.undecided("text"):
        column = draft.frame[name]
        is_mixed = column.dtype == object and pd.api.types.infer_dtype(column) != "string"
        types = set(map(type, column)) if is_mixed else ()
        if not all(issubclass(kind, Hashable) for kind in types):
            yield Verdict(name, "set aside", "lists or records")


def remarks(draft: Draft) -> Iterator[Verdict]:
    """Set aside text that few rows have, or that most of those have to themselves."""
    for name in draft.undecided("text"):
        column = draft.frame[name]
        count = column.count()
        is_mostly_blank = 2 * count < len(column)
        is_varied = is_mostly_blank and column.nunique() > max(count / 2, 2)
        is_headed = is_mostly_blank and not headings.REMARKS.isdisjoint(headings.words_of(name))
        # Among categories a blank is one of them, as in a box that is ticked or not.
        is_rare = count < min(_FEW_GROUPS, len(column) / 8) and not draft.needs.takes_text
        if count and (is_varied or is_headed or is_rare):
            yield Verdict(name, "set aside", "remarks on a few rows", Option("supplementary", name))


def numbers_with_units(draft: Draft) -> Iterator[Verdict]:
    """Set aside amounts such as 12.5 kg, which tell the rows apart but do not name them."""
    for name in draft.undecided("text"):
        cells = _first_cells(draft.frame[name], GLANCE).astype(str)
        is_amount = cells.str.fullmatch(_AMOUNT) & cells.str.contains(r"\d[.,]\d")
        if is_amount.mean() > 0.5 and cells.nunique() > 0.8 * len(cells) > _SMALL_GROUP:
            yield Verdict(name, "set aside", "numbers with units", Option("labels", name))


def labels_and_groups(draft: Draft) -> Iterator[Verdict]:
    """Take text that tells the rows apart for labels, and text that repeats for groups."""
    needs = draft.needs
    for name in draft.undecided("text", "flag"):
        column = draft.frame[name]
        may_shape = not (draft.roles.columns or name in draft.passive)
        if may_shape and needs.cells != "categories" and not headings.names_identifiers(name):
            check_not_damaged_numbers(column)
        role = role_of_codes(column, needs.takes_text)
        if column.nunique(dropna=not needs.takes_text) <= 1:
            evidence = "text that never changes" if column.count() else "empty"
            yield Verdict(name, "set aside", evidence)
        elif role == "labels":
            yield Verdict(name, role, "text that tells the rows apart", Option("exclude", name))
        elif role == "subjects":
            yield Verdict(name, role, "identifiers that repeat", Option("supplementary", name))
        elif needs.takes_text and may_shape:
            yield Verdict(name, "active", "categories", Option("supplementary", name), "known")
        else:
            yield Verdict(name, role, "text that repeats", Option("exclude", name))


def check_not_damaged_numbers(column: pd.Series) -> None:
    """Refuse to take numbers with a slip among them for categories, unless called text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return
    sample = pd.to_numeric(_first_cells(column, _SAMPLED_ROWS), errors="coerce")
    if not len(sample) or sample.notna().mean() < 0.75 or sample.nunique() < 3:
        return
    is_bad = (pd.to_numeric(column, errors="coerce").isna() & column.notna()).to_numpy()
    if is_bad.any() and conventions_of(column.to_frame()).kinds.get(column.name) != "text":
        row = int(np.argmax(is_bad))
        raise DataError(
            f"Row {quoted(column.index[row])}, column {quoted(column.name)}: "
            f"{quoted(column.iloc[row])} is not a number, unlike most of the column. Correct the "
            "cell or blank it; or, if the column is not numeric, make it supplementary, the "
            "labels, or exclude it."
        )
