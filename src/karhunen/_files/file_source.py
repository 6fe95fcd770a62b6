"""What `scan` returns."""

import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from karhunen._sources.arrays import Array
from karhunen._sources.stream import StreamSource
from karhunen._tables.conventions import NO_CONVENTIONS, Conventions
from karhunen.errors import FileError


@dataclass
class FileSource(StreamSource):
    """Files as a source of blocks of rows. None is held open between passes."""

    notes: list[str] = field(default_factory=list, repr=False)
    """A pass may add to them."""
    paths: list[Path] = field(default_factory=list, repr=False)
    read_labels: Callable[[], Iterable[pa.Table]] | None = field(default=None, repr=False)
    pieces: Callable[[], list[StreamSource]] = field(default=list, repr=False)
    """Returns the same rows in parts that can be read apart, as by a cluster's workers."""
    conventions: Conventions = field(default=NO_CONVENTIONS, repr=False)
    alleles: Array | None = field(default=None, repr=False)
    variants: Any = field(default=None, repr=False)
    """For genotypes, what the columns are."""
    copies: Any = field(default=None, repr=False)
    """Keeps on disk any files that were fetched for it."""


def watch_files(paths: Sequence[Path]) -> Callable[[], None]:
    """Return a function that raises once any of these files is no longer as it is now."""
    return partial(_check_unchanged, {path: _stamp(path) for path in paths})


def _stamp(path: Path) -> tuple[int, int, int] | None:
    """Return a file's size, time and a hash of its start, as it may change within one tick."""
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            return status.st_size, status.st_mtime_ns, zlib.crc32(file.read(4096))
    except OSError:
        return None


def _check_unchanged(stamps: dict[Path, Any]) -> None:
    for path, stamp in stamps.items():
        if _stamp(path) != stamp:
            raise FileError(
                f"{path} is truncated, changed or gone since it was opened. Wait until "
                "nothing is writing to it, and scan it again."
            )
