"""Integers beyond 2⁵³, such as clock ticks, whose low bits last only until they become doubles.

They reach the shift of a pass as they are or, beside fractions, as long doubles.
"""

import warnings

import numpy as np

from karhunen._sources.arrays import Array, DType
from karhunen.errors import AccuracyWarning

_WIDEST_HARMED = 2**32
"""Beside a wider range, rounding to a double moves a value by less than 1e-6 of it."""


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


def long_type() -> DType:
    """Return the type for a table of which some column `loses_bits`."""
    if np.finfo(np.longdouble).nmant < 63:
        _warn()
    return np.dtype(np.longdouble)


def check_bits_kept(cells: Array) -> None:
    """For a method that works on a copy of the cells as doubles."""
    if isinstance(cells, np.ndarray) and loses_bits(cells).any():
        _warn()


def _warn() -> None:
    warnings.warn(
        "A column of integers beyond 9e15 has lost its last digits, which matter beside its "
        "range. Subtract its first value from it; or, if it holds identifiers, leave it out.",
        AccuracyWarning,
        stacklevel=3,
    )
