"""Bytes to text, in pieces that end where a row ends."""

import codecs
import io
from collections.abc import Generator

from karhunen._files.reading import input_file
from karhunen._files.reading.input_file import Input
from karhunen._messages import Option
from karhunen.errors import FileError, LimitError

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_UNICODE += ["utf-32", "utf-32-le", "utf-32-be"]
_CODE_PAGES = ["cp1252", "cp949"]
"""A table has few words to judge by: each further code page captures files meant for these."""
_SAMPLE_BYTES = 2**23
_TAIL_CHARACTERS = 2**16
_LINES_IN_A_CELL = 1000


def encoding_of(source: Input, known: str | None = None) -> str:
    """Return a form of Unicode, or else the `known` code page or a usual one."""
    import chardet  # It is slow to load, and only text needs it.

    with source.open() as stream:
        sample = stream.read(_SAMPLE_BYTES)
    candidates = _UNICODE if known else _UNICODE + _CODE_PAGES
    found = chardet.detect(
        sample, max_bytes=_SAMPLE_BYTES, include_encodings=candidates, no_match_encoding=None
    )
    name = codecs.lookup(found["encoding"] or known or "utf-8").name.removesuffix("-sig")
    return "utf-8" if name == "ascii" else name


def _rest_of_line(stream: io.TextIOWrapper, name: str) -> str:
    line = stream.readline(input_file.MAX_LINE_CHARACTERS)
    if len(line) == input_file.MAX_LINE_CHARACTERS:
        raise LimitError(
            f"{name} has a line of more than {input_file.MAX_LINE_CHARACTERS:,} characters, "
            "which is the limit. Check that it is a table, with one row a line."
        )
    return line


def _whole_rows(stream: io.TextIOWrapper, size: int, name: str) -> str:
    """Read on to the end of the line, and further if that is inside quotes."""
    text = stream.read(size)
    text += _rest_of_line(stream, name)  # Grows in place, where joining would copy it.
    quotes, limit = text.count('"') if '"' in text else 0, len(text) + 2**20
    for _ in range(_LINES_IN_A_CELL):
        if not quotes % 2 or len(text) > limit:
            break
        text += (line := _rest_of_line(stream, name))
        quotes += line.count('"')
    return text


def pieces(source: Input, encoding: str, size: int) -> Generator[tuple[str, bool], None, None]:
    """Yield the text about `size` characters at a time, and whether each piece is the last.

    Lines end in a line feed. Bytes that the encoding lacks are kept as surrogates, so that
    `check_decoded` can give their row.
    """
    with source.open() as raw, io.TextIOWrapper(raw, encoding, errors="surrogateescape") as stream:
        try:
            ahead, last = _whole_rows(stream, size, source.name).removeprefix("\ufeff"), False
            while not last:
                text, ahead = ahead, _whole_rows(stream, max(size, _TAIL_CHARACTERS), source.name)
                # A short end joins this piece, so that totals and footnotes stay with the table.
                if last := len(ahead) < _TAIL_CHARACTERS:
                    text = (text + ahead).rstrip("\x1a")
                yield text.replace("\0", "") if "\0" in text else text, last
        except UnicodeError:
            raise _undecodable(source.name, encoding) from None


def check_decoded(text: str, name: str, encoding: str, first_row: int) -> None:
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        row = first_row + text.count("\n", 0, error.start)
        raise _undecodable(f"{name}, row {row},", encoding) from None


def _undecodable(place: str, encoding: str) -> FileError:
    return FileError(
        f"{place} is not valid {encoding}. Save the file as UTF-8, or name its encoding, as in "
        f"{Option('encoding', 'cp1252')}."
    )
