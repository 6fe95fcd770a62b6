"""A whole text file as one table. Plain numbers are converted as they arrive, so that their text
need not be held: that halves the memory, and with it the time."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from karhunen._files.reading.cells import Cells, joined
from karhunen._files.reading.delimited import TextTable
from karhunen._files.reading.limits import TOO_LARGE_REMEDY
from karhunen._files.reading.notation import Table, shared_decimal
from karhunen._files.reading.numbers import Numbers
from karhunen._files.reading.overlap import ahead
from karhunen._sources.memory import reserve

_Groups = dict[tuple[str | None, bool], list[int]]
"""Columns that can be converted together, by decimal mark and by whether they are whole."""


def _within_memory(parts: Iterator[Cells], name: str) -> Iterator[Cells]:
    n_cells = 0
    for part in parts:
        n_cells += len(part.rows) * len(part.columns)
        reserve(8 * n_cells, f"Reading {name}", TOO_LARGE_REMEDY)
        yield part


def _plain_columns(sample: Table) -> _Groups:
    layout = sample.layout
    readings = {
        j: numbers
        for j, name in enumerate(layout.names)
        if name not in sample.options.text and not (layout.header and layout.is_unnamed(j))
        if (numbers := sample.numbers(j)).is_plain and not np.isnan(numbers.values).all()
    }
    decimal = shared_decimal(list(readings.values()))
    groups = defaultdict(list)
    for j, numbers in readings.items():
        groups[numbers.decimal or decimal, numbers.decimal is None].append(j)
    return groups


def _converted(text: TextTable, parts: Iterator[Cells], groups: _Groups) -> Table | None:
    """Return None if any of these columns turns out not to be plain after all."""

    def convert(cells: Cells) -> list[Numbers | None]:
        return [text.table(cells).together(group, mark) for (mark, _), group in groups.items()]

    plain = set(chain.from_iterable(groups.values()))
    others = [j for j in range(len(text.layout.names)) if j not in plain]
    kept, found = [], []
    with closing(ahead(convert, parts, 2)) as results:
        for cells, readings in results:
            if any(reading is None for reading in readings):
                return None
            found.append([reading for reading in readings if reading])
            kept.append(Cells([cells.columns[j] for j in others], cells.rows))
    converted = {}
    for ((mark, whole), group), pieces in zip(
        groups.items(), zip(*found, strict=True), strict=True
    ):
        missing = set[str]().union(*(piece.missing for piece in pieces))
        matrix = np.concatenate([piece.values for piece in pieces], axis=1)
        for j, values in zip(group, matrix, strict=True):
            if whole and values.dtype.kind == "f" and (np.rint(values) == values).all():
                if np.abs(values).max() >= 2**53:
                    return None
                values = values.astype(np.int64)
            converted[j] = Numbers(values, decimal=None if whole else mark, missing=missing)
    rest = joined(kept)
    texts, blank = dict(zip(others, rest.columns, strict=True)), pa.nulls(len(rest.rows), "string")
    columns = [texts.get(j, blank) for j in range(len(text.layout.names))]
    return replace(text.table(Cells(columns, rest.rows)), converted=converted)


def gathered(text: TextTable, notes: list[str]) -> Table:
    name = text.source.name
    with closing(text.read(notes)) as parts:
        first = list(islice(parts, 2))
        if len(first) == 1:
            return text.table(first[0])
        groups = _plain_columns(text.table(first[0]))
        if table := _converted(text, _within_memory(chain(first, parts), name), groups):
            return table
    return text.table(joined(list(_within_memory(text.read(notes), name))))
