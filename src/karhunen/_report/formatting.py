"""Users' text and numbers as people read them, held to a length that a page can carry."""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from karhunen._messages import as_text, kept_apart, printable, shortened
from karhunen._results.captions import Format
from karhunen._sources.arrays import Array

_LABEL = 80
_SENTENCE = 1_000
_SENTENCES = 60
_QUOTED = re.compile('"[^"]*"')
BLANK = "–"
_PLAIN = (1e-4, 1e12)
"""Sizes written without an exponent."""
_RANGE = 1e4
"""The greatest ratio between numbers that share even decimals."""
_LEAST_P = 0.001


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


def number_writer(format: Format, among: Array) -> Callable[[complex], str]:
    """Return a function that writes a number to stand among these others."""
    sizes = np.abs(among)
    write = _real_writer(format, sizes[np.isfinite(sizes) & (sizes > 0)])

    def real(value: float) -> str:
        if math.isinf(value):
            return "∞" if value > 0 else "-∞"
        return BLANK if math.isnan(value) else write(value)

    def any_number(value: complex) -> str:
        if not isinstance(value, complex) or math.isnan(value.real):
            return real(value.real)
        return f"{real(value.real)} {'-' if value.imag < 0 else '+'} {real(abs(value.imag))}i"

    return any_number


def _real_writer(format: Format, sizes: Array) -> Callable[[float], str]:
    largest, smallest = float(sizes.max(initial=0)), float(sizes.min(initial=np.inf))
    if format == "p":
        return lambda value: f"< {_LEAST_P}" if value < _LEAST_P else f"{value:.3f}"
    if format == "percent":
        places = min(max(_places(100 * largest, 3), 1), 6)
        return lambda value: f"{value:z.{places}%}"
    if format == "aligned" and (not largest or _PLAIN[0] <= largest < _PLAIN[1]):
        places = max(_places(largest, 3), min(_places(largest, 5), 3))
        return lambda value: _fixed(value, places, largest)
    if format == "even" and _PLAIN[0] <= smallest <= largest < min(_RANGE * smallest, _PLAIN[1]):
        places = max(_places(largest, 4), _places(smallest, 2))
        return lambda value: _fixed(value, places, largest)
    return _datum if format == "datum" else _significant


def _places(size: float, digits: int) -> int:
    """Return the decimal places that give a number so many significant digits."""
    exponent = int(f"{size:.{digits - 1}e}".partition("e")[2])
    return max(digits - 1 - exponent, 0)


def _fixed(value: float, places: int, largest: float) -> str:
    return f"{value:z{',' if largest >= 10_000 else ''}.{places}f}"


def _significant(value: float, digits: int = 4) -> str:
    if _PLAIN[0] <= abs(value) < _PLAIN[1]:
        return _fixed(value, _places(value, digits), abs(value))
    return f"{value:.{digits - 1}e}" if value else "0"


def _datum(value: float) -> str:
    digits, mark, exponent = _significant(value, 7).partition("e")
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + mark + exponent
