"""A finished decomposition, and the record of how it was reached."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.spectrum import NOISE_FLOOR
from karhunen._linalg.solvers.operator import Summary, column_moments
from karhunen._linalg.summaries.moments import Moments
from karhunen._sources.arrays import Array, DType, epsilon
from karhunen._stored import stored


@stored("FitInfo")
@dataclass(frozen=True)
class FitInfo:
    """What ran, and why.

    Attributes
    ----------
    solver : str
        The solver that gave the answer.
    reason : str
        Why it was chosen, with any cheaper route that was tried first.
    passes : int
        How many times the rows were read.
    error : float
        The bound on the relative error of the eigenvalues.
    tolerance : float
        The error that was acceptable.
    precision : str
        The type in which rows were multiplied. Kernels may round float32 further, within `error`.
    """

    solver: str
    reason: str
    passes: int
    error: float
    tolerance: float
    precision: str


@stored("Decomposition")
@dataclass(frozen=True)
class Decomposition:
    """Everything is in double precision. Variances are held as roots, which stay in range."""

    axes: Array
    """k x p, with unit rows."""
    deviations: Array
    """The standard deviation along each axis."""
    rest: float
    """The root of the variance along no axis."""
    total: float
    """The root of the whole variance."""
    rank: int
    """How many eigenvalues the shape of the data allows to be other than zero."""
    scale: Array
    importance: Array
    """The roots of the column weights."""
    divisor: float
    dtype: DType
    """The type in which results are given."""
    summary: Summary
    info: FitInfo
    is_filled: bool = False
    """Whether any blanks stood at their columns' means."""

    def __getstate__(self) -> dict[str, object]:
        """Leave out what is cached, so that using a model never changes its pickle."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def moments(self) -> Moments:
        return column_moments(self.summary)

    @property
    def shares(self) -> Array:
        return np.asarray((self.deviations / (self.total or 1.0)) ** 2)

    @property
    def gain(self) -> Array:
        """What each centred column is multiplied by before it meets the axes."""
        return np.asarray(self.importance / self.scale)

    @cached_property
    def spread(self) -> Array:
        """Each column's standard deviation, in the data's units."""
        moments = self.moments
        return np.asarray(moments.unit * np.sqrt(moments.squares * moments.varies / self.divisor))

    @property
    def noise(self) -> float:
        """The root of the mean of the eigenvalues left out."""
        left = min(self.moments.n_rows, len(self.scale)) - len(self.axes)
        return self.rest / left**0.5 if left > 0 else 0.0

    @cached_property
    def centre(self) -> Centre:
        """The mean, in the form that it has in a model file."""
        return self.moments.centre.normalised()

    @cached_property
    def lost_mean(self) -> Array:
        """What the mean loses by being rounded to the type of the results."""
        return self.centre.rounded(self.dtype).offset

    @property
    def levels(self) -> Array:
        """The size of each column's cells, as it meets the axes, by which their rounding goes.

        Long integers have none, since their low bits were kept.
        """
        sizes = np.abs(self.moments.centre.value)
        is_exact = (sizes >= 2**53) & (self.spread < 2**32) & self.moments.varies
        return np.asarray(sizes * self.gain * ~is_exact)

    @cached_property
    def is_null(self) -> Array:
        """Which axes hold nothing but the rounding of the data or of the arithmetic."""
        levels = self.levels * (self.moments.squares > 0)
        floor = 2 * NOISE_FLOOR * self.deviations.max(initial=0)
        floor += np.max(np.abs(self.axes) * levels, axis=1, initial=0)
        return np.asarray(self.deviations <= epsilon(self.dtype) * floor)
