"""Eigenvectors of the n x n matrix of the rows' inner products, for wide data."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from karhunen._linalg.basics.axes import along_mean, orthonormal, project_off
from karhunen._linalg.basics.spectrum import Request, Spectrum, product_error
from karhunen._linalg.kernels.choice import kernel_or_twin, reads
from karhunen._linalg.kernels.product import product_of
from karhunen._linalg.kernels.scatter import grain_error
from karhunen._linalg.solvers import wide_products
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.operator import Operator
from karhunen._linalg.summaries.moments import add_outer
from karhunen._sources.arrays import Array, double, epsilon, result_type
from karhunen._sources.source import Block, T

_UNSEEN_OVERLAP = 1e5
"""Epsilons. With a bound this small, axes overlap by about as much as a long sum is rounded."""


def gram(operator: Operator, request: Request) -> Spectrum:
    """Find the scores from ZZᴴ in one pass, and the axes from the scores in a second."""
    block = operator.source.collect()
    ways = wide_products.inner_by_kernel, wide_products.inner_by_library
    inner = _either(operator, block, *ways)
    matrix, squares = inner.matrix, inner.matrix.diagonal().real.copy()
    if inner.uncentred:
        _project_off(matrix, along_mean(block))
    found = eigenpairs(matrix, request.count, block.device, request.enough)
    found = found.first(request.kept(found.values))
    largest = found.values[0] + inner.uncentred
    errors = found.errors + product_error(inner.epsilon, largest, squares.sum())
    if inner.grain is not None:
        errors += grain_error(found.values, inner.grain, squares)
    return with_axes(replace(found, errors=errors, passes=1), operator, block)


def with_axes(found: Spectrum, operator: Operator, block: Block) -> Spectrum:
    """Turn the eigenvectors of ZZᴴ into those of ZᴴZ, in one pass."""
    scores, values, errors = found.vectors, found.values, found.errors
    if operator.moments.centre.value.any():
        scores = project_off(scores, along_mean(block)[None])
    multiples = scores / np.sqrt(np.maximum(values, errors))[:, None]
    ways = wide_products.combined_by_kernel, wide_products.combined_by_library
    axes = _either(operator, block, *(partial(way, multiples=multiples) for way in ways))
    axes = axes.astype(double(axes.dtype), copy=False)
    unseen = min(_UNSEEN_OVERLAP * epsilon(result_type(operator.source.dtype)), 1e-5)
    if np.any(errors > unseen * values):
        axes = orthonormal(axes, product_of)[0]
    return replace(found, vectors=axes, passes=found.passes + 1)


def _either(operator: Operator, block: Block, *ways: Callable[[Operator, Block], T]) -> T:
    is_suited = reads(block.values, operator.precision, operator.moments.centre.origin)
    return kernel_or_twin(is_suited, *(partial(way, operator, block) for way in ways))


def _project_off(matrix: Array, vector: Array) -> None:
    """Make it (I - vvᵀ) matrix (I - vvᵀ), which centres the columns that it came from."""
    image = matrix @ vector
    image -= vector * (image @ vector / 2)
    add_outer(matrix, -image, vector)
    add_outer(matrix, -vector, image.conj())
