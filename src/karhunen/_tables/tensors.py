"""Whatever a user passes as an array of samples, with the names of its modes and slices."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._messages import listing, quoted
from karhunen._sources.arrays import Array
from karhunen._sources.device import on_host
from karhunen._sources.masks import with_blanks
from karhunen._sources.memory import reserve
from karhunen._tables.frames import as_pandas
from karhunen._tables.names import match_columns
from karhunen._tables.table import as_table
from karhunen.errors import DataError


@dataclass(frozen=True)
class Tensor:
    """Samples lie along mode 0."""

    values: Array
    names: tuple[Hashable | None, ...]
    labels: tuple[pd.Index | None, ...]
    groups: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Categories of the samples."""
    attrs: dict[str, Any] = field(default_factory=dict)
    """As a frame's: "notes" says how a file was read."""
    units: dict[Hashable, str] = field(default_factory=dict)
    """Under None, the unit of all the cells."""

    def name(self, mode: int) -> str:
        return f"mode {mode}" if self.names[mode] is None else str(self.names[mode])

    def index(self, mode: int) -> pd.Index:
        labels = self.labels[mode]
        index = pd.RangeIndex(self.values.shape[mode]) if labels is None else labels
        return index.rename(self.name(mode))

    def cell(self, place: int) -> str:
        """Return where the cell stands that has this place in the flattened array."""
        places = list(map(int, np.unravel_index(place, self.values.shape)))
        if all(labels is None for labels in self.labels):
            return f"Cell {places}"
        words = (
            f"{self.name(mode)} {quoted(self.index(mode)[j])}" for mode, j in enumerate(places)
        )
        return f"The cell at {', '.join(words)}"


def dimensions(shape: Sequence[int]) -> str:
    return " x ".join(f"{size:,}" for size in shape)


def as_tensor(data: Any) -> Tensor:
    """Take an array, a list of samples, a frame, a series with several levels, or a DataArray."""
    if isinstance(data, Tensor):
        return data
    if isinstance(data, pd.Series) and data.index.nlevels > 1:
        return _from_levels(data)
    if hasattr(data, "data_vars"):
        raise DataError("This is an xarray Dataset. Pass one of its variables, or .to_dataarray().")
    if hasattr(data, "coords") and hasattr(data, "dims"):
        index = {name: plain_labels(each) for name, each in data.indexes.items()}
        groups = {
            name: each.to_numpy()
            for name, each in data.coords.items()
            if each.dims == data.dims[:1] and name not in index and each.dtype.kind in "OUb"
        }
        labels = tuple(map(index.get, data.dims))
        values, unit = _numbers(with_blanks(data).data), data.attrs.get("units")
        units: dict[Hashable, str] = {None: str(unit)} if unit else {}
        return Tensor(values, tuple(data.dims), labels, pd.DataFrame(groups), units=units)
    if isinstance(data, str) or as_pandas(data) is not None:
        table = as_table(data)
        return Tensor(_numbers(table.dense()), (None, None), (table.index, table.column_labels))
    values = _numbers(data)
    return Tensor(values, (None,) * values.ndim, (None,) * values.ndim)


def plain_labels(labels: Any) -> pd.Index:
    """Return labels as numbers, dates or text, which a model file can hold."""
    index = pd.Index(labels, tupleize_cols=False).to_flat_index()
    return index if index.dtype.kind in "biufM" else index.map(str)


def _from_levels(series: pd.Series) -> Tensor:
    if series.index.has_duplicates:
        twice = series.index[series.index.duplicated()][0]
        raise DataError(f"The series has two values for {twice}. Keep one, or average them.")
    levels = [series.index.get_level_values(j) for j in range(series.index.nlevels)]
    codes, labels = zip(*(each.factorize(use_na_sentinel=False) for each in levels), strict=True)
    cells, shape = as_table(series.to_frame()).dense()[:, 0], tuple(map(len, labels))
    reserve(8 * np.prod(shape, dtype=float), f"A {dimensions(shape)} array", "Use fewer levels.")
    values = np.full(shape, np.nan, np.result_type(cells, np.float32))
    values[codes] = cells
    return Tensor(_numbers(values), tuple(series.index.names), tuple(map(plain_labels, labels)))


def _numbers(data: Any) -> Array:
    if sparse.issparse(data):
        raise DataError("This method does not take sparse data. Convert it with .toarray().")
    if hasattr(data, "chunks"):
        reserve(data.nbytes, "Holding the whole array", "Pass some of the samples.")
    try:
        values = on_host(data)
    except DataError:
        raise
    except ValueError:
        raise DataError("The samples differ in shape. Crop or pad them to one shape.") from None
    if values.dtype.kind == "O" and values.ndim > 1 and values.size:
        values = as_table(values.reshape(len(values), -1)).dense().reshape(values.shape)
    if values.dtype.kind == "c":
        raise DataError("Complex data not supported. Give the two parts a mode of their own.")
    if values.ndim < 2:
        raise DataError(
            f"Expected samples along the first of two or more modes, got shape {values.shape}. "
            "Reshape your data, with X[None] if it is one sample."
        )
    if values.dtype.kind not in "biuf":
        raise DataError(f"The array holds {values.dtype}, not numbers. Convert it first.")
    if not values.size:
        raise DataError(
            f"The array is empty: 0 {'feature' if len(values) else 'sample'}(s) "
            f"(shape={values.shape}) while a minimum of 1 is required."
        )
    return values


def match_tensor(
    new: Tensor, names: Sequence[Hashable | None], labels: Sequence[pd.Index | None]
) -> Tensor:
    """Put new samples' modes and slices in the order of a model's, where both have names."""
    if new.values.ndim != len(names):
        return new
    if None not in (*names[1:], *new.names[1:]):
        if absent := [name for name in names[1:] if name not in new.names]:
            raise DataError(
                f"The model was fitted with the mode {quoted(absent[0])}, and the new samples have "
                f"{listing(new.names)}. Rename theirs."
            )
        order = [new.names.index(name) for name in names[1:]]
        order = [*set(range(len(names))) - set(order), *order]
        new = Tensor(
            new.values.transpose(order),
            tuple(new.names[j] for j in order),
            tuple(new.labels[j] for j in order),
        )
    for mode, (fitted, given) in enumerate(zip(labels, new.labels, strict=True)):
        if mode == 0 or fitted is None or given is None or fitted.equals(given):
            continue
        try:
            places = match_columns(list(fitted), list(given))
        except DataError as error:
            raise DataError(f"In {new.name(mode)}: {error}") from None
        if places is not None:
            kept = (*new.labels[:mode], fitted, *new.labels[mode + 1 :])
            new = replace(new, values=new.values.take(places, mode), labels=kept)
    return new
