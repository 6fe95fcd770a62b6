"""Eigenvectors of the n x n matrix of the rows' inner products, for wide data."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from karhunen._linalg.eigen import eigenpairs
from karhunen._linalg.kernels import scatter as kernel
from karhunen._linalg.operator import Operator
from karhunen._linalg.orthogonal import orthonormal
from karhunen._linalg.products import CrossProducts, product_rows
from karhunen._linalg.spectrum import Request, Spectrum, product_error
from karhunen._linalg.tiles import tile_rows
from karhunen._sources.arrays import Array, Matrix, double, epsilon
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

    def bands(part: slice) -> Iterator[tuple[slice, Matrix]]:
        for start in range(part.start, part.stop, step):
            columns = slice(start, min(start + step, part.stop))
            yield columns, operator.dense_columns(block, columns)

    is_plain = operator.source.storage == "memory" and block.weights is None

    def inner_products(part: slice) -> Array:
        if is_plain and n <= kernel.MAX_SIDE and operator.is_compiled:
            centre = operator.moments.centre.rounded(dtype)
            origin, offset, gain = centre.origin[part], centre.offset[part], operator.gain[part]
            return kernel.inner_products(block.values[:, part], origin, offset, gain, dtype)
        products = CrossProducts(n, dtype, device)
        for _, band in bands(part):
            products.add(device.conj(band).T)
        return products.total()

    matrix, *others = in_parallel(inner_products, parts)
    while others:
        matrix += others.pop()
    found = eigenpairs(matrix, request.count, device)
    found = found.first(request.kept(found.values))
    scores, axes = device.put(found.vectors, dtype), np.empty((len(found.values), p), wide)

    def regress(part: slice) -> None:
        if operator.can_centre_afterwards(block):
            axes[:, part] = operator.combine_rows(block, scores, part)
            return
        for columns, band in bands(part):
            axes[:, columns] = device.get(scores @ band)

    in_parallel(regress, parts)
    errors = found.errors + product_error(epsilon(dtype), found.values[0], operator.total)
    return Spectrum(found.values, orthonormal(axes)[0], errors, passes=2)
