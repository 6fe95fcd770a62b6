"""A field in xarray: its variables, its dimension of snapshots, and grids that files can hold."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._messages import listing, plural, quoted
from karhunen._roles.codes import UNNAMED, blank_array_codes
from karhunen._sources.arrays import Array
from karhunen._sources.device import is_foreign, on_host
from karhunen._sources.extras import require
from karhunen._sources.masks import unmasked, with_blanks
from karhunen._stored import stored
from karhunen._tables.conventions import Conventions
from karhunen._tables.frames import NUMERIC_KINDS, as_pandas
from karhunen._tables.names import suggestion
from karhunen._tables.table import as_table
from karhunen._tables.units import check_same_unit
from karhunen.errors import DataError, ParameterError

_TICKS = "microseconds since 2000-01-01"
_DESCRIPTIVE = ("units", "long_name", "standard_name", "axis", "positive")
_NAMES = {
    "latitude": ("lat", "lats", "latitude", "nav_lat", "xlat", "tlat"),
    "longitude": ("lon", "lons", "long", "longitude", "nav_lon", "xlong", "tlong"),
}
_UNITS = {"latitude": ("north", "n"), "longitude": ("east", "e")}
MODE = "mode"
_SPACE = (
    "lat", "lats", "latitude", "rlat", "lon", "lons", "long", "longitude", "rlon",
    "x", "y", "z", "lev", "level", "plev", "depth", "height",
)  # fmt: skip


def is_geographic(kind: str, name: Hashable, attrs: Mapping[Any, Any]) -> bool:
    """Whether a variable is a "latitude" or "longitude", by the CF conventions or its name."""
    units = str(attrs.get("units", "")).lower()
    direction = units.removeprefix("degree").lstrip("s_")
    is_named = str(name).lower() in _NAMES[kind]
    is_standard = attrs.get("standard_name") in (kind, f"grid_{kind}")
    return is_named or is_standard or (units.startswith("degree") and direction in _UNITS[kind])


def _on_the_globe(longitudes: Array) -> Array:
    """Return one number for each meridian: -170 is 190."""
    return np.asarray(np.round(np.asarray(longitudes, float) % 360, 4) % 360)


def xarray() -> Any:
    return require("xarray", "xarray")


def _descriptive(attrs: Mapping[Hashable, Any]) -> dict[str, str]:
    """Return the attributes that stay true of a pattern, as `valid_range` and `bounds` do not."""
    return {name: str(attrs[name]) for name in _DESCRIPTIVE if name in attrs}


@stored("GridCoordinate")
@dataclass(frozen=True)
class GridCoordinate:
    dims: tuple[Hashable, ...]
    values: Array
    """Numbers or text. Dates and durations are counts of ticks."""
    attrs: dict[str, str]
    clock: str = ""
    """NumPy's name for the type of the dates or durations, or the name of cftime's calendar."""
    has_year_zero: bool | None = None
    """None unless the dates are cftime's."""

    @classmethod
    def of(cls, coordinate: Any) -> Self:
        dims, attrs = coordinate.dims, _descriptive(coordinate.attrs)
        values = np.array(coordinate.values)
        if values.dtype.kind in "mM":
            return cls(dims, values.view(np.int64), attrs, values.dtype.str)
        if values.dtype.kind in NUMERIC_KINDS:
            return cls(dims, values, attrs)
        if not (calendar := getattr(first := values.flat[0], "calendar", "")):
            return cls(dims, values.astype(str), attrs)
        ticks = require("cftime", "xarray").date2num(values, _TICKS, calendar, first.has_year_zero)
        return cls(dims, np.asarray(ticks, np.int64), attrs, calendar, bool(first.has_year_zero))

    def decoded(self) -> Array:
        if self.has_year_zero is None:
            return self.values.view(self.clock or self.values.dtype).copy()
        to_dates = require("cftime", "xarray").num2date
        dates = to_dates(self.values, _TICKS, self.clock, has_year_zero=self.has_year_zero)
        return np.asarray(dates)


@stored("Grid")
@dataclass(frozen=True)
class Grid:
    name: Hashable
    dims: tuple[Hashable, ...]
    shape: tuple[int, ...]
    coordinates: dict[Hashable, GridCoordinate]
    attrs: dict[str, str]
    levels: dict[Hashable, list[Hashable]] = field(default_factory=dict)
    """For each stacked dimension, the coordinates that make up its index."""

    @classmethod
    def of(cls, variable: Any, dims: tuple[Hashable, ...]) -> Self:
        """Return these dimensions of a variable, with the coordinates that lie along them."""
        indexes = {dim: variable.indexes.get(dim) for dim in dims}
        stacked = {dim: list(x.names) for dim, x in indexes.items() if isinstance(x, pd.MultiIndex)}
        coordinates = {
            name: GridCoordinate.of(coordinate)
            for name, coordinate in variable.coords.items()
            if coordinate.dims and set(coordinate.dims) <= set(dims) and name not in stacked
        }
        shape = tuple(int(variable.sizes[dim]) for dim in dims)
        return cls(variable.name, dims, shape, coordinates, _descriptive(variable.attrs), stacked)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def array(self, values: Any, before: "Grid | None" = None) -> Any:
        """Return values as a DataArray on this grid, after the dimensions of another."""
        grids = [self] if before is None else [before, self]
        coordinates = {
            name: (each.dims, each.decoded(), dict(each.attrs))
            for grid in grids
            for name, each in grid.coordinates.items()
        }
        dims = [dim for grid in grids for dim in grid.dims]
        values = values.reshape([size for grid in grids for size in grid.shape])
        array = xarray().DataArray(values, coordinates, dims, self.name, dict(self.attrs))
        levels = {dim: names for grid in grids for dim, names in grid.levels.items()}
        return array.set_index(levels) if levels else array

    def geographic(self, kind: str) -> list[Hashable]:
        """Return the latitudes or the longitudes. A rotated pole's own come first."""
        names = [
            name
            for name, each in self.coordinates.items()
            if each.values.dtype.kind in "iuf" and is_geographic(kind, name, each.attrs)
        ]
        return sorted(names, key=lambda x: (self.is_index(x), len(self.coordinates[x].dims)))

    def is_index(self, name: Hashable) -> bool:
        """Whether a coordinate only numbers the positions of its dimension, whatever its name."""
        coordinate = self.coordinates[name]
        if coordinate.dims != (name,) or {"units", "standard_name"} & set(coordinate.attrs):
            return False
        values = coordinate.values
        return any(np.array_equal(values, np.arange(len(values)) + first) for first in (0, 1))

    def coordinate_of(self, dim: Hashable) -> Hashable | None:
        """Return a dimension's coordinate or, in place of an index, its latitude or longitude."""
        has_own = dim in self.coordinates and self.coordinates[dim].dims == (dim,)
        places = [*self.geographic("latitude"), *self.geographic("longitude")]
        places = [x for x in places if x != dim and self.coordinates[x].dims == (dim,)]
        if len(places) == 1 and (not has_own or self.is_index(dim)):
            return places[0]
        return dim if has_own else None

    def along(self, dim: Hashable) -> Array:
        """Return the values of that coordinate, or else the positions."""
        if (name := self.coordinate_of(dim)) is None:
            return np.arange(self.shape[self.dims.index(dim)])
        return self.coordinates[name].decoded()

    def matched(self, variable: Any, what: str) -> Any:
        """Return a variable's cells at this grid's coordinates, along the dimensions it has."""
        for dim, size in zip(self.dims, self.shape, strict=True):
            name = self.coordinate_of(dim)
            if name is not None and name in variable.coords and variable[name].dims == (dim,):
                variable = self._reordered(variable, dim, name, what)
            elif variable.sizes.get(dim, size) != size:
                raise DataError(
                    f"{what} has {plural(variable.sizes[dim], 'position')} along {quoted(dim)}, "
                    f"and the grid has {size:,}. Put both on the same grid."
                )
        for name, wanted in self.coordinates.items():
            if name in self.dims or name not in variable.coords or wanted.values.dtype.kind != "f":
                continue
            if set((actual := variable.coords[name]).dims) != set(wanted.dims):
                continue
            values = actual.transpose(*wanted.dims).values
            if name in self.geographic("longitude"):
                values = values - 360 * np.round((values - wanted.values) / 360)
            if not np.allclose(values, wanted.values, 1e-5, 0, equal_nan=True):
                raise DataError(
                    f"{what} has other values of {quoted(name)} than the grid. "
                    "Put both on the same grid, with the cells in the same order."
                )
        return variable

    def _reordered(self, variable: Any, dim: Hashable, name: Hashable, what: str) -> Any:
        wanted = self.coordinates[name].decoded()
        actual = GridCoordinate.of(variable.coords[name]).decoded()
        if np.array_equal(wanted, actual):
            return variable
        if np.float32 in (wanted.dtype, actual.dtype) and actual.dtype.kind in "iuf":
            wanted, actual = wanted.astype(np.float32), actual.astype(np.float32)
        index = pd.Index(actual)
        places = index.get_indexer(wanted) if index.is_unique else np.full(len(wanted), -1)
        if (places < 0).any() and index.is_unique and name in self.geographic("longitude"):
            meridians = dict(zip(_on_the_globe(actual), range(len(actual)), strict=True))
            places = np.array([meridians.get(x, -1) for x in _on_the_globe(wanted)])
        if (places < 0).any():
            problem = "lacks" if index.is_unique else "repeats positions, and so cannot match"
            raise DataError(
                f"{what} {problem} {listing(wanted[places < 0], 3)} along {quoted(dim)}. "
                "Put it on the same grid first, for example with xarray's interp_like."
            )
        return variable.isel({dim: places})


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
    is_array = hasattr(data, "__array__") or is_foreign(data)
    return on_host(data) if is_array or isinstance(data, list | tuple) else data


def sample_dimension(data: Any, dim: Hashable | None) -> Hashable:
    """Return `dim`, or else the one called time, one of dates, or the first not of space."""
    if dim is not None:
        known = list(data.dims)
        if dim not in known:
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
        variables = [data] if data.dtype.kind in NUMERIC_KINDS and data.ndim > 1 else []
    else:
        kinds = ("bounds", "climatology")
        bounds = {each.attrs.get(kind) for each in data.variables.values() for kind in kinds}
        variables = [
            each
            for name, each in data.data_vars.items()
            if dim in each.dims and each.ndim > 1 and each.dtype.kind in NUMERIC_KINDS
            if name not in bounds and not str(name).endswith(("_bnds", "_bounds"))
        ]
    if not (variables := [each for each in variables if each.size]):
        raise DataError(
            f"No variable holds numbers along both {quoted(dim)} and another dimension. Check "
            "that the selection is not empty, or name the dimension of the snapshots with dim."
        )
    if any(MODE in each.dims or MODE in each.coords for each in [*variables, data]):
        raise DataError(f"The results will have a dimension {quoted(MODE)}. Rename the data's own.")
    return variables


def name_of(name: Hashable | None) -> str:
    return UNNAMED if name is None else str(name)


def without_clear_codes(data: Any) -> tuple[Any, Conventions, Any, list[str]]:
    """Blank the clear codes for missing in memory. Also return the codes, ranges and notes."""
    variables = data.data_vars if is_dataset(data) else {data.name: data}
    held = {name: x for name, x in variables.items() if x.ndim > 1 and x.chunks is None}
    arrays, codes, ranges, notes = blank_array_codes({name_of(x): held[x].values for x in held})
    changed = {x: held[x].copy(data=arrays[name_of(x)]) for x in held if codes.codes_of(name_of(x))}
    data = data.assign(changed) if is_dataset(data) else changed.get(data.name, data)
    return data, codes, ranges, notes


def matched_variables(data: Any, grids: Sequence[Grid], dim: Hashable) -> list[Any]:
    """Return a model's variables from new data, each on the model's grid."""
    names = [grid.name for grid in grids]
    if is_dataset(data):
        if names == [None] and len(fields := field_variables(data, dim)) == 1:
            names = [fields[0].name]
        if absent := [name for name in names if name not in data.data_vars]:
            raise DataError(
                f"The data lacks {listing(absent)}, which the model was fitted on. "
                f"It has {listing(data.data_vars)}."
            )
        variables = [data[name] for name in names]
    elif len(grids) > 1:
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
