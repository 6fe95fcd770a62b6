"""The one abstraction over storage: blocks of rows that can be mapped and reduced."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from scipy import sparse

from karhunen._sources.arrays import Array, DType, Matrix, double
from karhunen._sources.device import HOST, Device
from karhunen._stored import stored

T = TypeVar("T")
Storage = Literal["memory", "sparse", "device", "file", "cluster"]
UNSPLIT = 2**62
"""As `scratch`: so much that each block is summarised whole."""


@stored("Block")
@dataclass(frozen=True)
class Block:
    """Consecutive rows. `place` and `start` say where they are, for messages."""

    values: Matrix
    weights: Array | None = None
    start: int = 0
    place: str = ""
    device: Device = HOST

    @property
    def roots(self) -> Array | None:
        """What each row is multiplied by, if the rows have weights."""
        return None if self.weights is None else np.sqrt(self.weights)

    def exact(self) -> Array:
        """Return the values as an array, with any long integers still unrounded."""
        return self.values if isinstance(self.values, np.ndarray) else self.dense()

    def dense(self) -> Array:
        """Return the values as an array that LAPACK can take, which may share their memory."""
        is_sparse = sparse.issparse(self.values)
        values = self.device.get(self.values.toarray() if is_sparse else self.values)
        return values.astype(double(values.dtype)) if values.dtype.char in "gG" else values


class Source(ABC):
    """A matrix that can be read block by block, as often as needed."""

    storage: Storage
    n_rows: int | None
    """None where counting would take a pass."""
    n_columns: int
    dtype: DType
    columns: Sequence[Hashable] | None = None
    """Carried for the layers above; nothing numerical reads it."""
    about_rows: Any = None
    """Likewise: a frame of what the data's own format says of each row, under its label."""
    device: Device = HOST
    locate: Callable[[str, int], int] | None = None
    """From a block's `place` and the position of a row there, to the row's number in its file."""

    @abstractmethod
    def reduce(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], scratch: int = 0
    ) -> T:
        """Summarise every block and merge the results, in the order of the rows.

        `scratch` is the bytes that one call of `summarise` holds, and limits how many run at once.
        """

    @abstractmethod
    def map_rows(self, function: Callable[[Block, Any], None], width: int, dtype: DType) -> Any:
        """Return a matrix of `width` columns, whose rows `function(block, out)` fills in."""

    @abstractmethod
    def weighted(self, weights: Any) -> "Source":
        """Return the same rows with these weights."""

    @abstractmethod
    def select(self, positions: Sequence[int]) -> "Source":
        """Return these columns, in this order."""

    @abstractmethod
    def collect(self) -> Block:
        """Return all the rows as one block."""

    def nearest(self) -> "Source":
        """Return the same rows as an array in memory, if that takes no copy."""
        return self

    def count_rows(self) -> int:
        """Return the number of rows, with a pass if it takes one."""
        return self.reduce(_length, operator.add) if self.n_rows is None else self.n_rows


def _length(block: Block) -> int:
    return int(block.values.shape[0])
