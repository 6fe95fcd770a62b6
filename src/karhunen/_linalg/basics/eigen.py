"""The leading eigenpairs of a dense Hermitian matrix, and no others."""

import numpy as np
from scipy import linalg

from karhunen._linalg.basics.ceiling import start_generator
from karhunen._linalg.basics.krylov import Problem, block_lanczos
from karhunen._linalg.basics.spectrum import Spectrum
from karhunen._sources.arrays import Array
from karhunen._sources.blas import blas_for
from karhunen._sources.device import HOST, Device

_SMALL = 128
_KRYLOV_SIZE = 1000
_KRYLOV_RESIDUAL = 1e-13


def eigenpairs(matrix: Array, count: int, device: Device = HOST) -> Spectrum:
    """Return eigenpairs of a positive semi-definite matrix, which may be overwritten."""
    with blas_for(matrix.size):
        return _eigenpairs(matrix, count, device)


def _eigenpairs(matrix: Array, count: int, device: Device) -> Spectrum:
    size = len(matrix)
    if not device.is_host and size > _SMALL:
        values, vectors = device.xp.linalg.eigh(device.put(matrix))
        values, vectors = device.get(values), device.get(vectors[:, size - count :])
    elif size <= _SMALL or 2 * count > size:
        values, vectors = np.linalg.eigh(matrix)
    elif size >= _KRYLOV_SIZE and 40 * count <= size and (found := _by_krylov(matrix, count)):
        return found
    elif matrix.dtype.kind == "c":
        values, vectors = linalg.eigh(matrix, subset_by_index=(size - count, size - 1))
    else:
        values, vectors = _by_tridiagonal(matrix, count)
    values, vectors = values[::-1][:count], vectors[:, ::-1][:, :count]
    return Spectrum(np.maximum(values, 0), vectors.conj().T, np.zeros(count))


def _by_krylov(matrix: Array, count: int) -> Spectrum | None:
    """Try Lanczos, to the accuracy of a direct method and for at most the time of one."""
    problem = Problem(
        apply=lambda vectors: vectors @ matrix,
        locked=matrix[:0],
        count=count,
        targets=lambda values: np.full(len(values), _KRYLOV_RESIDUAL * values[0]),
        max_passes=len(matrix) // 40,
        rng=start_generator(0),
        may_give_way=True,
    )
    found = block_lanczos(problem, width=16, depth=12)
    return found if np.all(found.errors <= problem.targets(found.values)) else None


def _by_tridiagonal(matrix: Array, count: int) -> tuple[Array, Array]:
    """Use MRRR for a subset. LAPACK's own driver turns to bisection there, at twice the cost."""
    size, lapack = len(matrix), linalg.lapack
    packed, diagonal, beside, tau, _ = lapack.dsytrd(
        matrix.T, lower=True, lwork=64 * size, overwrite_a=True
    )
    wanted = (size - count, size - 1)
    try:
        values, vectors = linalg.eigh_tridiagonal(
            diagonal, beside, select="i", select_range=wanted, lapack_driver="stemr"
        )
    except linalg.LinAlgError:  # MRRR gives up on some tight clusters.
        values, vectors = linalg.eigh_tridiagonal(diagonal, beside, select="i", select_range=wanted)
    vectors = vectors.copy(order="F")
    # The reflectors start one row down: the same memory, read from its second element.
    reflectors = packed.ravel(order="F")[1 : 1 + size * (size - 1)].reshape(size - 1, size).T
    padded = np.zeros((size, count), order="F")
    padded[:-1] = vectors[1:]
    reflectors[-1] = 0
    vectors[1:] = lapack.dormqr("L", "N", reflectors, tau, padded, 64 * size, True)[0][:-1]
    return values, vectors
