"""Arrow's typed columns as numbers, whether they come from a Parquet file or from a stream."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._sources.arrays import Array, DType, result_type
from karhunen._sources.integers import needs_long_doubles
from karhunen._tables.vectors import rows_of_lists

KEY_NAME = re.compile(r"(?i:id|idx|index|.*[_ .]id)|.*[a-z]I[dD]")
"""What a column of whole numbers is called if it holds identifiers."""
SAMPLED_LISTS = 256
_SHORTEST_EMBEDDING = 8


def _is_whole_decimal(kind: pa.DataType) -> bool:
    """Databases export their integers so."""
    return bool(pa.types.is_decimal(kind) and kind.scale == 0)


def number_type(kind: pa.DataType) -> DType | None:
    """Return the NumPy type for an Arrow type of numbers; None for any other."""
    if pa.types.is_dictionary(kind):
        return None
    if _is_whole_decimal(kind):
        return np.dtype(np.int64)
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return np.dtype(np.float64)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        dtype: DType = np.dtype(kind.to_pandas_dtype())
        return dtype
    return None


def is_vector(kind: pa.DataType) -> bool:
    lists = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(is_list(kind) for is_list in lists) and number_type(kind.value_type) is not None


def index_columns(schema: pa.Schema) -> list[str]:
    """Return the columns that hold the index of the pandas frame that was saved."""
    named = (schema.pandas_metadata or {}).get("index_columns", [])
    return [each for each in named if isinstance(each, str) and each in schema.names]


def _as_integers(column: Any) -> Any:
    with suppress(pa.ArrowInvalid):  # Too long.
        return pc.cast(column, pa.int64()) if _is_whole_decimal(column.type) else column
    return column


def as_numbers(column: Any) -> Array:
    """Return an Arrow column as NumPy's, with NaN for null."""
    if pa.types.is_decimal((column := _as_integers(column)).type):
        # The direct cast can be a unit in the last place off.
        column = pc.cast(column, pa.string())
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        column = pc.cast(column, pa.float64())
    values: Array = column.to_numpy(zero_copy_only=False)
    return values


def typed_column(column: Any) -> Any:
    """Return an Arrow column of single values as a column for pandas."""
    if _is_whole_decimal((column := _as_integers(column)).type):
        column = pc.cast(column, pa.string())  # Only identifiers have so many digits.
    if number_type(column.type) is None:
        return column.to_pandas(date_as_object=False)
    values = as_numbers(column)
    if pa.types.is_integer(column.type) and column.null_count and (abs(values) >= 2**53).any():
        return pd.array(column.to_pylist())  # NaN would make floats of them, and round them.
    return values


def first_lengths(pieces: Iterable[Any]) -> list[int]:
    """Return the distinct lengths of the lists in the first piece of a column that has any."""
    for piece in pieces:
        if lengths := pc.unique(pc.list_value_length(piece)).drop_null().to_pylist():
            return list(lengths)
    return [0]


def usual_vectors(schema: pa.Schema, lengths: Mapping[str, list[int]]) -> list[str]:
    """Return which of the list columns of these `first_lengths` hold measurements.

    Beside an embedding, lists of whole numbers or of any length are tokens, and describe the rows.
    """
    fields = [f for f in schema if f.name in lengths and is_vector(f.type)]
    even = [f for f in fields if len(lengths[f.name]) == 1]
    fractions = [f for f in fields if not pa.types.is_integer(f.type.value_type)]
    # An embedding with one short list must be refused, and not passed over for its tokens.
    best = [f for f in fractions if f in even] or fractions or even
    best = best or fields * (not any(number_type(f.type) for f in schema))
    if all(max(lengths[f.name]) < _SHORTEST_EMBEDDING for f in fractions):
        best += [f for f in even if lengths[f.name][0] >= _SHORTEST_EMBEDDING]  # Quantised.
    return [f.name for f in fields if f in best]


def as_matrix(column: Any, length: int, uneven: Callable[[int, str], Exception]) -> Array:
    """Return a column of lists as rows. A null list is a row of missing cells.

    `uneven` makes the error for a list of another length, from its row and the problem in words.
    """
    lengths = np.asarray(pc.fill_null(pc.list_value_length(column), length))
    if len(odd := np.flatnonzero(lengths != length)):
        problem = f"the list has {lengths[odd[0]]:,} numbers, and the first has {length:,}"
        raise uneven(int(odd[0]), problem)
    return rows_of_lists(column, as_numbers(pc.list_flatten(column)), length)


def side_by_side(
    batch: Any,
    lengths: Mapping[str, int],
    dtype: DType,
    uneven: Callable[[str, int, str], Exception],
) -> Array:
    """Return a batch's numbers and lists as one matrix. `uneven` gets a column's name first."""
    parts = [
        as_matrix(column, lengths[name], partial(uneven, name))
        if is_vector(column.type)
        else as_numbers(column)[:, None]
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
    ]
    return parts[0] if len(parts) == 1 else np.concatenate([x.T for x in parts], dtype=dtype).T


def block_type(dtypes: Mapping[str, DType], first_rows: Callable[[list[str]], Any]) -> DType:
    """Return the type that holds columns of these types, with the low bits of long integers."""
    names = [name for name, dtype in dtypes.items() if dtype.kind in "iu" and dtype.itemsize == 8]
    first = first_rows(names).columns if names else []
    cells = (pc.list_flatten(each) if is_vector(each.type) else each for each in first)
    if needs_long_doubles(as_numbers(each.drop_null()) for each in cells):
        return np.dtype("g")
    return result_type(np.result_type(*set(dtypes.values())))
