"""Tables as the sheets of an .xlsx workbook, in which text is always text."""

import datetime
import math
import re
import zipfile
from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from karhunen._files.atomic import Location, expand_home
from karhunen._files.folders import check_replaceable
from karhunen._messages import as_text
from karhunen.errors import FileError, LimitError

_MAX_ROWS, _MAX_COLUMNS, _MAX_NAME = 1_048_576, 16_384, 31
_WIDTH = 14
_OTHER_FILES = ".csv .tsv .txt .xls .ods .parquet .html .json .npy .npz".split()
_MAX_CHARACTERS = 32_767
_FIRST_DAY = datetime.datetime(1900, 3, 1)
"""Before it, spreadsheets have no dates or disagree on them."""
_CLOCKS = {
    "date": "yyyy-mm-dd",
    "moment": "yyyy-mm-dd hh:mm:ss",
    "time": "hh:mm:ss",
    "span": "[h]:mm:ss",
}
_MAX_WHOLE = 10**15
"""A spreadsheet keeps 15 digits."""
Content = Literal["tables", "rows"]
"""The tables of an analysis, or one table with a row for each of a file's."""
PROPERTIES = "docProps/core.xml"
_SAVED = datetime.datetime(2000, 1, 1)
_LAST_SAVE = re.compile(rb"<(?:\w+:)?(lastModifiedBy|modified)\b[^>]*?(?:/>|>([^<]*)</[^>]+>)")
_ELEMENTS = (
    '<lastModifiedBy xmlns="http://schemas.openxmlformats.org/package/2006/metadata/'
    'core-properties">{}</lastModifiedBy><dcterms:modified xmlns:dcterms="http://purl.org/dc/terms/"'
    ' xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="dcterms:W3CDTF">{}'
    "</dcterms:modified>"
)


def _sheet_name(name: str) -> str:
    return (name if len(name) <= _MAX_NAME else name.replace("supplementary", "sup"))[:_MAX_NAME]


def write_workbook(
    tables: Mapping[str, pd.DataFrame], path: Path, content: Content, index: bool = True
) -> None:
    import xlsxwriter  # Not at the top, as most commands write no workbook.

    for name, table in tables.items():
        if len(table) >= _MAX_ROWS or table.shape[1] >= _MAX_COLUMNS:
            raise LimitError(
                f"The table {name} is {len(table):,} x {table.shape[1]:,}, and a sheet holds "
                f"{_MAX_ROWS:,} x {_MAX_COLUMNS:,} with its headings. Write CSV instead."
            )
    options = {"constant_memory": True, "use_zip64": True}
    try:
        with xlsxwriter.Workbook(path, options) as book:
            book.set_properties({"author": _mark(content)[0], "created": _SAVED})
            bold = book.add_format({"bold": True})
            clocks = {kind: book.add_format({"num_format": form}) for kind, form in _CLOCKS.items()}
            for name, table in tables.items():
                sheet = book.add_worksheet(_sheet_name(name))
                sheet.freeze_panes(1, int(index))
                sheet.set_column(0, table.shape[1], _WIDTH)
                for column, heading in enumerate([table.index.name] * index + list(table.columns)):
                    _write_cell(sheet, 0, column, heading, bold, clocks)
                for row, cells in enumerate(table.itertuples(index, name=None), 1):
                    for column, cell in enumerate(cells):
                        _write_cell(sheet, row, column, cell, None, clocks)
    except xlsxwriter.exceptions.XlsxFileError as error:
        raise FileError(f"The workbook could not be written: {error}.") from None


class _Exact(float):
    """XlsxWriter formats a number with 16 digits, and a double may need 17."""

    def __format__(self, _: str) -> str:
        return float.__repr__(self).removesuffix(".0").upper()


def _clock_kind(cell: Any) -> str | None:
    """Return the kind of a date or time, if a sheet can hold it exactly."""
    if isinstance(cell, datetime.timedelta):
        is_finer = cell.microseconds % 1000 or getattr(cell, "nanoseconds", 0)
        return None if cell.days < 0 or is_finer else "span"
    is_finer = getattr(cell, "microsecond", 0) % 1000 or getattr(cell, "nanosecond", 0)
    if is_finer or getattr(cell, "tzinfo", None):
        return None
    if isinstance(cell, datetime.time):
        return "time"
    if not isinstance(cell, datetime.date) or cell.toordinal() < _FIRST_DAY.toordinal():
        return None
    has_time = isinstance(cell, datetime.datetime) and cell.time() != datetime.time()
    return "moment" if has_time else "date"


def _write_cell(sheet: Any, row: int, column: int, cell: Any, style: Any, clocks: Any) -> None:
    if isinstance(cell, bool | np.bool_):
        sheet.write_boolean(row, column, bool(cell), style)
    elif isinstance(cell, int | np.integer) and abs(int(cell)) >= _MAX_WHOLE:
        sheet.write_string(row, column, str(cell), style)
    elif (isinstance(cell, int | float | np.integer | np.floating) and math.isfinite(cell)) or (
        isinstance(cell, Decimal) and Decimal(str(float(cell))) == cell
    ):
        sheet.write_number(row, column, _Exact(cell), style)
    elif pd.isna(cell) is True:
        return
    elif kind := _clock_kind(cell):
        sheet.write_datetime(row, column, cell, clocks[kind])
    else:
        text = as_text(cell)
        if len(text) > _MAX_CHARACTERS:
            raise LimitError(
                f"Row {row + 1:,}, column {column + 1:,} has {len(text):,} characters, and a cell "
                f"of a workbook holds {_MAX_CHARACTERS:,}. Write CSV or Parquet instead."
            )
        sheet.write_string(row, column, text.encode(errors="backslashreplace").decode(), style)


# The mark by which karhunen knows a workbook that it wrote, and that nobody has saved since. It
# stands where a workbook says who saved it last and when, which every spreadsheet rewrites.


def _mark(content: Content) -> tuple[str, str]:
    """Return the author and the time of saving that mark a workbook as karhunen's."""
    return f"karhunen ({content})", f"{_SAVED.isoformat()}Z"


def sign_properties(properties: bytes, content: Content) -> bytes:
    """Return the XML of a workbook's properties, with the mark in it."""
    start, closing, end = _LAST_SAVE.sub(b"", properties).rpartition(b"</")
    mark = _ELEMENTS.format(*_mark(content)).encode()
    return start + mark + closing + end if closing else properties


def is_signed(path: Path, content: Content) -> bool:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(PROPERTIES) as member:
            saved = dict(_LAST_SAVE.findall(member.read(2**16)))
    except (zipfile.BadZipFile, KeyError, OSError):
        return False
    author, time = map(str.encode, _mark(content))
    return saved.get(b"lastModifiedBy") == author and saved.get(b"modified") == time


def is_workbook(path: Location) -> bool:
    """Whether to export to a workbook and not a folder, refusing a name that suits neither."""
    suffix = Path(path).suffix.lower()
    if suffix != ".xlsx" and (expand_home(path).is_file() or suffix in _OTHER_FILES):
        raise FileError(
            f"Cannot write the tables to {path}: there are several, so they need a folder, which "
            "gets a CSV file for each, or a name that ends in .xlsx."
        )
    return suffix == ".xlsx"


def check_own_workbook(path: Path, content: Content, force: bool) -> None:
    """Refuse to replace a workbook, unless karhunen saved it last, with such content."""
    check_replaceable(path, partial(is_signed, content=content), force)
