"""The moments of a modest array in a few calls, unless there is anything unusual about it."""

import math
from functools import partial

import numpy as np

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.kernels.choice import kernel_or_twin, reads
from karhunen._linalg.kernels.scatter import sums_and_products
from karhunen._linalg.kernels.shifted import Shifted, Side
from karhunen._linalg.summaries.constancy import reach
from karhunen._linalg.summaries.moments import SAFE_RANGE, Moments
from karhunen._sources.arrays import Array, epsilon
from karhunen._sources.blas import ONE_THREAD_CELLS

_TINY_CELLS = 2**14
_SMALL_MEAN = 64
"""A mean whose square is within so many variances is not worth a copy that shifts it."""
_EPSILON = epsilon(np.dtype(np.float64))

_Found = tuple[Centre, Array, Array]
"""The centre, the scatter matrix, and what cancelled on its diagonal."""


def quick_moments(values: Array) -> Moments | None:
    """Return None if a column is extreme, not finite, far from its origin, or perhaps constant."""
    n, p = values.shape
    if values.itemsize >= 8 and values.dtype != np.float64:  # It may have more bits than a double.
        return None
    with np.errstate(all="ignore"):
        found = _of_tiny(values) if n * p <= _TINY_CELLS else _of_modest(values)
        if found is None:
            return None
        centre, scatter, excess = found
        listed = (squares := scatter.diagonal()).tolist()
        if not (sum(listed) < SAFE_RANGE[1] and min(listed) > SAFE_RANGE[0]):
            return None
        level = max(map(abs, centre.origin.tolist()))
        if math.sqrt(min(listed) / n) <= 2 * reach(values.dtype) * level:
            return None
    rounding = _EPSILON * (squares + excess)
    return Moments(n, n, float(n), centre, np.ones(p), scatter, _EPSILON, excess, rounding)


def _of_tiny(values: Array) -> _Found:
    centred = np.array(values.T, float, order="C")  # NumPy's loops are quick only along long rows.
    origin = centred[:, 0].copy()
    centred -= origin[:, None]
    offset = np.add.reduce(centred, 1) / len(values)
    centred -= offset[:, None]
    return Centre(origin, offset), centred.dot(centred.T), np.zeros(len(origin))


def _of_modest(values: Array) -> _Found | None:
    some = values[:: 1 + len(values) // 16]
    origin = np.add.reduce(some, 0, float) / len(some)
    origin = origin if values.dtype.kind == "f" else np.rint(origin)
    ways = partial(_by_kernel, values, origin), partial(_by_library, values, origin, some)
    return kernel_or_twin(reads(values), *ways)


def _by_kernel(values: Array, origin: Array) -> _Found | None:
    sums, products, *_ = sums_and_products(Shifted(values, columns=Side(origin)))
    return _centred(origin, sums, products, len(values))


def _by_library(values: Array, origin: Array, some: Array) -> _Found | None:
    if values.size > ONE_THREAD_CELLS:
        return None
    gaps = some - origin
    if (len(some) * origin**2 <= _SMALL_MEAN * np.einsum("ij,ij->j", gaps, gaps)).all():
        cells, origin = values.astype(float, copy=not values.flags.forc), 0 * origin
    else:
        cells = values - origin
    return _centred(origin, np.ones(len(cells)) @ cells, cells.T @ cells, len(cells))


def _centred(origin: Array, sums: Array, products: Array, n_rows: int) -> _Found | None:
    offset = sums / n_rows
    products -= sums[:, None] * offset
    is_near = ((excess := sums * offset) <= 4 * _SMALL_MEAN * products.diagonal()).all()
    return (Centre(origin, offset), products, excess) if is_near else None
