"""Parquet, whole or in blocks: typed columns, some of which may be lists of numbers."""

import json
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._files.reading import scanned_file
from karhunen._files.reading.formats.npy import read_into
from karhunen._files.reading.input_file import TOO_LARGE_REMEDY, InputFile, check_width
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing import layout
from karhunen._files.reading.parsing.assembly import apply_options
from karhunen._files.reading.parsing.written import Original, Written
from karhunen._files.reading.wording import LeftOutNote, cell_place, columns_named
from karhunen._messages import Option, listing, quoted
from karhunen._sources.arrays import Array, DType, result_type
from karhunen._sources.integers import needs_long_doubles
from karhunen._sources.memory import reserve
from karhunen._tables.vectors import rows_of_lists, vector_names
from karhunen.errors import FileError, KarhunenError, ParameterError

_SAMPLED_LISTS = 256
_SHORTEST_EMBEDDING = 8
_ParquetFile = Any
_PAGE_BYTES = 2**20
"""The usual size of a page, and of a column's dictionary."""
DECODER_BYTES = 2**26
"""How much Arrow may hold in pages and dictionaries before columns are read in turn."""


@contextmanager
def _open_parquet(source: InputFile) -> Iterator[_ParquetFile]:
    import pyarrow.parquet as pq  # Not at the top, as most files are text.

    with source.open():
        pass  # A file that cannot be opened is reported as any other would be.
    content = source.content
    try:
        raw = pa.OSFile(str(content)) if isinstance(content, Path) else pa.BufferReader(content)
        # Without a buffer size, Arrow reads a whole row group at once.
        with raw, pq.ParquetFile(raw, buffer_size=2**16, pre_buffer=False) as file:
            _index_columns(file.schema_arrow)  # So that damaged metadata is reported here.
            yield file
    except (KarhunenError, MemoryError):
        raise
    except (pa.ArrowException, OSError, UnicodeError, json.JSONDecodeError) as error:
        detail = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
        raise source.damaged(f"is truncated, damaged or not Parquet ({detail})") from None


def _is_whole_decimal(kind: pa.DataType) -> bool:
    """Databases export their integers so."""
    return bool(pa.types.is_decimal(kind) and kind.scale == 0)


def _number_type(kind: pa.DataType) -> DType | None:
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
    return any(is_list(kind) for is_list in lists) and _number_type(kind.value_type) is not None


def _index_columns(schema: pa.Schema) -> list[str]:
    """Return the columns that hold the index of the pandas frame that was saved."""
    named = (schema.pandas_metadata or {}).get("index_columns", [])
    return [each for each in named if isinstance(each, str) and each in schema.names]


def _range_index(file: _ParquetFile) -> pd.RangeIndex | None:
    """Return row labels such as years, of which pandas saves only the ends and the step."""
    for each in (file.schema_arrow.pandas_metadata or {}).get("index_columns", []):
        if isinstance(each, dict) and each.get("kind") == "range":
            name = each.get("name")
            index = pd.RangeIndex(each["start"], each["stop"], each["step"], name=str(name))
            # Without a name, it is most often what is left of a slice of numbered rows.
            is_meant = name is not None and index.name not in file.schema_arrow.names
            return index if is_meant and len(index) == file.metadata.num_rows else None
    return None


def _as_integers(column: Any) -> Any:
    with suppress(pa.ArrowInvalid):  # Too long.
        return pc.cast(column, pa.int64()) if _is_whole_decimal(column.type) else column
    return column


def _as_numbers(column: Any) -> Array:
    """Return an Arrow column as NumPy's, with NaN for null."""
    if pa.types.is_decimal((column := _as_integers(column)).type):
        # The direct cast can be a unit in the last place off.
        column = pc.cast(column, pa.string())
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        column = pc.cast(column, pa.float64())
    values: Array = column.to_numpy(zero_copy_only=False)
    return values


def _lengths(file: _ParquetFile, name: str) -> list[int]:
    """Return the distinct lengths among the first lists of a column."""
    for batch in file.iter_batches(_SAMPLED_LISTS, columns=[name], use_threads=False):
        if lengths := pc.unique(pc.list_value_length(batch.column(0))).drop_null().to_pylist():
            return list(lengths)
    return [0]


def _choose_vectors(file: _ParquetFile, options: ReadOptions, notes: list[str]) -> dict[str, int]:
    """Return the list columns that hold measurements, with their lengths.

    Beside an embedding, lists of whole numbers or of any length are tokens, and describe the rows.
    """
    fields = [f for f in file.schema_arrow if is_vector(f.type) and not options.is_text(f.name)]
    known = options.known.vector if options.vector is None else None
    if known and known in (f.name for f in fields):
        return {known: _lengths(file, known)[0]}
    if options.vector is not None:
        if options.vector not in (names := [f.name for f in fields]):
            there = f"Those there are {listing(names)}" if names else "It has none"
            raise FileError(f"The file has no list column {quoted(options.vector)}. {there}.")
        return {options.vector: _lengths(file, options.vector)[0]}
    lengths = {f.name: _lengths(file, f.name) for f in fields}
    even = [f for f in fields if len(lengths[f.name]) == 1]
    fractions = [f for f in fields if not pa.types.is_integer(f.type.value_type)]
    # An embedding with one short list must be refused, and not passed over for its tokens.
    best = [f for f in fractions if f in even] or fractions or even
    best = best or fields * (not any(_number_type(f.type) for f in file.schema_arrow))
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


def _as_matrix(column: Any, length: int, file: str, name: str, start: int) -> Array:
    """Return a column of lists as rows. A null list is a row of missing cells."""
    lengths = np.asarray(pc.fill_null(pc.list_value_length(column), length))
    if len(odd := np.flatnonzero(lengths != length)):
        raise FileError(
            f"{cell_place(file, start + odd[0] + 1, name)}: the list has {lengths[odd[0]]:,} "
            f"numbers, and the first has {length:,}. Make them the same length, or leave the "
            f"column out with {Option('text', name)}."
        )
    return rows_of_lists(column, _as_numbers(pc.list_flatten(column)), length)


def read_parquet(
    source: InputFile, options: ReadOptions, notes: list[str], written: Written
) -> pd.DataFrame:
    """Read a whole Parquet file, with pandas' index first and each list spread over columns."""
    with _open_parquet(source) as file:
        check_width(source.name, file.metadata.num_columns)
        groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
        stored = sum(group.total_byte_size for group in groups)
        size = max(stored, 8 * file.metadata.num_rows * file.metadata.num_columns)
        reserve(2 * size, f"Reading {source.name}", TOO_LARGE_REMEDY)
        vectors = _choose_vectors(file, options, notes)
        table = file.read()
        index = _index_columns(file.schema_arrow)
        if written is not None:
            rows = np.setdiff1d(np.arange(len(table)) + 1, options.drop_rows)
            written.append(Original(rows=rows, arrow=table))
        if (counter := _range_index(file)) is not None:
            table = table.append_column(counter.name, pa.array(counter.to_numpy()))
            index = [counter.name]
    names: list[str] = []
    columns: list[Any] = []
    nested = []
    pairs = zip(table.column_names, table.columns, strict=True)
    for name, column in sorted(pairs, key=lambda pair: pair[0] not in index):
        if is_vector(column.type):
            if name in vectors:
                check_width(source.name, len(names) + vectors[name])
                names += vector_names(name, vectors[name])
                columns += list(_as_matrix(column, vectors[name], source.name, name, 0).T)
            continue
        if pa.types.is_nested(column.type):
            nested.append(name)
            continue
        if name in index:
            if name.startswith("__"):
                name = layout.unused_name(layout.ROW_NAMES, set(table.column_names))
            if _number_type(column.type) and not options.is_numeric(name):
                column = pc.cast(column, pa.string())
        names.append(name)
        columns.append(_typed_column(column))
    if nested:
        named = columns_named(nested)
        notes.append(LeftOutNote(f"Left out {named}, whose cells are not single values."))
    names = layout.unique_names(names, source.name, options, notes)
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)))
    lists = [field.name for field in table.schema if is_vector(field.type)]
    return apply_options(frame, source.name, options.without(lists))


def _typed_column(column: Any) -> Any:
    if _is_whole_decimal((column := _as_integers(column)).type):
        column = pc.cast(column, pa.string())  # Only identifiers have so many digits.
    if _number_type(column.type) is None:
        return column.to_pandas(date_as_object=False)
    values = _as_numbers(column)
    if pa.types.is_integer(column.type) and column.null_count and (abs(values) >= 2**53).any():
        return pd.array(column.to_pylist())  # NaN would make floats of them, and round them.
    return values


# Parquet in blocks, however large its row groups are.


@dataclass(frozen=True)
class _Reader:
    source: InputFile
    lengths: dict[str, int]
    """How many numbers each column that is read holds in a row."""
    dtype: DType

    def _matrix(self, batch: pa.RecordBatch, start: int) -> Array:
        parts = [
            _as_matrix(column, self.lengths[name], self.source.name, name, start)
            if is_vector(column.type)
            else _as_numbers(column)[:, None]
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
        ]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([x.T for x in parts], dtype=self.dtype).T

    def _batches(
        self, file: _ParquetFile, group: int, names: list[str], start: int
    ) -> Iterator[Array]:
        width = sum(self.lengths[name] for name in names)
        step = scanned_file.rows_per_block(4 * width, self.dtype)
        for batch in file.iter_batches(step, [group], names, use_threads=False):
            yield self._matrix(batch.select(names), start)
            start += len(batch)

    def _through_disk(self, file: _ParquetFile, group: int, start: int) -> Iterator[Array]:
        """Decode a few columns at a time into a temporary file, and read that by rows."""
        names, n_rows = list(self.lengths), file.metadata.row_group(group).num_rows
        bands = [names[j : j + 16] for j in range(0, len(names), 16)]
        widths = [sum(self.lengths[name] for name in band) for band in bands]
        with tempfile.TemporaryFile() as spill:
            for band in bands:
                for values in self._batches(file, group, band, start):
                    _write(spill, np.ascontiguousarray(values, self.dtype), self.source.name)
            step = scanned_file.rows_per_block(4 * sum(widths), self.dtype)
            for row in range(0, n_rows, step):
                parts, offset = [], 0
                for width in widths:
                    parts.append(np.empty((min(step, n_rows - row), width), self.dtype))
                    spill.seek((offset + row * width) * self.dtype.itemsize)
                    if not read_into(cast(BinaryIO, spill), parts[-1]):
                        raise self.source.damaged("has fewer rows than it declares")
                    offset += n_rows * width
                yield np.hstack(parts)

    def _parts(self) -> Iterator[Array]:
        with _open_parquet(self.source) as file:
            start = 0
            for group in range(file.metadata.num_row_groups):
                about = file.metadata.row_group(group)
                # Arrow holds a page and a dictionary for every column that it is reading.
                share = min(about.total_byte_size / about.num_columns, 2 * _PAGE_BYTES)
                if 2 * share * len(self.lengths) > DECODER_BYTES:
                    yield from self._through_disk(file, group, start)
                else:
                    yield from self._batches(file, group, list(self.lengths), start)
                start += about.num_rows

    def read(self) -> Iterator[Array]:
        return scanned_file.regroup_rows(self._parts(), sum(self.lengths.values()), self.dtype)


def _write(spill: Any, values: Array, name: str) -> None:
    try:
        spill.write(values.data)
        spill.flush()
    except OSError as error:
        raise FileError(
            f"A row group of {name} is too large for memory, and cannot be put in "
            f"{tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder with room."
        ) from None


def _has_long_integers(file: _ParquetFile, dtypes: dict[str, DType]) -> bool:
    names = [name for name, dtype in dtypes.items() if dtype.kind in "iu" and dtype.itemsize == 8]
    first = next(file.iter_batches(64, columns=names, use_threads=False)).columns if names else []
    cells = (pc.list_flatten(each) if is_vector(each.type) else each for each in first)
    return needs_long_doubles(_as_numbers(each.drop_null()) for each in cells)


def _measurements(
    schema: pa.Schema, vectors: Collection[str], name: str, options: ReadOptions
) -> dict[str, DType]:
    """Return the type of each column to scan. Beside embeddings, other numbers are labels."""
    index = _index_columns(schema)
    chosen = {}
    for field in schema:
        dtype = _number_type(field.type.value_type if field.name in vectors else field.type)
        is_needed = dtype is not None and options.kind_of(field.name) == "measured"
        if is_needed or options.is_numeric(field.name):
            if dtype is None and not pa.types.is_boolean(field.type):
                raise ParameterError(
                    f"{Option('numeric').label} names {quoted(field.name)}, which {name} stores as "
                    f"{field.type}. Save the column as numbers."
                )
            chosen[field.name] = np.dtype(np.float32) if dtype is None else dtype
        elif dtype is not None and (field.name in vectors or not vectors):
            is_label = options.is_text(field.name) or field.name in index
            if not (is_label or scanned_file.is_key(field.name, dtype, options)):
                chosen[field.name] = dtype
    return chosen


def parquet_shard(
    source: InputFile, options: ReadOptions, first: scanned_file.Shard | None, notes: list[str]
) -> scanned_file.Shard | None:
    """Open a Parquet file for a scan, or return None if it has no rows."""
    scanned_file.refuse_dropped_rows(source, options)
    with _open_parquet(source) as file:
        schema, n_rows = file.schema_arrow, file.metadata.num_rows
        if not n_rows:
            return None
        layout.check_named_columns(schema.names, source.name, options)
        commonest, count = Counter(schema.names).most_common(1)[0]
        if count > 1:
            raise FileError(
                f"{source.name} has {count} columns called {quoted(commonest)}. Rename them."
            )
        vectors = _choose_vectors(file, options, notes)
        dtypes = _measurements(schema, vectors, source.name, options)
        is_long = _has_long_integers(file, dtypes)
        counter = _range_index(file)
    names = []
    for name in dtypes:
        names += vector_names(name, vectors[name]) if name in vectors else [name]
    stored = [name for name in schema.names if name not in dtypes]
    row_names = layout.unused_name(layout.ROW_NAMES, set(schema.names))
    labels = [row_names if name == "__index_level_0__" else name for name in stored]
    labels += [] if counter is None else [counter.name]
    scanned_file.note_left_out(source.name, labels, len(names), notes)
    dtype = np.dtype("g") if is_long else result_type(np.result_type(*set(dtypes.values())))

    def read_labels() -> Iterator[pa.Table]:
        with _open_parquet(source) as file:
            start = 0
            for group in range(file.metadata.num_row_groups):
                for batch in file.iter_batches(4096, [group], stored, use_threads=False):
                    rows = slice(start, start := start + len(batch))
                    counted = [] if counter is None else [counter[rows].to_numpy()]
                    yield pa.table([*batch.select(stored).columns, *counted], names=labels)

    reader = _Reader(source, {name: vectors.get(name, 1) for name in dtypes}, dtype)
    return scanned_file.Shard(
        source.name, reader.read, len(names), dtype, n_rows, names, labels, read_labels
    )
