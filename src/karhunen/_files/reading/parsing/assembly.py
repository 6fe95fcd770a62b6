"""From cells, or typed columns, to the frame that a reader returns, without rows of totals."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing import column_types
from karhunen._files.reading.parsing.body import blank_cells, matches
from karhunen._files.reading.parsing.layout import check_named_columns
from karhunen._files.reading.parsing.numbers import TextTable
from karhunen._files.reading.parsing.recoding import blank_column
from karhunen._files.reading.parsing.spellings import is_number
from karhunen._files.reading.parsing.written import Written, as_written
from karhunen._files.reading.wording import rows_numbered
from karhunen._messages import Option, quoted
from karhunen._roles import totals
from karhunen._sources.arrays import Array
from karhunen._tables.attached import LABELS, ZERO_DASHES, attach, attach_conventions
from karhunen.errors import FileError, ParameterError

_TOTAL = rf"(?i)^\s*{totals.TOTAL_WORDS}\s*:?\s*$"
_MEAN = re.compile(rf"{totals.MEAN_WORDS}\.?\s*:?", re.IGNORECASE)
_LAST_ROWS = 8
_MOST_BLOCKS = 90
"""pandas warns of a frame with over 100."""
_LABELS_SEARCHED = 100_000


def _only_counts_rows(first: column_types.Column, others: list[column_types.Column]) -> bool:
    """Whether row names are pandas' 0, 1, 2, or R's 1, 2, 3 beside better labels."""
    start = first.values[0] if len(first.values) and not first.is_numeric else None
    if not isinstance(start, str) or start not in ("0", "1") or not others:
        return False
    counter = pc.cast(pa.array(np.arange(len(first.values)) + int(start)), pa.string())
    if not counter.to_pandas().equals(first.values):
        return False
    return start == "0" or any(not c.is_numeric and c.values.is_unique for c in others)


def build_frame(table: TextTable, notes: list[str], written: Written) -> pd.DataFrame:
    """Return the cells as a typed frame, without proven totals or a column that counts rows."""
    if written is None:
        table, columns = _read_without_totals(table, notes)
    else:  # The table is to be written back whole.
        check_total_labels(table)
        columns = column_types.read_columns(table)
        check_sums(table, [column.values for column in columns if column.is_numeric])
    layout, options = table.layout, table.options
    first = columns[0] if columns and columns[0].position == 0 else None
    is_declared = first is None or options.is_text(first.name) or options.is_numeric(first.name)
    if first and not is_declared and layout.header is not None and layout.is_unnamed(0):
        if written is None and _only_counts_rows(first, columns[1:]):
            columns = columns[1:]
            notes.append(
                "Left out the first column, which has no name and only counts the rows "
                f"({Option('text', first.name)})."
            )
        else:
            notes.append(
                f"The first column has no name, so it holds labels and is called "
                f"{quoted(first.name)} ({Option('numeric', first.name)})."
            )
    notes += column_types.notes_on_columns(columns, options)
    if written is not None:
        written.append(as_written(table, columns))
    frame = _frame_of(columns)
    attach(frame, LABELS, layout.labels)
    attach(frame, ZERO_DASHES, column_types.zero_dashes(columns, options))
    attach_conventions(frame, column_types.conventions_in(table, columns))
    return frame


def _frame_of(columns: list[column_types.Column]) -> pd.DataFrame:
    """Join columns with their floats in one block, which a fit can then use without a copy."""
    floats = [c for c in columns if c.is_numeric and c.values.dtype == np.float64]
    if (n_others := len(columns) - len(floats)) > _MOST_BLOCKS or not floats:
        return pd.DataFrame({c.name: c.values for c in columns}, copy=n_others > _MOST_BLOCKS)
    cells = _stack_rows([c.values for c in floats]).T
    frame = pd.DataFrame(cells, columns=[c.name for c in floats], copy=False)
    for place, column in enumerate(columns):
        if not (column.is_numeric and column.values.dtype == np.float64):
            frame.insert(place, column.name, column.values)
    return frame


def _stack_rows(rows: list[Array]) -> Array:
    """Return rows as a matrix: without a copy, if they are the starts of all the rows of one."""
    whole = rows[0].base
    if isinstance(whole, np.ndarray) and whole.ndim == 2 and len(whole) == len(rows):
        matrix = whole[:, : len(rows[0])]
        if all(np.may_share_memory(a[:1], b[:1]) for a, b in zip(matrix, rows, strict=True)):
            return matrix
    return np.array(rows)


def apply_options(frame: pd.DataFrame, name: str, options: ReadOptions) -> pd.DataFrame:
    """Apply `drop_rows`, `na`, `text` and `numeric` to a frame from a format that has types."""
    check_named_columns(list(frame.columns), name, options)
    if options.drop_rows:
        frame = frame[~np.isin(frame.index + 1, options.drop_rows)].reset_index(drop=True)
    for column in frame.columns if options.na else ():
        frame[column] = blank_column(frame[column], options)
    for column in filter(options.is_text, frame.columns):
        frame[column] = frame[column].astype(str).mask(frame[column].isna())
    for column in filter(options.is_numeric, frame.columns):
        try:
            if frame[column].dtype.kind not in "iuf":
                frame[column] = pd.to_numeric(frame[column].astype(object)) * 1
        except (ValueError, TypeError) as error:
            raise ParameterError(
                f"{Option('numeric').label} names {quoted(column)}, and in {name} it is not all "
                f"numbers ({error}). Correct the cell, or treat it as missing with {Option('na')}."
            ) from None
    return frame


# Rows of totals or means, which would pass for one enormous or very ordinary observation.


def _read_without_totals(
    table: TextTable, notes: list[str]
) -> tuple[TextTable, list[column_types.Column]]:
    """Return the table and its columns as read, without the rows that are shown to sum others.

    A row that only claims to is refused.
    """
    cells = table.cells
    labelled = _find_total_labels(table)
    texts = list(cells.columns)
    for i, j in labelled:  # Below numbered samples, the word would be a bad cell.
        if is_number(cells.text(i - 1 if i else 1, j)):
            texts[j] = blank_cells(texts[j], np.arange(len(cells.rows)) == i)
    draft = replace(table, cells=replace(cells, columns=texts))
    _check_mean_labels(table)
    try:
        columns = column_types.read_columns(draft)
    except FileError:
        check_total_labels(table)
        raise
    sums = totals.total_rows([x.values for x in columns if x.is_numeric], [i for i, _ in labelled])
    if sums := [i for i in sums if cells.rows[i] not in table.options.keep_rows]:
        keep = ~np.isin(np.arange(len(cells.rows)), sums)
        label = next((x.values.iloc[sums[0]] for x in columns if x.values.dtype.kind == "O"), None)
        named = f", starting {quoted(label)}" if isinstance(label, str) else ""
        notes.append(
            f"Left out {rows_numbered(cells.rows[sums].tolist())}{named}, as the "
            f"total{'s' * (len(sums) > 1)} of other rows ({Option('keep_rows')})."
        )
        converted = {j: replace(x, values=x.values[keep]) for j, x in table.converted.items()}
        table = replace(table, cells=cells.take(keep), converted=converted)
    check_total_labels(table)
    if sums or any(new is not old for new, old in zip(texts, cells.columns, strict=True)):
        columns = column_types.read_columns(table)
    _check_means(table, [column.values for column in columns if column.is_numeric])
    return table, columns


def _find_total_labels(table: TextTable) -> list[tuple[int, int]]:
    """Return the row and column of labels such as "Total" and "North total"."""
    places = []
    for j, column in enumerate(table.cells.columns[:3] if len(table.cells.rows) > 2 else ()):
        start = 0 if len(column) <= _LABELS_SEARCHED else len(column) - _LAST_ROWS
        is_total = matches(column[start:], totals.TOTAL_LABEL)
        places += [(start + i, j) for i in np.flatnonzero(is_total).tolist()]
    return places if 2 * len(places) < len(table.cells.rows) else []


def _refuse_rows(table: TextTable, positions: Sequence[int], reason: str) -> None:
    """Refuse the rows at these positions as totals or means, unless the user keeps the first."""
    rows = [int(row) for row in table.cells.rows[list(positions)]]
    if rows[0] not in table.options.keep_rows:
        raise FileError(
            f"{table.name}, row {rows[0]}, looks like a row of {reason}. Leave it out with "
            f"{Option('drop_rows', rows)}, or pass {Option('keep_rows', rows[0])} if it is an "
            "observation."
        )


def _check_mean_labels(table: TextTable) -> None:
    """Refuse one of the last rows if it is labelled "Mean" and the samples above are numbered."""
    cells, n = table.cells, len(table.cells.rows)
    for i in range(max(n - _LAST_ROWS, 1), n):
        # The word would otherwise be reported as a bad cell.
        if _MEAN.fullmatch(label := cells.text(i, 0)) and is_number(cells.text(i - 1, 0)):
            _refuse_rows(table, range(i, n), f"means: it is labelled {quoted(label)}")


def check_total_labels(table: TextTable) -> None:
    """Refuse a row labelled "Total", unless the word recurs as a category would."""
    _check_mean_labels(table)
    cells = table.cells
    for j, column in enumerate(cells.columns[:3]):
        # Subtotals may be anywhere in the first column; other labels only near the ends.
        is_searched_whole = j == 0 and len(column) <= _LABELS_SEARCHED
        if not matches(column if is_searched_whole else column[-_LAST_ROWS:], _TOTAL).any():
            continue
        rows = np.flatnonzero(matches(column, _TOTAL)).tolist()
        if len(rows) == 1 or cells.text(rows[0], j).lower().startswith("sub"):
            rows = [i for i in rows if cells.rows[i] not in table.options.keep_rows][:20]
            if rows:
                label = quoted(cells.text(rows[0], j))
                _refuse_rows(table, rows, f"totals: it is labelled {label}")


def check_sums(table: TextTable, columns: Sequence[Array], earlier: Array | None = None) -> None:
    """Refuse a last row that sums the rows above, or one labelled "Mean" that averages them.

    `earlier` holds the sums of the rows that came before these cells.
    """
    summed = list(columns[: totals.COLUMNS_SUMMED])
    if earlier is not None and earlier.any():
        summed = [np.r_[before, values] for before, values in zip(earlier, summed, strict=True)]
    if summed and len(summed[0]) - 1 in totals.total_rows(summed):
        _refuse_rows(table, [-1], "totals: its numbers are the sums of those above")
    _check_means(table, columns)


def _check_means(table: TextTable, columns: Sequence[Array]) -> None:
    """Refuse one of the last rows if it is labelled "Mean" and averages the rows above."""
    n = len(table.cells.rows)
    columns = columns[: totals.COLUMNS_SUMMED]
    with np.errstate(all="ignore"):
        for i in range(max(n - _LAST_ROWS, 3), n):
            labels = (table.cells.text(i, j) for j in range(min(len(table.cells.columns), 3)))
            if not (label := next(filter(_MEAN.fullmatch, labels), None)):
                continue
            above = [(v[i], v[:i][np.isfinite(v[:i])]) for v in columns if np.isfinite(v[i])]
            near = [abs(x - v.mean()) <= 0.05 * v.std() for x, v in above if len(v)]
            if near and np.mean(near) >= 0.75:
                _refuse_rows(table, range(i, n), f"means: it is labelled {quoted(label)}")
