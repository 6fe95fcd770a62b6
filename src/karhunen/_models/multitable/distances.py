"""Stacks of distance matrices, checked and lined up by label."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._models.base.cells import checked_cells
from karhunen._models.multitable.groups import named_tables
from karhunen._roles.columns import label_column
from karhunen._roles.pairing import labels_in
from karhunen._sources.arrays import Array, epsilon, result_type
from karhunen._sources.memory import reserve
from karhunen._tables.categories import level_text
from karhunen._tables.frames import as_pandas
from karhunen._tables.joining import aligned
from karhunen._tables.names import listing, quoted
from karhunen._tables.table import as_frame, as_table
from karhunen.errors import DataError


@dataclass(frozen=True)
class Stack:
    values: Array
    """Tables by rows by columns."""
    names: list[Hashable]
    index: pd.Index
    columns: pd.Index

    def part(self, rows: Array, columns: Array) -> "Stack":
        values = self.values[:, rows][:, :, columns]
        return Stack(values, self.names, self.index[rows], self.columns[columns])


def stack_of(
    data: Any,
    columns: pd.Index | None = None,
    names: Sequence[Hashable] | None = None,
    labels: Hashable | None = None,
) -> Stack:
    """Return distances among some rows or, given a model's `columns`, from new rows to those."""
    if isinstance(data, Stack):
        return data
    tables = _tables(data, columns, names)
    frames = {name: _labelled(each, labels) for name, each in tables.items()}
    index = next(
        (each.index for each in frames.values() if not isinstance(each.index, pd.RangeIndex)),
        next(iter(frames.values())).index,
    )
    is_square, columns = columns is None, index if columns is None else columns
    size = 8 * (2 * len(frames) + 4) * len(index) * len(columns)
    reserve(size, "The distance matrices", "Use fewer rows.")
    matrices = []
    for name, frame in frames.items():
        what = f"table {quoted(name)}"
        frame = aligned(_with_columns(frame, columns, what, is_square), index, what)
        frame = _mirrored(frame) if is_square else frame
        matrices.append(checked_cells(as_table(frame), f"Table {quoted(name)}", copies=3))
        _check(matrices[-1], index, columns, name, is_square)
    return Stack(np.stack(matrices), list(frames), index, columns)


def _tables(
    data: Any, columns: pd.Index | None, names: Sequence[Hashable] | None
) -> dict[Hashable, Any]:
    if isinstance(data, list | tuple) and data and np.ndim(data[0]) == 2:
        data = [as_frame(each) for each in data]
    if isinstance(data, np.ndarray) and data.ndim == 3 and _tables_come_last(data, columns, names):
        data = np.moveaxis(data, 2, 0)
    tables = named_tables(data) or {"table 1": data}
    if names is None:
        return tables
    if len(tables) == len(names) and not (isinstance(data, dict) and set(names) & set(tables)):
        return dict(zip(names, tables.values(), strict=True))
    if lacking := [name for name in names if name not in tables]:
        raise DataError(
            f"The model was fitted on {len(names):,} tables, and these lack {listing(lacking)}. "
            "Pass the new rows' distances in every table."
        )
    return {name: tables[name] for name in names}


def _tables_come_last(data: Array, columns: pd.Index | None, names: Any) -> bool:
    """R keeps a stack as rows by columns by tables. In a cube, the zero diagonals tell."""
    first, middle, last = data.shape
    if first == middle == last:
        return bool(np.einsum("kii->ki", data).any() and not np.einsum("iik->ki", data).any())
    if columns is None:
        return bool(first == middle)
    return (first, last) != (len(names), len(columns)) and (middle, last) == (
        len(columns),
        len(names),
    )


def _labelled(table: Any, labels: Hashable | None) -> pd.DataFrame:
    frame = as_frame(table) if (frame := as_pandas(table)) is None else frame
    column, first = label_column(frame, labels), frame.columns[0]
    # A header of numbers is text, so row labels that are numbers show by matching it.
    if column is None and frame[first].map(level_text).isin(frame.columns[1:]).all():
        column = first
    if column is not None:
        frame = frame.set_axis(labels_in(frame, column)).drop(columns=column)
        # Remarks and empty columns beside a matrix are no part of it.
        others = frame.loc[:, ~frame.columns.map(level_text).isin(frame.index)]
        spare = [name for name, x in others.items() if not _has_numbers(x)]
        return frame.drop(columns=spare)
    if isinstance(frame.index, pd.RangeIndex) and frame.shape[0] == frame.shape[1]:
        return frame.set_axis(frame.columns)
    return frame


def _has_numbers(column: pd.Series) -> bool:
    return bool(pd.to_numeric(column, errors="coerce").notna().any())


def _loosely(label: str) -> str:
    """A header may differ from the row labels in case, or as R rewrites names: "beer.A", "X12"."""
    return re.sub(r"^x(?=\d)|[\W_]", "", label.casefold())


def _with_columns(
    frame: pd.DataFrame, wanted: pd.Index, what: str, is_square: bool
) -> pd.DataFrame:
    if is_square and frame.shape[0] != frame.shape[1]:
        raise DataError(
            f"T{what[1:]} has {frame.shape[0]:,} rows and {frame.shape[1]:,} "
            "columns of numbers, and a matrix of distances is square. For tables of measurements, "
            "use STATIS."
        )
    if isinstance(frame.columns, pd.RangeIndex) and is_square:
        frame = frame.set_axis(frame.index, axis=1)
    if not (isinstance(frame.columns, pd.RangeIndex) or isinstance(wanted, pd.RangeIndex)):
        have, texts = frame.columns.map(level_text), wanted.map(level_text)
        if not (have.is_unique and texts.is_unique):
            raise DataError(f"Labels repeat in {what}. Give each row and column its own.")
        loose = have.map(_loosely), texts.map(_loosely)
        if (
            len(texts.difference(have))
            and all(x.is_unique for x in loose)
            and loose[1].isin(loose[0]).all()
        ):
            have, texts = loose
        if len(lacking := texts.difference(have)):
            raise DataError(
                f"The labels do not match: {what} has no column for {listing(lacking)}. Give the "
                "rows and columns of every table the same labels."
            )
        frame = frame.iloc[:, have.get_indexer(texts)]
    if frame.shape[1] != len(wanted):
        raise DataError(
            f"There are {frame.shape[1]:,} columns in {what}, and distances to {len(wanted):,} "
            "rows are needed. Give every table the same rows."
        )
    return frame.set_axis(wanted, axis=1)


def _mirrored(frame: pd.DataFrame) -> pd.DataFrame:
    """Complete a matrix of which only one triangle was filled in."""
    if not (blank := frame.isna().to_numpy()).any():
        return frame
    values = as_table(frame).dense()
    values = np.where(blank, values.T, values)
    np.fill_diagonal(values, np.nan_to_num(values.diagonal(), posinf=np.inf))
    return pd.DataFrame(values, frame.index, frame.columns)


def _check(
    matrix: Array, index: pd.Index, columns: pd.Index, name: Hashable, is_square: bool
) -> None:
    def cell(row: int, column: int) -> str:
        return f"from {quoted(index[row])} to {quoted(columns[column])} is {matrix[row, column]:g}"

    # Distances worked out through squares are known only to the root of the precision.
    slack = 4 * np.sqrt(epsilon(result_type(matrix.dtype))) * float(matrix.max(initial=0))
    start = f"In table {quoted(name)}, the distance"
    if matrix.min(initial=0) < -slack:
        where = cell(*np.argwhere(matrix < -slack)[0])
        raise DataError(f"{start} {where}, and none can be negative. Correct it.")
    if not is_square:
        return
    if len(bad := np.flatnonzero(matrix.diagonal() > slack)):
        raise DataError(
            f"{start} {cell(bad[0], bad[0])}, and should be 0. If the table holds similarities, "
            "turn them into distances first."
        )
    if len(odd := np.argwhere(np.abs(np.subtract(matrix, matrix.T, dtype=float)) > slack)):
        raise DataError(
            f"{start} {cell(*odd[0])}, but {cell(*odd[0][::-1])}: the matrix is not symmetric. "
            "Correct the cell, or average the matrix with its transpose."
        )
