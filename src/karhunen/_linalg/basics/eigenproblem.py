"""What a decomposition and its solver are asked for, what comes back, and when that will do."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from karhunen._messages import parameter
from karhunen._sources.arrays import Array, Centre, DType, epsilon
from karhunen._stored import stored
from karhunen.errors import DataError

NOISE_FLOOR = 25
"""An SVD may itself move a singular value by this many epsilons of the largest."""
ORTHOGONAL = 1e-14
"""The overlap of two unit vectors that is only the rounding of doubles."""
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

    def divisors(self, spread: Array, centre: Centre) -> Array:
        """Return what each column is divided by."""
        if self.given_scale is not None:
            return divisors(self.given_scale, True)
        if self.scale != "binomial":
            return divisors(spread, self.scale)
        mean = centre.value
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


def default_tolerance(dtype: DType) -> float:
    """Return the relative error that an eigenvalue of such data may have."""
    return 1e-6 if epsilon(dtype) < 1e-10 else 1e-3


def harmless_overlap(eps: float) -> float:
    """Return by how much two axes may overlap, for results of this precision not to show it."""
    return max(eps / 8, ORTHOGONAL)


def product_error(eps: float, largest: float, total: float) -> float:
    """Return how far rounding may move the eigenvalues of a matrix of cross-products.

    Entry (i, j) is off by a few eps √(Sᵢᵢ Sⱼⱼ). Errors of independent sign add up to a norm of
    about eps √(largest · total); those that follow the matrix's own structure, to eps · largest.
    """
    return 10 * eps * math.sqrt(max(largest, 0) * total)


def count_to_pass(values: Array, enough: float) -> int:
    """Return how many leading values it takes to pass a sum: one more than all, if they do not."""
    return int(values.cumsum().searchsorted(enough, "right")) + 1


def leading(holds: Array) -> int:
    """Return how many components pass a test before the first that fails it."""
    return len(holds) if holds.all() else int(np.argmin(holds))


@dataclass(frozen=True)
class Spectrum:
    """Leading eigenvalues of ZᴴZ, largest first, with their vectors as rows."""

    values: Array
    vectors: Array
    errors: Array
    """How far each value may be from the truth."""
    passes: int = 0
    rest: float | None = None
    """The sum of the other eigenvalues, where it is known without cancellation."""
    ceiling: float = 0.0
    """No eigenvalue that an iteration has left behind is larger."""
    row_vectors: Array | None = None
    """The eigenvectors of ZZᴴ, as rows, if they were found on the way."""
    precision: str | None = None
    """The type in which rows were multiplied, if that need not be the operator's."""

    def below(self, ceiling: float) -> "Spectrum":
        """Return the spectrum with errors that allow for a missed eigenvalue of this size."""
        return replace(self, errors=np.maximum(self.errors, ceiling - self.values), ceiling=ceiling)

    def first(self, count: int) -> "Spectrum":
        """Return the leading eigenpairs alone."""
        rest = None if self.rest is None else self.rest + float(self.values[count:].sum())
        values, vectors, errors = self.values[:count], self.vectors[:count], self.errors[:count]
        rows = None if self.row_vectors is None else self.row_vectors[:count]
        return Spectrum(
            values, vectors, errors, self.passes, rest, self.ceiling, rows, self.precision
        )


@dataclass(frozen=True)
class Request:
    """What a solver is asked for."""

    count: int
    enough: float | None
    """Return only the eigenvalues that it takes to pass this sum."""
    tolerance: float
    floor: float
    """The noise floor of singular values in the data's precision, relative to the largest."""
    max_passes: int
    seed: int
    oversamples: int
    min_iterations: int
    may_give_way: bool = False

    def kept(self, values: Array) -> int:
        """Return how many of these leading eigenvalues are wanted."""
        if self.enough is None:
            return self.count
        return min(count_to_pass(values, self.enough), self.count)

    @property
    def overlap(self) -> float:
        """By how much two axes may overlap."""
        return harmless_overlap(self.floor / NOISE_FLOOR)

    def allowed(self, values: Array, largest: float) -> Array:
        """Return the error that each eigenvalue may have."""
        noise = self.floor * np.sqrt(largest)
        return np.asarray(self.tolerance * values + noise * (2 * np.sqrt(values) + noise))

    def relative_error(self, spectrum: Spectrum) -> float:
        """Return the worst error, relative to its eigenvalue or, if larger, the noise floor."""
        if not len(spectrum.values):
            return 0.0
        allowed = self.allowed(spectrum.values, spectrum.values[0])
        return float(self.tolerance * np.max(spectrum.errors / allowed))
