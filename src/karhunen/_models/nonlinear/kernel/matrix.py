"""A kernel matrix held as the tiles of its upper triangle: half the memory and evaluations."""

from collections.abc import Callable

import numpy as np

from karhunen._linalg.basics.tiles import runs
from karhunen._sources.arrays import Array, DType
from karhunen._sources.threads import in_parallel, split, stop_if_abandoned

_SIDE = 256
"""A tile stays in cache from its product to that of its transpose."""


def matrix_bytes(size: int) -> int:
    return 4 * size * (size + min(size, _SIDE))


class TiledMatrix:
    """`band(columns)` returns the function that gives the tile of some rows in those columns."""

    def __init__(
        self, size: int, band: Callable[[slice], Callable[[slice], Array]], dtype: DType
    ) -> None:
        self.size, self.dtype = size, dtype
        edges = list(runs(size, _SIDE))
        # One allocation is given large pages, which makes its first use much cheaper.
        spare, self._bands = np.empty(matrix_bytes(size) // 8, dtype), []
        for number, columns in enumerate(edges):
            width = columns.stop - columns.start
            stored, spare = np.split(spare, [columns.stop * width])
            self._bands.append((columns, edges[: number + 1], stored.reshape(-1, width)))
        threads = len(split(len(edges), matrix_bytes(size)))
        # Bands grow in length, so they are dealt out there and back.
        turns = [*range(threads), *reversed(range(threads))]
        self._shares = [
            [each for i, each in enumerate(self._bands[::-1]) if turns[i % len(turns)] == thread]
            for thread in range(threads)
        ]

        def fill(share: list[tuple[slice, list[slice], Array]]) -> None:
            for columns, above, stored in share:
                stop_if_abandoned()
                tile = band(columns)
                for rows in above:
                    stored[rows] = tile(rows)

        in_parallel(fill, self._shares)

    def diagonal_tiles(self) -> list[Array]:
        return [stored[columns] for columns, _, stored in self._bands]

    def times(self, vectors: Array) -> Array:
        """Return the product of row vectors with the matrix."""
        right = np.ascontiguousarray(vectors.T, self.dtype)

        def multiply(share: list[tuple[slice, list[slice], Array]]) -> Array:
            total = np.zeros(right.shape)
            for columns, above, stored in share:
                stop_if_abandoned()
                for rows in above:
                    total[rows] += stored[rows] @ right[columns]
                    if rows != columns:
                        total[columns] += stored[rows].T @ right[rows]
            return total

        return np.ascontiguousarray(np.sum(in_parallel(multiply, self._shares), axis=0).T)

    def dense(self) -> Array:
        matrix = np.empty((self.size, self.size))
        for columns, _, stored in self._bands:
            matrix[: columns.stop, columns], matrix[columns, : columns.stop] = stored, stored.T
        return matrix
