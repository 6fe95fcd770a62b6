"""Data frames of any library as matrices."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array, DType, Matrix
from karhunen._sources.integers import long_type, loses_bits
from karhunen._sources.memory import reserve
from karhunen._tables.names import quoted
from karhunen._tables.numbers import NUMERIC_KINDS, column_as_numbers
from karhunen.errors import DataError


def as_pandas(data: Any) -> pd.DataFrame | None:
    """Return a frame of any library as pandas'; None for anything that is not a frame."""
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "to_dask_array") and hasattr(data, "columns"):  # narwhals is dropping Dask.
        return data.compute()
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return frame.to_pandas() if isinstance(frame, nw.DataFrame) else None


def numeric_type(dtype: Any) -> DType | None:
    """Return the NumPy type that holds a pandas column of numbers, blanks included."""
    if isinstance(dtype, np.dtype):
        return dtype if dtype.kind in NUMERIC_KINDS else None
    if not pd.api.types.is_numeric_dtype(dtype):
        return None
    stored = np.dtype(getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", float)))
    return stored if stored.kind in "fc" else np.dtype(float)


def _column(series: pd.Series, wide: DType | None = None) -> Array:
    if (dtype := numeric_type(series.dtype)) is None:
        cells = series.to_numpy(dtype="M8[s]" if series.dtype.kind == "M" else None)
        return column_as_numbers(cells, series.name, series.index)
    if isinstance(series.dtype, np.dtype):
        return np.asarray(series)
    return np.asarray(series.to_numpy(wide or dtype, na_value=np.nan))


def _is_long(dtype: Any) -> bool:
    return bool(dtype.kind in "iu" and getattr(dtype, "itemsize", 0) == 8)


def _needs_long_type(frame: pd.DataFrame, dtypes: set[Any]) -> bool:
    long = [each for each in dtypes if _is_long(each)]
    is_one_type = len(dtypes) == 1 and isinstance(next(iter(dtypes)), np.dtype)
    if not long or is_one_type or any(each.kind == "c" for each in dtypes):
        return False
    columns = frame.loc[:, frame.dtypes.isin(long).to_numpy()]
    far = columns.iloc[
        :, (columns.iloc[:64].to_numpy(float, na_value=0) ** 2 > 2.0**104).any(axis=0)
    ]
    return any(loses_bits(np.array(column.dropna().tolist())) for _, column in far.items())


def frame_values(frame: pd.DataFrame) -> Matrix:
    """Return a frame's cells. One of a single type is not copied, and a sparse one stays so."""
    dtypes = set(frame.dtypes.tolist())
    if len(dtypes) > 1 and not any(isinstance(each, pd.SparseDtype) for each in dtypes):
        reserve(8 * frame.size, "Joining columns of several types", "Give them all one type.")
    if _needs_long_type(frame, dtypes):
        wide = long_type()
        return np.stack([_column(series, wide) for _, series in frame.items()], dtype=wide).T
    if all(isinstance(each, np.dtype) and each.kind in NUMERIC_KINDS for each in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    if all(isinstance(each, pd.SparseDtype) and each.fill_value == 0 for each in dtypes):
        return frame.sparse.to_coo()
    return np.stack([_column(series) for _, series in frame.items()]).T


def dask_values(frame: Any) -> Any:
    """Return a Dask frame as a Dask array, without computing anything."""
    types = {name: numeric_type(dtype) for name, dtype in frame.dtypes.items()}
    for name, dtype in types.items():
        if dtype is None:
            raise DataError(
                f"Column {quoted(name)} holds {frame.dtypes[name]}, not numbers. "
                "Leave it out, or convert it."
            )
    dtype = np.result_type(*(each for each in types.values() if each is not None))
    if dtype.kind == "f" and any(_is_long(each) for each in frame.dtypes):
        return frame.map_partitions(_partition_values, dtype, meta=np.empty((0, len(types)), dtype))
    return frame.astype(dtype).to_dask_array()


def _partition_values(part: pd.DataFrame, dtype: DType) -> Array:
    is_harmed = _needs_long_type(part, set(part.dtypes))
    return np.asarray(frame_values(part) if is_harmed else part.astype(dtype))


def completed_column(column: pd.Series, estimates: Array) -> Any:
    """Return the column with its blanks estimated. Long integers stay whole, lest they round."""
    if _is_long(column.dtype) and column.abs().max() >= 2**53:
        blank, column = column.isna().to_numpy() & ~np.isnan(estimates), column.copy()
        column[blank] = [int(each) for each in estimates[blank]]
        return column
    return estimates


def with_cells(data: Any, columns: Any, values: Array) -> pd.DataFrame:
    """Return a copy of a frame, with the blanks of some columns taken from a matrix."""
    frame = as_pandas(data)
    assert frame is not None
    frame = frame.copy()
    for name, cells in zip(columns, values.T, strict=True):
        if frame[name].isna().any():
            frame[name] = completed_column(frame[name], cells)
    return frame
