"""A user's table written again with estimates in its blanks, and every other cell as it was."""

from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from karhunen._files.atomic import atomic
from karhunen._files.export import write_table
from karhunen._files.reading.formats.parquet import is_vector
from karhunen._files.reading.parsing.written import Original
from karhunen._files.writing.filled_workbook import filled_workbook
from karhunen._files.writing.text import harmless
from karhunen._tables.attached import conventions_of
from karhunen._tables.names import listing

_MAX_EXACT = 2**53
_FLAGS = {"TRUE": True, "FALSE": False}


@dataclass(frozen=True)
class Completed:
    read: pd.DataFrame
    """The table as it was read."""
    estimates: pd.DataFrame
    """For some of its columns, with NaN in the cells that were known."""
    originals: list[Original]
    """What each file held, if its format can tell."""

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table as it was read, with the estimates."""
        table = self.read.copy()
        for name, cells in self.estimates.items():
            column = table[name]
            if column.dtype.kind not in "iuf" or cells.dtype == object:
                column = column.astype(object)
            elif column.dtype.kind != "f":
                column = column.astype(cells.dtype)
            table[name] = column.mask(cells.notna(), cells.astype(column.dtype))
        return table

    def write(self, path: Path) -> list[str]:
        """Write it in the format that the name gives, and return any notes."""
        suffix, is_one = path.suffix.lower(), len(self.originals) == 1
        if suffix == ".parquet" and (arrow := self._arrow()) is not None:
            table, rounded = _with_estimates(arrow, self.estimates, self.originals)
            with atomic(path) as temporary:
                pq.write_table(table, temporary)
            note = f"Rounded the estimates in {listing(rounded)}, to keep their type."
            return [note] if rounded else []
        if (
            suffix == ".xlsx"
            and is_one
            and (book := filled_workbook(self.originals[0], self.estimates))
        ):
            with atomic(path) as temporary:
                temporary.write_bytes(book)
            return []
        cells = self.as_text() if suffix == ".csv" else self._typed(suffix)
        write_table(cells, path, False, harmless)
        is_book = suffix == ".xlsx" and any(each.sheet for each in self.originals)
        return ["Only the table was written, without the rest of its workbook."] * is_book

    def as_text(self) -> pd.DataFrame:
        """Return the cells for CSV: as they were written, wherever that is known."""
        table, units = self._with_every_column(), conventions_of(self.read).units
        for name, text in self._text().items():
            others = table[name].astype(object)
            if units.get(name) == "%":  # Without its sign, a spreadsheet reads it 100 times larger.
                others = others.map("{}%".format, na_action="ignore")
            table[name] = text.where(self._is_kept(name, text), others)
        return table.rename(columns=self.originals[0].headings) if self.originals else table

    def _typed(self, suffix: str) -> pd.DataFrame:
        """Numbers and dates stay such, wherever a format can hold them exactly."""
        table, own = self._with_every_column(), self._sheet_values()
        for name, text in self._text().items():
            column, is_kept = table[name], self._is_kept(name, text)
            is_exact = column.dtype.kind in "iufM" and getattr(column.dtype, "tz", None) is None
            cells = own[name].where(is_kept, column.astype(object)) if name in own else None
            if cells is not None and (suffix == ".xlsx" or _is_one_clock(cells)):
                table[name] = cells
            elif text.notna().any() and text.dropna().isin(_FLAGS).all():
                table[name] = text.map(_FLAGS)
            elif not is_exact or _is_rounded(column, text):
                shown = column.astype(object).map(str, na_action="ignore")
                table[name] = text.where(is_kept, shown)
        return table

    def _is_kept(self, name: Hashable, text: pd.Series) -> pd.Series:
        is_estimated = self.estimates[name].notna() if name in self.estimates else False
        return text.notna() & np.logical_not(is_estimated)

    def _joined(self, parts: list[Any]) -> pd.DataFrame:
        """Return the files' frames as one, with the table's rows; or none if any lacks one."""
        if any(part is None for part in parts) or sum(map(len, parts)) != len(self.read):
            return pd.DataFrame(index=self.read.index)
        return pd.concat(parts).set_axis(self.read.index)

    def _text(self) -> pd.DataFrame:
        text = self._joined([each.text for each in self.originals])
        return text[[name for name in text if name in self.read]]

    def _sheet_values(self) -> pd.DataFrame:
        def values(original: Original) -> pd.DataFrame | None:
            if original.sheet is None or original.rows is None:
                return None
            rows = pd.DataFrame([original.sheet.values[i - 1] for i in original.rows], dtype=object)
            return rows[list(original.places.values())].set_axis(list(original.places), axis=1)

        return self._joined(list(map(values, self.originals)))

    def _arrow(self) -> Any:
        """Return the Parquet files as one table, with any columns that their folders gave."""
        parts = [each.arrow for each in self.originals]
        if not parts or any(part is None for part in parts):
            return None
        table = pa.concat_tables(parts, promote_options="permissive")
        for name, column in self.read.select_dtypes("category").items():
            if name not in table.column_names and len(column) == len(table):
                table = table.append_column(name, pa.array(column))
        return table

    def _with_every_column(self) -> pd.DataFrame:
        """Return the table with Parquet's lists and records, and its other cells as stored."""
        table, frames = self.table.copy(), []
        for each in self.originals:
            if each.arrow is not None and each.rows is not None:
                cells = each.arrow.take(each.rows - 1)
                kept = [
                    x.name
                    for x in cells.schema
                    if x.name not in self.estimates
                    and f"{x.name}_0" not in table
                    and not x.name.startswith("__")
                    if not pa.types.is_floating(x.type)
                ]
                frames.append(
                    pd.DataFrame(cells.select(kept).to_pydict(), range(len(cells)), dtype=object)
                )
        for name, column in self._joined(frames).items():
            table[name] = column
        return table


def _is_rounded(column: pd.Series, text: pd.Series) -> bool:
    """Whether whole numbers, as written, have more digits than their column could hold."""
    if column.dtype.kind not in "fO" or not text.dropna().str.fullmatch(r"\s*-?\d+\s*").all():
        return False
    return bool((pd.to_numeric(column, errors="coerce").abs() >= _MAX_EXACT).any())


def _is_one_clock(cells: pd.Series) -> bool:
    return (
        pd.api.types.infer_dtype(cells) in ("date", "time", "timedelta")
        and len(set(map(type, cells.dropna()))) == 1
    )


def _with_estimates(
    table: Any, estimates: pd.DataFrame, originals: list[Original]
) -> tuple[Any, list[str]]:
    """Return an Arrow table with estimates of its columns' types, and which were rounded."""
    starts = np.cumsum([0, *(len(each.arrow) for each in originals)])
    rows = np.concatenate(
        [start + each.rows - 1 for start, each in zip(starts, originals, strict=False)]
    )
    placed, rounded = estimates.set_axis(rows), []
    for j, own in enumerate(table.schema):
        is_list = is_vector(own.type)
        names = (
            [x for x in placed if str(x).rpartition("_")[0] == own.name] if is_list else [own.name]
        )
        if not (names := [name for name in names if name in placed]):
            continue
        kind, cells = own.type.value_type if is_list else own.type, table.column(j).to_pylist()
        width = max(len(x or ()) for x in cells) if is_list else 0
        for name in names:
            for row, value in placed[name].dropna().items():
                if is_list:
                    cells[row] = cells[row] or [None] * width
                    cells[row][int(name.rpartition("_")[2])] = _in_type(value, kind)
                else:
                    cells[row] = _in_type(value, kind)
        rounded += [own.name] * pa.types.is_integer(kind)
        table = table.set_column(j, own, pa.array(cells, own.type))
    return table, rounded


def _in_type(value: Any, kind: Any) -> Any:
    """Return the value nearest to an estimate that a column of this Arrow type can hold."""
    if pa.types.is_integer(kind):
        limits = np.iinfo(kind.to_pandas_dtype())
        return min(max(round(value), limits.min), limits.max)
    if pa.types.is_decimal(kind):
        return Decimal(f"{value:.{max(kind.scale, 0)}f}")
    if pa.types.is_boolean(kind):
        return value >= 0.5
    return kind.to_pandas_dtype()(value) if pa.types.is_floating(kind) else str(value)
