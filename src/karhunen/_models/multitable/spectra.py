"""The axes of a small matrix, and how many of them to keep."""

from typing import Any

import numpy as np

from karhunen._linalg.basics.signs import leading_phases
from karhunen._linalg.basics.spectrum import NOISE_FLOOR
from karhunen._models.recoding.axes import axis_count, is_share
from karhunen._sources.arrays import Array, DType, epsilon


def signs_of(axes: Array, dtype: DType) -> Array:
    """Return the factor that makes each row's largest entry positive."""
    return leading_phases(axes, np.sqrt(epsilon(dtype)))


def singular_triples(matrix: Array, size: float) -> tuple[Array, Array, Array]:
    """Return U, s and Vᵀ, without what is only the rounding of products of this size."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    rank = np.count_nonzero(values > 4 * NOISE_FLOOR * np.finfo(float).eps * size)
    return left[:, :rank], values[:rank], right[:rank]


def kept_count(n_components: Any, eigenvalues: Array) -> int:
    """Return how many of these axes are asked for."""
    if not is_share(n_components):
        return axis_count(n_components, len(eigenvalues))
    shares = np.cumsum(eigenvalues) / eigenvalues.sum()
    return min(int(np.searchsorted(shares, n_components, "right")) + 1, len(eigenvalues))
