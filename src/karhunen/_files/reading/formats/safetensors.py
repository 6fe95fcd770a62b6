"""One matrix of a safetensors file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from karhunen._files.reading.input_file import TOO_LARGE_REMEDY, InputFile, check_width
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.assembly import apply_options
from karhunen._files.reading.parsing.written import Written
from karhunen._files.reading.scanned_file import Shard, refuse_dropped_rows
from karhunen._files.reading.wording import default_names
from karhunen._messages import Option, listing, quoted
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.extras import require
from karhunen._sources.memory import reserve
from karhunen._sources.stream import rows_per_block
from karhunen.errors import FileError


@contextmanager
def _open(source: InputFile) -> Iterator[Any]:
    library = require("safetensors", "safetensors")
    require("ml_dtypes", "safetensors")  # It teaches NumPy bfloat16.
    if not isinstance(source.content, Path):
        raise FileError("Safetensors cannot be read from a pipe. Name the file.")
    try:
        with library.safe_open(source.content, "np") as file:
            yield file
    except (library.SafetensorError, OSError) as error:
        raise source.damaged(f"is truncated, damaged or not safetensors ({error})") from None


def _read(
    source: InputFile, name: str, step: int, n: int, rows: range | None = None
) -> Iterator[Array]:
    rows = range(n) if rows is None else rows
    for start in rows[::step]:
        with _open(source) as file:  # Afresh, so that its mapped pages are let go.
            values = file.get_slice(name)[start : min(start + step, rows.stop)]
        yield values.astype(np.float32) if values.dtype.kind == "V" else values


def safetensors_shard(
    source: InputFile, options: ReadOptions, first: Shard | None, notes: list[str]
) -> Shard | None:
    refuse_dropped_rows(source, options)
    with _open(source) as file:
        shapes = {name: file.get_slice(name).get_shape() for name in file.keys()}  # noqa: SIM118
        types = {name: file.get_slice(name).get_dtype() for name in shapes}
    names = [name for name, shape in shapes.items() if len(shape) == 2 and shape[1]]
    name = options.vector or (names[0] if len(names) == 1 else options.known.vector or "")
    if name not in names:
        raise FileError(
            f"The matrices in {source.name} are: {listing(names) or 'none'}. "
            f"Name one with {Option('vector')}."
        )
    n, p = shapes[name]
    if not (stored := types[name]).startswith(("F16", "F32", "F64", "BF16", "I", "U", "BOOL")):
        raise FileError(
            f"{source.name} holds {quoted(name)} as {stored}, whose numbers mean little without "
            "their scales. Save it as float16 or wider."
        )
    if not n:
        return None
    dtype = next(_read(source, name, 1, 1)).dtype
    read = partial(_read, source, name, rows_per_block(p, result_type(dtype)), n)
    return Shard(source.name, read, p, dtype, n, read_rows=read)


def read_safetensors(
    source: InputFile, options: ReadOptions, notes: list[str], written: Written
) -> pd.DataFrame:
    whole = replace(options, drop_rows=())  # Rows are dropped from the frame.
    if (shard := safetensors_shard(source, whole, None, notes)) is None:
        return pd.DataFrame()
    check_width(source.name, p := shard.n_columns)
    reserve(16 * (shard.n_rows or 0) * p, f"Reading {source.name}", TOO_LARGE_REMEDY)
    values = np.concatenate(list(shard.read()), dtype=result_type(shard.dtype))
    frame = pd.DataFrame(values, columns=default_names(p), copy=False)
    return apply_options(frame, source.name, options)
