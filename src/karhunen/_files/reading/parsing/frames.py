"""From cells, or from columns that have types already, to the frame that a reader returns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.columns import (
    Column,
    conventions_in,
    notes_on_columns,
    read_columns,
    zero_dashes,
)
from karhunen._files.reading.parsing.layout import check_named_columns
from karhunen._files.reading.parsing.notation import Table
from karhunen._files.reading.parsing.recoding import blanked_column
from karhunen._files.reading.parsing.totals import check_labels, check_sums, without_totals
from karhunen._files.reading.parsing.written import Original, Written, as_written
from karhunen._option import Option
from karhunen._tables.attached import LABELS, ZERO_DASHES, attach, attach_conventions
from karhunen._text import quoted
from karhunen.errors import ParameterError


def _only_counts(first: Column, others: list[Column]) -> bool:
    """Whether row names are pandas' 0, 1, 2, or R's 1, 2, 3 beside better labels."""
    start = first.values[0] if len(first.values) and not first.is_numeric else None
    if not isinstance(start, str) or start not in ("0", "1") or not others:
        return False
    counter = pc.cast(pa.array(np.arange(len(first.values)) + int(start)), pa.string())
    if not counter.to_pandas().equals(first.values):
        return False
    return start == "0" or any(not c.is_numeric and c.values.is_unique for c in others)


def from_cells(table: Table | None, notes: list[str], written: Written) -> pd.DataFrame:
    if table is None:
        return pd.DataFrame()
    if written is None:
        table, columns = without_totals(table, notes)
    else:  # The table is to be written back whole.
        check_labels(table)
        columns = read_columns(table)
        check_sums(table, [column.values for column in columns if column.is_numeric])
    layout, options = table.layout, table.options
    first = columns[0] if columns and columns[0].position == 0 else None
    named = first is None or options.is_text(first.name) or options.is_numeric(first.name)
    if first and not named and layout.header is not None and layout.is_unnamed(0):
        if written is None and _only_counts(first, columns[1:]):
            columns = columns[1:]
            notes.append(
                "Left out the first column, which has no name and only counts the rows "
                f"({Option('text', first.name)})."
            )
        else:
            notes.append(
                f"The first column has no name, so it holds labels and is called "
                f"{quoted(first.name)} ({Option('numeric', first.name)})."
            )
    notes += notes_on_columns(columns, options)
    if written is not None:
        written.append(
            Original(
                as_written(table, columns),
                rows=table.cells.rows,
                places={x.name: x.position for x in columns},
                headings={
                    x.name: layout.header[x.position] if layout.header else "" for x in columns
                },
            )
        )
    # Copying joins the columns into one block; pandas warns of frames with over 100 blocks.
    frame = pd.DataFrame({c.name: c.values for c in columns}, copy=len(columns) > 90)
    attach(frame, LABELS, layout.labels)
    attach(frame, ZERO_DASHES, zero_dashes(columns, options))
    attach_conventions(frame, conventions_in(table, columns))
    return frame


def with_options(frame: pd.DataFrame, name: str, options: ReadOptions) -> pd.DataFrame:
    """Apply the options that also suit a file whose columns have types."""
    check_named_columns(list(frame.columns), name, options)
    if options.drop_rows:
        frame = frame[~np.isin(frame.index + 1, options.drop_rows)].reset_index(drop=True)
    for column in frame.columns if options.na else ():
        frame[column] = blanked_column(frame[column], options)
    for column in filter(options.is_text, frame.columns):
        frame[column] = frame[column].astype(str).mask(frame[column].isna())
    for column in filter(options.is_numeric, frame.columns):
        try:
            if frame[column].dtype.kind not in "iuf":
                frame[column] = pd.to_numeric(frame[column].astype(object)) * 1
        except (ValueError, TypeError) as error:
            raise ParameterError(
                f"{Option('numeric').label} names {quoted(column)}, and in {name} it is not all "
                f"numbers ({error}). Correct the cell, or treat it as missing with {Option('na')}."
            ) from None
    return frame
