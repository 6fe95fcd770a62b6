"""Finding rows and columns by name, by a range such as Q1:Q25, or by a pattern such as Q*."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from itertools import filterfalse, islice
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import MIDNIGHT, listing, plural, quoted
from karhunen._sources.arrays import Array
from karhunen.errors import DataError

_SEARCHED = 20_000
"""Names compared when looking for a near match."""
_FIRST_NUMBER = re.compile(r"(\D*)(\d+(?:[.,]\d+)?)((?:\D.*)?)")
_LAST_NUMBER = re.compile(r"(.*?)(\d+(?:[.,]\d+)?)(\D*)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def at_the_ends(count: int, reach: int = 1000) -> list[int]:
    """Return the positions worth a closer look: in a wide table, what is not data is at an end."""
    return [*range(min(reach, count)), *range(max(count - reach, reach), count)]


def component_names(count: int) -> list[str]:
    return [f"PC{number}" for number in range(1, count + 1)]


def _near(name: Hashable, known: Iterable[Hashable]) -> list[Hashable]:
    by_text = {str(each).casefold(): each for each in islice(known, _SEARCHED)}
    return [by_text[text] for text in get_close_matches(str(name).casefold(), by_text)]


def as_names(given: Any) -> list[Hashable]:
    """Return one name, several or none as a list."""
    if given is None:
        return []
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def suggestion(name: Hashable, known: Sequence[Hashable]) -> str:
    """Return a sentence with the known names nearest to an unknown one."""
    if near := _near(name, known):
        return f"Did you mean {' or '.join(map(quoted, near))}?"
    return f"The names are {listing(known, 10)}."


def check_distinct(names: Iterable[Hashable]) -> None:
    if len(set(names := list(names))) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DataError(
            f"Duplicate column names: {listing(repeated)}. Give each column its own name, "
            "so that new rows can be matched to the model."
        )


def _is_flag(name: object) -> bool:
    return isinstance(name, bool | np.bool_)


def positions(wanted: Iterable[Hashable], known: Sequence[Hashable], what: str) -> list[int]:
    """Return where each wanted name stands. `what` says what a name is, for the message."""
    wanted = list(wanted)
    if any(map(_is_flag, wanted)) and not any(map(_is_flag, known)):  # True would find the label 1.
        mask, names = list(filter(_is_flag, wanted)), list(filterfalse(_is_flag, wanted))
        if len(mask) != len(known):
            raise DataError(
                f"The table has {plural(len(known), what)}, and the mask of true and false has "
                f"{len(mask):,}. Give one for each {what}, or give names."
            )
        return [*np.flatnonzero(np.array(mask)).tolist(), *positions(names, known, what)]
    if unusable := [name for name in wanted if not isinstance(name, Hashable)]:
        raise DataError(f"{unusable[0]!r} is not the name of a {what}. Give a list of names.")
    places = {name: place for place, name in enumerate(known)}
    # A name typed on the command line is text, even if the label is a number.
    typed: dict[str, Hashable] = {}
    if not all(name in places for name in wanted):
        typed = {str(name).removesuffix(MIDNIGHT): name for name in known}
        typed |= {str(name): name for name in known}
    wanted = [name if name in places else typed.get(str(name), name) for name in wanted]
    for name in wanted:
        if name not in places:
            raise DataError(f"There is no {what} {quoted(name)}. {suggestion(name, known)}")
    return [places[name] for name in wanted]


def match_columns(fitted: Sequence[Hashable] | None, given: Sequence[Hashable]) -> list[int] | None:
    """Return where the model's columns stand among the given ones; None to take them all."""
    if fitted is None:
        check_distinct(given)
    if fitted is None or list(fitted) == list(given):
        return None
    present, needed = set(given), set(fitted)
    is_numbered = any(list(each) == list(range(len(each))) for each in (fitted, given))
    if is_numbered and not present & needed:  # 0, 1, 2, ... are positions and not names.
        return None
    if absent := [name for name in fitted if name not in present]:
        others = [name for name in given if name not in needed]
        hint = _near(absent[0], others)
        raise DataError(
            f"The data lacks {plural(len(absent), 'column')} that the model was fitted on: "
            f"{listing(absent)}. Add or rename {'it' if len(absent) == 1 else 'them'}."
            + (f" The nearest name there is {quoted(hint[0])}." if hint else "")
        )
    check_distinct(name for name in given if name in needed)
    return positions(fitted, given, "column")


def numbered_series(names: Sequence[Hashable]) -> list[dict[Hashable, float]]:
    """Return each set of names that differ only in a number, such as nir_900, with those numbers.

    The longest comes first. Of several numbers in a name, the first or the last may be the one.
    """
    ways = ([*_series(names, pattern).values()] for pattern in (_FIRST_NUMBER, _LAST_NUMBER))
    best = max(ways, key=lambda way: sum(len(series) ** 2 for series in way))
    return sorted(best, key=len, reverse=True)


def _series(
    names: Sequence[Hashable], pattern: re.Pattern[str]
) -> dict[tuple[str, str], dict[Hashable, float]]:
    series: dict[tuple[str, str], dict[Hashable, float]] = {}
    for name in names:
        if parts := pattern.fullmatch(str(name)):
            series.setdefault((parts[1], parts[3]), {})[name] = float(parts[2].replace(",", "."))
    for start, end in list(series):  # R writes -20 as X.20.
        if start.endswith(("-", ".")) and (start[:-1], end) in series:
            negative = {name: -number for name, number in series.pop((start, end)).items()}
            series[start[:-1], end] |= negative
    return series


def is_given_by_name(given: object) -> bool:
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
        if within := [name for name, x in numbers if x and low <= float(x[0]) <= high]:
            return within
    positions(cuts[0] if len(cuts) == 1 else [text], known, "column")  # Says which is unknown.
    raise AssertionError


def expansion(name: object, known: Sequence[Hashable], places: dict[str, int]) -> list[Hashable]:
    """Return the columns that a range or a pattern stands for; none for a plain name."""
    if not isinstance(name, str) or name in places:
        return []
    if set(name) & set("*?[") and (matches := [x for x in known if fnmatchcase(str(x), name)]):
        return matches
    if "*" in name:
        raise DataError(f"There is no column {quoted(name)}. The names are {listing(known, 10)}.")
    return _range(name, known, places) if ":" in name else []


def places_of(known: Sequence[Hashable]) -> dict[str, int]:
    return {str(name): place for place, name in enumerate(known)}


def select_columns(wanted: Iterable[Hashable], known: Sequence[Hashable]) -> list[Hashable]:
    """Return the names that these stand for, each once."""
    places = places_of(known)
    names = [x for name in wanted for x in expansion(name, known, places) or [name]]
    return list(dict.fromkeys(known[place] for place in positions(names, known, "column")))


def by_component(values: Array, index: Any) -> pd.DataFrame:
    """Return a matrix with its rows labelled, and its columns named from PC1."""
    return pd.DataFrame(values, index, component_names(values.shape[1]), copy=False)
