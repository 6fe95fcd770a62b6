"""Printing: results to standard output, everything else to standard error."""

import sys
import unicodedata
from collections.abc import Iterable
from typing import Any

_UNPRINTED = ("Cc", "Cs", "Zl", "Zp")
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(value: Any) -> str:
    """Return users' text with whatever a terminal would obey written out as an escape."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTED or c in _REORDERING else c
        for c in text
    )


def tell(kind: str, messages: Iterable[Any]) -> None:
    for message in messages:
        print(f"{kind}: {printable(message)}", file=sys.stderr)
