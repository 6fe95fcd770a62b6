"""From a source to its principal axes: try the routes in turn until one is accurate enough."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from karhunen._linalg.basics.finite import CellError
from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes.attempt import Attempt, attempted, finished
from karhunen._linalg.routes.by_columns import decompose_by_columns, is_by_columns
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._linalg.routes.plan import Route, routes_for, suits_single
from karhunen._linalg.routes.small import REASON as SMALL
from karhunen._linalg.routes.small import decompose_small, small_moments
from karhunen._linalg.solvers.operator import Summary
from karhunen._linalg.summaries.mean_filled import mean_filled_moments, with_fill
from karhunen._linalg.summaries.moments import Moments
from karhunen._linalg.summaries.scatter_root import ScatterRoot, factorise
from karhunen._linalg.summaries.survey import survey
from karhunen._sources.arrays import DType, double, result_type
from karhunen._sources.source import Source
from karhunen._sources.threads import blas_for, single_threaded_blas

_ASSUMED_TALL = 4096
"""Up to this many columns, rows that have not been counted are taken to be many."""
_KEPT_COLUMNS = 64


def decompose(source: Source, settings: Settings) -> Decomposition:
    """Return the most accurate answer reached. Its `info` says whether that met the tolerance."""
    source, is_usual = source.nearest(), settings.center and settings.solver == "auto"
    if is_usual and settings.n_components not in (0, "mle") and is_by_columns(source):
        return decompose_by_columns(source, settings, decompose)
    if settings.fills_mean:
        return _with_means(source, replace(settings, fills_mean=False))
    moments = small_moments(source, settings)
    if moments and (fitted := decompose_small(source.collect().values, moments, settings)):
        return fitted
    routes = [Route("covariance_eigh", SMALL), Route("full", SMALL)] if moments else None
    with blas_for((source.n_rows or 0) * source.n_columns), source.device.current():
        return _by_routes(source, settings, moments, routes)


def _with_means(source: Source, settings: Settings) -> Decomposition:
    """The pass that finds the means also gives the summary that the first route needs."""
    if is_near := source.storage not in ("file", "cluster"):
        try:
            return decompose(source, settings)
        except CellError as error:
            if not np.isnan(error.value):
                raise
    is_counted = source.n_rows is not None or source.n_columns <= _ASSUMED_TALL
    routes = routes_for(source, source.n_rows, settings) if is_counted else []
    is_tall = bool(routes) and routes[0].solver == "covariance_eigh"
    moments, is_filled = mean_filled_moments(source, diagonal=is_near or not is_tall)
    source = with_fill(source, moments.centre.value)
    if is_near or not settings.center:
        fitted = decompose(source, settings)
    else:
        routes = routes or routes_for(source, moments.n_rows, settings)
        fitted = _by_routes(source, settings, moments, routes)
    return replace(fitted, is_filled=is_filled)


def _by_routes(
    source: Source, settings: Settings, summary: Summary | None, routes: list[Route] | None
) -> Decomposition:
    dtype, n_rows, passes = result_type(source.dtype), source.n_rows, int(summary is not None)
    if routes is None:
        if n_rows is None and source.n_columns > _ASSUMED_TALL:
            summary = survey(source, double(dtype), settings.center, diagonal=True)
            n_rows, passes = summary.n_rows, 1
        routes = routes_for(source, n_rows, settings)
    attempts: list[Attempt] = []
    for route in routes:
        precision = dtype if route.single_precision else double(dtype)
        if summary is None or not _serves(summary, route):
            summary = _summarise(source, route.solver, precision, settings)
            passes += 1
        if route.single_precision and route.solver == "covariance_eigh" and _serves(summary, route):
            continue  # No block took up the offer, and the next route is this one in doubles.
        with _threads_for(source, route):
            attempts.append(attempted(source, summary, settings, route, dtype))
        passes += attempts[-1].spectrum.passes
        if attempts[-1].error <= attempts[-1].request.tolerance:
            break
    best = min(attempts, key=lambda attempt: attempt.error)
    reason = attempts[0].route.reason
    for failed, safer in pairwise(attempts):
        reason += (
            f"; {failed.route.solver} in {failed.operator.precision} could only bound its error "
            f"by {failed.error:.0e}, so {safer.route.solver} ran in {safer.operator.precision}"
        )
    if best.is_refined:
        reason += "; the weakest eigenvalues were refined in one more pass"
    reason += ops.absence_clause(best.operator.moments.n_rows * source.n_columns)
    with _threads_for(source, best.route):
        fitted = finished(best, settings, dtype, reason, passes)
    # With fewer rows than columns a summary is a copy of the rows, or larger than one.
    moments = fitted.moments
    if moments.n_rows < source.n_columns > _KEPT_COLUMNS:
        return replace(fitted, summary=replace(moments, scatter=moments.squares.copy()))
    return fitted


def _threads_for(source: Source, route: Route) -> AbstractContextManager[None]:
    """BLAS's threads spin for a while after each call, on the cores that the next pass needs."""
    if source.storage in ("cluster", "device"):
        return nullcontext()
    if route.solver == "covariance_eigh":
        is_held = source.n_columns <= ops.ONE_THREAD_SIDE
    else:
        is_small = route.solver != "gram" or (source.n_rows or 0) <= ops.ONE_THREAD_SIDE
        is_held = (
            route.solver in ("gram", "lanczos")
            and is_small
            and ops.is_compiled_for("product", source)
        )
    return single_threaded_blas() if is_held else nullcontext()


def _serves(summary: Summary, route: Route) -> bool:
    """Whether a route can start from an earlier one's summary."""
    if route.solver != "covariance_eigh":
        return route.solver != "full"
    return isinstance(summary, Moments) and summary.scatter.ndim == 2 and not summary.is_single


def decompose_summary(
    summary: Summary, settings: Settings, dtype: DType, reason: str
) -> Decomposition:
    """Solve when the rows are gone, and only their summary is left."""
    route = Route("full" if isinstance(summary, ScatterRoot) else "covariance_eigh", reason)
    return finished(attempted(None, summary, settings, route, dtype), settings, dtype, reason, 1)


def _summarise(source: Source, solver: str, precision: DType, settings: Settings) -> Summary:
    center = settings.center
    if solver == "full":
        return factorise(source, center)
    if solver == "covariance_eigh" and source.storage != "sparse":
        # Rows that are kept elsewhere cannot be sampled beforehand, so each block is judged.
        judge, is_near = partial(suits_single, source.n_rows, settings), source.storage == "memory"
        return survey(source, precision, center, diagonal=False, judge=None if is_near else judge)
    return survey(source, double(precision), center, diagonal=solver != "covariance_eigh")
