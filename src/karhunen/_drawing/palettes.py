"""The colours that stand for groups and for numbers."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, LinearSegmentedColormap, is_color_like, to_hex, to_rgb

from karhunen._drawing.style import PALETTE, SEQUENTIAL
from karhunen._tables.names import as_names, listing
from karhunen.errors import ParameterError

_MOST_LISTED = 20
"""A colour map of up to so many colours is meant for groups."""
_LIGHTEST = 0.9
"""The far end of a scale is too pale for a marker on white."""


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


def _shaded(colour: str, turn: int) -> str:
    """Colours that come round again are lighter, and then darker: the markers may be taken."""
    if not turn:
        return colour
    towards, share = turn % 2, 0.45 + 0.2 * min((turn - 1) // 2, 2)
    return to_hex(tuple((1 - share) * np.array(to_rgb(colour)) + share * towards))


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


def palette_of(given: Any) -> Palette:
    """Read the argument `palette`: a name, colours in turn, or a colour for each group."""
    if given is None:
        return USUAL
    if isinstance(given, str):
        name = given.lower().replace("_", "-")
        if found := SAFE.get(_ALIASES.get(name, name)):
            return found
        if given not in colormaps:
            raise ParameterError(
                f"There is no palette {given!r}. Choose among {listing(SAFE, len(SAFE))}, which "
                "colour-blind readers can tell apart, or name a colour map of matplotlib."
            )
        given = colormaps[given]
    if isinstance(given, Colormap):
        if given.N > _MOST_LISTED:
            return Palette(given)
        return Palette(USUAL.scale, [to_hex(given(j)) for j in range(given.N)])
    is_named = isinstance(given, Mapping)
    colours: list[Any] = list(given.values()) if is_named else as_names(given)
    if not (colours and all(map(is_color_like, colours))):
        raise ParameterError(
            f"palette must be a name, a list of colours or a colour for each group, not {given!r}."
        )
    colours = [to_hex(each) for each in colours]
    if is_named:
        return Palette(USUAL.scale, dict(zip(map(str, given), colours, strict=True)))
    return Palette(
        LinearSegmentedColormap.from_list("", colours * (1 + (len(colours) < 2))), colours
    )
