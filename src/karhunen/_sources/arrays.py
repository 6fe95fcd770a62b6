"""Array types and precisions."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Matrix: TypeAlias = Any
"""A NumPy array, a SciPy CSR array, or an array on a device."""


@cache
def double(dtype: DType) -> DType:
    """Return the double-precision type that holds values of this kind."""
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


@cache
def result_type(dtype: DType) -> DType:
    """Return the type of the results for such input: single precision stays single."""
    if dtype.kind == "f" and dtype.itemsize <= 4:
        return np.dtype(np.float32)
    if dtype.kind == "c" and dtype.itemsize == 8:
        return np.dtype(np.complex64)
    return double(dtype)


@cache
def real_type(dtype: DType) -> DType:
    """Return the real type of the same precision."""
    return np.dtype(dtype.char.lower())


@cache
def epsilon(dtype: DType) -> float:
    return float(np.finfo(dtype).eps)


def reciprocal(values: Array) -> Array:
    """Return one over each value that is positive, and zero for the others."""
    return np.asarray(np.divide(1, values, out=np.zeros(np.shape(values)), where=values > 0))
