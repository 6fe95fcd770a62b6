"""Arrays that are not tables: points on a manifold, tensors and fields."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from karhunen._cli.flags import LayoutFlags
from karhunen._cli.inputs.tables import Input
from karhunen._cli.terminal import tell
from karhunen._files.reading.options import ReadOptions
from karhunen.errors import FileError, ParameterError


def is_arrays(file: str) -> bool:
    return Path(file).suffix.lower() in (".npy", ".npz")


def refuse_table_options(reading: ReadOptions) -> None:
    """An ignored `--na -999` would leave the code in the data, as a value."""
    for name in reading.given.keys() - {"format"}:
        raise ParameterError(
            f"--{name.replace('_', '-')} is for tables, and this file holds arrays. "
            "Leave it out, and save what is missing as NaN."
        )


def main_array(file: str) -> Any:
    """Return the array with the most dimensions, as the others are its labels or coordinates."""
    from karhunen._files.arrays import read_arrays
    from karhunen._tables.names import listing, quoted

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

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if not is_arrays(file):
            return super().read(file, layout, reading)
        if layout.transpose:
            raise ParameterError("--transpose is for tables. Save the array with its points first.")
        refuse_table_options(reading)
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
    array: str | None = None

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        from karhunen._files.tensors import read_tensor

        if layout.transpose or reading != ReadOptions():
            raise ParameterError(
                "--transpose and the flags for reading tables do not apply to an array. Save it "
                "with the samples along its first mode, and NaN for what is missing."
            )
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

    file_help = "A NetCDF, .npy or .npz file."
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    netcdf: Path | None = None

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        from karhunen._files.netcdf import read_field

        if layout.transpose:
            raise ParameterError("A field is not transposed. Name its time dimension with --dim.")
        refuse_table_options(reading)
        return main_array(file) if file == "-" or is_arrays(file) else read_field(file)

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        from karhunen._tables.selection import split_names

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
        from karhunen._models.fields.dataset import results_dataset

        if self.netcdf is None:
            return []
        write_field(results_dataset(result.model), self.netcdf)
        return [self.netcdf]
