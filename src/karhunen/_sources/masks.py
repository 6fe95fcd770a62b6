"""Cells that their library or format calls missing, as NaN. `np.asarray` would drop the mask."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from karhunen._sources import pytorch
from karhunen._sources.arrays import Array
from karhunen.errors import KarhunenWarning

_GLANCED_STEPS = 32
_MOST_FLAGS = 8
"""Values beyond the range that each mean something, such as land or coast."""
_RANGE_NAMES = ("valid_range", "valid_min", "valid_max")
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
    if pytorch.is_tensor(data):
        return pytorch.to_numpy(data)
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
    if not (list(_codes(labelled)) or list(_valid_ends(labelled))):
        return labelled
    is_coded = _is_coded(labelled, labelled.data)
    if isinstance(is_coded, np.ndarray) and not is_coded.any():
        return labelled
    is_declared = {"_FillValue", "missing_value", *_RANGE_NAMES} & set(labelled.attrs)
    if labelled.dtype.kind == "u" and isinstance(is_coded, np.ndarray) and not is_declared:
        warnings.warn(
            f"Cells of {labelled.values[is_coded][0]:,} were taken as missing, since NetCDF marks "
            "unwritten cells so. If they are saturated readings, pass data.drop_encoding().",
            KarhunenWarning,
            stacklevel=2,
        )
    return labelled.copy(data=np.where(is_coded, np.nan, labelled.data))


def _blanked(values: Array, is_blank: Any) -> Array:
    if not np.any(is_blank):
        return values
    is_numeric = values.dtype.kind in "biufc"
    values = values.astype(np.promote_types(values.dtype, np.float32) if is_numeric else object)
    values[is_blank] = np.nan
    return values


def _is_coded(variable: Any, values: Any) -> Any:
    is_coded: Any = np.False_
    for code, reach in _codes(variable):
        is_coded = is_coded | (abs(values - code) <= reach if reach else values == code)
    is_invalid: Any = np.False_
    for side, end in _valid_ends(variable):
        is_invalid = is_invalid | (values > end if side > 0 else values < end)
    return is_coded if _is_outdated(variable, values, is_invalid) else is_coded | is_invalid


def _is_outdated(variable: Any, values: Any, is_invalid: Any) -> bool:
    """Whether a valid range is left over from before some arithmetic, such as taking anomalies.

    That drops xarray's encoding. It leaves many cells of many values outside the range, or else
    fractions that run on from those inside.
    """
    if not np.ndim(is_invalid) or getattr(variable, "encoding", True):
        return False
    step = 1 if isinstance(values, np.ndarray) else len(values) // _GLANCED_STEPS + 1
    some, is_outside = (np.asarray(x[::step]) for x in (values, is_invalid))
    outside, inside = some[is_outside], some[~is_outside & ~np.isnan(some)]
    if len(outside) > 0.1 * (len(outside) + len(inside)) and len(np.unique(outside)) > _MOST_FLAGS:
        return True
    if not (len(outside) and len(inside)):
        return False
    low, high = float(inside.min()), float(inside.max())
    is_near = np.maximum(low - outside, outside - high) < 0.1 * (high - low)
    return bool(np.any(outside[is_near] % 1))


def _valid_ends(variable: Any) -> Iterator[tuple[int, Any]]:
    """Yield the ends of a variable's valid range in its units: -1 with the lower, 1 the upper.

    By NetCDF's conventions they are of the stored type, and so are packed as the cells are.
    """
    attrs, encoding = getattr(variable, "attrs", {}), getattr(variable, "encoding", {})
    if getattr(getattr(variable, "dtype", None), "kind", "O") not in "iuf":
        return
    ends = attrs.get("valid_range", (attrs.get("valid_min"), attrs.get("valid_max")))
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    for side, end in zip(
        (-1, 1), map(np.asarray, ends if np.ndim(ends) == 1 else ()), strict=False
    ):
        if end.dtype.kind not in "iuf" or end.size != 1:
            continue
        if end.dtype.kind == "i" and str(encoding.get("_Unsigned")).lower() == "true" and end < 0:
            end = np.asarray(int(end) + 2 ** (8 * stored.itemsize))
        if (end.dtype.kind == "f") == (stored.kind == "f"):
            step, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
            end = (end + side / 2 * (end.dtype.kind != "f")) * step + offset
            side *= int(np.sign(step))
        yield side, end


def _codes(variable: Any) -> Iterator[tuple[Any, float]]:
    """Yield each value that stands for a missing cell, and how far unpacking may have moved it."""
    attrs, encoding = getattr(variable, "attrs", {}), getattr(variable, "encoding", {})
    if getattr(getattr(variable, "dtype", None), "kind", "O") not in "iuf":
        return
    for name in ("_FillValue", "missing_value"):  # The CF conventions, in NetCDF, HDF5 and Zarr.
        codes = np.ravel(attrs.get(name, ()))
        if codes.dtype.kind in "iuf":
            yield from ((code, 0.0) for code in codes[~np.isnan(codes)].tolist())
    if "_FillValue" in {**attrs, **encoding} or not hasattr(variable, "attrs"):
        return
    if "dtype" not in encoding:  # Arithmetic drops the encoding, and HDF5 readers have none.
        is_lazy = hasattr(getattr(variable, "data", None), "__dask_graph__")
        if variable.dtype.str[1:] in ("f4", "f8") and not is_lazy:
            yield _NETCDF_FILLS["f4"], 0.0
    elif "chunks" not in encoding:  # Zarr has no default.
        fill, step = _NETCDF_FILLS.get(np.dtype(encoding["dtype"]).str[1:]), 0.0
        if fill is not None and {"scale_factor", "add_offset"} & set(encoding):
            scale = float(encoding.get("scale_factor", 1))
            fill = fill * scale + float(encoding.get("add_offset", 0))
            step = max(abs(scale) / 2, 1e-6 * abs(fill) * (abs(fill) > 1e30))
        if fill is not None:
            yield fill, step
