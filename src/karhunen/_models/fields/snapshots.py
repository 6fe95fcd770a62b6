"""A field as a matrix of snapshots by the cells that hold data, and the labels of both."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import fft

from karhunen._models.fields.grid import Grid
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.extras import require
from karhunen._sources.memory import available, reserve
from karhunen._sources.source import Block, Source
from karhunen._sources.threads import runs, thread_count
from karhunen._tables.table import as_table
from karhunen.errors import DataError

_TILE_CELLS = 2**19
_CHUNK_IT = "Open it in chunks, with xarray.open_dataset(path, chunks='auto'), or coarsen it."


@dataclass(frozen=True)
class Snapshots:
    matrix: Any
    """A NumPy or Dask array of the steps and cells in use."""
    times: Grid
    grids: list[Grid]
    steps: Array
    """Which snapshots hold any data."""
    cells: Array
    """Which cells of the grids, end to end, are columns."""
    n_gaps: int
    """Blanks that are left in the matrix."""
    n_patchy: int
    """Cells that hold data at some steps only."""

    @property
    def source(self) -> Source:
        return as_table(self.matrix).source

    def first_gap(self) -> str:
        """Say where the first blank is."""
        row = int(np.isnan(self.matrix).any(axis=1).argmax())
        column = int(np.isnan(self.matrix[row]).argmax())
        step, cell = np.flatnonzero(self.steps)[row], np.flatnonzero(self.cells)[column]
        return _place(self.times, self.grids, step, cell)


def _place(times: Grid, grids: Sequence[Grid], step: int, cell: int) -> str:
    when = step_labels(times).astype(str)[step]
    return f"At {times.dims[0]}={when}, the cell {cell_labels(grids, np.array([cell]))[0]}"


def _is_lazy(array: Any) -> bool:
    return hasattr(array, "__dask_graph__")


def chunk_bytes() -> int:
    """Return the size of a chunk of which each of Dask's threads can hold a few copies."""
    n_threads = require("dask.system", "dask").CPU_COUNT
    return int(np.clip(available() // (8 * n_threads), 2**20, 2**27))


def _whole_rows(array: Any) -> Any:
    if all(count == 1 for count in array.numblocks[1:]):
        return array
    chunks = {0: "auto", **dict.fromkeys(range(1, array.ndim), -1)}
    return array.rechunk(chunks, block_size_limit=chunk_bytes())


def _flattened(variables: Sequence[Any], grids: Sequence[Grid], dim: Hashable) -> Any:
    held = sum(each.nbytes for each in variables if each.chunks is None)
    # One variable in memory and in order is only viewed in another shape.
    is_view = len(variables) == 1 and variables[0].dims == (dim, *grids[0].dims)
    if not (is_view and getattr(variables[0].variable, "_in_memory", False)):
        reserve(held, "Holding the field as a matrix", _CHUNK_IT)
    arrays = [
        each.transpose(dim, *grid.dims).data for each, grid in zip(variables, grids, strict=True)
    ]
    if any(map(_is_lazy, arrays)):
        lazy = require("dask.array", "dask")
        parts = [_whole_rows(lazy.asarray(each)).reshape(len(each), -1) for each in arrays]
        return _whole_rows(lazy.concatenate(parts, axis=1))
    parts = [np.asarray(each).reshape(len(each), -1) for each in arrays]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


@dataclass(frozen=True)
class _Census:
    by_step: Array
    by_cell: Array
    """How many blanks each has."""
    infinite: tuple[int, int] | None

    @staticmethod
    def of(block: Block) -> "_Census":
        n, p = block.values.shape
        by_step, by_cell, infinite = np.zeros(n, int), np.zeros(p, int), None
        for rows in runs(n, min(max(_TILE_CELLS // p, 1), 255)):
            if (is_finite := np.isfinite(tile := block.values[rows])).all():
                continue
            is_blank = ~is_finite
            by_step[rows] = list(map(np.count_nonzero, is_blank)) if p > 999 else is_blank.sum(1)
            by_cell += is_blank.view(np.uint8).sum(axis=0, dtype=np.uint8)
            if infinite is None and (is_infinite := np.isinf(tile)).any():
                row, column = np.argwhere(is_infinite)[0]
                infinite = block.start + rows.start + row, column
        return _Census(by_step, by_cell, infinite)

    def merge(self, later: "_Census") -> "_Census":
        by_step = np.concatenate([self.by_step, later.by_step])
        return _Census(by_step, self.by_cell + later.by_cell, self.infinite or later.infinite)


def _take_columns(columns: Array, block: Block, out: Array) -> None:
    np.take(block.values, columns, axis=1, out=out, mode="clip")  # "raise" would buffer `out`.


def _selected(matrix: Any, steps: Array, cells: Array) -> Any:
    if not steps.all():
        used = np.flatnonzero(steps)
        matrix = matrix[slice(used[0], used[-1] + 1) if np.ptp(used) < len(used) else used]
    if cells.all():
        return matrix
    columns = np.flatnonzero(cells)
    if not _is_lazy(matrix):
        reserve(len(matrix) * len(columns) * matrix.itemsize, "Masking the field", _CHUNK_IT)
    take = partial(_take_columns, columns)
    return as_table(matrix).source.map_rows(take, len(columns), matrix.dtype)


def snapshots_of(
    variables: Sequence[Any],
    grids: list[Grid],
    dim: Hashable,
    masks_gaps: bool = False,
    cells: Array | None = None,
) -> Snapshots:
    """Leave out the snapshots and cells that are blank throughout, or keep the given `cells`."""
    times = replace(Grid.of(variables[0], (dim,)), name=None, attrs={})
    matrix, used = _flattened(variables, grids, dim), np.arange(sum(g.size for g in grids))
    if cells is not None:
        matrix, used = _selected(matrix, np.ones(1, bool), cells), used[cells]
    census = as_table(matrix).source.reduce(_Census.of, _Census.merge)
    if census.infinite:
        where = _place(times, grids, census.infinite[0], used[census.infinite[1]])
        raise DataError(f"{where} is infinite. Correct it, or make it NaN.")
    steps = census.by_step < matrix.shape[1]
    blanks = census.by_cell - np.count_nonzero(~steps)
    has_data = blanks < steps.sum()
    if cells is None:
        cells = kept = blanks == 0 if masks_gaps else has_data
    else:
        kept = np.ones(len(used), bool)
    if not (steps.any() and kept.any()):
        problem = "has a gap" if has_data.any() else "is blank (NaN)"
        raise DataError(f"Every cell {problem}, so nothing is left. Check the selection and mask.")
    n_gaps, n_patchy = int(blanks[kept].sum()), int(np.count_nonzero(has_data & (blanks > 0)))
    return Snapshots(_selected(matrix, steps, kept), times, grids, steps, cells, n_gaps, n_patchy)


def _analytic(series: Array) -> Array:
    n, dtype = len(series), result_type(series.dtype)
    signal = np.empty(series.shape, np.promote_types(dtype, np.complex64))
    for columns in runs(series.shape[1], max(4 * _TILE_CELLS // n, 1)):
        signal.real[:, columns] = part = series[:, columns].astype(dtype)
        # The transform delays each frequency by a quarter of its period, and ignores the mean.
        spectrum = fft.rfft(part - part[0], axis=0, workers=thread_count())
        signal.imag[:, columns] = fft.irfft(-1j * spectrum, n, axis=0, workers=thread_count())
    return signal


def analytic_signal(matrix: Any) -> Any:
    """Return each column plus i times its Hilbert transform."""
    dtype = np.promote_types(result_type(matrix.dtype), np.complex64)
    if _is_lazy(matrix):
        whole_series = matrix.rechunk({0: -1, 1: "auto"})
        return whole_series.map_blocks(_analytic, meta=np.empty((0, 0), dtype))
    reserve(matrix.size * dtype.itemsize, "The Hilbert transform", "Coarsen the field.")
    return _analytic(matrix)


def _words(values: Array) -> Array:
    if values.dtype.kind == "f":
        short = np.char.mod("%.6g", values)
        return short if len(np.unique(short)) == len(np.unique(values)) else values.astype(str)
    return np.asarray(pd.Index(values).astype(str).str.removesuffix(" 00:00:00"), str)


def _plain(values: Array) -> Array:
    """Turn durations and cftime's dates, which no spreadsheet knows, into text."""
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
        within = cells[(cells >= start) & (cells < start + grid.size)] - start
        labels += _labels(grid, f"{grid.name}: " * (len(grids) > 1), within).tolist()
        start += grid.size
    return pd.Index(labels, name="cell")


def _positions(grid: Grid) -> dict[Hashable, Any]:
    """Return each cell's coordinates: for a mesh or stations, those beside its one dimension."""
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
