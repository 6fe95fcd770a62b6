"""The figures that suit a result, for a report to show."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from karhunen._results.result import Result
from karhunen.plot._canvas import blank_figure, take_caption
from karhunen.plot._columns import contributions, loadings
from karhunen.plot._diagnostics import control_chart, outlier_map
from karhunen.plot._maps import biplot, correlation_circle, scores
from karhunen.plot._regression import cross_validation, predictions
from karhunen.plot._scree import scree
from karhunen.plot._selection import is_complex


@dataclass(frozen=True)
class _Entry:
    draw: Callable[..., Axes]
    title: str
    tables: tuple[str, ...]
    real_axes: int = 0
    """How many real components the first table must have."""


_FIGURES = [
    _Entry(predictions, "Observed against predicted", ("predictions", "observed")),
    _Entry(cross_validation, "Cross-validation", ("cross_validation",)),
    _Entry(partial(control_chart, statistic="t2"), "Control chart of T²", ("control_chart",)),
    _Entry(partial(control_chart, statistic="spe"), "Control chart of SPE", ("control_chart",)),
    _Entry(scree, "Scree plot", ("eigenvalues",)),
    _Entry(biplot, "Biplot", ("row_coordinates", "column_coordinates"), real_axes=2),
    _Entry(scores, "Map of the rows", ("row_coordinates",), real_axes=1),
    _Entry(correlation_circle, "Correlation circle", ("column_correlations",), real_axes=2),
    _Entry(loadings, "Loadings", ("column_coordinates",)),
    _Entry(partial(contributions, components=None), "Contributions", ("column_contributions",)),
    _Entry(outlier_map, "Outlier map", ("diagnostics",)),
]
"""In reading order."""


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
    """Return the figures whose tables the result has. Nothing is drawn until one is rendered."""
    return [
        Exhibit(_slug(entry.title), entry.title, partial(entry.draw, result))
        for entry in _FIGURES
        if _suits(entry, result)
    ]


def _suits(entry: _Entry, result: Result) -> bool:
    if not all(name in result.tables for name in entry.tables):
        return False
    first = result.tables[entry.tables[0]]
    if first.empty or first.shape[1] < entry.real_axes:
        return False
    return not (entry.real_axes and is_complex(first))


def _slug(title: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", unicodedata.normalize("NFKD", title).lower()))
