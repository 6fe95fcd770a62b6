"""Curved components drawn over the rows in a flat view, and the map of a PCoA with arrows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize

from karhunen._drawing import canvas, selection
from karhunen._drawing.colouring import Colouring, read_colouring
from karhunen._drawing.fonts import WHOLE, plain_name
from karhunen._drawing.labels import ROW, Labels, arrow_scale, draw_arrows
from karhunen._drawing.points import draw_points
from karhunen._drawing.row_layer import draw_rows, gather_rows
from karhunen._results.result import Result
from karhunen._statistics.group_tests import arrow_tests

_NAMED = 3
_BANDS = 14
_ARROWS = 15


def _draw_flat_view(
    result: Result, plane: pd.DataFrame, colours: Colouring, ax: Axes | None
) -> tuple[Axes, str]:
    ax = canvas.start(ax, canvas.MAP)
    ax.set(xlabel=plain_name(plane.columns[0], WHOLE), ylabel=plain_name(plane.columns[1], WHOLE))
    # Two columns are drawn as they are, and may be in quite different units.
    spans = np.ptp(plane, axis=0)
    if _is_projected(result) or spans.max() < 3 * spans.min():
        canvas.equal_scales(ax)
    keys, density = draw_points(ax, plane.to_numpy(), colours)
    canvas.add_legend(ax, keys, colours.legend_title)
    return ax, density


def _is_projected(result: Result) -> bool:
    """Return whether the flat view is a plane of components, and not the data's two columns."""
    return len(result.active_columns) > 2


def manifold(
    result: Result,
    *,
    color: Any = None,
    shape: Any = None,
    palette: Any = None,
    labels: selection.Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a principal curve or an elastic map among its rows.

    Parameters
    ----------
    labels : number or row names
        The rows to name, or how many of those furthest from it. By default 3.
    result, color, shape, palette, caption, ax
        As for `scores`.
    """
    remedy = "Analyse two or more columns with kh.PrincipalCurve() or kh.ElasticMap()."
    nodes = selection.require_table(result, "node_plane", remedy)
    plane = selection.require_table(result, "row_plane")
    distances = selection.require_table(result, "row_residuals")["distance"].to_numpy()
    named = selection.choose_strongest(labels, plane.index, distances, _NAMED, "row")
    ax, density = _draw_flat_view(result, plane, read_colouring(result, color, shape, palette), ax)
    grid = nodes[["x", "y"]].to_numpy().reshape(nodes["line"].nunique(), -1, 2)
    seen_on = ", seen on the plane of the first two linear components" * _is_projected(result)
    if len(grid) == 1:
        ax.plot(*grid[0].T, color=canvas.INK, linewidth=2, zorder=3)
        ax.plot(*grid[0, 0], "o", color=canvas.INK, mfc="white", mew=1.6, zorder=3)
        opening = f"The curve among the rows{seen_on}. Scores rise from the open circle."
    else:
        lines = [*grid, *grid.swapaxes(0, 1)]
        mesh = LineCollection(lines, colors=canvas.INK, linewidths=0.7, alpha=0.75, zorder=3)
        ax.add_collection(mesh)
        opening = f"The map's grid among the rows{seen_on}."
    canvas.make_room(ax, grid.reshape(-1, 2))
    names = Labels(ax, labels)
    names.avoid_points(plane.to_numpy())
    names.add(plane.to_numpy()[named], plane.index[named], ROW)
    hidden = "Bends out of this plane do not show." if seen_on else ""
    furthest = "The named rows lie furthest from it." if labels is None else ""
    return canvas.finish(ax, [opening, hidden, furthest, density], caption)


def kernel_contours(
    result: Result,
    component: int | str = 1,
    *,
    color: Any = None,
    shape: Any = None,
    palette: Any = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the lines along which a kernel component is constant, among the rows.

    Parameters
    ----------
    component : number or name
        One of the first ten.
    result, color, shape, palette, caption, ax
        As for `scores`.
    """
    remedy = (
        "Analyse two or more columns with kh.KernelPCA(), and a kernel that is not precomputed."
    )
    contours = selection.require_table(result, "kernel_contours", remedy)
    name = selection.chosen_components(result, [component], contours.columns[2:], 1)[0]
    side = contours["x"].nunique()
    x, y, heights = (contours[each].to_numpy().reshape(-1, side) for each in ("x", "y", name))
    colours = read_colouring(result, color, shape, palette)
    ax, density = _draw_flat_view(result, selection.require_table(result, "row_plane"), colours, ax)
    title = selection.axis_titles(result, [name])[0]
    if side > 1 and np.ptp(y) and np.ptp(heights):
        reach = np.abs(heights).max()
        pale = Normalize(-2.2 * reach, 2.2 * reach)
        bands = ax.contourf(x, y, heights, _BANDS, zorder=0.5, cmap=canvas.DIVERGING, norm=pale)
        lines = ax.contour(
            x, y, heights, bands.levels, colors=canvas.MUTED, linewidths=0.6, zorder=1
        )
        ax.clabel(lines, list(bands.levels)[::2], fontsize=canvas.SMALL)
        ax.grid(False)
    sentences = [
        f"Along each line, the score on {title} is constant; red is high and blue low.",
        "The lines are those of the plane of the first two linear components, so a row that lies "
        "off it can have another score."
        if _is_projected(result)
        else "",
        density,
    ]
    return canvas.finish(ax, sentences, caption)


def arrow_map(
    result: Result,
    components: selection.Components = None,
    *,
    color: Any = None,
    shape: Any = None,
    palette: Any = None,
    labels: selection.Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows on two axes, with an arrow for each supplementary number.

    Parameters
    ----------
    result, components, color, shape, palette, labels, caption, ax
        As for `scores`.
    """
    tests = selection.require_table(
        result, "arrow_tests", "Analyse with supplementary columns of numbers."
    )
    view = selection.view_of(result, "row_coordinates", components)
    if not set(view.names) <= set(tests):
        numbers = selection.require_table(result, "supplementary_values")[tests.index]
        tests = arrow_tests(result.rows.coordinates[view.names], numbers)
    rows = gather_rows(
        result, view, read_colouring(result, color, shape, palette), labels, None, 0.95
    )
    tests = tests.nlargest(_ARROWS, "r2")
    tips = view.of(tests) * np.sqrt(tests[["r2"]].to_numpy())
    ax = canvas.start(ax, canvas.MAP)
    canvas.as_map(ax, view.titles)
    names = Labels(ax, labels)
    sentences = draw_rows(ax, names, rows)
    draw_arrows(ax, names, tips * arrow_scale(rows.active.xy, tips), tests.index, is_extra=True)
    meaning = "Each number rises fastest along its arrow, whose length goes with its correlation."
    return canvas.finish(ax, [meaning, *sentences], caption)
