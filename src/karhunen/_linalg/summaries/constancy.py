"""Columns that are constant but for their last bits, such as percentages added up.

Standardising would blow that rounding up into a component. Each value stands for a narrow band of
numbers, and a column is constant if one number lies in all its values' bands. Bands are relative,
so no unit is too small; and they merge, so the answer does not depend on how the rows arrive.
"""

import numpy as np

from karhunen._sources.arrays import Array, DType, double, rounding_reach


def band_of(values: Array, dtype: DType) -> Array:
    """Return the ends of the band common to each column's values, which were stored as `dtype`.

    The ends are two rows, and cross if there is no such band. Blanks are passed over.
    """
    parts = np.ascontiguousarray(values, double(dtype))
    half = np.abs(parts).repeat(parts.itemsize // 8, axis=1) * (rounding_reach(dtype) / 2)
    with np.errstate(all="ignore"):
        lower = np.fmax.reduce(parts.view(float) - half, axis=0, initial=-np.inf)
        upper = np.fmin.reduce(parts.view(float) + half, axis=0, initial=np.inf)
    return np.array([lower, upper]).view(parts.dtype)


def common(a: Array, b: Array) -> Array:
    first, second = (np.ascontiguousarray(band).view(float) for band in (a, b))
    return np.array([np.maximum(first[0], second[0]), np.minimum(first[1], second[1])]).view(
        a.dtype
    )


def holds_a_number(band: Array) -> Array:
    """Return which columns' bands are not empty, and so which are constant but for rounding."""
    return np.asarray((band[0].real <= band[1].real) & (band[0].imag <= band[1].imag))


def is_constant(values: Array, dtype: DType | None = None) -> Array:
    """Return which columns hold one number, apart from rounding and blanks."""
    dtype = values.dtype if dtype is None else dtype

    def among(rows: Array) -> Array:
        if rounding_reach(dtype):
            return holds_a_number(band_of(rows, dtype)) & ~np.isinf(rows).any(axis=0)
        return np.asarray(~(np.fmax.reduce(rows, axis=0) > np.fmin.reduce(rows, axis=0)))

    constant = among(values[:64])  # The first rows rule out most columns.
    for column in np.flatnonzero(constant) if len(values) > 64 else ():
        constant[column] = among(values[:, column, None])[0]
    return constant


def level_constants(values: Array, dtype: DType | None = None) -> Array:
    """Return the values, or a copy in which the constant columns are exactly so."""
    columns = np.flatnonzero(is_constant(values, dtype))
    part = values[:, columns]
    level = np.where(np.isnan(part), part, np.fmax.reduce(part, axis=0))
    if np.array_equal(part, level, equal_nan=True):
        return values
    values = values.copy()
    values[:, columns] = level
    return values
