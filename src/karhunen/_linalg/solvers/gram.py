"""Eigenvectors of the n x n matrix of the rows' inner products, for wide data."""

from functools import partial

import numpy as np

from karhunen._linalg.basics.orthogonal import orthonormal
from karhunen._linalg.basics.spectrum import Request, Spectrum, product_error
from karhunen._linalg.kernels.choice import kernel_or_twin, reads
from karhunen._linalg.kernels.scatter import grain_error
from karhunen._linalg.solvers import wide_products
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.operator import Operator
from karhunen._sources.arrays import Array, double, epsilon, result_type

_UNSEEN_OVERLAP = 1e5
"""Epsilons. With a bound this small, axes overlap by about as much as a long sum is rounded."""


def gram(operator: Operator, request: Request) -> Spectrum:
    """Find the scores from ZZᴴ in one pass, and the axes from the scores in a second."""
    block = operator.source.collect()
    is_compiled = reads(block.values, operator.precision, operator.moments.centre.origin)
    inner = kernel_or_twin(
        is_compiled,
        partial(wide_products.inner_by_kernel, operator, block),
        partial(wide_products.inner_by_library, operator, block),
    )
    matrix, roots = inner.matrix, np.ones(len(inner.matrix))
    roots = roots if block.weights is None else np.sqrt(block.weights)
    mean = roots / np.linalg.norm(roots) if inner.uncentred else None
    squares = matrix.diagonal().real.copy()
    if mean is not None:
        _project_off(matrix, mean)
    found = eigenpairs(matrix, request.count, block.device, request.enough)
    found = found.first(request.kept(found.values))
    values, scores = found.values, found.vectors
    errors = found.errors + product_error(inner.epsilon, values[0] + inner.uncentred, squares.sum())
    if inner.grain is not None:
        errors += grain_error(values, inner.grain, squares)
    if mean is not None:
        scores = scores - np.outer(scores @ mean, mean)
    multiples = scores / np.sqrt(np.maximum(values, errors))[:, None]
    axes = kernel_or_twin(
        is_compiled,
        partial(wide_products.combined_by_kernel, operator, block, multiples),
        partial(wide_products.combined_by_library, operator, block, multiples),
    )
    axes = axes.astype(double(axes.dtype), copy=False)
    unseen = min(_UNSEEN_OVERLAP * epsilon(result_type(operator.source.dtype)), 1e-5)
    if np.any(errors > unseen * values):
        axes = orthonormal(axes)[0]
    return Spectrum(values, axes, errors, passes=2)


def _project_off(matrix: Array, vector: Array) -> None:
    """Make it (I - vvᵀ) matrix (I - vvᵀ), which centres the columns that it came from."""
    image = matrix @ vector
    image -= vector * (image @ vector / 2)
    matrix -= np.column_stack([image, vector]) @ np.stack([vector, image.conj()])
