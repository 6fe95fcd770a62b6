"""A pair of canonical variates, one against the other."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from karhunen._drawing.canvas import add_legend, as_map, finish, make_room, start
from karhunen._drawing.colouring import read_colouring
from karhunen._drawing.labels import ROW, Labels
from karhunen._drawing.points import draw_points
from karhunen._drawing.selection import Choice, choose_strongest, chosen_components, require_table
from karhunen._results.result import Result, axis_names
from karhunen._results.supplementary_columns import correlations_with
from karhunen.errors import ParameterError

_NAMED = 5


def variates(
    result: Result,
    component: int | str = 1,
    *,
    color: Any = None,
    shape: Any = None,
    palette: Any = None,
    labels: Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row's canonical variate of the second table against that of the first.

    Parameters
    ----------
    component : number or name
        Which pair.
    labels : number or row names
        The rows to name, or how many of those whose variates differ most. By default 5.
    result, color, shape, palette, caption, ax
        As for `scores`.
    """
    second = require_table(
        result, "row_y_variates", "Analyse with kh.CanonicalCorrelation() and a y."
    )
    name, *others = chosen_components(result, component, second.columns, 1)
    if others:
        raise ParameterError(f"This figure shows one pair of variates, not {component!r}.")
    xy = np.c_[result.tables["row_coordinates"][name], second[name]].astype(float)
    colours = read_colouring(result, color, shape, palette, second.index)
    named = choose_strongest(labels, second.index, np.abs(xy[:, 0] - xy[:, 1]), _NAMED, "row")
    weights = np.ones(len(xy)) * result.tables.get("row_weights", {}).get("weight", 1)
    shares = np.asarray(weights / weights.sum())
    correlation = correlations_with(xy[:, :1], xy[:, 1:], shares).item()
    ax = start(ax, (6.4, 5.8))
    as_map(ax, [f"{axis_names(result.model)(name)} of the {x} table" for x in ("first", "second")])
    make_room(ax, xy)
    keys, density = draw_points(ax, xy, colours)
    add_legend(ax, keys, colours.legend_title)
    names = Labels(ax, labels)
    names.avoid_points(xy)
    names.add(xy[named], second.index[named], ROW)
    opening = f"Points are the rows' two variates, which correlate at {correlation:.3f} in them."
    return finish(ax, [opening, density], caption)
