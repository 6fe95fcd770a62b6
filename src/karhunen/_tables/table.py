"""Whatever a user passes as data, as a source of rows with its labels."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._linalg.basics.finite import CellError
from karhunen._messages import quoted
from karhunen._sources.addresses import public_form
from karhunen._sources.arrays import Array, Matrix
from karhunen._sources.cluster import ClusterSource
from karhunen._sources.device import device_of, is_foreign, on_host
from karhunen._sources.masks import slice_reader, unmasked, with_blanks
from karhunen._sources.memory import reserve
from karhunen._sources.pytorch import is_sparse_tensor, is_tensor, to_scipy, type_of
from karhunen._sources.source import Block, DenseSource, Source
from karhunen._sources.sparse import SparseSource, canonical
from karhunen._sources.stream import sliced_source
from karhunen._tables import frames
from karhunen._tables.annotated import gene_names, is_anndata, matrix_of
from karhunen._tables.attached import conventions_of
from karhunen._tables.conventions import NO_CONVENTIONS, Conventions
from karhunen._tables.missing_codes import unused_codes
from karhunen._tables.names import match_columns
from karhunen._tables.vectors import vectors_in
from karhunen.errors import DataError


@dataclass(frozen=True)
class Table:
    """A source of rows, with the labels of its rows and columns."""

    source: Source
    columns: Sequence[Hashable] | None = None
    index: Any = None
    """The labels of the rows, as a pandas index."""
    like: Any = None
    """An empty array of the kind that results should be, if that is not NumPy's."""
    levels: Mapping[Hashable, list[str]] | None = None
    """For each column that held answers in words, their order."""
    conventions: Conventions = NO_CONVENTIONS
    """How the file was read that the rows came from."""
    conditions: Any = None
    """The rows' `Conditions`, whose effects are to be taken out."""
    times: Any = None
    """When each row was recorded, as a Series, if a step needs their order."""

    def weighted(self, weights: Any) -> "Table":
        return self if weights is None else replace(self, source=self.source.weighted(weights))

    @property
    def original(self) -> "Table":
        """The rows before any steps of preprocessing."""
        return self

    @property
    def spread_before_clipping(self) -> Array | None:
        """Each column's standard deviation, if its cells have been clipped since."""
        return None

    def in_kind(self, result: Any) -> Any:
        """Return a result as the kind of array that the data was."""
        if self.like is None or not isinstance(result, np.ndarray):
            return result
        return device_of(self.like).put(result)

    def row_labels(self, n_rows: int) -> pd.Index:
        return pd.RangeIndex(n_rows) if self.index is None else self.index

    @property
    def column_labels(self) -> pd.Index:
        names = range(self.source.n_columns) if self.columns is None else self.columns
        return pd.Index(names, tupleize_cols=False)

    def with_values(self, values: Matrix) -> "Table":
        """Return a table of the same labels with other cells."""
        return replace(self, source=as_table(values).source)

    def dense(self) -> Array:
        """Return all the cells as a NumPy array, which may share the data's memory."""
        return self.whole().dense()

    def whole(self) -> Block:
        """Return all the rows as one block, if they would fit in memory as a dense one."""
        source = self.source
        if source.storage != "memory":
            n_rows, purpose = source.count_rows(), "Holding all the rows at once"
            reserve(8 * n_rows * source.n_columns, purpose, "Pass a sample of the rows.")
        return source.collect()

    def column_name(self, position: int) -> str:
        return quoted(position if self.columns is None else self.columns[position])

    def row_name(self, position: int) -> str:
        return quoted(position if self.index is None else self.index[position])

    @contextmanager
    def naming_cells(self) -> Iterator[None]:
        """Put this table's labels into any message about a cell."""
        try:
            yield
        except CellError as error:
            raise self.named(error) from None

    def named(self, error: CellError) -> CellError:
        return named_cell(error, self.columns, self.index, self.source.locate)


def named_cell(
    error: CellError,
    columns: Sequence[Hashable] | None,
    index: Any,
    locate: Callable[[str, int], int] | None,
) -> CellError:
    """Return the error with labels in place of positions."""
    row, column = error.row, error.column
    if locate and isinstance(row, int) and error.place:
        row = str(locate(error.place, row))
        column = quoted(f"V{column + 1}") if isinstance(column, int) and not columns else column
    if isinstance(row, int):
        row = quoted(row if index is None else index[row])
    if isinstance(column, int):
        column = quoted(column if columns is None else columns[column])
    return type(error)(error.place, row, column, error.value)


def labels_only(index: pd.Index, columns: Sequence[Hashable]) -> Table:
    """Return a table that has these labels, and cells that take no memory."""
    nothing = np.broadcast_to(0.0, (len(index), len(columns)))
    return Table(DenseSource(Block(nothing)), list(columns), index)


def labels_of(frame: pd.DataFrame) -> Table:
    """Return the labels of a frame that may hold text, with the conventions of its file."""
    conventions = unused_codes(conventions_of(frame), frame)
    return replace(labels_only(frame.index, list(frame.columns)), conventions=conventions)


def as_frame(data: Any, fitted: Sequence[Hashable] | None = None) -> pd.DataFrame:
    """Return data of any cells as a frame: where it has names, the `fitted` columns in order."""
    if (frame := frames.as_pandas(data)) is None:
        if sparse.issparse(data):
            raise DataError("This method does not take sparse data. Pass a frame or an array.")
        if isinstance(data, Source) or is_anndata(data) or is_stream(data):
            raise DataError("This method takes all its rows at once. Pass a frame or an array.")
        if hasattr(data, "__array__") or is_foreign(data):
            if (cells := on_host(data)).ndim == 1 and cells.dtype == object:
                frames.check_even(cells)
        else:
            frames.check_even(data)
            cells = np.array([unmasked(x) if np.ma.isMaskedArray(x) else x for x in data], object)
        frames.check_shape(cells.shape)
        return pd.DataFrame(cells).infer_objects()
    frames.check_shape(frame.shape)
    kept = match_columns(fitted, list(frame.columns))
    return frame if kept is None else frame.iloc[:, kept]


def is_stream(data: Any) -> bool:
    """Whether this is a series of blocks of rows, and not one matrix."""
    if type(data) in (np.ndarray, pd.DataFrame, Table):
        return False
    if isinstance(data, list | tuple):
        return bool(data) and len(getattr(data[0], "shape", ())) == 2
    is_matrix = any(hasattr(type(data), name) for name in ("shape", "__array__", "columns", "keys"))
    is_other = is_matrix or isinstance(data, str | bytes | range) or frames.is_arrow_stream(data)
    return isinstance(data, Iterable) and not is_other


def as_table(data: Any, fitted: Sequence[Hashable] | None = None) -> Table:
    """Return any data as a table of numbers: where it has names, the `fitted` columns in order."""
    if type(data) is np.ndarray:
        is_matrix = data.ndim == 2 and data.size > 0 and data.dtype.kind in frames.NUMERIC_KINDS
        return Table(DenseSource(Block(data if is_matrix else frames.as_numbers(data))))
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame):
        try:
            return _frame_table(data, fitted)
        except DataError:  # Found at no cost, so numbers pay nothing for lists.
            if (table := _vectors_table(data, fitted)) is None:
                raise
            return replace(table, index=data.index)
    if frames.is_arrow_stream(data):
        return _arrow_table(data, fitted)
    if isinstance(data, Source):
        chosen = None if data.columns is None else match_columns(fitted, data.columns)
        source = data if chosen is None else data.select(chosen)
        index = getattr(data.about_rows, "index", None)
        return Table(source, source.columns, index, conventions=conventions_of(data))
    if is_anndata(data):
        return annotated_table(data, None, fitted)
    if isinstance(data, str | os.PathLike):
        raise DataError(
            f"{public_form(data)!r} is a path, not data. Pass kh.read_table(path), or "
            "kh.scan(path) for a file too large for memory."
        )
    if type(data).__module__.startswith("cupyx.scipy.sparse"):
        data = data.get()
    if sparse.issparse(data):
        frames.check_shape(data.shape)
        return Table(SparseSource(Block(canonical(data))))
    if hasattr(data, "to_dask_array") and hasattr(data, "columns"):
        if (kept := match_columns(fitted, list(data.columns))) is not None:
            data = data.iloc[:, kept]
        frames.check_shape((0, len(data.columns)))
        return Table(ClusterSource(frames.dask_values(data)), list(data.columns))
    if (table := _vectors_table(data, fitted)) is not None:
        return table
    if (frame := frames.as_pandas(data)) is not None:
        return _frame_table(frame, fitted)
    if not hasattr(data, "coords"):
        return _array_table(data)
    table = _array_table(with_blanks(data).data)
    unit = data.attrs.get("units")
    conventions = Conventions(units={None: str(unit)} if unit else {})
    return replace(table, index=data.indexes.get(data.dims[0]), conventions=conventions)


def _frame_table(frame: pd.DataFrame, fitted: Sequence[Hashable] | None) -> Table:
    names = frame.columns.tolist()
    is_whole = fitted is None and frame.columns.is_unique  # pandas remembers that.
    if not is_whole and (kept := match_columns(fitted, names)) is not None:
        frame, names = frame.iloc[:, kept], [names[each] for each in kept]
    frames.check_shape(frame.shape)
    return Table(as_table(frames.frame_values(frame)).source, names, frame.index)


def _arrow_table(data: Any, fitted: Sequence[Hashable] | None) -> Table:
    from karhunen._tables.arrow_rows import open_rows
    from karhunen._tables.arrow_source import columns_for, source_of

    rows = open_rows(data)
    source = source_of(rows, columns_for(rows, fitted))
    table = _with_fitted_columns(source, [*map(str, source.columns or ())], fitted)
    return replace(table, index=pd.RangeIndex(len(rows.head))) if rows.is_whole else table


def _vectors_table(data: Any, fitted: Sequence[Hashable] | None) -> Table | None:
    """Return the table of any columns of lists; None if the `fitted` columns are plain ones."""
    names = getattr(data, "column_names", getattr(data, "columns", ()))
    if fitted and set(fitted) <= set(names):
        return None
    vectors = vectors_in(data)
    return vectors and _with_fitted_columns(as_table(vectors[0]).source, vectors[1], fitted)


def annotated_table(data: Any, layer: str | None, fitted: Sequence[Hashable] | None) -> Table:
    source = as_table(matrix_of(data, layer)).source
    table = _with_fitted_columns(source, gene_names(data.var_names), fitted)
    conventions = Conventions(vector=layer, is_logged="log1p" in data.uns)
    return replace(table, index=data.obs_names, conventions=conventions)


def _with_fitted_columns(
    source: Source, names: list[str] | None, fitted: Sequence[Hashable] | None
) -> Table:
    if names is None or (kept := match_columns(fitted, names)) is None:
        return Table(source, names)
    return Table(source.select(kept), [names[each] for each in kept])


def _array_table(data: Any) -> Table:
    device = device_of(data)
    if is_tensor(data):
        type_of(data)  # It refuses those that have not even a shape.
    like = None if device.is_host else device.zeros((0,), np.dtype(np.float32))
    if is_sparse_tensor(data):
        frames.check_shape(tuple(data.shape))
        return replace(as_table(to_scipy(data)), like=like)
    is_sliced = hasattr(data, "chunks") and hasattr(data, "dtype")
    if device.is_host and not is_sliced:
        return Table(DenseSource(Block(frames.as_numbers(data))))
    frames.check_shape(tuple(data.shape))
    if device.dtype_of(data).kind not in frames.NUMERIC_KINDS:
        raise DataError(f"The array holds {data.dtype}, not numbers. Convert it first.")
    if hasattr(data, "__dask_graph__"):
        return Table(ClusterSource(data))
    if device.is_host:
        return Table(sliced_source(data, slice_reader(data)))
    data = data.detach() if hasattr(data, "detach") else data
    if not device.has_double_precision:  # Such as Apple's: its sums could not keep the promise.
        return Table(sliced_source(data, device.get), like=like)
    return Table(DenseSource(Block(data, device=device)), like=like)
