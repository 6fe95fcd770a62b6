"""Arrays that are not tables: points on a manifold, tensors and fields."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from karhunen._cli.flags import COLUMN_OR_FILE, LayoutFlags
from karhunen._cli.inputs.single_table import Input, ResponseReading
from karhunen._cli.terminal import tell
from karhunen._files.reading.options import ReadOptions
from karhunen._files.remote import local_path, names_file
from karhunen._tables.conventions import NO_CONVENTIONS
from karhunen.errors import FileError, ParameterError

_SPIKES = "spikes"


def is_arrays(file: str) -> bool:
    return Path(file).suffix.lower() in (".npy", ".npz")


def refuse_table_options(reading: ReadOptions, transpose: bool = False) -> None:
    """Refuse flags that arrays would ignore: `--na -999` would leave the code in the data."""
    if transpose:
        raise ParameterError("--transpose is for tables. Save the array with its rows first.")
    for name in reading.given.keys() - {"format"}:
        raise ParameterError(
            f"--{name.replace('_', '-')} is for tables, and this file holds arrays. "
            "Leave it out, and save what is missing as NaN."
        )


def main_array(file: str) -> Any:
    """Return the array with the most dimensions, as the others are its labels or coordinates."""
    from karhunen._files.numpy_files import read_arrays
    from karhunen._messages import listing, quoted

    arrays = read_arrays(file)
    most = max(array.ndim for array in arrays.values())
    name, *rivals = (each for each, array in arrays.items() if array.ndim == most)
    if rivals:
        raise FileError(f"{file} holds {listing([name, *rivals])}. Save the one to analyse alone.")
    array = arrays.pop(name)
    if arrays:
        tell("note", [f"The data is the array {quoted(name)}. Set aside: {listing(arrays)}."])
    return array


class Points(Input):
    file_help = "A table, or a .npy or .npz file; - for standard input."
    takes = ()

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if not is_arrays(file):
            return super().read(file, layout, reading)
        refuse_table_options(reading, layout.transpose)
        return main_array(file)


@dataclass(frozen=True, kw_only=True)
class ArrayInput(Input):
    """
    Parameters
    ----------
    keep_codes
        Take numbers such as -999 as readings, even where they are clearly codes for missing.
    """

    is_table = False
    keep_codes: bool = False

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        return replace(roles, keeps_codes=self.keep_codes)


@dataclass(frozen=True, kw_only=True)
class Tensor(ArrayInput):
    """
    Parameters
    ----------
    array
        The array to analyse, in an .npz file. By default the one with the most modes.
    """

    file_help = "A .npy or .npz file; - for standard input."
    takes = ("array",)
    array: str | None = None

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        from karhunen._files.numpy_files import read_tensor

        refuse_table_options(reading, layout.transpose)
        return read_tensor(file, self.array)


@dataclass(frozen=True, kw_only=True)
class Field(ArrayInput):
    """
    Parameters
    ----------
    columns
        The only variables of a NetCDF file to analyse, separated by commas.
    exclude
        Variables to leave out.
    netcdf
        Write the patterns, loadings, series and variances to this NetCDF file.
    """

    file_help = "A NetCDF, .npy or .npz file; or a folder or quoted pattern of NetCDF files."
    takes = ("field", "array")
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    netcdf: Path | None = None

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        from karhunen._files.netcdf import read_field

        refuse_table_options(reading, layout.transpose)
        if file == "-" or is_arrays(file):
            return main_array(file)
        return read_field(file, getattr(self, "dim", None))  # The method's own flag.

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        from karhunen._tables.names import split_names

        chosen = {
            "columns": split_names(self.columns, ()),
            "exclude": split_names(self.exclude, ()),
        }
        return replace(super().complete(model, data, roles, layout), **chosen)

    def further_outputs(self) -> list[Path]:
        return [self.netcdf] if self.netcdf else []

    def is_own_output(self, path: Path) -> bool:
        from karhunen._files.netcdf import read_field

        with suppress(FileError):
            return "sampling_errors" in read_field(path)
        return False

    def write(self, result: Any) -> list[Path]:
        from karhunen._files.netcdf import write_field
        from karhunen._models.fields.eof import results_dataset

        if self.netcdf is None:
            return []
        write_field(results_dataset(result.model), self.netcdf)
        return [self.netcdf]


# Stimuli with their spike counts, and spike waveforms.


@dataclass(frozen=True)
class _Archive:
    """One array of a file, which NumPy takes it for, with the others at hand."""

    main: Any
    arrays: dict[str, Any]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.main


def _read_arrays(file: str, name: str, layout: LayoutFlags, besides: str = "") -> _Archive:
    from karhunen._files.numpy_files import read_arrays
    from karhunen._messages import listing

    arrays = read_arrays(file)
    names = [name] if name in arrays else [each for each in arrays if each != besides]
    if len(names) != 1:
        raise FileError(f'{file} holds {listing(arrays)}. Save the one to analyse as "{name}".')
    return _Archive(arrays[names[0]].T if layout.transpose else arrays[names[0]], arrays)


@dataclass(frozen=True, kw_only=True)
class Stimulus(Input):
    """
    Parameters
    ----------
    y
        The spike counts: a column, an array of the .npz file, or a second file. By default, spikes.
    """

    takes, main = (), ("y",)
    y: Annotated[str, COLUMN_OR_FILE] = _SPIKES
    y_reading: ResponseReading = None

    def further_files(self) -> list[str]:
        return [self.y] if names_file(self.y) else []

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if not is_arrays(file):
            return super().read(file, layout, reading)
        refuse_table_options(reading)
        return _read_arrays(file, _SPIKES if file == self.y else "stimulus", layout, self.y)

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        from karhunen._cli.loading import read_further, response

        def read(file: str) -> Any:
            return read_further(
                partial(self.read, file, layout), "y", self.y_reading, NO_CONVENTIONS
            )

        if isinstance(data, _Archive) and self.y in data.arrays:
            counts = data.arrays[self.y]
        elif not isinstance(data, _Archive) and not is_arrays(self.y):
            counts = response((self.y,), data, read)
        elif self.further_files():
            counts = read(self.y)
        else:
            raise ParameterError(
                f'There is no array or file "{self.y}". Name the spike counts with --y.'
            )
        return replace(roles, y=counts)


class Waveforms(Input):
    file_help = "A row for each spike, or an array of spikes x samples x channels."
    takes = ()

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if not is_arrays(file):
            return super().read(file, layout, reading)
        refuse_table_options(reading)
        return _read_arrays(file, "waveforms", layout).main


# Several tables about the same rows: groups of columns, or matrices of distances.


def _tables_in(file: str, layout: LayoutFlags, reading: ReadOptions) -> dict[str, Any]:
    """Read each file of a folder or pattern as a table, named after it."""
    from karhunen._cli.loading import read
    from karhunen._files.reading.shards import distinct_paths, find_paths

    paths = find_paths(file)
    names = [path.stem for path in paths]
    names = names if len(set(names)) == len(names) else distinct_paths(paths)
    frames = (read(str(path), layout, reading) for path in paths)
    return dict(zip(names, frames, strict=True))


@dataclass(frozen=True, kw_only=True)
class Groups(Input):
    """
    Parameters
    ----------
    group
        A group, as NAME=a,b,c or NAME=first:last or NAME=pattern*; repeat the flag for each.
        By default, each file of a folder or pattern, or else the first word of each name.
    """

    main = ("group",)
    group: tuple[str, ...] = ()

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if self.group:
            return super().read(file, layout, reading)
        tables = _tables_in(file, layout, reading)
        return tables if len(tables) > 1 else next(iter(tables.values()))

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        from karhunen._tables.names import select_columns, split_names

        groups: dict[str, list[Hashable]] = {}
        for text in self.group:
            name, _, members = text.partition("=")
            if not (name.strip() and members.strip()):
                raise ParameterError(
                    f'--group "{text}" needs a name and columns, as in --group taste=acid,sweet.'
                )
            own = select_columns(split_names([members], data.columns), list(data.columns))
            groups.setdefault(name.strip(), []).extend(own)
        model.groups = groups or None
        return roles


class Distances(Input):
    file_help = "A matrix; or several, in a folder, a pattern or a NumPy file."
    takes = ("matrix",)

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        from karhunen._files.numpy_files import read_arrays

        if not (is_arrays(file) and local_path(file).is_file()):
            return _tables_in(file, layout, reading)
        arrays = read_arrays(file)
        return arrays if len(arrays) > 1 else next(iter(arrays.values()))
