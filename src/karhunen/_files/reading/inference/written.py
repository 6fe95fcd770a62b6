"""A table's cells as its file has them, for output that must leave them unchanged."""

from contextlib import suppress

import numpy as np
import pandas as pd

from karhunen._files.reading.inference.columns import Column
from karhunen._files.reading.inference.notation import Table
from karhunen._files.reading.inference.spellings import SYMBOLS

_MAX_EXACT = 2**53
_FLAGS = {"TRUE": True, "FALSE": False}


def as_written(table: Table, columns: list[Column]) -> pd.DataFrame:
    """Return the columns' text, without the numbers that another reader would take otherwise."""
    found = {}
    for column in columns:
        text = table.cells.columns[column.position].to_pandas().astype(object)
        if column.is_numeric:
            plain = text.str.strip().str.strip(f"{SYMBOLS} ")
            is_same = np.fromiter(map(_number, plain), float, len(plain)) == column.values
            text = text.where(is_same | np.isnan(column.values))
        found[column.name] = text
    return pd.DataFrame(found, dtype=object)


def _number(text: object) -> float:
    with suppress(ValueError):
        return float(str(text))
    return np.nan


def restored(
    table: pd.DataFrame, read: pd.DataFrame, written: pd.DataFrame, is_typed: bool
) -> pd.DataFrame:
    """Return a table made from the `read` one, with every cell that it has kept as it was written.

    A format that `is_typed` keeps numbers and dates as such, wherever it can hold them exactly.
    """
    table = table.copy()
    for name in [name for name in written if name in table]:
        column, text = table[name], written[name].set_axis(table.index)
        is_kept = text.notna() & (read[name].notna() | column.isna())
        is_long = column.dtype.kind == "f" and (column.abs() >= _MAX_EXACT).any()
        is_rounded = is_long and text.dropna().str.fullmatch(r"\s*-?\d+\s*").all()
        is_exact = column.dtype.kind in "iufM" and getattr(column.dtype, "tz", None) is None
        if not is_typed:
            table[name] = text.where(is_kept, column.astype(object))
        elif text.notna().any() and text.dropna().isin(_FLAGS).all():
            table[name] = text.map(_FLAGS)
        elif is_rounded or not is_exact:
            table[name] = text.where(is_kept, column.astype(object).map(str, na_action="ignore"))
    return table
