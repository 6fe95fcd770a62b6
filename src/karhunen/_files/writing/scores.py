"""Scores written a block at a time, so that memory does not grow with the rows."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from karhunen._files.atomic import atomic, check_suffix
from karhunen._files.writing.h5ad import Annotations, write_h5ad
from karhunen._files.writing.safe_csv import escape_formula
from karhunen._sources.arrays import Array
from karhunen._tables.names import component_names
from karhunen.errors import FileError

BARE_SUFFIXES = (".npy", ".safetensors")
SCORE_SUFFIXES = (*BARE_SUFFIXES, ".parquet", ".csv", ".h5ad")


def write_scores(
    blocks: Iterable[Array],
    n_rows: int,
    labels: Iterable[pa.Table] | None,
    path: Path,
    vector: str | None = None,
    about: Annotations | None = None,
) -> None:
    """Write blocks of scores to one file; in Parquet and CSV, after the columns of `labels`.

    `vector` names a safetensors file's matrix, or the one list column of a Parquet file's scores.
    `about` is for an .h5ad.
    """
    suffix = check_suffix(path, SCORE_SUFFIXES)
    counted = _check_row_count(blocks, n_rows)
    first = next(counted)
    blocks, shape = chain([first], counted), (n_rows, first.shape[1])
    if suffix == ".h5ad":
        with atomic(path) as temporary:
            write_h5ad(temporary, blocks, shape, labels, about or Annotations(()))
        return
    with atomic(path) as temporary, temporary.open("wb") as file:
        if suffix == ".npy":
            header = np.lib.format.header_data_from_array_1_0(np.ascontiguousarray(first))
            np.lib.format.write_array_header_1_0(file, header | {"shape": shape})
        elif suffix == ".safetensors" and first.dtype.kind == "f":
            file.write(_tensor_header(vector or "scores", shape, first.itemsize))
        if file.tell():
            for block in blocks:
                file.write(np.ascontiguousarray(block).data)
            return
        if first.dtype.kind == "c":
            raise FileError(f"{path} cannot hold complex scores. Write them as .npy.")
        if suffix == ".csv" and first.dtype == np.float16:  # Arrow writes no text of these.
            blocks = (np.asarray(block, np.float32) for block in blocks)
        tables = _tables(blocks, labels, vector if suffix == ".parquet" else None)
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


def _tensor_header(name: str, shape: tuple[int, int], itemsize: int) -> bytes:
    """Return the header of safetensors, whose library writes only whole arrays.

    It is a length, and JSON padded to eight bytes.
    """
    offsets = [0, shape[0] * shape[1] * itemsize]
    entry = {"dtype": f"F{8 * itemsize}", "shape": shape, "data_offsets": offsets}
    text = json.dumps({name: entry})
    text += " " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text.encode()


def _check_row_count(blocks: Iterable[Array], n_rows: int) -> Iterator[Array]:
    seen = 0
    for block in blocks:
        seen += len(block)
        yield block
    if seen != n_rows:
        raise FileError(
            f"The input had {n_rows:,} rows and now has {seen:,}. Is it still being written?"
        )


def _tables(
    blocks: Iterable[Array], labels: Iterable[pa.Table] | None, vector: str | None
) -> Iterator[pa.Table]:
    pending = iter(labels or ())
    ahead = next(pending, None)
    for block in blocks:
        if vector is None:
            names, columns = component_names(block.shape[1]), list(np.ascontiguousarray(block.T))
        else:
            lists = pa.FixedSizeListArray.from_arrays(pa.array(block.ravel()), block.shape[1])
            names, columns = [vector], [lists]
        if ahead is not None:
            while len(ahead) < len(block):
                ahead = pa.concat_tables([ahead, next(pending)])
            taken = [f"{name}_input" if name in names else name for name in ahead.column_names]
            names, columns = taken + names, ahead.slice(0, len(block)).columns + columns
            ahead = ahead.slice(len(block))
        yield pa.table(columns, names)


def _inert_table(table: pa.Table) -> pa.Table:
    columns = table.columns
    for j, column in enumerate(columns):
        if not pa.types.is_primitive(column.type):
            cells = [x if x is None else escape_formula(str(x)) for x in column.to_pylist()]
            columns[j] = pa.array(cells, pa.string())
    return pa.table(columns, [escape_formula(name) for name in table.column_names])
