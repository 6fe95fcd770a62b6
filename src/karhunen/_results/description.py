"""What a method tells `analyze` about its fit."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from karhunen._results.cells import Cells
from karhunen._results.partial_test import Geometry
from karhunen._sources.arrays import Array, Matrix


@dataclass
class Description:
    """From `row_coordinates`, `analyze` adds whichever supplementary tables are not yet here."""

    title: str
    methods: str
    """Sentences fit for a paper."""
    tables: dict[str, pd.DataFrame]
    statistics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Choices made for the user."""
    findings: list[str] = field(default_factory=list)
    """What the method found, beyond what the shared tables show."""
    closing: list[str] = field(default_factory=list)
    """Findings that follow those of the shared tables."""
    geometry: Geometry | None = None
    """The rows as the method sees them, if supplementary columns are to be tested there."""
    held: str | None = None
    """The sentence on what the kept axes hold, where that is not a share of the variance."""
    measure: str = "variance"
    """What the components hold shares of."""
    masses: Array | None = None
    """The rows' weights, as shares, if they are not the study's."""
    ddof: float | None = None
    """Where columns are placed by covariance and not by correlation, its divisor's n - ddof."""
    centre_distances: Callable[[Matrix], Array] | None = None
    """Given each group's weights on the rows, its centre's squared distance from the origin."""
    cells: Cells | None = None
    """The cells behind the scores, if they are not the study's as they stand."""
    n_axes: int | None = None
    """How many axes a refit could have, where neither the eigenvalues nor the rows tell."""
    widened: Callable[[int], "Description"] | None = None
    """Describes so many axes, where a refit of the same estimator would move the first ones."""
