"""Users' text made fit to show in a message, a terminal, a figure or a page."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import takewhile

_UNPRINTED = ("Cc", "Cs", "Zl", "Zp")
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff")
_QUOTED_LETTERS = 60
_CONTEXT = 4
MIDNIGHT = " 00:00:00"


def as_text(value: object) -> str:
    """A date is written as it was typed, without the time of day that pandas gives it."""
    return str(value).removesuffix(MIDNIGHT) if isinstance(value, datetime) else str(value)


def printable(value: object) -> str:
    """Write out as an escape whatever a display would obey and not show."""
    text = as_text(value)
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTED or c in _REORDERING else c
        for c in text
    )


def shortened(text: str, limit: int) -> str:
    """Cut long text in the middle, since names often differ only at the end."""
    tail = max((limit - 1) // 3, 1)
    return text if len(text) <= limit else f"{text[: limit - tail - 1]}…{text[-tail:]}"


def quoted(name: object) -> str:
    """Return a name on one short line, in quotes if it is text."""
    text = printable(shortened(as_text(name), _QUOTED_LETTERS))
    return f'"{text}"' if isinstance(name, str) else text


def listed(items: Iterable[object], limit: int = 5) -> str:
    """Return `a, b and c`, with a count in place of the items past the limit."""
    items = list(items)
    words = [str(item) for item in items[:limit]]
    if len(items) > limit:
        words.append(f"{len(items) - limit:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def kept_apart(texts: Sequence[str], cut: Callable[[str], str], head: int) -> list[str]:
    """Cut names short. Any that would then be alike show their head, and where they differ."""
    alike: dict[str, set[str]] = {}
    for text in texts:
        alike.setdefault(cut(text), set()).add(text)
    shown: dict[str, str] = {}
    for short, group in alike.items():
        if len(group) == 1:
            shown[group.pop()] = short
            continue
        shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*group, strict=False))
        start = sum(1 for _ in shared) - _CONTEXT
        if start <= head + 1:
            shown |= dict.fromkeys(group, short)
        else:  # Some may differ again further on.
            joined = [f"{text[:head]}…{text[start:]}" for text in group]
            shown |= zip(group, kept_apart(joined, cut, head + _CONTEXT + 3), strict=True)
    return [shown[text] for text in texts]


def natural_order(text: str) -> list[str | int]:
    """Return a key that sorts part-2 before part-10."""
    pieces = re.split(r"([0-9]{1,100})", text)
    return [int(piece) if i % 2 else piece for i, piece in enumerate(pieces)]
