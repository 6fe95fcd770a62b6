"""Giving each column of a frame its role."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import pandas as pd

from karhunen._roles.answers import items_among, unordered_answers
from karhunen._roles.exports import export_columns
from karhunen._roles.study import Doubt, Needs, Roles
from karhunen._roles.whole_numbers import Verdict, verdicts
from karhunen._tables.attached import MEASURED, attached
from karhunen._tables.categories import check_level_count
from karhunen._tables.kinds import Kind, check_not_damaged_numbers, kind_of
from karhunen._tables.levels import Levels, levels_in, scoring_notes
from karhunen._tables.names import as_names, check_distinct, listing, plural, positions, quoted
from karhunen._tables.selection import names_columns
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
    doubts: list[Doubt] = field(default_factory=list)
    levels: dict[Hashable, list[str]] = field(default_factory=dict)
    """Of the active columns that hold answers in words."""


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
    numbers = [name for name in free if free[name] == "number"]
    passive, ordered = set(roles.passive), {} if needs.takes_text else levels_in(frame)
    items = _items(
        frame, {x: ordered[x] for x in ordered if x in free and x not in passive}, numbers
    )
    own = [x for x in free if x not in passive and (free[x] == "number" or x in items)]
    if len(own) < 2 and not needs.takes_text:  # Yes-or-no data.
        own = [x for x in free if x in own or (free[x] == "flag" and x not in passive)]
    found.active = having("active") or own
    for name in having("supplementary"):
        is_number = kinds[name] == "number" and not (
            needs.cells == "categories" and _holds_codes(frame[name])
        )
        (found.numbers if is_number else found.groups).append(name)
        check_level_count(name, 0 if is_number else frame[name].nunique())
    judged = [name for name in numbers if name in passive or not roles.columns]
    ruled = _judged(frame, judged, len(items), roles, needs)
    codes = _apply(frame, ruled, found)
    found.numbers += [name for name in numbers if name in passive and name not in ruled]
    active, (program, added) = set(found.active), export_columns(frame.columns)
    found.levels = {name: levels for name, levels in ordered.items() if name in active}
    found.notes += scoring_notes(found.levels)
    words = [name for name in free if free[name] in ("text", "flag") and name not in active]
    if added := [x for x in added if x in words and frame[x].nunique() < len(frame)]:
        found.notes.append(f"Set aside as text added by {program}: {listing(added)}.")
        words = [name for name in words if name not in added]
    if nested := [name for name in words if _holds_lists(frame[name])]:
        found.notes.append(f"Set aside as lists or records: {listing(nested)}.")
        words = [name for name in words if name not in nested]
    for name in () if roles.columns else words:
        if needs.cells != "categories" and name not in passive:
            check_not_damaged_numbers(frame[name])
    groups = _assign_words(frame, words, found, needs)
    if not (needs.takes_text or roles.columns) and (
        doubt := unordered_answers(frame, [x for x in groups if x not in passive])
    ):
        found.doubts.append(Doubt(doubt))
    _assign_codes(frame, codes, found)
    if needs.takes_text and not roles.columns:
        _activate_categories(frame, [x for x in groups if x not in passive], found, needs)
        groups = [name for name in groups if name in passive]
    if groups:
        found.groups += groups
        found.notes.append(
            f"Taken as supplementary groups, which do not shape the axes: {listing(groups)}."
        )
    if dates := [name for name in free if free[name] == "date"]:
        found.notes.append(f"Set aside as dates or times: {listing(dates)}.")
    if any(verdict.role != "doubt" for name, verdict in ruled.items() if name not in passive):
        count = plural(len(found.active), "column")
        found.notes.append(f"That leaves {count} to analyse: {listing(found.active, 8)}.")
    return found


def label_column(frame: pd.DataFrame, given: Hashable | None) -> Hashable | None:
    """Return the column that names a frame's rows: the given one, or what the rules find."""
    everything = Roles(passive=tuple(frame.columns))
    return given if given in frame.columns else assign_columns(frame, everything, Needs()).labels


def _items(frame: pd.DataFrame, ordered: Levels, numbers: list[Hashable]) -> set[Hashable]:
    measured = attached(frame, MEASURED)
    return {*items_among(ordered, len(numbers) > 1), *(x for x in ordered if x in measured)}


def _judged(
    frame: pd.DataFrame, names: list[Hashable], n_items: int, roles: Roles, needs: Needs
) -> dict[Hashable, Verdict]:
    """Return the rules' verdicts, unless the user or the method knows better."""
    if needs.takes_matrix:
        return {}
    measured, passive = attached(frame, MEASURED), set(roles.passive)
    complex_ = {name for name, dtype in frame.dtypes.items() if dtype.kind == "c"}
    names = [x for x in names if x not in complex_ and x not in measured]
    found = verdicts(frame, names, n_items)
    if needs.cells == "categories":
        found = {x: each for x, each in found.items() if each.role in ("identifier", "bookkeeping")}
    left = (
        frame.shape[1] if needs.takes_text else len(set(names) - passive) + len(measured) + n_items
    )
    acted = [x for x, each in found.items() if each.role != "doubt" and x not in passive]
    for name, verdict in list(found.items()):
        is_unnamed = not isinstance(name, str)  # The columns of an array are all meant.
        is_category = needs.cells == "mixed" and verdict.role == "code"
        if name in passive and verdict.role in ("doubt", "total", "axis"):
            del found[name]
        elif name not in passive and (
            is_unnamed or is_category or roles.only_doubts or left - len(acted) < 2
        ):
            found[name] = Verdict("doubt", verdict.reason)
    return found


def _apply(frame: pd.DataFrame, ruled: dict[Hashable, Verdict], found: Columns) -> list[Hashable]:
    """Take the columns that are no measurements out of the active ones. Return the codes."""
    alike: dict[Verdict, list[Hashable]] = {}
    for name in (name for name in frame.columns if name in ruled):
        alike.setdefault(ruled[name], []).append(name)
    codes = []
    for verdict, names in alike.items():
        if verdict.role == "doubt":
            found.doubts += [
                Doubt(
                    f"Column {quoted(name)} looks like {verdict.reason}, but was analysed. If it "
                    "should not shape the axes, pass it to --supplementary, --labels or --exclude.",
                    (name,),
                )
                for name in names[:5]
            ]
        elif verdict.role == "bookkeeping":
            found.notes.append(f"Set aside as {verdict.reason}: {listing(names, 12)} (--numeric).")
        elif verdict.role == "total":
            found.numbers += names
            found.notes.append(
                f"Taken as supplementary, being {verdict.reason}: {listing(names)} (--numeric)."
            )
        else:
            codes += names
    found.active = [x for x in found.active if x not in ruled or ruled[x].role == "doubt"]
    return codes


def _assign_codes(frame: pd.DataFrame, names: list[Hashable], found: Columns) -> None:
    """Numbers that tell rows apart label them, if no text does. Those that repeat are groups."""
    levels = {name: frame[name].nunique() for name in names}
    distinct = [name for name in names if levels[name] == len(frame)]
    if distinct and found.labels is None and _is_numbered(frame):
        found.labels = distinct[0]
        found.notes.append(f"Column {quoted(distinct[0])} gives the row labels (--numeric).")
    most = min(len(frame) / 2, _MAX_INFERRED_LEVELS)
    if groups := [name for name in names if levels[name] <= most]:
        found.groups += groups
        found.notes.append(
            f"Taken as codes for supplementary groups: {listing(groups, 12)} (--numeric)."
        )
    if others := [name for name in names if levels[name] > most and name != found.labels]:
        found.notes.append(f"Set aside as identifiers: {listing(others, 12)} (--numeric).")


def _is_numbered(frame: pd.DataFrame) -> bool:
    return frame.index.name is None and frame.index.dtype.kind in "iu"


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
    if found.labels is None and _is_numbered(frame) and names:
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
