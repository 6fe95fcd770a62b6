"""A table's cells as its file has them, for output that must leave them unchanged."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.parsing.column_types import Column
from karhunen._files.reading.parsing.numbers import TextTable
from karhunen._files.reading.parsing.spellings import SYMBOLS
from karhunen._sources.arrays import Array


@dataclass(frozen=True)
class Original:
    """What one file holds, in the terms of its own format."""

    text: pd.DataFrame | None = None
    """Of delimited text or a sheet, each cell as it is written."""
    rows: Array | None = None
    """The file's number, from 1, for each row that was read."""
    places: Mapping[str, int] = field(default_factory=dict)
    """Each column's position among the cells of a row."""
    headings: Mapping[str, str] = field(default_factory=dict)
    """Each column's heading as it is written; empty if it has none."""
    sheet: "Sheet | None" = None
    arrow: Any = None
    """Of Parquet, the whole table."""


@dataclass(frozen=True)
class Sheet:
    """The values on one sheet of a workbook, and where they stand."""

    workbook: InputFile
    name: str
    first_column: int
    values: list[list[Any]]
    """Numbers, text, dates and times, from the sheet's first row."""


Written = list[Original] | None
"""If it is a list, a reader adds to it what the file holds."""


def as_written(table: TextTable, columns: list[Column]) -> Original:
    """Return the cells as the file has them, except numbers that another reader would misread."""
    texts = {}
    for column in columns:
        text = table.cells.columns[column.position].to_pandas().astype(object)
        if column.is_numeric:
            plain = text.str.strip().str.strip(f"{SYMBOLS} ")
            is_same = np.fromiter(map(_float_or_nan, plain), float, len(plain)) == column.values
            text = text.where(is_same | np.isnan(column.values))
        texts[column.name] = text
    header = table.layout.header
    places = {column.name: column.position for column in columns}
    headings = {name: header[j] if header else "" for name, j in places.items()}
    return Original(pd.DataFrame(texts, dtype=object), table.cells.rows, places, headings)


def _float_or_nan(text: object) -> float:
    with suppress(ValueError):
        return float(str(text))
    return np.nan
