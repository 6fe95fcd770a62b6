"""Parquet, whole or in blocks: typed columns, some of which may be lists of numbers."""

import json
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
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
from karhunen._sources.arrays import Array, DType
from karhunen._sources.memory import reserve
from karhunen._sources.stream import regroup_rows, rows_per_block
from karhunen._tables.arrow_columns import (
    SAMPLED_LISTS,
    as_matrix,
    block_type,
    first_lengths,
    index_columns,
    is_vector,
    number_type,
    side_by_side,
    typed_column,
    usual_vectors,
)
from karhunen._tables.vectors import vector_names
from karhunen.errors import FileError, KarhunenError, ParameterError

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
            index_columns(file.schema_arrow)  # So that damaged metadata is reported here.
            yield file
    except (KarhunenError, MemoryError):
        raise
    except (pa.ArrowException, OSError, UnicodeError, json.JSONDecodeError) as error:
        detail = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
        raise source.damaged(f"is truncated, damaged or not Parquet ({detail})") from None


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


def _lengths(file: _ParquetFile, name: str) -> list[int]:
    """Return the distinct lengths among the first lists of a column."""
    batches = file.iter_batches(SAMPLED_LISTS, columns=[name], use_threads=False)
    return first_lengths(batch.column(0) for batch in batches)


def _choose_vectors(file: _ParquetFile, options: ReadOptions, notes: list[str]) -> dict[str, int]:
    """Return the list columns that hold measurements, with their lengths."""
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
    best = usual_vectors(file.schema_arrow, lengths)
    chosen = [f.name for f in fields if f.name in best or options.is_numeric(f.name)]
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


def _uneven_error(file: str, start: int, name: str, row: int, problem: str) -> FileError:
    return FileError(
        f"{cell_place(file, start + row + 1, name)}: {problem}. Make them the same length, or "
        f"leave the column out with {Option('text', name)}."
    )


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
        index = index_columns(file.schema_arrow)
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
                uneven = partial(_uneven_error, source.name, 0, name)
                columns += list(as_matrix(column, vectors[name], uneven).T)
            continue
        if pa.types.is_nested(column.type):
            nested.append(name)
            continue
        if name in index:
            if name.startswith("__"):
                name = layout.unused_name(layout.ROW_NAMES, set(table.column_names))
            if number_type(column.type) and not options.is_numeric(name):
                column = pc.cast(column, pa.string())
        names.append(name)
        columns.append(typed_column(column))
    if nested:
        named = columns_named(nested)
        notes.append(LeftOutNote(f"Left out {named}, whose cells are not single values."))
    names = layout.unique_names(names, source.name, options, notes)
    frame = pd.DataFrame(dict(zip(names, columns, strict=True)))
    lists = [field.name for field in table.schema if is_vector(field.type)]
    return apply_options(frame, source.name, options.without(lists))


# Parquet in blocks, however large its row groups are.


@dataclass(frozen=True)
class _Reader:
    source: InputFile
    lengths: dict[str, int]
    """How many numbers each column that is read holds in a row."""
    dtype: DType

    def _batches(
        self, file: _ParquetFile, group: int, names: list[str], start: int
    ) -> Iterator[Array]:
        width = sum(self.lengths[name] for name in names)
        step = rows_per_block(4 * width, self.dtype)
        for batch in file.iter_batches(step, [group], names, use_threads=False):
            uneven = partial(_uneven_error, self.source.name, start)
            yield side_by_side(batch.select(names), self.lengths, self.dtype, uneven)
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
            step = rows_per_block(4 * sum(widths), self.dtype)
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
        return regroup_rows(self._parts(), sum(self.lengths.values()), self.dtype)


def _write(spill: Any, values: Array, name: str) -> None:
    try:
        spill.write(values.data)
        spill.flush()
    except OSError as error:
        raise FileError(
            f"A row group of {name} is too large for memory, and cannot be put in "
            f"{tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder with room."
        ) from None


def _first_rows(file: _ParquetFile, names: list[str]) -> pa.RecordBatch:
    return next(file.iter_batches(64, columns=names, use_threads=False))


def _measurements(
    schema: pa.Schema, vectors: Collection[str], name: str, options: ReadOptions
) -> dict[str, DType]:
    """Return the type of each column to scan. Beside embeddings, other numbers are labels."""
    index = index_columns(schema)
    chosen = {}
    for field in schema:
        dtype = number_type(field.type.value_type if field.name in vectors else field.type)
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
        dtype = block_type(dtypes, partial(_first_rows, file)) if dtypes else np.dtype(float)
        counter = _range_index(file)
    names = []
    for name in dtypes:
        names += vector_names(name, vectors[name]) if name in vectors else [name]
    stored = [name for name in schema.names if name not in dtypes]
    row_names = layout.unused_name(layout.ROW_NAMES, set(schema.names))
    labels = [row_names if name == "__index_level_0__" else name for name in stored]
    labels += [] if counter is None else [counter.name]
    scanned_file.note_left_out(source.name, labels, len(names), notes)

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
