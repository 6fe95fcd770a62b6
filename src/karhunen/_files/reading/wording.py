"""Pieces of the readers' notes and messages."""

from collections.abc import Iterable, Sequence


def quoted(text: object) -> str:
    """Return a user's text in quotes, short and on one line."""
    shown = str(text)
    shown = shown if len(shown) <= 60 else shown[:57] + "..."
    return '"' + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown) + '"'


def listed(items: Iterable[object], most: int = 5) -> str:
    words = [str(item) for item in items]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def columns_named(names: Sequence[str]) -> str:
    return f"column{'s' * (len(names) != 1)} {listed(map(quoted, names))}"


def rows_numbered(rows: Sequence[int]) -> str:
    return f"row{'s' * (len(rows) != 1)} {listed(rows)}"


def repeated(flag: str, values: Iterable[object]) -> str:
    return " ".join(f"{flag} {value}" for value in values)


def cell_place(name: str, row: int, column: str) -> str:
    return f"{name}, row {row}, column {quoted(column)}"
