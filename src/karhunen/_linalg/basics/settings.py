"""What a decomposition is asked for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from karhunen._linalg.basics.spectrum import default_tolerance
from karhunen._sources.arrays import Array, DType
from karhunen._stored import stored

Scale = bool | Literal["pareto"]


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

    @property
    def count(self) -> int | None:
        """The number of components, if it is known before the spectrum is."""
        return self.n_components if isinstance(self.n_components, int) else None

    @property
    def share(self) -> float | None:
        return self.n_components if isinstance(self.n_components, float) else None

    def tolerance_for(self, dtype: DType) -> float:
        return self.tolerance or default_tolerance(dtype)

    def importance(self, n_columns: int) -> Array:
        """Return the roots of the column weights."""
        return np.ones(n_columns) if self.column_weights is None else np.sqrt(self.column_weights)
