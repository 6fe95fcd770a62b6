"""What the iterative solvers share: when to stop, and how to reach small eigenvalues.

A product with ZᴴZ carries noise of about eps σ₁ σ, where σ is the largest singular value not yet
projected off. Locking the strong components and solving again therefore reaches the weak ones as
accurately as an SVD does.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from karhunen._linalg.basics.spectrum import Request, Spectrum
from karhunen._linalg.solvers.ceiling import start_generator
from karhunen._linalg.solvers.krylov import Problem, block_lanczos
from karhunen._linalg.solvers.operator import Operator
from karhunen._linalg.solvers.verification import drift, product_noise, verified
from karhunen._sources.arrays import Array

_SMALL_JOB = 10**6
"""Cells. Below this, a solver that is asked for by name gives more digits than were promised."""
_LOCKED_RANGE = 1e-2


def joined(stages: list[Spectrum]) -> Spectrum:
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


def with_ceiling(found: Spectrum, operator: Operator, request: Request) -> Spectrum:
    """Bound what an iteration of single vectors has left behind, by a block from a new start."""
    if len(found.values) == len(operator.gain):
        return found
    slack = request.allowed(found.values[-1:], found.values[0]) / 2

    def targets(values: Array) -> Array:
        """Only the side of the last value on which the next one lies is in question."""
        return np.asarray(np.abs(found.values[-1] - values) + slack)

    rng = start_generator(request.seed)
    problem = Problem(operator.apply, found.vectors, 1, targets, request.max_passes, rng)
    outside = block_lanczos(problem, width=16, depth=6)
    # The vectors found are not exact, and their residuals couple them to the rest.
    ceiling = float(outside.values[0] + outside.errors[0] + found.errors[-1])
    return replace(found.below(ceiling), passes=found.passes + outside.passes)


def in_stages(
    iterate: Callable[[Problem], Spectrum], operator: Operator, request: Request
) -> Spectrum:
    """Run an iteration until every wanted eigenvalue is clear of the noise."""
    rng, p = start_generator(request.seed), operator.dimension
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
        problem = Problem(operator.apply, locked, count, targets, budget, rng, request.may_give_way)
        found = iterate(problem)
        passes += found.passes
        is_short = np.any(found.errors > targets(found.values))
        largest = max(largest, found.values[0])
        errors = found.errors + product_noise(operator, largest, found.values[0])
        errors += drift(operator) * found.values
        found = replace(found, errors=errors, passes=0)
        if not (operator.careful or is_short):
            found = verified(found, operator, request)
            passes, errors = passes + found.passes, found.errors
        strong = int(np.sum(found.values >= _LOCKED_RANGE * found.values[0]))
        is_done = np.all(errors <= request.allowed(found.values, largest))
        has_stopped = passes >= request.max_passes or (request.may_give_way and is_short)
        if is_done or has_stopped or (operator.careful and strong == count):
            return replace(joined([*stages, found]), passes=passes)
        if operator.careful:
            stages.append(found.first(strong))
        operator = operator.with_care()


def _targets(values: Array, operator: Operator, largest: float, aim: float) -> Array:
    noise = product_noise(operator, max(largest, values[0]), values[0]) / 4
    if aim * values[-1] < noise:  # The strong ones may be locked, and must then be exact.
        return np.full(len(values), max(noise, 1e-300))
    return np.asarray(aim * values)
