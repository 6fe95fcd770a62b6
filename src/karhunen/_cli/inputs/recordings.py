"""Stimuli with their spike counts, and spike waveforms."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from karhunen._cli.flags import LayoutFlags
from karhunen._cli.inputs.arrays import is_arrays, refuse_table_options
from karhunen._cli.inputs.tables import Input, ResponseReading
from karhunen._files.atomic import expanded
from karhunen._files.reading.options import ReadOptions
from karhunen._tables.conventions import NO_CONVENTIONS
from karhunen.errors import FileError, ParameterError

_SPIKES = "spikes"


@dataclass(frozen=True)
class _Archive:
    """One array of a file, which NumPy takes it for, with the others at hand."""

    main: Any
    arrays: dict[str, Any]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.main


def _read_arrays(file: str, name: str, layout: LayoutFlags, besides: str = "") -> _Archive:
    from karhunen._files.arrays import read_arrays
    from karhunen._tables.names import listing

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

    y: str = _SPIKES
    y_reading: ResponseReading = None

    def further_files(self) -> list[str]:
        return [self.y] if expanded(self.y).is_file() else []

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if not is_arrays(file):
            return super().read(file, layout, reading)
        refuse_table_options(reading)
        return _read_arrays(file, _SPIKES if file == self.y else "stimulus", layout, self.y)

    def complete(self, model: Any, data: Any, roles: Any, layout: LayoutFlags) -> Any:
        from karhunen._cli.tables import read_further, response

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

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if not is_arrays(file):
            return super().read(file, layout, reading)
        refuse_table_options(reading)
        return _read_arrays(file, "waveforms", layout).main
