"""Tables as centred matrices, for methods that hold all their cells at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.settings import Scale, divisors
from karhunen._linalg.summaries.survey import survey
from karhunen._sources.arrays import Array
from karhunen._stored import stored
from karhunen._tables.table import as_table
from karhunen.errors import DataError


@stored("Standardiser")
@dataclass(frozen=True)
class Standardiser:
    """What centres, and perhaps scales, the columns of one table."""

    centre: Centre
    gain: Array
    """Zero for a constant column."""

    @classmethod
    def of(cls, values: Array, scale: Scale, ddof: int = 0, masses: Array | None = None) -> Self:
        source = as_table(values).weighted(None if masses is None else masses * len(masses)).source
        moments = survey(source, np.dtype(float), center=True, diagonal=True)
        spread = moments.true_norms / np.sqrt(len(values) - ddof)
        return cls(moments.centre.normalised(), np.sign(spread) / divisors(spread, scale))

    def __call__(self, values: Array) -> Array:
        result = np.subtract(values, self.centre.origin, dtype=float)
        result -= self.centre.offset
        result *= self.gain
        return np.asarray(result)


def inertia_of(weighted: Array, what: str = "X") -> float:
    """Return the sum of squares, which must be neither zero nor out of range."""
    if not weighted.any():
        raise DataError(f"No column of {what} varies from row to row, so there are no axes.")
    with np.errstate(over="ignore", under="ignore"):
        total = float(np.einsum("ij,ij->", weighted, weighted))
    if not 1e-140 < total < 1e140:
        raise DataError(
            f"The numbers in {what} are too large or too small to square. Rescale or standardise."
        )
    return total
