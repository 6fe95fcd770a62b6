"""Fields in NetCDF files."""

from contextlib import suppress
from typing import Any

import numpy as np

from karhunen._files.atomic import Location, atomic, expanded
from karhunen._sources import memory
from karhunen._sources.extras import require
from karhunen._sources.masks import with_blanks
from karhunen.errors import FileError

_COPIES = 4
"""Of a field in memory: as it is read, decoded, joined to other variables and masked."""


def read_field(path: Location) -> Any:
    """Return a file's Dataset: in memory if it fits with room to work, and otherwise in chunks."""
    xarray, _ = require("xarray", "xarray"), require("netCDF4", "xarray")
    if not expanded(path).is_file():
        raise FileError(f"{path} is not a file. Give one NetCDF file, not a folder or a pattern.")
    try:
        data = xarray.open_dataset(expanded(path), engine="netcdf4", decode_times=False)
    except (OSError, ValueError) as error:
        raise FileError(
            f"{path} cannot be read as NetCDF ({getattr(error, 'strerror', None) or error}). "
            "Give a NetCDF file, or an array of snapshots as .npy."
        ) from None
    with suppress(ValueError, OverflowError):  # Such as "months since 1960": they stay numbers.
        data = xarray.decode_cf(data, decode_timedelta=False)
    if not memory.fits(_COPIES * data.nbytes):
        require("dask.array", "dask")
        return _within_range(data.chunk("auto"))
    with data:
        return _within_range(data.load())


def _within_range(data: Any) -> Any:
    """Blank what lies outside a variable's valid range, as NetCDF's conventions ask."""
    for name, variable in data.data_vars.items():
        attrs, encoding = variable.attrs, variable.encoding
        ends = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
        ends = [np.asarray(end) for end in ends] if np.shape(ends) == (2,) else []
        for side, end in zip((-1, 1), ends, strict=False):
            if end.dtype.kind not in "iuf" or variable.dtype.kind not in "iuf":
                continue
            if end.dtype.kind == np.dtype(encoding.get("dtype", variable.dtype)).kind:  # As stored.
                step, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
                end = (end + side / 2 * (end.dtype.kind != "f")) * step + offset
                side *= int(np.sign(step))
            is_outside = variable > end if side > 0 else variable < end
            variable = with_blanks(variable).where(~is_outside)
            data = data.assign({name: variable})
    return data


def write_field(data: Any, path: Location) -> None:
    with atomic(path) as temporary:
        data.to_netcdf(temporary, engine="netcdf4")
