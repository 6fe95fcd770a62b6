"""Randomized subspace iteration (Halko, Martinsson and Tropp 2011), run until it converges."""

from functools import partial

import numpy as np

from karhunen._linalg.krylov import Problem
from karhunen._linalg.operator import Operator
from karhunen._linalg.orthogonal import extension, project_off, random_extension, random_vectors
from karhunen._linalg.solvers.deflation import in_stages
from karhunen._linalg.spectrum import Request, Spectrum
from karhunen._sources.arrays import double

_PATIENCE = 20
"""Passes after which a slow iteration gets more vectors."""
MAX_GROWTH = 4


def randomized(operator: Operator, request: Request) -> Spectrum:
    iterate = partial(_iterate, extra=request.oversamples, min_passes=request.min_iterations)
    return in_stages(iterate, operator, request)


def _iterate(problem: Problem, extra: int, min_passes: int) -> Spectrum:
    count, locked, rng = problem.count, problem.locked, problem.rng
    widest = min(MAX_GROWTH * (count + extra), problem.dimension)
    basis = random_extension(locked, min(count + extra, widest), rng)
    passes = 0
    while True:
        image = project_off(problem.apply(basis), locked)
        passes += 1
        values, mixtures = np.linalg.eigh(image @ basis.conj().T)
        values, mixtures = np.maximum(values[::-1], 0), mixtures[:, ::-1].conj().T
        image, vectors = mixtures @ image, mixtures[:count] @ basis
        # The residual lies outside the basis; what is left inside it is rounding.
        misfit = image[:count] - values[:count, None] * vectors
        residuals = np.linalg.norm(project_off(misfit, basis.astype(double(basis.dtype))), axis=1)
        has_converged = np.all(residuals <= problem.targets(values[:count]))
        if (has_converged and passes > min_passes) or passes >= problem.max_passes:
            return Spectrum(values[:count], vectors.astype(locked.dtype), residuals, passes)
        if passes % _PATIENCE == 0:
            added = min(len(basis), widest - len(basis))
            fresh = random_vectors(rng, added, basis.shape[1], image.dtype)
            image = np.concatenate([image, project_off(fresh, locked)])
        basis = extension(image.astype(locked.dtype), locked, rng)
