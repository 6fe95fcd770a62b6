"""Files whose pieces are read by the workers of a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from karhunen._sources.cluster import reduce_tasks
from karhunen._sources.extras import require
from karhunen._sources.source import Block, T
from karhunen._sources.stream import StreamSource


def _reduce_piece(job: tuple[Any, ...], piece: StreamSource) -> Any:
    return piece.reduce(*job)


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
        delayed = require("dask", "dask").delayed
        job = delayed((summarise, merge, scratch), traverse=False)
        pieces = (delayed(piece, traverse=False) for piece in self.pieces)
        return reduce_tasks([delayed(_reduce_piece)(job, piece) for piece in pieces], merge)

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
