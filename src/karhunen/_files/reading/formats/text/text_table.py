"""Delimited text as one whole table, or in blocks for a scan.

In a long file, plain numbers are converted as they arrive, so that their text need not be held:
that halves the memory, and with it the time.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa

from karhunen._files.reading.formats.text.delimited import TextFile, open_text
from karhunen._files.reading.formats.text.regular import Expected
from karhunen._files.reading.input_file import TOO_LARGE_REMEDY, InputFile
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.overlap import map_ahead
from karhunen._files.reading.parsing import column_types
from karhunen._files.reading.parsing.assembly import build_frame, check_sums, check_total_labels
from karhunen._files.reading.parsing.body import Cells, join_cells
from karhunen._files.reading.parsing.numbers import (
    Numbers,
    TextTable,
    given_decimal,
    shared_decimal,
)
from karhunen._files.reading.parsing.written import Written
from karhunen._files.reading.scanned_file import Shard, is_key, note_left_out
from karhunen._files.reading.wording import columns_named
from karhunen._messages import Option
from karhunen._roles.totals import COLUMNS_SUMMED
from karhunen._sources.arrays import Array, DType
from karhunen._sources.integers import needs_long_doubles
from karhunen._sources.memory import available, format_bytes
from karhunen._sources.stream import regroup_rows
from karhunen.errors import FileError, LimitError

_Groups = dict[tuple[str | None, bool], list[int]]
"""Columns that can be converted together, by decimal mark and by whether they are whole."""
_DOUBLE = np.dtype(np.float64)


def _within_memory(parts: Iterator[Cells], name: str, bytes_per_cell: int) -> Iterator[Cells]:
    """Yield the pieces of a file, and refuse it once they would outgrow the memory available."""
    n_cells, room = 0, available()
    for part in parts:
        n_cells += len(part.rows) * len(part.columns)
        if bytes_per_cell * n_cells > room:
            raise LimitError(
                f"{name} needs more than the {format_bytes(room)} of memory that is available. "
                + TOO_LARGE_REMEDY
            )
        yield part


def _plain_columns(sample: TextTable) -> tuple[_Groups, Expected | None]:
    """Return the groups of columns that a sample shows to be plain numbers, and Arrow's hints."""
    layout, options = sample.layout, sample.options
    candidates = []
    for j, name in enumerate(layout.names):
        is_label = options.kind_of(name) == "label" or (layout.header and layout.is_unnamed(j))
        if not (is_label or options.holds_words(name)):
            candidates.append(j)
    readings = sample.read_each(candidates)
    decimal = shared_decimal(each.decimal for each in readings.values() if each.bad is None)
    if decimal is None and sample.sep == "," and options.known.decimal != ",":
        decimal = "."
    groups, missing = defaultdict(list), set()
    for j, numbers in readings.items():
        if numbers.doubtful is not None:
            numbers = sample.read_column(j, decimal)
        if numbers.is_plain and not np.isnan(numbers.values).all():
            groups[numbers.decimal or decimal, numbers.decimal is None].append(j)
            missing |= numbers.missing
    if len({mark for mark, _ in groups}) != 1:
        return groups, None
    is_whole = {j: whole for (_, whole), group in groups.items() for j in group}
    return groups, Expected(is_whole, next(iter(groups))[0] or ".", missing)


def _expected_rows(text: TextFile, first: Cells) -> int:
    """Guess the number of rows generously from the file's size: unwritten memory costs nothing."""
    some = first.columns[:: 1 + len(first.columns) // 1000]
    characters = sum(column.nbytes - 3 * len(column) for column in some)  # Less offsets.
    characters *= len(first.columns) / len(some)
    return int(1.2 * len(first.rows) * text.source.size / max(characters, 1))


class _GrowingColumns:
    """Columns of numbers that grow a piece at a time, each a row of one matrix."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.length = capacity, 0
        self.store: Array = np.empty((0, 0), np.int64)
        self.missing: set[str] = set()

    def extend(self, numbers: Numbers) -> None:
        self._make_room(numbers.values.shape, numbers.values.dtype)[:] = numbers.values
        self.missing |= numbers.missing

    def extend_from_arrow(self, columns: list["pa.ChunkedArray"]) -> None:
        """Take numbers straight from Arrow, as stacking them first would copy them twice."""
        is_whole = all(pa.types.is_integer(x.type) and not x.null_count for x in columns)
        rows = self._make_room((len(columns), len(columns[0])), np.dtype("q" if is_whole else "d"))
        for row, column in zip(rows, columns, strict=True):
            np.concatenate([x.to_numpy(zero_copy_only=False) for x in column.chunks], out=row)

    def _make_room(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """Return the place for further numbers, growing or widening the store if need be."""
        start, end = self.length, self.length + shape[1]
        dtype = np.result_type(self.store, dtype)
        if end >= self.store.shape[1] or dtype != self.store.dtype:
            self.capacity = self.capacity if end < self.capacity else 2 * end + 1
            old, self.store = self.store, np.empty((shape[0], self.capacity), dtype)
            if start:
                self.store[:, :start] = old[:, :start]
        self.length = end
        return self.store[:, start:end]


def _convert_pieces(
    text: TextFile, parts: Iterator[Cells], groups: _Groups, capacity: int
) -> TextTable | None:
    """Join the pieces into a table, converting the `groups` of columns to numbers on the way.

    Return None if any of those columns turns out not to be plain after all.
    """

    def convert(cells: Cells) -> list[Numbers | None] | None:
        has_text = any(pa.types.is_string(cells.columns[j].type) for j in plain)
        if len(cells.rows) and not has_text and not text.options.na:
            return None  # Arrow has read the numbers already.
        return [text.table(cells).read_together(group, mark) for (mark, _), group in groups.items()]

    plain = set(chain.from_iterable(groups.values()))
    others = [j for j in range(len(text.layout.names)) if j not in plain]
    text_parts, matrices = [], [_GrowingColumns(capacity) for _ in groups]
    with closing(map_ahead(convert, parts, 2)) as results:
        for cells, readings in results:
            for place, (matrix, group) in enumerate(zip(matrices, groups.values(), strict=True)):
                if readings is None:
                    matrix.extend_from_arrow([cells.columns[j] for j in group])
                elif (numbers := readings[place]) is None:
                    return None
                else:
                    matrix.extend(numbers)
            text_parts.append(Cells([cells.columns[j] for j in others], cells.rows))
    converted = {}
    for ((mark, whole), group), matrix in zip(groups.items(), matrices, strict=True):
        for j, values in zip(group, matrix.store[:, : matrix.length], strict=True):
            # One column's gap or fraction has made floats of all those read with it.
            if whole and values.dtype.kind == "f" and (np.rint(values) == values).all():
                if np.abs(values).max() >= 2**53:
                    return None
                values = values.astype(np.int64)
            converted[j] = Numbers(values, decimal=None if whole else mark, missing=matrix.missing)
    rest = join_cells(text_parts)
    texts = dict(zip(others, rest.columns, strict=True))
    blank = pa.nulls(len(rest.rows), "string")
    columns = [texts.get(j, blank) for j in range(len(text.layout.names))]
    return replace(text.table(Cells(columns, rest.rows)), converted=converted)


def _read_long_text(text: TextFile, notes: list[str]) -> TextTable | None:
    """Read a long file with its plain numbers converted as they arrive; None if that fails."""
    if (first := text.sample()) is None:
        return None
    groups, expected = _plain_columns(first)
    width = len(text.layout.names)
    capacity = min(_expected_rows(text, first.cells), available() // (8 * width))
    with closing(text.read(notes, expected)) as parts:
        return _convert_pieces(text, _within_memory(parts, text.source.name, 10), groups, capacity)


def read_text(
    source: InputFile, options: ReadOptions, notes: list[str], written: Written
) -> pd.DataFrame:
    """Read a whole file of delimited text into a frame, which is empty if the file is blank."""
    if (text := open_text(source, options)) is None:
        return pd.DataFrame()
    notes += text.notes
    is_quick = text.is_long and written is None and not options.known.column_zero
    if not (is_quick and (table := _read_long_text(text, notes))):
        table = text.table(join_cells(list(_within_memory(text.read(notes), source.name, 24))))
    return build_frame(table, notes, written)


# Delimited text in blocks. The first rows decide what each column holds.


@dataclass(frozen=True)
class _Reader:
    text: TextFile
    decimals: dict[int, str | None]
    """The position of each column of numbers, with its decimal mark if that is known."""
    labels: list[int]
    expected: Expected | None
    notes: list[str]
    dtype: DType

    def _tables(self) -> Iterator[TextTable]:
        notes: list[str] = []
        with closing(self.text.read(notes, self.expected)) as parts:
            for cells in parts:
                if len(cells.rows):
                    yield self.text.table(cells)
        # Footnotes come to light only at the end of a pass.
        self.notes.extend(note for note in notes[:10] if note not in self.notes)

    def _values(self, table: TextTable) -> Array:
        marks = set(self.decimals.values())
        is_plain = len(marks) == 1 and self.dtype == _DOUBLE
        if is_plain and (whole := table.read_together(list(self.decimals), marks.pop())):
            return whole.values.T
        readings = {j: table.read_column(j, mark) for j, mark in self.decimals.items()}
        decimal = shared_decimal(reading.decimal for reading in readings.values())
        columns = [table.settle(j, reading, decimal).values for j, reading in readings.items()]
        return np.array(columns, dtype=self.dtype).T

    def _parts(self) -> Iterator[Array]:
        unused = set(range(len(self.text.layout.names))).difference(self.decimals, self.labels)
        table, values = None, np.empty((0, len(self.decimals)))
        earlier = np.zeros(min(len(self.decimals), COLUMNS_SUMMED))
        for table in self._tables():
            for j in unused:
                _check_blank(table, j)
            with np.errstate(all="ignore"):
                earlier += np.nansum(values[:, :COLUMNS_SUMMED], axis=0, dtype=_DOUBLE)
            yield (values := self._values(table))
        if table is not None:
            check_total_labels(table)
            check_sums(table, list(values.T[:COLUMNS_SUMMED]), earlier)

    def read(self) -> Iterator[Array]:
        return regroup_rows(self._parts(), len(self.decimals), self.dtype)

    def row_number(self, position: int) -> int:
        numbers = chain.from_iterable(table.cells.rows for table in self._tables())
        return int(next(islice(numbers, position, None)))

    def read_labels(self) -> Iterator[pa.Table]:
        names = [self.text.layout.names[j] for j in self.labels]
        for table in self._tables():
            texts = (table.cells.columns[j] for j in self.labels)
            columns = [column_types.clean_text(text, table.options, set()) for text in texts]
            yield pa.table(columns, names=names)


def _check_blank(table: TextTable, j: int) -> None:
    """Refuse a value in column `j`, which has no name and was empty in the first rows."""
    if not column_types.is_blank(table.cells.columns[j]):
        i = next(i for i in range(len(table.cells.rows)) if table.cells.text(i, j))
        raise FileError(
            f"{table.place(i, j)} is in a column that has no name and was empty until then. "
            "Name the column, or leave the row out with "
            f"{Option('drop_rows', table.cells.rows[i])}."
        )


def text_shard(
    source: InputFile, options: ReadOptions, first: Shard | None, notes: list[str]
) -> Shard | None:
    """Open text for a scan; None if it has no data. The `first` shard's labels stay labels."""
    text = open_text(source, options)
    if text is None or (sample := text.sample()) is None:
        return None
    check_total_labels(sample)
    columns = column_types.read_columns(sample, first.labels if first else ())
    numeric = [c for c in columns if c.is_numeric]
    if first is None:
        numeric = [c for c in numeric if not is_key(c.name, c.values.dtype, options)]
    if first is None and (zeros := column_types.zero_dashes(numeric, options)):
        dashes = sorted(set().union(*zeros.values()))
        raise FileError(
            f"In {source.name}, the dashes of {columns_named(zeros)} seem to mean none. Pass "
            f"{Option('zero', dashes)} if every dash does, or else {Option('na', dashes)}."
        )
    decimal = given_decimal(options) or shared_decimal(column.decimal for column in numeric)
    decimals = {column.position: column.decimal or decimal for column in numeric}
    others = [column for column in columns if column.position not in decimals]
    notes += text.notes + column_types.notes_on_columns(numeric, options)
    labels = [column.name for column in others]
    note_left_out(source.name, labels, len(numeric), notes)
    is_long = needs_long_doubles(column.values for column in numeric)
    dtype = np.dtype("g") if is_long else _DOUBLE
    expected = None
    if len(set(decimals.values())) == 1 and not (is_long or options.known.column_zero):
        missing = set[str]().union(*(column.missing for column in numeric))
        # Until a decimal mark is known, only whole numbers are sure to be read rightly.
        expected = Expected(dict.fromkeys(decimals, decimal is None), decimal or ".", missing)
    reader = _Reader(text, decimals, [column.position for column in others], expected, notes, dtype)
    names = [column.name for column in numeric]
    shard = Shard(source.name, reader.read, len(names), _DOUBLE, None, names, labels)
    return replace(
        shard,
        read_labels=reader.read_labels,
        row_number=reader.row_number,
        conventions=column_types.conventions_in(sample, columns),
    )
