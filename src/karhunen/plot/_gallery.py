"""The figures that suit a result, for a report to show."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from karhunen._catalogue import FIGURES, located
from karhunen._drawing.canvas import blank_figure, take_caption
from karhunen._drawing.selection import is_complex
from karhunen._models.base import declarations
from karhunen._results.result import Result, last_step


@dataclass(frozen=True)
class Exhibit:
    name: str
    """Lower-case letters, digits and hyphens; no two of a gallery share one."""
    title: str
    _draw: Callable[..., Axes]

    def render(self) -> tuple[Figure, str]:
        """Return a new figure, unknown to pyplot and without title or caption, and the caption."""
        figure, ax = blank_figure()
        return figure, take_caption(self._draw(ax=ax))


def gallery(result: Result) -> list[Exhibit]:
    """Return the model's figures whose tables the result has. None is drawn until rendered."""
    found: dict[str, Exhibit] = {}
    for entry in getattr(last_step(result.model), "_figures", declarations.GENERAL):
        if entry.title not in found and _suits(entry, result):
            draw = located(FIGURES[entry.draw]) if isinstance(entry.draw, str) else entry.draw
            draw = partial(draw, result, **entry.arguments)
            found[entry.title] = Exhibit(_slug(entry.title), entry.title, draw)
    return list(found.values())


def _suits(entry: declarations.Figure, result: Result) -> bool:
    if not all(name in result.tables for name in entry.tables):
        return False
    first = result.tables[entry.tables[0]]
    if first.empty or first.shape[1] < entry.real_axes:
        return False
    return not (entry.real_axes and is_complex(first))


def _slug(title: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKD", title).lower()))
