"""Array types and precisions, and a mean held to more than double precision."""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from karhunen._stored import stored

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Matrix: TypeAlias = Any
"""A NumPy array, a SciPy CSR array, or an array on a device."""
_ROUNDING_EPSILONS = 8
"""How far rounding may have moved a stored number: its last four bits or so."""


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


@cache
def rounding_reach(dtype: DType) -> float:
    """Return how far apart, for their size, two roundings of one number can be."""
    is_exact = dtype.kind not in "fc" or dtype.char in "gG"  # Long doubles hold long integers.
    return 0.0 if is_exact else 2 * _ROUNDING_EPSILONS * epsilon(result_type(dtype))


def reciprocal(values: Array) -> Array:
    """Return one over each value that is positive, and zero for the others."""
    return np.asarray(np.divide(1, values, out=np.zeros(np.shape(values)), where=values > 0))


@stored("Centre")
@dataclass(frozen=True)
class Centre:
    """The point `origin + offset`. One number would round away the spread of data far from zero."""

    origin: Array
    offset: Array

    @property
    def value(self) -> Array:
        return np.asarray(self.origin + self.offset)

    def minus(self, other: "Centre") -> Array:
        return np.asarray((self.origin - other.origin) + (self.offset - other.offset))

    def rebased(self, origin: Array) -> "Centre":
        """Return the same point, measured from another origin."""
        return Centre(origin, (self.origin - origin) + self.offset)

    def normalised(self) -> "Centre":
        """Return exactly the same point, measured from its own value (Knuth's two-sum).

        The origin that a pass starts from is often a row of the data, which a model must not keep.
        """
        value = self.value
        moved = value - self.origin
        return Centre(value, (self.origin - (value - moved)) + (self.offset - moved))

    def rounded(self, dtype: DType) -> "Centre":
        """Return the same point, with the nearest origin that `dtype` can hold."""
        return self.rebased(
            self.value.astype(dtype, copy=False).astype(self.origin.dtype, copy=False)
        )
