"""Which of a user's variables make up the field, and which dimension counts its snapshots."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from karhunen._models.fields.grid import Grid, is_geographic, xarray
from karhunen._roles.clear_codes import UNNAMED, blanked_arrays
from karhunen._sources.masks import unmasked, with_blanks
from karhunen._tables.conventions import Conventions
from karhunen._tables.frames import as_pandas
from karhunen._tables.names import listing, quoted, suggestion
from karhunen._tables.numbers import NUMERIC_KINDS
from karhunen._tables.table import as_table
from karhunen._tables.units import check_same_unit
from karhunen.errors import DataError, ParameterError

MODE = "mode"
_SPACE = (
    "lat", "lats", "latitude", "rlat", "lon", "lons", "long", "longitude", "rlon",
    "x", "y", "z", "lev", "level", "plev", "depth", "height",
)  # fmt: skip


def is_dataset(data: Any) -> bool:
    return isinstance(data, xarray().Dataset)


def as_xarray(data: Any) -> Any:
    """Return xarray's objects, with NaN for what is missing. Other data has its snapshots first."""
    xr = xarray()
    if isinstance(data, xr.DataArray):
        return with_blanks(data)
    if isinstance(data, xr.Dataset):
        data = data.assign({name: with_blanks(each) for name, each in data.data_vars.items()})
        return data.set_coords(_places_among_variables(data))
    if (frame := as_pandas(data)) is not None:
        coordinates = {"time": frame.index.to_numpy(), "column": frame.columns.to_numpy()}
        return xr.DataArray(as_table(frame).dense(), coordinates, list(coordinates))
    is_several = isinstance(data, list | tuple) and any(hasattr(each, "dims") for each in data)
    if is_several or not hasattr(data := _bare(data), "shape") or len(data.shape) < 2:
        raise DataError(
            "A field is an xarray DataArray, a Dataset of several variables, or an array of "
            "snapshots with time first. Open a NetCDF file with xarray.open_dataset."
        )
    return xr.DataArray(data, dims=["time", *(f"dim_{i}" for i in range(1, len(data.shape)))])


def _places_among_variables(data: Any) -> list[Hashable]:
    """Return the latitudes and longitudes that a file has stored as if they were data."""
    places = [
        name
        for name, each in data.data_vars.items()
        if any(is_geographic(kind, name, each.attrs) for kind in ("latitude", "longitude"))
    ]
    return [name for name in places if sample_dimension(data, None) not in data[name].dims]


def _bare(data: Any) -> Any:
    if hasattr(data, "__dask_graph__"):
        return data.map_blocks(unmasked, meta=np.empty((0,) * data.ndim, data.dtype))
    return unmasked(data) if isinstance(data, list | tuple) or hasattr(data, "__array__") else data


def sample_dimension(data: Any, dim: Hashable | None) -> Hashable:
    """By default the dimension called time, else one of dates, else the first not of space."""
    if dim is not None:
        if dim not in list(data.dims):
            known = list(data.dims)
            raise ParameterError(f"There is no dimension {quoted(dim)}. {suggestion(dim, known)}")
        return dim
    variables = list(data.data_vars.values()) if is_dataset(data) else [data]
    dims = max(variables, key=lambda each: each.size).dims if variables else ()
    if not dims:
        raise DataError("The data has no variable with dimensions. Pass a field of snapshots.")
    named = [each for each in dims if str(each).lower() in ("time", "t")]
    dated = [each for each in dims if each in data.coords and hasattr(data[each], "dt")]
    others = [each for each in dims if str(each).lower() not in _SPACE]
    first: Hashable = [*named, *dated, *others, *dims][0]
    return first


def field_variables(data: Any, dim: Hashable) -> list[Any]:
    """Return the numeric variables that have this dimension and others, bounds apart."""
    if not is_dataset(data):
        found = [data] if data.dtype.kind in NUMERIC_KINDS and data.ndim > 1 else []
    else:
        bounds = {
            each.attrs.get(kind)
            for each in data.variables.values()
            for kind in ("bounds", "climatology")
        }
        found = [
            each
            for name, each in data.data_vars.items()
            if dim in each.dims and each.ndim > 1 and each.dtype.kind in NUMERIC_KINDS
            if name not in bounds and not str(name).endswith(("_bnds", "_bounds"))
        ]
    if not (found := [each for each in found if each.size]):
        raise DataError(
            f"No variable holds numbers along both {quoted(dim)} and another dimension. Check "
            "that the selection is not empty, or name the dimension of the snapshots with dim."
        )
    if any(MODE in each.dims or MODE in each.coords for each in [*found, data]):
        raise DataError(f"The results will have a dimension {quoted(MODE)}. Rename the data's own.")
    return found


def name_of(name: Hashable | None) -> str:
    return UNNAMED if name is None else str(name)


def without_clear_codes(data: Any) -> tuple[Any, Conventions, Any, list[str]]:
    """Blank the clear codes for missing in what is in memory; and return as `blanked_arrays`."""
    variables = data.data_vars if is_dataset(data) else {data.name: data}
    held = {name: x for name, x in variables.items() if x.ndim > 1 and x.chunks is None}
    arrays, codes, ranges, notes = blanked_arrays({name_of(x): held[x].values for x in held})
    changed = {x: held[x].copy(data=arrays[name_of(x)]) for x in held if codes.codes_of(name_of(x))}
    return (
        data.assign(changed) if is_dataset(data) else changed.get(data.name, data),
        codes,
        ranges,
        notes,
    )


def matched_variables(data: Any, grids: Sequence[Grid], dim: Hashable) -> list[Any]:
    """Return a model's variables from new data, each on the model's grid."""
    if is_dataset(data):
        names = [grid.name for grid in grids]
        if names == [None] and len(own := field_variables(data, dim)) == 1:
            names = [own[0].name]
        if absent := [name for name in names if name not in data.data_vars]:
            raise DataError(
                f"The data lacks {listing(absent)}, which the model was fitted on. "
                f"It has {listing(data.data_vars)}."
            )
        variables = [data[name] for name in names]
    elif len(grids) > 1:
        names = [grid.name for grid in grids]
        raise DataError(f"The model was fitted on {listing(names)}. Pass them as a Dataset.")
    else:
        variables = [data]
    return [_on_grid(each, grid, dim) for each, grid in zip(variables, grids, strict=True)]


def _on_grid(variable: Any, grid: Grid, dim: Hashable) -> Any:
    what = "The field" if variable.name is None else f"Variable {quoted(variable.name)}"
    if set(variable.dims) != {dim, *grid.dims}:
        raise DataError(
            f"{what} has the dimensions {listing(variable.dims)}, and the model was fitted on "
            f"{listing([dim, *grid.dims])}. Rename or select them to match."
        )
    check_same_unit(what, variable.attrs.get("units"), grid.attrs.get("units"))
    return grid.matched(variable, what)
