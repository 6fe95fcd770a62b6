"""The axes of a small matrix, and how many of them to keep."""

import numpy as np

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.spectrum import NOISE_FLOOR
from karhunen._sources.arrays import Array, DType, epsilon


def signs_of(axes: Array, dtype: DType) -> Array:
    """Return the factor that makes each row's largest entry positive."""
    return leading_phases(axes, np.sqrt(epsilon(dtype)))


def singular_triples(matrix: Array, size: float) -> tuple[Array, Array, Array]:
    """Return U, s and Vᵀ, without what is only the rounding of products of this size."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    rank = np.count_nonzero(values > 4 * NOISE_FLOOR * np.finfo(float).eps * size)
    return left[:, :rank], values[:rank], right[:rank]
