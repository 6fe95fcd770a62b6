"""A finished decomposition, and the one function that makes it from what any route has found."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from karhunen._linalg.basics.axes import canonical_axes, tie_for
from karhunen._linalg.basics.eigenproblem import NOISE_FLOOR, Settings, Spectrum, default_tolerance
from karhunen._linalg.basics.rank import minka_rank
from karhunen._linalg.solvers.operator import Operator, Summary, column_moments
from karhunen._linalg.summaries.moments import Moments
from karhunen._sources.arrays import Array, Centre, DType, double, epsilon
from karhunen._stored import stored

_AFFORDABLE_CELLS = 10**8
_EXACT_SCORES = 1e-3
"""Of the tolerance. The bound is far above the error, which is then that of a projection."""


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
        The bound on the relative error of the eigenvalues. An axis is off by at most twice this,
        in radians, over the relative gap between its eigenvalue and the nearest other.
    tolerance : float
        The error that was acceptable.
    precision : str
        The type in which rows were multiplied. "int16" means that a kernel rounded float32 cells
        to 16-bit integers, which `error` allows for.
    limited_by : str
        What keeps `error` from being smaller: "rounding", a "solver" that was asked for by name,
        the estimates of "blanks", a summary of "batches", or a "sketch" of them.
    """

    solver: str
    reason: str
    passes: int
    error: float
    tolerance: float
    precision: str
    limited_by: Literal["rounding", "solver", "blanks", "batches", "sketch"] = "rounding"


@stored("Decomposition")
@dataclass(frozen=True)
class Decomposition:
    """The principal axes of a table, in double precision, and how they were reached.

    Variances are held as their roots, which stay in range.
    """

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
        # No entry of an axis is above one, so only the weakest need a closer look.
        weak = np.flatnonzero(self.deviations <= epsilon(self.dtype) * (floor + levels.max()))
        floor = np.full(len(self.deviations), floor)
        floor[weak] += np.max(np.abs(self.axes[weak]) * levels, axis=1, initial=0)
        return np.asarray(self.deviations <= epsilon(self.dtype) * floor)


class Solution(NamedTuple):
    """What a route has found: the leading eigenpairs of an operator, and how good they are."""

    operator: Operator
    spectrum: Spectrum
    info: FitInfo


def scores_of(solution: Solution, fitted: Decomposition) -> Array | None:
    """Return the scores of the rows that were fitted, if the solution holds them to all digits.

    `fitted` must have been built from it, which gives them their signs.
    """
    vectors, info = solution.spectrum.row_vectors, solution.info
    if vectors is None or info.error > _EXACT_SCORES * default_tolerance(fitted.dtype):
        return None
    count = np.count_nonzero(fitted.deviations)
    scores = np.zeros((vectors.shape[1], len(fitted.axes)), fitted.dtype)
    scores[:, :count] = vectors[:count].conj().T * (fitted.deviations[:count] * fitted.divisor**0.5)
    return scores


def build_decomposition(solution: Solution, settings: Settings, dtype: DType) -> Decomposition:
    """Settle the number of axes, their signs and the variance that they leave.

    Eigenvalues within rounding of zero become zero. Measuring what is left may take one more pass.
    """
    operator, spectrum, info = solution
    moments = operator.moments
    p = len(operator.gain)
    varies = operator.gain > 0
    n_varying = int(np.count_nonzero(varies))
    rank = min(moments.n_weighted - settings.center, n_varying)
    if spectrum.rest is None and len(spectrum.values) == rank:
        spectrum = replace(spectrum, rest=0.0)
    # What double precision cannot tell from zero is zero, whichever solver ran.
    null = (NOISE_FLOOR * epsilon(double(dtype))) ** 2 * max(spectrum.values.tolist(), default=0)
    values = spectrum.values[spectrum.values > null]
    if settings.n_components == "mle":
        count = minka_rank(np.pad(values, (0, p - len(values))), moments.weight)
    elif settings.share is not None:
        count = max(len(spectrum.values), 1)
    else:
        count = min(moments.n_rows, p) if settings.count is None else settings.count
    if count < len(spectrum.values):
        spectrum = spectrum.first(count)
        values = values[:count]

    rest = spectrum.rest
    if rest is None:
        rest = max(operator.total - float(spectrum.values.sum()), 0.0)
        if _needs_measuring(rest, operator, info.tolerance):
            rest = operator.energy_outside(spectrum.vectors)
            info = replace(info, passes=info.passes + 1)

    # A single null axis is what the others leave, and need not be found again.
    is_determined = len(spectrum.values) == len(values) + 1 == n_varying
    axes = spectrum.vectors[: len(values) + is_determined].astype(double(dtype), copy=False)
    deviations = np.zeros(count)
    deviations[: len(values)] = np.sqrt(values) * operator.magnitude
    return Decomposition(
        axes=canonical_axes(axes, count, varies, tie_for(dtype), spectrum.row_vectors),
        deviations=deviations,
        rest=math.sqrt(rest if rest > null else 0.0) * operator.magnitude,
        total=math.sqrt(operator.total) * operator.magnitude,
        rank=rank,
        scale=operator.scale,
        importance=settings.importance(p),
        divisor=moments.weight - settings.ddof,
        dtype=dtype,
        summary=operator.summary,
        info=info,
    )


def _needs_measuring(rest: float, operator: Operator, tolerance: float) -> bool:
    """Whether the variance left over cancelled too far, and one more pass can afford to find it."""
    moments = operator.moments
    rounding = 10 * max(moments.epsilon, epsilon(operator.precision)) * operator.total
    if operator.rows is None or rounding <= tolerance * rest:
        return False
    n_cells = moments.n_rows * len(moments.unit)
    return operator.rows.storage != "sparse" or n_cells <= _AFFORDABLE_CELLS
