"""A user's table written again with estimates in its blanks, and every other cell as it was."""

import io
import posixpath
import re
import zipfile
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from xlsxwriter.utility import xl_col_to_name

from karhunen._files.atomic import atomic
from karhunen._files.export import write_table
from karhunen._files.reading.parsing.written import Original
from karhunen._files.writing.safe_csv import escape_user_formula
from karhunen._files.writing.workbook import PROPERTIES, sign_properties
from karhunen._messages import listing
from karhunen._tables.arrow_columns import is_vector
from karhunen._tables.attached import conventions_of

_MAX_EXACT = 2**53
_FLAGS = {"TRUE": True, "FALSE": False}
_BOOK, _LINKS = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
_ROW = re.compile(rb'(<row\b[^>]*?\br="(\d+)"[^>]*(?<!/)>)(.*?)</row>', re.DOTALL)
_CELL = re.compile(rb"<c\b([^>]*?)(?:/>|>(.*?)</c>)", re.DOTALL)
_PLACE, _STYLE = re.compile(rb'\br="([A-Z]+)\d+"'), re.compile(rb'\bs="\d+"')
_SPANS = re.compile(rb'\sspans="[^"]*"')
_TYPES = "[Content_Types].xml"
_CHAIN = re.compile(rb"<(?:Override|Relationship)\b[^>]*calcChain\.xml[^>]*/>")
_FOLLOWS_CELLS = re.compile(rb"<f [^>]*\bt=|<f\b[^>]*>[^<]*(?:[A-Z]\$?\d|\[)")
"""A formula that is shared with other cells, or that refers to any."""
_CALCULATION = re.compile(rb"<calcPr\b(?![^>]*fullCalcOnLoad)")


@dataclass(frozen=True)
class CompletedTable:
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
        suffix = path.suffix.lower()
        if suffix == ".parquet" and (arrow := self._arrow()) is not None:
            table, rounded = _with_estimates(arrow, self.estimates, self.originals)
            with atomic(path) as temporary:
                pq.write_table(table, temporary)
            note = f"Rounded the estimates in {listing(rounded)}, to keep their type."
            return [note] if rounded else []
        is_one_book = suffix == ".xlsx" and len(self.originals) == 1
        if is_one_book and (book := _fill_workbook(self.originals[0], self.estimates)):
            with atomic(path) as temporary:
                temporary.write_bytes(book)
            return []
        cells = self.as_text() if suffix == ".csv" else self._typed(suffix)
        write_table(cells, path, False, escape_user_formula)
        is_book = suffix == ".xlsx" and any(each.sheet for each in self.originals)
        return ["Only the table was written, without the rest of its workbook."] * is_book

    def as_text(self) -> pd.DataFrame:
        """Return the cells for CSV: as they were written, wherever that is known."""
        table = self._with_every_column()
        units = conventions_of(self.read).units
        for name, text in self._text().items():
            others = table[name].astype(object)
            if units.get(name) == "%":  # Without its sign, a spreadsheet reads it 100 times larger.
                others = others.map("{}%".format, na_action="ignore")
            table[name] = text.where(self._is_kept(name, text), others)
        return table.rename(columns=self.originals[0].headings) if self.originals else table

    def _typed(self, suffix: str) -> pd.DataFrame:
        """Return the cells for xlsx or Parquet: numbers and dates stay such where that is exact."""
        table = self._with_every_column()
        stored = self._sheet_values()
        for name, text in self._text().items():
            column, is_kept = table[name], self._is_kept(name, text)
            is_exact = column.dtype.kind in "iufM" and getattr(column.dtype, "tz", None) is None
            cells = stored[name].where(is_kept, column.astype(object)) if name in stored else None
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
                names = [x.name for x in cells.schema if not pa.types.is_floating(x.type)]
                names = [x for x in names if x not in self.estimates and not x.startswith("__")]
                stored = cells.select([x for x in names if f"{x}_0" not in table]).to_pydict()
                frames.append(pd.DataFrame(stored, range(len(cells)), dtype=object))
        for name, column in self._joined(frames).items():
            table[name] = column
        return table


def _is_rounded(column: pd.Series, text: pd.Series) -> bool:
    """Whether whole numbers, as written, have more digits than their column could hold."""
    if column.dtype.kind not in "fO" or not text.dropna().str.fullmatch(r"\s*-?\d+\s*").all():
        return False
    return bool((pd.to_numeric(column, errors="coerce").abs() >= _MAX_EXACT).any())


def _is_one_clock(cells: pd.Series) -> bool:
    is_clock = pd.api.types.infer_dtype(cells) in ("date", "time", "timedelta")
    return is_clock and len(set(map(type, cells.dropna()))) == 1


def _with_estimates(
    table: Any, estimates: pd.DataFrame, originals: list[Original]
) -> tuple[Any, list[str]]:
    """Return an Arrow table with estimates of its columns' types, and which were rounded."""
    starts = np.cumsum([0, *(len(each.arrow) for each in originals)])
    rows = [start + each.rows - 1 for start, each in zip(starts, originals, strict=False)]
    placed = estimates.set_axis(np.concatenate(rows))
    rounded = []
    for j, field in enumerate(table.schema):
        is_list = is_vector(field.type)
        if is_list:
            names = [x for x in placed if str(x).rpartition("_")[0] == field.name]
        else:
            names = [field.name] if field.name in placed else []
        if not names:
            continue
        kind = field.type.value_type if is_list else field.type
        cells = table.column(j).to_pylist()
        width = max(len(x or ()) for x in cells) if is_list else 0
        for name in names:
            for row, value in placed[name].dropna().items():
                if is_list:
                    cells[row] = cells[row] or [None] * width
                    cells[row][int(name.rpartition("_")[2])] = _in_type(value, kind)
                else:
                    cells[row] = _in_type(value, kind)
        rounded += [field.name] * pa.types.is_integer(kind)
        table = table.set_column(j, field, pa.array(cells, field.type))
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


# An xlsx workbook with some cells filled in, and its sheets, formats, formulas and charts intact.
# Libraries that edit workbooks drop charts and the results of formulas, so this edits the XML.


def _fill_workbook(original: Original, estimates: pd.DataFrame) -> bytes | None:
    """Return the workbook with the estimates; None if it is no xlsx.

    A blank that is a formula of other cells stays, and follows them.
    """
    if (sheet := original.sheet) is None or original.rows is None:
        return None
    cells: dict[int, dict[bytes, Any]] = {}
    for name, column in estimates.set_axis(original.rows).items():
        letters = xl_col_to_name(sheet.first_column + original.places[name]).encode()
        for row, value in column.dropna().items():
            cells.setdefault(row, {})[letters] = value
    with sheet.workbook.open() as stream:
        if not zipfile.is_zipfile(stream):
            return None
        with zipfile.ZipFile(stream) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    is_plain = b"macroEnabled" not in members.get(_TYPES, b"macroEnabled")
    if not (is_plain and _BOOK in members and (part := _part_of(sheet.name, members)) in members):
        return None
    members[part] = _ROW.sub(partial(_fill_row, cells), members[part])
    if cells:
        return None
    # The order of calculation may name a formula that has gone. Spreadsheets make it anew.
    members.pop("xl/calcChain.xml", None)
    for name in (_TYPES, _LINKS):
        members[name] = _CHAIN.sub(b"", members[name])
    # Formulas that refer to the filled cells have results from before.
    members[_BOOK] = _CALCULATION.sub(b'<calcPr fullCalcOnLoad="1"', members[_BOOK])
    if PROPERTIES in members:
        members[PROPERTIES] = sign_properties(members[PROPERTIES], "rows")
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def _part_of(sheet: str, members: dict[str, bytes]) -> str:
    """Return the name in the archive of a sheet's XML."""
    entries = ElementTree.fromstring(members[_BOOK]).iterfind(".//{*}sheet")
    named = (entry for entry in entries if entry.get("name") == sheet)
    keys = [value for entry in named for key, value in entry.items() if key.endswith("}id")]
    links = ElementTree.fromstring(members[_LINKS])
    targets = (link.get("Target", "") for link in links if link.get("Id") in keys)
    return posixpath.join("/xl", next(targets, "")).lstrip("/")


def _fill_row(cells: dict[int, dict[bytes, Any]], row: re.Match[bytes]) -> bytes:
    """Return a row with its estimates, which are then taken out of `cells`."""
    if (number := int(row[2])) not in cells:
        return row[0]
    placed = [(_PLACE.search(cell[1]), cell) for cell in _CELL.finditer(row[3])]
    old = {place[1]: cell for place, cell in placed if place}
    if len(old) < len(placed):
        return row[0]
    new = {letters: cell[0] for letters, cell in old.items()}
    for letters, value in cells.pop(number).items():
        if letters in old and _FOLLOWS_CELLS.search(old[letters][2] or b""):
            continue
        style = _STYLE.search(old[letters][1]) if letters in old else None
        start = b'<c r="%s%d" %s' % (letters, number, style[0] if style else b"")
        if isinstance(value, float):
            new[letters] = start + f"><v>{float(value)!r}</v></c>".encode()
        else:  # An answer in words, or more digits than a sheet's numbers have.
            text = escape(str(value)).encode()
            new[letters] = start + b' t="inlineStr"><is><t>%s</t></is></c>' % text
    ordered = (new[letters] for letters in sorted(new, key=lambda x: (len(x), x)))
    return _SPANS.sub(b"", row[1]) + b"".join(ordered) + b"</row>"
