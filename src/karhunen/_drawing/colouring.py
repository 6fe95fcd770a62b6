"""What the colour of each row stands for: a group, or a number."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._drawing.style import FAINT, MAIN, MARKERS, PALETTE
from karhunen._drawing.text import plain
from karhunen._results.result import Result
from karhunen._sources.arrays import Array
from karhunen._tables.names import listing, quoted, suggestion
from karhunen.errors import ParameterError

_MOST_GROUPS = 20
_FEW_WHOLE_NUMBERS = 10
"""Up to so many different whole numbers, given row by row, are taken for the codes of groups."""


@dataclass(frozen=True)
class Group:
    name: str
    colour: str
    marker: str
    is_level: bool = True
    """False for rows that only share a colour, and so have no centre."""


@dataclass(frozen=True)
class Colouring:
    title: str
    groups: list[Group]
    codes: Array
    """Each row's place in `groups`."""
    values: Array | None = None
    """Each row's place on a colour scale, if there is one."""


def one_colour(n: int) -> Colouring:
    return Colouring("", [Group("", MAIN, "o", is_level=False)], np.zeros(n, np.int8))


def colouring(result: Result, color: Any, index: pd.Index) -> Colouring:
    """Read the argument `color`: a column's name, a value for each row, None or False."""
    groups = result.tables.get("groups", pd.DataFrame())
    if color is False or (color is None and groups.empty):
        return one_colour(len(index))
    if color is None:
        return by_group(groups.iloc[:, 0])
    if pd.api.types.is_scalar(color):
        numbers = result.tables.get("supplementary_values", pd.DataFrame())
        if color in groups:
            return by_group(groups[color])
        if color in numbers:
            return by_number(numbers[color])
        known = [*groups, *numbers]
        raise ParameterError(
            f"There is no group or supplementary column {quoted(color)} to colour by. "
            + (f"{suggestion(color, known)} " if known else "")
            + "color also takes a value for each row."
        )
    values = _for_each_row(color, index)
    if values.dtype.kind == "c":
        raise ParameterError("color cannot be complex. Give the modulus or the phase.")
    is_coded = values.dtype.kind in "iu" and values.nunique() <= _FEW_WHOLE_NUMBERS
    return by_number(values) if values.dtype.kind in "iuf" and not is_coded else by_group(values)


def _for_each_row(color: Any, index: pd.Index) -> pd.Series:
    """Match a series to the rows by label; anything else goes by position."""
    if isinstance(color, pd.Series) and not color.index.equals(index):
        is_known = index.isin(color.index)
        if is_known.all() and color.index.is_unique:
            return color.reindex(index)
        if not color.index.equals(pd.RangeIndex(len(color))):
            fault = f"lacks {listing(index[~is_known])}" if not is_known.all() else "has repeats"
            raise ParameterError(
                f"color is matched to the rows by its index, which {fault}. "
                "Give color.to_numpy() to match by position."
            )
    if np.shape(color) != (len(index),):
        raise ParameterError(
            f"color needs one value for each of the {len(index):,} active rows, and has the shape "
            f"{np.shape(color)}."
        )
    return pd.Series(color, name=getattr(color, "name", None))


def _title(values: pd.Series) -> str:
    return "" if values.name is None else plain(values.name)


def by_number(values: pd.Series) -> Colouring:
    numbers, plainly = values.to_numpy(float, na_value=np.nan), one_colour(len(values))
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    if np.isnan(numbers).all():
        return by_group(pd.Series(numbers, name=values.name))
    return Colouring(_title(values), plainly.groups, plainly.codes, numbers)


def by_group(values: pd.Series) -> Colouring:
    """Give the largest groups a colour and marker each. The rest, and blanks, are grey."""
    coded = pd.Categorical(values)
    counts = np.bincount(coded.codes.astype(int) + 1, minlength=len(coded.categories) + 1)
    blanks, counts = counts[0], counts[1:]
    present = np.count_nonzero(counts)
    shown = present if present <= _MOST_GROUPS else _MOST_GROUPS - 1
    kept = np.sort(np.argsort(-counts, kind="stable")[:shown])
    groups = [
        Group(plain(level), PALETTE[i % len(PALETTE)], MARKERS[i % len(MARKERS)])
        for i, level in enumerate(coded.categories[kept])
    ]
    places = np.full(len(counts) + 1, shown, np.int8)
    places[kept] = np.arange(shown)
    if shown < present:
        groups.append(Group(f"{present - shown:,} other groups", FAINT, "o", is_level=False))
    if blanks:
        places[-1] = len(groups)
        groups.append(Group("(missing)", FAINT, "X", is_level=False))
    return Colouring(_title(values), groups, places[coded.codes])
