"""Fields in NetCDF files."""

import mmap
import sys
from collections.abc import Hashable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from karhunen._files.atomic import Location, atomic
from karhunen._files.field_joining import join_fields
from karhunen._files.reading.shards import distinct_paths, find_paths
from karhunen._files.remote import local_path
from karhunen._models.fields.grid import as_xarray, sample_dimension
from karhunen._models.fields.snapshots import chunk_bytes
from karhunen._sources import memory
from karhunen._sources.extras import require
from karhunen.errors import FileError

_SUFFIXES = (".nc", ".nc3", ".nc4", ".cdf", ".netcdf")
_COPIES = 4
"""Of a field in memory: as it is read, decoded, joined to other variables and masked."""


def _is_misread(path: Path) -> bool:
    """On Windows the NetCDF library takes a path's UTF-8 for a code page, so it is given bytes."""
    return sys.platform == "win32" and not str(path.absolute()).isascii()


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def fields_in(folder: Path) -> list[Path]:
    """Return the NetCDF files in a folder, though not in those below it; none for a file."""
    with suppress(OSError):
        inside = (path for path in folder.iterdir() if not path.name.startswith("."))
        return sorted(x for x in inside if x.suffix.lower() in _SUFFIXES and not x.is_dir())
    return []


def is_field(path: Path) -> bool:
    """Whether a path is, by its name, a NetCDF file or a folder of them."""
    return path.suffix.lower() in _SUFFIXES or bool(fields_in(path))


def _find_files(path: Location) -> list[Path]:
    if not (folder := local_path(path)).is_dir():
        return find_paths(path)
    if not (files := fields_in(folder)):
        raise FileError(f"The folder {path} holds no .nc files. Name a file, or give a pattern.")
    return files


def _open(file: Path) -> Any:
    """Return a file's Dataset, whose cells are not yet read."""
    xarray, _ = require("xarray", "xarray"), require("netCDF4", "xarray")
    try:
        source = _mapped(file) if _is_misread(file) else file
        data = xarray.open_dataset(source, engine="netcdf4", decode_times=False)
    except (OSError, ValueError) as error:
        raise FileError(
            f"{file} cannot be read as NetCDF ({getattr(error, 'strerror', None) or error}). "
            "Give a NetCDF file, or an array of snapshots as .npy."
        ) from None
    with suppress(ValueError, OverflowError):  # Such as "months since 1960": they stay numbers.
        data = xarray.decode_cf(data, decode_timedelta=False)
    return data


def _load(file: Path, data: Any) -> Any:
    try:
        return data.load()
    except (OSError, RuntimeError) as error:
        raise FileError(f"{file} is truncated or damaged ({error}). Copy it again.") from None


def _in_chunks(data: Any, dim: Hashable | None) -> Any:
    """Return a Dataset in chunks of whole snapshots, as small as the memory budget asks."""
    if not any(variable.dims for variable in data.data_vars.values()):
        return data
    dim = sample_dimension(data, dim if dim in data.dims else None)
    length = max(chunk_bytes() * data.sizes[dim] // max(data.nbytes, 1), 1)
    return data.chunk({each: length if each == dim else -1 for each in data.dims})


def read_field(path: Location, dim: Hashable | None = None) -> Any:
    """Return the Dataset of a file, or of those of a folder or pattern, joined along `dim`.

    It is in memory if it fits with room to work, and otherwise in chunks.
    """
    files = _find_files(path)
    with ExitStack() as opened:
        parts = [opened.enter_context(_open(file)) for file in files]
        if is_held := memory.fits(_COPIES * sum(part.nbytes for part in parts)):
            parts = list(map(_load, files, parts))
        else:
            require("dask.array", "dask")
            parts = [_in_chunks(part, dim) for part in parts]
        fields = dict(zip(distinct_paths(files), map(as_xarray, parts), strict=True))
        field = join_fields(fields, dim) if len(files) > 1 else fields.popitem()[1]
        if not is_held:
            opened.pop_all()
    return field


def write_field(data: Any, path: Location) -> None:
    with atomic(path) as temporary:
        try:
            if _is_misread(temporary):
                temporary.write_bytes(data.to_netcdf(engine="netcdf4"))
            else:
                data.to_netcdf(temporary, engine="netcdf4")
        except RuntimeError as error:  # As netCDF4 reports a full disk.
            raise FileError(f"Cannot write {path}: {error}. Check the room on the disk.") from None
