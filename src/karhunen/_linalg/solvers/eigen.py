"""The leading eigenpairs of a dense Hermitian matrix, and no others."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from karhunen._linalg.basics.spectrum import Spectrum, count_to_pass
from karhunen._linalg.kernels.choice import reads, reads_type
from karhunen._linalg.kernels.eigenpairs import LARGE_SIZE, TINY_SIZE, leading_pairs
from karhunen._linalg.kernels.product import product_of
from karhunen._linalg.solvers.krylov import Problem, block_lanczos, start_generator
from karhunen._sources.arrays import Array
from karhunen._sources.device import HOST, Device
from karhunen._sources.threads import blas_for, single_threaded_blas

_SMALL = 128
_KRYLOV_SIZE = 640
_KRYLOV_RESIDUAL = 1e-13


def eigenpairs(
    matrix: Array, count: int, device: Device = HOST, enough: float | None = None
) -> Spectrum:
    """Return eigenpairs of a positive semi-definite matrix, which may be overwritten.

    There may be fewer than `count`, if their sum passes `enough`.
    """
    size, is_compiled = len(matrix), reads_type(matrix.dtype)
    is_few = size > (LARGE_SIZE if is_compiled else _KRYLOV_SIZE) and 40 * count <= size
    if device.is_host and is_few and (found := _by_krylov(matrix, count)):
        return found
    if device.is_host and (pairs := leading_pairs(matrix, count, enough)):
        return _spectrum(*pairs)
    return _by_lapack(matrix, count, device, enough)


def _spectrum(values: Array, vectors: Array) -> Spectrum:
    return Spectrum(np.maximum(values, 0), vectors, np.zeros(len(values)))


def _by_lapack(matrix: Array, count: int, device: Device, enough: float | None) -> Spectrum:
    size = len(matrix)
    if size <= TINY_SIZE and matrix.dtype == np.float64:  # NumPy's checks would take as long again.
        values, vectors, failed = linalg.lapack.dsyev(matrix, lower=True)
        if not failed:
            return _spectrum(values[::-1][:count], vectors.T[::-1][:count])
    with blas_for(matrix.size if size > 64 else 0):
        if not device.is_host and size > _SMALL:
            values, vectors = device.xp.linalg.eigh(device.put(matrix))
            values, vectors = device.get(values), device.get(vectors[:, size - count :])
        elif size <= TINY_SIZE or (2 * count > size and (enough is None or size <= 64)):
            values, vectors = np.linalg.eigh(matrix)
        elif matrix.dtype.kind == "c":
            values, vectors = linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
        else:
            values, vectors = _by_tridiagonal(matrix, count, enough)
    return _spectrum(values[::-1][:count], vectors[:, ::-1][:, :count].conj().T)


def _by_krylov(matrix: Array, count: int) -> Spectrum | None:
    """Try Lanczos, to the accuracy of a direct method and for at most the time of one."""
    problem = Problem(
        apply=lambda vectors: product_of(matrix, vectors.conj().T).conj().T,
        locked=matrix[:0],
        count=count,
        targets=lambda values: np.full(len(values), _KRYLOV_RESIDUAL * values[0]),
        max_passes=len(matrix) // 40,
        rng=start_generator(0),
        may_give_way=True,
    )
    with single_threaded_blas() if reads(matrix) else nullcontext():
        found = block_lanczos(problem, width=16, depth=12)
    is_exact = np.all(found.errors <= problem.targets(found.values))
    return replace(found, passes=0) if is_exact else None


def _tridiagonal_pairs(diagonal: Array, beside: Array, count: int) -> tuple[Array, Array]:
    """Use MRRR for a subset. LAPACK's own driver turns to bisection there, at twice the cost."""
    size = len(diagonal)
    if count > max(size / 6, size * size / 5000):  # Divide and conquer then finds all sooner.
        values, vectors = linalg.eigh_tridiagonal(diagonal, beside, check_finite=False)
        return values[size - count :], vectors[:, size - count :]
    solve = partial(linalg.eigh_tridiagonal, diagonal, beside, False, "i", (size - count, size - 1))
    try:
        values, vectors = solve(lapack_driver="stemr")
    except linalg.LinAlgError:  # MRRR gives up on some tight clusters.
        values, vectors = solve()
    return values, vectors


def _by_tridiagonal(matrix: Array, count: int, enough: float | None) -> tuple[Array, Array]:
    """Only the vectors that are wanted are found, and turned back."""
    size, lapack = len(matrix), linalg.lapack
    packed, diagonal, beside, tau, _ = lapack.dsytrd(
        matrix.T, lower=True, lwork=64 * size, overwrite_a=True
    )
    if enough is not None:
        values = linalg.eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")[::-1]
        # The two solvers round differently, so the caller counts again, with one to spare.
        count = min(count_to_pass(values, enough * (1 + 1e-9)) + 1, count)
    values, vectors = _tridiagonal_pairs(diagonal, beside, count)
    vectors = vectors.copy(order="F")
    # The reflectors start one row down: the same memory, read from its second element.
    reflectors = packed.ravel(order="F")[1 : 1 + size * (size - 1)].reshape(size - 1, size).T
    padded = np.zeros((size, count), order="F")
    padded[:-1] = vectors[1:]
    reflectors[-1] = 0
    vectors[1:] = lapack.dormqr("L", "N", reflectors, tau, padded, 64 * size, True)[0][:-1]
    return values, vectors
