"""What xarray knows of a variable besides its values, in a form that a model file can hold."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array
from karhunen._sources.extras import require
from karhunen._stored import stored
from karhunen._tables.names import listing, plural, quoted
from karhunen._tables.numbers import NUMERIC_KINDS
from karhunen.errors import DataError

_TICKS = "microseconds since 2000-01-01"
_DESCRIPTIVE = ("units", "long_name", "standard_name", "axis", "positive")
_NAMES = {
    "latitude": ("lat", "lats", "latitude", "nav_lat", "xlat", "tlat"),
    "longitude": ("lon", "lons", "long", "longitude", "nav_lon", "xlong", "tlong"),
}
_UNITS = {"latitude": ("north", "n"), "longitude": ("east", "e")}


def is_geographic(kind: str, name: Hashable, attrs: Mapping[Any, Any]) -> bool:
    """Whether a variable is a "latitude" or "longitude", by the CF conventions or its name."""
    units = str(attrs.get("units", "")).lower()
    return (
        str(name).lower() in _NAMES[kind]
        or attrs.get("standard_name") in (kind, f"grid_{kind}")
        or (
            units.startswith("degree") and units.removeprefix("degree").lstrip("s_") in _UNITS[kind]
        )
    )


def _on_the_globe(longitudes: Array) -> Array:
    """Return one number for each meridian: -170 is 190."""
    return np.asarray(np.round(np.asarray(longitudes, float) % 360, 4) % 360)


def xarray() -> Any:
    return require("xarray", "xarray")


def _descriptive(attrs: Mapping[Hashable, Any]) -> dict[str, str]:
    """Others, such as `valid_range` and `bounds`, would be untrue of a pattern."""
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
        return np.asarray(
            to_dates(self.values, _TICKS, self.clock, has_year_zero=self.has_year_zero)
        )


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
        found = [
            name
            for name, each in self.coordinates.items()
            if each.values.dtype.kind in "iuf" and is_geographic(kind, name, each.attrs)
        ]
        return sorted(found, key=lambda x: (self.is_index(x), len(self.coordinates[x].dims)))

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
        for name, own in self.coordinates.items():
            if name in self.dims or name not in variable.coords or own.values.dtype.kind != "f":
                continue
            if set((given := variable.coords[name]).dims) != set(own.dims):
                continue
            values = given.transpose(*own.dims).values
            if name in self.geographic("longitude"):
                values = values - 360 * np.round((values - own.values) / 360)
            if not np.allclose(values, own.values, 1e-5, 0, equal_nan=True):
                raise DataError(
                    f"{what} has other values of {quoted(name)} than the grid. "
                    "Put both on the same grid, with the cells in the same order."
                )
        return variable

    def _reordered(self, variable: Any, dim: Hashable, name: Hashable, what: str) -> Any:
        wanted = self.coordinates[name].decoded()
        given = GridCoordinate.of(variable.coords[name]).decoded()
        if np.array_equal(wanted, given):
            return variable
        if np.float32 in (wanted.dtype, given.dtype) and given.dtype.kind in "iuf":
            wanted, given = wanted.astype(np.float32), given.astype(np.float32)
        index = pd.Index(given)
        places = index.get_indexer(wanted) if index.is_unique else np.full(len(wanted), -1)
        if (places < 0).any() and index.is_unique and name in self.geographic("longitude"):
            meridians = dict(zip(_on_the_globe(given), range(len(given)), strict=True))
            places = np.array([meridians.get(x, -1) for x in _on_the_globe(wanted)])
        if (places < 0).any():
            problem = "lacks" if index.is_unique else "repeats positions, and so cannot match"
            raise DataError(
                f"{what} {problem} {listing(wanted[places < 0], 3)} along {quoted(dim)}. "
                "Put it on the same grid first, for example with xarray's interp_like."
            )
        return variable.isel({dim: places})
