"""The steps of an EOF analysis that lie between the snapshots and their PCA, and after it."""

import operator
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from karhunen._linalg.summaries.survey import survey
from karhunen._messages import listing, parameter, plural, quoted, warn
from karhunen._models.base import parameters as check
from karhunen._models.fields.grid import Grid, is_dataset, xarray
from karhunen._models.fields.snapshots import Snapshots, analytic_signal, cell_labels
from karhunen._models.pca.pca import PCA, Held
from karhunen._sources.arrays import Array, double, reciprocal
from karhunen._sources.device import on_host
from karhunen._sources.source import Block, Source
from karhunen._tables.names import suggestion
from karhunen._tables.table import as_table
from karhunen.errors import DataError, KarhunenWarning, ParameterError

_FAINT = 1e-3
"""Below this share of the largest weighted deviation, a cell is lost in the error of an axis."""
_UNEVEN = 1.2
"""Of the longest step to the shortest. Months differ by less."""


@dataclass(frozen=True)
class Field:
    """A user's data, ready for its PCA."""

    snapshots: Snapshots
    weights: Array
    """Of the cells in use."""
    latitudes: list[Hashable]
    """The coordinates that went into the weights."""
    is_dataset: bool


def weighted_field(snapshots: Snapshots, data: Any, areas: Any, by_latitude: bool | None) -> Field:
    """Weight the cells. Areas take the place of cosines of latitude, unless both are asked for."""
    by_latitude = False if areas is not None and by_latitude is None else by_latitude
    parts, latitudes = [], []
    for grid in snapshots.grids:
        parts.append(np.ones(grid.size) if areas is None else _area_weights(areas, data, grid))
        if (name := _latitude_of(grid, by_latitude)) is not None:
            parts[-1] = parts[-1] * _cosine_weights(grid, name)
            latitudes.append(name)
    weights = np.concatenate(parts)
    is_bad = snapshots.cells & ~(np.isfinite(weights) & (weights >= 0))
    if len(bad := np.flatnonzero(is_bad)):
        raise ParameterError(
            f"The cell {cell_labels(snapshots.grids, bad[:1])[0]} holds data, and its weight is "
            f"{weights[bad[0]]:g}. Give it a finite weight of 0 or more, or mask it."
        )
    return Field(snapshots, weights[snapshots.cells], latitudes, is_dataset(data))


def variable_numbers(snapshots: Snapshots) -> Array:
    """Return the number of each column's variable."""
    sizes = [grid.size for grid in snapshots.grids]
    return np.repeat(np.arange(len(sizes)), sizes)[snapshots.cells]


def balancing_weights(field: Field) -> Array:
    """Return weights under which each variable has a total variance of one."""
    snapshots, numbers = field.snapshots, variable_numbers(field.snapshots)
    n, dtype = len(snapshots.matrix), double(snapshots.matrix.dtype)
    if snapshots.n_gaps:
        variances = np.asarray(np.nanvar(snapshots.matrix, axis=0, dtype=dtype).real)
        variances *= n / max(n - 1, 1)
    else:
        moments = survey(snapshots.source, dtype, True, diagonal=True)
        variances = moments.true_norms**2 / max(moments.weight - 1, 1)
    totals = np.bincount(numbers, field.weights * variances)
    return np.asarray(field.weights * reciprocal(totals)[numbers])


def signal(snapshots: Snapshots, hilbert: bool) -> Source:
    return as_table(analytic_signal(snapshots.matrix)).source if hilbert else snapshots.source


def rows_for_pca(snapshots: Snapshots, imputes: bool, hilbert: bool) -> Source:
    """Return the signal, having checked that it can be analysed."""
    if snapshots.n_gaps and (hilbert or not imputes):
        impute = f"Use {parameter('missing', 'impute')} to estimate them"
        remedy = "Fill them with interpolate_na" if hilbert else impute
        raise DataError(
            f"{snapshots.first_gap()} is missing (NaN), one of "
            f"{plural(snapshots.n_gaps, 'gap')} in cells that are not masked. {remedy}, or fit "
            f"with {parameter('missing', 'mask')} to leave out every cell that has one."
        )
    if hilbert:
        _check_for_hilbert(snapshots)
    return signal(snapshots, hilbert)


def _check_for_hilbert(snapshots: Snapshots) -> None:
    if snapshots.matrix.dtype.kind == "c":
        raise ParameterError("The field is complex already. Leave hilbert as False.")
    times = snapshots.times
    clock = times.coordinates.get(times.dims[0])
    is_timed = clock is not None and clock.values.dtype.kind in "iuf"
    ticks = clock.values.astype(float) if clock and is_timed else np.arange(times.size)
    steps = np.abs(np.diff(ticks[snapshots.steps]))
    if len(steps) and steps.max() > _UNEVEN * steps.min():
        raise DataError(
            f"The snapshots are unevenly spaced along {quoted(times.dims[0])}, and the Hilbert "
            "transform takes them as even, so phases would be wrong. Resample the field first."
        )


def _regression(solver: Array, columns: Array, mean: Array, block: Block) -> Array:
    anomalies = np.nan_to_num(block.values[:, columns] - mean)
    return np.asarray(solver[:, block.start : block.start + len(anomalies)] @ anomalies)


def unit_responses(pca: PCA, rows: Source, scores: Array) -> Array:
    """Return each cell's change, in its own units, for a score of one on each mode.

    That is the axis without its weights. Where a cell has almost none, as at a pole, it is
    regressed on the scores instead, which is the same thing without the division.
    """
    fitted = Held(pca).decomposition
    responses = Held(pca).axes * reciprocal(fitted.gain)
    strengths = (fitted.gain * fitted.spread) ** 2
    is_faint = (strengths <= _FAINT**2 * strengths.max()) & (fitted.spread > 0)
    if len(faint := np.flatnonzero(is_faint)):
        varied = np.where(Held(pca).score_deviations > 0, scores, 0).astype(responses.dtype)
        mean = fitted.moments.centre.value[faint]
        regress = partial(_regression, np.linalg.pinv(varied), faint, mean)
        responses[:, faint] = rows.reduce(regress, operator.add)
    return np.asarray(responses)


def _latitude_of(grid: Grid, wanted: bool | None) -> Hashable | None:
    """Return the coordinate to weight by. Unasked, only where its cosine tells a cell's area."""
    latitudes = [] if wanted is False else grid.geographic("latitude")
    if wanted and not latitudes:
        raise ParameterError(
            f"{parameter('latitude_weights', True)} needs a latitude, and the grid of "
            f'{listing(grid.dims)} has none. Call the coordinate "lat", give it the units '
            f'"degrees_north", or pass areas as {parameter("cell_weights")}.'
        )
    latitude = latitudes[0] if latitudes else None
    if latitude is None or wanted:
        return latitude
    if grid.is_index(latitude):
        warn(
            f"Coordinate {quoted(latitude)} counts 0, 1, 2 or 1, 2, 3 and has no units, so it was "
            "taken for an index, and cells were not weighted by it. If it is a latitude in "
            f"degrees, set {parameter('latitude_weights', True)}.",
            KarhunenWarning,
        )
        return None
    dims = grid.coordinates[latitude].dims
    is_scattered = any(grid.coordinates[name].dims == dims for name in grid.geographic("longitude"))
    return None if len(dims) > 1 or is_scattered else latitude


def _spread(values: Any, grid: Grid) -> Array:
    """Return the value of an xarray Variable at each cell."""
    sizes = dict(zip(grid.dims, grid.shape, strict=True))
    return np.asarray(values.set_dims(sizes).values, float).ravel()


def _cosine_weights(grid: Grid, name: Hashable) -> Array:
    latitude = grid.coordinates[name]
    degrees = latitude.values.astype(float)
    if latitude.attrs.get("units", "").startswith("rad"):
        degrees = np.degrees(degrees)
    if (largest := np.nanmax(np.abs(degrees))) > 90.001:
        raise DataError(
            f"Coordinate {quoted(name)} reaches {largest:g}, so it is no latitude in degrees. "
            f"Correct it, or set {parameter('latitude_weights', False)}."
        )
    cosines = np.where(np.abs(degrees) >= 90, 0.0, np.cos(np.radians(degrees)))
    return _spread(xarray().Variable(latitude.dims, cosines), grid)


def _area_weights(areas: Any, data: Any, grid: Grid) -> Array:
    """Return `cell_weights` for each cell: from a name in the data, a DataArray or an array."""
    xr = xarray()
    if isinstance(areas, str):
        known = list(getattr(data, "variables", data.coords))
        if areas not in known:
            raise ParameterError(
                f"{parameter('cell_weights')} names no variable or coordinate. "
                f"{suggestion(areas, known)}"
            )
        areas = data[areas]
    if not isinstance(areas, xr.DataArray):
        try:
            return np.broadcast_to(np.asarray(on_host(areas), float), grid.shape).ravel()
        except (TypeError, ValueError):
            expected = f"a name, a DataArray, or numbers of shape {grid.shape}"
            raise check.invalid("cell_weights", np.shape(areas), expected) from None
    if strange := [dim for dim in areas.dims if dim not in grid.dims]:
        raise ParameterError(
            f"{parameter('cell_weights')} varies along {listing(strange)}, and the cells lie along "
            f"{listing(grid.dims)}. Give one weight for each cell."
        )
    return _spread(grid.matched(areas, "cell_weights").variable, grid)
