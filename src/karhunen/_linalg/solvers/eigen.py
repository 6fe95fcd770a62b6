"""The leading eigenpairs of a dense Hermitian matrix, and no others."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from karhunen._linalg.basics.eigenproblem import ORTHOGONAL, Spectrum
from karhunen._linalg.kernels import ops
from karhunen._linalg.solvers.krylov import Problem, block_lanczos, start_generator
from karhunen._sources.arrays import Array
from karhunen._sources.device import HOST, Device
from karhunen._sources.threads import single_threaded_blas

_KRYLOV_RESIDUAL = 1e-13


def eigenpairs(
    matrix: Array,
    count: int,
    device: Device = HOST,
    enough: float | None = None,
    overlap: float = ORTHOGONAL,
) -> Spectrum:
    """Return eigenpairs of a positive semi-definite matrix, which may be overwritten.

    There may be fewer than `count`, if their sum passes `enough`. The vectors may `overlap` by so
    much.
    """
    side = len(matrix)
    is_few = 40 * count <= side and side > ops.largest_direct_side(matrix.dtype)
    if device.is_host and is_few and (spectrum := _by_krylov(matrix, count)):
        return spectrum
    values, vectors = ops.leading_eigenpairs(matrix, count, enough, device, overlap)
    return Spectrum(np.maximum(values, 0), vectors, np.zeros(len(values)))


def _by_krylov(matrix: Array, count: int) -> Spectrum | None:
    """Try Lanczos, to the accuracy of a direct method and for at most the time of one."""
    problem = Problem(
        apply=lambda vectors: ops.product(matrix, vectors.conj().T).conj().T,
        locked=matrix[:0],
        count=count,
        targets=lambda values: np.full(len(values), _KRYLOV_RESIDUAL * values[0]),
        max_passes=len(matrix) // 40,
        rng=start_generator(0),
        may_give_way=True,
    )
    with single_threaded_blas() if ops.is_compiled("product", matrix) else nullcontext():
        spectrum = block_lanczos(problem, width=16, depth=12)
    is_exact = np.all(spectrum.errors <= problem.targets(spectrum.values))
    return replace(spectrum, passes=0) if is_exact else None
