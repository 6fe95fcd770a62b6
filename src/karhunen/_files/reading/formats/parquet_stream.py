"""Parquet in blocks, however large its row groups are."""

import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._files.reading.formats import parquet
from karhunen._files.reading.formats.npy import fill
from karhunen._files.reading.formats.parquet import ParquetFile
from karhunen._files.reading.inputs import Input
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.layout import ROW_NAMES, check_named_columns, unused
from karhunen._files.reading.streaming import (
    Shard,
    is_key,
    note_left_out,
    refuse_dropped_rows,
    regrouped,
    rows_per_block,
)
from karhunen._option import Option
from karhunen._sources.arrays import Array, DType, result_type
from karhunen._sources.integers import long_type, loses_bits
from karhunen._tables.vectors import vector_names
from karhunen._text import quoted
from karhunen.errors import FileError, ParameterError

_PAGE_BYTES = 2**20
"""The usual size of a page, and of a column's dictionary."""
DECODER_BYTES = 2**26
"""How much Arrow may hold in pages and dictionaries before columns are read in turn."""


@dataclass(frozen=True)
class _Reader:
    source: Input
    lengths: dict[str, int]
    """How many numbers each column that is read holds in a row."""
    dtype: DType

    def _matrix(self, batch: pa.RecordBatch, start: int) -> Array:
        parts = [
            parquet.as_matrix(column, self.lengths[name], self.source.name, name, start)
            if parquet.is_vector(column.type)
            else parquet.as_numbers(column)[:, None]
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
        ]
        return (
            parts[0]
            if len(parts) == 1
            else np.concatenate([x.T for x in parts], dtype=self.dtype).T
        )

    def _batches(
        self, file: ParquetFile, group: int, names: list[str], start: int
    ) -> Iterator[Array]:
        step = rows_per_block(4 * sum(self.lengths[name] for name in names), self.dtype)
        for batch in file.iter_batches(step, [group], names, use_threads=False):
            yield self._matrix(batch.select(names), start)
            start += len(batch)

    def _through_disk(self, file: ParquetFile, group: int, start: int) -> Iterator[Array]:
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
                    if not fill(cast(BinaryIO, spill), parts[-1]):
                        raise self.source.damaged("has fewer rows than it declares")
                    offset += n_rows * width
                yield np.hstack(parts)

    def _parts(self) -> Iterator[Array]:
        with parquet.open_parquet(self.source) as file:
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
        return regrouped(self._parts(), sum(self.lengths.values()), self.dtype)


def _write(spill: Any, values: Array, name: str) -> None:
    try:
        spill.write(values.data)
        spill.flush()
    except OSError as error:
        raise FileError(
            f"A row group of {name} is too large for memory, and cannot be put in "
            f"{tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder with room."
        ) from None


def _has_long_integers(file: ParquetFile, dtypes: dict[str, DType]) -> bool:
    names = [name for name, dtype in dtypes.items() if dtype.kind in "iu" and dtype.itemsize == 8]
    first = next(file.iter_batches(64, columns=names, use_threads=False)).columns if names else []
    cells = (pc.list_flatten(each) if parquet.is_vector(each.type) else each for each in first)
    return any(loses_bits(parquet.as_numbers(each.drop_null())) for each in cells)


def _measurements(
    schema: pa.Schema, vectors: Collection[str], name: str, options: ReadOptions
) -> dict[str, DType]:
    """Return the columns to read. Beside embeddings, other numbers describe the rows."""
    index = parquet.index_columns(schema)
    chosen = {}
    for field in schema:
        dtype = parquet.number_type(field.type.value_type if field.name in vectors else field.type)
        is_needed = dtype is not None and options.kind_of(field.name) == "measured"
        if is_needed or options.is_numeric(field.name):
            if dtype is None and not pa.types.is_boolean(field.type):
                raise ParameterError(
                    f"{Option('numeric').label} names {quoted(field.name)}, which {name} stores as "
                    f"{field.type}. Save the column as numbers."
                )
            chosen[field.name] = np.dtype(np.float32) if dtype is None else dtype
        elif dtype is not None and (field.name in vectors or not vectors):
            is_label = (
                options.is_text(field.name)
                or field.name in index
                or is_key(field.name, dtype, options)
            )
            if not is_label:
                chosen[field.name] = dtype
    return chosen


def parquet_shard(
    source: Input, options: ReadOptions, first: Shard | None, notes: list[str]
) -> Shard | None:
    """Return None for a file without rows."""
    refuse_dropped_rows(source, options)
    with parquet.open_parquet(source) as file:
        schema, n_rows = file.schema_arrow, file.metadata.num_rows
        if not n_rows:
            return None
        check_named_columns(schema.names, source.name, options)
        commonest, count = Counter(schema.names).most_common(1)[0]
        if count > 1:
            raise FileError(
                f"{source.name} has {count} columns called {quoted(commonest)}. Rename them."
            )
        vectors = parquet.chosen_vectors(file, options, notes)
        dtypes = _measurements(schema, vectors, source.name, options)
        is_long, counter = _has_long_integers(file, dtypes), parquet.range_index(file)
    names = [
        each
        for name in dtypes
        for each in (vector_names(name, vectors[name]) if name in vectors else [name])
    ]
    stored = [name for name in schema.names if name not in dtypes]
    labels = [
        unused(ROW_NAMES, set(schema.names)) if n == "__index_level_0__" else n for n in stored
    ]
    labels += [] if counter is None else [counter.name]
    note_left_out(source.name, labels, len(names), notes)
    dtype = long_type() if is_long else result_type(np.result_type(*set(dtypes.values())))

    def read_labels() -> Iterator[pa.Table]:
        with parquet.open_parquet(source) as file:
            start = 0
            for group in range(file.metadata.num_row_groups):
                for batch in file.iter_batches(4096, [group], stored, use_threads=False):
                    rows = slice(start, start := start + len(batch))
                    counted = [] if counter is None else [counter[rows].to_numpy()]
                    yield pa.table([*batch.select(stored).columns, *counted], names=labels)

    reader = _Reader(source, {name: vectors.get(name, 1) for name in dtypes}, dtype)
    return Shard(source.name, reader.read, len(names), dtype, n_rows, names, labels, read_labels)
