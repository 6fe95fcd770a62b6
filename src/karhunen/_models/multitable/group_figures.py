"""Maps of several tables' views of the same rows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from karhunen._drawing.canvas import as_map, finish, make_room, start
from karhunen._drawing.colouring import by_group
from karhunen._drawing.ellipses import check_ellipses, draw_ellipse
from karhunen._drawing.labels import NOTABLE, Labels
from karhunen._drawing.legends import add_legend
from karhunen._drawing.points import draw_points
from karhunen._drawing.selection import (
    Choice,
    Components,
    View,
    left_out,
    strongest,
    table,
    view_of,
)
from karhunen._drawing.style import FAINT, INK, MAIN, MAP, PALETTE, SUPPLEMENTARY
from karhunen._results.agreement import RESAMPLES, resampled_shares
from karhunen._results.result import Result
from karhunen._sources.arrays import Array

_PARTIAL_POINTS, _ELLIPSES, _NAMED_GROUPS = 60, 30, 40
_FEW_TABLES = 10
_REMEDY = "It is for MFA, STATIS and DISTATIS of two or more tables."


def _views(result: Result, components: Components) -> tuple[View, pd.DataFrame, Array]:
    """Return the axes, the rows, and their partial points as rows by groups by 2."""
    partial = table(result, "row_partial_coordinates", _REMEDY)
    rows = result.tables["row_coordinates"][partial.columns[1:]]
    view = view_of(result, "row_coordinates", components)
    view_of(result, "row_partial_coordinates", view.names)
    return view, rows, view.of(partial).reshape(len(rows), -1, 2)


def _draw_rows(ax: Axes, names: Labels, xy: Array, index: pd.Index, shown: Array) -> None:
    others = np.delete(xy, shown, axis=0)[:: len(xy) // 3000 + 1]
    ax.plot(*others.T, "o", color=FAINT, ms=3.5, mew=0, zorder=1.5, rasterized=len(others) > 1000)
    ax.plot(*xy[shown].T, "o", color=INK, ms=5, mew=0, zorder=3)
    make_room(ax, np.r_[others, xy[shown]])
    names.avoid_points(xy[shown])
    names.add(xy[shown], index[shown], NOTABLE)


def partial_points(
    result: Result,
    components: Components = (1, 2),
    *,
    rows: Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Join rows to their partial points: where each group or table alone would put them.

    Parameters
    ----------
    rows : number or row names
        The rows to draw so, or how many of those furthest out. By default, about 60 points' worth.
    result, components, caption, ax
        As for `scores`.
    """
    view, scores, partial = _views(result, components)
    xy, groups = view.of(scores), result.tables["rv"].index
    usual = max(_PARTIAL_POINTS // len(groups), 3)
    shown = strongest(rows, scores.index, np.hypot(*xy.T), usual, "row")
    codes = np.tile(np.arange(len(groups)), len(shown))
    colouring = by_group(pd.Series(pd.Categorical.from_codes(codes, groups)))
    ends = partial[shown].reshape(-1, 2)
    segments = np.stack([xy[shown].repeat(len(groups), axis=0), ends], axis=1)
    colours = [colouring.groups[code].colour for code in colouring.codes]
    ax = start(ax, MAP)
    as_map(ax, view.titles)
    names = Labels(ax)
    ax.add_collection(LineCollection(list(segments), colors=colours, linewidths=0.7, alpha=0.6))
    if len(ends):
        add_legend(ax, draw_points(ax, ends, colouring)[0])
    names.avoid_points(ends)
    _draw_rows(ax, names, xy, scores.index, shown)
    sentences = [
        "Each black row is joined to its partial points, where each group alone would put it. "
        "It is their mean, and long lines show where the groups disagree.",
        _others(rows, len(shown), len(xy), "the partial points"),
    ]
    return finish(ax, sentences, caption)


def _others(rows: Any, shown: int, total: int, what: str) -> str:
    sentence = left_out(rows, shown, total, "row", "furthest out")
    return sentence and f"{sentence.replace('shows', f'shows {what} of')} The others are grey."


def bootstrap_ellipses(
    result: Result,
    components: Components = (1, 2),
    *,
    rows: Choice = None,
    level: float = 0.95,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Map the compromise, with each row's confidence region from resampling the tables.

    Parameters
    ----------
    rows : number or row names
        The rows to give an ellipse, or how many of those furthest out. By default 30.
    level : float
        The share of the bootstrap samples that an ellipse holds.
    result, components, caption, ax
        As for `scores`.
    """
    check_ellipses(None, level)
    view, scores, partial = _views(result, components)
    xy, count = view.of(scores), partial.shape[1]
    shares = resampled_shares(
        np.asarray(result.tables["group_summary"].get("weight", np.ones(count)))
    )
    shown = strongest(rows, scores.index, np.hypot(*xy.T), _ELLIPSES, "row")
    ax = start(ax, MAP)
    as_map(ax, view.titles)
    for turn, row in enumerate(shown):
        offsets = shares @ partial[row] - xy[row]
        shape = offsets.T @ offsets / len(offsets)
        radii = np.sum(offsets @ np.linalg.pinv(shape) * offsets, axis=1)
        draw_ellipse(ax, xy[row], shape * np.quantile(radii, level), PALETTE[turn % len(PALETTE)])
    _draw_rows(ax, Labels(ax), xy, scores.index, shown)
    sentences = [
        f"Each ellipse holds {100 * level:g}% of a row's places in {RESAMPLES:,} bootstrap samples "
        "of the tables. Rows whose ellipses do not meet are reliably told apart.",
        f"With only {count} tables, the ellipses are too small." if count < _FEW_TABLES else "",
        _others(rows, len(shown), len(xy), "the ellipses"),
    ]
    return finish(ax, sentences, caption)


def group_map(
    result: Result,
    components: Components = (1, 2),
    *,
    labels: Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Map the groups or tables, by the variance that each has along two components.

    Parameters
    ----------
    labels : number or group names
        The groups to name, or how many of those furthest out. By default 40.
    result, components, caption, ax
        As for `scores`.
    """
    groups = table(result, "group_coordinates", _REMEDY)
    view = view_of(result, "group_coordinates", components)
    active = len(groups)
    groups = pd.concat([groups, result.tables.get("supplementary_group_coordinates")])
    xy = view.of(groups)
    named = strongest(labels, groups.index, np.hypot(*xy.T), _NAMED_GROUPS, "group")
    ax = start(ax, MAP)
    as_map(ax, view.titles)
    ax.plot(*xy[:active].T, "^", color=MAIN, ms=7, mew=0, zorder=3)
    ax.plot(*xy[active:].T, "*", color=SUPPLEMENTARY, ms=10, mew=0, zorder=3)
    is_bounded = "lg" in result.tables
    make_room(ax, np.r_[xy, [[0, 0], [is_bounded, is_bounded]]], 0.05)
    names = Labels(ax)
    names.avoid_points(xy)
    names.add(xy[named], groups.index[named], NOTABLE)
    sentences = [
        "Each group is placed by the variance that it has along each component, so groups that "
        "lie close together see the rows alike on these two.",
        "At 1, a component is the group's own first." if is_bounded else "",
        "Stars are supplementary groups." if active < len(xy) else "",
    ]
    return finish(ax, sentences, caption)
