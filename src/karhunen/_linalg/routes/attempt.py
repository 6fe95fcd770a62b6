"""One route's solver on a summary of the rows, and its answer made into a decomposition."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from karhunen._linalg.basics.axes import canonical_axes, tie_for
from karhunen._linalg.basics.rank import minka_rank
from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.basics.spectrum import NOISE_FLOOR, Request, Spectrum
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes.decomposition import Decomposition, FitInfo
from karhunen._linalg.routes.plan import FIRST_GUESS, Route, check_size, reserve_for, shape_of
from karhunen._linalg.solvers.covariance import covariance_eigh
from karhunen._linalg.solvers.full import full
from karhunen._linalg.solvers.gram import gram
from karhunen._linalg.solvers.lanczos import lanczos, randomized, verified
from karhunen._linalg.solvers.nipals import nipals
from karhunen._linalg.solvers.operator import Operator, Summary, column_moments, standardise
from karhunen._linalg.solvers.power import power
from karhunen._linalg.solvers.refinement import refined
from karhunen._linalg.summaries.moments import Moments
from karhunen._sources.arrays import DType, double, epsilon
from karhunen._sources.source import Source, check_some_weight
from karhunen.errors import DataError

SOLVERS: dict[str, Callable[[Operator, Request], Spectrum]] = {
    "covariance_eigh": covariance_eigh,
    "gram": gram,
    "full": full,
    "lanczos": lanczos,
    "randomized": randomized,
    "power": power,
    "nipals": nipals,
}
_DIRECT = ("covariance_eigh", "gram", "full")
_AFFORDABLE_CELLS = 10**8


@dataclass(frozen=True)
class Attempt:
    route: Route
    operator: Operator
    request: Request
    spectrum: Spectrum
    error: float
    is_refined: bool = False


def _check_weight(moments: Moments, ddof: float) -> None:
    check_some_weight(moments.weight)
    if not math.isfinite(moments.weight):
        raise DataError("sample_weight sums to more than a float64 can hold. Scale it down.")
    if moments.weight <= ddof * (1 + 1e-6):
        raise DataError(
            f"The rows' weights sum to {moments.weight:g}, which leaves nothing to divide by with "
            f"ddof={ddof:g}. A weight counts repeats of its row; for shares, use ddof=0."
        )


def attempted(
    source: Source | None, summary: Summary, settings: Settings, route: Route, dtype: DType
) -> Attempt:
    moments, p = column_moments(summary), len(column_moments(summary).unit)
    check_size(moments.n_rows, p, settings)
    _check_weight(moments, settings.ddof)
    precision = dtype if route.single_precision else double(dtype)
    operator = standardise(source, summary, settings, precision)
    # Beyond this rank the eigenvalues are exactly zero, and no solver need look for them.
    rank = min(moments.n_weighted - settings.center, int(np.count_nonzero(operator.gain)))
    request = Request(
        count=rank if settings.count is None else min(settings.count, rank),
        enough=None if settings.share is None else settings.share * operator.total,
        tolerance=settings.tolerance_for(dtype),
        floor=NOISE_FLOOR * epsilon(dtype),
        max_passes=route.max_passes,
        seed=settings.seed,
        oversamples=settings.oversamples,
        min_iterations=settings.min_iterations,
        may_give_way=route.may_give_way,
    )
    if request.count == 0:
        spectrum = Spectrum(
            np.zeros(0), np.zeros((0, p), precision), np.zeros(0), 0, operator.total
        )
    elif request.enough is None or route.solver in _DIRECT:
        spectrum = SOLVERS[route.solver](operator, request)
        if (
            route.single_precision
            and route.solver in _DIRECT
            and not ops.is_compiled_for("cross_products", operator.source)
        ):
            spectrum = verified(spectrum, operator, request)
    else:
        spectrum = _until_enough(SOLVERS[route.solver], operator, request)
    error = request.relative_error(spectrum)
    may_refine = source and route.solver == "covariance_eigh" and settings.solver == "auto"
    is_wanted = may_refine and error > request.tolerance
    if is_wanted and (better := refined(spectrum, operator, request)):
        spectrum, operator = better[0], replace(operator, summary=better[1])
        return Attempt(route, operator, request, spectrum, request.relative_error(spectrum), True)
    return Attempt(route, operator, request, spectrum, error)


def _until_enough(
    solver: Callable[[Operator, Request], Spectrum], operator: Operator, request: Request
) -> Spectrum:
    """Ask an iterative solver for more and more components, until they reach the share."""
    assert request.enough is not None
    count, passes = min(FIRST_GUESS, request.count), 0
    while True:
        spectrum = solver(operator, replace(request, count=count))
        passes += spectrum.passes
        lacking = request.enough - spectrum.values.sum()
        if lacking < 0 or count == request.count:
            return replace(spectrum.first(request.kept(spectrum.values)), passes=passes)
        at_least = lacking / max(spectrum.values[-1], lacking / request.count, 1e-300)
        count = min(count + max(count, math.ceil(1.5 * at_least)), request.count)
        if request.may_give_way and count > max(2 * FIRST_GUESS, request.count // 20):
            # The plan did not pay for more.
            return replace(spectrum.below(math.inf), passes=passes)
        reserve_for("lanczos", shape_of(operator.source, operator.moments.n_rows), count)


def _remaining_variance(attempt: Attempt, spectrum: Spectrum) -> tuple[float, int]:
    """Return the sum of the eigenvalues left out, and the passes that it took."""
    operator, moments = attempt.operator, attempt.operator.moments
    if spectrum.rest is not None:
        return spectrum.rest, 0
    rest = max(operator.total - float(spectrum.values.sum()), 0.0)
    rounding = 10 * max(moments.epsilon, epsilon(operator.precision)) * operator.total
    if operator.rows is None or rounding <= attempt.request.tolerance * rest:
        return rest, 0
    if operator.rows.storage == "sparse" and moments.n_rows * len(moments.unit) > _AFFORDABLE_CELLS:
        return rest, 0
    return operator.energy_outside(spectrum.vectors), 1


def finished(
    attempt: Attempt, settings: Settings, dtype: DType, reason: str, passes: int
) -> Decomposition:
    operator, spectrum, moments = attempt.operator, attempt.spectrum, attempt.operator.moments
    p, varies = len(operator.gain), operator.gain > 0
    values = spectrum.values
    rank = min(moments.n_weighted - settings.center, int(varies.sum()))
    if len(values) == rank:
        spectrum = replace(spectrum, rest=spectrum.rest or 0.0)
    # What double precision cannot tell from zero is zero, whichever solver ran.
    null = (NOISE_FLOOR * epsilon(double(dtype))) ** 2 * values.max(initial=0)
    values = values[values > null]
    if settings.n_components == "mle":
        count = minka_rank(np.pad(values, (0, p - len(values))), moments.weight)
    elif settings.share is not None:
        count = max(len(spectrum.values), 1)
    else:
        count = min(moments.n_rows, p) if settings.count is None else settings.count
    spectrum, values = spectrum.first(count), values[:count]
    rest, extra_passes = _remaining_variance(attempt, spectrum)
    # A single null axis is what the others leave, and need not be found again.
    is_determined = len(spectrum.values) == len(values) + 1 == np.count_nonzero(varies)
    axes = spectrum.vectors[: len(values) + is_determined].astype(double(dtype), copy=False)
    deviations = np.zeros(count)
    deviations[: len(values)] = np.sqrt(values) * operator.magnitude
    info = FitInfo(
        solver=attempt.route.solver,
        reason=reason,
        passes=passes + extra_passes,
        error=attempt.error,
        tolerance=attempt.request.tolerance,
        precision=str(operator.precision),
    )
    return Decomposition(
        axes=canonical_axes(axes, count, varies, tie_for(dtype)),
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
