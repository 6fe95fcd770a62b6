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
from karhunen._roles.preparation import response_without_codes, set_labels
from karhunen._roles.study import Roles, Study
from karhunen._roles.time_column import times_in
from karhunen._roles.transposing import transpose_table
from karhunen._tables.attached import notes_of, with_notes
from karhunen._tables.categories import level_text
from karhunen._tables.kinds import distinct_labels
from karhunen._tables.missing_codes import without_codes
from karhunen._tables.names import positions
from karhunen.errors import KarhunenWarning, ParameterError

_HEADINGS = 10
"""Of a table that lies on its side, so many first columns may name the variables."""


def arrange_like_fit(
    schema: InputSchema, frame: pd.DataFrame, labels: Hashable | None = None
) -> pd.DataFrame:
    """Return a file's table turned, headed and labelled as the model's was.

    Rows are named by the column `labels`, or else by the model's, by text or by time.
    """
    names = list(schema.columns or ())
    if labels is not None:
        positions([labels], frame.columns, "column")
    if (turned := _transpose_if_sideways(schema, frame)) is not None:
        note = "The table was transposed, as its rows are the model's columns."
        return with_notes(turned, turned, note)
    is_bare = list(frame.columns) == [f"V{j + 1}" for j in range(len(names))]
    if schema.conventions.vector is not None and is_bare:  # An array of the same vectors.
        frame = frame.set_axis(names, axis=1)
    if set(map(str, names)) <= set(frame.columns):  # A file's headings are all text.
        frame = frame.rename(columns={str(name): name for name in names})
    column = next((x for x in (labels, schema.label_column) if x in frame.columns), None)
    others = frame.drop(columns=[x for x in schema.levels or () if x in frame and x != column])
    if (column := label_column(others, column)) is not None:
        return set_labels(frame, column)
    is_numbered = frame.index.name is None and frame.index.dtype.kind in "iu"
    if is_numbered and (times := times_in(frame, names or None)[0]) is not None:
        return frame.set_axis(distinct_labels(pd.Index(times)))
    return frame


def _transpose_if_sideways(schema: InputSchema, frame: pd.DataFrame) -> pd.DataFrame | None:
    """Return the table transposed, if the model's columns run down its rows as genes do."""
    names = list(schema.columns or ())
    if not names or not isinstance(names[0], str) or names[0] in frame.columns:
        return None
    for heading in frame.columns[:_HEADINGS]:
        if set(names) <= set(map(level_text, frame[heading])):
            return transpose_table(frame, heading)
    if schema.conventions.is_transposed or set(names) <= set(map(level_text, frame.index)):
        turned = transpose_table(frame)
        return turned if names[0] in turned.columns else None
    return None


def with_new_rows(study: Study, roles: Roles, is_timed: bool) -> Study:
    """Return the study with a second table as its supplementary rows, read as its own were."""
    if roles.supplementary_rows:
        raise ParameterError("Give either supplementary rows or a file of new rows, not both.")
    schema = InputSchema.of_table(study.table).with_study(study)
    data, y, times = roles.new_rows, None, None
    if isinstance(data, pd.DataFrame):
        data = arrange_like_fit(schema, data)
        responses = [] if study.y is None else list(pd.DataFrame(study.y).columns)
        if responses and set(responses) <= set(data.columns):
            y = without_codes(data[responses], study.conventions)
            y, notes = response_without_codes(y, roles)
            study = study.noted(*notes)
        times = times_in(data, study.table.columns)[0] if is_timed else None
    with (
        collected_warnings() as warnings,
        catch_warnings(action="ignore", category=KarhunenWarning),
    ):
        rows = schema.blank_codes(schema.match(data))
    rows = replace(rows, index=rows.row_labels(rows.source.count_rows()))
    notes = [*(notes_of(data) if isinstance(data, pd.DataFrame) else ()), *warnings]
    study = replace(study, extra_rows=rows, extra_y=y, extra_times=times, has_new_rows=True)
    return study.noted(*(f"New rows: {note}" for note in notes))


def apply_model(model: Estimator, data: Any) -> tuple[pd.DataFrame, list[str]]:
    """Return the model's table for new rows, such as their scores, and the notes on it.

    Codes for missing become blanks, and blank counts zeros. An empty row gets blanks, except from a
    monitor, which judges it.
    """
    names, needs = list(model._schema.columns or ()), model._method.needs
    if needs.cells == "counts":  # In a file, a blank is nothing counted.
        model = model._with_schema(fills_zeros=True)
    if not (isinstance(data, pd.DataFrame) and names and set(names) <= set(data.columns)):
        table = model._apply(_numbers_if_unnamed(model, data))
        return table, list(table.attrs.get("notes", ()))
    data = model._schema.blank_frame_codes(data)
    blank = data[names].isna()
    is_empty = (blank | (data[names] == 0) if needs.cells == "counts" else blank).all(axis=1)
    is_empty &= not (needs.is_timed or is_empty.all())
    table = model._apply(data[~is_empty])
    notes = list(table.attrs.get("notes", ()))
    if count := int(blank[~is_empty].to_numpy().sum()):
        notes.append(f"The model allowed for {plural(count, 'missing cell')}.")
    if len(table) < (~is_empty).sum():
        notes.append("The first row has no change from one before it, and so is blank.")
        table = table.reindex(data.index)
    if is_empty.any():
        notes.append(f"Rows without any of the model's columns: {listing(data.index[is_empty])}.")
        table = table.reindex(data.index)
    for name in [name for name in table if str(name).endswith("_alarm")]:
        notes.append(f"{name}: {int(table[name].sum()):,} of {plural(len(table), 'row')}.")
    return table, notes


def monitor_result(model: Estimator, data: pd.DataFrame, notes: list[str]) -> Result:
    """Return a monitor's view of new rows, for a report."""
    description = model._describe_new(_numbers_if_unnamed(model, data))
    return Result(
        model=model,
        tables=Named(description.tables),
        statistics=Named(description.statistics),
        notes=(*notes, *description.notes),
        findings=tuple(description.findings),
        title=description.title,
        methods=description.methods,
        n_rows=len(data),
        active_columns=tuple(model._schema.columns or range(model.n_features_in_)),
    )


def _numbers_if_unnamed(model: Estimator, data: Any) -> Any:
    """Return a frame's numeric columns, for a model that has no names and goes by their order."""
    is_named = any(isinstance(name, str) for name in model._schema.columns or ())
    if is_named or not isinstance(data, pd.DataFrame):
        return data
    return data.select_dtypes("number").drop(columns=[data.index.name], errors="ignore")
