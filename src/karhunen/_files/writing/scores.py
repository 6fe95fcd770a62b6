"""Scores written a block at a time, so that memory does not grow with the rows."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from karhunen._files.atomic import atomic, checked_suffix
from karhunen._files.writing.text import inert
from karhunen._sources.arrays import Array
from karhunen._tables.names import component_names
from karhunen.errors import FileError

SCORE_SUFFIXES = (".npy", ".parquet", ".csv")


def write_scores(
    blocks: Iterable[Array], n_rows: int, labels: Iterable[pa.Table] | None, path: Path
) -> None:
    """In Parquet and CSV, the columns of `labels` come before the scores."""
    suffix, counted = checked_suffix(path, SCORE_SUFFIXES), _counted(blocks, n_rows)
    first = next(counted)
    blocks = chain([first], counted)
    with atomic(path) as temporary, temporary.open("wb") as file:
        if suffix == ".npy":
            header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(first))
            np.lib.format.write_array_header_1_0(file, header | {"shape": (n_rows, first.shape[1])})
            for block in blocks:
                file.write(np.ascontiguousarray(block).data)
            return
        if first.dtype.kind == "c":
            raise FileError(f"{path} cannot hold complex scores. Write them as .npy.")
        tables = _tables(blocks, labels)
        tables = map(_inert_table, tables) if suffix == ".csv" else tables
        head = next(tables)
        if suffix == ".csv":
            writer = csv.CSVWriter(file, head.schema)
        else:  # Scores do not compress, and statistics for each row group would pile up in memory.
            plain = {"use_dictionary": False, "compression": "none", "write_statistics": False}
            writer = parquet.ParquetWriter(file, head.schema, **plain)
        with writer:
            for table in chain([head], tables):
                writer.write_table(table)


def _counted(blocks: Iterable[Array], n_rows: int) -> Iterator[Array]:
    seen = 0
    for block in blocks:
        seen += len(block)
        yield block
    if seen != n_rows:
        raise FileError(
            f"The input had {n_rows:,} rows and now has {seen:,}. Is it still being written?"
        )


def _tables(blocks: Iterable[Array], labels: Iterable[pa.Table] | None) -> Iterator[pa.Table]:
    pending = iter(labels or ())
    ahead = next(pending, None)
    for block in blocks:
        names, columns = component_names(block.shape[1]), list(np.ascontiguousarray(block.T))
        if ahead is not None:
            while len(ahead) < len(block):
                ahead = pa.concat_tables([ahead, next(pending)])
            taken = [f"{name}_input" if name in names else name for name in ahead.column_names]
            names, columns = taken + names, ahead.slice(0, len(block)).columns + columns
            ahead = ahead.slice(len(block))
        yield pa.table(columns, names)


def _inert_table(table: pa.Table) -> pa.Table:
    def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        if pa.types.is_primitive(column.type):
            return column
        return pa.array(
            [x if x is None else inert(str(x)) for x in column.to_pylist()], pa.string()
        )

    return pa.table(
        [as_text(column) for column in table.columns], [inert(name) for name in table.column_names]
    )
