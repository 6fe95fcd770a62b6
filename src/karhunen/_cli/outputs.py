"""Checks that what a command writes cannot harm what it reads."""

from collections.abc import Iterable
from pathlib import Path

from karhunen._files.atomic import check_writable, expanded
from karhunen._files.reading.shards import find_paths
from karhunen._files.scan import is_annotated
from karhunen.errors import FileError


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str]) -> None:
    """Refuse, before any work, to write over an input or twice to one file."""
    found = ([expanded(each)] if is_annotated(each) else find_paths(each) for each in inputs)
    read = [path for paths in found for path in paths if path.exists()]
    written = [path for path in outputs if path is not None]
    for position, path in enumerate(written):
        if path.exists() and any(path.samefile(other) for other in read):
            raise FileError(f"{path} is an input, and will not be written over. Give another name.")
        if path.resolve() in (other.resolve() for other in written[:position]):
            raise FileError(f"Two outputs would both be written to {path}. Give each its own name.")
        check_writable(path)
