"""Printing: results to standard output, everything else to standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from karhunen._text import printable


def tell(kind: str, messages: Iterable[Any]) -> None:
    for message in messages:
        print(f"{kind}: {printable(message)}", file=sys.stderr)
