"""How much each cell counts: its area, as given or as its latitude implies."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from karhunen._models.base import parameters as check
from karhunen._models.base.warn import warn
from karhunen._models.fields.grid import Grid, xarray
from karhunen._sources.arrays import Array
from karhunen._sources.device import on_host
from karhunen._tables.names import listing, quoted, suggestion
from karhunen.errors import DataError, KarhunenWarning, ParameterError

_NAMES = {
    "latitude": ("lat", "lats", "latitude", "nav_lat", "xlat", "tlat"),
    "longitude": ("lon", "lons", "long", "longitude", "nav_lon", "xlong", "tlong"),
}
_UNITS = {"latitude": ("north", "n"), "longitude": ("east", "e")}


def _coordinates_of(kind: str, grid: Grid) -> list[Hashable]:
    """Go by the CF conventions or the usual names. A rotated pole's own come first."""
    found = [
        name
        for name, each in grid.coordinates.items()
        if each.values.dtype.kind in "iuf"
        if str(name).lower() in _NAMES[kind]
        or each.attrs.get("standard_name") in (kind, f"grid_{kind}")
        or (
            (units := each.attrs.get("units", "").lower()).startswith("degree")
            and units.removeprefix("degree").lstrip("s_") in _UNITS[kind]
        )
    ]
    return sorted(found, key=lambda name: (_is_index(name, grid), len(grid.coordinates[name].dims)))


def _is_index(name: Hashable, grid: Grid) -> bool:
    """Whether a coordinate only numbers the positions along its dimension, whatever its name."""
    coordinate = grid.coordinates[name]
    if coordinate.dims != (name,) or {"units", "standard_name"} & set(coordinate.attrs):
        return False
    values = coordinate.values
    return any(np.array_equal(values, np.arange(len(values)) + first) for first in (0, 1))


def latitude_of(grid: Grid, wanted: bool | None) -> Hashable | None:
    """Return the coordinate to weight by. Unasked, only where its cosine tells a cell's area."""
    found = [] if wanted is False else _coordinates_of("latitude", grid)
    if wanted and not found:
        raise ParameterError(
            f"latitude_weights=True needs a latitude, and the grid of {listing(grid.dims)} has "
            'none. Call the coordinate "lat", give it the units "degrees_north", or pass areas '
            "as cell_weights."
        )
    if not found or wanted:
        return found[0] if found else None
    if _is_index(found[0], grid):
        warn(
            f"Coordinate {quoted(found[0])} counts 0, 1, 2 or 1, 2, 3 and has no units, so it was "
            "taken for an index, and cells were not weighted by it. If it is a latitude in "
            "degrees, set latitude_weights=True.",
            KarhunenWarning,
        )
        return None
    dims = grid.coordinates[found[0]].dims
    is_scattered = any(
        grid.coordinates[name].dims == dims for name in _coordinates_of("longitude", grid)
    )
    return None if len(dims) > 1 or is_scattered else found[0]


def _spread(values: Any, grid: Grid) -> Array:
    """Return the value of an xarray Variable at each cell."""
    sizes = dict(zip(grid.dims, grid.shape, strict=True))
    return np.asarray(values.set_dims(sizes).values, float).ravel()


def cosine_weights(grid: Grid, name: Hashable) -> Array:
    latitude = grid.coordinates[name]
    degrees = latitude.values.astype(float)
    if latitude.attrs.get("units", "").startswith("rad"):
        degrees = np.degrees(degrees)
    if (largest := np.nanmax(np.abs(degrees))) > 90.001:
        raise DataError(
            f"Coordinate {quoted(name)} reaches {largest:g}, so it is no latitude in degrees. "
            "Correct it, or set latitude_weights=False."
        )
    cosines = np.where(np.abs(degrees) >= 90, 0.0, np.cos(np.radians(degrees)))
    return _spread(xarray().Variable(latitude.dims, cosines), grid)


def given_weights(given: Any, data: Any, grid: Grid) -> Array:
    """Return `cell_weights` for each cell: from a name in the data, a DataArray or an array."""
    xr = xarray()
    if isinstance(given, str):
        known = list(getattr(data, "variables", data.coords))
        if given not in known:
            raise ParameterError(
                f"cell_weights names no variable or coordinate. {suggestion(given, known)}"
            )
        given = data[given]
    if not isinstance(given, xr.DataArray):
        try:
            return np.broadcast_to(np.asarray(on_host(given), float), grid.shape).ravel()
        except (TypeError, ValueError):
            expected = f"a name, a DataArray, or numbers of shape {grid.shape}"
            raise check.invalid("cell_weights", np.shape(given), expected) from None
    if strange := [dim for dim in given.dims if dim not in grid.dims]:
        raise ParameterError(
            f"cell_weights varies along {listing(strange)}, and the cells lie along "
            f"{listing(grid.dims)}. Give one weight for each cell."
        )
    return _spread(grid.matched(given, "cell_weights").variable, grid)
