"""A file or standard input, opened, decompressed and recognised by its content."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from karhunen._files.reading.options import FORMATS, ReadOptions
from karhunen.errors import FileError

_COMPRESSIONS: dict[tuple[bytes, ...], Callable[[BinaryIO], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\x00",): lzma.open,
}
_SIGNATURES = {
    b"\x93NUMPY": "npy",
    b"PAR1\x15": "parquet",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
}
_FOREIGN = {
    (b"%pdf-",): "a PDF document",
    (b"<!doctype html", b"<html", b"<table"): "a web page",
    (b"<?xml",): "XML",
    (b'{"', b"[{", b"{\n", b"[\n", b"{\r", b"[\r"): "JSON",
    (b"\x89hdf",): "an HDF5 file",
    (b"\x89png", b"\xff\xd8\xff"): "a picture",
    (b"(\xb5/\xfd",): "compressed with Zstandard",
    (b"arrow1\x00",): "a Feather file",
    (b"$fl2", b"$fl3"): "an SPSS file",
    (b"matlab 5.0", b"matlab 7.3"): "a MATLAB file",
    (b"rdx2\n", b"rdx3\n", b"x\n\x00\x00"): "an R data file",
    (b"sqlite format 3\x00",): "an SQLite database",
    (b"cdf\x01", b"cdf\x02", b"cdf\x05"): "a NetCDF file, for `karhunen eof`",
    (b"<stata_dta>",): "a Stata file",
    (b"\x80\x04\x95", b"\x80\x05\x95"): "a Python pickle",
    (b"version https://git-lfs",): "a Git LFS pointer, not the data",
}
_NOT_TEXT = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1e]|\x00{6}")
_WIDE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")
_WIDE_DIGIT = re.compile(rb"[0-9.,;\t]\x00")
_BINARY_SUFFIXES = {".npy": "npy", ".parquet": "parquet", ".pq": "parquet"}


@dataclass(frozen=True)
class Input:
    """Bytes that can be read more than once. `name` is for messages."""

    name: str
    content: Path | bytes = field(repr=False)
    partition: dict[str, Any] = field(default_factory=dict)
    """The columns that the names of its folders give it, as Arrow scalars."""

    @property
    def size(self) -> int:
        """In bytes, as stored."""
        return self.content.stat().st_size if isinstance(self.content, Path) else len(self.content)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        try:
            with ExitStack() as stack:
                source = self.content
                stream: Any = stack.enter_context(
                    source.open("rb") if isinstance(source, Path) else io.BytesIO(source)
                )
                start = stream.read(10)
                stream.seek(0)
                for signatures, unpack in _COMPRESSIONS.items():
                    if start.startswith(signatures):
                        stream = stack.enter_context(unpack(stream))
                yield stream
        except EOFError:
            raise self.damaged("is truncated: its compressed data ends early") from None
        except (gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
            raise self.damaged(f"is damaged ({error})") from None
        except OSError as error:
            raise FileError(
                f"{self.name} cannot be read: {error.strerror or error}. "
                "Check the file and its permissions, and that no other program has locked it."
            ) from None

    def damaged(self, problem: str) -> FileError:
        return FileError(f"{self.name} {problem}. Copy or export it again.")


def input_at(path: Path, name: str) -> Input:
    """Return the input at a path. A pipe can be read only once, so its bytes are kept."""
    if str(path) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise FileError("Nothing is piped to standard input. Pipe a table in, or name a file.")
        return Input("standard input", sys.stdin.buffer.read())
    return Input(name, path.read_bytes() if path.is_fifo() else path)


def format_of(source: Input, options: ReadOptions) -> str:
    """Return text, workbook, parquet or npy. Many an `.xls` is really text, so content decides."""
    if options.format is not None:
        return FORMATS[options.format]
    with source.open() as stream:
        start = stream.read(4096)
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            return kind
    for signatures, description in _FOREIGN.items():
        if start.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith(signatures):
            raise FileError(
                f"{source.name} is {description}. Save the table as CSV, xlsx, Parquet or .npy; "
                "or, if it is delimited text after all, pass --format csv."
            )
    kind = _BINARY_SUFFIXES.get(Path(source.name).suffix.lower(), "text")
    if kind == "text" and not (options.encoding or options.sep) and _is_binary(start):
        raise FileError(
            f"{source.name} is not text, but a binary file of an unknown format. Save the table as "
            "CSV, xlsx, Parquet or .npy; or, if it is delimited text after all, pass --format csv."
        )
    return kind


def _is_binary(start: bytes) -> bool:
    start = start.rstrip(b"\0")  # Some programs pad text.
    odd = len(_NOT_TEXT.findall(start))
    # The letters of UTF-16 and UTF-32 may hold any byte.
    is_wide = start.startswith(_WIDE_MARKS) or len(_WIDE_DIGIT.findall(start)) > odd
    return odd > 3 + len(start) / 50 and not is_wide
