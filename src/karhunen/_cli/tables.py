"""From files and flags to the tables and roles that `analyze` takes."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

import pandas as pd

from karhunen._cli.flags import LayoutFlags, RoleFlags
from karhunen._files.atomic import expanded
from karhunen._files.read_table import read_with
from karhunen._files.reading.options import ReadOptions
from karhunen._tables.attached import with_notes
from karhunen._tables.columns import label_column
from karhunen._tables.joining import differently_headed, shared_column
from karhunen._tables.kinds import distinct_labels
from karhunen._tables.names import positions
from karhunen._tables.preparation import labelled_by
from karhunen._tables.selection import selected, split_names
from karhunen._tables.study import Roles
from karhunen._tables.times import times_in
from karhunen._tables.transposing import transposed
from karhunen.errors import ParameterError


def read(
    file: str, layout: LayoutFlags, reading: ReadOptions, written: list[pd.DataFrame] | None = None
) -> pd.DataFrame:
    """Return a file's table. Rows without labels are numbered from 1."""
    frame = read_with(file, reading, None if layout.transpose else written)
    if layout.transpose:
        turned = transposed(frame)
        frame = with_notes(turned.reset_index(), turned)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def read_samples(file: str | None, reading: ReadOptions) -> tuple[Any, ReadOptions]:
    """Return any sample sheet, and the table's options without those about the sheet's columns."""
    if file is None:
        return None, reading
    own = ReadOptions(na=tuple(x for x in reading.na if "=" not in x))
    sheet = read(file, LayoutFlags(), own)
    text, numeric = (
        tuple(x for x in each if x in sheet) for each in (reading.text, reading.numeric)
    )
    if text or numeric:
        sheet = read(file, LayoutFlags(), replace(own, text=text, numeric=numeric))
    return sheet, reading.without([*text, *numeric])


def roles_of(data: Any, layout: LayoutFlags, flags: RoleFlags) -> Roles:
    names = list(getattr(data, "columns", ()) if hasattr(data, "index") else ())
    is_labelled = flags.supplementary_rows and isinstance(data, pd.DataFrame)
    labels = data.select_dtypes(exclude="number").to_numpy().ravel() if is_labelled else ()
    return Roles(
        labels=layout.labels,
        columns=split_names(flags.columns, names),
        exclude=split_names(flags.exclude, names),
        supplementary=split_names(flags.supplementary, names),
        supplementary_rows=split_names(flags.supplementary_rows, labels),
        weights=flags.weights,
    )


def labelled(frame: pd.DataFrame, *choices: Hashable | None) -> pd.DataFrame:
    """Label rows by the first of these columns that is given; else by text, or by time."""
    if choices and choices[0] is not None:
        positions([choices[0]], frame.columns, "column")
    column = next((name for name in choices if name in frame.columns), None)
    column = label_column(frame, column)
    if column is None and (times := times_in(frame)[0]) is not None:
        return frame.set_axis(distinct_labels(pd.Index(times)))
    return labelled_by(frame, column)


def response(
    given: tuple[str, ...], data: pd.DataFrame, read: Callable[[str], pd.DataFrame]
) -> list[Hashable] | pd.DataFrame:
    """Return the names of the response's columns, or the table in a second file."""
    if not given:
        raise ParameterError(
            "This method needs a response. Name its column, or its file, with --y."
        )
    if len(given) > 1 or given[0] in data.columns or not expanded(given[0]).is_file():
        return list(split_names(given, data.columns))
    return read(given[0]).reset_index(drop=True)


def picked(second: Any, names: tuple[str, ...], data: Any, labels: Hashable | None) -> pd.DataFrame:
    """Return some columns of a second file. Its labels stay, or rows would pair in their order."""
    if not isinstance(second, pd.DataFrame):
        raise ParameterError("--y-columns picks from a second file. Give that file with --y.")
    chosen = selected(split_names(names, second.columns), list(second.columns))
    key = label_column(second, shared_column([data, second]) if labels is None else labels)
    if match := differently_headed(data, second, Roles(labels=labels)):
        key = match[1].column
    return second[list(dict.fromkeys([*(x for x in second if x == key), *chosen]))]
