"""Printing: results to standard output, everything else to standard error."""

import codecs
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

from karhunen._messages import printable


def tell(kind: str, messages: Iterable[Any]) -> None:
    for message in messages:
        print(f"{kind}: {printable(message)}", file=sys.stderr)


def print_csv(table: Any, index: bool, guard: Callable[[str], str]) -> None:
    """Print a table as CSV, with its text made printable and passed through `guard`.

    Into a pipe or a file it is UTF-8, and its line breaks stay as they are.
    """
    from karhunen._files.writing.safe_csv import write_csv

    out: Any = sys.stdout
    shown = r".+|\n" if out.isatty() else r"[^\n\t]+"
    if hasattr(out, "buffer") and not out.isatty():
        out.flush()
        out = codecs.getwriter("utf-8")(out.buffer, "backslashreplace")

    def cell(text: str) -> str:
        return guard(re.sub(shown, lambda match: printable(match[0]), text))

    write_csv(table, out, index, "\n", cell)
