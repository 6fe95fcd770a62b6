"""A whole text file as one table. Plain numbers are converted as they arrive, so that their text
need not be held: that halves the memory, and with it the time."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa

from karhunen._files.reading.formats.text.delimited import TextTable, open_text
from karhunen._files.reading.formats.text.regular import Expected
from karhunen._files.reading.inputs import Input
from karhunen._files.reading.limits import TOO_LARGE_REMEDY
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.overlap import ahead
from karhunen._files.reading.parsing.cells import Cells, joined
from karhunen._files.reading.parsing.frames import from_cells
from karhunen._files.reading.parsing.notation import Table, shared_decimal
from karhunen._files.reading.parsing.numbers import Numbers
from karhunen._files.reading.parsing.written import Written
from karhunen._sources.arrays import Array, DType
from karhunen._sources.memory import available, format_bytes
from karhunen.errors import LimitError

_Groups = dict[tuple[str | None, bool], list[int]]
"""Columns that can be converted together, by decimal mark and by whether they are whole."""


def _within_memory(parts: Iterator[Cells], name: str, bytes_per_cell: int) -> Iterator[Cells]:
    n_cells, room = 0, available()
    for part in parts:
        n_cells += len(part.rows) * len(part.columns)
        if bytes_per_cell * n_cells > room:
            raise LimitError(
                f"{name} needs more than the {format_bytes(room)} of memory that is available. "
                + TOO_LARGE_REMEDY
            )
        yield part


def _plain_columns(sample: Table) -> tuple[_Groups, Expected | None]:
    layout = sample.layout
    readings = {
        j: sample.numbers(j)
        for j, name in enumerate(layout.names)
        if not sample.options.holds_words(name)
        and sample.options.kind_of(name) != "label"
        and not (layout.header and layout.is_unnamed(j))
    }
    decimal = shared_decimal([each for each in readings.values() if each.bad is None])
    if decimal is None and sample.sep == "," and sample.options.known.decimal != ",":
        decimal = "."
    groups, missing = defaultdict(list), set()
    for j, numbers in readings.items():
        if numbers.doubtful is not None:
            numbers = sample.numbers(j, decimal)
        if numbers.is_plain and not np.isnan(numbers.values).all():
            groups[numbers.decimal or decimal, numbers.decimal is None].append(j)
            missing |= numbers.missing
    if len({mark for mark, _ in groups}) != 1:
        return groups, None
    is_whole = {j: whole for (_, whole), group in groups.items() for j in group}
    return groups, Expected(is_whole, next(iter(groups))[0] or ".", missing)


def _expected_rows(text: TextTable, first: Cells) -> int:
    """Guess generously from the file's size: memory that is never written costs nothing."""
    characters = sum(column.nbytes - 3 * len(column) for column in first.columns)  # Less offsets.
    return int(1.2 * len(first.rows) * text.source.size / max(characters, 1))


class _Matrix:
    """Columns that grow, a row of the matrix each."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.length = capacity, 0
        self.store: Array = np.empty((0, 0), np.int64)
        self.missing: set[str] = set()

    def extend(self, numbers: Numbers) -> None:
        self._next(numbers.values.shape, numbers.values.dtype)[:] = numbers.values
        self.missing |= numbers.missing

    def extend_by(self, columns: list["pa.ChunkedArray"]) -> None:
        """Take numbers straight from Arrow, as stacking them first would copy them twice."""
        is_whole = all(pa.types.is_integer(x.type) and not x.null_count for x in columns)
        rows = self._next((len(columns), len(columns[0])), np.dtype("q" if is_whole else "d"))
        for row, column in zip(rows, columns, strict=True):
            np.concatenate([x.to_numpy(zero_copy_only=False) for x in column.chunks], out=row)

    def _next(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """Return the place for further numbers."""
        start, end, dtype = self.length, self.length + shape[1], np.result_type(self.store, dtype)
        if end >= self.store.shape[1] or dtype != self.store.dtype:
            self.capacity = self.capacity if end < self.capacity else 2 * end + 1
            old, self.store = self.store, np.empty((shape[0], self.capacity), dtype)
            if start:
                self.store[:, :start] = old[:, :start]
        self.length = end
        return self.store[:, start:end]


def _converted(
    text: TextTable, parts: Iterator[Cells], groups: _Groups, capacity: int
) -> Table | None:
    """Return None if any of these columns turns out not to be plain after all."""

    def convert(cells: Cells) -> list[Numbers | None] | None:
        is_typed = len(cells.rows) and not any(
            pa.types.is_string(cells.columns[j].type) for j in plain
        )
        if is_typed and not text.options.na:
            return None
        return [text.table(cells).together(group, mark) for (mark, _), group in groups.items()]

    plain = set(chain.from_iterable(groups.values()))
    others = [j for j in range(len(text.layout.names)) if j not in plain]
    kept, matrices = [], [_Matrix(capacity) for _ in groups]
    with closing(ahead(convert, parts, 2)) as results:
        for cells, readings in results:
            for place, (matrix, group) in enumerate(zip(matrices, groups.values(), strict=True)):
                if readings is None:
                    matrix.extend_by([cells.columns[j] for j in group])
                elif (numbers := readings[place]) is None:
                    return None
                else:
                    matrix.extend(numbers)
            kept.append(Cells([cells.columns[j] for j in others], cells.rows))
    converted = {}
    for ((mark, whole), group), matrix in zip(groups.items(), matrices, strict=True):
        for j, values in zip(group, matrix.store[:, : matrix.length], strict=True):
            # One column's gap or fraction has made floats of all those read with it.
            if whole and values.dtype.kind == "f" and (np.rint(values) == values).all():
                if np.abs(values).max() >= 2**53:
                    return None
                values = values.astype(np.int64)
            converted[j] = Numbers(values, decimal=None if whole else mark, missing=matrix.missing)
    rest = joined(kept)
    texts, blank = dict(zip(others, rest.columns, strict=True)), pa.nulls(len(rest.rows), "string")
    columns = [texts.get(j, blank) for j in range(len(text.layout.names))]
    return replace(text.table(Cells(columns, rest.rows)), converted=converted)


def _quickly(text: TextTable, notes: list[str]) -> Table | None:
    if (first := text.sample()) is None:
        return None
    groups, expected = _plain_columns(first)
    width = len(text.layout.names)
    capacity = min(_expected_rows(text, first.cells), available() // (8 * width))
    with closing(text.read(notes, expected)) as parts:
        return _converted(text, _within_memory(parts, text.source.name, 10), groups, capacity)


def read_text(
    source: Input, options: ReadOptions, notes: list[str], written: Written
) -> pd.DataFrame:
    if (text := open_text(source, options)) is None:
        return pd.DataFrame()
    notes += text.notes
    is_quick = text.is_long and written is None and not options.known.column_zero
    if not (is_quick and (table := _quickly(text, notes))):
        table = text.table(joined(list(_within_memory(text.read(notes), source.name, 24))))
    return from_cells(table, notes, written)
