"""What the commands that read arrays share."""

from dataclasses import fields
from typing import Any

from karhunen._cli.terminal import tell
from karhunen._files.reading.options import ReadOptions
from karhunen.errors import FileError, ParameterError


def refuse_table_options(reading: ReadOptions) -> None:
    """An ignored `--na -999` would leave the code in the data, as a value."""
    for field in fields(reading):
        if field.name != "format" and getattr(reading, field.name) != field.default:
            raise ParameterError(
                f"--{field.name.replace('_', '-')} is for tables, and this file holds arrays. "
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
