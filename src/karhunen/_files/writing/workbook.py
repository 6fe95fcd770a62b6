"""Tables as the sheets of an .xlsx workbook, in which text is always text."""

import datetime
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter

from karhunen.errors import FileError, LimitError

_MAX_ROWS, _MAX_COLUMNS, _MAX_NAME = 1_048_576, 16_384, 31
_WIDTH = 14
_MAX_WHOLE = 10**15
"""A spreadsheet keeps 15 digits."""


def sheet_name(name: str) -> str:
    return (name if len(name) <= _MAX_NAME else name.replace("supplementary", "sup"))[:_MAX_NAME]


def write_workbook(tables: Mapping[str, pd.DataFrame], path: Path, index: bool = True) -> None:
    for name, table in tables.items():
        if len(table) >= _MAX_ROWS or table.shape[1] >= _MAX_COLUMNS:
            raise LimitError(
                f"The table {name} is {len(table):,} x {table.shape[1]:,}, and a sheet holds "
                f"{_MAX_ROWS:,} x {_MAX_COLUMNS:,} with its headings. Write CSV instead."
            )
    options = {"constant_memory": True, "use_zip64": True}
    try:
        with xlsxwriter.Workbook(
            path, options | {"default_date_format": "yyyy-mm-dd hh:mm"}
        ) as book:
            bold = book.add_format({"bold": True})
            for name, table in tables.items():
                sheet = book.add_worksheet(sheet_name(name))
                sheet.freeze_panes(1, int(index))
                sheet.set_column(0, table.shape[1], _WIDTH)
                for column, heading in enumerate([table.index.name] * index + list(table.columns)):
                    _write_cell(sheet, 0, column, heading, bold)
                for row, cells in enumerate(table.itertuples(index, name=None), 1):
                    for column, cell in enumerate(cells):
                        _write_cell(sheet, row, column, cell, None)
    except xlsxwriter.exceptions.XlsxFileError as error:
        raise FileError(f"The workbook could not be written: {error}.") from None


def _write_cell(sheet: Any, row: int, column: int, cell: Any, style: Any) -> None:
    if isinstance(cell, bool | np.bool_):
        sheet.write_boolean(row, column, bool(cell), style)
    elif isinstance(cell, int | np.integer) and abs(int(cell)) >= _MAX_WHOLE:
        sheet.write_string(row, column, str(cell), style)
    elif isinstance(cell, int | float | np.integer | np.floating) and math.isfinite(cell):
        sheet.write_number(row, column, cell, style)
    elif pd.isna(cell):
        return
    elif isinstance(cell, datetime.date) and getattr(cell, "tzinfo", None) is None:
        sheet.write_datetime(row, column, cell)
    else:
        sheet.write_string(row, column, str(cell).encode(errors="backslashreplace").decode(), style)
