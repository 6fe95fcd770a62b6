"""Giving each column of a frame its role."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from numbers import Integral

import pandas as pd

from karhunen._tables.categories import check_level_count
from karhunen._tables.kinds import Kind, check_not_damaged_numbers, kind_of
from karhunen._tables.names import as_names, check_distinct, listing, positions, quoted
from karhunen._tables.study import Needs, Roles
from karhunen.errors import ParameterError

_MAX_INFERRED_LEVELS = 1000
_MOST_CODES = 12


@dataclass
class Columns:
    active: list[Hashable] = field(default_factory=list)
    numbers: list[Hashable] = field(default_factory=list)
    groups: list[Hashable] = field(default_factory=list)
    response: list[Hashable] = field(default_factory=list)
    labels: Hashable | None = None
    weights: Hashable | None = None
    notes: list[str] = field(default_factory=list)


def names_columns(given: object) -> bool:
    """Whether `y` or `weights` is given by name, and not as values."""
    if isinstance(given, list | tuple | pd.Index):
        return len(given) > 0 and all(isinstance(each, str) for each in given)
    return isinstance(given, str | Integral)


def _given_roles(frame: pd.DataFrame, roles: Roles) -> dict[Hashable, str]:
    # A list of text as long as the table is each row's class, and not names of columns.
    is_y_named = names_columns(roles.y) and not (
        len(as_names(roles.y)) == len(frame) and not set(as_names(roles.y)) <= set(frame.columns)
    )
    named = {
        "active": roles.columns,
        "excluded": roles.exclude,
        "supplementary": roles.supplementary,
        "the labels": as_names(roles.labels),
        "the weights": as_names(roles.weights) if names_columns(roles.weights) else (),
        "the response": as_names(roles.y) if is_y_named else (),
    }
    given: dict[Hashable, str] = {}
    for role, names in named.items():
        for name in frame.columns[positions(names, frame.columns, "column")] if names else ():
            if given.setdefault(name, role) != role:
                raise ParameterError(
                    f"Column {quoted(name)} is given as {given[name]} and as {role}. Choose one."
                )
    return given


def assign_columns(frame: pd.DataFrame, roles: Roles, needs: Needs) -> Columns:
    check_distinct(frame.columns)
    given, found = _given_roles(frame, roles), Columns()

    def having(role: str) -> list[Hashable]:
        return [name for name in given if given[name] == role]

    kinds: dict[Hashable, Kind] = {
        name: "number" if dtype.kind in "iufc" else kind_of(frame[name])
        for name, dtype in frame.dtypes.items()
    }
    free = {name: kind for name, kind in kinds.items() if name not in given}
    found.labels = next(iter(having("the labels")), None)
    found.weights = next(iter(having("the weights")), None)
    found.response = having("the response")
    found.active = having("active") or [name for name in free if free[name] == "number"]
    if len(found.active) < 2 and not roles.columns and not needs.takes_text:  # Yes-or-no data.
        found.active = [name for name in free if free[name] in ("number", "flag")]
    for name in having("supplementary"):
        is_number = kinds[name] == "number" and not (
            needs.cells == "categories" and _holds_codes(frame[name])
        )
        (found.numbers if is_number else found.groups).append(name)
        check_level_count(name, 0 if is_number else frame[name].nunique())
    active = set(found.active)
    words = [name for name in free if free[name] in ("text", "flag") and name not in active]
    if nested := [name for name in words if _holds_lists(frame[name])]:
        found.notes.append(f"Set aside as lists or records: {listing(nested)}.")
        words = [name for name in words if name not in nested]
    for name in () if roles.columns else words:
        if needs.cells != "categories":
            check_not_damaged_numbers(frame[name])
    groups = _assign_words(frame, words, found, needs)
    if needs.takes_text and not roles.columns:
        _activate_categories(frame, groups, found, needs)
    elif groups:
        found.groups += groups
        found.notes.append(
            f"Taken as supplementary groups, which do not shape the axes: {listing(groups)}."
        )
    if dates := [name for name in free if free[name] == "date"]:
        found.notes.append(f"Set aside as dates or times: {listing(dates)}.")
    return found


def _activate_categories(
    frame: pd.DataFrame, groups: list[Hashable], found: Columns, needs: Needs
) -> None:
    if needs.cells == "categories":
        coded = [name for name in found.active if _holds_codes(frame[name])]
        if measured := [name for name in found.active if name not in coded]:
            found.notes.append(f"Taken as supplementary measurements: {listing(measured)}.")
        if coded:
            found.notes.append(f"Taken as codes for categories: {listing(coded)}.")
        found.active, found.numbers = coded, found.numbers + measured
    active = {*found.active, *groups}
    found.active = [name for name in frame.columns if name in active]


def _holds_lists(column: pd.Series) -> bool:
    return column.dtype == object and not all(
        issubclass(kind, Hashable) for kind in set(map(type, column))
    )


def _holds_codes(column: pd.Series) -> bool:
    values = column.dropna().unique()
    return len(values) <= _MOST_CODES and all(float(value).is_integer() for value in values)


def _assign_words(
    frame: pd.DataFrame, names: list[Hashable], found: Columns, needs: Needs
) -> list[Hashable]:
    """Text that tells rows apart becomes their labels. Return the text that repeats."""
    # Where categories are analysed a blank is one of them, as in a box that is ticked or not.
    levels = {name: frame[name].nunique(dropna=not needs.takes_text) for name in names}
    is_numbered = frame.index.name is None and frame.index.dtype.kind in "iu"
    if found.labels is None and is_numbered and names:
        best = max(names, key=levels.__getitem__)
        if levels[best] == len(frame) or levels[best] > max(0.8 * len(frame), 5):
            found.labels = best
            found.notes.append(f"Column {quoted(best)} gives the row labels.")
            names = [name for name in names if name != best]
    most = min(max(0.8 * len(frame), 2), _MAX_INFERRED_LEVELS)
    if many := [name for name in names if levels[name] > most]:
        found.notes.append(f"Set aside as text with too many values for groups: {listing(many)}.")
    if single := [name for name in names if levels[name] <= 1]:
        found.notes.append(f"Set aside as text that never changes: {listing(single)}.")
    return [name for name in names if 1 < levels[name] <= most]
