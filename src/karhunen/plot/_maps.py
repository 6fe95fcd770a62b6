"""Maps of the rows and the columns on two components."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from karhunen._drawing import canvas, selection
from karhunen._drawing.colouring import Group, read_colouring
from karhunen._drawing.labels import Labels, arrow_scale, draw_arrows
from karhunen._drawing.points import MOST_MARKERS, draw_alike
from karhunen._drawing.row_layer import draw_rows, gather_rows
from karhunen._results.result import Result

_ARROWS, _FEWER_ARROWS = 20, 10
_TIGHT = 5.0
"""Inches under which the names of so many arrows would hide the rows."""
_LONGEST = "with the longest arrows"


def scores(
    result: Result,
    components: selection.Components = None,
    *,
    color: Any = None,
    shape: Any = None,
    palette: Any = None,
    labels: selection.Choice = None,
    ellipses: str | None = "rows",
    level: float = 0.95,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Map the rows, with their groups and any supplementary rows.

    Parameters
    ----------
    result : Result
    components : pair of numbers or names
        Numbered from 1; by default the first two. A single one is drawn against row number.
    color : column name, a value for each row, or False
        A group or supplementary column. By default the first group.
    shape : column name, or a value for each row
        A second grouping, which the markers then stand for.
    palette : name, list of colours, or a colour for each group
        "okabe-ito" (default), "tol", "tol-bright", "viridis", "cividis" and "grey" are safe for
        colour-blind readers. Any colour map of matplotlib is taken too.
    labels : number or row names
        The rows to name, or how many of those furthest out. By default all if few, else 5.
    ellipses : "rows", "mean" or None
        Around each group's rows, or a confidence region for its mean.
    level : float
        The share that an ellipse holds.
    caption : bool
    ax : Axes
        By default, those of a new pyplot figure.
    """
    view = selection.view_of(result, "row_coordinates", components, fewest=1)
    rows = gather_rows(
        result, view, read_colouring(result, color, shape, palette), labels, ellipses, level
    )
    ax = canvas.start(ax, canvas.MAP)
    if len(view.names) == 2:
        canvas.as_map(ax, view.titles)
    else:
        ax.set(xlabel=view.titles[0], ylabel="Row number")
        ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    opening = f"Points are the rows' scores on {view.words}."
    sentences = [opening, *draw_rows(ax, Labels(ax, labels), rows), _oblique_caution(result, view)]
    sentences.insert(1, canvas.spread_sliver(ax))
    return canvas.finish(ax, sentences, caption)


def biplot(
    result: Result,
    components: selection.Components = (1, 2),
    *,
    color: Any = None,
    shape: Any = None,
    palette: Any = None,
    labels: selection.Choice = None,
    columns: selection.Choice = None,
    ellipses: str | None = "rows",
    level: float = 0.95,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Map the rows as points and the columns as arrows: their loadings, times one factor.

    Parameters
    ----------
    columns : number or column names
        The arrows to draw, or how many of the longest. By default 20.
    result, components, color, shape, palette, labels, ellipses, level, caption, ax
        As for `scores`.

    Examples
    --------
    >>> import karhunen as kh
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_wine
    >>> result = kh.analyze(load_wine(as_frame=True).data)
    >>> kh.plot.biplot(result, ax=Figure().add_subplot()).get_xlabel()
    'PC1 (36.2%)'
    """
    view = selection.view_of(result, "row_coordinates", components)
    rows = gather_rows(
        result, view, read_colouring(result, color, shape, palette), labels, ellipses, level
    )
    loadings = selection.require_table(result, "column_coordinates")
    tips = view.of(loadings)
    is_tight = (canvas.fixed_width(ax) or canvas.MAP[0]) < _TIGHT
    usual = _FEWER_ARROWS if is_tight and len(tips) > _ARROWS else _ARROWS
    shown = selection.choose_strongest(columns, loadings.index, np.hypot(*tips.T), usual, "column")
    scale = arrow_scale(rows.active.xy, tips[shown])
    ax = canvas.start(ax, canvas.MAP)
    canvas.as_map(ax, view.titles)
    names = Labels(ax, labels, columns)
    draw_arrows(ax, names, scale * tips[shown], loadings.index[shown])
    sentences = [
        f"Points are the rows' scores; arrows are the columns' loadings, multiplied by {scale:g}.",
        selection.left_out_sentence(columns, len(shown), len(tips), "column", _LONGEST),
        *draw_rows(ax, names, rows),
        # A spectrum's first axis often dwarfs the rest, and nobody reads its arrows' angles.
        canvas.spread_sliver(ax) if "column_positions" in result.tables else "",
        _oblique_caution(result, view),
    ]
    return canvas.finish(ax, sentences, caption)


def correlation_circle(
    result: Result,
    components: selection.Components = (1, 2),
    *,
    columns: selection.Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each column, supplementary ones too, by its correlations with two components.

    Parameters
    ----------
    columns : number or column names
        The arrows to draw, or how many of the longest. By default 20 of each kind.
    result, components, caption, ax
        As for `scores`.
    """
    view = selection.view_of(result, "column_correlations", components)
    active = result.tables["column_correlations"]
    extra = result.tables.get("supplementary_column_correlations", active.iloc[:0])
    tips, index = np.r_[view.of(active), view.of(extra)], active.index.append(extra.index)
    lengths, p = np.hypot(*tips.T), len(active)
    if columns is None:
        shown = np.r_[
            selection.choose_strongest(None, active.index, lengths[:p], _ARROWS, "column"),
            p + selection.choose_strongest(None, extra.index, lengths[p:], _ARROWS, "column"),
        ]
    else:
        shown = selection.choose_strongest(columns, index, lengths, _ARROWS, "column")
    ax = canvas.start(ax, (7.0, 6.2))
    canvas.as_map(ax, view.titles)
    ax.add_artist(Circle((0, 0), 1, fill=False, edgecolor=canvas.MUTED, linewidth=0.9, zorder=1))
    canvas.make_room(ax, np.array([[-1, -1], [1, 1]]), 0.03)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks([-1, -0.5, 0, 0.5, 1])
    names = Labels(ax, columns)
    for is_extra, part in ((False, shown[shown < p]), (True, shown[shown >= p])):
        draw_arrows(ax, names, tips[part], index[part], is_extra)
    if len(others := np.delete(tips, shown, axis=0)):
        draw_alike(ax, others, Group("", canvas.FAINT, "o", is_level=False), crowd=MOST_MARKERS)
    reading = (
        "The nearer an arrow comes to the circle, the better the map shows its column; between "
        "two such arrows, the cosine of the angle is close to their correlation."
    )
    sentences = [
        f"Arrows are the columns' correlations with {view.words}, unscaled.",
        "Dashed arrows are supplementary columns." if (shown >= p).any() else "",
        _oblique_caution(result, view) or reading,
        selection.left_out_sentence(columns, len(shown), len(tips), "column", _LONGEST),
        "Grey marks the tips of the others." if len(others) else "",
    ]
    return canvas.finish(ax, sentences, caption)


def _oblique_caution(result: Result, view: selection.View) -> str:
    """Return a caution if the two components are correlated."""
    between = result.tables.get("factor_correlation", result.tables.get("score_correlation"))
    if between is None or len(view.names) < 2:
        return ""
    # An axis past those that were rotated is at right angles to them.
    correlation = between.reindex(index=view.names, columns=view.names, fill_value=0).iloc[0, 1]
    if abs(correlation) < 0.005:
        return ""
    return (
        f"The two components are correlated (r = {correlation:.2f}) but drawn at right angles, "
        "which distorts lengths and angles."
    )
