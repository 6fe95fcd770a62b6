"""Users' text, held to a length that a page can carry."""

import re
from collections.abc import Sequence

from karhunen._text import printable, shortened

_LABEL = 80
_SENTENCE = 1_000
_SENTENCES = 60
_QUOTED = re.compile('"[^"]*"')


def label(value: object, limit: int = _LABEL) -> str:
    return printable(shortened(str(value), limit))


def prose(text: str, limit: int = _SENTENCE) -> str:
    """Shorten the names that a long passage quotes before its own words."""
    if len(text) > limit:
        text = _QUOTED.sub(lambda name: label(name[0]), text)
    return label(text, limit)


def sentences(lines: Sequence[str]) -> list[str]:
    shown = [prose(line) for line in lines[:_SENTENCES]]
    if left := len(lines) - len(shown):
        shown.append(f"And {left:,} more, which --json prints.")
    return shown
