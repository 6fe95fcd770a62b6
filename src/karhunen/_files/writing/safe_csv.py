"""CSV that a spreadsheet opens without running any of it."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import pandas as pd

from karhunen._tables.frames import numeric_type

Guard: TypeAlias = Callable[[str], str]

_FORMULA_STARTS = ("=", "+", "-", "@")
_SIGNED_WORDS = re.compile(r"[-+@/ ]*+[\w .,:%$€£]*+[-+/ ]*+")


def escape_formula(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if not cell.lstrip().startswith(_FORMULA_STARTS):
        return cell
    try:
        float(cell)
    except ValueError:
        return f"'{cell}"
    return cell


def escape_user_formula(cell: str) -> str:
    """Put an apostrophe before one of the user's own cells, only if it could compute something."""
    return cell if _SIGNED_WORDS.fullmatch(cell) else escape_formula(cell)


def _map_text(table: pd.DataFrame, function: Callable[[str], str]) -> pd.DataFrame:
    """Return a table with a function applied to all its text: cells, labels and headings."""

    def mapped(cell: Any) -> Any:
        return function(cell) if isinstance(cell, str) else cell

    for axis, labels in enumerate(table.axes):
        if any(isinstance(label, tuple) for label in labels[:1]):  # One cell, as in a workbook.
            labels = pd.Index([str(label) for label in labels], name=labels.name)
        labels = labels.map(mapped) if numeric_type(labels.dtype) is None else labels
        table = table.set_axis(labels.rename(mapped(labels.name)), axis=axis)
    for position, dtype in enumerate(table.dtypes):
        if numeric_type(dtype) is None and dtype.kind not in "mM":
            table.isetitem(position, table.iloc[:, position].astype(object).map(mapped))
    return table


def write_csv(
    table: pd.DataFrame,
    out: TextIO,
    index: bool = True,
    line_end: str = "\r\n",
    guard: Guard = escape_formula,
) -> None:
    """Write a table with its text guarded. The default line end has any line break quoted."""
    is_headed = index or any(map(str, table.columns))
    _map_text(table, guard).to_csv(out, index=index, header=is_headed, lineterminator=line_end)


def open_csv(path: Path) -> TextIO:
    # Without the byte order mark, Excel reads UTF-8 as a legacy encoding.
    return path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="")
