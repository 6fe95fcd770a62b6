"""The commands for spike trains and spike waveforms."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from karhunen._cli.flags import Components, LayoutFlags, Switch
from karhunen._cli.methods.arrays import refuse_table_options
from karhunen._cli.methods.base import MethodFlags
from karhunen._files.atomic import expanded
from karhunen._files.reading.options import ReadOptions
from karhunen.errors import FileError, ParameterError

_SPIKES = "spikes"


def _is_arrays(file: str) -> bool:
    return Path(file).suffix.lower() in (".npy", ".npz")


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
class TriggeredCovarianceFlags(MethodFlags):
    """Spike-triggered covariance: the features of a stimulus that drive a neuron.

    Parameters
    ----------
    y
        The spike counts: a column, an array of the .npz file, or a second file. By default, spikes.
    n_components
        How many filters to keep. By default the significant ones, and at least two.
    window
        The time bins that a filter spans. By default 20 for one channel, and otherwise 1.
    whiten
        Correct for correlations in the stimulus.
    regularization
        The ridge on whitened filters, as a share of the mean variance. By default, from the data.
    alpha
        The chance of any significant filter for a cell that ignores the stimulus.
    n_shifts
        How many shifted spike trains make the null distribution.
    """

    estimator = "SpikeTriggeredCovariance"
    shown: ClassVar = {"filter_tests": "Filters"}
    y: str = _SPIKES
    n_components: Components = None
    window: int | None = None
    whiten: Switch = True
    regularization: float | None = None
    alpha: float | None = None
    n_shifts: int | None = None

    def inputs(self) -> list[str]:
        return [self.y] if expanded(self.y).is_file() else []

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if not _is_arrays(file):
            return super().read(file, layout, reading)
        if not self.inputs():  # Otherwise they may be meant for the other file.
            refuse_table_options(reading)
        return _read_arrays(file, _SPIKES if file == self.y else "stimulus", layout, self.y)

    def analyse(self, data: Any, roles: Any, read: Any) -> Any:
        from karhunen._analysis.analyze import analyze_with
        from karhunen._cli.tables import response

        if self.y in getattr(data, "arrays", ()):
            counts = data.arrays[self.y]
        elif not isinstance(data, _Archive) and not _is_arrays(self.y):
            counts = response((self.y,), data, read)
        elif self.inputs():
            counts = read(self.y)
        else:
            raise ParameterError(
                f'There is no array or file "{self.y}". Name the spike counts with --y.'
            )
        return analyze_with(data, self.model("y"), replace(roles, y=counts))


@dataclass(frozen=True, kw_only=True)
class SorterFlags(MethodFlags):
    """Sort spike waveforms into units: a row for each spike, or spikes x samples x channels.

    Parameters
    ----------
    n_components
        A number of components, or a share of the variance. By default 3 a channel, up to 10.
    n_units
        The number of units. By default, it is chosen.
    max_units
        The most units that may be chosen.
    align
        Line up the waveforms, to a fraction of a sample.
    """

    estimator = "SpikeSorter"
    shown: ClassVar = {"units": "Units and their isolation"}
    n_components: Components = None
    n_units: int | None = None
    max_units: int | None = None
    align: Switch = True

    def read(self, file: str, layout: LayoutFlags, reading: ReadOptions) -> Any:
        if not _is_arrays(file):
            return super().read(file, layout, reading)
        refuse_table_options(reading)
        return _read_arrays(file, "waveforms", layout).main
