"""From files and flags to the tables and roles that `analyze` takes."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import pandas as pd

from karhunen._cli.flags import LayoutFlags, RoleFlags
from karhunen._files.atomic import expanded
from karhunen._files.read_table import read_with
from karhunen._files.reading.options import ReadOptions
from karhunen._tables.columns import assign_columns
from karhunen._tables.joining import label_column, shared_column
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import listing, positions, quoted
from karhunen._tables.preparation import labelled_by
from karhunen._tables.study import Needs, Roles
from karhunen.errors import DataError, ParameterError


def read(
    file: str, layout: LayoutFlags, reading: ReadOptions, written: list[pd.DataFrame] | None = None
) -> pd.DataFrame:
    """Return a file's table. Rows without labels are numbered from 1."""
    frame = read_with(file, reading, None if layout.transpose else written)
    if layout.transpose:
        frame = _transposed(frame)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _transposed(frame: pd.DataFrame) -> pd.DataFrame:
    """The first column of text names the variables, and the header labels the observations."""
    words = [name for name, column in frame.items() if kind_of(column) != "number"]
    notes = list(frame.attrs.get("notes", ()))
    first = frame.columns[0]
    # Spectra are often stored with their wavelengths, in order, down the first column.
    is_axis = frame[first].is_monotonic_increasing or frame[first].is_monotonic_decreasing
    heading = (
        words[0]
        if words
        else first
        if is_axis and frame[first].is_unique and len(frame) > 9
        else None
    )
    if heading is None:
        names = [f"row {number}" for number in range(1, len(frame) + 1)]
    else:
        if frame[heading].isna().any():
            raise DataError(
                f"Column {quoted(heading)} has to name every variable, and has a blank."
            )
        names = [f"{name:g}" if isinstance(name, float) else str(name) for name in frame[heading]]
        notes.append(f"Transposed, with column {quoted(heading)} naming the variables.")
    if words[1:]:
        notes.append(
            f"Set aside before transposing, as they are not numbers: {listing(words[1:])}."
        )
    result = frame.drop(columns=words or ([] if heading is None else [heading])).T.set_axis(
        names, axis=1
    )
    result = result.rename_axis(
        "observation" if "observation" not in names else "observation_"
    ).reset_index()
    result.attrs["notes"] = notes
    return result


def split_names(given: Iterable[str], known: Iterable[Any]) -> tuple[Hashable, ...]:
    """Split lists at their commas, unless the whole is itself a name."""
    given = list(given)
    whole = {str(name) for name in known} if any("," in text for text in given) else set()
    parts = ([text] if text in whole else map(str.strip, text.split(",")) for text in given)
    return tuple(name for names in parts for name in names if name)


def roles_of(data: Any, layout: LayoutFlags, flags: RoleFlags) -> Roles:
    names = list(getattr(data, "columns", ()))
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
    column = assign_columns(frame, Roles(), Needs()).labels if column is None else column
    if column is None:
        column = next((name for name in frame if kind_of(frame[name]) == "date"), None)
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
    places = positions(split_names(names, second.columns), second.columns, "column")
    key = label_column(second, shared_column([data, second]) if labels is None else labels)
    return second[list(dict.fromkeys([*(x for x in second if x == key), *second.columns[places]]))]
