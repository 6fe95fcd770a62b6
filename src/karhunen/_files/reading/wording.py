"""Pieces of the readers' notes and messages."""

from collections.abc import Sequence

from karhunen._text import listed, quoted


def columns_named(names: Sequence[str]) -> str:
    return f"column{'s' * (len(names) != 1)} {listed(map(quoted, names))}"


def rows_numbered(rows: Sequence[int]) -> str:
    return f"row{'s' * (len(rows) != 1)} {listed(rows)}"


def cell_place(name: str, row: int, column: str) -> str:
    return f"{name}, row {row}, column {quoted(column)}"
