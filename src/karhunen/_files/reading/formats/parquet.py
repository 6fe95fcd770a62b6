"""Parquet: columns that have types already, some of which may be lists of numbers."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._files.reading.inputs import Input
from karhunen._files.reading.limits import TOO_LARGE_REMEDY, check_width
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.frames import with_options
from karhunen._files.reading.parsing.layout import ROW_NAMES, unique_names, unused
from karhunen._files.reading.parsing.written import Original, Written
from karhunen._files.reading.wording import cell_place, columns_named
from karhunen._option import Option
from karhunen._sources.arrays import Array, DType
from karhunen._sources.memory import reserve
from karhunen._tables.vectors import rows_of_lists, vector_names
from karhunen._text import listed, quoted
from karhunen.errors import FileError, KarhunenError

_SAMPLED_LISTS = 256
_SHORTEST_EMBEDDING = 8


ParquetFile = Any


@contextmanager
def open_parquet(source: Input) -> Iterator[ParquetFile]:
    import pyarrow.parquet as pq  # Not at the top, as most files are text.

    with source.open():
        pass  # A file that cannot be opened is reported as any other would be.
    content = source.content
    try:
        with (
            pa.OSFile(str(content))
            if isinstance(content, Path)
            else pa.BufferReader(content) as raw,
            # Without a buffer size, Arrow reads a whole row group at once.
            pq.ParquetFile(raw, buffer_size=2**16, pre_buffer=False) as file,
        ):
            index_columns(file.schema_arrow)  # So that damaged metadata is reported here.
            yield file
    except (KarhunenError, MemoryError):
        raise
    except (pa.ArrowException, OSError, UnicodeError, json.JSONDecodeError) as error:
        detail = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
        raise source.damaged(f"is truncated, damaged or not Parquet ({detail})") from None


def _is_whole_decimal(kind: pa.DataType) -> bool:
    """Databases export their integers so."""
    return bool(pa.types.is_decimal(kind) and kind.scale == 0)


def number_type(kind: pa.DataType) -> DType | None:
    if pa.types.is_dictionary(kind):
        return None
    if _is_whole_decimal(kind):
        return np.dtype(np.int64)
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return np.dtype(np.float64)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        dtype: DType = np.dtype(kind.to_pandas_dtype())
        return dtype
    return None


def is_vector(kind: pa.DataType) -> bool:
    lists = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(is_list(kind) for is_list in lists) and number_type(kind.value_type) is not None


def index_columns(schema: pa.Schema) -> list[str]:
    """Return the columns that hold the index of the pandas frame that was saved."""
    named = (schema.pandas_metadata or {}).get("index_columns", [])
    return [each for each in named if isinstance(each, str) and each in schema.names]


def range_index(file: ParquetFile) -> pd.RangeIndex | None:
    """Return row labels such as years, of which pandas saves only the ends and the step."""
    for each in (file.schema_arrow.pandas_metadata or {}).get("index_columns", []):
        if isinstance(each, dict) and each.get("kind") == "range":
            name = each.get("name")
            found = pd.RangeIndex(each["start"], each["stop"], each["step"], name=str(name))
            # Without a name, it is most often what is left of a slice of numbered rows.
            is_meant = name is not None and found.name not in file.schema_arrow.names
            return found if is_meant and len(found) == file.metadata.num_rows else None
    return None


def _as_integers(column: Any) -> Any:
    with suppress(pa.ArrowInvalid):  # Too long.
        return pc.cast(column, pa.int64()) if _is_whole_decimal(column.type) else column
    return column


def as_numbers(column: Any) -> Array:
    """Return an Arrow column as NumPy's, with NaN for null."""
    if pa.types.is_decimal((column := _as_integers(column)).type):
        # The direct cast can be a unit in the last place off.
        column = pc.cast(column, pa.string())
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        column = pc.cast(column, pa.float64())
    values: Array = column.to_numpy(zero_copy_only=False)
    return values


def _lengths(file: ParquetFile, name: str) -> list[int]:
    """Return the distinct lengths among the first lists of a column."""
    for batch in file.iter_batches(_SAMPLED_LISTS, columns=[name], use_threads=False):
        if found := pc.unique(pc.list_value_length(batch.column(0))).drop_null().to_pylist():
            return list(found)
    return [0]


def chosen_vectors(file: ParquetFile, options: ReadOptions, notes: list[str]) -> dict[str, int]:
    """Return the list columns that hold measurements, with their lengths.

    Beside an embedding, lists of whole numbers or of any length are tokens, and describe the rows.
    """
    fields = [f for f in file.schema_arrow if is_vector(f.type) and not options.is_text(f.name)]
    known = options.known.vector if options.vector is None else None
    if known and known in (f.name for f in fields):
        return {known: _lengths(file, known)[0]}
    if options.vector is not None:
        if options.vector not in (names := [f.name for f in fields]):
            there = f"Those there are {listed(map(quoted, names))}" if names else "It has none"
            raise FileError(f"The file has no list column {quoted(options.vector)}. {there}.")
        return {options.vector: _lengths(file, options.vector)[0]}
    lengths = {f.name: _lengths(file, f.name) for f in fields}
    even = [f for f in fields if len(lengths[f.name]) == 1]
    fractions = [f for f in fields if not pa.types.is_integer(f.type.value_type)]
    # An embedding with one short list must be refused, and not passed over for its tokens.
    best = [f for f in fractions if f in even] or fractions or even
    best = best or fields * (not any(number_type(f.type) for f in file.schema_arrow))
    if all(max(lengths[f.name]) < _SHORTEST_EMBEDDING for f in fractions):
        best += [f for f in even if lengths[f.name][0] >= _SHORTEST_EMBEDDING]  # Quantised.
    chosen = [f.name for f in fields if f in best or options.is_numeric(f.name)]
    if others := [each for each in lengths if each not in chosen]:
        notes.append(
            f"Left out the lists of whole numbers or of uneven length in {columns_named(others)} "
            f"({Option('numeric')})."
        )
    if len(chosen) > 1:
        notes.append(
            f"The lists in {columns_named(chosen)} are analysed side by side, as one row. To leave "
            f"one out, pass {Option('text', chosen[-1])}."
        )
    return {each: lengths[each][0] for each in chosen}


def as_matrix(column: Any, length: int, file: str, name: str, start: int) -> Array:
    """Return a column of lists as rows. A null list is a row of missing cells."""
    lengths = np.asarray(pc.fill_null(pc.list_value_length(column), length))
    if len(odd := np.flatnonzero(lengths != length)):
        raise FileError(
            f"{cell_place(file, start + odd[0] + 1, name)}: the list has {lengths[odd[0]]:,} "
            f"numbers, and the first has {length:,}. Make them the same length, or leave the "
            f"column out with {Option('text', name)}."
        )
    return rows_of_lists(column, as_numbers(pc.list_flatten(column)), length)


def read_parquet(
    source: Input, options: ReadOptions, notes: list[str], written: Written
) -> pd.DataFrame:
    with open_parquet(source) as file:
        check_width(source.name, file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        stored = sum(group.total_byte_size for group in groups)
        size = max(stored, 8 * file.metadata.num_rows * file.metadata.num_columns)
        reserve(2 * size, f"Reading {source.name}", TOO_LARGE_REMEDY)
        vectors = chosen_vectors(file, options, notes)
        table, index = file.read(), index_columns(file.schema_arrow)
        if written is not None:
            rows = np.setdiff1d(np.arange(len(table)) + 1, options.drop_rows)
            written.append(Original(rows=rows, arrow=table))
        if (counter := range_index(file)) is not None:
            table = table.append_column(counter.name, pa.array(counter.to_numpy()))
            index = [counter.name]
    names: list[str] = []
    columns: list[Any] = []
    nested = []
    pairs = zip(table.column_names, table.columns, strict=True)
    for name, column in sorted(pairs, key=lambda pair: pair[0] not in index):
        if is_vector(column.type) and name not in vectors:
            continue
        if name in vectors and is_vector(column.type):
            length = vectors[name]
            check_width(source.name, len(names) + length)
            names += vector_names(name, length)
            columns += list(as_matrix(column, length, source.name, name, 0).T)
            continue
        if pa.types.is_nested(column.type):
            nested.append(name)
            continue
        if name in index:
            name = unused(ROW_NAMES, set(table.column_names)) if name.startswith("__") else name
            if number_type(column.type) and not options.is_numeric(name):
                column = pc.cast(column, pa.string())
        names.append(name)
        columns.append(_typed_column(column))
    if nested:
        notes.append(f"Left out {columns_named(nested)}, whose cells are not single values.")
    names = unique_names(names, source.name, options, notes)
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)))
    lists = [field.name for field in table.schema if is_vector(field.type)]
    return with_options(frame, source.name, options.without(lists))


def _typed_column(column: Any) -> Any:
    if _is_whole_decimal((column := _as_integers(column)).type):
        column = pc.cast(column, pa.string())  # Only identifiers have so many digits.
    if number_type(column.type) is None:
        return column.to_pandas(date_as_object=False)
    values = as_numbers(column)
    if pa.types.is_integer(column.type) and column.null_count and (abs(values) >= 2**53).any():
        return pd.array(column.to_pylist())  # NaN would make floats of them, and round them.
    return values
