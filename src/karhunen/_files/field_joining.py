"""The fields of several files as one: each variable in order of time, and all side by side."""

from collections.abc import Hashable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import listed, listing, plural, quoted
from karhunen._models.fields.grid import Grid, field_variables, sample_dimension, xarray
from karhunen._tables.units import check_same_unit
from karhunen.errors import DataError, FileError, ParameterError

_Parts = Mapping[str, Any]
"""Datasets or DataArrays, under the names of their files."""
_TIMES = ("time", "t", "valid_time")
_STANDARD = ("standard", "gregorian", "proleptic_gregorian")


def _disagreement(name: str, first: str, what: str) -> FileError:
    return FileError(
        f"{name} does not agree with {first}: {what.rstrip('.')}. Make them agree, or choose other "
        "files with a pattern."
    )


def _single_time(data: Any, dim: Hashable | None) -> Hashable | None:
    """Return the name of a file's time, if that is a scalar because it holds one snapshot."""
    names = _TIMES if dim is None else (str(dim).lower(),)
    times = [name for name in data.coords if str(name).lower() in names]
    return None if not times or any(data[name].dims for name in times) else times[0]


def _with_snapshots(files: _Parts, dim: Hashable | None) -> _Parts:
    """Give files of one snapshot their dimension of time, except in what every file has alike."""
    if not any(times := [_single_time(data, dim) for data in files.values()]):
        return files
    constants = set()
    for key in {key for data in files.values() for key in data.data_vars}:
        first, *others = (data[key].variable for data in files.values() if key in data)
        if others and all(first.broadcast_equals(each) for each in others):
            constants.add(key)
    expanded = dict(files)
    for (name, data), time in zip(files.items(), times, strict=True):
        if time is not None:
            kept = {key: data[key].variable for key in constants if key in data}
            expanded[name] = data.expand_dims(time).assign(kept)
    return expanded


def _clock(data: Any, dim: Hashable) -> str:
    """Return what kind of times a file has, in words that are equal where they can be compared."""
    if dim not in data.coords:
        return "without values"
    calendar = getattr(data.indexes[dim], "calendar", "standard")
    if data[dim].dtype.kind == "M" or isinstance(data.indexes[dim], xarray().CFTimeIndex):
        return f"dates of the {'standard' if calendar in _STANDARD else calendar} calendar"
    kind = "numbers" if data[dim].dtype.kind in "iufm" else "text"
    return f"{kind} in {quoted(units)}" if (units := data[dim].attrs.get("units")) else kind


def _on_one_clock(files: _Parts, dim: Hashable) -> _Parts:
    """Refuse times that cannot be compared. Where some are too far off for NumPy, all leave it."""
    first, *_ = files
    for name, data in files.items():
        if dim not in data.dims:
            raise _disagreement(name, first, f"it has no dimension {quoted(dim)}")
        if (own := _clock(data, dim)) != (usual := _clock(files[first], dim)):
            raise _disagreement(name, first, f"its times are {own}, and not {usual}")
    calendars = [getattr(data.indexes.get(dim), "calendar", None) for data in files.values()]
    if len(set(calendars)) == 1:
        return files
    calendar = next(filter(None, calendars))
    return {x: data.convert_calendar(calendar, dim, use_cftime=True) for x, data in files.items()}


def _on_grid_of(usual: Any, data: Any, dim: Hashable, name: str, first: str) -> Any:
    """Return data with the other's coordinates along the dimensions of space that they share."""
    shared = tuple(each for each in usual.dims if each != dim and each in data.dims)
    for each in shared:
        if (own := data.sizes[each]) != (size := usual.sizes[each]):
            what = f"its grid has {plural(own, 'position')} along {quoted(each)}, and not {size:,}"
            raise _disagreement(name, first, what)
    grid = Grid.of(_frame(usual), shared)
    try:
        data = grid.matched(data, "its grid")
    except DataError as error:
        raise _disagreement(name, first, str(error).partition(". ")[0]) from None
    return data.assign_coords({each: usual[each].variable for each in grid.coordinates})


def _frame(data: Any) -> Any:
    """Return an array that has the data's dimensions and coordinates, and takes no memory."""
    nothing = np.broadcast_to(np.int8(0), tuple(data.sizes.values()))
    return xarray().DataArray(nothing, data.coords, tuple(data.sizes))


def _check_alike(variable: Any, usual: Any, name: str, first: str) -> None:
    """Refuse a part of a variable that has other dimensions or units, or is of another level."""
    what = quoted(usual.name)
    if set(variable.dims) != set(usual.dims):
        dims = f"the dimensions {listing(variable.dims)}, and not {listing(usual.dims)}"
        raise _disagreement(name, first, f"{what} has {dims}")
    own, units = variable.attrs.get("units"), usual.attrs.get("units")
    try:
        check_same_unit(what, own, units)
    except DataError:
        raise _disagreement(
            name, first, f"the units of {what} are {quoted(own)}, and not {quoted(units)}"
        ) from None
    for level, value in usual.coords.items():
        is_level = not value.dims and value.dtype.kind in "iuf" and level in variable.coords
        if is_level and not np.allclose(variable[level], value, 1e-6, 0, equal_nan=True):
            raise _disagreement(name, first, f"{what} is at another {quoted(level)}")


def _in_time_order(parts: _Parts, dim: Hashable) -> Any:
    """Return one variable from the files that each have some of its times."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    for name, part in parts.items():
        if dim not in part.coords or part.indexes[dim].hasnans or part[dim].dtype.kind in "SU":
            raise FileError(
                f"{name} lacks values of {quoted(dim)}, so its place among the files of "
                f"{quoted(part.name)} is unknown. Give each snapshot its time."
            )
    times = {name: part.indexes[dim] for name, part in parts.items()}
    order = sorted(parts, key=lambda name: times[name].min())
    # Units that the first file leaves unsaid must still agree among the others.
    first = next((name for name in order if parts[name].attrs.get("units")), order[0])
    aligned = []
    for name in order:
        _check_alike(parts[name], parts[first], name, first)
        part = _on_grid_of(parts[first], parts[name], dim, name, first).transpose(
            *parts[first].dims
        )
        aligned.append(part if times[name].is_monotonic_increasing else part.sortby(dim))
    for earlier, later in pairwise(order):
        if (start := times[later].min()) <= (end := times[earlier].max()):
            raise FileError(
                f"{earlier} and {later} overlap in time: both have {quoted(parts[later].name)}, "
                f"the first until {end} and the second from {start}. Leave one out, or trim it."
            )
    common = set.intersection(*(set(part.coords) for part in aligned))
    aligned = [part.drop_vars(set(part.coords) - common) for part in aligned]
    joined = xarray().concat(aligned, dim, coords="minimal", compat="override", join="exact")
    return joined.assign_attrs(parts[first].attrs)


def _check_same_times(variable: Any, usual: Any, dim: Hashable, name: str, first: str) -> Any:
    """Return a variable in the order of the other's snapshots, which must be its own too."""
    own, times = (x.indexes.get(dim, pd.RangeIndex(x.sizes[dim])) for x in (variable, usual))
    if own.equals(times):
        return variable
    if not len(odd := own.symmetric_difference(times)) and own.is_unique and times.is_unique:
        return variable.isel({dim: own.get_indexer(times)})
    raise _disagreement(
        name,
        first,
        f"{quoted(variable.name)} has {len(own):,} times and {quoted(usual.name)} has "
        f"{len(times):,}" + (f", and only one has {odd[0]}" if len(odd) else ", with repeats"),
    )


def _with_constants(field: Any, files: _Parts, dim: Hashable) -> Any:
    """Add what has no time, such as the cells' areas, which the files must agree on."""
    sources: dict[Hashable, str] = {}
    for name, data in files.items():
        for key, variable in data.data_vars.items():
            is_on_grid = variable.dims and set(variable.dims) <= set(field.dims) - {dim}
            if not is_on_grid or variable.dtype.kind not in "biuf":
                continue
            first = sources.setdefault(key, name)
            variable = _on_grid_of(field, variable, dim, name, first).variable
            if key not in field:
                field = field.assign({key: variable})
            elif not variable.broadcast_equals(field[key].variable):
                raise _disagreement(name, first, f"it has other values of {quoted(key)}")
    return field


def join_fields(files: _Parts, dim: Hashable | None) -> Any:
    """Return the Datasets of several files as one, or refuse those that do not fit together."""
    files = _with_snapshots(files, dim)
    variables: dict[Hashable, dict[str, Any]] = {}
    name = next(iter(files))
    try:
        dim = sample_dimension(files[name], dim)
        for name, data in (files := _on_one_clock(files, dim)).items():
            for variable in field_variables(data, dim):
                variables.setdefault(variable.name, {})[name] = variable
    except FileError:
        raise
    except (DataError, ParameterError) as error:
        raise FileError(f"{name}: {error}") from None
    first = listed(list(next(iter(variables.values()))), 2)
    field = xarray().Dataset()
    for key, parts in variables.items():
        variable, name = _in_time_order(parts, dim), listed(list(parts), 2)
        if field:
            variable = _check_same_times(variable, next(iter(field.values())), dim, name, first)
            variable = _on_grid_of(field, variable, dim, name, first)
        # Levels, such as a height of 2 m or 10 m, may differ from one variable to the next.
        field[key] = variable.drop_vars([x for x in variable.coords if not variable[x].dims])
    return _with_constants(field, files, dim)
