"""Eigenvectors of the n x n matrix of the rows' inner products, for wide data."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from karhunen._linalg.basics.axes import along_mean, orthonormalise, project_off
from karhunen._linalg.basics.eigenproblem import Request, Spectrum, product_error
from karhunen._linalg.basics.operands import InnerProducts, Standardised
from karhunen._linalg.kernels import ops
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.operator import Operator
from karhunen._linalg.summaries.moments import add_outer
from karhunen._sources.arrays import Array, double, epsilon, result_type

_UNSEEN_OVERLAP = 1e5
"""Epsilons. With a bound this small, axes overlap by about as much as a long sum is rounded."""


def gram(operator: Operator, request: Request) -> Spectrum:
    """Find the scores from ZZᴴ in one pass, and the axes from the scores in a second."""
    z = operator.collect()
    inner, squares, uncentred = centred_inner_products(z, operator.total)
    spectrum = eigenpairs(
        inner.matrix, request.count, z.block.device, request.enough, request.overlap
    )
    spectrum = spectrum.first(request.kept(spectrum.values))
    largest = spectrum.values[0] + uncentred
    errors = spectrum.errors + product_error(inner.epsilon, largest, squares.sum())
    if inner.grain is not None:
        errors += ops.grain_error(spectrum.values, inner.grain, squares)
        spectrum = replace(spectrum, precision="int16")
    return scores_to_axes(replace(spectrum, errors=errors, passes=1), z)


def centred_inner_products(z: Standardised, total: float) -> tuple[InnerProducts, Array, float]:
    """Return ZZᴴ, whose trace is `total`; its diagonal as it was summed; and what cancelled."""
    inner, uncentred = ops.inner_products(z), 0.0
    squares = inner.matrix.diagonal().real.copy()
    if inner.uncentred is not None:
        scaled, weights = inner.uncentred * z.gain, z.block.weights
        uncentred = float(np.einsum("i,i", scaled.conj(), scaled).real)
        uncentred *= len(squares) if weights is None else weights.sum()
    if uncentred > inner.epsilon**2 * total:  # Less is within the products' rounding.
        _project_off(inner.matrix, along_mean(z.block))
    return inner, squares, uncentred


def scores_to_axes(spectrum: Spectrum, z: Standardised) -> Spectrum:
    """Turn the eigenvectors of ZZᴴ into those of ZᴴZ, in one pass."""
    scores, values, errors = spectrum.vectors, spectrum.values, spectrum.errors
    if z.mean.origin[0] or z.mean.value.any():
        scores = project_off(scores, along_mean(z.block)[None])
    axes = ops.combine_rows(z, scores / np.sqrt(np.maximum(values, errors))[:, None])
    dtype = result_type(z.block.device.dtype_of(z.block.values))
    unseen = min(_UNSEEN_OVERLAP * epsilon(dtype), 1e-5)
    if np.count_nonzero(errors > unseen * values):
        axes = _orthonormal(axes, unseen)
    axes = axes.astype(double(axes.dtype), copy=False)
    return replace(spectrum, vectors=axes, passes=spectrum.passes + 1, row_vectors=scores)


def _orthonormal(axes: Array, unseen: float) -> Array:
    """Return the axes, made orthonormal in their order if that would be seen."""
    if axes.dtype.kind == "c":
        return orthonormalise(axes)[0]
    overlaps = ops.plain_sums_and_products(axes.T, np.zeros(len(axes))).products
    if (worst := np.abs(overlaps - np.eye(len(axes))).max()) <= unseen / 100:
        return axes
    if not worst * len(axes) < 0.5:  # They may be nearly dependent.
        return orthonormalise(axes.astype(float, copy=False), ops.product)[0]
    inverse = linalg.lapack.dtrtri(np.linalg.cholesky(overlaps), lower=True)[0]
    return ops.product(inverse.astype(axes.dtype), axes)


def _project_off(matrix: Array, vector: Array) -> None:
    """Replace the matrix by (I - vvᵀ) matrix (I - vvᵀ), which centres the columns behind it."""
    image = matrix @ vector
    image -= vector * (image @ vector / 2)
    add_outer(matrix, -image, vector)
    add_outer(matrix, -vector, image.conj())
