"""One file of any format to a data frame."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._files.reading import parquet
from karhunen._files.reading.columns import Column, notes_on, read_columns
from karhunen._files.reading.delimited import open_text
from karhunen._files.reading.gather import gathered
from karhunen._files.reading.inputs import Input, format_of
from karhunen._files.reading.layout import ROW_NAMES, check_named_columns, unique_names, unused
from karhunen._files.reading.limits import TOO_LARGE_REMEDY, check_width
from karhunen._files.reading.notation import Table
from karhunen._files.reading.npy import open_npy
from karhunen._files.reading.numbers import blank_codes
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.totals import check_sums
from karhunen._files.reading.wording import columns_named
from karhunen._files.reading.workbook import read_workbook
from karhunen._files.reading.written import as_written
from karhunen._sources.memory import reserve
from karhunen._text import quoted
from karhunen.errors import ParameterError


def _text_table(
    source: Input, options: ReadOptions, notes: list[str], keeps_text: bool
) -> Table | None:
    text = open_text(source, options)
    if text is None:
        return None
    notes += text.notes
    return gathered(text, notes, keeps_text)


def _only_counts(first: Column, others: list[Column]) -> bool:
    """Whether row names are pandas' 0, 1, 2, or R's 1, 2, 3 beside better labels."""
    start = first.values[0] if len(first.values) and not first.is_numeric else None
    if not isinstance(start, str) or start not in ("0", "1") or not others:
        return False
    counter = pc.cast(pa.array(np.arange(len(first.values)) + int(start)), pa.string())
    if not counter.to_pandas().equals(first.values):
        return False
    return start == "0" or any(not c.is_numeric and c.values.is_unique for c in others)


def _from_cells(
    table: Table | None, notes: list[str], written: list[pd.DataFrame] | None
) -> pd.DataFrame:
    if table is None:
        return pd.DataFrame()
    columns = read_columns(table)
    check_sums(table, [column.values for column in columns if column.is_numeric])
    layout, options = table.layout, table.options
    first = columns[0] if columns and columns[0].position == 0 else None
    named = first is None or first.name in options.text + options.numeric
    if first and not named and layout.header is not None and layout.is_unnamed(0):
        if written is None and _only_counts(first, columns[1:]):
            columns = columns[1:]
            notes.append(
                "Left out the first column, which has no name and only counts the rows "
                f"(--text {first.name})."
            )
        else:
            notes.append(
                f"The first column has no name, so it holds labels and is called "
                f"{quoted(first.name)} (--numeric {first.name})."
            )
    notes += notes_on(columns, options)
    if written is not None:
        written.append(as_written(table, columns))
    # Copying joins the columns into one block; pandas warns of frames with over 100 blocks.
    return pd.DataFrame({c.name: c.values for c in columns}, copy=len(columns) > 90)


def _from_npy(source: Input) -> pd.DataFrame:
    file = open_npy(source)
    check_width(source.name, file.n_columns)
    size = file.n_rows * file.n_columns * file.dtype.itemsize
    reserve(size, f"Reading {source.name}", TOO_LARGE_REMEDY)
    blocks = list(file.read(max(file.n_rows, 1)))
    values = blocks[0] if blocks else np.empty((0, file.n_columns), file.dtype)
    if fields := file.dtype.names:
        records = values[:, 0]
        columns = {name: records[name] for name in fields if records[name].ndim == 1}
        if len(columns) < len(fields):
            raise source.damaged("has fields that are arrays themselves, so it is not a table")
        return pd.DataFrame(
            {
                k: np.char.decode(v, "utf-8", "replace") if v.dtype.kind == "S" else v
                for k, v in columns.items()
            }
        )
    if values.dtype in (np.float16, np.bool_):
        values = values.astype(np.float32)
    return pd.DataFrame(values, columns=[f"V{j + 1}" for j in range(file.n_columns)], copy=False)


def _from_parquet(source: Input, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    with parquet.open_parquet(source) as file:
        check_width(source.name, file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        stored = sum(group.total_byte_size for group in groups)
        size = max(stored, 8 * file.metadata.num_rows * file.metadata.num_columns)
        reserve(2 * size, f"Reading {source.name}", TOO_LARGE_REMEDY)
        vectors = parquet.chosen_vectors(file, options, notes)
        table, index = file.read(), parquet.index_columns(file.schema_arrow)
    names: list[str] = []
    columns: list[Any] = []
    nested = []
    pairs = zip(table.column_names, table.columns, strict=True)
    for name, column in sorted(pairs, key=lambda pair: pair[0] not in index):
        if parquet.is_vector(column.type) and name not in vectors:
            continue
        if name in vectors and parquet.is_vector(column.type):
            length = vectors[name]
            check_width(source.name, len(names) + length)
            names += parquet.vector_names(name, length)
            columns += list(parquet.as_matrix(column, length, source.name, name, 0).T)
            continue
        if pa.types.is_nested(column.type):
            nested.append(name)
            continue
        if name in index:
            name = unused(ROW_NAMES, set(table.column_names)) if name.startswith("__") else name
            if parquet.number_type(column.type) and name not in options.numeric:
                column = pc.cast(column, pa.string())
        names.append(name)
        columns.append(_typed_column(column))
    if nested:
        notes.append(f"Left out {columns_named(nested)}, whose cells are not single values.")
    names = unique_names(names, source.name, options, notes)
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)))
    lists = [field.name for field in table.schema if parquet.is_vector(field.type)]
    return _with_options(frame, source.name, options.without(lists))


def _typed_column(column: Any) -> Any:
    if parquet.number_type(column.type) is None:
        return column.to_pandas(date_as_object=False)
    values = parquet.as_numbers(column)
    if pa.types.is_integer(column.type) and column.null_count and (abs(values) >= 2**53).any():
        return pd.array(column.to_pylist())  # NaN would make floats of them, and round them.
    return values


def _with_options(frame: pd.DataFrame, name: str, options: ReadOptions) -> pd.DataFrame:
    """Apply the options that also suit a file whose columns have types."""
    check_named_columns(list(frame.columns), name, options)
    if options.drop_rows:
        frame = frame[~np.isin(frame.index + 1, options.drop_rows)].reset_index(drop=True)
    for column in frame.columns if options.na else ():
        values = frame[column]
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "iuf":
            frame[column] = blank_codes(values.to_numpy(), options)
        else:
            frame[column] = values.mask(values.isin(options.na))
    for column in options.text:
        frame[column] = frame[column].astype(str).mask(frame[column].isna())
    for column in options.numeric:
        try:
            frame[column] = pd.to_numeric(frame[column].astype(object)) * 1
        except (ValueError, TypeError) as error:
            raise ParameterError(
                f"--numeric names {quoted(column)}, and in {name} it is not all numbers ({error}). "
                "Correct the cell, or treat it as missing with --na."
            ) from None
    return frame


def read_frame(
    source: Input, options: ReadOptions, notes: list[str], written: list[pd.DataFrame] | None = None
) -> pd.DataFrame:
    """Return the file's table, which may be empty, and add what was inferred to `notes`.

    If the cells are text, they are added as they stand to any list that is given as `written`.
    """
    kind = format_of(source, options)
    if options.sheet is not None and kind != "workbook":
        raise ParameterError(f"{source.name} is not a workbook, so leave out --sheet.")
    options = options.without(source.partition)
    if kind == "text":
        table = _text_table(source, options, notes, keeps_text=written is not None)
        frame = _from_cells(table, notes, written)
    elif kind == "workbook":
        frame = _from_cells(read_workbook(source, options, notes), notes, written)
    elif kind == "npy":
        frame = _with_options(_from_npy(source), source.name, options)
    else:
        frame = _from_parquet(source, options, notes)
    for name, cell in source.partition.items():
        if name not in frame:
            frame[name] = pa.repeat(cell, len(frame)).to_pandas()
    return frame
