"""A mean held to more than double precision."""

from dataclasses import dataclass

import numpy as np

from karhunen._sources.arrays import Array, DType
from karhunen._stored import stored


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
        return self.rebased(self.value.astype(dtype).astype(self.origin.dtype))
