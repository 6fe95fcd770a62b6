"""Frames of any library and cells of any type as numbers, or a message that names the fault."""

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from karhunen._messages import by_caller, quoted
from karhunen._sources.arrays import Array, DType, Matrix
from karhunen._sources.device import on_host
from karhunen._sources.integers import needs_long_doubles, restore_bits
from karhunen._sources.memory import reserve
from karhunen.errors import DataError

_FEW_DROPPED = 10
NUMERIC_KINDS = "biufc"
_STREAM_METHODS = "collect_batches to_arrow_reader fetch_record_batch scanner scan_batches".split()
"""Of polars' lazy frames, DuckDB's relations, cursors, and pyarrow's datasets and scanners."""


def is_arrow_stream(data: Any) -> bool:
    """Whether this hands over Arrow batches, and does not hold its rows in memory."""
    kind = type(data)
    if kind is np.ndarray or kind is pd.DataFrame:
        return False
    if any(hasattr(kind, name) for name in _STREAM_METHODS):
        return True
    is_held = hasattr(kind, "__len__") or hasattr(kind, "shape")
    return hasattr(kind, "__arrow_c_stream__") and not is_held


def check_steady_order(data: Any, what: str) -> None:
    """Refuse a query whose rows change places between runs, as `what` could not be paired."""
    if is_arrow_stream(data):
        from karhunen._tables.arrow_rows import check_repeats

        check_repeats(data, what)


def as_pandas(data: Any) -> pd.DataFrame | None:
    """Return a frame of any library as pandas'; None for anything that is not a frame."""
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "to_dask_array") and hasattr(data, "columns"):  # narwhals is dropping Dask.
        return data.compute()
    if is_arrow_stream(data):
        from karhunen._tables.arrow_rows import whole_rows

        return whole_rows(data).frame()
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


def _column_values(series: pd.Series, wide: DType | None = None) -> Array:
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
    is_far = (columns.iloc[:64].to_numpy(float, na_value=0) ** 2 > 2.0**104).any(axis=0)
    far = columns.iloc[:, is_far]
    return needs_long_doubles(np.array(column.dropna().tolist()) for _, column in far.items())


def take_columns(frame: pd.DataFrame, names: Sequence[Hashable]) -> pd.DataFrame:
    """Return some columns of a frame. If they are nearly all, they share its memory."""
    wanted, known = set(names), frame.columns.tolist()
    others = [name for name in known if name not in wanted]
    if len(others) > _FEW_DROPPED or [name for name in known if name in wanted] != list(names):
        return frame[list(names)]
    part = frame.copy(deep=False) if others else frame
    for name in others:  # Before version 3, pandas copies the cells for any other way of choosing.
        del part[name]
    return part


def frame_values(frame: pd.DataFrame) -> Matrix:
    """Return a frame's cells. One of a single type is not copied, and a sparse one stays so."""
    listed = frame.dtypes.tolist()
    dtypes = set(
        listed[:1] if listed.count(listed[0]) == len(listed) else listed
    )  # Hashing is slow.
    if len(dtypes) > 1 and not any(isinstance(each, pd.SparseDtype) for each in dtypes):
        reserve(8 * frame.size, "Joining columns of several types", "Give them all one type.")
    if _needs_long_type(frame, dtypes):
        wide = np.dtype(np.longdouble)
        return np.stack([_column_values(series, wide) for _, series in frame.items()], dtype=wide).T
    if all(isinstance(each, np.dtype) and each.kind in NUMERIC_KINDS for each in dtypes):
        return frame.to_numpy(np.result_type(*dtypes))
    if all(isinstance(each, pd.SparseDtype) and each.fill_value == 0 for each in dtypes):
        return frame.sparse.to_coo()
    return np.stack([_column_values(series) for _, series in frame.items()]).T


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


def with_cells(data: Any, columns: Any, values: Array) -> pd.DataFrame:
    """Return a copy of a frame, with the blanks of some columns taken from a matrix."""
    frame = as_pandas(data)
    assert frame is not None
    frame = frame.copy()
    for name, cells in zip(columns, values.T, strict=True):
        column = frame[name]
        is_blank = column.isna().to_numpy()
        if is_blank.any() and _is_long(column.dtype) and column.abs().max() >= 2**53:
            is_filled = is_blank & ~np.isnan(cells)
            column = column.copy()  # Long integers stay whole, lest they round.
            column[is_filled] = [int(each) for each in cells[is_filled]]
            frame[name] = column
        elif is_blank.any():
            frame[name] = cells
    return frame


class _NotANumberError(DataError, TypeError):
    """scikit-learn raises TypeError for a cell that is neither text nor a number."""


def column_as_numbers(cells: Array, column: Hashable, rows: Sequence[Any] | None = None) -> Array:
    """Convert a column of Python objects or text. None and pandas' NA become NaN."""
    if cells.dtype.kind in "mM":
        raise DataError(
            f"Column {quoted(column)} holds dates or times. Leave it out, or turn it into a "
            "number, such as days since the start."
        )
    cells = np.where(pd.isna(cells), np.nan, cells.astype(object))
    is_complex = any(isinstance(cell, complex | np.complexfloating) for cell in cells)
    dtype = complex if is_complex else float
    try:
        doubles = cells.astype(dtype)
    except (TypeError, ValueError, OverflowError):
        pass
    else:
        return restore_bits(cells, doubles)
    for row, cell in enumerate(cells):
        where = f"Row {quoted(row if rows is None else rows[row])}, column {quoted(column)}"
        try:
            dtype(cell)
        except TypeError as error:
            raise _NotANumberError(f"{where}: {error}. Correct it, or drop the column.") from None
        except (ValueError, OverflowError):
            raise DataError(
                f"{where}: {quoted(cell)[:80]} is not a number. Correct the cell or leave the "
                "column out"
                + by_caller(
                    command=".", python="; kh.analyze takes text columns as labels and groups."
                )
            ) from None
    raise DataError(f"Column {quoted(column)} holds sequences. Give each value its own column.")


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        remedy = (
            "Reshape your data with X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if "
            "it is one row."
            if len(shape) < 2
            else "Reshape your data with X.reshape(len(X), -1) to give each observation one row."
        )
        raise DataError(f"Expected a 2D array of rows and columns, got shape {shape}. {remedy}")
    if shape[1] == 0:
        raise DataError(
            f"The data has no columns: 0 feature(s) (shape={shape}) while a minimum of 1 is "
            "required."
        )


def check_even(rows: Any) -> None:
    """Refuse a list, or an array of objects, whose rows differ in length."""
    if not isinstance(rows, list | tuple | np.ndarray | pd.Series):
        return
    lengths = [len(x) if isinstance(x, list | tuple) or np.ndim(x) else None for x in list(rows)]
    if odd := next((i for i, length in enumerate(lengths) if length != lengths[0]), 0):
        sizes = ["is a single value" if n is None else f"has {n:,} cells" for n in lengths]
        raise DataError(
            f"Row {odd} {sizes[odd]} and row 0 {sizes[0]}, so the rows differ in length. Give "
            "every row one number for each column, with NaN for any that is missing."
        )


def as_numbers(data: Any) -> Array:
    """Return a numeric matrix. An array that already is one is not copied."""
    try:
        array = on_host(data)
    except ValueError:
        check_even(data)
        raise DataError(
            "Some cells hold lists, of differing lengths. Give each value its own column."
        ) from None
    if array.ndim == 1 and array.dtype == object:
        check_even(array)
    check_shape(array.shape)
    if array.dtype.kind in NUMERIC_KINDS:
        return restore_bits(data, array) if isinstance(data, list | tuple) else array
    return np.column_stack([column_as_numbers(cells, j) for j, cells in enumerate(array.T)])
