"""The body of a table as text, and the rows in it that are not data."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.layout import Layout
from karhunen._files.reading.parsing.spellings import (
    is_missing,
    is_number,
)
from karhunen._files.reading.wording import rows_numbered, skipped_note
from karhunen._messages import Option
from karhunen._sources.arrays import Array

Strings: TypeAlias = Any
"""An Arrow array of text, possibly chunked, with nulls for empty cells."""

_FOOTNOTE_ROWS = 100
_TIME = re.compile(r"\d[\d\s:./+TZ-]{4,}( ?[AP]M)?")
"""A logger goes on writing it when its sensors have stopped."""
_OUTAGE_ROWS = 10


@dataclass(frozen=True)
class Cells:
    """Rows of a table, held by column as Arrow arrays."""

    columns: list[Strings]
    rows: Array
    """The number of each row in the file, from 1."""
    stored: dict[int, Array] = field(default_factory=dict)
    """By column, the cells that a workbook holds as numbers, with NaN for the others."""

    def take(self, keep: Array) -> "Cells":
        """Return the rows for which `keep` is true."""
        if keep.all():
            return self
        mask = pa.array(keep)
        stored = {j: values[keep] for j, values in self.stored.items()}
        return Cells([column.filter(mask) for column in self.columns], self.rows[keep], stored)

    def text(self, row: int, column: int) -> str:
        """Return one cell's text, stripped; empty for a null."""
        return str(self.columns[column][int(row)].as_py() or "").strip()


def cells_from_rows(rows: Sequence[Sequence[str]], numbers: Sequence[int], width: int) -> Cells:
    """Return rows of equal length as `Cells`. `numbers` are their row numbers in the file."""
    by_column = zip(*rows, strict=True)
    flat = pa.array([cell or None for column in by_column for cell in column], "string")
    return Cells(cut_columns(flat, width), np.array(numbers, dtype=np.int64))


def cut_columns(flat: Strings, width: int) -> list[Strings]:
    """Return columns that lie end to end as slices, which take less memory than arrays would."""
    length = len(flat) // width
    return [flat.slice(j * length, length) for j in range(width)]


def end_to_end(columns: Iterable[Strings]) -> Strings:
    """Return several columns of text as one long one, without copying them."""
    chunks = [chunk for column in columns for chunk in getattr(column, "chunks", [column])]
    return pa.chunked_array(chunks, pa.string())


def join_cells(parts: Sequence[Cells]) -> Cells:
    """Return the rows of consecutive pieces of a file as one `Cells`."""
    if len(parts) == 1:
        return parts[0]
    columns = zip(*(part.columns for part in parts), strict=True)
    return Cells([end_to_end(c) for c in columns], np.concatenate([p.rows for p in parts]))


def as_mask(truths: Any) -> Array:
    """Return Arrow's booleans as NumPy's, with False for null."""
    mask: Array = np.array(pc.fill_null(truths, False), dtype=bool)
    return mask


def matches(text: Strings, pattern: str) -> Array:
    """Return which cells have a match of a regular expression."""
    return as_mask(pc.match_substring_regex(text, pattern))


def blank_cells(text: Strings, where: Array) -> Strings:
    """Return text with some cells null. Older Arrow's `if_else` garbles text that is a slice."""
    return text.take(pa.array(np.arange(len(text)), mask=where)) if where.any() else text


def without_missing(text: Strings, spellings: frozenset[str], seen: set[str]) -> Strings:
    """Strip the cells, and blank those that spell "missing"; add the spellings met to `seen`."""
    text = pc.utf8_trim_whitespace(text)
    absent = pc.is_in(pc.ascii_lower(text), pa.array(["", *spellings], pa.string()))
    if not pc.any(absent).as_py():
        return text
    seen.update(filter(None, pc.unique(text.filter(absent)).to_pylist()))
    return blank_cells(text, as_mask(absent))


def _rows_equal_to(cells: Cells, expected: Sequence[str]) -> Array:
    """Return the positions of the rows whose every cell is the expected one."""
    rows = np.arange(len(cells.rows))
    for j, column in enumerate(cells.columns):
        if not len(rows):
            break
        text = pc.fill_null(pc.utf8_trim_whitespace(column.take(rows) if j else column), "")
        rows = rows[as_mask(pc.equal(text, expected[j]))]
    return rows


def _find_footnotes(cells: Cells, keep: Array, options: ReadOptions) -> list[int]:
    """Return the positions of the last rows, as far up as each holds one piece of text alone."""
    footnotes: list[int] = []
    positions = np.flatnonzero(keep)
    for i in positions[: -_FOOTNOTE_ROWS - 1 : -1]:
        filled = filter(None, (cells.text(i, j) for j in range(len(cells.columns))))
        first, second = next(filled, ""), next(filled, None)
        is_cell = is_number(first) or is_missing(first) or _TIME.fullmatch(first)
        if second or is_cell or cells.rows[i] in options.keep_rows:
            return footnotes[::-1]
        # A lone word right below the table is the label of a row that has no values yet.
        if " " in first or footnotes or (i and not keep[i - 1]):
            footnotes.append(i)
        else:
            break
    return []


def _without_outages(empty: Array, n_rows: int, last: bool) -> Array:
    """Return the empty rows that are only spacing: those in short runs, or at the file's end."""
    runs = np.split(empty, np.flatnonzero(np.diff(empty) > 1) + 1)
    spacing = [run for run in runs if len(run) < _OUTAGE_ROWS or (last and run[-1] == n_rows - 1)]
    return np.concatenate([empty[:0], *spacing])


def keep_data_rows(
    cells: Cells, layout: Layout, options: ReadOptions, last: bool, notes: list[str]
) -> Cells:
    """Return the cells without blank rows, dropped rows and repeats of the header.

    If this is the `last` piece of the file, footnotes go too.
    """
    keep = ~np.isin(cells.rows, options.drop_rows)
    if not all(pa.types.is_string(column.type) for column in cells.columns):
        return cells.take(keep)  # Arrow found numbers in every row.
    empty = _rows_equal_to(cells, [""] * len(cells.columns))
    if options.known.keeps_empty_rows:
        empty = _without_outages(empty, len(keep), last)
    keep[empty] = False
    if layout.header is not None and len(layout.header) > 1:
        repeats = _rows_equal_to(cells, layout.header)
        repeats = repeats[keep[repeats] & ~np.isin(cells.rows[repeats], options.keep_rows)]
        if len(repeats) and not all(map(is_number, filter(None, layout.header))):
            keep[repeats] = False
            notes.append(
                f"Skipped {rows_numbered(cells.rows[repeats].tolist())}, where the header is "
                f"repeated ({Option('keep_rows')})."
            )
    if last and len(cells.columns) > 1 and (footnotes := _find_footnotes(cells, keep, options)):
        keep[footnotes] = False
        texts = (cells.text(footnotes[0], j) for j in range(len(cells.columns)))
        what = f"{rows_numbered(cells.rows[footnotes].tolist())} below the table"
        notes.append(skipped_note(what, next(filter(None, texts)), "keep_rows"))
    return cells.take(keep)
