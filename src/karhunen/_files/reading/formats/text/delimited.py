"""Delimited text to cells. Arrow splits regular text; Python's `csv` takes what Arrow cannot."""

import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from karhunen._files.reading.formats.text.decoding import check_decoded, encoding_of, pieces
from karhunen._files.reading.formats.text.regular import Expected, split_regular
from karhunen._files.reading.input_file import Input
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.overlap import THREADS, ahead
from karhunen._files.reading.parsing.body import Cells, cells_from_rows, data_rows
from karhunen._files.reading.parsing.layout import Layout, find_layout
from karhunen._files.reading.parsing.notation import Table
from karhunen._files.reading.parsing.spellings import is_missing, is_number
from karhunen._files.reading.wording import rows_numbered, skipped_note
from karhunen._messages import Option, quoted
from karhunen.errors import FileError

PIECE_CHARACTERS = 2**22
_HEAD_CHARACTERS = 2**18
_END = "\0"
"""A line added after a piece: an open quote swallows it."""
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""In order of preference: commas and spaces also occur inside cells."""
DECLARATION = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
"""A first line that tells Excel the separator."""
_OPEN_QUOTE = {
    sep: re.compile(rf'(?:(?: *+"(?:[^"]|"")*+"| *+(?!"))[^{sep}]*+{sep})*+ *+"(?:[^"]|"")*+\Z')
    for sep in " \t"
}
"""Whole cells, and then a quote that is never closed."""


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


# Lines to rows of cells, and which character separates them.


def split_rows(text: str, sep: str) -> Iterator[list[str]]:
    """Yield a row for each record, blank ones too."""
    for row in records(io.StringIO(text, newline="\n"), sep):
        yield [cell.strip() for cell in row]


def records(lines: Iterable[str], sep: str) -> Iterator[list[str]]:
    """Read no further than the record yielded. A space stands for any run of white space."""
    if sep == " ":
        lines = (_spaced(line).strip(" \n") + "\n" for line in lines)
    if sep in " \t":
        lines = _with_stray_quotes_kept(lines, sep)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _spaced(line: str) -> str:
    """Beside a run of numbers, a name that tabs set off is one cell whatever spaces it has."""
    if "\t" not in line or '"' in line:
        return line.replace("\t", " ")
    parts = [part.split() for part in line.split("\t")]
    is_run = [all(is_number(x) or is_missing(x) for x in part) for part in parts]
    if not any(run and len(part) > 1 for run, part in zip(is_run, parts, strict=True)):
        return line.replace("\t", " ")
    texts = zip(map(" ".join, parts), is_run, strict=True)
    return " ".join(text if run else f'"{text}"' for text, run in texts)


def _with_stray_quotes_kept(lines: Iterable[str], sep: str) -> Iterator[str]:
    """Programs that separate by tabs or spaces seldom quote, so a word may start with a quote.

    One is stray if it is still open at the end of a line that is otherwise a row like the last.
    """
    last = ""
    for line in lines:
        if '"' not in line:
            last = line
        elif _OPEN_QUOTE[sep].match(line) and _is_row_like(line, last, sep):
            cells = line.rstrip("\n").split(sep)
            line = (
                sep.join('"' + x.replace('"', '""') + '"' if '"' in x else x for x in cells) + "\n"
            )
        yield line


def _is_row_like(line: str, other: str, sep: str) -> bool:
    cells, others = (text.rstrip("\n").split(sep.strip(" ") or None) for text in (line, other))
    if not is_number(cells[-1].strip()):
        return False
    numbers = [x.strip() for x, y in zip(cells, others, strict=False) if is_number(y.strip())]
    is_alike = all(is_number(x) or is_missing(x) or '"' in x for x in numbers)
    return not numbers or (is_alike and len(cells) <= len(others))


def _merit(sample: str, sep: str) -> tuple[float, float]:
    """Return the share of rows that have the usual length, and the share of their cells that
    are numbers."""
    try:
        rows = [row for row in split_rows(sample, sep) if any(row)]
    except csv.Error:
        return 0, 0
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    if not lengths:
        return 0, 0
    usual = max(lengths, key=lambda length: lengths[length] * length)
    # A header may be one cell short, and a row may end in a separator.
    near = sum(lengths[usual + step] for step in (-1, 1)) if sep in "\t;|" else 0
    cells = [cell for row in [row for row in rows if len(row) == usual][-20:] for cell in row[:50]]
    numbers = sum(is_number(cell) or is_missing(cell) for cell in cells)
    return (lengths[usual] + near / 2) / len(rows), numbers / len(cells)


def _tabs_are_spacing(lines: list[str]) -> bool:
    """Whether tabs only line up columns: some rows have more of them, or spaces in their place."""
    try:
        by_tabs, by_spaces = (list(split_rows("".join(lines), sep)) for sep in "\t ")
    except csv.Error:
        return False
    lengths = [Counter(map(len, rows)) for rows in (by_tabs, by_spaces)]
    cells = (cell for row in by_tabs[-20:] for cell in row[:50] if " " in cell)
    has_runs = any(all(map(is_number, cell.split())) and not is_number(cell) for cell in cells)
    if has_runs:
        return lengths[1].most_common(1)[0][1] > 0.7 * len(by_spaces)
    return len(lengths[1]) == 1 < len(lengths[0]) and min(lengths[1]) == min(lengths[0]) > 1


def without_strays(text: str, mark: str) -> str:
    """Take a mark off the ends of the lines."""
    return "\n".join(line.rstrip(mark + " ") for line in text.split("\n")) if mark else text


def stray_mark(head: str, given: str | None) -> str:
    """Return a separator that only ends lines, as left by a spreadsheet that uses another."""
    lines = [line.rstrip(" ") for line in islice(filter(str.strip, head.split("\n")), 200)]
    for mark in (";,", ";", ",", "\t", "|"):
        ended = [line.rstrip(mark) for line in lines if line.endswith(tuple(mark))]
        is_noise = len(ended) == len(lines) or 2 * sum(x[-1:].isdigit() for x in ended) > len(ended)
        # Rows whose last cells are blank have as many separators as the header has between names.
        counts = Counter(line.count(mark) for line in lines)
        is_noise = is_noise and not (len(counts) == 1 and len(ended) < len(lines))
        if ended and is_noise and mark != given:
            rest = without_strays("\n".join(lines), mark)
            is_mixed = len(mark) > 1 and all(line[-2:] in (mark, mark[::-1]) for line in lines)
            sep = given or separator_of(rest)
            if (is_mixed or sep not in mark) and _merit(rest, sep)[0] > 0.7:
                return mark
    return ""


def separator_of(head: str, known: str | None = None) -> str:
    """Return the usual or `known` separator that gives the most even rows and the most numbers."""
    lines = (line for line in io.StringIO(head, newline="\n") if line.strip())
    sample = list(islice(lines, 1000))
    if not all(line.startswith("#") for line in sample[-3:]):
        sample = [line for line in sample if not line.startswith("#")]
    # In a long sample, the later lines are the table's rather than a preamble's.
    text = "".join(sample[-100:] if all(line.count('"') % 2 == 0 for line in sample) else sample)
    merits = {sep: _merit(text, sep) for sep in (*SEPARATORS, known) if sep and sep in text}
    if "\t" in merits and _tabs_are_spacing(sample):
        return " "
    if any(merits.get(sep, (0, 0))[0] > 0.7 for sep in "\t;|") or merits.get(" ", (0, 0))[0] < 0.5:
        merits.pop(" ", None)
    scores = {sep: even * (0.5 + numbers) for sep, (even, numbers) in merits.items() if even}
    return max(scores, key=scores.__getitem__, default=",")
