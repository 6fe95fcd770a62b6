"""Checks that what a command writes cannot harm what it reads."""

from collections.abc import Iterable
from pathlib import Path

from karhunen._files.atomic import check_writable
from karhunen._files.reading.shards import find_paths
from karhunen.errors import FileError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str]) -> None:
    """Refuse, before any work, to write over an input or twice to one file."""
    read = [path for each in inputs for path in find_paths(each) if path.exists()]
    written = [path for path in outputs if path is not None]
    for position, path in enumerate(written):
        if path.exists() and any(path.samefile(other) for other in read):
            raise FileError(f"{path} is an input, and will not be written over. Give another name.")
        if path.resolve() in (other.resolve() for other in written[:position]):
            raise FileError(f"Two outputs would both be written to {path}. Give each its own name.")
        check_writable(path)
