"""Giving each column its role, and setting aside the unusable. docs/roles.md lists the guesses."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from karhunen._linalg.summaries.constancy import is_constant
from karhunen._messages import Option, quoted
from karhunen._roles import answers, exports, spectra, text_columns, totals, whole_numbers
from karhunen._roles.draft import Draft, no_measurement
from karhunen._roles.headings import names_identifiers, names_subjects
from karhunen._roles.known_effects import holds_batches, named_columns
from karhunen._roles.study import Needs, Roles
from karhunen._roles.verdicts import Role, Verdict
from karhunen._sources.arrays import Array
from karhunen._tables.categories import check_level_count
from karhunen._tables.kinds import constant_columns, kind_of
from karhunen._tables.names import as_names, check_distinct, is_given_by_name, positions
from karhunen._tables.table import as_table
from karhunen.errors import ParameterError

_HANDFUL = 30
_SCANT, _RARE = 0.25, 0.1
"""Shares of the fullest column, for a handful of values; and of a typical one, for any number."""
_FEWEST_SAME = 5


def _sample_sheet_numbers(draft: Draft) -> Iterator[Verdict]:
    for name in draft.passive.intersection(draft.undecided("number")):
        yield Verdict(name, "supplementary", "numbers that describe the rows", certainty="known")


GUESSES: list[Callable[[Draft], Iterable[Verdict]]] = [
    answers.items_in_words,
    answers.yes_or_no,
    exports.added_by_programs,
    spectra.spectral_axis,
    whole_numbers.identifiers_and_codes,
    totals.sums_and_means,
    spectra.beside_a_spectrum,
    answers.background,
    whole_numbers.categories_or_measurements,
    _sample_sheet_numbers,
    text_columns.dates,
    text_columns.lists,
    text_columns.remarks,
    text_columns.numbers_with_units,
    text_columns.labels_and_groups,
]
"""Each guess sees the columns that those before it have left undecided."""


def assign_roles(frame: pd.DataFrame, roles: Roles, needs: Needs) -> Draft:
    """Return the draft in which every column has its role: the user's, or else a guess."""
    check_distinct(frame.columns)
    draft = Draft(frame, roles, needs)
    draft.verdicts |= _named_roles(draft)
    for guess in GUESSES:
        verdicts = _spare_needed_columns(draft, list(guess(draft)))
        draft.verdicts |= {verdict.column: verdict for verdict in verdicts}
    _keep_one_label(draft)
    return draft


def label_column(frame: pd.DataFrame, chosen: Hashable | None) -> Hashable | None:
    """Return the column that names a frame's rows: the chosen one, or any but dates that can."""
    if chosen in frame.columns:
        return chosen
    dates = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iufc"]
    dates = [name for name in dates if kind_of(frame[name]) == "date"]
    roles = Roles(passive=tuple(frame.columns), exclude=tuple(dates))
    return next(iter(assign_roles(frame, roles, Needs()).having("labels")), None)


def _named_roles(draft: Draft) -> dict[Hashable, Verdict]:
    """Return the verdicts on the columns whose roles the user has named."""
    frame, roles = draft.frame, draft.roles
    # A list of text as long as the table is each row's class, and not names of columns.
    y = as_names(roles.y) if is_given_by_name(roles.y) else []
    is_y_named = len(y) != len(frame) or set(y) <= set(frame.columns)
    named: dict[tuple[Role, str], Iterable[Hashable]] = {
        ("active", "active"): (*roles.columns, *roles.include),
        ("set aside", "excluded"): roles.exclude,
        ("supplementary", "supplementary"): roles.supplementary,
        ("labels", "the labels"): as_names(roles.labels),
        ("weights", "the weights"): as_names(roles.weights)
        if is_given_by_name(roles.weights)
        else (),
        ("response", "the response"): y if is_y_named else (),
    }
    verdicts: dict[Hashable, Verdict] = {}
    for (role, words), names in named.items():
        for name in frame.columns[positions(names, frame.columns, "column")] if names else ():
            verdict = Verdict(name, role, f"given as {words}", certainty="known")
            if (earlier := verdicts.setdefault(name, verdict)).role != role:
                raise ParameterError(
                    f"Column {quoted(name)} is {earlier.evidence} and as {words}. Choose one."
                )
    for given, role, words in (
        (roles.protect, "supplementary", "protected"),
        (roles.conditions, "condition", "a condition"),
        (roles.strata, "condition", "the strata"),
    ):
        for name in named_columns(given, frame.columns, len(frame)):
            if name not in verdicts or verdicts[name].role == "active":
                verdicts[name] = Verdict(name, role, f"given as {words}", certainty="known")
    for name in [name for name, verdict in verdicts.items() if verdict.role == "supplementary"]:
        is_coded = draft.needs.cells == "categories" and whole_numbers.holds_codes(frame[name])
        is_coded |= verdicts[name].evidence == "given as protected" and holds_batches(frame[name])
        if draft.kinds[name] != "number" or is_coded:
            check_level_count(name, frame[name].nunique())
            verdicts[name] = replace(verdicts[name], role="group")
    for name in draft.in_table(draft.undecided("number")) if roles.columns else ():
        left_out = Verdict(name, "set aside", "not among the given columns", certainty="known")
        verdicts.setdefault(name, left_out)
    return verdicts


def _spare_needed_columns(draft: Draft, verdicts: list[Verdict]) -> list[Verdict]:
    """Turn into doubts the verdicts that would take away columns which the analysis needs."""
    inactive = (verdict.column for verdict in verdicts if verdict.role != "active")
    taken = {name for name in inactive if draft.role_of(name) == "active"}
    if not taken or draft.needs.cells == "categories":
        return verdicts
    count = draft.frame.shape[1] if draft.needs.takes_text else len(draft.having("active"))
    are_needed = draft.roles.only_doubts or count - len(taken) < 2
    return [
        # The columns of an array have no headings, and are all meant.
        x.as_doubt() if x.column in taken and (are_needed or not isinstance(x.column, str)) else x
        for x in verdicts
    ]


def _keep_one_label(draft: Draft) -> None:
    """Let the most readable column of labels name unlabelled rows, and set aside the others."""
    frame = draft.frame
    names = draft.having("labels")
    guessed = [name for name in names if draft.verdicts[name].certainty == "guess"]
    if guessed == names and guessed and is_numbered(frame):
        rank = {"text": 2, "number": 1}
        best = max(guessed, key=lambda x: (rank.get(draft.kinds[x], 0), frame[x].nunique()))
        is_counter = list(map(str, frame[best].iloc[:3])) in (["0", "1", "2"], ["1", "2", "3"])
        if is_counter and not (names_identifiers(best) or names_subjects(best)):
            best = next((name for name in guessed if draft.kinds[name] == "date"), best)
        guessed.remove(best)
    for name in guessed:
        verdict = draft.verdicts[name]
        undo = verdict.undo if draft.kinds[name] == "number" else Option("labels", name)
        draft.verdicts[name] = replace(verdict, role="set aside", undo=undo)


def is_numbered(frame: pd.DataFrame) -> bool:
    """Whether a frame's index is no more than the numbers of its rows."""
    return frame.index.name is None and frame.index.dtype.kind in "iu"


def blank_cells(values: Array, needs: Needs) -> Array:
    """Return which cells hold nothing: NaN, or among counts a zero too."""
    return np.isnan(values) | (values == 0) if needs.cells == "counts" else np.isnan(values)


def unusable_columns(draft: Draft, cells: pd.DataFrame, values: Array) -> Iterator[Verdict]:
    """Yield verdicts on the active columns that are empty, nearly empty or constant."""
    needs, roles, names = draft.needs, draft.roles, cells.columns
    counts = len(values) - np.count_nonzero(blank_cells(values, needs), axis=0)
    is_same = _which_are_constant(cells, values, counts, needs)
    fullest = int(counts.max())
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
            yield _judge_same_count(name, values, is_same, roles)
        elif not roles.keeps_constants:
            yield Verdict(name, "set aside", "constant")


def _which_are_constant(cells: pd.DataFrame, values: Array, counts: Array, needs: Needs) -> Array:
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


def _judge_same_count(name: object, counts: Array, is_same: Array, roles: Roles) -> Verdict:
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
