"""From a source to its principal axes: try the routes in turn until one is accurate enough."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from karhunen._linalg.basics.eigenproblem import NOISE_FLOOR, Request, Settings, Spectrum
from karhunen._linalg.basics.finite import CellError
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes import decomposition, plan, precision, small
from karhunen._linalg.routes.by_variants import decompose_by_variants
from karhunen._linalg.solvers.covariance import covariance_eigh
from karhunen._linalg.solvers.full import full
from karhunen._linalg.solvers.gram import gram
from karhunen._linalg.solvers.lanczos import lanczos, randomized, verify_in_doubles
from karhunen._linalg.solvers.nipals import nipals, power
from karhunen._linalg.solvers.operator import Operator, Summary, build_operator, column_moments
from karhunen._linalg.solvers.refinement import refine_weakest
from karhunen._linalg.summaries.mean_filled import mean_filled_moments, with_fill
from karhunen._linalg.summaries.moments import Moments
from karhunen._linalg.summaries.scatter_root import ScatterRoot, factorise
from karhunen._linalg.summaries.survey import survey
from karhunen._sources.arrays import Array, DType, double, epsilon, result_type
from karhunen._sources.source import Source, check_some_weight
from karhunen._sources.threads import blas_for, single_threaded_blas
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
_ASSUMED_TALL = 4096
"""Up to this many columns, rows that have not been counted are taken to be many."""
_KEPT_COLUMNS = 64
_Scored = tuple[decomposition.Decomposition, Array | None]


def decompose(source: Source, settings: Settings) -> decomposition.Decomposition:
    """Return the principal axes of a source. Their `info` says whether the tolerance was met."""
    return decompose_with_scores(source, settings)[0]


def decompose_with_scores(source: Source, settings: Settings) -> _Scored:
    """Return the principal axes of a source, and its rows' scores if those came at no cost."""
    source = source.nearest()
    is_usual = settings.center and settings.solver == "auto"
    is_packed = source.calls is not None and is_usual and settings.n_components not in (0, "mle")
    if is_packed and (fitted := decompose_by_variants(source, settings, decompose)):
        return fitted, None
    if settings.fills_mean:
        return _decompose_mean_filled(source, replace(settings, fills_mean=False)), None
    moments, routes = None, None
    if plan.suits_small_route(source, settings):
        moments = small.summarise(source)
        if solution := small.solve(source.collect().values, moments, settings):
            dtype = result_type(source.dtype)
            fitted = decomposition.build_decomposition(solution, settings, dtype)
            return fitted, decomposition.scores_of(solution, fitted)
        if moments.scatter.ndim == 2:
            routes = [plan.Route(x, small.reason_for(False)) for x in ("covariance_eigh", "full")]
    with blas_for((source.n_rows or 0) * source.n_columns), source.device.current():
        return _try_routes(source, settings, moments, routes)


def decompose_summary(
    summary: Summary, settings: Settings, dtype: DType, reason: str
) -> decomposition.Decomposition:
    """Return the principal axes when the rows are gone, and only their summary is left."""
    route = plan.Route("full" if isinstance(summary, ScatterRoot) else "covariance_eigh", reason)
    solution = run_solver(None, summary, settings, route, dtype)
    solution = solution._replace(info=replace(solution.info, passes=1))
    return decomposition.build_decomposition(solution, settings, dtype)


def _decompose_mean_filled(source: Source, settings: Settings) -> decomposition.Decomposition:
    """Decompose with each blank at its column's mean.

    The pass that finds the means also gives the summary that the first route needs.
    """
    if is_local := source.storage not in ("file", "cluster"):
        try:
            return decompose(source, settings)
        except CellError as error:
            if not np.isnan(error.value):
                raise
    is_counted = source.n_rows is not None or source.n_columns <= _ASSUMED_TALL
    routes = plan.choose_routes(source, source.n_rows, settings) if is_counted else []
    is_tall = bool(routes) and routes[0].solver == "covariance_eigh"
    moments, is_filled = mean_filled_moments(source, diagonal=is_local or not is_tall)
    source = with_fill(source, moments.centre.value)
    if is_local or not settings.center:
        fitted = decompose(source, settings)
    else:
        routes = routes or plan.choose_routes(source, moments.n_rows, settings)
        fitted = _try_routes(source, settings, moments, routes)[0]
    return replace(fitted, is_filled=is_filled)


def _try_routes(
    source: Source, settings: Settings, summary: Summary | None, routes: list[plan.Route] | None
) -> _Scored:
    """Run the routes in turn until one meets the tolerance, and finish the most accurate.

    `summary` is that of any pass already made. Without `routes`, they are chosen here.
    """
    dtype = result_type(source.dtype)
    passes = int(summary is not None)
    if routes is None:
        n_rows = source.n_rows
        if n_rows is None and source.n_columns > _ASSUMED_TALL:
            summary = survey(source, double(dtype), settings.center, diagonal=True)
            n_rows, passes = summary.n_rows, 1
        routes = plan.choose_routes(source, n_rows, settings)
    solutions: list[decomposition.Solution] = []
    for route in routes:
        if summary is None or not _can_reuse(summary, route):
            summary = _summarise(source, route, settings)
            passes += 1
        is_single = route.single_precision and route.solver == "covariance_eigh"
        if is_single and _can_reuse(summary, route):
            continue  # No block used float32, and the next route is this one in doubles.
        with _hold_blas(source, route.solver):
            solution = run_solver(source, summary, settings, route, dtype)
        solutions.append(solution)
        passes += solution.info.passes
        if solution.info.error <= solution.info.tolerance:
            break
    best = min(solutions, key=lambda solution: solution.info.error)
    info = replace(best.info, reason=_explain(solutions, best), passes=passes)
    with _hold_blas(source, info.solver):
        fitted = decomposition.build_decomposition(best._replace(info=info), settings, dtype)
    # With fewer rows than columns a summary is a copy of the rows, or larger than one.
    moments = fitted.moments
    is_diagonal = fitted.summary is moments and moments.scatter.ndim == 1
    if moments.n_rows < source.n_columns > _KEPT_COLUMNS and not is_diagonal:
        fitted = replace(fitted, summary=replace(moments, scatter=moments.squares.copy()))
    is_unweighted = source.storage in ("memory", "sparse") and source.collect().weights is None
    return fitted, decomposition.scores_of(best, fitted) if is_unweighted else None


def _explain(solutions: list[decomposition.Solution], best: decomposition.Solution) -> str:
    """Return why the first route was chosen, and why each gave way to the next."""
    reason = solutions[0].info.reason
    for failed, safer in pairwise(solution.info for solution in solutions):
        reason += (
            f"; {failed.solver} in {failed.precision} could only bound its error "
            f"by {failed.error:.0e}, so {safer.solver} ran in {safer.precision}"
        )
    operator = best.operator
    if best.info.solver == "covariance_eigh" and isinstance(operator.summary, ScatterRoot):
        reason += "; the weakest eigenvalues were refined in one more pass"
    return reason + ops.absence_clause(operator.moments.n_rows * len(operator.gain))


def _hold_blas(source: Source, solver: str) -> AbstractContextManager[None]:
    """Keep BLAS to one thread where its idle ones would spin on cores that the next pass needs."""
    if source.storage in ("cluster", "device"):
        return nullcontext()
    side = ops.largest_one_thread_side(double(source.dtype))
    if solver == "covariance_eigh":
        is_held = source.n_columns <= side
    else:
        is_small = solver != "gram" or (source.n_rows or 0) <= side
        is_held = (
            solver in ("gram", "lanczos") and is_small and ops.is_compiled_for("product", source)
        )
    return single_threaded_blas() if is_held else nullcontext()


def _can_reuse(summary: Summary, route: plan.Route) -> bool:
    """Whether a route can start from an earlier one's summary."""
    if route.solver != "covariance_eigh":
        return route.solver != "full"
    return isinstance(summary, Moments) and summary.scatter.ndim == 2 and not summary.is_single


def _summarise(source: Source, route: plan.Route, settings: Settings) -> Summary:
    """Make the pass that a route starts from: a QR triangle, the scatter matrix or its diagonal."""
    if route.solver == "full":
        return factorise(source, settings.center)
    is_covariance = route.solver == "covariance_eigh"
    if not (is_covariance and route.single_precision):
        return survey(source, double(source.dtype), settings.center, diagonal=not is_covariance)
    # Rows that are kept elsewhere could not be sampled beforehand, so each block is judged.
    is_judged = source.storage not in ("memory", "device")
    choose = partial(precision.for_block, source.n_rows, settings) if is_judged else None
    return survey(
        source, result_type(source.dtype), settings.center, False, choose_precision=choose
    )


def run_solver(
    source: Source | None, summary: Summary, settings: Settings, route: plan.Route, dtype: DType
) -> decomposition.Solution:
    """Run one route's solver, bound its error, and verify or refine it if need be.

    Without a source it has only the summary.
    """
    moments = column_moments(summary)
    p = len(moments.unit)
    plan.check_size(moments.n_rows, p, settings)
    _check_weight(moments, settings.ddof)
    operator = build_operator(source, summary, settings, double(dtype))
    if route.single_precision:
        operator = replace(operator, precision=precision.for_operator(dtype, operator.gain))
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
    solver, is_direct = SOLVERS[route.solver], route.solver in _DIRECT
    if request.count == 0:
        spectrum = Spectrum(np.zeros(0), np.zeros((0, p), dtype), np.zeros(0), rest=operator.total)
    elif request.enough is None or is_direct:
        spectrum = solver(operator, request)
        is_single = route.single_precision and is_direct
        if is_single and not ops.rounds_to_integers(operator.source):
            spectrum = verify_in_doubles(spectrum, operator, request)
    else:
        spectrum = _solve_for_share(solver, operator, request)
    error, arithmetic = request.relative_error(spectrum), spectrum.precision
    may_refine = source and route.solver == "covariance_eigh" and settings.solver == "auto"
    is_short = error > request.tolerance
    if may_refine and is_short and (refined := refine_weakest(spectrum, operator, request)):
        spectrum, root = refined
        operator = replace(operator, summary=root)
        error = request.relative_error(spectrum)
    info = decomposition.FitInfo(
        solver=route.solver,
        reason=route.reason,
        passes=spectrum.passes,
        error=error,
        tolerance=request.tolerance,
        precision=arithmetic or str(operator.precision),
        limited_by="rounding" if settings.solver == "auto" else "solver",
    )
    return decomposition.Solution(operator, spectrum, info)


def _solve_for_share(
    solver: Callable[[Operator, Request], Spectrum], operator: Operator, request: Request
) -> Spectrum:
    """Ask an iterative solver for more and more components, until they reach the share."""
    assert request.enough is not None
    count, passes = min(plan.FIRST_GUESS, request.count), 0
    while True:
        spectrum = solver(operator, replace(request, count=count))
        passes += spectrum.passes
        lacking = request.enough - spectrum.values.sum()
        if lacking < 0 or count == request.count:
            return replace(spectrum.first(request.kept(spectrum.values)), passes=passes)
        at_least = lacking / max(spectrum.values[-1], lacking / request.count, 1e-300)
        count = min(count + max(count, math.ceil(1.5 * at_least)), request.count)
        if request.may_give_way and count > max(2 * plan.FIRST_GUESS, request.count // 20):
            # The plan did not pay for more.
            return replace(spectrum.below(math.inf), passes=passes)
        plan.reserve_for("lanczos", plan.Shape.of(operator.source, operator.moments.n_rows), count)


def _check_weight(moments: Moments, ddof: float) -> None:
    """Refuse weights whose sum leaves nothing to divide a variance by."""
    check_some_weight(moments.weight)
    if not math.isfinite(moments.weight):
        raise DataError("sample_weight sums to more than a float64 can hold. Scale it down.")
    if moments.weight <= ddof * (1 + 1e-6):
        raise DataError(
            f"The rows' weights sum to {moments.weight:g}, which leaves nothing to divide by with "
            f"ddof={ddof:g}. A weight counts repeats of its row; for shares, use ddof=0."
        )
