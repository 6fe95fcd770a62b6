"""Columns whose cells are lists of numbers, as embeddings are kept in Arrow, polars and pandas."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from karhunen._messages import quoted
from karhunen._sources.arrays import Array
from karhunen.errors import DataError


def vector_names(name: str, length: int) -> list[str]:
    return [f"{name}_{j}" for j in range(length)]


def vectors_in(data: Any) -> tuple[Array, list[str] | None] | None:
    """Return the matrix that a frame's columns of lists hold, and any names.

    Beside lists of fractions, other columns only describe the rows.
    """
    if not (columns := _list_columns(data)):
        return None
    matrices = {name: _matrix(name, column) for name, column in columns.items()}
    if not (usable := {name: x for name, x in matrices.items() if x is not None}):
        return None
    chosen = {name: x for name, x in usable.items() if x.dtype.kind == "f"} or usable
    names = [each for name, x in chosen.items() for each in vector_names(name, x.shape[1])]
    values = np.hstack(list(chosen.values())) if len(chosen) > 1 else next(iter(chosen.values()))
    return values, None if "" in chosen else names


def _list_columns(data: Any) -> dict[str, Any]:
    library = type(data).__module__.partition(".")[0]
    if library not in ("pandas", "polars", "pyarrow"):
        return {}
    import pyarrow as pa

    if isinstance(data, pd.Series | pd.DataFrame):
        columns = {"": data} if isinstance(data, pd.Series) else dict(data.items())
        objects = {name: column for name, column in columns.items() if column.dtype.kind == "O"}
        firsts = {name: next(iter(column.dropna()), None) for name, column in objects.items()}
        listed = [name for name, first in firsts.items() if isinstance(first, list | np.ndarray)]
        try:
            return {str(name): pa.array(columns[name], from_pandas=True) for name in listed}
        except pa.ArrowException:
            return {}
    if isinstance(data, pa.RecordBatch):
        data = pa.table(data)
    if isinstance(data, pa.Array):
        data = pa.chunked_array([data])
    data = nw.from_native(data, allow_series=True, pass_through=True)
    if not isinstance(data, nw.Series | nw.DataFrame):
        return {}
    series = {"": data} if isinstance(data, nw.Series) else {x.name: x for x in data.iter_columns()}
    list_types = nw.List | nw.Array
    return {name: x.to_arrow() for name, x in series.items() if isinstance(x.dtype, list_types)}


def _matrix(name: str, column: Any) -> Array | None:
    """Return a column's lists as rows; None for uneven whole numbers, which are tokens."""
    import pyarrow as pa
    import pyarrow.compute as pc

    is_float = pa.types.is_floating(kind := column.type.value_type)
    lengths = pc.unique(pc.list_value_length(column)).drop_null().to_pylist()
    if is_float and len(lengths) > 1:
        raise DataError(
            f"The lists{f' in {quoted(name)}' * bool(name)} have from {min(lengths):,} to "
            f"{max(lengths):,} numbers. Make them the same length."
        )
    if not (is_float or pa.types.is_integer(kind)) or len(lengths) != 1:
        return None
    return rows_of_lists(column, pc.list_flatten(column).to_numpy(zero_copy_only=False), lengths[0])


def rows_of_lists(column: Any, cells: Array, length: int) -> Array:
    """Return the flattened `cells` of an Arrow column as rows, with blanks for a null list."""
    values = cells.reshape(len(column) - column.null_count, length)
    if not column.null_count:
        return values
    matrix = np.full((len(column), length), np.nan, np.result_type(values.dtype, np.float32))
    matrix[np.asarray(column.is_valid())] = values
    return matrix
