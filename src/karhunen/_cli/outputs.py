"""Checks that what a command writes cannot harm what it reads, or what else the user has."""

import zipfile
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path

from karhunen._files.annotated_files import annotated_paths, is_annotated
from karhunen._files.atomic import Batch, check_writable, expand_home
from karhunen._files.folders import check_replaceable
from karhunen._files.netcdf import fields_in
from karhunen._files.reading.shards import find_paths
from karhunen._files.remote import is_remote, local_path
from karhunen._files.writing.h5ad import is_scores_file
from karhunen._files.writing.workbook import Content, check_own_workbook
from karhunen.errors import FileError

_HEAD_BYTES = 4096


def files_read(inputs: Iterable[str]) -> list[Path]:
    """Return the files behind these inputs, with those that go with them, such as a .fam."""
    paths: list[Path] = []
    for each in inputs:
        if each == "-":
            paths.append(Path("/dev/stdin"))  # Where there is one, it is the file that is fed in.
        elif is_remote(each):
            continue
        elif is_annotated(own := local_path(each)):
            paths += annotated_paths(own)
        else:  # What is written into a folder of shards would be taken for one the next time.
            fields = fields_in(own)
            with suppress(FileError) if fields else nullcontext():  # It need hold no tables too.
                paths += find_paths(each)
            paths += [*fields, *[own] * own.is_dir()]
    return [path for path in paths if path.exists()]


def check_outputs(
    outputs: Iterable[Path | None],
    inputs: list[Path],
    force: bool = False,
    content: Content = "rows",
    folders: Iterable[Path | None] = (),
) -> None:
    """Refuse, before any work, to write over an input or a user's file, or twice to one file.

    A table or scores in a file of their own replace whatever was there, since they bear no mark.
    `folders` are those that the command makes and fills.
    """
    made = [expand_home(folder).resolve() for folder in folders if folder is not None]
    for folder in made:
        _check_outside(folder, inputs)
    written = [path for path in outputs if path is not None]
    for position, path in enumerate(written):
        Batch(inputs).check_spares_inputs(path)
        if path.resolve() in (other.resolve() for other in written[:position]):
            raise FileError(f"Two outputs would both be written to {path}. Give each its own name.")
        _check_outside(path, inputs)
        if path.parent.exists() or path.parent.resolve() not in made:
            check_writable(path)
        if path.suffix.lower() == ".xlsx":
            check_own_workbook(path, content, force)
        elif path.suffix.lower() in (".html", ".htm"):
            check_replaceable(path, _is_report, force)
        elif path.suffix.lower() == ".h5ad":
            check_replaceable(path, is_scores_file, force)


def _check_outside(path: Path, inputs: list[Path]) -> None:
    if any(x.is_dir() and path.resolve().is_relative_to(x.resolve()) for x in inputs):
        raise FileError(f"{path} lies within an input. Choose another folder.")


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b'name="generator" content="karhunen' in file.read(_HEAD_BYTES)


def is_model(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return "manifest.npy" in archive.namelist()
