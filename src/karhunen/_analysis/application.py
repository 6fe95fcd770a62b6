"""New rows as they come in a file: for a saved model, or beside the rows of an analysis."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any
from warnings import catch_warnings

import pandas as pd

from karhunen._messages import collected_warnings, listing, plural
from karhunen._models.base.estimator import Estimator
from karhunen._models.base.schema import InputSchema
from karhunen._results.result import Named, Result
from karhunen._roles.guesses import label_column
from karhunen._roles.preparation import labelled_by, response_without_codes
from karhunen._roles.study import Roles, Study
from karhunen._roles.time_column import times_in
from karhunen._roles.transposing import transposed
from karhunen._tables.attached import notes_of, with_notes
from karhunen._tables.categories import level_text
from karhunen._tables.kinds import distinct_labels
from karhunen._tables.missing_codes import without_codes
from karhunen._tables.names import positions
from karhunen.errors import KarhunenWarning, ParameterError

_HEADINGS = 10
"""Of a table that lies on its side, so many first columns may name the variables."""


def arranged(
    schema: InputSchema, frame: pd.DataFrame, labels: Hashable | None = None
) -> pd.DataFrame:
    """Return a file's table turned, headed and labelled as the model's was.

    Rows are named by the column `labels`, or else by the model's, by text or by time.
    """
    names = list(schema.columns or ())
    if labels is not None:
        positions([labels], frame.columns, "column")
    if (turned := _turned(schema, frame)) is not None:
        return with_notes(
            turned, turned, "The table was transposed, as its rows are the model's columns."
        )
    is_bare = list(frame.columns) == [f"V{j + 1}" for j in range(len(names))]
    if schema.conventions.vector is not None and is_bare:  # An array of the same vectors.
        frame = frame.set_axis(names, axis=1)
    if set(map(str, names)) <= set(frame.columns):  # A file's headings are all text.
        frame = frame.rename(columns={str(name): name for name in names})
    column = next((x for x in (labels, schema.label_column) if x in frame.columns), None)
    others = frame.drop(columns=[x for x in schema.levels or () if x in frame and x != column])
    if (column := label_column(others, column)) is not None:
        return labelled_by(frame, column)
    is_numbered = frame.index.name is None and frame.index.dtype.kind in "iu"
    if is_numbered and (times := times_in(frame, names or None)[0]) is not None:
        return frame.set_axis(distinct_labels(pd.Index(times)))
    return frame


def _turned(schema: InputSchema, frame: pd.DataFrame) -> pd.DataFrame | None:
    """Return the table transposed, if the model's columns run down its rows as genes do."""
    names = list(schema.columns or ())
    if not names or not isinstance(names[0], str) or names[0] in frame.columns:
        return None
    for heading in frame.columns[:_HEADINGS]:
        if set(names) <= set(map(level_text, frame[heading])):
            return transposed(frame, heading)
    if schema.conventions.is_transposed or set(names) <= set(map(level_text, frame.index)):
        turned = transposed(frame)
        return turned if names[0] in turned.columns else None
    return None


def with_new_rows(study: Study, roles: Roles, is_timed: bool) -> Study:
    """Return the study with a second table as its supplementary rows, read as its own were."""
    if roles.supplementary_rows:
        raise ParameterError("Give either supplementary rows or a file of new rows, not both.")
    schema = InputSchema.of_table(study.table).with_study(study)
    given, y, times = roles.new_rows, None, None
    if isinstance(given, pd.DataFrame):
        given = arranged(schema, given)
        responses = [] if study.y is None else list(pd.DataFrame(study.y).columns)
        if responses and set(responses) <= set(given.columns):
            y, notes = response_without_codes(
                without_codes(given[responses], study.conventions), roles
            )
            study = study.noted(*notes)
        times = times_in(given, study.table.columns)[0] if is_timed else None
    with collected_warnings() as said, catch_warnings(action="ignore", category=KarhunenWarning):
        rows = schema.blank_codes(schema.match(given))
    rows = replace(rows, index=rows.row_labels(rows.source.count_rows()))
    notes = [*(notes_of(given) if isinstance(given, pd.DataFrame) else ()), *said]
    study = replace(study, extra_rows=rows, extra_y=y, extra_times=times, has_new_rows=True)
    return study.noted(*(f"New rows: {note}" for note in notes))


def applied(model: Estimator, data: Any) -> tuple[pd.DataFrame, list[str]]:
    """Return the model's table for the rows, and the notes. Only a monitor judges an empty row."""
    names, needs = list(model._schema.columns or ()), model._method.needs
    if needs.cells == "counts":  # In a file, a blank is nothing counted.
        model = model._with_schema(fills_zeros=True)
    if not (isinstance(data, pd.DataFrame) and names and set(names) <= set(data.columns)):
        table = model._apply(_by_position(model, data))
        return table, list(table.attrs.get("notes", ()))
    data = model._schema.blank_frame_codes(data)
    blank = data[names].isna()
    is_empty = (blank | (data[names] == 0) if needs.cells == "counts" else blank).all(axis=1)
    is_empty &= not (needs.is_timed or is_empty.all())
    table = model._apply(data[~is_empty])
    notes = list(table.attrs.get("notes", ()))
    if count := int(blank[~is_empty].to_numpy().sum()):
        notes.append(f"The model allowed for {plural(count, 'missing cell')}.")
    if is_empty.any():
        notes.append(f"Rows without any of the model's columns: {listing(data.index[is_empty])}.")
        table = table.reindex(data.index)
    for name in [name for name in table if str(name).endswith("_alarm")]:
        notes.append(f"{name}: {int(table[name].sum()):,} of {plural(len(table), 'row')}.")
    return table, notes


def checked_result(model: Estimator, data: pd.DataFrame, notes: list[str]) -> Result:
    """Return a monitor's view of new rows, for a report."""
    found = model._describe_new(_by_position(model, data))
    return Result(
        model=model,
        tables=Named(found.tables),
        statistics=Named(found.statistics),
        notes=(*notes, *found.notes),
        findings=tuple(found.findings),
        title=found.title,
        methods=found.methods,
        n_rows=len(data),
        active_columns=tuple(model._schema.columns or range(model.n_features_in_)),
    )


def _by_position(model: Estimator, data: Any) -> Any:
    """A model fitted on a bare array has no names, and takes the numeric columns in their order."""
    is_named = any(isinstance(name, str) for name in model._schema.columns or ())
    if is_named or not isinstance(data, pd.DataFrame):
        return data
    return data.select_dtypes("number").drop(columns=[data.index.name], errors="ignore")
