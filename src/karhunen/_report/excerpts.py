"""A result's tables, cut to size and written out as text."""

import re
from base64 import b64encode
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import escape

from karhunen._files.writing.safe_csv import escape_formula
from karhunen._messages import as_text, printable
from karhunen._report.formatting import BLANK, as_script, label, labels, number_writer
from karhunen._results.captions import (
    FORMATS,
    TOPICS,
    Caption,
    Format,
    Relevance,
    captions_of,
    in_words,
    topic_of,
)
from karhunen._results.relevance import (
    as_floats,
    is_component,
    is_numeric,
    leading_rows,
    relevance_of,
)
from karhunen._results.result import Result, as_read, last_step
from karhunen._sources.arrays import Array

_MAIN_ROWS = (40, 20)
_FOLDED_ROWS = (200, 50)
"""The most rows that are shown whole, and how many are shown of more."""
_COLUMNS = (14, 10)
"""The same for columns."""
_SCORES = "row_coordinates"
_CELL = 300
_CELL_MARKUP = 24
_LEAST_CELL = 16
"""Bytes of JSON, for a number and its text."""
SUSPECTS = ("outliers", "wild_cells", "skewed_cells", "new_row_alarms", "corrupted_cells")
"""The tables of rows that stand out."""
_OWN_NAME = re.compile(r"[a-z][a-z0-9_]*")
_KEPT: dict[Relevance, str] = {
    "first": "the first {:,} of {:,} rows",
    "largest": "the {:,} of {:,} rows with the largest values, column by column",
    "smallest": "the {:,} of {:,} rows with the smallest values, column by column",
    "alarms": "the {:,} of {:,} rows that stand out most",
}


@dataclass(frozen=True)
class Column:
    header: str
    cells: list[str]
    is_numeric: bool = False
    faint: Collection[int] = ()
    """The positions of cells that matter little."""


@dataclass(frozen=True)
class Excerpt:
    """What the page shows of a table. The first column holds the row labels."""

    name: str
    caption: Caption
    columns: list[Column]
    cut: str
    """What is shown, if not all."""
    table: pd.DataFrame
    """The cells that are shown, unrounded."""
    whole: pd.DataFrame

    @property
    def topic(self) -> str | None:
        """What a folded table is listed under."""
        return None if self.caption.is_main else topic_of(self.name)

    @property
    def is_of_rows(self) -> bool:
        return self.name in SUSPECTS or topic_of(self.name) == "the rows"

    @property
    def size(self) -> int:
        texts = (text for column in self.columns for text in (column.header, *column.cells))
        return sum(len(escape(text).encode()) + _CELL_MARKUP for text in texts)


def excerpts(result: Result, budget: int) -> list[Excerpt]:
    """Return the tables that have something to say, main ones first, in so many bytes."""
    captions = captions_of(last_step(result.model), result.tables)
    share, shown = budget // (len(captions) + 1), []
    for name, caption in captions.items():
        table = result.tables[name]
        if not (table.empty or _repeats(table, caption, result)):
            shown.append(_excerpt(name, as_read(result, name), caption, share))
    if result.statistics:
        values = pd.DataFrame({"value": dict(result.statistics)}).rename(index=in_words)
        caption = Caption("Statistics", "Limits and other single numbers.")
        shown.append(_excerpt("statistics", values, caption, share))
    return sorted(shown, key=lambda each: [None, *TOPICS].index(each.topic))


def named_rows(shown: list[Excerpt]) -> list[Hashable]:
    """Return the labels of the rows that these tables show."""
    return [name for excerpt in shown if excerpt.is_of_rows for name in excerpt.table.index]


def table_data(shown: list[Excerpt], budget: int, spare: int = 0) -> str:
    """Return what the page sorts, searches and copies: whole tables, the smallest first.

    The main tables, and then the scores, may also use so many `spare` bytes.
    """
    by_name = {}

    def rank(excerpt: Excerpt) -> tuple[int, int]:
        return 0 if excerpt.caption.is_main else 1 + (excerpt.name != _SCORES), excerpt.whole.size

    for excerpt in sorted(shown, key=rank):
        extra = spare * (rank(excerpt)[0] < 2)
        for table in (excerpt.whole, excerpt.table):
            if table.size * _LEAST_CELL > (room := budget // 2 + extra):
                continue
            data = _data(table, excerpt.caption) | {"whole": excerpt.whole.shape}
            if (size := len(as_script(data).encode())) <= room:
                by_name[excerpt.name], borrowed = data, min(size, extra)
                budget, spare = budget - size + borrowed, spare - borrowed
                break
    return as_script(by_name)


def _data(table: pd.DataFrame, caption: Caption) -> dict[str, object]:
    """Return a table's cells as shown, and as values that a spreadsheet reads as no formula."""

    def exact(column: pd.Series) -> list[object] | str:
        if column.dtype.kind == "f" and not np.isinf(numbers := as_floats(column)).any():
            return b64encode(numbers.astype("<f8").tobytes()).decode()
        cells = zip(column.tolist(), column.isna().tolist(), strict=True)
        return [None if blank else x if _is_plain(x) else _exact_text(x) for x, blank in cells]

    columns, table = _columns(table, caption), table.infer_objects()
    values = [[_exact_text(_name(x)) for x in table.index], *(exact(x) for _, x in table.items())]
    names = [columns[0].header, *map(_name, table.columns)]
    data = [
        {
            "header": each.header,
            "name": _exact_text(name),
            "cells": each.cells,
            "values": exact_values,
            "isNumeric": each.is_numeric,
            "faint": sorted(each.faint),
        }
        for each, name, exact_values in zip(columns, names, values, strict=True)
    ]
    return {"columns": data}


def _is_plain(value: object) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and bool(np.isfinite(value)))


def _exact_text(value: object) -> str:
    return escape_formula(printable(value))


def _repeats(table: pd.DataFrame, caption: Caption, result: Result) -> bool:
    if caption.repeats is None or caption.repeats not in result.tables:
        return False
    other = result.tables[caption.repeats].head(len(table))
    if not (other.index.equals(table.index) and other.columns.equals(table.columns)):
        return False
    return np.allclose(table.to_numpy(float), other.to_numpy(float), 1e-4, 0, equal_nan=True)


def _excerpt(name: str, whole: pd.DataFrame, caption: Caption, budget: int) -> Excerpt:
    n, p = whole.shape
    table = whole if p <= _COLUMNS[0] else whole.iloc[:, : _COLUMNS[1]]
    keep = relevance_of(table, caption)
    most, count = _MAIN_ROWS if caption.is_main else _FOLDED_ROWS
    if n > most:
        table = table.iloc[leading_rows(table, keep, count)]
    while True:
        cuts = [_KEPT[keep].format(len(table), n)] * (len(table) < n)
        cuts += [f"the first {table.shape[1]} of {p:,} columns"] * (table.shape[1] < p)
        columns = _columns(table, caption)
        excerpt = Excerpt(name, caption, columns, ", and ".join(cuts), table, whole)
        if excerpt.size <= budget or len(table) == 1:
            return excerpt
        table = table.iloc[leading_rows(table, keep, len(table) // 2)]


def _columns(table: pd.DataFrame, caption: Caption) -> list[Column]:
    table = table.infer_objects()
    formats = [_format(name, caption) for name in table.columns]
    # Columns in one format share their decimal places.
    peers: dict[Format, list[Array]] = {}
    for format, (_, column) in zip(formats, table.items(), strict=True):
        if is_numeric(column):
            peers.setdefault(format, []).append(as_floats(column))
    writers = {
        format: number_writer(format, np.concatenate(each)) for format, each in peers.items()
    }
    corner = " / ".join(str(name) for name in table.index.names if name is not None)
    # Copied without a corner, the headings would all move one column to the left.
    columns = [Column(label(corner or "Name"), labels(map(_name, table.index)))]
    for format, (name, column) in zip(formats, table.items(), strict=True):
        header = label(_name(name))
        if not caption.has_users_columns and _OWN_NAME.fullmatch(header):
            header = in_words(header)
        faint: Collection[int] = ()
        if caption.faint_below and is_component(name, caption):
            faint = set(np.flatnonzero(np.abs(as_floats(column)) < caption.faint_below).tolist())
        cells = _cells(column, writers.get(format))
        columns.append(Column(header, cells, is_numeric(column), faint))
    return columns


def _format(name: Hashable, caption: Caption) -> Format:
    usual = None if caption.has_users_columns else FORMATS.get(name)
    general: Format = "aligned" if is_component(name, caption) else "significant"
    return caption.formats.get(str(name)) or usual or caption.format or general


def _name(name: Hashable) -> str:
    return " / ".join(map(as_text, name if isinstance(name, tuple) else [name]))


def _cells(column: pd.Series, write: Callable[[complex], str] | None) -> list[str]:
    kind, blank = column.dtype.kind, column.isna().tolist()
    if write is not None and kind in "fc":
        return [write(value) for value in as_floats(column).tolist()]
    return [
        BLANK if is_blank else ("yes" if value else "no") if kind == "b" else label(value, _CELL)
        for value, is_blank in zip(column.tolist(), blank, strict=True)
    ]
