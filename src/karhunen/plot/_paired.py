"""The maps of a co-inertia analysis, each of which shows both tables."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from karhunen._results.result import Named, Result
from karhunen.plot._arrows import draw_arrows
from karhunen.plot._canvas import as_map, finish, make_room, start
from karhunen.plot._labels import Labels
from karhunen.plot._rows import draw_rows, rows_of
from karhunen.plot._selection import Choice, Components, left_out, strongest, table, view_of
from karhunen.plot._style import MAP, MUTED

_PAIRS, _ARROWS = 300, 15
_SHAPE: dict[str, Any] = {"width": 0.0018, "headwidth": 5, "headlength": 7, "headaxislength": 6}
_REMEDY = "It is for Coinertia."


def paired_scores(
    result: Result,
    components: Components = (1, 2),
    *,
    color: Any = None,
    labels: Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw an arrow from each row's place in the first table to its place in the second.

    Parameters
    ----------
    result, components, color, labels, caption, ax
        As for `scores`.
    """
    pairs, second = table(result, "score_pairs", _REMEDY), result.tables["row_y_coordinates"]
    view = view_of(result, "row_coordinates", components)
    firsts = [x for x in ("row_coordinates", "supplementary_row_coordinates") if x in result.tables]
    scaled = {name: result.tables[name] / pairs["x_sd"] for name in firsts}
    standard = replace(result, tables=Named({**result.tables, **scaled}))
    rows = rows_of(standard, view, color, labels, None, 0.95)
    tails, heads = rows.active.xy, view.of(second / pairs["y_sd"])
    shown = np.arange(len(tails))[:: (len(tails) - 1) // _PAIRS + 1]
    tails, heads = tails[shown], heads[shown]
    ax = start(ax, MAP)
    as_map(ax, view.titles)
    names = Labels(ax)
    ax.quiver(
        *tails.T, *(heads - tails).T, angles="xy", scale_units="xy", scale=1, color=MUTED, **_SHAPE
    )
    make_room(ax, heads)
    names.avoid_lines(np.stack([tails, heads], axis=1))
    agreement = " and ".join(f"{pairs['correlation'][x]:.2f} on {x}" for x in view.names)
    sentences = [
        "Each arrow runs from a row's standardised scores in the first table to those in the "
        f"second: the shorter, the better the tables agree. The scores correlate at {agreement}.",
        left_out(None, len(shown), len(second), "arrow", "taken at even steps"),
        *draw_rows(ax, names, rows),
    ]
    return finish(ax, sentences, caption)


def paired_columns(
    result: Result,
    components: Components = (1, 2),
    *,
    columns: int = _ARROWS,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the columns of both tables, each by its correlations with its own table's scores.

    Parameters
    ----------
    columns : int
        How many to draw of each table: those that contribute most.
    result, components, caption, ax
        As for `scores`.
    """
    second = table(result, "y_column_correlations", _REMEDY)
    view, first = view_of(result, "column_correlations", components), result.columns.correlations
    chosen = []
    for prefix, each in (("", first), ("y_", second)):
        strengths = np.hypot(*view.of(result.tables[f"{prefix}column_coordinates"]).T)
        chosen.append(each.iloc[strongest(columns, each.index, strengths, _ARROWS, "column")])
    ax = start(ax, MAP)
    as_map(ax, view.titles)
    ax.add_artist(Circle((0, 0), 1, fill=False, edgecolor=MUTED, linewidth=0.9, zorder=1))
    make_room(ax, np.array([[-1, -1], [1, 1]]), 0.03)
    names = Labels(ax)
    for is_second, each in zip((False, True), chosen, strict=True):
        draw_arrows(ax, names, view.of(each), each.index, is_second)
    shown, total = sum(map(len, chosen)), len(first) + len(second)
    sentences = [
        "Arrows are the columns' correlations with their own table's scores: solid for the first "
        "table, and dashed for the second. Columns that point the same way go together.",
        left_out(columns, shown, total, "column", "that contribute most in their tables"),
    ]
    names.make_room()
    return finish(ax, sentences, caption)
