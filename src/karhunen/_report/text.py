"""Users' text and numbers, held to a length that a page can carry."""

import json
import re
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from karhunen._sources.arrays import Array
from karhunen._text import as_text, kept_apart, printable, shortened

_LABEL = 80
_SENTENCE = 1_000
_SENTENCES = 60
_QUOTED = re.compile('"[^"]*"')


def label(value: object, limit: int = _LABEL) -> str:
    return printable(shortened(as_text(value), limit))


def labels(values: Iterable[object], limit: int = _LABEL) -> list[str]:
    return kept_apart(list(map(as_text, values)), partial(label, limit=limit), limit // 4)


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


def rounded(values: Array, digits: int = 5) -> list[float | None]:
    return [
        float(f"{value:.{digits}g}") if is_known else None
        for value, is_known in zip(values.tolist(), np.isfinite(values).tolist(), strict=True)
    ]
