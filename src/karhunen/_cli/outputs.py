"""Checks that what a command writes cannot harm what it reads, or what else the user has."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

from karhunen._files.atomic import Batch, check_writable, expanded
from karhunen._files.export import check_own_workbook
from karhunen._files.folders import not_ours
from karhunen._files.plink import plink_files
from karhunen._files.reading.shards import find_paths
from karhunen._files.scan import is_annotated
from karhunen._files.writing.signature import Content
from karhunen.errors import FileError

_HEAD_BYTES = 4096


def files_read(inputs: Iterable[str]) -> list[Path]:
    """Return the files behind these inputs, with those that go with them, such as a .fam."""
    paths: list[Path] = []
    for each in inputs:
        if each == "-":
            paths.append(Path("/dev/stdin"))  # Where there is one, it is the file that is fed in.
        elif Path(each).suffix.lower() == ".bed":
            paths += plink_files(expanded(each))
        else:
            paths += [expanded(each)] if is_annotated(each) else find_paths(each)
    return [path for path in paths if path.exists()]


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: list[Path],
    force: bool = False,
    content: Content = "rows",
) -> None:
    """Refuse, before any work, to write over an input or a user's file, or twice to one file.

    A table or scores in a file of their own replace whatever was there, since they bear no mark.
    """
    written = [path for path in outputs if path is not None]
    for position, path in enumerate(written):
        Batch(inputs).check_spares_inputs(path)
        if path.resolve() in (other.resolve() for other in written[:position]):
            raise FileError(f"Two outputs would both be written to {path}. Give each its own name.")
        if any(
            store.is_dir() and path.resolve().is_relative_to(store.resolve()) for store in inputs
        ):
            raise FileError(f"{path} lies within an input. Choose another folder.")
        check_writable(path)
        if path.suffix.lower() == ".xlsx":
            check_own_workbook(path, content, force)
        elif not force and path.is_file() and path.stat().st_size and _is_foreign(path):
            raise not_ours(path)


def _is_foreign(path: Path) -> bool:
    """Whether this is a page that is no report, or an archive of arrays that is no model."""
    if path.suffix.lower() in (".html", ".htm"):
        with path.open("rb") as file:
            return b'name="generator" content="karhunen' not in file.read(_HEAD_BYTES)
    if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "manifest.npy" not in archive.namelist()
    return False
