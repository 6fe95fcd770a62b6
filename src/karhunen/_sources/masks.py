"""Cells that their library or format calls missing, as NaN. `np.asarray` would drop the mask."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from karhunen._sources.arrays import Array

_NETCDF_FILLS = {
    "f4": 9.969209968386869e36,
    "f8": 9.969209968386869e36,
    "i2": -32767,
    "u2": 65535,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
    "u8": 18446744073709551614,
}
"""What a cell holds that was never written, unless its variable names another value."""


def unmasked(data: Any) -> Array:
    """Return anything in main memory as a plain array. It is copied only if a cell is missing."""
    if type(data) is np.ndarray:
        return data
    if isinstance(data, list | tuple) and any(map(np.ma.isMaskedArray, data)):
        data = np.ma.array(data)
    if hasattr(data, "detach"):  # A tensor; NumPy has no bfloat16.
        is_brain_float = "bfloat16" in str(getattr(data, "dtype", ""))
        data = data.detach().float() if is_brain_float else data.detach()
    values = np.asanyarray(data)
    return _blanked(np.asarray(values), np.ma.getmask(values) | _is_coded(data, values))


def slice_reader(array: Any) -> Callable[[Any], Array]:
    """Return what converts the slices of an array on disk, which lack the array's attributes."""

    def read(part: Any) -> Array:
        values = unmasked(part)
        return _blanked(values, _is_coded(array, values))

    return read


def with_blanks(labelled: Any) -> Any:
    """Return an xarray variable with NaN for the codes that xarray leaves; a lazy one stays so."""
    if not list(_codes(labelled)):
        return labelled
    is_coded = _is_coded(labelled, labelled.data)
    if isinstance(is_coded, np.ndarray) and not is_coded.any():
        return labelled
    return labelled.copy(data=np.where(is_coded, np.nan, labelled.data))


def _blanked(values: Array, is_blank: Any) -> Array:
    if not np.any(is_blank):
        return values
    is_numeric = values.dtype.kind in "biufc"
    values = values.astype(np.promote_types(values.dtype, np.float32) if is_numeric else object)
    values[is_blank] = np.nan
    return values


def _is_coded(variable: Any, values: Any) -> Any:
    found: Any = np.False_
    for code, reach in _codes(variable):
        found = found | (abs(values - code) <= reach if reach else values == code)
    return found


def _codes(variable: Any) -> Iterator[tuple[Any, float]]:
    """Yield each value that stands for a missing cell, and how far unpacking may have moved it."""
    attrs, encoding = getattr(variable, "attrs", {}), getattr(variable, "encoding", {})
    if getattr(getattr(variable, "dtype", None), "kind", "O") not in "iuf":
        return
    for name in ("_FillValue", "missing_value"):  # The CF conventions, in NetCDF, HDF5 and Zarr.
        codes = np.ravel(attrs.get(name, ()))
        if codes.dtype.kind in "iuf":
            yield from ((code, 0.0) for code in codes[~np.isnan(codes)].tolist())
    is_from_netcdf = "original_shape" in encoding and "dtype" in encoding
    if is_from_netcdf and "_FillValue" not in {**attrs, **encoding}:
        fill, step = _NETCDF_FILLS.get(np.dtype(encoding["dtype"]).str[1:]), 0.0
        if fill is not None and {"scale_factor", "add_offset"} & set(encoding):
            scale = float(encoding.get("scale_factor", 1))
            fill = fill * scale + float(encoding.get("add_offset", 0))
            step = max(abs(scale) / 2, 1e-6 * abs(fill) * (abs(fill) > 1e30))
        if fill is not None:
            yield fill, step
