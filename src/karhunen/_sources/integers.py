"""Integers beyond 2⁵³, such as clock ticks, whose low bits last only until they become doubles.

They reach the shift of a pass as they are or, beside fractions, as long doubles.
"""

import warnings

import numpy as np

from karhunen._sources.arrays import Array, DType
from karhunen.errors import AccuracyWarning, DataError

_WIDEST_HARMED = 2**32
"""Beside a wider range, rounding to a double moves a value by less than 1e-6 of it."""


_VISIBLE = 1e-3
"""Of a column's range."""


def loses_bits(cells: Array) -> Array:
    """Return which columns would be changed by becoming doubles, and by enough to matter."""
    is_long = (cells.dtype.kind in "iu" and cells.dtype.itemsize == 8) or cells.dtype.char == "g"
    if not (is_long and len(cells)):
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


def long_type() -> DType:
    """Return the type for a table of which some column `loses_bits`."""
    if np.finfo(np.longdouble).nmant < 63:
        raise _lost_digits()
    return np.dtype(np.longdouble)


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
    ranges = np.where(high > low, high - low, np.inf).astype(float)
    if (error := np.max(np.spacing(np.abs(high).astype(float)) / ranges)) > _VISIBLE:
        raise _lost_digits()
    warnings.warn(
        f"A column of integers beyond 9e15 was rounded by up to {error:.0e} of its range. Subtract "
        "its first value from it; or, if it holds identifiers, leave it out.",
        AccuracyWarning,
        stacklevel=3,
    )


def _lost_digits() -> DataError:
    return DataError(
        "A column of integers beyond 9e15 would lose its last digits here, which matter beside its "
        "range. Subtract its first value from it; or, if it holds identifiers, leave it out."
    )
