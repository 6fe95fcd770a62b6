"""The formats that bring their own labels, such as PLINK's and AnnData's, and are only scanned."""

import os
from pathlib import Path

from karhunen._files.anndata_files import open_cells
from karhunen._files.atomic import expand_home
from karhunen._files.file_source import FileSource
from karhunen._files.plink import open_plink, plink_files
from karhunen._files.reading.options import ReadOptions
from karhunen.errors import FileError, ParameterError

_FORMATS = {
    ".bed": (open_plink, "chromosomes"),
    ".h5ad": (open_cells, "vector"),
    ".zarr": (open_cells, "vector"),
}
"""How each is opened, and the only option that it takes."""


def is_annotated(path: object) -> bool:
    """Whether this is the path of data in one of these formats."""
    return isinstance(path, str | os.PathLike) and Path(path).suffix.lower() in _FORMATS


def annotated_paths(path: str | os.PathLike[str]) -> list[Path]:
    """Return the data's file or folder, and those that go with it, such as a .fam."""
    own = expand_home(path)
    return plink_files(own) if own.suffix.lower() == ".bed" else [own]


def open_annotated(path: str | os.PathLike[str], options: ReadOptions) -> FileSource:
    """Open the data as a source of blocks."""
    open_format, allowed = _FORMATS[Path(path).suffix.lower()]
    if others := [name for name in options.given if name != allowed]:
        raise ParameterError(
            f"{path} is read as it is stored, so leave out --{others[0].replace('_', '-')}."
        )
    if not expand_home(path).exists():
        raise FileError(f"There is no file {path}. Check its name.")
    return open_format(expand_home(path), options)
