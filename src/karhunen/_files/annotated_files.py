"""The formats that bring their own labels, such as PLINK's and AnnData's, and are only scanned."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from karhunen._files.anndata_files import open_cells
from karhunen._files.cell_ranger import matrices_in, matrix_files, open_h5, open_matrix
from karhunen._files.file_source import FileSource
from karhunen._files.pgen import open_pgen, pgen_files
from karhunen._files.plink import open_plink, plink_files
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.shards import find_paths
from karhunen._files.remote import local_path
from karhunen._files.vcf import open_vcf
from karhunen._sources.addresses import public_form
from karhunen.errors import FileError, ParameterError


@dataclass(frozen=True)
class _Format:
    endings: tuple[str, ...]
    open: Callable[[Path, ReadOptions], FileSource]
    option: str
    """The only one that it takes."""
    files: Callable[[Path], list[Path]] = lambda path: [path]


_MATRIX = _Format((".mtx", ".mtx.gz"), open_matrix, "vector", matrix_files)
_FORMATS = (
    _Format((".bed",), open_plink, "chromosomes", plink_files),
    _Format((".pgen",), open_pgen, "chromosomes", pgen_files),
    _Format((".vcf", ".vcf.gz", ".vcf.bgz", ".bcf"), open_vcf, "chromosomes"),
    _Format((".h5ad", ".zarr"), open_cells, "vector"),
    _Format((".h5",), open_h5, "vector"),
    _MATRIX,
)


def _format_at(path: object) -> _Format | None:
    if not (isinstance(path, str | os.PathLike) and os.fspath(path)):
        return None
    own = local_path(path)
    named = (kind for kind in _FORMATS if own.name.lower().endswith(kind.endings))
    return next(named, None) or (_MATRIX if matrices_in(own) else None)


def is_annotated(path: object) -> bool:
    """Whether this is the path of data in one of these formats."""
    return _format_at(path) is not None


def _is_pattern(path: Path) -> bool:
    return not path.exists() and any(mark in str(path) for mark in "*?[")


def annotated_paths(path: str | os.PathLike[str]) -> list[Path]:
    """Return the data's file or folder, and those that go with it, such as a .fam."""
    kind, own = _format_at(path), local_path(path)
    assert kind is not None
    return find_paths(path) if _is_pattern(own) else kind.files(own)  # NetCDF too may end in .h5.


def open_annotated(path: str | os.PathLike[str], options: ReadOptions) -> FileSource:
    """Open the data as a source of blocks."""
    kind, own = _format_at(path), local_path(path)
    assert kind is not None
    path = public_form(path)
    if others := [name for name in options.given if name != kind.option]:
        raise ParameterError(
            f"{path} is read as it is stored, so leave out --{others[0].replace('_', '-')}."
        )
    if _is_pattern(own):
        raise FileError(f"{path} is a pattern, and such files are read singly. Join them first.")
    if not own.exists():
        raise FileError(f"There is no file {path}. Check its name.")
    return kind.open(own, options)
