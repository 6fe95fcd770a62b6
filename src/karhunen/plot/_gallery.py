"""The figures that suit a result, for a report to show."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from karhunen._analysis.origin import with_further_axes
from karhunen._catalogue import FIGURES, located
from karhunen._drawing.canvas import blank_figure, take_caption
from karhunen._drawing.colouring import palette_of, read_colouring
from karhunen._drawing.selection import Components, is_complex, view_of
from karhunen._models.base import method
from karhunen._results.result import Result, last_step
from karhunen._tables.names import as_names
from karhunen.errors import ParameterError

REPEATABLE: dict[Any, Any] = {
    "savefig.bbox": "standard",
    "svg.hashsalt": "karhunen",  # Identifiers are otherwise random.
    "svg.image_inline": True,
}
"""Matplotlib's settings under which a figure always gives the same file."""


@dataclass(frozen=True)
class Steering:
    """The user's choices for every figure that can follow them."""

    components: Components = None
    color: Any = None
    shape: Any = None
    palette: Any = None

    @property
    def last_axis(self) -> int:
        numbers = (re.search(r"\d+$", str(each)) for each in as_names(self.components))
        return max((int(each[0]) for each in numbers if each), default=0)


@dataclass(frozen=True)
class Exhibit:
    name: str
    """Lower-case letters, digits and hyphens; no two of a gallery share one."""
    title: str
    _draw: Callable[..., Axes]
    declared: method.Figure

    def render(self, width: float | None = None) -> tuple[Figure, str]:
        """Return a new figure, unknown to pyplot and without title or caption, and the caption."""
        figure, ax = blank_figure(width)
        return figure, take_caption(self._draw(ax=ax))


def gallery(result: Result, steering: Steering | None = None) -> list[Exhibit]:
    """Return the model's figures whose tables the result has. None is drawn until rendered."""
    _check_steering(result, steering := steering or Steering())
    wide = _with_chosen_axes(result, steering)
    choices = {name: value for name, value in vars(steering).items() if value is not None}
    exhibits: dict[str, Exhibit] = {}
    for entry in last_step(result.model)._method.figures:
        draw = located(FIGURES[entry.draw]) if isinstance(entry.draw, str) else entry.draw
        taken = signature(draw).parameters
        chosen = {name: value for name, value in choices.items() if name in taken}
        # A chart of one component after another is no map, and shows them all as before.
        if not (entry.real_axes or "components" in entry.arguments):
            chosen.pop("components", None)
        shown = wide if "components" in chosen else result
        if entry.title not in exhibits and _suits(entry, shown):
            draw = partial(draw, shown, **{**entry.arguments, **chosen})
            exhibits[entry.title] = Exhibit(_slug(entry.title), entry.title, draw, entry)
    return list(exhibits.values())


def _check_steering(result: Result, steering: Steering) -> None:
    """Refuse choices that no figure could follow, before any is drawn."""
    palette_of(steering.palette)
    is_for_maps = any(x is not None for x in (steering.components, steering.color, steering.shape))
    if is_for_maps and "row_coordinates" not in result.tables:
        raise ParameterError(
            f"This {result.title} has no map of rows, and so no axes, colours or shapes to choose."
        )
    if is_for_maps:
        read_colouring(result, steering.color, steering.shape, steering.palette)
    if steering.components is not None and len(as_names(steering.components)) != 2:
        raise ParameterError(f"A map takes two axes, such as 2,3, not {steering.components!r}.")


def _with_chosen_axes(result: Result, steering: Steering) -> Result:
    """Return the result, with any chosen axes that it did not keep."""
    if (components := steering.components) is None:
        return result
    wide = with_further_axes(result, steering.last_axis)
    if steering.last_axis > (count := wide.rows.coordinates.shape[1]):
        raise ParameterError(
            f"There is no component {steering.last_axis}: this {result.title} has {count}. Choose "
            "among those or, if the method can have more, keep more (-k, n_components)."
        )
    view_of(wide, "row_coordinates", components)
    return wide


def _suits(entry: method.Figure, result: Result) -> bool:
    if not all(name in result.tables for name in entry.tables):
        return False
    first = result.tables[entry.tables[0]]
    if first.empty or first.shape[1] < entry.real_axes:
        return False
    return not (entry.real_axes and is_complex(first))


def _slug(title: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKD", title).lower()))
