"""Columns picked by name, by a range such as Q1:Q25, or by a pattern such as Q*."""

import re
from collections.abc import Hashable, Iterable, Sequence
from fnmatch import fnmatchcase
from numbers import Integral

import pandas as pd

from karhunen._tables.names import listing, positions
from karhunen._text import quoted
from karhunen.errors import DataError

_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def names_columns(given: object) -> bool:
    """Whether `y` or `weights` is given by name, and not as values."""
    if isinstance(given, list | tuple | pd.Index):
        return len(given) > 0 and all(isinstance(each, str) for each in given)
    return isinstance(given, str | Integral)


def split_names(given: Iterable[str], known: Iterable[object]) -> tuple[Hashable, ...]:
    """Split lists at their commas, unless the whole is itself a name."""
    given = list(given)
    whole = {str(name) for name in known} if any("," in text for text in given) else set()
    parts = ([text] if text in whole else map(str.strip, text.split(",")) for text in given)
    return tuple(name for names in parts for name in names if name)


def _range(text: str, known: Sequence[Hashable], places: dict[str, int]) -> list[Hashable]:
    cuts = [(text[: m.start()].strip(), text[m.end() :].strip()) for m in re.finditer(":", text)]
    for ends in cuts:
        if all(end in places for end in ends):
            first, last = sorted(places[end] for end in ends)
            return list(known[first : last + 1])
    if all(map(_NUMBER.fullmatch, cuts[0])):  # Wavelengths, which seldom fall on round numbers.
        low, high = sorted(map(float, cuts[0]))
        numbers = ((name, _NUMBER.match(str(name))) for name in known)
        if found := [name for name, x in numbers if x and low <= float(x[0]) <= high]:
            return found
    positions(cuts[0] if len(cuts) == 1 else [text], known, "column")  # Says which is unknown.
    raise AssertionError


def expansion(name: object, known: Sequence[Hashable], places: dict[str, int]) -> list[Hashable]:
    """Return nothing for what is not a range or a pattern, or is a column's very name."""
    if not isinstance(name, str) or name in places:
        return []
    if found := [x for x in known if fnmatchcase(str(x), name)] if set(name) & set("*?[") else []:
        return found
    if "*" in name:
        raise DataError(f"There is no column {quoted(name)}. The names are {listing(known, 10)}.")
    return _range(name, known, places) if ":" in name else []


def places_of(known: Sequence[Hashable]) -> dict[str, int]:
    return {str(name): place for place, name in enumerate(known)}


def selected(wanted: Iterable[Hashable], known: Sequence[Hashable]) -> list[Hashable]:
    """Return the names that these stand for, each once."""
    places = places_of(known)
    names = [x for name in wanted for x in expansion(name, known, places) or [name]]
    return list(dict.fromkeys(known[place] for place in positions(names, known, "column")))
