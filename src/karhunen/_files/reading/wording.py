"""What the readers call columns, rows and cells, in tables, notes and messages."""

import re
from collections.abc import Collection, Hashable, Sequence

from karhunen._messages import Option, listed, listing, quoted

_QUOTATION = re.compile(r'(Skipped .*?), starting ".*"( \([\w=-]+\)\.)$', re.DOTALL)


def default_names(count: int) -> list[str]:
    """Return V1, V2 and so on, for columns that have no names."""
    return [f"V{j + 1}" for j in range(count)]


def columns_named(names: Collection[Hashable]) -> str:
    return f"column{'s' * (len(names) != 1)} {listing(names)}"


def rows_numbered(rows: Sequence[int]) -> str:
    return f"row{'s' * (len(rows) != 1)} {listed(rows)}"


def cell_place(name: str, row: int, column: str) -> str:
    return f"{name}, row {row}, column {quoted(column)}"


def skipped_note(what: str, start: str, option: str) -> str:
    """Return the note on a title, a remark or a footnote, with the option that keeps it."""
    return f"Skipped {what}, starting {quoted(start)} ({Option(option)})."


def without_quotation(note: str) -> str:
    """Return a note without any words that `skipped_note` quoted, which may name people."""
    return _QUOTATION.sub(r"\1\2", note)


class LeftOutNote(str):
    """A note on columns that were left out, which a user who chose the columns need not see."""
