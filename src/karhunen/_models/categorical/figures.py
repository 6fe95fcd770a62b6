"""The maps of tables of counts and of categories."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from karhunen._drawing import canvas
from karhunen._drawing.colouring import Group, read_colouring
from karhunen._drawing.labels import NOTABLE, Labels, arrow_scale, draw_arrows
from karhunen._drawing.points import draw_alike, legend_key
from karhunen._drawing.row_layer import draw_rows, gather_rows
from karhunen._drawing.selection import Choice, Components, choose_strongest, require_table, view_of
from karhunen._results.result import Result
from karhunen._sources.arrays import Array
from karhunen.errors import ParameterError

_NAMED, _ARROWS = 30, 10
_SCALINGS = {
    "symmetric": "Rows and columns are both in principal coordinates: distances among rows, and "
    "among columns, show how their profiles differ. A row goes with the columns that lie in its "
    "direction from the origin, however far off they are.",
    "rows": "Rows are in principal and columns in standard coordinates: each row lies at the "
    "weighted average of the columns, and so towards those of which it has most.",
    "columns": "Columns are in principal and rows in standard coordinates: each column lies at the "
    "weighted average of the rows, and so towards those that have most of it.",
}
_DETRENDED = (
    "The unit is one standard deviation of species turnover. Each row lies at the weighted average "
    "of its columns, and rows four units apart have few in common."
)
_ROLES = {
    "active": Group("active", canvas.ALARM, "^"),
    "left out": Group("left out", canvas.MUTED, "v"),
    "supplementary": Group("supplementary", canvas.SUPPLEMENTARY, "D"),
}


def correspondence_map(
    result: Result,
    components: Components = (1, 2),
    *,
    scaling: str | None = None,
    color: Any = None,
    shape: Any = None,
    palette: Any = None,
    labels: Choice = None,
    columns: Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Map the rows and the columns of a CA, a DCA or an MCA together, as points.

    Parameters
    ----------
    scaling : "symmetric", "rows" or "columns"
        Which points are in principal coordinates; the others are in standard ones. By default
        "symmetric". A DCA has only "rows".
    columns : number or column names
        The columns to name, or how many of those that contribute most. By default 30.
    result, components, color, shape, palette, labels, caption, ax
        As for `scores`.
    """
    require_table(result, "column_masses", "Analyse with CA, DCA or MCA, or use kh.plot.biplot.")
    view, tables = view_of(result, "row_coordinates", components), result.tables
    is_detrended = "axis_lengths" in tables
    allowed = ["rows"] if is_detrended else list(_SCALINGS)
    if (scaling := scaling or allowed[0]) not in allowed:
        raise ParameterError(f"scaling must be {' or '.join(map(repr, allowed))}, not {scaling!r}.")
    active = tables["column_coordinates"]
    inertias = tables["column_masses"][["mass"]].to_numpy() * view.of(active) ** 2
    roots = np.sqrt(inertias.sum(axis=0))
    to_standard = 1 / np.where(roots > 0, roots, np.inf)
    rows = gather_rows(
        result, view, read_colouring(result, color, shape, palette), labels, None, 0.95
    )
    if scaling == "columns":
        for cloud in (rows.active, rows.extra):
            cloud.xy[:] *= to_standard
    measured = tables.get("supplementary_column_correlations", active.iloc[:0])
    extra = tables.get("supplementary_column_coordinates", measured).drop(index=measured.index)
    xy = np.r_[view.of(active), view.of(extra)]
    xy *= to_standard if scaling == "rows" and not is_detrended else 1
    strengths = np.r_[inertias.sum(axis=1), np.full(len(extra), np.inf)]
    index, is_extra = active.index.append(extra.index), np.arange(len(xy)) >= len(active)
    named = choose_strongest(columns, index, strengths, _NAMED, "column")

    ax = canvas.start(ax, canvas.MAP)
    canvas.as_map(ax, view.titles)
    names = Labels(ax, labels, columns)
    what, reading = "columns", _DETRENDED if is_detrended else _SCALINGS[scaling]
    if "links" in tables:
        what = "categories"
        reading = reading.replace("columns", what).replace("Columns", "Categories")
        reading = reading.replace("each column", "each category")
    is_plain = len(rows.colouring.groups) == 1 and rows.colouring.values is None
    colour = canvas.ALARM if is_plain else canvas.INK
    kinds = {
        Group(what, colour, "d" if rows.colouring.shapes else "^"): ~is_extra,
        Group("supplementary columns", canvas.SUPPLEMENTARY, "D"): is_extra,
    }
    keys = _draw_kinds(ax, names, xy, index, named, kinds)
    sentences = [reading, *draw_rows(ax, names, rows, keys)]
    if len(measured):
        tips = view.of(measured)
        shown = choose_strongest(None, measured.index, np.hypot(*tips.T), _ARROWS, "column")
        scale = arrow_scale(rows.active.xy, tips[shown])
        draw_arrows(ax, names, scale * tips[shown], measured.index[shown], is_extra=True)
        sentences.append(f"Arrows are supplementary columns' correlations, times {scale:g}.")
    return canvas.finish(ax, [*sentences, _unnamed_sentence(len(named), len(xy), what)], caption)


def category_map(
    result: Result,
    components: Components = (1, 2),
    *,
    categories: Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Map the categories of an MCA or a FAMD, or the centres of any analysis's groups.

    Parameters
    ----------
    categories : number or names
        The categories to name, as "variable=level", or how many of those with the largest
        v-tests. By default 30.
    result, components, caption, ax
        As for `scores`.
    """
    view = view_of(result, "category_coordinates", components)
    points, members = (
        result.tables["category_coordinates"],
        require_table(result, "category_members"),
    )
    roles = members.get("role", pd.Series("supplementary", members.index)).to_numpy()
    strengths = np.hypot(*view.of(require_table(result, "category_v_test")).T)
    named = choose_strongest(categories, points.index, strengths, _NAMED, "category")
    ax = canvas.start(ax, canvas.MAP)
    canvas.as_map(ax, view.titles)
    kinds = {group: roles == role for role, group in _ROLES.items()}
    keys = _draw_kinds(ax, Labels(ax, categories), view.of(points), points.index, named, kinds)
    canvas.add_legend(ax, keys if len(keys) > 1 else [])
    sentences = [
        "Points are categories. Those that lie in the same direction from the origin tend to "
        "occur in the same rows.",
        "Only the active ones shaped the axes." if len(keys) > 1 else "",
        _unnamed_sentence(len(named), len(points), "categories"),
    ]
    return canvas.finish(ax, sentences, caption)


def variable_map(
    result: Result,
    components: Components = (1, 2),
    *,
    columns: Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Map the variables of an MCA or a FAMD by how strongly each is tied to two components.

    Parameters
    ----------
    columns : number or column names
        The variables to name, or how many of the strongest. By default 30.
    result, components, caption, ax
        As for `scores`.
    """
    require_table(
        result, "links", "Analyse with kh.MCA() or kh.FAMD(), or use kh.plot.correlation_circle."
    )
    view, links = view_of(result, "links", components), result.tables["links"]
    xy, is_active = view.of(links), links.index.isin(result.active_columns)
    is_category = links.index.isin(result.tables.get("eta2", links.iloc[:0]).index)
    named = choose_strongest(columns, links.index, np.hypot(*xy.T), _NAMED, "column")
    ax = canvas.start(ax, canvas.MAP)
    canvas.as_map(ax, view.titles)
    canvas.make_room(ax, np.array([[0, 0], [1, 1]]) * np.nanmax(xy), 0.05)
    kinds = {
        Group("numbers", canvas.MAIN, "o"): is_active & ~is_category,
        Group("categories", canvas.ALARM, "^"): is_active & is_category,
        _ROLES["supplementary"]: ~is_active,
    }
    keys = _draw_kinds(ax, Labels(ax, columns), xy, links.index, named, kinds)
    canvas.add_legend(ax, keys if len(keys) > 1 else [])
    sentences = [
        "Each variable lies at the share of each axis's variance that it explains: η² for "
        "categories, and the squared correlation for numbers.",
        _unnamed_sentence(len(named), len(xy), "variables"),
    ]
    return canvas.finish(ax, sentences, caption)


def _draw_kinds(
    ax: Axes, labels: Labels, xy: Array, index: pd.Index, named: Array, kinds: dict[Group, Array]
) -> list[Artist]:
    """Draw each kind of point, faintly where it is not named, and return the legend's keys."""
    keys, is_placed = [], np.isfinite(xy).all(axis=1)
    for group, mask in kinds.items():
        if not (is_plain := mask & is_placed).any():
            continue
        labelled = named[is_plain[named]]
        is_plain[labelled] = False
        if is_plain.any():
            colour = canvas.FAINT if len(labelled) else group.colour
            draw_alike(ax, xy[is_plain], Group("", colour, group.marker, is_level=False), len(xy))
        draw_alike(ax, xy[labelled], group)
        labels.add(xy[labelled], index[labelled], NOTABLE, group.colour)
        keys.append(legend_key(group.name, group.colour, group.marker))
    labels.avoid_points(xy[is_placed])
    return keys


def _unnamed_sentence(named: int, total: int, what: str) -> str:
    sentence = f"Of {total:,} {what}, {named:,} are picked out to be named; the rest are grey."
    return sentence * (0 < named < total)
