"""Delimited text to cells. Arrow splits regular text; Python's `csv` takes what Arrow cannot."""

import csv
import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from karhunen._files.reading.formats.text.decoding import check_decoded, encoding_of, pieces
from karhunen._files.reading.formats.text.regular import Expected, split_regular
from karhunen._files.reading.formats.text.separators import (
    DECLARATION,
    SEPARATORS,
    records,
    separator_of,
    split_rows,
    stray_mark,
    without_strays,
)
from karhunen._files.reading.inputs import Input
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.overlap import THREADS, ahead
from karhunen._files.reading.parsing.cells import Cells, cells_from_rows, data_rows
from karhunen._files.reading.parsing.layout import Layout, find_layout
from karhunen._files.reading.parsing.notation import Table
from karhunen._files.reading.parsing.spellings import is_missing, is_number
from karhunen._files.reading.wording import rows_numbered, skipped_note
from karhunen._option import Option
from karhunen._text import quoted
from karhunen.errors import FileError

PIECE_CHARACTERS = 2**22
_HEAD_CHARACTERS = 2**18
_END = "\0"
"""A line added after a piece: an open quote swallows it."""


@dataclass(frozen=True)
class TextTable:
    """A text file whose encoding, separator and layout are settled."""

    source: Input
    options: ReadOptions
    encoding: str
    sep: str
    layout: Layout
    characters_per_cell: float
    notes: list[str]
    stray: str = ""
    """A mark to take off the ends of the lines."""

    def read(
        self, notes: list[str], expected: Expected | None = None
    ) -> Generator[Cells, None, None]:
        """Yield the rows of data, a piece at a time. Notes on skipped rows are added to `notes`.

        In a piece that holds no surprise, the `expected` columns are numbers already.
        """
        width, row = len(self.layout.names), 1
        # Memory goes by the cells of a piece, which are many if short, and by its columns.
        size = int(PIECE_CHARACTERS * min(self.characters_per_cell / 8, 1))
        depth = THREADS if width < 1500 else 1

        def tidied(piece: tuple[str, bool]) -> tuple[str, bool]:
            return without_strays(piece[0], self.stray), piece[1]

        def split(piece: tuple[int, tuple[str, bool]]) -> "pa.Table | None":
            position, (text, last) = piece
            # The first piece has the header, and the last may have totals and footnotes.
            return split_regular(text * bool(position), self.sep, width, None if last else expected)

        with (
            closing(pieces(self.source, self.encoding, size)) as texts,
            closing(ahead(split, enumerate(map(tidied, texts)), depth)) as splits,
        ):
            for (_, (text, last)), table in splits:
                check_decoded(text, self.source.name, self.encoding, row)
                if row == 1 or row < self.layout.start:
                    text, row = self._below_header(text, row)
                    table = split_regular(text, self.sep, width)
                if table is None:
                    cells, count = self._split_irregular(text, row, notes)
                else:
                    cells, count = Cells(table.columns, row + np.arange(len(table))), len(table)
                row += count
                yield data_rows(cells, self.layout, self.options, last, notes)

    def table(self, cells: Cells) -> Table:
        return Table(self.source.name, self.layout, cells, self.options, self.sep)

    def sample(self) -> Table | None:
        """Return the first rows of data, if there are any."""
        with closing(self.read([])) as parts:
            return next((self.table(cells) for cells in parts if len(cells.rows)), None)

    @property
    def is_long(self) -> bool:
        return self.source.size > PIECE_CHARACTERS

    def _below_header(self, text: str, row: int) -> tuple[str, int]:
        """Cut off the rows above the data, and return the rest with its first row's number."""
        end = 0

        def lines() -> Iterator[str]:
            nonlocal end
            while end < len(text):
                start, end = end, text.find("\n", end) + 1 or len(text)
                yield text[start:end]

        above = records(lines(), self.sep)
        while row < self.layout.start and next(above, None) is not None:
            row += 1
        return text[end:], row

    def _split_irregular(self, text: str, first: int, notes: list[str]) -> tuple[Cells, int]:
        """Return the cells, and the number of rows that the text holds."""
        width, options = len(self.layout.names), self.options
        rows, numbers, remarks, folded = [], [], [], []
        text += "\n" * bool(text and not text.endswith("\n")) + _END
        number, has_quotes = first - 1, '"' in text
        try:
            for number, raw in enumerate(records(io.StringIO(text, "\n"), self.sep), first):
                if (row := [cell.strip() for cell in raw]) == [_END]:
                    break
                if has_quotes and self._swallows_rows(raw) and number not in options.keep_rows:
                    raise _stray_quote(self.source.name, number)
                if has_quotes and any(map(self._has_lines_of_numbers, raw)):
                    folded.append(number)
                if not any(row) or number in options.drop_rows:
                    row = [""] * width
                elif len(row) != width and self._is_spaced(spaced := " ".join(row).split()):
                    row = spaced
                elif len(row) != width:
                    if self._is_remark(row) and number not in options.keep_rows:
                        remarks.append((number, self.sep.join(row)))
                        continue
                    if any(row[width:]) or (len(row) < width and not options.pad_rows):
                        raise self._wrong_length(number, len(row))
                    row = row[:width] + [""] * (width - len(row))
                rows.append(row)
                numbers.append(number)
            else:
                raise _open_quote(self.source.name, number)
        except csv.Error:
            raise _open_quote(self.source.name, number + 1) from None
        if folded:
            notes.append(
                f"In {rows_numbered(folded)}, quotes join several lines with numbers into one "
                "cell. If those are rows, remove the quotes."
            )
        if remarks:
            what = f"the remarks in {rows_numbered([row for row, _ in remarks])}"
            notes.append(skipped_note(what, remarks[0][1], "keep_rows"))
        return cells_from_rows(rows, numbers, width), number - first

    def _swallows_rows(self, row: list[str]) -> bool:
        """Whether lines that are rows in their own right lie between two stray quotes."""
        if not any("\n" in cell for cell in row):
            return False
        width = len(self.layout.names)
        for place, cell in enumerate(row):
            first, *others = (line.split(self.sep) for line in cell.split("\n"))
            if width > 2 and self.sep != " " and any(len(each) == width for each in others[:-1]):
                return True
            if others:  # With the cells around them, the first and the last line may be whole rows.
                ends = [*row[:place], *first], [*others[-1], *row[place + 1 :]]
                if all(len(end) == width and any(map(is_number, end)) for end in ends):
                    return True
        return False

    def _has_lines_of_numbers(self, cell: str) -> bool:
        lines = cell.split("\n") if "\n" in cell else ()
        return any(self.sep in line and any(map(is_number, line.split(self.sep))) for line in lines)

    def _is_spaced(self, words: list[str]) -> bool:
        """Whether a line among those with tabs was typed with spaces."""
        is_whole = self.sep == "\t" and len(words) == len(self.layout.names)
        return is_whole and 2 * sum(map(is_number, words)) > len(words)

    def _is_remark(self, row: list[str]) -> bool:
        if row[0].startswith("#") and not is_missing(row[0]) and not any(map(is_number, row[-1:])):
            return True
        alone = len(row) == 1 and not is_number(row[0]) and not is_missing(row[0])
        return row[0] == "#" or row[0].startswith("# ") or alone

    def _wrong_length(self, row: int, length: int) -> FileError:
        width = len(self.layout.names)
        if length < width:
            cause = "Check that the file is not truncated; if only the row's last cells are "
            cause += f"missing, pass {Option('pad_rows', True)}"
        else:
            cause = "Put quotes round any cell that contains the separator"
        return FileError(
            f"{self.source.name}, row {row}, has {length:,} cell{'s' * (length != 1)}, and the "
            f"table has {width:,} columns separated by {_called(self.sep)}. {cause}. Otherwise "
            f"leave the row out with {Option('drop_rows', row)}, or correct {Option('sep')} or "
            f"{Option('header')}."
        )


def _called(sep: str) -> str:
    return SEPARATORS.get(sep, quoted(sep))


def _open_quote(name: str, row: int) -> FileError:
    return FileError(
        f"{name}, row {row}, opens a quote that is not closed, or has a cell of more than "
        f"{csv.field_size_limit():,} characters. Close or remove the quote."
    )


def _stray_quote(name: str, row: int) -> FileError:
    return FileError(
        f"{name}, row {row}, opens a quote that is not closed until a later row, so the rows "
        f"between would be lost. Remove the stray quotes; or, if it is one cell of several lines, "
        f"pass {Option('keep_rows', row)}."
    )


def _head(source: Input, encoding: str) -> str:
    """Return enough of the text to judge the layout by."""
    head = ""
    with closing(pieces(source, encoding, _HEAD_CHARACTERS)) as texts:
        for text, _ in texts:
            head += text
            if head.count("\n") >= 100 or (len(head) > 2**22 and head.count("\n") > 3):
                break
            if len(head) > 2**25:
                break
    check_decoded(head, source.name, encoding, 1)
    return head


def _head_rows(head: str, sep: str, name: str) -> Iterator[list[str]]:
    number = 0
    try:
        for number, row in enumerate(split_rows(head, sep), 1):  # noqa: B007
            yield row
    except csv.Error:
        raise _open_quote(name, number + 1) from None


def open_text(source: Input, options: ReadOptions) -> TextTable | None:
    """Settle how to read a text file, from its first rows. Return None if it is blank."""
    notes = []
    encoding = options.encoding or encoding_of(source, options.known.encoding)
    if options.encoding is None and encoding != "utf-8":
        notes.append(f"Read the text as {encoding} ({Option('encoding')}).")
    head = _head(source, encoding)
    sep = options.sep or ("\t" if options.format == "tsv" else None)
    if declared := DECLARATION.match(head):
        head = "\n" + head[declared.end() :]
        if sep is None and declared[1].isascii() and declared[1] != '"':
            sep = declared[1]
            notes.append(
                f"Cells are separated by {_called(sep)}, as the first line says ({Option('sep')})."
            )
    head = without_strays(head, stray := stray_mark(head, sep))
    if sep is None:
        sep = separator_of(head, options.known.separator)
        if sep != ("\t" if ".tsv" in source.name.lower() else ","):
            notes.append(f"Cells are separated by {_called(sep)} ({Option('sep')}).")
    if sep == " ":
        head = re.sub(r"(?m)^# +", "#", head)  # The mark of a comment is not a cell.
    layout = find_layout(_head_rows(head, sep, source.name), source.name, options)
    if layout is None:
        return None
    if sep == " " and layout.header and len(layout.names[0]) > 1:
        layout.names[0] = layout.names[0].removeprefix("#")
    per_cell = max(len(head) / (len(layout.names) * (head.count("\n") + 1)), 2)
    return TextTable(source, options, encoding, sep, layout, per_cell, notes + layout.notes, stray)


def text_rows(source: Input, options: ReadOptions) -> Iterator[list[str]]:
    """Yield the rows of a small file whose rows differ in length, so that no separator is even."""
    encoding = options.encoding or encoding_of(source, options.known.encoding)
    text = "".join(piece for piece, _ in pieces(source, encoding, PIECE_CHARACTERS))
    check_decoded(text, source.name, encoding, 1)
    lines = [line for line in text.split("\n") if line.strip()]
    usual = (sep for sep in SEPARATORS if 2 * sum(sep in line for line in lines) >= len(lines))
    return _head_rows(text, options.sep or next(usual, " "), source.name)
