"""What solvers are asked for, what they return, and when that is good enough."""

import math
from dataclasses import dataclass, replace

import numpy as np

from karhunen._sources.arrays import Array, DType, epsilon

NOISE_FLOOR = 25
"""An SVD may itself move a singular value by this many epsilons of the largest."""


def default_tolerance(dtype: DType) -> float:
    """Return the relative error that an eigenvalue of such data may have."""
    return 1e-6 if epsilon(dtype) < 1e-10 else 1e-3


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

    def below(self, ceiling: float) -> "Spectrum":
        """Return the spectrum with errors that allow for a missed eigenvalue of this size."""
        return replace(self, errors=np.maximum(self.errors, ceiling - self.values), ceiling=ceiling)

    def first(self, count: int) -> "Spectrum":
        """Return the leading eigenpairs alone."""
        rest = None if self.rest is None else self.rest + float(self.values[count:].sum())
        values, vectors, errors = self.values[:count], self.vectors[:count], self.errors[:count]
        return replace(self, values=values, vectors=vectors, errors=errors, rest=rest)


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
