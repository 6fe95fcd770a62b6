"""A text file to cells: its encoding, its separator and its rows, a piece at a time.

Arrow splits regular text; Python's `csv` takes what Arrow cannot.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice

import numpy as np

from karhunen._files.reading import input_file
from karhunen._files.reading.formats.text.regular import Expected, split_regular
from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.overlap import THREADS, map_ahead
from karhunen._files.reading.parsing.body import Cells, Strings, cells_from_rows, keep_data_rows
from karhunen._files.reading.parsing.layout import Layout, find_layout
from karhunen._files.reading.parsing.numbers import TextTable
from karhunen._files.reading.parsing.spellings import is_missing, is_number
from karhunen._files.reading.wording import rows_numbered, skipped_note
from karhunen._messages import Option, plural, quoted
from karhunen.errors import FileError, LimitError

PIECE_CHARACTERS = 2**22
_HEAD_CHARACTERS = 2**18
_FEWEST_ROWS = 64
_END = "\0"
"""A line added after a piece: an open quote swallows it."""
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""In order of preference: commas and spaces also occur inside cells."""
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
"""A first line that tells Excel the separator."""
_OPEN_QUOTE = {
    sep: re.compile(rf'(?:(?: *+"(?:[^"]|"")*+"| *+(?!"))[^{sep}]*+{sep})*+ *+"(?:[^"]|"")*+\Z')
    for sep in " \t"
}
"""Whole cells, and then a quote that is never closed."""
_UNICODE = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 utf-32-le utf-32-be".split()
_CODE_PAGES = ["cp1252", "cp949"]
"""A table has few words to judge by: each further code page captures files meant for these."""
_SAMPLE_BYTES = 2**23
_TAIL_CHARACTERS = 2**16
_LINES_IN_A_CELL = 1000


@dataclass(frozen=True)
class TextFile:
    """A text file whose encoding, separator and layout are settled."""

    source: InputFile
    options: ReadOptions
    encoding: str
    sep: str
    layout: Layout
    characters_per_cell: float
    notes: list[str]
    stray: str = ""
    """A mark to take off the ends of the lines."""

    def read(
        self, notes: list[str], expected: Expected | None = None, fewest_rows: int = _FEWEST_ROWS
    ) -> Generator[Cells, None, None]:
        """Yield the rows of data, a piece at a time. Notes on skipped rows are added to `notes`.

        In a piece that holds no surprise, the `expected` columns are numbers already.
        """
        width, row = len(self.layout.names), 1
        # Memory goes by the cells of a piece, which are many if short, and by its columns.
        size = int(PIECE_CHARACTERS * min(self.characters_per_cell / 8, 1))
        # Each column of each piece has a price, which wide rows pay off only if they are many.
        size = max(size, min(int(fewest_rows * width * self.characters_per_cell), 4 * size))
        depth = THREADS if width < 1500 else 1

        def without_stray(piece: tuple[str, bool]) -> tuple[str, bool]:
            return _strip_strays(piece[0], self.stray), piece[1]

        def split(piece: tuple[int, tuple[str, bool]]) -> list[Strings] | None:
            position, (text, last) = piece
            # The first piece has the header, and the last may have totals and footnotes.
            return split_regular(text * bool(position), self.sep, width, None if last else expected)

        with (
            closing(_read_pieces(self.source, self.encoding, size)) as texts,
            closing(map_ahead(split, enumerate(map(without_stray, texts)), depth)) as splits,
        ):
            for (_, (text, last)), columns in splits:
                _check_decoded(text, self.source.name, self.encoding, row)
                if row == 1 or row < self.layout.start:
                    text, row = self._below_header(text, row)
                    columns = split_regular(text, self.sep, width)
                if columns is None:
                    cells, count = self._split_irregular(text, row, notes)
                else:
                    count = len(columns[0])
                    cells = Cells(columns, row + np.arange(count))
                row += count
                yield keep_data_rows(cells, self.layout, self.options, last, notes)

    def table(self, cells: Cells) -> TextTable:
        """Return some of the file's cells as a `TextTable`, ready to be read as numbers."""
        return TextTable(self.source.name, self.layout, cells, self.options, self.sep)

    def sample(self) -> TextTable | None:
        """Return the first rows of data, if there are any."""
        with closing(self.read([], fewest_rows=0)) as parts:
            return next((self.table(cells) for cells in parts if len(cells.rows)), None)

    @property
    def is_long(self) -> bool:
        """Whether the stored file is larger than one piece."""
        return self.source.size > PIECE_CHARACTERS

    def _below_header(self, text: str, row: int) -> tuple[str, int]:
        """Cut off the rows above the data, and return the rest with its first row's number."""
        end = 0

        def lines() -> Iterator[str]:
            nonlocal end
            while end < len(text):
                start, end = end, text.find("\n", end) + 1 or len(text)
                yield text[start:end]

        above = _split_lines(lines(), self.sep)
        while row < self.layout.start and next(above, None) is not None:
            row += 1
        return text[end:], row

    def _split_irregular(self, text: str, first: int, notes: list[str]) -> tuple[Cells, int]:
        """Split text with Python's `csv`, and return its cells and its number of rows.

        Remarks are skipped, and rows of the wrong length are mended or refused.
        """
        width, options = len(self.layout.names), self.options
        rows, numbers, remarks, folded = [], [], [], []
        text += "\n" * bool(text and not text.endswith("\n")) + _END
        number = first - 1
        has_quotes = '"' in text
        try:
            for number, raw in enumerate(_split_lines(io.StringIO(text, "\n"), self.sep), first):
                if (row := [cell.strip() for cell in raw]) == [_END]:
                    break
                if has_quotes and self._swallows_rows(raw) and number not in options.keep_rows:
                    raise _stray_quote_error(self.source.name, number)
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
                        raise self._wrong_length_error(number, len(row))
                    row = row[:width] + [""] * (width - len(row))
                rows.append(row)
                numbers.append(number)
            else:
                raise _open_quote_error(self.source.name, number)
        except csv.Error:
            raise _open_quote_error(self.source.name, number + 1) from None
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
        """Whether a quoted cell has several lines, one of which looks like a row with numbers."""
        lines = cell.split("\n") if "\n" in cell else ()
        return any(self.sep in line and any(map(is_number, line.split(self.sep))) for line in lines)

    def _is_spaced(self, words: list[str]) -> bool:
        """Whether a line among those with tabs was typed with spaces."""
        is_whole = self.sep == "\t" and len(words) == len(self.layout.names)
        return is_whole and 2 * sum(map(is_number, words)) > len(words)

    def _is_remark(self, row: list[str]) -> bool:
        """Whether a row of the wrong length is a comment or a lone piece of text."""
        if row[0].startswith("#") and not is_missing(row[0]) and not any(map(is_number, row[-1:])):
            return True
        alone = len(row) == 1 and not is_number(row[0]) and not is_missing(row[0])
        return row[0] == "#" or row[0].startswith("# ") or alone

    def _wrong_length_error(self, row: int, length: int) -> FileError:
        width = len(self.layout.names)
        if length < width:
            cause = "Check that the file is not truncated; if only the row's last cells are "
            cause += f"missing, pass {Option('pad_rows', True)}"
        else:
            cause = "Put quotes round any cell that contains the separator"
        return FileError(
            f"{self.source.name}, row {row}, has {plural(length, 'cell')}, and the "
            f"table has {width:,} columns separated by {_separator_name(self.sep)}. {cause}. "
            f"Otherwise leave the row out with {Option('drop_rows', row)}, or correct "
            f"{Option('sep')} or {Option('header')}."
        )


def _separator_name(sep: str) -> str:
    return _SEPARATORS.get(sep, quoted(sep))


def _open_quote_error(name: str, row: int) -> FileError:
    return FileError(
        f"{name}, row {row}, opens a quote that is not closed, or has a cell of more than "
        f"{csv.field_size_limit():,} characters. Close or remove the quote."
    )


def _stray_quote_error(name: str, row: int) -> FileError:
    return FileError(
        f"{name}, row {row}, opens a quote that is not closed until a later row, so the rows "
        f"between would be lost. Remove the stray quotes; or, if it is one cell of several lines, "
        f"pass {Option('keep_rows', row)}."
    )


def _read_head(source: InputFile, encoding: str) -> str:
    """Return enough of the start of a file's text to judge its layout by."""
    head = ""
    with closing(_read_pieces(source, encoding, _HEAD_CHARACTERS)) as texts:
        for text, _ in texts:
            head += text
            if head.count("\n") >= 100 or (len(head) > 2**22 and head.count("\n") > 3):
                break
            if len(head) > 2**25:
                break
    _check_decoded(head, source.name, encoding, 1)
    return head


def open_text(source: InputFile, options: ReadOptions) -> TextFile | None:
    """Settle a text file's encoding, separator and layout from its start; None if it is blank."""
    notes = []
    encoding = options.encoding or _detect_encoding(source, options.known.encoding)
    if options.encoding is None and encoding != "utf-8":
        notes.append(f"Read the text as {encoding} ({Option('encoding')}).")
    head = _read_head(source, encoding)
    sep = options.sep or ("\t" if options.format == "tsv" else None)
    if declared := _DECLARATION.match(head):
        head = "\n" + head[declared.end() :]
        if sep is None and declared[1].isascii() and declared[1] != '"':
            sep = declared[1]
            how = f"{_separator_name(sep)}, as the first line says"
            notes.append(f"Cells are separated by {how} ({Option('sep')}).")
    stray = _find_stray_mark(head, sep)
    head = _strip_strays(head, stray)
    if sep is None:
        sep = _detect_separator(head, options.known.separator)
        if sep != ("\t" if ".tsv" in source.name.lower() else ","):
            notes.append(f"Cells are separated by {_separator_name(sep)} ({Option('sep')}).")
    if sep == " ":
        head = re.sub(r"(?m)^# +", "#", head)  # The mark of a comment is not a cell.
    layout = find_layout(_split_rows(head, sep, source.name), source.name, options)
    if layout is None:
        return None
    if sep == " " and layout.header and len(layout.names[0]) > 1:
        layout.names[0] = layout.names[0].removeprefix("#")
    per_cell = max(len(head) / (len(layout.names) * (head.count("\n") + 1)), 2)
    return TextFile(source, options, encoding, sep, layout, per_cell, notes + layout.notes, stray)


def text_rows(source: InputFile, options: ReadOptions) -> Iterator[list[str]]:
    """Yield the rows of a small file whose rows differ in length, so that no separator is even."""
    encoding = options.encoding or _detect_encoding(source, options.known.encoding)
    text = "".join(piece for piece, _ in _read_pieces(source, encoding, PIECE_CHARACTERS))
    _check_decoded(text, source.name, encoding, 1)
    lines = [line for line in text.split("\n") if line.strip()]
    usual = (sep for sep in _SEPARATORS if 2 * sum(sep in line for line in lines) >= len(lines))
    return _split_rows(text, options.sep or next(usual, " "), source.name)


# Lines to rows of cells, and which character separates them.


def _split_rows(text: str, sep: str, name: str = "") -> Iterator[list[str]]:
    """Yield the text's rows of stripped cells, blank rows too, and refuse an unclosed quote."""
    number = 0
    try:
        for number, row in enumerate(_split_lines(io.StringIO(text, "\n"), sep), 1):  # noqa: B007
            yield list(map(str.strip, row))
    except csv.Error:
        raise _open_quote_error(name, number + 1) from None


def _split_lines(lines: Iterable[str], sep: str) -> Iterator[list[str]]:
    """Split lines into rows of cells, reading no further than the row that is yielded.

    A space as `sep` stands for any run of white space.
    """
    if sep == " ":
        lines = (_tabs_to_spaces(line).strip(" \n") + "\n" for line in lines)
    if sep in " \t":
        lines = _escape_stray_quotes(lines, sep)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _tabs_to_spaces(line: str) -> str:
    """Return a line with spaces for its tabs.

    Beside a run of numbers, a name that tabs set off is quoted, so that it stays one cell.
    """
    if "\t" not in line or '"' in line:
        return line.replace("\t", " ")
    parts = [part.split() for part in line.split("\t")]
    is_run = [all(is_number(x) or is_missing(x) for x in part) for part in parts]
    if not any(run and len(part) > 1 for run, part in zip(is_run, parts, strict=True)):
        return line.replace("\t", " ")
    texts = zip(map(" ".join, parts), is_run, strict=True)
    return " ".join(text if run else f'"{text}"' for text, run in texts)


def _escape_stray_quotes(lines: Iterable[str], sep: str) -> Iterator[str]:
    """Yield the lines with stray quotes escaped, so that they stay in their cells.

    Programs that separate by tabs or spaces seldom quote, so a word may start with a quote. One is
    stray if it is still open at the end of a line that is otherwise a row like the last.
    """
    last = ""
    for line in lines:
        if '"' not in line:
            last = line
        elif _OPEN_QUOTE[sep].match(line) and _is_row_like(line, last, sep):
            cells = line.rstrip("\n").split(sep)
            escaped = ('"' + x.replace('"', '""') + '"' if '"' in x else x for x in cells)
            line = sep.join(escaped) + "\n"
        yield line


def _is_row_like(line: str, other: str, sep: str) -> bool:
    """Whether a line ends in a number, and has numbers where the `other` line has them."""
    cells, others = (text.rstrip("\n").split(sep.strip(" ") or None) for text in (line, other))
    if not is_number(cells[-1].strip()):
        return False
    numbers = [x.strip() for x, y in zip(cells, others, strict=False) if is_number(y.strip())]
    is_alike = all(is_number(x) or is_missing(x) or '"' in x for x in numbers)
    return not numbers or (is_alike and len(cells) <= len(others))


def _separator_score(sample: str, sep: str) -> tuple[float, float]:
    """Score a separator: the share of rows of the usual length, and of numbers in their cells."""
    try:
        rows = [row for row in _split_rows(sample, sep) if any(row)]
    except FileError:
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
        by_tabs, by_spaces = (list(_split_rows("".join(lines), sep)) for sep in "\t ")
    except FileError:
        return False
    lengths = [Counter(map(len, rows)) for rows in (by_tabs, by_spaces)]
    cells = (cell for row in by_tabs[-20:] for cell in row[:50] if " " in cell)
    has_runs = any(all(map(is_number, cell.split())) and not is_number(cell) for cell in cells)
    if has_runs:
        return lengths[1].most_common(1)[0][1] > 0.7 * len(by_spaces)
    return len(lengths[1]) == 1 < len(lengths[0]) and min(lengths[1]) == min(lengths[0]) > 1


def _strip_strays(text: str, mark: str) -> str:
    """Take a mark off the ends of the lines."""
    return "\n".join(line.rstrip(mark + " ") for line in text.split("\n")) if mark else text


def _find_stray_mark(head: str, stated: str | None) -> str:
    """Return a separator that only ends lines, as left by a spreadsheet that uses another."""
    lines = [line.rstrip(" ") for line in islice(filter(str.strip, head.split("\n")), 200)]
    for mark in (";,", ";", ",", "\t", "|"):
        ended = [line.rstrip(mark) for line in lines if line.endswith(tuple(mark))]
        is_noise = len(ended) == len(lines) or 2 * sum(x[-1:].isdigit() for x in ended) > len(ended)
        # Rows whose last cells are blank have as many separators as the header has between names.
        counts = Counter(line.count(mark) for line in lines)
        is_noise = is_noise and not (len(counts) == 1 and len(ended) < len(lines))
        if ended and is_noise and mark != stated:
            rest = _strip_strays("\n".join(lines), mark)
            is_mixed = len(mark) > 1 and all(line[-2:] in (mark, mark[::-1]) for line in lines)
            sep = stated or _detect_separator(rest)
            if (is_mixed or sep not in mark) and _separator_score(rest, sep)[0] > 0.7:
                return mark
    return ""


def _detect_separator(head: str, known: str | None = None) -> str:
    """Return the usual or `known` separator that gives the most even rows and the most numbers."""
    lines = (line for line in io.StringIO(head, newline="\n") if line.strip())
    sample = list(islice(lines, 1000))
    while len(sample) > 8 and min(map(len, sample[-8:])) > 2**15:  # A few long rows are enough.
        sample.pop()
    if not all(line.startswith("#") for line in sample[-3:]):
        sample = [line for line in sample if not line.startswith("#")]
    # In a long sample, the later lines are the table's rather than a preamble's.
    text = "".join(sample[-100:] if all(line.count('"') % 2 == 0 for line in sample) else sample)
    merits = {x: _separator_score(text, x) for x in (*_SEPARATORS, known) if x and x in text}
    if "\t" in merits and _tabs_are_spacing(sample):
        return " "
    if any(merits.get(sep, (0, 0))[0] > 0.7 for sep in "\t;|") or merits.get(" ", (0, 0))[0] < 0.5:
        merits.pop(" ", None)
    scores = {sep: even * (0.5 + numbers) for sep, (even, numbers) in merits.items() if even}
    return max(scores, key=scores.__getitem__, default=",")


# Bytes to text, in pieces that end where a row ends.


def _detect_encoding(source: InputFile, known: str | None) -> str:
    """Detect a file's encoding: a form of Unicode, or else the `known` code page or a usual one."""
    import chardet  # It is slow to load, and only text needs it.

    with source.open() as stream:
        sample = stream.read(_SAMPLE_BYTES)
    candidates = _UNICODE if known else _UNICODE + _CODE_PAGES
    guess = chardet.detect(
        sample, max_bytes=_SAMPLE_BYTES, include_encodings=candidates, no_match_encoding=None
    )
    name = codecs.lookup(guess["encoding"] or known or "utf-8").name.removesuffix("-sig")
    return "utf-8" if name == "ascii" else name


def _rest_of_line(stream: io.TextIOWrapper, name: str) -> str:
    """Read to the end of the line, and refuse one that is longer than the limit."""
    line = stream.readline(input_file.MAX_LINE_CHARACTERS)
    if len(line) == input_file.MAX_LINE_CHARACTERS:
        raise LimitError(
            f"{name} has a line of more than {input_file.MAX_LINE_CHARACTERS:,} characters, "
            "which is the limit. Check that it is a table, with one row a line."
        )
    return line


def _read_whole_rows(stream: io.TextIOWrapper, size: int, name: str) -> str:
    """Read `size` characters and on to the end of the line, or further if that is in quotes."""
    text = stream.read(size)
    text += _rest_of_line(stream, name)  # Grows in place, where joining would copy it.
    quotes = text.count('"') if '"' in text else 0
    limit = len(text) + 2**20
    for _ in range(_LINES_IN_A_CELL):
        if not quotes % 2 or len(text) > limit:
            break
        text += (line := _rest_of_line(stream, name))
        quotes += line.count('"')
    return text


def _read_pieces(
    source: InputFile, encoding: str, size: int
) -> Generator[tuple[str, bool], None, None]:
    """Yield the text about `size` characters at a time, and whether each piece is the last.

    Lines end in a line feed. Bytes that the encoding lacks are kept as surrogates, so that
    `_check_decoded` can give their row.
    """
    with source.open() as raw, io.TextIOWrapper(raw, encoding, errors="surrogateescape") as stream:
        try:
            ahead = _read_whole_rows(stream, size, source.name).removeprefix("\ufeff")
            last = False
            while not last:
                text = ahead
                ahead = _read_whole_rows(stream, max(size, _TAIL_CHARACTERS), source.name)
                # A short end joins this piece, so that totals and footnotes stay with the table.
                if last := len(ahead) < _TAIL_CHARACTERS:
                    text = (text + ahead).rstrip("\x1a")
                yield text.replace("\0", "") if "\0" in text else text, last
        except UnicodeError:
            raise _undecodable_error(source.name, encoding) from None


def _check_decoded(text: str, name: str, encoding: str, first_row: int) -> None:
    """Refuse text that has bytes which its encoding lacks, and name their row."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        row = first_row + text.count("\n", 0, error.start)
        raise _undecodable_error(f"{name}, row {row},", encoding) from None


def _undecodable_error(place: str, encoding: str) -> FileError:
    return FileError(
        f"{place} is not valid {encoding}. Save the file as UTF-8, or name its encoding, as in "
        f"{Option('encoding', 'cp1252')}."
    )
