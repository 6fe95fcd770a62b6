"""Block Lanczos on the operator: a few components of a large or sparse matrix."""

from contextlib import nullcontext
from functools import partial

from karhunen._linalg.krylov import basis_size, block_lanczos
from karhunen._linalg.operator import Operator
from karhunen._linalg.solvers.deflation import in_stages
from karhunen._linalg.spectrum import Request, Spectrum
from karhunen._sources.source import Storage
from karhunen._sources.threads import single_threaded_blas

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
    return min(width, max(8, count)), 6


def lanczos(operator: Operator, request: Request) -> Spectrum:
    storage = operator.source.storage
    width, depth = block_shape(request.count, len(operator.gain), storage)
    # BLAS's threads keep spinning after a call, and would slow the pass that follows it.
    with single_threaded_blas() if storage in ("memory", "sparse") else nullcontext():
        return in_stages(partial(block_lanczos, width=width, depth=depth), operator, request)
