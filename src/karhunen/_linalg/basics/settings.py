"""What a decomposition is asked for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from karhunen._linalg.basics.spectrum import default_tolerance
from karhunen._messages import parameter
from karhunen._sources.arrays import Array, DType
from karhunen._stored import stored
from karhunen.errors import DataError

Scale = bool | Literal["pareto", "binomial"]


def divisors(spread: Array, scale: Scale) -> Array:
    """Return what each column is divided by. One without spread is left as it is."""
    if not scale:
        return np.ones(len(spread))
    return np.where(spread > 0, np.sqrt(spread) if scale == "pareto" else spread, 1.0)


@stored("Settings")
@dataclass(frozen=True)
class Settings:
    """An estimator's parameters, checked and free of labels."""

    n_components: int | float | Literal["mle"] | None
    center: bool
    scale: Scale
    ddof: float
    column_weights: Array | None
    solver: str
    tolerance: float
    """Zero for the default of the data's precision."""
    seed: int
    oversamples: int
    min_iterations: int
    validates_fill: bool = False
    """Whether blanks are estimated from as many components as best predict hidden cells."""
    fills_mean: bool = False
    """Whether a blank stands at its column's mean."""
    given_scale: Array | None = None
    """What to divide by, where that is not the spread of these very rows."""

    @property
    def count(self) -> int | None:
        """The number of components, if it is known before the spectrum is."""
        return self.n_components if isinstance(self.n_components, int) else None

    @property
    def share(self) -> float | None:
        return self.n_components if isinstance(self.n_components, float) else None

    def divisors(self, spread: Array, mean: Array) -> Array:
        """Return what each column is divided by."""
        if self.given_scale is not None:
            return divisors(self.given_scale, True)
        if self.scale != "binomial":
            return divisors(spread, self.scale)
        # Counts from 0 to 2 have a variance of at most mean (2 - mean), or twice that from n - 1.
        if mean.dtype.kind == "c" or np.any(spread**2 > 2.001 * mean * (2 - mean) + 1e-9):
            raise DataError(
                f"{parameter('scale', 'binomial')} is for counts of an allele, from 0 to 2, and "
                "some column holds other numbers. Make any code for a missing call a blank, or use "
                f"{parameter('scale', True)}."
            )
        return divisors(np.sqrt(np.maximum(mean * (1 - mean / 2), 0)) * (spread > 0), True)

    def tolerance_for(self, dtype: DType) -> float:
        return self.tolerance or default_tolerance(dtype)

    def importance(self, n_columns: int) -> Array:
        """Return the roots of the column weights."""
        return np.ones(n_columns) if self.column_weights is None else np.sqrt(self.column_weights)
