"""Eigenvectors of the n x n matrix of the rows' inner products, for wide data."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.eigen import eigenpairs
from karhunen._linalg.basics.orthogonal import orthonormal
from karhunen._linalg.basics.products import CrossProducts, product_rows
from karhunen._linalg.basics.spectrum import Request, Spectrum, product_error
from karhunen._linalg.basics.tiles import runs, tile_rows
from karhunen._linalg.kernels import scatter as kernel
from karhunen._linalg.kernels.choice import kernel_or_twin
from karhunen._linalg.solvers.operator import Operator
from karhunen._sources.arrays import Array, double, epsilon
from karhunen._sources.threads import in_parallel, split


def gram(operator: Operator, request: Request) -> Spectrum:
    """Find the scores from ZZᴴ in one pass, and the axes from the scores in a second."""
    block, dtype = operator.source.collect(), operator.precision
    if sparse.issparse(block.values):
        block = replace(block, values=block.values.tocsc())
    device, (n, p), wide = block.device, block.values.shape, double(dtype)
    step = tile_rows(n, dtype, product_rows(n)) if device.is_host else max(1, 2**24 // n)
    scratch = n * (2 * n + step) * wide.itemsize
    parts = split(p, n * p * dtype.itemsize, scratch) if device.is_host else [slice(0, p)]

    def bands(part: slice, width: int = step) -> Iterator[slice]:
        for run in runs(part.stop - part.start, width):
            yield slice(part.start + run.start, part.start + run.stop)

    def by_kernel(part: slice) -> Array:
        centre = operator.moments.centre.rounded(dtype)
        origin, offset, gain = centre.origin[part], centre.offset[part], operator.gain[part]
        return kernel.inner_products(block.values[:, part], origin, offset, gain, dtype)

    def by_library(part: slice) -> Array:
        products = CrossProducts(n, dtype, device)
        for columns in bands(part):
            products.add(device.conj(operator.dense_columns(block, columns)).T)
        return products.total()

    def inner_products(part: slice) -> Array:
        is_plain = operator.source.storage == "memory" and block.weights is None
        is_compiled = is_plain and n <= kernel.MAX_SIDE and operator.is_compiled
        return kernel_or_twin(is_compiled, partial(by_kernel, part), partial(by_library, part))

    matrix, *others = in_parallel(inner_products, parts)
    while others:
        matrix += others.pop()
    found = eigenpairs(matrix, request.count, device, request.enough)
    found = found.first(request.kept(found.values))
    scores, axes = device.put(found.vectors, dtype), np.empty((len(found.values), p), wide)

    def regress(part: slice) -> None:
        if operator.can_centre_afterwards(block):
            for columns in bands(part, 16 * step):
                axes[:, columns] = operator.combine_rows(block, scores, columns)
            return
        for columns in bands(part):
            axes[:, columns] = device.get(scores @ operator.dense_columns(block, columns))

    in_parallel(regress, parts)
    errors = found.errors + product_error(epsilon(dtype), found.values[0], operator.total)
    return Spectrum(found.values, orthonormal(axes)[0], errors, passes=2)
