"""A block in pieces that fit the cache, shifted and in the precision of the arithmetic."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.operands import Standardised
from karhunen._sources.arrays import Array, Centre, DType, Matrix, real_type
from karhunen._sources.memory import RESIDENT_BYTES, Pages, pages_of
from karhunen._sources.source import Block
from karhunen._sources.sparse import balanced_slices, row_view, with_entries
from karhunen._sources.threads import runs, stop_if_abandoned

_TILE_BYTES = 2**20
_SPARSE_TILE_ENTRIES = 2**19
MAX_TILE_ROWS = 8192
"""No more rows than this are summed in single precision."""
LONGEST_RUN = 1024
"""Nor more terms than this one by one: equal terms round the same way, so their errors add up."""


def tile_rows(n_columns: int, dtype: DType, at_least: int = 1) -> int:
    """Return how many rows make a tile that fits the cache."""
    return min(max(_TILE_BYTES // (n_columns * dtype.itemsize), at_least), MAX_TILE_ROWS)


def tiles(
    block: Block,
    origin: Array | None,
    dtype: DType,
    rows: int,
    keep_sparse: bool = False,
    sparse_rows: int | None = None,
) -> Iterator[tuple[slice, Matrix]]:
    """Yield `values - origin` by runs of rows. A shifted tile is scratch, reused for the next.

    Tiles that stay sparse are cut by their entries, unless `sparse_rows` is given.
    """
    if not block.device.is_host:
        return _device_tiles(block, origin, dtype)
    if keep_sparse and sparse.issparse(block.values):
        return _sparse_tiles(block.values, origin, dtype, sparse_rows)
    pieces = _host_tiles(block.values, origin, dtype, rows)
    return _releasing(pieces, pages) if (pages := pages_of(block.values)) else pieces


def _releasing(
    pieces: Iterator[tuple[slice, Array]], pages: Pages
) -> Iterator[tuple[slice, Array]]:
    """Pass on the tiles of a mapped file, and let go of its pages along the way."""
    resident = 0
    for rows, tile in pieces:
        yield rows, tile
        if (resident := resident + tile.nbytes) > RESIDENT_BYTES:
            pages.release()
            resident = 0
    pages.release()


def is_in_place(values: Matrix, dtype: DType) -> bool:
    """Whether BLAS can read this as it lies: by rows or by columns, with gaps only between them."""
    if not (isinstance(values, np.ndarray) and values.dtype == dtype and values.flags.aligned):
        return False
    (down, across), size = values.strides, values.itemsize
    is_by_column = down == size and len(values) * size <= across < 2**31 and not across % size
    return values.flags.c_contiguous or is_by_column


def _host_tiles(
    values: Matrix, origin: Array | None, dtype: DType, rows: int
) -> Iterator[tuple[slice, Array]]:
    n_rows, n_columns = values.shape
    is_sparse = sparse.issparse(values)
    if origin is None and is_in_place(values, dtype):
        yield from ((run, values[run]) for run in runs(n_rows, rows))
        return
    by_column = not is_sparse and abs(values.strides[0]) < abs(values.strides[1])
    buffer = np.empty(min(rows, n_rows) * n_columns, dtype)
    shift = np.zeros((1, n_columns), dtype) if origin is None else origin.astype(dtype)[None]
    if n_columns < 256 and n_rows > 2 * rows and not by_column:
        shift = shift.repeat(rows, axis=0)  # One long loop, where broadcasting makes one a row.
    is_long_integer = values.dtype.kind in "iu" and np.abs(shift).max() > 2**52
    for run in runs(n_rows, rows):
        part = row_view(values, run).toarray() if is_sparse else values[run]
        tile = buffer[: part.size].reshape(part.shape, order="F" if by_column else "C")
        if is_long_integer:
            # A double has no room for the low bits until the origin is taken off.
            low = part & 2047
            np.subtract(part - low, shift[: len(part)], out=tile)
            tile += low
        elif origin is None:
            np.copyto(tile, part)
        elif part.itemsize < dtype.itemsize:
            # Two plain loops beat one that converts through a buffer.
            np.copyto(tile, part)
            tile -= shift[: len(part)]
        else:
            np.subtract(part, shift[: len(part)], out=tile)
        yield run, tile


def _sparse_tiles(
    values: Matrix, origin: Array | None, dtype: DType, rows: int | None
) -> Iterator[tuple[slice, Matrix]]:
    """Yield shifted tiles that stay sparse. Only the columns whose origin is not zero fill in."""
    shift = None
    if origin is not None and origin.any():
        shift = sparse.csr_array(origin[None].astype(dtype))
    is_view = shift is None and values.dtype == dtype
    entries = max(_SPARSE_TILE_ENTRIES, 64 * values.shape[1])
    count = 1 + values.nnz // (entries * (16 if is_view else 1))
    for run in runs(values.shape[0], rows) if rows else balanced_slices(values, count):
        stop_if_abandoned()
        tile = row_view(values, run)
        tile = with_entries(tile, tile.data.astype(dtype, copy=False))
        if shift is not None:
            tile = tile - sparse.csr_array(np.ones((tile.shape[0], 1), dtype)) @ shift
        yield run, tile


def has_long_rows(matrix: Matrix) -> bool:
    """Whether the sum along some row of a sparse matrix would drift in single precision."""
    return bool(matrix.shape[1] > LONGEST_RUN < np.diff(matrix.indptr).max(initial=0))


def _device_tiles(
    block: Block, origin: Array | None, dtype: DType
) -> Iterator[tuple[slice, Matrix]]:
    device, (n_rows, n_columns) = block.device, block.values.shape
    shift = None if origin is None else device.put(origin, dtype)
    row_bytes = n_columns * dtype.itemsize
    for run in runs(n_rows, max(1, device.tile_bytes(n_rows * row_bytes) // row_bytes)):
        tile = device.cast(block.values[run, :], dtype)
        yield run, tile if shift is None else tile - shift


def root_weights(block: Block, rows: slice, dtype: DType) -> Matrix | None:
    """Return the roots of some rows' weights, as a column on the block's device."""
    if block.weights is None:
        return None
    return block.device.put(np.sqrt(block.weights[rows])[:, None], real_type(dtype))


def rescale_tile(tile: Matrix, by_row: Matrix | None, by_column: Matrix | None) -> Matrix:
    """Multiply a shifted tile's rows and columns: in place, unless it is sparse."""
    if sparse.issparse(tile):
        data = tile.data
        if by_column is not None:
            data = data * by_column.take(tile.indices)
        if by_row is not None:
            data = data * np.repeat(by_row[:, 0], np.diff(tile.indptr))
        return with_entries(tile, data)
    if by_column is not None:
        tile *= by_column
    if by_row is not None:
        tile *= by_row
    return tile


def dense_columns(z: Standardised, columns: slice) -> Matrix:
    """Return some columns of a standardised matrix, formed as an array."""
    block, device, dtype = z.block, z.block.device, z.precision
    values = block.values[:, columns]
    part = replace(block, values=values.toarray() if sparse.issparse(values) else values)
    centre = Centre(z.mean.origin[columns], z.mean.offset[columns]).rounded(dtype)
    pieces = [tile for _, tile in tiles(part, centre.origin, dtype, values.shape[0])]
    tile = pieces[0] if len(pieces) == 1 else device.xp.concat(pieces)
    tile -= device.put(centre.offset, dtype)
    gain = device.put(z.gain[columns], real_type(dtype))
    return rescale_tile(tile, root_weights(block, slice(None), dtype), gain)
