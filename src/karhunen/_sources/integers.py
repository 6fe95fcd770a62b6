"""Integers beyond 2⁵³, such as clock ticks, whose low bits last only until they become doubles.

They reach the shift of a pass as they are or, beside fractions, as long doubles. Windows and Apple
silicon have none that are longer than doubles, and there they are rounded if that does no harm.
"""

import warnings
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from karhunen._sources.arrays import Array
from karhunen.errors import AccuracyWarning, DataError

_HAS_LONG_DOUBLES = np.dtype(np.longdouble).itemsize > 8
_WIDEST_HARMED = 2**32
"""Beside a wider range, rounding to a double moves a value by less than 1e-6 of it."""


_VISIBLE = 1e-3
"""Of a column's range."""


def is_long_double(dtype: Any) -> bool:
    """Return whether a type is a real one of NumPy's, with more digits than a double."""
    return isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize > 8


def loses_bits(cells: Array) -> Array:
    """Return which columns would be changed by becoming doubles, and by enough to matter."""
    is_long_integer = cells.dtype.kind in "iu" and cells.dtype.itemsize == 8
    if not ((is_long_integer or is_long_double(cells.dtype)) and len(cells)):
        return np.zeros(cells.shape[1:], bool)
    if not (is_far := ~(np.abs(cells[0].astype(float)) < 2**53 - _WIDEST_HARMED)).any():
        return np.asarray(is_far)
    high, low = np.fmax.reduce(cells, axis=0), np.fmin.reduce(cells, axis=0)
    is_narrow = (low < high) & (high.astype(float) - low.astype(float) < _WIDEST_HARMED)
    return np.asarray(is_narrow & (np.abs(high.astype(float)) > 2**53))


def near_zero(cells: Array) -> tuple[Array, Array]:
    """Return the cells as doubles, with any long integers measured from their least; and that."""
    origin = np.where(loses_bits(cells), np.fmin.reduce(cells), 0).astype(float)
    return (cells - origin).astype(float), origin


def needs_long_doubles(columns: Iterable[Array]) -> bool:
    """Whether long doubles would save bits of these columns. Without any, check the loss."""
    if _HAS_LONG_DOUBLES:
        return any(map(loses_bits, columns))
    for column in columns:
        check_bits_kept(column)
    return False


def restore_bits(cells: Any, doubles: Array) -> Array:
    """Convert Python's numbers or text again, if long integers lost bits in becoming `doubles`."""
    if doubles.dtype != float or not (np.abs(doubles[:64]) > 2**53).any():
        return doubles
    table = doubles.reshape(len(doubles), -1)
    is_known = np.isfinite(table)
    high = table.max(axis=0, where=is_known, initial=-np.inf)
    low = table.min(axis=0, where=is_known, initial=np.inf)
    given = np.array(cells, object).reshape(table.shape)
    for j in np.flatnonzero((np.abs(high) > 2**53) & (high < low + _WIDEST_HARMED)):
        rows = is_known[:, j]
        exact: set[Any] = {
            x if isinstance(x, float | np.floating) else Fraction(x) for x in given[rows, j]
        }
        if len(exact) > 1 and exact != set(table[rows, j].tolist()):
            if _HAS_LONG_DOUBLES:
                return np.array(cells, np.longdouble)
            _check_rounding(high[j], float(max(exact) - min(exact)))
    return doubles


def check_bits_kept(cells: Array) -> None:
    """For a method that works on a copy of the cells as doubles.

    Rounding that would show in the results is refused, and less than that gets a warning.
    """
    if not isinstance(cells, np.ndarray) or not (is_harmed := loses_bits(cells)).any():
        return
    low, high = (
        each.reduce(cells[:, is_harmed] if cells.ndim == 2 else cells)
        for each in (np.fmin, np.fmax)
    )
    _check_rounding(high.astype(float), np.where(high > low, high - low, np.inf).astype(float))


def _check_rounding(largest: Array, ranges: Array | float) -> None:
    remedy = "Subtract its first value from it; or, if it holds identifiers, leave it out."
    if (error := np.max(np.spacing(np.abs(largest)) / ranges)) > _VISIBLE:
        raise DataError(
            "A column of integers beyond 9e15 would lose its last digits here, which matter beside "
            f"its range. {remedy}"
        )
    warnings.warn(
        f"A column of integers beyond 9e15 was rounded by up to {error:.0e} of its range. {remedy}",
        AccuracyWarning,
        stacklevel=4,
    )
