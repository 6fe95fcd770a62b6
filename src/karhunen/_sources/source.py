"""The one abstraction over storage: blocks of rows that can be mapped and reduced.

`DenseSource`, an array in memory, is its simplest case, and the others hand their blocks to it.
"""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from karhunen._sources.arrays import Array, DType, Matrix, double
from karhunen._sources.calls import Calls
from karhunen._sources.device import HOST, Device, on_host
from karhunen._sources.threads import ONE_THREAD_CELLS, in_parallel, split
from karhunen._stored import stored
from karhunen.errors import DataError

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


class Factored(NamedTuple):
    """Dense rows as a product: the first columns of sparse ones, less the others times effects."""

    wider: "Source"
    effects: Array
    removed: Array
    """The sum of squares of what is taken from each column."""


class Source(ABC):
    """A matrix that can be read block by block, as often as needed."""

    storage: Storage
    n_rows: int | None
    """None where counting would take a pass."""
    n_columns: int
    dtype: DType
    device: Device = HOST
    locate: Callable[[str, int], int] | None = None
    """From a block's `place` and the position of a row there, to the row's number in its file."""

    # What a file says of itself is carried for the layers above. Nothing numerical reads it.
    columns: Sequence[Hashable] | None = None
    about_rows: Any = None
    """A frame of what the data's own format says of each row, under its label."""
    alleles: Array | None = None
    """For genotypes: the allele that each column counts, and the other."""
    conventions: Any = None
    """How the file was read."""
    notes: Sequence[str] = ()
    """Each inference of the reader's, in plain words."""
    read_labels: Callable[[], Iterable[Any]] | None = None
    """Starts a pass over the columns that are left out, in tables of one schema and any length."""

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

    @property
    def calls(self) -> Calls | None:
        """The same cells as two-bit calls, if they are genotypes in a file and have no weights."""
        return None

    @property
    def factored(self) -> Factored | None:
        """The same cells in a form that is cheaper to multiply, if they have one."""
        return None

    def nearest(self) -> "Source":
        """Return the same rows as an array in memory, if that takes no copy."""
        return self

    def count_rows(self) -> int:
        """Return the number of rows, with a pass if it takes one."""
        return self.reduce(_length, operator.add) if self.n_rows is None else self.n_rows

    def count_stored(self, n_rows: int) -> int:
        """Return how many cells are stored, if the source has so many rows."""
        return n_rows * self.n_columns


def _length(block: Block) -> int:
    return int(block.values.shape[0])


def checked_weights(weights: Any, n_rows: int | None, start: int = 0) -> Array:
    """Return row weights as a float64 vector, one for each of `n_rows` if that is known."""
    try:
        vector = np.asarray(on_host(weights), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must hold numbers, one for each row: {error}.") from None
    if vector.ndim == 0 and n_rows is not None:
        vector = np.full(n_rows, vector)
    if vector.ndim != 1 or n_rows not in (None, len(vector)):
        rows = "each row" if n_rows is None else f"each of the {n_rows:,} rows"
        raise DataError(f"sample_weight has shape {vector.shape}. Give one weight for {rows}.")
    bad = np.flatnonzero(~(np.isfinite(vector) & (vector >= 0)))
    if len(bad):
        raise DataError(
            f"sample_weight is {vector[bad[0]]} at row {start + bad[0]}. A weight counts repeats "
            "of its row, so it must be finite and not negative; use 0 to leave a row out."
        )
    return vector


def check_some_weight(weights: Array | float | None) -> None:
    if weights is not None and not np.any(weights):
        raise DataError("Every sample_weight is zero. At least two rows need a positive weight.")


class DenseSource(Source):
    """An array in memory, as one block that is split by rows over threads, or on a device."""

    n_rows: int

    def __init__(self, block: Block) -> None:
        self.block, self.device = block, block.device
        self.storage = "memory" if block.device.is_host else "device"
        self.n_rows, self.n_columns = block.values.shape
        self.dtype = block.device.dtype_of(block.values)

    def _slices(self, scratch: int) -> list[slice]:
        n_stored = self.count_stored(self.n_rows)
        if not self.device.is_host or n_stored <= ONE_THREAD_CELLS or scratch == UNSPLIT:
            return [slice(0, self.n_rows)]
        return split(self.n_rows, n_stored * max(self.dtype.itemsize, 4), scratch)

    def _values(self, rows: slice) -> Matrix:
        return self.block.values[rows, :]

    def part(self, rows: slice) -> Block:
        """Return some consecutive rows, without copying them."""
        whole = self.block
        if rows == slice(0, self.n_rows):
            return whole
        weights = None if whole.weights is None else whole.weights[rows]
        return Block(
            self._values(rows), weights, whole.start + rows.start, whole.place, self.device
        )

    def reduce(
        self, summarise: Callable[[Block], T], merge: Callable[[T, T], T], scratch: int = 0
    ) -> T:
        parts = [self.part(rows) for rows in self._slices(scratch)]
        with self.device.current():
            return functools.reduce(merge, in_parallel(summarise, parts))

    def map_rows(
        self, function: Callable[[Block, Any], None], width: int, dtype: DType, scratch: int = 0
    ) -> Matrix:
        self.device.reserve(
            self.n_rows * width * dtype.itemsize,
            f"A result of {self.n_rows:,} x {width:,}",
            "Pass fewer rows at a time, or write the scores to a file with `karhunen reduce`.",
        )
        out = (np.empty if self.device.is_host else self.device.zeros)((self.n_rows, width), dtype)
        self.fill(function, out, scratch)
        return out

    def fill(self, function: Callable[[Block, Any], None], out: Matrix, scratch: int = 0) -> None:
        """Have `function(block, out)` fill in the rows of an existing matrix."""
        slices = self._slices(scratch)
        if len(slices) == 1:
            with self.device.current():
                function(self.block, out)
        else:
            in_parallel(lambda rows: function(self.part(rows), out[rows]), slices)

    def weighted(self, weights: Any) -> "DenseSource":
        return type(self)(replace(self.block, weights=checked_weights(weights, self.n_rows)))

    def select(self, positions: Sequence[int]) -> "DenseSource":
        with self.device.current():
            return type(self)(replace(self.block, values=self.block.values[:, list(positions)]))

    def collect(self) -> Block:
        return self.block
