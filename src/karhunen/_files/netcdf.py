"""Fields in NetCDF files."""

import mmap
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from karhunen._files.atomic import Location, atomic
from karhunen._files.remote import local_path
from karhunen._models.fields.grid import as_xarray
from karhunen._sources import memory
from karhunen._sources.extras import require
from karhunen.errors import FileError

_COPIES = 4
"""Of a field in memory: as it is read, decoded, joined to other variables and masked."""


def _is_misread(path: Path) -> bool:
    """On Windows the NetCDF library takes a path's UTF-8 for a code page, so it is given bytes."""
    return sys.platform == "win32" and not str(path.absolute()).isascii()


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def read_field(path: Location) -> Any:
    """Return a file's Dataset: in memory if it fits with room to work, and otherwise in chunks."""
    xarray, _ = require("xarray", "xarray"), require("netCDF4", "xarray")
    if not (file := local_path(path)).is_file():
        raise FileError(f"{path} is not a file. Give one NetCDF file, not a folder or a pattern.")
    try:
        source = _mapped(file) if _is_misread(file) else file
        data = xarray.open_dataset(source, engine="netcdf4", decode_times=False)
    except (OSError, ValueError) as error:
        raise FileError(
            f"{path} cannot be read as NetCDF ({getattr(error, 'strerror', None) or error}). "
            "Give a NetCDF file, or an array of snapshots as .npy."
        ) from None
    with suppress(ValueError, OverflowError):  # Such as "months since 1960": they stay numbers.
        data = xarray.decode_cf(data, decode_timedelta=False)
    if not memory.fits(_COPIES * data.nbytes):
        require("dask.array", "dask")
        return as_xarray(data.chunk("auto"))
    with data:
        return as_xarray(data.load())


def write_field(data: Any, path: Location) -> None:
    with atomic(path) as temporary:
        try:
            if _is_misread(temporary):
                temporary.write_bytes(data.to_netcdf(engine="netcdf4"))
            else:
                data.to_netcdf(temporary, engine="netcdf4")
        except RuntimeError as error:  # As netCDF4 reports a full disk.
            raise FileError(f"Cannot write {path}: {error}. Check the room on the disk.") from None
