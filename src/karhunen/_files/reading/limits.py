"""The sizes past which a file is refused. docs/files.md states them."""

from karhunen.errors import LimitError

MAX_COLUMNS = 1_000_000
MAX_LINE_CHARACTERS = 2**25
MAX_WORKBOOK_BYTES = 2 * 10**9
"""Of a workbook's content, once unpacked."""
MAX_SHEET_CELLS = 50_000_000
"""In the rectangle that holds a sheet's values."""

TOO_LARGE_REMEDY = "Read it in blocks with `karhunen.scan` or `karhunen reduce`."


def check_width(name: str, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise LimitError(
            f"{name} has {n_columns:,} columns, and the limit for a table is {MAX_COLUMNS:,}. "
            "Save the numbers as .npy, and read that with `karhunen.scan` or `karhunen reduce`."
        )
