"""Giving each column of a frame its role. docs/roles.md has the same guesses as a table."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace

import pandas as pd

from karhunen._messages import Option, quoted
from karhunen._roles import answers, exports, spectra, text_columns, totals, whole_numbers
from karhunen._roles.draft import Draft
from karhunen._roles.headings import names_identifiers, names_subjects
from karhunen._roles.study import Needs, Roles
from karhunen._roles.verdicts import Role, Verdict
from karhunen._tables.categories import check_level_count
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import as_names, check_distinct, names_columns, positions
from karhunen.errors import ParameterError

Guess = Callable[[Draft], Iterable[Verdict]]


def _of_the_sample_sheet(draft: Draft) -> Iterator[Verdict]:
    for name in draft.passive.intersection(draft.undecided("number")):
        yield Verdict(name, "supplementary", "numbers that describe the rows", certainty="known")


GUESSES: list[Guess] = [
    answers.items_in_words,
    answers.yes_or_no,
    exports.added_by_programs,
    spectra.spectral_axis,
    whole_numbers.identifiers_and_codes,
    totals.sums_and_means,
    spectra.beside_a_spectrum,
    answers.background,
    whole_numbers.categories_or_measurements,
    _of_the_sample_sheet,
    text_columns.dates,
    text_columns.lists,
    text_columns.remarks,
    text_columns.numbers_with_units,
    text_columns.labels_and_groups,
]
"""Each sees the columns that those before it have left undecided."""


def assign_roles(frame: pd.DataFrame, roles: Roles, needs: Needs) -> Draft:
    """Return the draft in which every column has its role: the user's, or else a guess."""
    check_distinct(frame.columns)
    draft = Draft(frame, roles, needs)
    draft.verdicts |= _given(draft)
    for guess in GUESSES:
        verdicts = _allowed(draft, list(guess(draft)))
        draft.verdicts |= {verdict.column: verdict for verdict in verdicts}
    _keep_one_label(draft)
    return draft


def label_column(frame: pd.DataFrame, given: Hashable | None) -> Hashable | None:
    """Return the column that names a frame's rows: the given one, or any but dates that can."""
    if given in frame.columns:
        return given
    dates = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "iufc"]
    dates = [name for name in dates if kind_of(frame[name]) == "date"]
    roles = Roles(passive=tuple(frame.columns), exclude=tuple(dates))
    return next(iter(assign_roles(frame, roles, Needs()).having("labels")), None)


def _given(draft: Draft) -> dict[Hashable, Verdict]:
    """Return the roles that the user has named."""
    frame, roles = draft.frame, draft.roles
    # A list of text as long as the table is each row's class, and not names of columns.
    is_y_named = names_columns(roles.y) and not (
        len(as_names(roles.y)) == len(frame) and not set(as_names(roles.y)) <= set(frame.columns)
    )
    named: dict[tuple[Role, str], Iterable[Hashable]] = {
        ("active", "active"): roles.columns,
        ("set aside", "excluded"): roles.exclude,
        ("supplementary", "supplementary"): roles.supplementary,
        ("labels", "the labels"): as_names(roles.labels),
        ("weights", "the weights"): as_names(roles.weights) if names_columns(roles.weights) else (),
        ("response", "the response"): as_names(roles.y) if is_y_named else (),
    }
    given: dict[Hashable, Verdict] = {}
    for (role, words), names in named.items():
        for name in frame.columns[positions(names, frame.columns, "column")] if names else ():
            verdict = Verdict(name, role, f"given as {words}", certainty="known")
            if (earlier := given.setdefault(name, verdict)).role != role:
                raise ParameterError(
                    f"Column {quoted(name)} is {earlier.evidence} and as {words}. Choose one."
                )
    for name in [name for name, verdict in given.items() if verdict.role == "supplementary"]:
        is_coded = draft.needs.cells == "categories" and whole_numbers.holds_codes(frame[name])
        if draft.kinds[name] != "number" or is_coded:
            check_level_count(name, frame[name].nunique())
            given[name] = replace(given[name], role="group")
    for name in draft.own(draft.undecided("number")) if roles.columns else ():
        left_out = Verdict(name, "set aside", "not among the given columns", certainty="known")
        given.setdefault(name, left_out)
    return given


def _allowed(draft: Draft, verdicts: list[Verdict]) -> list[Verdict]:
    """Turn into doubts the verdicts that would take away columns which the analysis needs."""
    taken = {
        verdict.column
        for verdict in verdicts
        if verdict.role != "active" and draft.role_of(verdict.column) == "active"
    }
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
    """Of the columns that tell the rows apart, the most readable labels them, if nothing does."""
    frame, names = draft.frame, draft.having("labels")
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
