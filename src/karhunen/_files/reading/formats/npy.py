"""NumPy's .npy: in blocks by plain reads, or mapped whole."""

import io
import math
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, BinaryIO

import numpy as np
import pandas as pd
from numpy.lib import format as npy_format

from karhunen._files.reading.input_file import TOO_LARGE_REMEDY, InputFile, check_width
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.assembly import apply_options
from karhunen._files.reading.parsing.written import Written
from karhunen._files.reading.scanned_file import Shard, refuse_dropped_rows
from karhunen._files.reading.wording import default_names
from karhunen._messages import Option
from karhunen._sources.arrays import Array, DType
from karhunen._sources.memory import mapped_array, reserve
from karhunen._sources.stream import rows_per_block
from karhunen.errors import FileError, ParameterError


def read_into(stream: BinaryIO, out: Array) -> bool:
    """Read into a contiguous array, and return whether there were bytes enough."""
    view = out.reshape(-1).view(np.uint8)
    return bool(stream.readinto(view) == len(view))  # type: ignore[attr-defined]


@dataclass(frozen=True)
class _NpyFile:
    source: InputFile
    n_rows: int
    n_columns: int
    dtype: DType
    by_column: bool
    offset: int

    def read(self, step: int, rows: range | None = None) -> Iterator[Array]:
        """Yield all or some rows, `step` at a time, in this machine's byte order."""
        rows = range(self.n_rows) if rows is None else rows
        with self.source.open() as stream:
            stream.seek(self.offset + rows.start * self.n_columns * self.dtype.itemsize)
            for start in rows[::step]:
                shape = min(step, rows.stop - start), self.n_columns
                values = np.empty(shape, self.dtype, order="F" if self.by_column else "C")
                whole = True
                if not self.by_column or len(values) == self.n_rows:
                    whole = read_into(stream, values.T if self.by_column else values)
                else:
                    for j, column in enumerate(values.T):
                        stream.seek(self.offset + (j * self.n_rows + start) * self.dtype.itemsize)
                        whole &= read_into(stream, column)
                if not whole:
                    end = start + len(values)
                    raise self.source.damaged(f"is truncated: it ends before row {end:,}")
                yield values.astype(self.dtype.newbyteorder("="), copy=False)

    def mapped(self) -> Array | None:
        with self.source.open() as stream:
            if not (isinstance(stream, io.BufferedReader) and self.dtype.isnative):
                return None
            shape = self.n_rows, self.n_columns
            return mapped_array(stream, self.offset, shape, self.dtype, self.by_column)


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, DType]:
    """Return the shape, whether the array is stored by column, and its type."""
    old = npy_format.read_magic(stream) == (1, 0)
    return (npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0)(stream)


def _open_npy(source: InputFile) -> _NpyFile:
    """Read the header, and check that the data it promises is there."""
    with source.open() as stream:
        try:
            shape, by_column, dtype = read_header(stream)
        except (ValueError, SyntaxError, tokenize.TokenError):
            raise source.damaged("is truncated, damaged or not a .npy file") from None
        offset = stream.tell()
        compressed = not isinstance(stream, io.BufferedReader | io.BytesIO)
        size = None if compressed else stream.seek(0, io.SEEK_END) - offset
    if dtype.kind not in "biufc" and not (dtype.names and not dtype.hasobject and len(shape) == 1):
        raise FileError(
            f"{source.name} holds {'Python objects' if dtype.hasobject else dtype}, and not "
            "numbers. Save an array of numbers, or save the table as CSV or Parquet."
        )
    if len(shape) not in (1, 2) or 0 in shape[1:] or min(shape) < 0:
        raise FileError(
            f"{source.name} holds an array of shape {shape}, and a table has rows and columns. "
            "Reshape it so that each row is an observation."
        )
    if compressed and by_column:
        raise FileError(f"{source.name} is compressed and stored by column. Decompress it first.")
    needed = math.prod(shape) * dtype.itemsize
    if size is not None and size < needed:
        raise source.damaged(
            f"is truncated: its {' x '.join(f'{n:,}' for n in shape)} values need {needed:,} "
            f"bytes, and it has {size:,}"
        )
    if size is not None and size > needed:
        raise FileError(
            f"{source.name} has {size - needed:,} bytes after its {shape[0]:,} rows, as when "
            "several arrays are saved to one file. Save each to a file of its own."
        )
    return _NpyFile(source, shape[0], math.prod(shape[1:]), dtype, by_column, offset)


def read_npy(
    source: InputFile, options: ReadOptions, notes: list[str], written: Written
) -> pd.DataFrame:
    """Read a whole .npy file: a matrix of numbers, or records whose fields are the columns."""
    file = _open_npy(source)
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
        for name, column in columns.items():
            if column.dtype.kind == "S":
                columns[name] = np.char.decode(column, "utf-8", "replace")
        return apply_options(pd.DataFrame(columns), source.name, options)
    if values.dtype in (np.float16, np.bool_):
        values = values.astype(np.float32)
    frame = pd.DataFrame(values, columns=default_names(file.n_columns), copy=False)
    return apply_options(frame, source.name, options)


def npy_shard(
    source: InputFile, options: ReadOptions, first: Shard | None, notes: list[str]
) -> Shard:
    refuse_dropped_rows(source, options)
    file = _open_npy(source)
    if file.dtype.names:
        raise FileError(
            f"{source.name} holds records with named fields. Save a plain array of numbers, or "
            "read it whole with `karhunen.read_table`."
        )
    if options.text or options.numeric:
        raise ParameterError(
            f"{source.name} has no column names, so leave out {Option('text')} and "
            f"{Option('numeric')}."
        )
    # Small integers become float64 later, and it is that block which must be of the usual size.
    widest = np.promote_types(file.dtype, "f8" if file.dtype.kind in "biu" else "f4")
    n, p = file.n_rows, file.n_columns
    read = partial(file.read, rows_per_block(p, widest))
    return Shard(source.name, read, p, file.dtype, n, read_rows=read, mapped=file.mapped)
