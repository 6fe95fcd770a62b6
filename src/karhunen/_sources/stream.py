"""Rows that are read from storage a block at a time, afresh on each pass."""

import functools
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from karhunen._sources.arrays import Array, DType
from karhunen._sources.calls import Calls
from karhunen._sources.memory import fits, reserve
from karhunen._sources.source import Block, DenseSource, Source, Storage, T, checked_weights
from karhunen._sources.sparse import in_memory
from karhunen.errors import DataError

BLOCK_BYTES = 2**25
"""The size to aim for when reading: a few such blocks are in memory at once."""
_FEW_ROWS = 2000
"""Of a wide table, whose n x n matrix saves many passes and needs all the rows at once."""


def rows_per_block(n_columns: int, dtype: DType) -> int:
    return max(1, BLOCK_BYTES // (n_columns * dtype.itemsize))


def regroup_rows(
    parts: Iterable[Array], n_columns: int, dtype: DType, step: int = 0
) -> Iterator[Array]:
    """Yield the same rows in blocks of `step`: by default half the usual, for room to decode."""
    step = step or rows_per_block(2 * n_columns, dtype)
    block, filled = np.empty((step, n_columns), dtype), 0
    for part in parts:
        while len(part):
            count = min(step - filled, len(part))
            block[filled : filled + count], part = part[:count], part[count:]
            filled += count
            if filled == step:
                yield block
                block, filled = np.empty_like(block), 0
    if filled:
        yield block[:filled]


def read_ahead(blocks: Iterable[T]) -> Iterator[T]:
    """Read the next block on another thread while this one is worked on."""
    iterator = iter(blocks)
    with ThreadPoolExecutor(1) as reader:
        following = reader.submit(next, iterator, None)
        while (block := following.result()) is not None:
            following = reader.submit(next, iterator, None)
            yield block


def _nothing_to_check() -> None:
    pass


@dataclass
class StreamSource(Source):
    """`read()` starts a pass, and yields NumPy or CSR blocks of `n_columns` columns."""

    read: Callable[[], Iterable[Block]] = field(repr=False)
    n_columns: int = field()
    dtype: DType = field()
    n_rows: int | None = None
    columns: Sequence[Hashable] | None = field(default=None, repr=False)
    weights: Array | None = field(default=None, repr=False)
    storage: Storage = field(default="file", repr=False)
    locate: Callable[[str, int], int] | None = field(default=None, repr=False)
    about_rows: Any = field(default=None, repr=False)
    mapped: Callable[[], Block | None] | None = field(default=None, repr=False)
    """Returns the same rows as one block that stays in its file."""
    packed: Calls | None = field(default=None, repr=False)
    """The same cells as two-bit calls."""
    subset: Callable[[Sequence[int]], Any] | None = field(default=None, repr=False)
    """Returns the source of only these columns, where the others need not be read."""
    check_unchanged: Callable[[], None] = field(default=_nothing_to_check, repr=False)
    """Raises if the storage no longer holds what it did when it was opened."""

    def nearest(self) -> Source:
        """An array is read as often as is cheapest, which only the system's cache can bear."""
        self.check_unchanged()
        if self.mapped is None or (block := self.mapped()) is None:
            return self
        n_rows, n_columns = block.values.shape
        is_wide = n_rows <= min(n_columns, _FEW_ROWS)
        if is_wide or fits(2 * block.values.nbytes):
            return DenseSource(replace(block, weights=self.weights))
        return self

    @property
    def calls(self) -> Calls | None:
        return self.packed if self.weights is None else None

    def blocks(self) -> Generator[Block, None, None]:
        """Make one pass. There is always a block, so that an empty source can be summarised."""
        seen = 0
        self.check_unchanged()
        for block in read_ahead(self.read()):
            rows = slice(seen, seen + block.values.shape[0])
            seen = rows.stop
            if self.weights is None:
                yield block
            elif seen <= len(self.weights):
                yield replace(block, weights=self.weights[rows])
        self.check_unchanged()
        if self.weights is not None:
            checked_weights(self.weights, seen)
        if self.n_rows not in (None, seen):
            raise DataError(
                f"The data had {self.n_rows:,} rows and now has {seen:,}. "
                "Wait until nothing is writing to it, and open it again."
            )
        self.n_rows = seen
        if not seen:
            yield Block(np.empty((0, self.n_columns), self.dtype))

    def reduce(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], scratch: int = 0
    ) -> T:
        with closing(self.blocks()) as blocks:
            parts = (in_memory(block).reduce(summarise, merge, scratch) for block in blocks)
            return functools.reduce(merge, parts)

    def map_rows(self, function: Callable[[Block, Any], None], width: int, dtype: DType) -> Array:
        remedy = "Write the scores to a file with `karhunen reduce`."
        if self.n_rows is None:
            parts, size = [], 0
            for block in self.blocks():
                parts.append(in_memory(block).map_rows(function, width, dtype))
                reserve(size := size + parts[-1].nbytes, "The result", remedy)
            return np.concatenate(parts)
        reserve(self.n_rows * width * dtype.itemsize, "The result", remedy)
        out, start = np.empty((self.n_rows, width), dtype), 0
        for block in self.blocks():
            rows = slice(start, start + block.values.shape[0])
            start = rows.stop
            if rows.stop <= len(out):  # Otherwise the pass ends by reporting the extra rows.
                in_memory(block).fill(function, out[rows])
        return out

    def weighted(self, weights: Any) -> Self:
        return replace(self, weights=checked_weights(weights, self.n_rows))

    def select(self, positions: Sequence[int]) -> Self:
        if self.subset is not None:
            return replace(self.subset(positions), weights=self.weights)  # type: ignore[no-any-return]

        def read() -> Iterator[Block]:
            for block in self.read():
                yield replace(block, values=block.values[:, list(positions)])

        names = None if self.columns is None else [self.columns[i] for i in positions]
        return replace(self, read=read, n_columns=len(positions), columns=names, mapped=None)

    def collect(self) -> Block:
        parts = [block.values for block in self.blocks()]
        is_sparse = sparse.issparse(parts[0])
        return Block(
            sparse.vstack(parts, "csr") if is_sparse else np.concatenate(parts), self.weights
        )


def sliced_source(array: Any, get: Callable[[Any], Array]) -> StreamSource:
    """Return the source for an array that is read by slicing, such as HDF5's or Zarr's."""
    n_rows, n_columns = array.shape
    dtype = get(array[: min(n_rows, 1), :]).dtype
    step = rows_per_block(n_columns, dtype)
    if chunks := getattr(array, "chunks", None):
        # Whole chunks are decompressed once, unless a band of them is too large to hold.
        step = max(step - step % chunks[0], min(chunks[0], 8 * step))

    def read() -> Iterator[Block]:
        for start in range(0, n_rows, step):
            yield Block(get(array[start : min(start + step, n_rows), :]), start=start)

    return StreamSource(read, n_columns, dtype, n_rows)
