"""Block Lanczos on the operator: a few components of a large or sparse matrix."""

from contextlib import nullcontext
from dataclasses import replace

from karhunen._linalg.basics.spectrum import Request, Spectrum
from karhunen._linalg.kernels.choice import suits
from karhunen._linalg.solvers.deflation import in_stages
from karhunen._linalg.solvers.gram import with_axes
from karhunen._linalg.solvers.krylov import MIN_WIDTH, Problem, basis_size, block_lanczos
from karhunen._linalg.solvers.operator import Operator
from karhunen._sources.blas import single_threaded_blas
from karhunen._sources.source import Storage

_ROOMY_BASIS = 2**23
"""Entries. A larger basis is restarted more often, to save memory."""


def block_shape(count: int, n_columns: int, storage: Storage) -> tuple[int, int]:
    """Return the vectors in a block, and the blocks between restarts."""
    if storage in ("memory", "sparse"):
        width = min(max(16, 8 * (count // 32)), 64)
    else:  # Where a pass is dear and arithmetic is cheap, wide blocks save passes.
        width = max(32, min(count + 8, 128))
    if basis_size(count, width, 12) * n_columns <= _ROOMY_BASIS:
        return width, 12
    return min(width, max(MIN_WIDTH, count)), 6


def randomized_shape(count: int, oversamples: int) -> tuple[int, int]:
    width = count + max(oversamples, MIN_WIDTH)
    return width, max(4, 192 // width)


def lanczos(operator: Operator, request: Request) -> Spectrum:
    source, p = operator.source, len(operator.gain)
    is_turned = is_solved_turned(source.storage, operator.moments.n_rows, p, suits(source))
    side = replace(operator, is_turned=True) if is_turned else operator
    found = _solve(side, request, *block_shape(request.count, side.dimension, source.storage))
    return with_axes(found, operator, source.collect()) if is_turned else found


def is_solved_turned(storage: Storage, n_rows: int, n_columns: int, is_compiled: bool) -> bool:
    """With few entries in a column, keeping long vectors orthogonal would cost the most."""
    return storage == "sparse" and is_compiled and 2 * n_rows < n_columns


def randomized(operator: Operator, request: Request) -> Spectrum:
    """Randomized block Krylov iteration (Musco and Musco 2015): a block holds all components."""
    shape = randomized_shape(request.count, request.oversamples)
    return _solve(operator, request, *shape, min_passes=request.min_iterations + 1)


def _solve(
    operator: Operator, request: Request, width: int, depth: int, min_passes: int = 0
) -> Spectrum:
    def iterate(problem: Problem) -> Spectrum:
        return block_lanczos(replace(problem, min_passes=min_passes), width, depth)

    # BLAS's threads keep spinning after a call, and would slow the pass that follows it.
    is_here = operator.source.storage in ("memory", "sparse")
    with single_threaded_blas() if is_here else nullcontext():
        return in_stages(iterate, operator, request)
