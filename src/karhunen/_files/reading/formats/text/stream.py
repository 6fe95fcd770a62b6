"""Delimited text in blocks. The first rows decide what each column holds."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from karhunen._files.reading.formats.text.delimited import TextTable, open_text
from karhunen._files.reading.formats.text.regular import Expected
from karhunen._files.reading.inputs import Input
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.columns import (
    clean_text,
    conventions_in,
    is_blank,
    notes_on_columns,
    read_columns,
    zero_dashes,
)
from karhunen._files.reading.parsing.notation import Table, bad_cell, settled, shared_decimal
from karhunen._files.reading.parsing.numbers import given_decimal
from karhunen._files.reading.parsing.totals import check_labels, check_sums
from karhunen._files.reading.streaming import Shard, is_key, note_left_out, regrouped
from karhunen._files.reading.wording import columns_named
from karhunen._option import Option
from karhunen._roles.totals import COLUMNS_SUMMED
from karhunen._sources.arrays import Array, DType
from karhunen._sources.integers import long_type, loses_bits
from karhunen.errors import FileError

_DOUBLE = np.dtype(np.float64)


@dataclass(frozen=True)
class _Reader:
    text: TextTable
    decimals: dict[int, str | None]
    """The position of each column of numbers, with its decimal mark if that is known."""
    labels: list[int]
    expected: Expected | None
    notes: list[str]
    dtype: DType

    def _tables(self) -> Iterator[Table]:
        found: list[str] = []
        with closing(self.text.read(found, self.expected)) as parts:
            for cells in parts:
                if len(cells.rows):
                    yield self.text.table(cells)
        # Footnotes come to light only at the end of a pass.
        self.notes.extend(note for note in found[:10] if note not in self.notes)

    def _values(self, table: Table) -> Array:
        marks = set(self.decimals.values())
        is_plain = len(marks) == 1 and self.dtype == _DOUBLE
        if is_plain and (whole := table.together(list(self.decimals), marks.pop())):
            return whole.values.T
        readings = {j: table.numbers(j, mark) for j, mark in self.decimals.items()}
        decimal = shared_decimal(list(readings.values()))
        columns = []
        for j, reading in readings.items():
            numbers = settled(table, j, reading, decimal)
            if numbers.bad is not None:
                raise bad_cell(table, j, numbers)
            columns.append(numbers.values)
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
            check_labels(table)
            check_sums(table, list(values.T[:COLUMNS_SUMMED]), earlier)

    def read(self) -> Iterator[Array]:
        return regrouped(self._parts(), len(self.decimals), self.dtype)

    def row_number(self, position: int) -> int:
        numbers = chain.from_iterable(table.cells.rows for table in self._tables())
        return int(next(islice(numbers, position, None)))

    def read_labels(self) -> Iterator[pa.Table]:
        names = [self.text.layout.names[j] for j in self.labels]
        for table in self._tables():
            columns = [
                clean_text(table.cells.columns[j], table.options, set()) for j in self.labels
            ]
            yield pa.table(columns, names=names)


def _check_blank(table: Table, j: int) -> None:
    if not is_blank(table.cells.columns[j]):
        i = next(i for i in range(len(table.cells.rows)) if table.cells.text(i, j))
        raise FileError(
            f"{table.place(i, j)} is in a column that has no name and was empty until then. "
            "Name the column, or leave the row out with "
            f"{Option('drop_rows', table.cells.rows[i])}."
        )


def text_shard(
    source: Input, options: ReadOptions, first: Shard | None, notes: list[str]
) -> Shard | None:
    """Return None for a file without data. The `first` shard's labels are labels here too."""
    text = open_text(source, options)
    if text is None or (sample := text.sample()) is None:
        return None
    check_labels(sample)
    columns = read_columns(sample, first.labels if first else ())
    numeric = [c for c in columns if c.is_numeric]
    if first is None:
        numeric = [c for c in numeric if not is_key(c.name, c.values.dtype, options)]
    if first is None and (zeros := zero_dashes(numeric, options)):
        dashes = sorted({dash for own in zeros.values() for dash in own})
        raise FileError(
            f"In {source.name}, the dashes of {columns_named(list(zeros))} seem to mean none. Pass "
            f"{Option('zero', dashes)} if every dash does, or else {Option('na', dashes)}."
        )
    marks = {column.decimal for column in numeric} - {None}
    decimal = given_decimal(options) or (marks.pop() if len(marks) == 1 else None)
    decimals = {column.position: column.decimal or decimal for column in numeric}
    others = [column for column in columns if column.position not in decimals]
    notes += text.notes + notes_on_columns(numeric, options)
    labels = [column.name for column in others]
    note_left_out(source.name, labels, len(numeric), notes)
    is_long = any(loses_bits(column.values) for column in numeric)
    expected, dtype = None, long_type() if is_long else _DOUBLE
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
        conventions=conventions_in(sample, columns),
    )
