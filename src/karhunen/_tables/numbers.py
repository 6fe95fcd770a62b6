"""Cells of any type as numbers, or a message that names the first that is not one."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array
from karhunen._sources.integers import long_type, loses_bits
from karhunen._sources.masks import unmasked
from karhunen._tables.names import quoted
from karhunen.errors import DataError

NUMERIC_KINDS = "biufc"


class _NotANumberError(DataError, TypeError):
    """scikit-learn raises TypeError for a cell that is neither text nor a number."""


def _unrounded(cells: Any, doubles: Array) -> Array:
    """Python's long integers become doubles beside a float, so convert them again if that harms."""
    if doubles.dtype != float or not (np.abs(doubles[:64]) > 2**53).any():
        return doubles
    exact = np.array(cells, np.longdouble)
    is_harmed = loses_bits(exact[np.isfinite(exact).reshape(len(exact), -1).all(axis=1)]).any()
    return exact.astype(long_type()) if is_harmed else doubles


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
        return _unrounded(cells, cells.astype(dtype))
    except (TypeError, ValueError, OverflowError):
        pass
    for row, cell in enumerate(cells):
        where = f"Row {quoted(row if rows is None else rows[row])}, column {quoted(column)}"
        try:
            dtype(cell)
        except TypeError as error:
            raise _NotANumberError(f"{where}: {error}. Correct it, or drop the column.") from None
        except (ValueError, OverflowError):
            raise DataError(
                f"{where}: {quoted(cell)[:80]} is not a number. Correct the cell or leave the "
                "column out; kh.analyze takes text columns as labels and groups."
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
    lengths = [
        len(row) if isinstance(row, list | tuple) or np.ndim(row) else None for row in list(rows)
    ]
    if odd := next((i for i, length in enumerate(lengths) if length != lengths[0]), 0):
        found = ["is a single value" if n is None else f"has {n:,} cells" for n in lengths]
        raise DataError(
            f"Row {odd} {found[odd]} and row 0 {found[0]}, so the rows differ in length. Give "
            "every row one number for each column, with NaN for any that is missing."
        )


def as_numbers(data: Any) -> Array:
    """Return a numeric matrix. An array that already is one is not copied."""
    try:
        array = unmasked(data)
    except ValueError:
        check_even(data)
        raise DataError(
            "Some cells hold lists, of differing lengths. Give each value its own column."
        ) from None
    if array.ndim == 1 and array.dtype == object:
        check_even(array)
    check_shape(array.shape)
    if array.dtype.kind in NUMERIC_KINDS:
        return _unrounded(data, array) if isinstance(data, list | tuple) else array
    return np.column_stack([column_as_numbers(cells, j) for j, cells in enumerate(array.T)])
