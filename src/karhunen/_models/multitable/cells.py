"""Tables as centred matrices, for methods that hold all their cells at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.settings import Scale, divisors
from karhunen._linalg.summaries.survey import survey
from karhunen._models.pca.estimator import PCA
from karhunen._roles.study import Treatment
from karhunen._sources.arrays import Array
from karhunen._stored import stored
from karhunen._tables.frames import with_cells
from karhunen._tables.kinds import kind_of
from karhunen._tables.names import plural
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


def completed(
    frames: list[pd.DataFrame], what: str, weights: Array | None = None
) -> tuple[list[pd.DataFrame], list[str], PCA | None]:
    """Estimate the frames' missing numbers from the rows of the first, with a note and the PCA."""
    first = frames[0]
    numbers = [
        name for name, column in first.items() if kind_of(column) == "number" and column.count()
    ]
    count = sum(int(frame[numbers].isna().to_numpy().sum()) for frame in frames)
    if not count:
        return frames, [], None
    pca = PCA(scale=True, missing="impute")
    known = first[numbers].notna().any(axis=1).to_numpy()
    pca.fit(first.loc[known, numbers], sample_weight=None if weights is None else weights[known])
    filled = []
    for frame in frames:
        # A row without any number has nothing to go by, and is left for the method to refuse.
        values = np.array(as_table(frame[numbers]).dense(), float)
        if (rows := ~np.isnan(values).all(axis=1)).any():
            values[rows] = pca.impute(values[rows])
        filled.append(with_cells(frame, numbers, values))
    cells = plural(count, "missing number", "missing numbers")
    verb = "was" if count == 1 else "were"
    note = f"{cells} in {what} {verb} estimated beforehand, by regularised iterative PCA."
    return filled, [Treatment(note)], pca
