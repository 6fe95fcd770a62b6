"""Users' text, held to a length that a page can carry."""

import re
from collections.abc import Sequence

_LABEL = 80
_SENTENCE = 1_000
_SENTENCES = 60
_CONTROLS = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_QUOTED = re.compile('"[^"]*"')


def label(value: object, limit: int = _LABEL) -> str:
    """Cut long text in the middle, since labels often differ only at the end."""
    text = str(value)
    if len(text) > limit:
        tail = limit // 4
        text = f"{text[: limit - tail - 1]}…{text[-tail:]}"
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text)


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
