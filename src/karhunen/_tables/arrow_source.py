"""The numbers among an Arrow stream's columns, as a source of blocks."""

import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from karhunen._messages import quoted
from karhunen._sources.arrays import Array, DType, result_type
from karhunen._sources.source import Block, DenseSource, Source
from karhunen._sources.stream import StreamSource, regroup_rows
from karhunen._tables import arrow_columns as columns
from karhunen._tables.arrow_rows import ORDER_REMEDY, ArrowRows, block_bytes
from karhunen._tables.frames import check_shape, column_as_numbers
from karhunen._tables.names import check_distinct
from karhunen._tables.vectors import vector_names
from karhunen.errors import DataError


@dataclass
class ArrowSource(StreamSource):
    """An Arrow stream that is too large to hold."""

    notes: list[str] = field(default_factory=list, repr=False)

    def weighted(self, weights: Any) -> Self:
        self.count_rows()  # A whole pass, so that the next is checked against it to its end.
        return super().weighted(weights)


def columns_for(rows: ArrowRows, fitted: Sequence[Hashable] | None) -> list[str]:
    """Return the columns that a fit takes, or those in which a model finds its `fitted` ones."""
    names, wanted = rows.head.column_names, set(fitted or ())
    own = [x for x in names if x in wanted or (x in rows.vectors and f"{x}_0" in wanted)]
    index = columns.index_columns(rows.head.schema)
    return own or list(rows.vectors) or [name for name in names if name not in index]


def source_of(rows: ArrowRows, names: list[str]) -> Source:
    """Return these columns as a source, in memory if the rows already are."""
    numbers = Numbers(rows, names)
    width, dtype = len(numbers.labels), numbers.dtype
    first = numbers.matrix(rows.head if rows.is_whole else rows.head.slice(0, 1), 0)
    if not rows.is_whole:
        return ArrowSource(numbers.blocks, width, result_type(dtype), columns=numbers.labels)
    source = DenseSource(Block(first.astype(dtype, copy=False)))
    source.columns = numbers.labels
    return source


class Numbers:
    """Reads some columns of a stream as a matrix, and refuses a pass unlike an earlier one."""

    def __init__(self, rows: ArrowRows, names: list[str]) -> None:
        self.rows, self.names = rows, names
        check_distinct(names)
        self.lengths = {name: rows.vectors.get(name, 1) for name in names}
        self.labels: list[str] = []
        for name, length in self.lengths.items():
            self.labels += vector_names(name, length) if name in rows.vectors else [name]
        check_shape((len(rows.head), len(self.labels)))
        types = {name: self._type(name) for name in names}
        self.others = [name for name, dtype in types.items() if dtype is None]
        dtypes = {name: np.dtype(float) if x is None else x for name, x in types.items()}
        self.dtype = columns.block_type(dtypes, rows.head.slice(0, 64).select)
        self.step = max(1, block_bytes() // (len(self.labels) * self.dtype.itemsize))
        self.checksums: dict[int, int] = {}

    def _type(self, name: str) -> DType | None:
        kind = self.rows.head.schema.field(name).type
        if pa.types.is_nested(kind) and name not in self.rows.vectors:
            raise DataError(
                f"Column {quoted(name)} holds {kind}, not numbers. Leave it out, or convert it."
            )
        if pa.types.is_boolean(kind):
            return np.dtype(bool)
        return columns.number_type(kind.value_type if name in self.rows.vectors else kind)

    def matrix(self, batch: Any, start: int) -> Array:
        """Return the numbers of a batch. Text is converted, or refused, as it is in a frame."""
        batch = batch.select(self.names)
        for name in self.others:
            cells = batch[name].to_pandas(date_as_object=False)
            cells = cells.to_numpy("M8[s]" if cells.dtype.kind == "M" else None)
            values = column_as_numbers(cells, name, range(start, start + len(cells)))
            batch = batch.set_column(self.names.index(name), name, pa.array(values, pa.float64()))
        uneven = partial(self.rows.uneven_error, start)
        return columns.side_by_side(batch, self.lengths, self.dtype, uneven)

    def _parts(
        self, batches: Iterable[Any], watch: Callable[[Any], None] | None
    ) -> Iterator[Array]:
        start = 0
        for batch in batches:
            if watch:
                watch(batch)
            yield self.matrix(batch, start)
            start += len(batch)

    def blocks(self, watch: Callable[[Any], None] | None = None) -> Iterator[Block]:
        """Make a pass, and show each batch to any `watch`."""
        assert self.rows.read is not None
        with closing(self.rows.read()) as batches:
            parts, start = self._parts(batches, watch), 0
            for values in regroup_rows(parts, len(self.labels), self.dtype, self.step):
                # A long double has bytes of padding, which may hold anything.
                cells = values.astype(float) if values.dtype.char == "g" else values
                self._check_same(start, zlib.crc32(cells.data))
                yield Block(values, start=start)
                start += len(values)
        self._check_same(start, -1)

    def _check_same(self, start: int, checksum: int) -> None:
        if self.checksums.setdefault(start, checksum) != checksum:
            raise DataError(
                f"{self.rows.name} gave other rows, or another order, when it was run again. "
                f"{ORDER_REMEDY} If something is writing to it, wait until that is done."
            )
