"""Dask collections, reduced where their chunks live.

With c chunks and w workers, the covariance route moves at most 8p²c bytes between workers, and 8p²
to the client. QR takes one more such pass. Lanczos with blocks of b vectors moves at most 8pb(c +
w) in each pass. Summaries merge eight at a time, and move only where those eight are on different
workers. If each worker holds consecutive chunks, about 8p²w log₈(c) bytes move.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, Self

import numpy as np
from scipy import sparse

from karhunen._sources.arrays import Array, DType
from karhunen._sources.extras import require
from karhunen._sources.masks import unmasked
from karhunen._sources.source import Block, Source, T, checked_weights
from karhunen._sources.sparse import canonical
from karhunen._sources.stream import StreamSource
from karhunen._sources.tasks import reduce_pieces, reduce_tasks
from karhunen._sources.threads import alone, is_blas_held
from karhunen.errors import DataError


def _block(values: Any, weights: Any, start: int | None, index: int) -> Block:
    values = canonical(values) if sparse.issparse(values) else unmasked(values)
    if weights is not None:
        weights = checked_weights(weights, values.shape[0], start or 0)
    return Block(values, weights, start or 0, f"partition {index}" if start is None else "")


def _apply(function: Callable[[Block], T], block: Block) -> T:
    # Dask's threads in this process take part in its hold. A cluster's workers keep their limits.
    return alone(function, block) if is_blas_held() else function(block)


@dataclass(frozen=True)
class _Filler:
    """Turns a function that fills in rows into one that returns them."""

    function: Callable[[Block, Any], None]
    width: int
    dtype: DType
    starts: Sequence[int | None]

    def __call__(self, values: Any, weights: Any = None, block_id: tuple[int, ...] = (0,)) -> Array:
        out = np.empty((values.shape[0], self.width), self.dtype)
        weights = None if weights is None else weights[:, 0]
        self.function(_block(values, weights, self.starts[block_id[0]], block_id[0]), out)
        return out


@dataclass
class ClusterSource(Source):
    """A Dask array whose chunks are whole rows. Only summaries leave the workers."""

    array: Any
    weights: Any = None

    def __post_init__(self) -> None:
        self.storage = "cluster"
        if np.isnan(self.array.shape[1]):
            self.array = self.array.copy().compute_chunk_sizes()
        if self.array.numblocks[1] > 1:
            # Joining whole bands of a matrix that is cut by columns could make one huge chunk.
            rows = {} if np.isnan(self.array.shape[0]) else {0: "auto"}
            self.array = self.array.rechunk({**rows, 1: -1})
        n_rows, self.n_columns = self.array.shape
        self.n_rows = None if np.isnan(n_rows) else int(n_rows)
        self.dtype = self.array.dtype

    def _starts(self) -> list[int | None]:
        if self.n_rows is None:
            return [None] * int(self.array.numblocks[0])
        return [0, *accumulate(self.array.chunks[0][:-1])]

    def _blocks(self) -> list[Any]:
        delayed = require("dask", "dask").delayed
        chunks = self.array.to_delayed().ravel()
        weights = [None] * len(chunks) if self.weights is None else self.weights.to_delayed()
        places = enumerate(zip(chunks, weights, self._starts(), strict=True))
        return [delayed(_block)(values, w, start, index) for index, (values, w, start) in places]

    def reduce(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], scratch: int = 0
    ) -> T:
        delayed = require("dask", "dask").delayed
        # One node of the graph, so that the vectors it holds travel once to each worker.
        shared = delayed(summarise, traverse=False)
        parts = [delayed(_apply)(shared, block) for block in self._blocks()]
        return reduce_tasks(parts, merge)

    def map_rows(self, function: Callable[[Block, Any], None], width: int, dtype: DType) -> Any:
        filler = _Filler(function, width, dtype, self._starts())
        chunks = (self.array.chunks[0], (width,))
        weights = [] if self.weights is None else [self.weights[:, None]]
        return self.array.map_blocks(filler, *weights, chunks=chunks, meta=np.empty((0, 0), dtype))

    def weighted(self, weights: Any) -> Self:
        dask_array = require("dask.array", "dask")
        array = self.array
        if self.n_rows is None:
            array = array.copy().compute_chunk_sizes()
        if hasattr(weights, "to_dask_array"):
            weights = weights.to_dask_array(lengths=True)
        if not isinstance(weights, dask_array.Array):
            weights = dask_array.from_array(checked_weights(weights, array.shape[0]))
        elif np.isnan(weights.shape[0]):
            weights = weights.copy().compute_chunk_sizes()
        if weights.shape != array.shape[:1]:
            raise DataError(
                f"sample_weight has shape {weights.shape}. "
                f"Give one weight for each of the {array.shape[0]:,} rows."
            )
        return replace(self, array=array, weights=weights.rechunk((array.chunks[0],)))

    def select(self, positions: Sequence[int]) -> Self:
        return replace(self, array=self.array[:, list(positions)])

    def collect(self) -> Block:
        weights = None if self.weights is None else self.weights.compute()
        return _block(self.array.compute(), weights, 0, 0)


@dataclass
class ScatteredSource(StreamSource):
    """The same rows as a stream, whose reductions run as one task for each piece."""

    pieces: list[StreamSource] = field(default_factory=list, repr=False)

    @classmethod
    def of(cls, whole: StreamSource, pieces: list[StreamSource]) -> Self:
        shape = whole.n_columns, whole.dtype, whole.n_rows, whole.columns
        return cls(whole.read, *shape, storage="cluster", locate=whole.locate, pieces=pieces)

    def reduce(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], scratch: int = 0
    ) -> T:
        of_piece = partial(StreamSource.reduce, summarise=summarise, merge=merge, scratch=scratch)
        return reduce_pieces(of_piece, self.pieces, merge)

    def in_order(self, function: Callable[[StreamSource], T], client: Any) -> Iterator[T]:
        """Yield the function of each piece, with about as many under way as there are threads."""
        running: deque[Any] = deque()
        ahead = sum(client.nthreads().values())
        for piece in self.pieces:
            running.append(client.submit(function, piece, pure=False))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
