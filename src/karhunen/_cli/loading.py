"""From files and flags to the tables and roles that `analyze` takes."""

from collections.abc import Callable, Hashable
from dataclasses import fields, replace
from functools import partial
from typing import Any

import pandas as pd

from karhunen._cli.flags import LayoutFlags, RoleFlags
from karhunen._files.read_table import read_file
from karhunen._files.reading.options import ReadOptions, is_limited
from karhunen._files.reading.parsing.written import Written
from karhunen._files.remote import names_file
from karhunen._messages import naming_flags
from karhunen._roles.guesses import label_column
from karhunen._roles.pairing import find_unlike_keys, shared_column
from karhunen._roles.study import Roles
from karhunen._roles.transposing import transpose_table
from karhunen._tables.attached import conventions_of, with_notes
from karhunen._tables.conventions import ColumnKind, Conventions
from karhunen._tables.names import select_columns, split_names
from karhunen.errors import ParameterError


def read(
    file: str, layout: LayoutFlags, reading: ReadOptions, written: Written = None
) -> pd.DataFrame:
    """Return a file's table, transposed if asked and indexed from 1. Labels stay a column."""
    if layout.transpose:
        turned = transpose_table(read_file(file, reading))
        return _numbered(with_notes(turned.reset_index(), turned))
    known = reading.known.labelled_by(layout.labels)
    return _numbered(read_file(file, replace(reading, known=known), written))


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    frame.index = pd.RangeIndex(1, len(frame) + 1)  # In place, as `set_axis` copies the cells.
    return frame


def read_further(
    read: Callable[[ReadOptions], Any], prefix: str, flags: Any, known: Conventions
) -> Any:
    """Read a further file by its own flags, which its notes and errors then name.

    Of the first file's, it gets only what is `known` to hold for others.
    """
    given = {name.removeprefix(f"{prefix}_"): x for name, x in vars(flags).items()} if flags else {}
    with naming_flags({x.name: f"{prefix}_{x.name}" for x in fields(ReadOptions)}):
        return read(ReadOptions(**given, known=known))


def read_samples(
    file: str | None, flags: Any, layout: LayoutFlags, reading: ReadOptions
) -> tuple[Any, ReadOptions]:
    """Return any sample sheet, and the table's options without those about the sheet's columns."""
    if file is None:
        if flags:
            raise ParameterError("The flags for reading a sample sheet need --samples FILE.")
        return None, reading
    kinds: dict[Hashable, ColumnKind] = dict.fromkeys(reading.text, "text")
    kinds |= dict.fromkeys(reading.numeric, "numeric")
    known = replace(
        reading.known,
        na=(*reading.known.na, *(x for x in reading.na if not is_limited(x))),
        kinds={**reading.known.kinds, **kinds},
        encoding=reading.encoding or reading.known.encoding,
        digest="",
    )
    sheet = read_further(
        partial(read, file, LayoutFlags()), "samples", flags, known.labelled_by(layout.labels)
    )
    return sheet, reading.without([name for name in sheet if name in kinds])


def read_beside(data: Any, file: str, flags: Any, layout: LayoutFlags) -> pd.DataFrame:
    """Return a second table about the same rows. It is turned too, if it lies as the first did."""
    known = replace(conventions_of(data), digest="").labelled_by(layout.labels)
    second: pd.DataFrame = read_further(partial(read, file, LayoutFlags()), "y", flags, known)
    is_turned = layout.transpose and isinstance(data, pd.DataFrame)
    if not (is_turned and 2 * data.iloc[:, 0].isin(second.columns).sum() >= len(data)):
        return second
    turned = transpose_table(second)
    return with_notes(turned.reset_index(), turned)


def roles_of(data: Any, layout: LayoutFlags, flags: RoleFlags) -> Roles:
    names = list(getattr(data, "columns", ()) if hasattr(data, "index") else ())
    is_labelled = flags.supplementary_rows and isinstance(data, pd.DataFrame)
    labels = data.select_dtypes(exclude="number").to_numpy().ravel() if is_labelled else ()
    return Roles(
        labels=layout.labels,
        columns=split_names(flags.columns, names),
        include=split_names(flags.include, names),
        exclude=split_names(flags.exclude, names),
        supplementary=split_names(flags.supplementary, names),
        supplementary_rows=split_names(flags.supplementary_rows, labels),
        weights=flags.weights,
        weight_kind=flags.weight_kind,
        keeps_codes=layout.keep_codes,
    )


def response(
    given: tuple[str, ...], data: pd.DataFrame, read: Callable[[str], pd.DataFrame]
) -> list[Hashable] | pd.DataFrame:
    """Return the names of the response's columns, or the table in a second file."""
    if not given:
        raise ParameterError(
            "This method needs a response. Name its column, or its file, with --y."
        )
    if len(given) > 1 or given[0] in data.columns or not names_file(given[0]):
        return list(split_names(given, data.columns))
    return read(given[0]).reset_index(drop=True)


def picked(second: Any, names: tuple[str, ...], data: Any, labels: Hashable | None) -> pd.DataFrame:
    """Return some columns of a second file. Its labels stay, or rows would pair in their order."""
    if not isinstance(second, pd.DataFrame):
        raise ParameterError("--y-columns picks from a second file. Give that file with --y.")
    chosen = select_columns(split_names(names, second.columns), list(second.columns))
    key = label_column(second, shared_column([data, second]) if labels is None else labels)
    if match := find_unlike_keys(data, second, Roles(labels=labels)):
        key = match[1].column
    return second[list(dict.fromkeys([*(x for x in second if x == key), *chosen]))]
