"""A file or standard input, opened, decompressed and recognised by its content."""

import bz2
import gzip
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from karhunen._files.atomic import open_bytes
from karhunen.errors import FileError, LimitError

_COMPRESSIONS: dict[tuple[bytes, ...], Callable[[BinaryIO], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\x00",): lzma.open,
}
MAX_COLUMNS = 1_000_000
MAX_LINE_CHARACTERS = 2**25
MAX_WORKBOOK_BYTES = 2 * 10**9
"""Of a workbook's content, once unpacked."""
MAX_SHEET_CELLS = 50_000_000
"""In the rectangle that holds a sheet's values."""

TOO_LARGE_REMEDY = "Read it in blocks with `karhunen.scan` or `karhunen reduce`."


@dataclass(frozen=True)
class InputFile:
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
        """Yield the bytes as a stream, decompressed, and report any failure as a `FileError`."""
        try:
            with ExitStack() as stack:
                stream: Any = stack.enter_context(open_bytes(self.content))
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
        """Return the error for a broken file. `problem` follows its name, as in "is truncated"."""
        return FileError(f"{self.name} {problem}. Copy or export it again.")


def input_at(path: Path, name: str) -> InputFile:
    """Return the input at a path. A pipe can be read only once, so its bytes are kept."""
    if str(path) == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise FileError("Nothing is piped to standard input. Pipe a table in, or name a file.")
        return InputFile("standard input", sys.stdin.buffer.read())
    return InputFile(name, path.read_bytes() if path.is_fifo() else path)


def check_width(name: str, n_columns: int) -> None:
    """Refuse a table with more columns than the limit."""
    if n_columns > MAX_COLUMNS:
        raise LimitError(
            f"{name} has {n_columns:,} columns, and the limit for a table is {MAX_COLUMNS:,}. "
            "Save the numbers as .npy, and read that with `karhunen.scan` or `karhunen reduce`."
        )
