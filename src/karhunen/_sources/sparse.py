"""A SciPy sparse matrix, kept sparse."""

from copy import copy
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._sources.arrays import Array, DType, Matrix
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block, DenseSource
from karhunen._sources.threads import in_parallel, split

_BAND_ENTRIES = 2**17


def canonical(matrix: Any) -> Matrix:
    """Return a CSR array without duplicate entries, copying only if the input is not one."""
    if type(matrix) is sparse.csr_array and matrix.has_canonical_format:
        return matrix
    if matrix.format != "csr":
        size = 2 * matrix.nnz * (matrix.dtype.itemsize + 4)
        reserve(size, "Converting the matrix to CSR", "Pass it in CSR form, or in batches.")
    result = sparse.csr_array(matrix)
    if not (matrix if matrix.format == "csr" else result).has_canonical_format:
        result = result.copy()
        result.sum_duplicates()
    return result


@lru_cache(16)
def _empty(kind: Any, shape: tuple[int, int], dtype: DType) -> Matrix:
    """Return a pattern to copy, which is many times quicker than the constructor's checks."""
    empty = kind(shape, dtype=dtype)
    empty.indptr = None
    return empty


def _view(kind: Any, shape: tuple[int, int], data: Array, indices: Array, starts: Array) -> Matrix:
    # SciPy's constructor copies arrays that are views of less than half of their base.
    view = copy(_empty(kind, shape, data.dtype))
    view.data, view.indices, view.indptr = data, indices, starts
    return view


def row_view(matrix: Matrix, rows: slice) -> Matrix:
    if (rows.start, rows.stop) == (0, matrix.shape[0]):
        return matrix
    starts = matrix.indptr[rows.start : rows.stop + 1]
    stored = slice(starts[0], starts[-1])
    shape = (len(starts) - 1, matrix.shape[1])
    data, indices = matrix.data[stored], matrix.indices[stored]
    return _view(sparse.csr_array, shape, data, indices, starts - starts[0])


def transposed_view(matrix: Matrix) -> Matrix:
    return _view(sparse.csc_array, matrix.shape[::-1], matrix.data, matrix.indices, matrix.indptr)


def transposed(matrix: Matrix) -> Matrix:
    """Return the transpose as CSR. Done all at once, every entry of a wide one misses the cache."""
    (n, p), n_bands = matrix.shape, 1 + matrix.nnz // _BAND_ENTRIES
    if n_bands == 1 or n * n_bands > matrix.nnz // 8:
        return transposed_view(matrix).tocsr()
    matrix, edges = canonical(matrix), np.arange(n_bands + 1) * p // n_bands
    cuts = [a + matrix.indices[a:b].searchsorted(edges[:-1]) for a, b in pairwise(matrix.indptr)]
    # The same entries, with each row cut into one for each band.
    starts = np.append(cuts, matrix.nnz).astype(matrix.indptr.dtype)
    pieces = _view(sparse.csr_array, (n * n_bands, p), matrix.data, matrix.indices, starts)

    def turned(band: int) -> Matrix:
        part, (left, right) = pieces[np.arange(band, n * n_bands, n_bands)], edges[band : band + 2]
        indices = part.indices - part.indices.dtype.type(left)
        return _view(
            sparse.csc_array, (int(right - left), n), part.data, indices, part.indptr
        ).tocsr()

    shares = split(n_bands, matrix.data.nbytes)
    bands = in_parallel(
        lambda share: list(map(turned, range(n_bands)[share])), shares, uses_blas=False
    )
    return sparse.vstack([each for share in bands for each in share], format="csr")


def with_entries(matrix: Matrix, data: Array) -> Matrix:
    """Return a matrix of the same pattern with other entries."""
    if data is matrix.data:
        return matrix
    changed = copy(matrix)
    changed.data = data
    return changed


def balanced_slices(matrix: Matrix, count: int) -> list[slice]:
    """Cut the rows into at most `count` runs that hold about as many entries each."""
    if count == 1:
        return [slice(0, matrix.shape[0])]
    inner = np.searchsorted(matrix.indptr, np.linspace(0, matrix.nnz, count + 1)[1:-1])
    edges = np.unique([0, *inner, matrix.shape[0]])
    runs = [slice(int(a), int(b)) for a, b in pairwise(edges)]
    return runs or [slice(0, 0)]


class SparseSource(DenseSource):
    """A CSR block, split over threads by stored entries."""

    def __init__(self, block: Block) -> None:
        super().__init__(block)
        self.storage = "sparse"

    def count_stored(self, n_rows: int) -> int:
        return int(self.block.values.nnz)

    def _slices(self, scratch: int) -> list[slice]:
        return balanced_slices(self.block.values, len(super()._slices(scratch)))

    def _values(self, rows: slice) -> Matrix:
        return row_view(self.block.values, rows)


def in_memory(block: Block) -> DenseSource:
    """Return the source for one block, dense or sparse."""
    return SparseSource(block) if sparse.issparse(block.values) else DenseSource(block)
