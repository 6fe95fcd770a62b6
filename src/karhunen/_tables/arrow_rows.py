"""The rows of a query, dataset, cursor or other Arrow stream, made readable as often as needed.

A few rows are held in memory. A query that repeats itself is run again for each pass. Any other
stream is copied to disk as it is read, once.
"""

import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._messages import quoted
from karhunen._sources import stream
from karhunen._sources.memory import available, format_bytes
from karhunen._sources.scratch import Scratch, no_room
from karhunen._tables import arrow_columns as columns
from karhunen._tables.names import check_distinct
from karhunen._tables.vectors import vector_names
from karhunen.errors import DataError, FileError, KarhunenError, LimitError

Batches = Generator[pa.RecordBatch, None, None]
"""A run, which must be closed: until then its connection may take no other query."""
ORDER_REMEDY = "Sort it by a unique key, with ORDER BY or .sort(), or collect it first."
_BATCH_BYTES = 2**21
_BATCH_OF_LISTS = 512
_COPIES = 4
"""A table that is held whole is so many times in memory: in Arrow, in pandas and in the method."""
_ROUNDING = 1e-6
"""How far a sum may differ from one run to the next, as threads add in another order."""
_STARTED: "weakref.WeakSet[Any]" = weakref.WeakSet()
"""The readers that have given rows, and so would give only the rest."""


@dataclass(frozen=True)
class ArrowRows:
    """A stream's first rows, and the way to start a pass over all of them."""

    name: str
    """For messages."""
    head: pa.Table
    read: Callable[[], Batches] | None = None
    """None if `head` has every row."""

    @property
    def is_whole(self) -> bool:
        return self.read is None

    @cached_property
    def vectors(self) -> dict[str, int]:
        """The list columns that hold measurements, with their lengths."""
        starts = range(0, len(self.head), columns.SAMPLED_LISTS)
        lengths = {
            name: columns.first_lengths(column.slice(i, columns.SAMPLED_LISTS) for i in starts)
            for name, column in zip(self.head.column_names, self.head.columns, strict=True)
            if columns.is_vector(column.type)
        }
        return {name: lengths[name][0] for name in columns.usual_vectors(self.head.schema, lengths)}

    def uneven_error(self, start: int, name: str, row: int, problem: str) -> DataError:
        return DataError(
            f"{self.name}, row {start + row}, column {quoted(name)}: {problem}. Make them the same "
            "length, or leave the column out."
        )

    def frame(self) -> pd.DataFrame:
        """Return the rows of `head`, with each of the `vectors` spread over columns."""
        cells: list[tuple[str, Any]] = []
        for name, column in zip(self.head.column_names, self.head.columns, strict=True):
            if length := self.vectors.get(name):
                matrix = columns.as_matrix(column, length, partial(self.uneven_error, 0, name))
                cells += zip(vector_names(name, length), matrix.T, strict=True)
            else:
                cells.append((name, columns.typed_column(column)))
        check_distinct(name for name, _ in cells)
        frame = pd.DataFrame(dict(cells))
        if index := columns.index_columns(self.head.schema):
            frame = frame.set_index(index)
            frame.index.names = [None if name.startswith("__") else name for name in index]
        return frame


def block_bytes() -> int:
    """Return the size of a block, of which several are in memory beside the engine's buffers."""
    return min(stream.BLOCK_BYTES // 2, available() // 24)


def open_rows(data: Any, room: int | None = None) -> ArrowRows:
    """Return a stream's rows: whole if they take at most `room` bytes, by default one block."""
    name = _name(data)
    with closing(_run(data)) as batches:
        head, is_whole = _first_rows(name, batches, block_bytes() if room is None else room)
        if is_whole:
            return ArrowRows(name, head)
        if not _can_rerun(data):
            read = _copied(name, head.schema, chain(head.to_batches(), batches))[0]
            return ArrowRows(name, _one_block(head), read)
    head = _one_block(head)
    if _starts_alike(data, head, 0):
        return ArrowRows(name, head, partial(_run, data))
    with closing(_run(data)) as batches:
        read, n_rows = _copied(name, head.schema, batches)
    if n_rows != sum(map(len, _run(data))):  # Then the first two runs may have used rows up.
        raise DataError(
            f"{name} gives another number of rows each time that it is run. Pass the reader of one "
            "run, or save its rows as Parquet."
        )
    return ArrowRows(name, _first_rows(name, read(), block_bytes())[0], read)


def whole_rows(data: Any) -> ArrowRows:
    """Return all of a stream's rows in memory, or refuse as soon as they prove too many."""
    name = _name(data)
    with closing(_run(data)) as batches:
        head, is_whole = _first_rows(name, batches, available() // _COPIES)
    if not is_whole:
        raise LimitError(
            f"{name} is too large for this method, which holds all its rows at once: the first "
            f"{len(head):,} need the {format_bytes(available())} of memory that is available. "
            "Pass a sample of the rows."
        )
    return ArrowRows(name, head)


def check_repeats(data: Any, what: str) -> None:
    """Refuse a query that starts with other rows when it is run a second time."""
    if not _can_rerun(data):
        return
    with closing(_run(data)) as batches:
        head = _first_rows(_name(data), batches, block_bytes())[0]
    if not _starts_alike(data, head, _ROUNDING):
        raise DataError(
            f"{_name(data)} gives its rows in another order each time that it is run, so {what} "
            f"cannot be paired with them. {ORDER_REMEDY}"
        )


# One run, in each library's own way.


def _name(data: Any) -> str:
    return f"The {type(data).__name__.replace('DuckDBPy', 'DuckDB ')}"


def _can_rerun(data: Any) -> bool:
    return any(hasattr(type(data), name) for name in ("collect_batches", "scanner", "project"))


@contextmanager
def _reporting_failure(name: str) -> Iterator[None]:
    try:
        yield
    except (KarhunenError, MemoryError):
        raise
    except Exception as error:  # The engines share no base class.
        raise DataError(f"{name} cannot be read: {str(error).strip()}") from error


def _run(data: Any) -> Batches:
    """Run a query, or take over a reader, and yield its rows in small batches."""
    with _reporting_failure(_name(data)):
        for batch in _batches(data):
            step = max(1, len(batch) * _BATCH_BYTES // max(_size(batch), 1))
            yield from (batch.slice(start, step) for start in range(0, len(batch), step))


def _batches(data: Any) -> Iterable[pa.RecordBatch]:
    kind = type(data)
    if hasattr(kind, "collect_batches"):
        types = data.collect_schema().dtypes()
        size = _batch_rows(len(types), any(each.is_nested() for each in types))
        parts = data.collect_batches(chunk_size=size)
        return (batch for part in parts for batch in part.to_arrow().to_batches())
    if hasattr(kind, "scanner"):
        return _dataset_batches(data)
    if hasattr(kind, "project"):  # A copy of the relation, as the user may have fetched from it.
        size = _batch_rows(len(data.types), any("[" in str(each) for each in data.types))
        method = "to_arrow_reader" if hasattr(kind, "to_arrow_reader") else "fetch_arrow_reader"
        return getattr(data.project("*"), method)(size)  # type: ignore[no-any-return]
    methods = [
        x for x in ("to_arrow_reader", "fetch_record_batch", "to_reader") if hasattr(kind, x)
    ]
    reader = getattr(data, methods[0])() if methods else data
    if not isinstance(reader, pa.RecordBatchReader):
        reader = pa.RecordBatchReader.from_stream(reader)
    if reader in _STARTED:
        raise DataError(
            f"{_name(data)} can be read only once, and has been read. Make a new one, or run its "
            "query again."
        )
    _STARTED.add(reader)
    return reader  # type: ignore[no-any-return]


def _batch_rows(n_columns: int, has_lists: bool) -> int:
    return _BATCH_OF_LISTS if has_lists else max(_BATCH_BYTES // (8 * n_columns), _BATCH_OF_LISTS)


def _dataset_batches(data: Any) -> Iterable[pa.RecordBatch]:
    """By default Arrow reads several whole files ahead."""
    from pyarrow import dataset

    is_parquet = isinstance(getattr(data, "format", None), dataset.ParquetFileFormat)
    buffered = dataset.ParquetFragmentScanOptions(
        pre_buffer=False, use_buffered_stream=True, buffer_size=2**16
    )
    return data.to_batches(  # type: ignore[no-any-return]
        batch_size=_batch_rows(len(data.schema), any(map(pa.types.is_nested, data.schema.types))),
        batch_readahead=0,
        fragment_readahead=0,
        use_threads=False,
        fragment_scan_options=buffered if is_parquet else None,
    )


def _size(rows: Any) -> int:
    """Return the bytes that rows take, in Arrow or as doubles, whichever is more."""
    return int(max(rows.nbytes, 8 * len(rows) * rows.num_columns))


def _first_rows(name: str, batches: Iterable[pa.RecordBatch], room: int) -> tuple[pa.Table, bool]:
    """Return the batches up to the first that passes `room`, and whether those are all."""
    taken, size = [], 0
    for batch in batches:
        taken.append(batch)
        if (size := size + _size(batch)) > room:
            break
    if not taken:
        raise DataError(
            f"{name} gave no rows. Check its query; or, if it can be read only once and has been, "
            "make a new one."
        )
    with _reporting_failure(name):
        return pa.Table.from_batches(taken), size <= room


def _one_block(head: pa.Table) -> pa.Table:
    return head.slice(0, max(1, len(head) * block_bytes() // _size(head)))


def _starts_alike(data: Any, head: pa.Table, tolerance: float) -> bool:
    """Whether a further run starts with these rows."""
    taken, count = [], 0
    with closing(_run(data)) as batches:
        for batch in batches:
            taken.append(batch)
            if (count := count + len(batch)) >= len(head):
                again = pa.Table.from_batches(taken).slice(0, len(head))
                return all(map(partial(_is_alike, tolerance), head.columns, again.columns))
    return False


def _is_alike(tolerance: float, first: Any, second: Any) -> bool:
    if columns.is_vector(first.type):
        first, second = pc.list_flatten(first), pc.list_flatten(second)
    if pa.types.is_dictionary(first.type):
        first, second = (each.cast(first.type.value_type) for each in (first, second))
    if first.equals(second) or pa.types.is_nested(first.type):  # NaN in a record equals nothing.
        return True
    if not pa.types.is_floating(first.type) or len(first) != len(second):
        return False
    a, b = columns.as_numbers(first), columns.as_numbers(second)
    spread = np.ptp(a[np.isfinite(a)]) if np.isfinite(a).any() else 0
    return bool(np.allclose(a, b, 0, tolerance * spread, equal_nan=True))


def _copied(
    name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> tuple[Callable[[], Batches], int]:
    """Write the batches to a temporary file. Return what reads them back, and their rows' count."""
    scratch, n_rows = Scratch(), 0
    try:
        path = str(scratch.folder / "rows")
        with pa.OSFile(path, "wb") as file, pa.ipc.new_stream(file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
                n_rows += len(batch)
    except KarhunenError:
        raise
    except OSError as error:
        raise FileError(no_room(name, error)) from None

    def read() -> Batches:
        with pa.OSFile(str(scratch.folder / "rows")) as file:
            yield from pa.ipc.open_stream(file)

    return read, n_rows
