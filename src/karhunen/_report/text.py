"""Users' text, held to a length that a page can carry."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile

from karhunen._text import printable, shortened

_LABEL = 80
_SENTENCE = 1_000
_SENTENCES = 60
_QUOTED = re.compile('"[^"]*"')


def label(value: object, limit: int = _LABEL) -> str:
    return printable(shortened(str(value), limit))


def labels(values: Iterable[object], limit: int = _LABEL) -> list[str]:
    """Names that would be cut to the same text show instead where they first differ."""
    texts, alike = list(map(str, values)), defaultdict(set)
    for text in texts:
        alike[label(text, limit)].add(text)
    shown = {}
    for short, group in alike.items():
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*group, strict=False))
        start, head = sum(1 for _ in shared) - 4 if len(group) > 1 else 0, limit // 4
        for text in group:
            differing = f"{text[:head]}…{text[start:]}" if start > head else text
            shown[text] = label(differing, limit) if len(group) > 1 else short
    return [shown[text] for text in texts]


def as_script(data: object) -> str:
    """Return JSON with no "<" in it, so that no label can close its element or open a comment."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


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
