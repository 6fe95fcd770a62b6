"""The names of a field's cells and snapshots."""

from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from karhunen._models.fields.grid import Grid
from karhunen._sources.arrays import Array


def _words(values: Array) -> Array:
    if values.dtype.kind == "f":
        short = np.char.mod("%.6g", values)
        return short if len(np.unique(short)) == len(np.unique(values)) else values.astype(str)
    return np.asarray(pd.Index(values).astype(str).str.removesuffix(" 00:00:00"), str)


def _plain(values: Array) -> Array:
    """Durations and cftime's dates, which no spreadsheet knows, become text."""
    return _words(values) if values.dtype.kind in "Om" else values


def step_labels(times: Grid) -> pd.Index:
    return pd.Index(_plain(times.along(times.dims[0])), name=times.dims[0])


def _labels(grid: Grid, prefix: str, cells: Array) -> Array:
    places = dict(zip(grid.dims, np.unravel_index(cells, grid.shape), strict=True))
    parts = {grid.coordinate_of(x) or x: _words(grid.along(x))[at] for x, at in places.items()}
    mesh = [names[0] for kind in ("latitude", "longitude") if (names := grid.geographic(kind))]
    dims = grid.coordinates[mesh[0]].dims if len(mesh) == 2 else ()
    is_numbered = all(x not in grid.coordinates or grid.is_index(x) for x in dims)
    if dims and is_numbered and grid.coordinates[mesh[1]].dims == dims:
        # On a mesh or among stations, only a latitude and a longitude together tell a place.
        at = tuple(places[dim] for dim in dims)
        where = {name: _words(grid.coordinates[name].values)[at] for name in mesh}
        where = {name: words for name, words in parts.items() if name not in dims} | where
        parts = where if not pd.DataFrame(where).duplicated().any() else parts
    texts = [
        np.char.add(f"{', ' if number else prefix}{name}=", words)
        for number, (name, words) in enumerate(parts.items())
    ]
    return np.asarray(reduce(np.char.add, texts))


def cell_labels(grids: Sequence[Grid], cells: Array) -> pd.Index:
    """Return labels such as "lat=10, lon=20", for cells numbered in order through the grids."""
    labels, start = [], 0
    for grid in grids:
        own = cells[(cells >= start) & (cells < start + grid.size)] - start
        labels += _labels(grid, f"{grid.name}: " * (len(grids) > 1), own).tolist()
        start += grid.size
    return pd.Index(labels, name="cell")


def _positions(grid: Grid) -> dict[Hashable, Any]:
    """A mesh or a list of stations has one dimension, and is placed by its other coordinates."""
    others = {
        name: each.values
        for name, each in grid.coordinates.items()
        if name not in grid.dims and each.values.dtype.kind == "f"
    }
    if len(grid.dims) == 1 and others:
        return others
    places = np.unravel_index(np.arange(grid.size), grid.shape)
    return {dim: _plain(grid.along(dim))[at] for dim, at in zip(grid.dims, places, strict=True)}


def variable_title(grid: Grid) -> str:
    units = grid.attrs.get("units")
    return ("field" if grid.name is None else str(grid.name)) + (f" ({units})" if units else "")


def cell_table(grids: Sequence[Grid], labels: pd.Index) -> pd.DataFrame:
    """Return each cell's variable, and then its coordinates."""
    parts = [pd.DataFrame(_positions(grid)) for grid in grids]
    table = pd.concat(parts).set_axis(labels)
    titles = np.repeat([variable_title(grid) for grid in grids], [grid.size for grid in grids])
    table.insert(0, "variable_" if "variable" in table else "variable", titles)
    return table
