"""In a worker: the first rows of the data, each column's role, and what needs asking."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from karhunen._analysis.readying import ready_study
from karhunen._app.commands import Command, command_of
from karhunen._app.notices import method_name
from karhunen._app.records import COLUMNS_A_PAGE, Column, Preview, Refusal
from karhunen._app.setup import ROLE_FLAGS, Setup
from karhunen._cli.inputs.beyond_tables import is_arrays
from karhunen._cli.job import Job
from karhunen._cli.loading import roles_of
from karhunen._files.annotated_files import is_annotated
from karhunen._files.models.archive import load
from karhunen._files.netcdf import is_field
from karhunen._files.numpy_files import read_arrays
from karhunen._messages import as_text, listing, plural, printable, shortened
from karhunen._roles.guesses import assign_roles
from karhunen._roles.known_effects import about_rows
from karhunen._roles.lookalikes import matrix_doubt
from karhunen._roles.samples import join_samples
from karhunen._roles.study import CodeNote, Needs, Roles, expand_roles
from karhunen._roles.verdicts import Verdict, notes_on, roles_table
from karhunen._tables.attached import notes_of
from karhunen._tables.kinds import kind_of
from karhunen.errors import KarhunenError

_ROWS, _BARS, _CELL, _SAMPLE = 8, 12, 24, 100_000


def look(setup: Setup, sought: str, page: int) -> Preview:
    """Return the preview, with one page of the columns whose names contain some text."""
    preview = Preview()
    try:
        with command_of(setup) as command:
            if setup.model:
                preview.size = _describe_model(load(setup.model))
            else:
                preview.traits = _traits_of_file(Path(setup.file))
                _look_at_data(preview, command, sought, page)
    except Refusal as refusal:
        preview.problem = refusal.args[0]
    return preview


def _describe_model(model: Any) -> str:
    columns = list(getattr(model._schema, "columns", None) or ())
    needs = f" It needs {plural(len(columns), 'column')}: {listing(columns, 20)}." * bool(columns)
    return f"This model is a {method_name(model._method.command.name)}.{needs}"


def _look_at_data(preview: Preview, command: Command, sought: str, page: int) -> None:
    job = command.job()
    data, samples = command.read(job)
    frame = data if isinstance(data, pd.DataFrame) else None
    roles, needs = Roles(), Needs()
    notes, doubts, verdicts = list[str](notes_of(data)), list[str](), list[Verdict]()
    try:
        if frame is not None:  # These guesses stand if the method cannot take the table as it is.
            roles = roles_of(data, job.layout, job.roles)
            if samples is not None:
                frame, roles = join_samples(data, Roles(**vars(roles) | {"samples": samples}))
            draft = assign_roles(frame, expand_roles(roles, frame, False), needs)
            verdicts = list(draft.verdicts.values())
            preview.traits = _traits_of_table(draft, bool(command.setup.second))
        if job.input_flags.get("y") == ():
            raise Refusal(
                command.say("This method needs a response: choose its column or file in --y.")
            )
        model, given = job.prepare(data, samples)
        study = ready_study(data, model, given)
        doubted = (verdict for doubt in study.doubts for verdict in doubt.verdicts)
        verdicts, doubts = [*study.verdicts, *doubted], [doubt.text for doubt in study.doubts]
        shown = notes_on(study.verdicts) if frame is not None else ()
        notes = [note for note in study.notes if note not in shown]
        n_columns = len(study.table.column_labels)
        preview.size = f"{plural(study.n_rows, 'row')} and {plural(n_columns, 'column')} to analyse"
        if frame is None and len(shape := getattr(getattr(data, "values", data), "shape", ())) > 2:
            preview.size = f"An array of {' × '.join(map(str, shape))}"
    finally:
        for note in (*doubts, *notes):
            notice = command.say(note)
            has_choice = any(
                answer.values and answer.flag.endswith("sheet") for answer in notice.answers
            )
            is_question = note in doubts or isinstance(note, CodeNote) or has_choice
            (preview.questions if is_question else preview.notes).append(notice)
        if frame is not None:
            _describe_columns(preview, command.setup, job, frame, data, verdicts, sought, page)
        else:  # For the options that name a column.
            about = (each for each in (about_rows(data), samples) if each is not None)
            preview.names = [str(name) for each in about for name in each]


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


def _traits_of_table(draft: Any, has_second_file: bool) -> frozenset[str]:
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


def _describe_columns(
    preview: Preview,
    setup: Setup,
    job: Job,
    frame: pd.DataFrame,
    as_read: pd.DataFrame,
    verdicts: list[Verdict],
    sought: str,
    page: int,
) -> None:
    table = roles_table(frame.columns, verdicts)
    preview.names = list(map(str, frame.columns))
    for name, role in zip(preview.names, table["role"], strict=True):
        preview.by_role.setdefault(role, []).append(name)
    found = [j for j, name in enumerate(preview.names) if sought.casefold() in name.casefold()]
    preview.n_found, options = len(found), setup.options
    chosen = {x for flag in ROLE_FLAGS if flag != "columns" for x in options.get(flag, ())}
    for j in found[page * COLUMNS_A_PAGE :][:COLUMNS_A_PAGE]:
        name, column, (role, reason) = preview.names[j], frame.iloc[:, j], table.iloc[j, :2]
        # The reader knows a column by its name only if the table has not been turned.
        is_known = name in as_read and not (job.layout.transpose or is_arrays(job.file))
        is_number = kind_of(column) == "number" or name in job.reading.text
        flags = _flags_by_role(setup, is_number, is_known)
        cells = [
            "" if pd.isna(x) else printable(shortened(_as_text(x), _CELL))
            for x in column.head(_ROWS)
        ]
        bars, span = _histogram(column)
        preview.columns.append(Column(name, role, reason, name in chosen, flags, bars, span, cells))


def _flags_by_role(setup: Setup, is_number: bool, is_known: bool) -> dict[str, list[str]]:
    is_named = is_number and is_known
    flags = {
        "active": ["numeric"] * is_named
        + ["columns"] * (not is_named or "columns" in setup.options)
    }
    if is_number:
        flags["supplementary"] = ["supplementary"]
    if is_known or not is_number:
        flags["group"] = ["supplementary"] + ["text"] * is_number
    flags |= {"labels": ["labels"], "response": ["y"], "set aside": ["exclude"]}
    flags |= {"weights": ["weights"]} if is_number else {}
    return {role: each for role, each in flags.items() if set(each) <= set(setup.fields)}


def _as_text(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float | np.floating) else as_text(value)


def _histogram(column: pd.Series) -> tuple[list[float], str]:
    """Return the heights of some bars, and words for what lies beneath them."""
    n_blank, cells = int(column.isna().sum()), column.dropna()
    is_real = kind_of(column) == "number" and column.dtype.kind in "iuf"
    values = cells.to_numpy(float) if is_real else np.empty(0)
    if len(values := values[np.isfinite(values)]):
        low, high = values.min(), values.max()
        with np.errstate(all="ignore"):
            places = np.nan_to_num((values / 2 - low / 2) / (high / 2 - low / 2)) * _BARS
        counts = np.bincount(np.minimum(places.astype(int), _BARS - 1), minlength=_BARS)
        span = f"{low:.4g} to {high:.4g}"
    else:
        tally = cells.head(_SAMPLE).astype(str).value_counts()
        counts = tally.to_numpy()[:_BARS]
        span = "at least " * (len(cells) > _SAMPLE) + plural(len(tally), "value")
    heights = counts / max(counts.max(initial=0), 1)
    return heights.round(3).tolist(), span + f"; {n_blank:,} blank" * bool(n_blank)
