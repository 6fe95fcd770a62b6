"""The maps of constrained ordinations, of co-inertia, and of several views of the same rows."""

from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle

from karhunen._drawing import canvas, selection
from karhunen._drawing.canvas import ALARM, FAINT, INK, MAIN, MUTED
from karhunen._drawing.colouring import by_group, read_colouring
from karhunen._drawing.labels import NOTABLE, Labels, arrow_scale, draw_arrows
from karhunen._drawing.points import check_ellipses, draw_ellipse, draw_points
from karhunen._drawing.row_layer import draw_rows, gather_rows
from karhunen._drawing.selection import (
    Choice,
    Components,
    choose_strongest,
    left_out_sentence,
    view_of,
)
from karhunen._results.agreement import RESAMPLES, resampled_shares
from karhunen._results.result import Named, Result, axis_names
from karhunen._sources.arrays import Array
from karhunen.errors import ParameterError

_NAMED = 15
_CATEGORY = replace(NOTABLE, reach=115, turn=NOTABLE.turn - 1)
_ROW_SIDE = (
    *("row_coordinates", "row_fitted_coordinates", "constraint_coordinates"),
    *("constraint_centroids", "supplementary_row_coordinates"),
    "supplementary_row_fitted_coordinates",
)
_PARTIAL_POINTS, _ELLIPSES, _NAMED_GROUPS = 60, 30, 40
_FEW_TABLES = 10
_FOR_GROUPS = "It is for MFA, STATIS and DISTATIS of two or more tables."
_FOR_COINERTIA = "It is for Coinertia."
_PAIRS, _ARROWS = 300, 15
_IN_DATA_UNITS: dict[str, Any] = {"angles": "xy", "scale_units": "xy", "scale": 1}
_QUIVER: dict[str, Any] = {
    "width": 0.0018,
    "headwidth": 5,
    "headlength": 7,
    "headaxislength": 6,
}


def triplot(
    result: Result,
    components: Components = None,
    *,
    scaling: int = 2,
    fitted: bool = False,
    color: Any = None,
    shape: Any = None,
    palette: Any = None,
    labels: Choice = None,
    columns: Choice = None,
    ellipses: str | None = None,
    level: float = 0.95,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Map the rows, columns and constraints of an `RDA` or a `CanonicalCA`.

    With one constrained axis, the second is the first of the residuals.

    Parameters
    ----------
    scaling : 1 or 2
        As in vegan: 1 is true to the distances between rows, and 2 to the relations of columns.
    fitted : bool
        Draw the rows where the constraints predict them (LC scores), not where they are (WA).
    columns : number or column names
        The columns to name, or how many of those that contribute most. By default 15.
    result, components, color, shape, palette, labels, ellipses, level, caption, ax
        As for `scores`.
    """
    selection.require_table(result, "row_fitted_coordinates", "It is for RDA and CanonicalCA.")
    if scaling not in (1, 2):
        raise ParameterError(f"scaling must be 1 or 2, not {scaling!r}.")
    are_lines = "column_correlations" in result.tables
    scaled = _in_scaling(result, scaling, are_lines)
    name = "row_fitted_coordinates" if fitted else "row_coordinates"
    view = view_of(scaled, name, components)
    colours = read_colouring(result, color, shape, palette)
    rows = gather_rows(scaled, view, colours, labels, ellipses, level, name)
    places, shares = scaled.tables["column_coordinates"], scaled.tables["column_contributions"]
    inertias = shares * result.tables["components"]["eigenvalue"]
    strengths = inertias.reindex(columns=view.names).sum(axis=1).to_numpy()
    shown, xy = (
        choose_strongest(columns, places.index, strengths, _NAMED, "column"),
        view.of(places),
    )
    ax = _start_map(ax, view)
    names = Labels(ax, labels, columns)
    kind = "crosses are the columns"
    if are_lines:
        scale = arrow_scale(0.75 * rows.active.xy, xy[shown])
        xy, kind = scale * xy, f"lines are the columns, multiplied by {scale:g}"
        segments = np.stack([np.zeros_like(xy[shown]), xy[shown]], axis=1)
        ax.plot(*segments.T, color=ALARM, linewidth=0.9, zorder=1.8)
        canvas.make_room(ax, xy[shown])
        names.avoid_lines(segments)
    else:
        ax.plot(*xy.T, "+", color=ALARM, ms=4.5, mew=0.9, zorder=1.8, rasterized=len(xy) > 1000)
        canvas.make_room(ax, xy)
        names.avoid_points(xy)
    names.add(xy[shown], places.index[shown], NOTABLE, ALARM, outwards=True)
    source = "predicted from the constraints (LC)" if fitted else "from the table itself (WA)"
    omitted = left_out_sentence(columns, len(shown), len(xy), "column", "that contribute most")
    sentences = [
        f"Scaling {scaling}. Points are the rows' scores {source}, and orange {kind}.",
        omitted if are_lines else omitted.replace("shows", "picks out for naming"),
    ]
    if len(arrows := scaled.tables["constraint_coordinates"]):
        tips = view.of(arrows)
        longest = choose_strongest(None, arrows.index, np.hypot(*tips.T), _NAMED, "constraint")
        scale = arrow_scale(rows.active.xy, tips)
        draw_arrows(ax, names, scale * tips[longest], arrows.index[longest])
        meaning = "correlations with the axes" if scaling == 2 else "scaled correlations"
        sentences += [
            f"Arrows are the constraints' {meaning}, multiplied by {scale:g}.",
            left_out_sentence(
                None, len(longest), len(tips), "constraint", "with the longest arrows"
            ),
        ]
    if (centres := scaled.tables.get("constraint_centroids")) is not None:
        ax.plot(*(xy := view.of(centres)).T, "s", mfc="white", mec=INK, mew=1.2, ms=6, zorder=4)
        furthest = choose_strongest(None, centres.index, np.hypot(*xy.T), 2 * _NAMED, "category")
        names.add(xy[furthest], centres.index[furthest], _CATEGORY)
        names.avoid_points(xy)
        sentences.append("Squares are the centres of the constraints' categories.")
    if "RES1" in view.names:
        sentences.append("RES1 is the first axis of what the constraints leave unexplained.")
    sentences += draw_rows(ax, names, rows)
    return canvas.finish(ax, sentences, caption)


def _start_map(ax: Axes | None, view: selection.View) -> Axes:
    ax = canvas.start(ax, canvas.MAP)
    canvas.as_map(ax, view.titles)
    return ax


def _in_scaling(result: Result, scaling: int, is_linear: bool) -> Result:
    """Return the result in this scaling, and with a residual axis if it needs a second one."""
    tables = dict(result.tables)
    if len(tables["components"]) == 1 and "residual_eigenvalues" in tables:
        spectra = [tables["components"], tables["residual_eigenvalues"].head(1)]
        tables["components"] = pd.concat(spectra)
        for name in (*_ROW_SIDE[:4], "column_coordinates"):
            if name in tables:
                residual = tables.get(f"{name.partition('_')[0]}_residual_coordinates")
                tables[name]["RES1"] = 0.0 if residual is None else residual["RES1"].to_numpy()
        for name in _ROW_SIDE[4:]:
            tables.pop(name, None)
    if scaling == 1:
        factors = np.sqrt(tables["components"]["proportion" if is_linear else "eigenvalue"])
        tables |= {name: tables[name] * factors for name in _ROW_SIDE if name in tables}
        tables["column_coordinates"] /= factors
    return replace(result, tables=Named(tables))


def paired_scores(
    result: Result,
    components: Components = (1, 2),
    *,
    color: Any = None,
    shape: Any = None,
    palette: Any = None,
    labels: Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw an arrow from each row's place in the first table to its place in the second.

    Parameters
    ----------
    result, components, color, shape, palette, labels, caption, ax
        As for `scores`.
    """
    pairs = selection.require_table(result, "score_pairs", _FOR_COINERTIA)
    second = result.tables["row_y_coordinates"]
    view = view_of(result, "row_coordinates", components)
    firsts = [x for x in ("row_coordinates", "supplementary_row_coordinates") if x in result.tables]
    scaled = {name: result.tables[name] / pairs["x_sd"] for name in firsts}
    standard = replace(result, tables=Named({**result.tables, **scaled}))
    rows = gather_rows(
        standard, view, read_colouring(result, color, shape, palette), labels, None, 0.95
    )
    tails, heads = rows.active.xy, view.of(second / pairs["y_sd"])
    shown = np.arange(len(tails))[:: (len(tails) - 1) // _PAIRS + 1]
    tails, heads = tails[shown], heads[shown]
    ax = _start_map(ax, view)
    names = Labels(ax, labels)
    ax.quiver(*tails.T, *(heads - tails).T, color=MUTED, **_IN_DATA_UNITS, **_QUIVER)
    canvas.make_room(ax, heads)
    names.avoid_lines(np.stack([tails, heads], axis=1))
    say = axis_names(result.model)
    agreement = " and ".join(f"{pairs['correlation'][x]:.2f} on {say(x)}" for x in view.names)
    sentences = [
        "Each arrow runs from a row's standardised scores in the first table to those in the "
        f"second: the shorter, the better the tables agree. The scores correlate at {agreement}.",
        left_out_sentence(None, len(shown), len(second), "arrow", "taken at even steps"),
        *draw_rows(ax, names, rows),
    ]
    return canvas.finish(ax, sentences, caption)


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
    second = selection.require_table(result, "y_column_correlations", _FOR_COINERTIA)
    view, first = view_of(result, "column_correlations", components), result.columns.correlations
    chosen = []
    for prefix, each in (("", first), ("y_", second)):
        strengths = np.hypot(*view.of(result.tables[f"{prefix}column_coordinates"]).T)
        chosen.append(
            each.iloc[choose_strongest(columns, each.index, strengths, _ARROWS, "column")]
        )
    ax = _start_map(ax, view)
    ax.add_artist(Circle((0, 0), 1, fill=False, edgecolor=MUTED, linewidth=0.9, zorder=1))
    canvas.make_room(ax, np.array([[-1, -1], [1, 1]]), 0.03)
    names = Labels(ax)
    for is_second, each in zip((False, True), chosen, strict=True):
        draw_arrows(ax, names, view.of(each), each.index, is_second)
    shown, total = sum(map(len, chosen)), len(first) + len(second)
    sentences = [
        "Arrows are the columns' correlations with their own table's scores: solid for the first "
        "table, and dashed for the second. Columns that point the same way go together. "
        "A table's scores can be correlated, so an arrow may pass the circle.",
        left_out_sentence(columns, shown, total, "column", "that contribute most in their tables"),
    ]
    return canvas.finish(ax, sentences, caption)


def _views(result: Result, components: Components) -> tuple[selection.View, pd.DataFrame, Array]:
    """Return the axes, the rows, and their partial points as rows by groups by 2."""
    partial = selection.require_table(result, "row_partial_coordinates", _FOR_GROUPS)
    rows = result.tables["row_coordinates"][partial.columns[1:]]
    view = view_of(result, "row_coordinates", components)
    view_of(result, "row_partial_coordinates", view.names)
    return view, rows, view.of(partial).reshape(len(rows), -1, 2)


def _draw_compromise(ax: Axes, names: Labels, xy: Array, index: pd.Index, shown: Array) -> None:
    others = np.delete(xy, shown, axis=0)[:: len(xy) // 3000 + 1]
    ax.plot(*others.T, "o", color=FAINT, ms=3.5, mew=0, zorder=1.5, rasterized=len(others) > 1000)
    ax.plot(*xy[shown].T, "o", color=INK, ms=5, mew=0, zorder=3)
    canvas.make_room(ax, np.r_[others, xy[shown]])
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
    shown = choose_strongest(rows, scores.index, np.hypot(*xy.T), usual, "row")
    codes = np.tile(np.arange(len(groups)), len(shown))
    colouring = by_group(pd.Series(pd.Categorical.from_codes(codes, groups)))
    ends = partial[shown].reshape(-1, 2)
    segments = np.stack([xy[shown].repeat(len(groups), axis=0), ends], axis=1)
    colours = [colouring.groups[code].colour for code in colouring.codes]
    ax = _start_map(ax, view)
    names = Labels(ax, rows)
    ax.add_collection(LineCollection(list(segments), colors=colours, linewidths=0.7, alpha=0.6))
    if len(ends):
        canvas.add_legend(ax, draw_points(ax, ends, colouring)[0])
    names.avoid_points(ends)
    _draw_compromise(ax, names, xy, scores.index, shown)
    sentences = [
        "Each black row is joined to its partial points, where each group alone would put it. "
        "It is their mean, and long lines show where the groups disagree.",
        _grey_sentence(rows, len(shown), len(xy), "the partial points"),
    ]
    return canvas.finish(ax, sentences, caption)


def _grey_sentence(rows: Any, shown: int, total: int, what: str) -> str:
    sentence = left_out_sentence(rows, shown, total, "row", "furthest out")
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
    weights = result.tables["group_summary"].get("weight", np.ones(count))
    shares = resampled_shares(np.asarray(weights))
    shown = choose_strongest(rows, scores.index, np.hypot(*xy.T), _ELLIPSES, "row")
    ax = _start_map(ax, view)
    for row, colour in zip(shown, cycle(canvas.PALETTE)):
        offsets = shares @ partial[row] - xy[row]
        shape = offsets.T @ offsets / len(offsets)
        radii = np.sum(offsets @ np.linalg.pinv(shape) * offsets, axis=1)
        draw_ellipse(ax, xy[row], shape * np.quantile(radii, level), colour)
    _draw_compromise(ax, Labels(ax, rows), xy, scores.index, shown)
    sentences = [
        f"Each ellipse holds {100 * level:g}% of a row's places in {RESAMPLES:,} bootstrap samples "
        "of the tables. Rows whose ellipses do not meet are reliably told apart.",
        f"With only {count} tables, the ellipses are too small." if count < _FEW_TABLES else "",
        _grey_sentence(rows, len(shown), len(xy), "the ellipses"),
    ]
    return canvas.finish(ax, sentences, caption)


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
    groups = selection.require_table(result, "group_coordinates", _FOR_GROUPS)
    view = view_of(result, "group_coordinates", components)
    active = len(groups)
    groups = pd.concat([groups, result.tables.get("supplementary_group_coordinates")])
    xy = view.of(groups)
    named = choose_strongest(labels, groups.index, np.hypot(*xy.T), _NAMED_GROUPS, "group")
    ax = _start_map(ax, view)
    ax.plot(*xy[:active].T, "^", color=MAIN, ms=7, mew=0, zorder=3)
    ax.plot(*xy[active:].T, "*", color=canvas.SUPPLEMENTARY, ms=10, mew=0, zorder=3)
    is_bounded = "lg" in result.tables
    canvas.make_room(ax, np.r_[xy, [[0, 0], [is_bounded, is_bounded]]], 0.05)
    names = Labels(ax, labels)
    names.avoid_points(xy)
    names.add(xy[named], groups.index[named], NOTABLE)
    sentences = [
        "Each group is placed by the variance that it has along each component, so groups that "
        "lie close together see the rows alike on these two.",
        "At 1, a component is the group's own first." if is_bounded else "",
        "Stars are supplementary groups." if active < len(xy) else "",
    ]
    return canvas.finish(ax, sentences, caption)
