"""Axes as orthonormal rows: keeping them so, completing them, and fixing their signs."""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs

from karhunen._sources.arrays import Array, DType, double, epsilon, real_type
from karhunen._sources.source import Block
from karhunen._sources.threads import in_parallel, is_blas_held, split

_MILD_CANCELLATION = 50
DOUBLE_TIE, SINGLE_TIE = 1e-5, 1e-4
"""Entries this close in size count as equal, so that rounding cannot decide a sign."""
_LONG_ROW = 1024


def random_vectors(rng: np.random.Generator, count: int, length: int, dtype: DType) -> Array:
    """Return Gaussian rows. Real ones serve as a start for complex problems too."""
    return rng.standard_normal((count, length), real_type(dtype)).astype(dtype, copy=False)


def project_off(vectors: Array, basis: Array) -> Array:
    """Return what is left of the vectors outside the span of an orthonormal basis."""
    return vectors - (vectors @ basis.conj().T) @ basis if len(basis) else vectors


def along_mean(block: Block) -> Array:
    """Return the unit vector to which every centred column is orthogonal."""
    if (roots := block.roots) is None:
        return np.full(n := block.values.shape[0], n**-0.5)
    return np.asarray(roots / np.linalg.norm(roots))


def remove_overlaps(vectors: Array, basis: Array) -> Array:
    """Project vectors off an orthonormal basis in place, and return what they had along it."""
    if not is_blas_held() or len(parts := split(basis.shape[1], basis.nbytes)) == 1:
        along: Array = vectors @ basis.conj().T
        vectors -= along @ basis
        return along
    products = in_parallel(lambda part: vectors[:, part] @ basis[:, part].conj().T, parts)
    overlaps: Array = reduce(np.add, products)

    def remove(part: slice) -> None:
        vectors[:, part] -= overlaps @ basis[:, part]

    in_parallel(remove, parts)
    return overlaps


@cache
def _cholesky(dtype: DType) -> Any:
    """Return LAPACK's Cholesky factorisation and inverse, without NumPy's slow checks."""
    return get_lapack_funcs(("potrf", "trtri"), dtype=dtype)


def _bound_on_norm(matrix: Array) -> float:
    """Return a cheap upper bound on the spectral norm."""
    sizes = np.abs(matrix)
    by_sums = float(sizes.sum(axis=0).max()) * float(sizes.sum(axis=1).max())
    return math.sqrt(min(by_sums, float(np.vdot(sizes, sizes))))


def orthonormalise(
    vectors: Array, product: Callable[[Array, Array], Array] = np.matmul
) -> tuple[Array, Array]:
    """Orthonormalise rows in order. Also return how much of each was new."""
    gram = product(vectors, vectors.conj().T)
    lengths = np.sqrt(gram.diagonal().real)
    if lengths.min() > 1e-15:
        # Cholesky is several times faster than QR, and as good on rows far from dependent.
        factorise, invert = _cholesky(gram.dtype)
        lower, failed = factorise(gram / (lengths * lengths[:, None]), lower=True)
        if not failed:
            inverse, _ = invert(lower, lower=True)
            if _bound_on_norm(inverse) ** -2 > epsilon(vectors.dtype) ** 0.3:
                return product(inverse / lengths, vectors), lower.diagonal().real * lengths
    q, r = np.linalg.qr(vectors.T)
    # Each row keeps its direction, as scores that were found beside it rely on that.
    phases = np.where(r.diagonal() == 0, 1, np.sign(r.diagonal()))
    return np.ascontiguousarray((q * phases).T), np.abs(r.diagonal())


def extend_basis(
    vectors: Array, basis: Array, rng: np.random.Generator, length: float = np.inf
) -> Array:
    """Return orthonormal rows that extend a basis, from vectors already projected off it once.

    Twice is enough (Giraud, Langou and Rozložník 2005), unless a row lay inside the basis. Once
    is, if little has cancelled since the vectors had the norm `length`.
    """
    vectors, fresh = orthonormalise(vectors)
    if fresh.min() * _MILD_CANCELLATION > length:
        return orthonormalise(vectors)[0]
    while True:
        vectors, fresh = orthonormalise(project_off(vectors, basis))
        if fresh.min() > 0.7:
            return vectors
        spent = fresh < 1e-3
        vectors[spent] = random_vectors(rng, int(spent.sum()), vectors.shape[1], vectors.dtype)


def random_extension(basis: Array, count: int, rng: np.random.Generator) -> Array:
    """Return random orthonormal rows that are orthogonal to a basis."""
    vectors = random_vectors(rng, count, basis.shape[1], basis.dtype)
    length = float(np.linalg.norm(vectors, axis=1).max(initial=0))
    return extend_basis(project_off(vectors, basis), basis, rng, length * _MILD_CANCELLATION / 2)


# This is the one place that fixes what an eigenproblem leaves free.


def tie_for(dtype: DType) -> float:
    """Return how close in size two entries of an axis must be to count as equal."""
    return DOUBLE_TIE if dtype == double(dtype) else SINGLE_TIE


def leading_phases(axes: Array, tie: float) -> Array:
    """Return the sign (or phase) of each row's largest entry; of the first, among near ties."""
    if axes.dtype.kind == "c" or axes.shape[1] < _LONG_ROW:
        return _of_first_largest(axes, tie)
    # The extremes alone decide, unless they nearly cancel. That takes no copy of the axes.
    highest, lowest = axes.max(axis=1), axes.min(axis=1)
    signs, is_close = np.sign(highest + lowest), abs(highest + lowest) <= tie * (highest - lowest)
    if is_close.any():
        signs[is_close] = _of_first_largest(axes[is_close], tie)
    return np.asarray(signs)


def _of_first_largest(axes: Array, tie: float) -> Array:
    """Return the sign, or phase, of the first of the largest entries in each row."""
    sizes = np.abs(axes)
    leading = (sizes >= sizes.max(axis=1, keepdims=True) * (1 - tie)).argmax(axis=1)
    entries = axes[np.arange(len(axes)), leading]
    return np.asarray(
        np.exp(1j * np.angle(entries)) if axes.dtype.kind == "c" else np.sign(entries)
    )


def canonical_axes(
    axes: Array, count: int, varies: Array, tie: float, companions: Array | None = None
) -> Array:
    """Return `count` axes with fixed signs: these, and after them axes that have no variance.

    The added ones depend only on the span of the others. Constant columns come last, one each.
    The array that is given may be changed, and may be the one returned. The first rows of any
    `companions` change their signs with the axes.
    """
    n_found = len(axes)
    (constant,) = (~varies).nonzero()
    others = varies if len(constant) else slice(None)
    if len(constant):
        # A solver cannot tell an axis with next to no variance from that of a constant column.
        if np.abs(axes[:, constant]).max(initial=0) > 1e-9:
            axes[:, others] = orthonormalise(axes[:, others])[0]
        axes[:, constant] = 0
    phases = leading_phases(axes, tie).conj()[:, None]
    if companions is not None:
        companions[:n_found] *= phases
    if n_found == count:
        is_whole = axes.flags.c_contiguous and (
            axes.base is None or axes.base.nbytes == axes.nbytes
        )
        if not (is_whole and len(varies) >= _LONG_ROW):
            return np.asarray(np.multiply(axes, phases, order="C"))
        for row in np.flatnonzero(phases != 1):
            axes[row] *= phases[row, 0]
        return axes
    result = np.zeros((count, len(varies)), axes.dtype)
    np.multiply(axes, phases, out=result[:n_found])
    mixed = min(count, len(varies) - len(constant))
    if mixed > n_found:
        added = random_extension(axes[:, others], mixed - n_found, np.random.default_rng(0))
        result[n_found:mixed, others] = added * leading_phases(added, tie).conj()[:, None]
    result[np.arange(mixed, count), constant[: count - mixed]] = 1
    return result
