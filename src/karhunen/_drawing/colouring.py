"""What each row's colour and marker stand for, a group or a number, and the palettes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap, is_color_like, to_hex, to_rgb

from karhunen._drawing.canvas import FAINT, MAIN, MARKERS, MUTED, PALETTE, SEQUENTIAL
from karhunen._drawing.fonts import WHOLE, plain_name, plain_names
from karhunen._drawing.selection import require_table
from karhunen._messages import listing, natural_order, quoted
from karhunen._results.result import Result
from karhunen._sources.arrays import Array
from karhunen._tables.names import as_names, suggestion
from karhunen.errors import ParameterError

_MOST_GROUPS = 20
_SHAPES, _OTHER_SHAPES = (*MARKERS[:-1], "<", ">"), "p"
_FEW_WHOLE_NUMBERS = 10
"""Up to so many different whole numbers, given row by row, are taken for the codes of groups."""
_MOST_LISTED = 20
"""A colour map of up to so many colours is meant for groups."""
_LIGHTEST = 0.9
"""The far end of a scale is too pale for a marker on white."""


@dataclass(frozen=True)
class Group:
    name: str
    colour: str
    marker: str
    is_level: bool = True
    """False for rows that only share a colour, and so have no centre."""


@dataclass(frozen=True)
class Palette:
    scale: Colormap
    colours: Sequence[str] | Mapping[str, str] = ()
    """For groups, in turn or by name. Without any, groups take even steps along the scale."""

    def of(self, levels: Sequence[Hashable]) -> list[str]:
        if isinstance(self.colours, Mapping):
            if absent := [x for x in levels if str(x) not in self.colours]:
                raise ParameterError(f"palette has no colour for {listing(absent)}.")
            return [self.colours[str(x)] for x in levels]
        if self.colours:
            turns = (divmod(j, len(self.colours)) for j in range(len(levels)))
            return [_shaded(self.colours[place], turn) for turn, place in turns]
        return [to_hex(self.scale(x)) for x in np.linspace(0, _LIGHTEST, len(levels))]


_TOL = "#332288 #CC6677 #117733 #88CCEE #999933 #AA4499 #44AA99 #DDCC77"


_TOL_BRIGHT = "#4477AA #EE6677 #228833 #CCBB44 #66CCEE #AA3377"


SAFE = {
    "okabe-ito": Palette(colormaps[SEQUENTIAL], PALETTE),
    "tol": Palette(colormaps[SEQUENTIAL], _TOL.split()),
    "tol-bright": Palette(colormaps[SEQUENTIAL], _TOL_BRIGHT.split()),
    "viridis": Palette(colormaps["viridis"]),
    "cividis": Palette(colormaps["cividis"]),
    "grey": Palette(LinearSegmentedColormap.from_list("grey", ["0", "0.62"])),
}
"""For colour-blind readers. The second and third are Paul Tol's muted and bright schemes."""


USUAL = SAFE["okabe-ito"]
_ALIASES = {"colorblind": "okabe-ito", "gray": "grey"}


@dataclass(frozen=True)
class Colouring:
    title: str
    groups: list[Group]
    codes: Array
    """Each row's place in `groups`."""
    values: Array | None = None
    """Each row's place on a colour scale, if there is one."""
    palette: Palette = USUAL
    shapes: "Colouring | None" = None
    """A second grouping, whose markers take the place of those of the first."""

    @property
    def legend_title(self) -> str:
        """The title, unless it names a number and so stands on the colour bar."""
        return self.title if self.values is None else ""


def one_colour(n: int, palette: Palette = USUAL) -> Colouring:
    colour = MAIN if isinstance(palette.colours, Mapping) else palette.of([""])[0]
    return Colouring("", [Group("", colour, "o", is_level=False)], np.zeros(n, np.int8))


def read_colouring(
    result: Result, color: Any, shape: Any, palette: Any, index: pd.Index | None = None
) -> Colouring:
    """Read a figure's `color` and `shape`, each a column's name or a value for each row."""
    index = require_table(result, "row_coordinates").index if index is None else index
    groups, colours = result.tables.get("groups", pd.DataFrame()), palette_of(palette)
    if color is False or (color is None and groups.empty):
        by_colour = one_colour(len(index), colours)
    elif color is None:
        by_colour = by_group(groups.iloc[:, 0], colours)
    else:
        values, is_group = row_values(result, color, index)
        by_colour = by_group(values, colours) if is_group else _by_number(values, colours)
    if shape is None or shape is False:
        return by_colour
    values, is_group = row_values(result, shape, index, "shape")
    if not is_group and (count := values.nunique()) > len(_SHAPES):
        raise ParameterError(
            f"shape takes groups, and these are {count:,} different numbers. Give them as color, "
            "or cut them into classes."
        )
    shapes = by_shape(values)
    is_same = shapes.title == by_colour.title and np.array_equal(shapes.codes, by_colour.codes)
    return by_colour if is_same else replace(by_colour, shapes=shapes)


def row_values(
    result: Result, choice: Any, index: pd.Index, argument: str = "color"
) -> tuple[pd.Series, bool]:
    """Return each row's value, and whether the values are groups."""
    if pd.api.types.is_scalar(choice):
        groups = result.tables.get("groups", pd.DataFrame())
        numbers = result.tables.get("supplementary_values", pd.DataFrame())
        known = [*groups, *numbers]
        if str(choice) in (texts := list(map(str, known))):
            is_group = (place := texts.index(str(choice))) < groups.shape[1]
            return (groups if is_group else numbers)[known[place]], is_group
        if (values := result._origin and result._origin.column(choice)) is None:
            known += list(result._origin.variables) if result._origin else []
            raise ParameterError(
                f"There is no group or supplementary column {quoted(choice)} to "
                f"{'colour' if argument == 'color' else 'mark'} by. "
                + (f"{suggestion(choice, known)} " if known else "")
                + f"In Python, {argument} also takes a value for each row."
            )
        choice = values
    values = _for_each_row(choice, index, argument)
    if values.dtype.kind == "c":
        raise ParameterError(f"{argument} cannot be complex. Give the modulus or the phase.")
    return values, holds_groups(values)


def holds_groups(values: pd.Series) -> bool:
    is_coded = values.dtype.kind in "iu" and values.nunique() <= _FEW_WHOLE_NUMBERS
    return is_coded or values.dtype.kind not in "iufc"


def _for_each_row(values: Any, index: pd.Index, argument: str) -> pd.Series:
    """Match a series to the rows by label; anything else goes by position."""
    if isinstance(values, pd.Series) and not values.index.equals(index):
        is_known = index.isin(values.index)
        if is_known.all() and values.index.is_unique:
            return values.reindex(index)
        if not values.index.equals(pd.RangeIndex(len(values))):
            fault = f"lacks {listing(index[~is_known])}" if not is_known.all() else "has repeats"
            raise ParameterError(
                f"{argument} is matched to the rows by its index, which {fault}. "
                f"Give {argument}.to_numpy() to match by position."
            )
    if np.shape(values) != (len(index),):
        raise ParameterError(
            f"{argument} needs one value for each of the {len(index):,} active rows, and has the "
            f"shape {np.shape(values)}."
        )
    return pd.Series(values, name=getattr(values, "name", None))


def _title(values: pd.Series) -> str:
    return "" if values.name is None else plain_name(values.name, WHOLE)


def _by_number(values: pd.Series, palette: Palette = USUAL) -> Colouring:
    numbers, plainly = values.to_numpy(float, na_value=np.nan), one_colour(len(values))
    numbers = np.where(np.isfinite(numbers), numbers, np.nan)
    if np.isnan(numbers).all():
        return by_group(pd.Series(numbers, name=values.name))
    return Colouring(_title(values), plainly.groups, plainly.codes, numbers, palette)


def by_group(values: pd.Series, palette: Palette = USUAL) -> Colouring:
    """Give the largest groups a colour and marker each. The rest, and blanks, are grey."""
    return _grouped(values, _MOST_GROUPS, palette.of, MARKERS, "o")


def by_shape(values: pd.Series) -> Colouring:
    return _grouped(values, len(_SHAPES), lambda x: [MUTED] * len(x), _SHAPES, _OTHER_SHAPES)


def _grouped(
    values: pd.Series,
    most: int,
    colours_of: Callable[[list[Hashable]], list[str]],
    markers: Sequence[str],
    other_marker: str,
) -> Colouring:
    coded = pd.Categorical(values)
    if coded.categories.inferred_type == "string" and coded.categories.is_monotonic_increasing:
        coded = coded.reorder_categories(sorted(coded.categories, key=natural_order))
    counts = np.bincount(coded.codes.astype(int) + 1, minlength=len(coded.categories) + 1)
    blanks, counts = counts[0], counts[1:]
    present = np.count_nonzero(counts)
    shown = present if present <= most else most - 1
    kept = np.sort(np.argsort(-counts, kind="stable")[:shown])
    levels = list(coded.categories[kept])
    groups = list(map(Group, plain_names(levels, WHOLE), colours_of(levels), cycle(markers)))
    places = np.full(len(counts) + 1, shown, np.int8)
    places[kept] = np.arange(shown)
    if shown < present:
        groups.append(Group(f"{present - shown:,} other groups", FAINT, other_marker, False))
    if blanks:
        places[-1] = len(groups)
        groups.append(Group("(missing)", FAINT, "X", is_level=False))
    return Colouring(_title(values), groups, places[coded.codes])


def _shaded(colour: str, turn: int) -> str:
    """Lighten a colour that comes round again, and then darken it: the markers may be taken."""
    if not turn:
        return colour
    towards, share = turn % 2, 0.45 + 0.2 * min((turn - 1) // 2, 2)
    return to_hex(tuple((1 - share) * np.array(to_rgb(colour)) + share * towards))


def palette_of(palette: Any) -> Palette:
    """Read the argument `palette`: a name, colours in turn, or a colour for each group."""
    if palette is None:
        return USUAL
    if isinstance(palette, str):
        name = palette.lower().replace("_", "-")
        if safe := SAFE.get(_ALIASES.get(name, name)):
            return safe
        if palette not in colormaps:
            raise ParameterError(
                f"There is no palette {palette!r}. Choose among {listing(SAFE, len(SAFE))}, which "
                "colour-blind readers can tell apart, or name a colour map of matplotlib."
            )
        palette = colormaps[palette]
    if isinstance(palette, Colormap):
        if palette.N > _MOST_LISTED:
            return Palette(palette)
        return Palette(USUAL.scale, [to_hex(palette(j)) for j in range(palette.N)])
    is_named = isinstance(palette, Mapping)
    colours: list[Any] = list(palette.values()) if is_named else as_names(palette)
    if not (colours and all(map(is_color_like, colours))):
        expected = "a name, a list of colours or a colour for each group"
        raise ParameterError(f"palette must be {expected}, not {palette!r}.")
    colours = [to_hex(each) for each in colours]
    if is_named:
        return Palette(USUAL.scale, dict(zip(map(str, palette), colours, strict=True)))
    stops = colours if len(colours) > 1 else colours * 2
    return Palette(LinearSegmentedColormap.from_list("", stops), colours)
