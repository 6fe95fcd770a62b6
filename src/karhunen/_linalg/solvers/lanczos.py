"""Block Lanczos on the operator: a few components of a large or sparse matrix.

A product with ZᴴZ carries noise of about eps σ₁ σ, where σ is the largest singular value not yet
projected off. Locking the strong components and solving again therefore reaches the weak ones as
accurately as an SVD does.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from karhunen._linalg.basics.axes import orthonormalise
from karhunen._linalg.basics.eigenproblem import Request, Spectrum
from karhunen._linalg.basics.tiles import LONGEST_RUN
from karhunen._linalg.solvers import krylov
from karhunen._linalg.solvers.gram import scores_to_axes
from karhunen._linalg.solvers.operator import Operator
from karhunen._sources.arrays import Array, double, epsilon
from karhunen._sources.threads import single_threaded_blas

_SMALL_JOB = 10**6
"""Cells. Below this, a solver that is asked for by name gives more digits than were promised."""
_LOCKED_RANGE = 1e-2
_FAR_SHORT = 30
"""By how many times the bound may miss the tolerance, for the residuals to have a chance."""


def lanczos(operator: Operator, request: Request) -> Spectrum:
    """Solve by block Lanczos, with blocks as wide as suits the storage."""
    source, n, p = operator.source, operator.moments.n_rows, len(operator.gain)
    is_turned = krylov.is_solved_turned(source.storage, n, p, source.dtype)
    side = replace(operator, is_turned=True) if is_turned else operator
    spectrum = _solve(
        side, request, *krylov.block_shape(request.count, side.dimension, source.storage)
    )
    return scores_to_axes(spectrum, operator.collect()) if is_turned else spectrum


def randomized(operator: Operator, request: Request) -> Spectrum:
    """Randomized block Krylov iteration (Musco and Musco 2015): a block holds all components."""
    shape = krylov.randomized_shape(request.count, request.oversamples)
    return _solve(operator, request, *shape, min_passes=request.min_iterations + 1)


def _solve(
    operator: Operator, request: Request, width: int, depth: int, min_passes: int = 0
) -> Spectrum:
    """Solve in stages by block Lanczos, with blocks of this shape."""

    def iterate(problem: krylov.Problem) -> Spectrum:
        return krylov.block_lanczos(replace(problem, min_passes=min_passes), width, depth)

    # BLAS's threads keep spinning after a call, and would slow the pass that follows it.
    is_here = operator.source.storage in ("memory", "sparse")
    with single_threaded_blas() if is_here else nullcontext():
        return solve_in_stages(iterate, operator, request)


def join_stages(stages: list[Spectrum]) -> Spectrum:
    """Put together spectra, each found outside the span of those before it."""
    values = np.concatenate([stage.values for stage in stages])
    residuals = np.concatenate([stage.errors for stage in stages])
    errors, start = residuals.copy(), 0
    for stage in stages[:-1]:
        start += len(stage.values)
        # A residual r moves an eigenvalue at distance d by at most min(r, r²/d) (Mathias 1998).
        gaps = np.maximum(np.abs(stage.values - values[start:, None]), stage.errors)
        leak = np.sum(stage.errors**2 / gaps, axis=1)
        # Deflation can only raise the later eigenvalues, and the true ones are not negative.
        errors[start:] += np.minimum(leak, values[start:])
    order = np.argsort(-values, kind="stable")
    vectors = np.concatenate([stage.vectors for stage in stages])
    passes = sum(stage.passes for stage in stages)
    return Spectrum(values[order], vectors[order], errors[order], passes)


def bound_left_behind(spectrum: Spectrum, operator: Operator, request: Request) -> Spectrum:
    """Bound what an iteration of single vectors has left behind, by a block from a new start."""
    if len(spectrum.values) == len(operator.gain):
        return spectrum
    slack = request.allowed(spectrum.values[-1:], spectrum.values[0]) / 2

    def targets(values: Array) -> Array:
        """Only the side of the last value on which the next one lies is in question."""
        return np.asarray(np.abs(spectrum.values[-1] - values) + slack)

    rng = krylov.start_generator(request.seed)
    problem = krylov.Problem(operator.apply, spectrum.vectors, 1, targets, request.max_passes, rng)
    outside = krylov.block_lanczos(problem, width=16, depth=6)
    # The vectors found are not exact, and their residuals couple them to the rest.
    ceiling = float(outside.values[0] + outside.errors[0] + spectrum.errors[-1])
    return replace(spectrum.below(ceiling), passes=spectrum.passes + outside.passes)


def solve_in_stages(
    iterate: Callable[[krylov.Problem], Spectrum], operator: Operator, request: Request
) -> Spectrum:
    """Iterate, locking the strong components, until every wanted one is clear of the noise."""
    rng, p = krylov.start_generator(request.seed), operator.dimension
    is_small = (
        operator.moments.n_rows * len(operator.gain) <= _SMALL_JOB and not request.may_give_way
    )
    aim = request.tolerance * (1e-4 if is_small else 0.8)
    stages: list[Spectrum] = []
    passes = 0
    while True:
        locked = np.concatenate(
            [np.empty((0, p), operator.precision), *(s.vectors for s in stages)]
        )
        largest = stages[0].values[0] if stages else 0.0
        targets = partial(_targets, operator=operator, largest=largest, aim=aim)
        count, budget = request.count - len(locked), request.max_passes - passes
        problem = krylov.Problem(
            operator.apply, locked, count, targets, budget, rng, request.may_give_way
        )
        spectrum = iterate(problem)
        passes += spectrum.passes
        is_short = np.any(spectrum.errors > targets(spectrum.values))
        largest = max(largest, spectrum.values[0])
        errors = spectrum.errors + product_noise(operator, largest, spectrum.values[0])
        errors += summing_error(operator) * spectrum.values
        spectrum = replace(spectrum, errors=errors, passes=0)
        if not (operator.careful or is_short):
            spectrum = verify_in_doubles(spectrum, operator, request)
            passes, errors = passes + spectrum.passes, spectrum.errors
        strong = int(np.sum(spectrum.values >= _LOCKED_RANGE * spectrum.values[0]))
        is_done = np.all(errors <= request.allowed(spectrum.values, largest))
        has_stopped = passes >= request.max_passes or (request.may_give_way and is_short)
        if is_done or has_stopped or (operator.careful and strong == count):
            return replace(join_stages([*stages, spectrum]), passes=passes)
        if operator.careful:
            stages.append(spectrum.first(strong))
        operator = operator.with_care()


def _targets(values: Array, operator: Operator, largest: float, aim: float) -> Array:
    """Return the residual that each eigenvalue of a stage must reach."""
    noise = product_noise(operator, max(largest, values[0]), values[0]) / 4
    if aim * values[-1] < noise:  # The strong ones may be locked, and must then be exact.
        return np.full(len(values), max(noise, 1e-300))
    return np.asarray(aim * values)


def product_noise(operator: Operator, largest: float, current: float) -> float:
    """Return the rounding in a product once everything above `current` is projected off."""
    eps, first = epsilon(operator.precision), np.sqrt(largest + operator.uncentred)
    return float(4 * eps * first * (np.sqrt(current) + eps * first))


def summing_error(operator: Operator) -> float:
    """Return the relative error of a long sum whose terms all round the same way."""
    precision, terms = operator.precision, max(operator.moments.n_rows, len(operator.gain))
    longest = terms if precision == double(precision) else min(terms, LONGEST_RUN) + terms / 512
    return float(longest * epsilon(precision) / 4)


def verify_in_doubles(spectrum: Spectrum, operator: Operator, request: Request) -> Spectrum:
    """Return the spectrum with residuals measured in doubles, if that is cheaper than a refit."""
    shortfall = request.relative_error(spectrum) / request.tolerance
    side = min(operator.moments.n_rows, len(operator.gain))
    if not 1 < shortfall <= _FAR_SHORT or 5 * len(spectrum.values) > side or request.enough:
        return spectrum
    careful = operator.with_care()
    vectors = orthonormalise(spectrum.vectors.astype(careful.precision, copy=False))[0]
    image = careful.apply(vectors)
    values, mixtures = np.linalg.eigh(image @ vectors.conj().T)
    values, mixtures = np.maximum(values[::-1], 0), mixtures[:, ::-1].conj().T
    vectors = mixtures @ vectors
    residuals = np.linalg.norm(mixtures @ image - values[:, None] * vectors, axis=1)
    errors = (
        residuals + product_noise(careful, values[0], values[0]) + summing_error(careful) * values
    )
    return Spectrum(values, vectors, errors, spectrum.passes + 1).below(spectrum.ceiling)
