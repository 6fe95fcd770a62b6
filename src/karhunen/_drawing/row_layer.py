"""The rows of a map: points, groups, names and supplementary rows, with their legend."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from karhunen._drawing import points
from karhunen._drawing.canvas import MUTED, SUPPLEMENTARY, add_legend, heading
from karhunen._drawing.colouring import Colouring, Group
from karhunen._drawing.labels import NOTABLE, ROW, Labels
from karhunen._drawing.selection import Choice, View, choose_strongest
from karhunen._results.result import Result
from karhunen._sources.arrays import Array

_ALL_NAMED, _FEW, _FURTHEST_NAMED = 60, 15, 5


@dataclass(frozen=True)
class _Cloud:
    xy: Array
    index: pd.Index
    named: Array
    """The places of the rows to name, in order of priority."""


@dataclass(frozen=True)
class Rows:
    active: _Cloud
    extra: _Cloud
    colouring: Colouring
    weights: Array | None
    ellipses: str | None
    level: float


def gather_rows(
    result: Result,
    view: View,
    colours: Colouring,
    labels: Choice,
    ellipses: str | None,
    level: float,
    name: str = "row_coordinates",
) -> Rows:
    """Check the arguments and gather the rows. On one component, they rise in table order."""
    points.check_ellipses(ellipses, level)
    active = result.tables[name]
    extra = result.tables.get(f"supplementary_{name}", active.iloc[:0])
    xy, n = np.r_[view.of(active), view.of(extra)], len(active)
    distances = np.einsum("ij,ij->i", xy, xy)
    if len(view.names) == 1:
        xy, ellipses = np.c_[xy, np.arange(1, len(xy) + 1)], None
    if labels is None:
        most = _ALL_NAMED if len(xy) <= _ALL_NAMED else _FEW
        named = _usually_named(active.index, distances[:n], most)
        named = np.r_[named, n + _usually_named(extra.index, distances[n:], most)]
    else:
        named = choose_strongest(labels, active.index.append(extra.index), distances, 0, "row")
    weights = result.tables.get("row_weights")
    return Rows(
        _Cloud(xy[:n], active.index, named[named < n]),
        _Cloud(xy[n:], extra.index, named[named >= n] - n),
        colours,
        None if weights is None else weights.iloc[:, 0].to_numpy(float),
        ellipses,
        level,
    )


def _usually_named(index: pd.Index, distances: Array, most: int) -> Array:
    """Name all of a small cloud, unless the names are only numbers."""
    is_small = len(index) <= (_FEW if index.dtype.kind in "iu" else most)
    count = len(index) if is_small else _FURTHEST_NAMED
    return choose_strongest(count, index, distances, 0, "row")


def draw_rows(ax: Axes, labels: Labels, rows: Rows, others: Sequence[Artist] = ()) -> list[str]:
    """Draw the rows and a legend that ends with `others`. Return sentences for the caption."""
    active, extra = rows.active, rows.extra
    keys, density = points.draw_points(ax, active.xy, rows.colouring)
    groups = points.draw_groups(
        ax, labels, active.xy, rows.colouring, rows.weights, rows.ellipses, rows.level
    )
    sentences = [density, groups]
    if keys and (others or (len(extra.xy) and rows.colouring.shapes)):
        keys.append(heading(""))
    elif others:
        keys.append(points.legend_key("rows", rows.colouring.groups[0].colour, "o"))
    if len(extra.xy):
        stars = Group("supplementary", SUPPLEMENTARY, "*")
        keys += points.draw_alike(ax, extra.xy, stars, len(active.xy))[0]
        sentences.append("Supplementary rows did not shape the axes.")
    for cloud, voice, colour in ((active, ROW, None), (extra, NOTABLE, SUPPLEMENTARY)):
        labels.avoid_points(cloud.xy[np.isfinite(cloud.xy[:, 0] + cloud.xy[:, 1])])
        labels.add(cloud.xy[cloud.named], cloud.index[cloud.named], voice, colour)
        if len(cloud.xy) > points.MOST_MARKERS:  # In a density, a name needs a point to belong to.
            ax.plot(*cloud.xy[cloud.named].T, "o", color=colour or MUTED, markersize=2.5)
    add_legend(ax, [*keys, *others], rows.colouring.legend_title)
    return sentences
