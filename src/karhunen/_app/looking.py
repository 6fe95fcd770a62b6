"""In a worker: the first rows of the data, each column's role, and what needs asking."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from karhunen._analysis.readying import ready_study
from karhunen._app.column_views import ColumnViews
from karhunen._app.commands import Command, command_of
from karhunen._app.notices import Answer, Notice, method_name
from karhunen._app.records import COLUMNS_A_PAGE, Preview, Refusal
from karhunen._app.setup import ROLE_FLAGS, Setup
from karhunen._catalogue import COMMANDS, ESTIMATORS, located
from karhunen._cli.inputs.beyond_tables import is_arrays
from karhunen._cli.job import Job
from karhunen._cli.loading import roles_of
from karhunen._files.annotated_files import is_annotated
from karhunen._files.models.archive import load
from karhunen._files.netcdf import is_field
from karhunen._files.numpy_files import read_arrays
from karhunen._messages import listing, plural
from karhunen._roles.draft import Draft
from karhunen._roles.guesses import assign_roles
from karhunen._roles.known_effects import about_rows
from karhunen._roles.lookalikes import matrix_doubt
from karhunen._roles.samples import join_samples
from karhunen._roles.study import CodeNote, Needs, Roles, Study, expand_roles
from karhunen._roles.verdicts import Verdict, notes_on, roles_table
from karhunen._tables.attached import notes_of
from karhunen.errors import KarhunenError

_last_look: dict[str, Any] = {}
"""So that paging and searching do not study a wide table again."""
_OFFERED = 4
_NEEDS = {
    "labels": "Which column holds the classes?",
    "numbers": "Which column, or which second table, is to be predicted?",
    "table": "This method needs a second table: a file with the same rows, or some columns here.",
}


def look(setup: Setup, sought: str, page: int) -> Preview:
    """Return the preview, with one page of the columns whose names contain some text."""
    if _last_look.get("setup") != setup:
        _last_look.clear()
        _last_look.update(preview=_look_at_all(setup), setup=setup)
    preview: Preview = _last_look["preview"]
    found = [j for j, name in enumerate(preview.names) if sought.casefold() in name.casefold()]
    shown = found[page * COLUMNS_A_PAGE :][:COLUMNS_A_PAGE] if preview.by_role else []
    columns = [_last_look["views"].describe(j) for j in shown]
    return replace(preview, columns=columns, n_found=len(found))


def _look_at_all(setup: Setup) -> Preview:
    preview = Preview()
    try:
        with command_of(setup) as command:
            if setup.model:
                preview.size = _describe_model(load(setup.model))
            else:
                preview.traits = _traits_of_file(Path(setup.file))
                _look_at_data(preview, command)
    except Refusal as refusal:
        preview.problem = refusal.args[0]
    return preview


def _describe_model(model: Any) -> str:
    columns = list(getattr(model._schema, "columns", None) or ())
    needs = f" It needs {plural(len(columns), 'column')}: {listing(columns, 20)}." * bool(columns)
    return f"The model's method is {method_name(model._method.command.name)}.{needs}"


def _look_at_data(preview: Preview, command: Command) -> None:
    """Fill in the preview. If the method refuses the data, as much is shown as can be."""
    job, setup = command.job(), command.setup
    data, samples = command.read(job)
    preview.notes = list(map(command.say, notes_of(data)))
    preview.questions = [note for note in preview.notes if _asks_for_sheet(note)]
    if not isinstance(data, pd.DataFrame):
        about = (each for each in (about_rows(data), samples) if each is not None)
        preview.names = [str(name) for each in about for name in each]  # For the options.
        _study_data(preview, command, job, data, samples)
        return
    frame, roles = data, replace(roles_of(data, job.layout, job.roles), samples=samples)
    if samples is not None:
        frame, roles = join_samples(data, roles)
    needs = located(ESTIMATORS[COMMANDS[job.command]["estimator"]])._method.needs
    is_turned = job.layout.transpose or is_arrays(job.file)
    as_read = {*(() if is_turned else data), *(() if samples is None else samples)}
    guessed, verdicts = dict[Hashable, str | None](), list[Verdict]()
    try:
        if setup.options.keys() & ROLE_FLAGS:
            with suppress(KarhunenError):
                unasked = assign_roles(frame, Roles(passive=roles.passive), needs)
                guessed = {name: unasked.role_of(name) for name in frame.columns}
        draft = assign_roles(frame, expand_roles(roles, frame, False), Needs())
        verdicts = list(draft.verdicts.values())
        preview.traits = _traits_of_table(draft, bool(setup.second))
        if job.input_flags.get("y") == ():
            groups = [] if needs.response == "table" else draft.having("group")[:_OFFERED]
            answers = (
                *(Answer.of(("y", (str(x),))) for x in groups),
                Answer("Response", field="y"),
            )
            raise Refusal(Notice(_NEEDS[needs.response], answers))
        verdicts = _study_data(preview, command, job, data, samples)
    finally:
        table, preview.names = roles_table(frame.columns, verdicts), list(map(str, frame.columns))
        for name, role in zip(preview.names, table["role"], strict=True):
            preview.by_role.setdefault(role, []).append(name)
        _last_look["views"] = ColumnViews(setup, frame, table, needs.takes_text, as_read, guessed)


def _study_data(
    preview: Preview, command: Command, job: Job, data: Any, samples: Any
) -> list[Verdict]:
    """Take the data as far as the fit. Add what is said on the way, and return the verdicts."""
    study = ready_study(data, *job.prepare(data, samples))
    n_rows, n_columns = study.n_samples or study.n_rows, len(study.table.column_labels)
    preview.size = f"{plural(n_rows, 'row')} and {plural(n_columns, 'column')} to analyse"
    is_table = isinstance(data, pd.DataFrame)
    if not is_table and len(shape := getattr(getattr(data, "values", data), "shape", ())) > 2:
        preview.size = f"An array of {' × '.join(map(str, shape))}"
    shown = notes_on(study.verdicts) if is_table else ()
    codes = [note for note in study.notes if isinstance(note, CodeNote)]
    preview.notes = [command.say(x) for x in study.notes if x not in shown and x not in codes]
    preview.questions = [note for note in preview.notes if _asks_for_sheet(note)]
    preview.questions += [_ask_about_code(command, note, study) for note in codes]
    preview.questions += [command.say(doubt.text) for doubt in study.doubts]
    return [*study.verdicts, *(verdict for doubt in study.doubts for verdict in doubt.verdicts)]


def _asks_for_sheet(note: Notice) -> bool:
    return any(flag.endswith("sheet") for answer in note.answers for flag, _ in answer.changes)


def _ask_about_code(command: Command, note: CodeNote, study: Study) -> Notice:
    """Offer to take one code as a reading. The flag keeps them all, so the others are named."""
    found = study.conventions.column_na.items()
    others = tuple(f"{name}={code}" for name, codes in found for code in codes if code != note.code)
    changes = (
        ("keep-codes", ("true",)),
        *[("na", others)] * bool(others and "na" in command.setup.fields),
    )
    return Notice(command.say(note).text, (Answer(f"{note.code} is a reading", changes),))


def _traits_of_file(path: Path) -> frozenset[str]:
    """Return what kind of data a file holds, if it is not a table."""
    if is_field(path):
        return frozenset(["field"])
    if is_annotated(path):
        return frozenset(["scanned"])
    with suppress(KarhunenError):
        arrays = read_arrays(path).values() if is_arrays(path.name) else ()
        if path.suffix.lower() == ".npz" or any(array.ndim > 2 for array in arrays):
            return frozenset(["array"])
    return frozenset()


def _traits_of_table(draft: Draft, has_second_file: bool) -> frozenset[str]:
    """Return the kinds of cells and of responses, as `Needs` names them, that a table offers."""
    numbers = [name for name in draft.having("active") if draft.kinds[name] == "number"]
    n_active, n_groups = len(draft.having("active")), len(draft.having("group"))
    n_categories = len(draft.in_table(draft.having("group")))
    cells = draft.frame.head(1000)[numbers[:1000]].to_numpy(complex, na_value=np.nan).real
    has = {
        "rows": True,
        "matrix": len(draft.frame) == len(numbers) and matrix_doubt(cells),
        "measurements": n_active > 1,
        "counts": len(numbers) > 1 and not np.any((cells < 0) | (cells % 1 > 0)),
        "categories": n_categories > max(n_active, 1),
        "mixed": n_categories > 1 and numbers,
        "numbers": n_active > 2 or has_second_file,
        "labels": n_groups,
        "table": has_second_file,
    }
    return frozenset(trait for trait, holds in has.items() if holds)
