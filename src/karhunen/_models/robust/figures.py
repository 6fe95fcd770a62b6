"""What a robust fit set aside: the weights of rows, and corrupted cells."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from karhunen._drawing import canvas
from karhunen._drawing.colouring import Group
from karhunen._drawing.labels import NOTABLE, Labels
from karhunen._drawing.points import draw_alike
from karhunen._drawing.selection import Choice, choose_strongest, require_table
from karhunen._drawing.ticks import are_better_as_lines, name_lines, name_places
from karhunen._results.result import Result
from karhunen._sources.arrays import Array

_NAMED_ROWS, _NAMED_LINES, _PIXELS = 8, 30, 250


def row_weights(
    result: Result, *, labels: Choice = None, caption: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the weight that a `WeightedPCA` found for each row.

    Parameters
    ----------
    labels : number or row names
        The rows to name, or how many of the lightest. By default up to 8 below one half.
    result, caption, ax
        As for `scores`.
    """
    weights = require_table(result, "row_relevance", "Analyse with kh.WeightedPCA().")["weight"]
    xy = np.c_[np.arange(1, len(weights) + 1), weights]
    is_light = weights.to_numpy() < 0.5
    usual = min(int(is_light.sum()), _NAMED_ROWS)
    named = choose_strongest(labels, weights.index, -xy[:, 1], usual, "row")
    ax, keys = canvas.start(ax, (7.6, 4.0), grid="y"), []
    for group, is_member in (
        (Group("half or more", canvas.MAIN, "o"), ~is_light),
        (Group("under half", canvas.ALARM, "D"), is_light),
    ):
        keys += draw_alike(ax, xy[is_member], group, len(xy))[0] if is_member.any() else []
    ax.set(xlabel="Row number", ylabel="Weight", ylim=(-0.1, 1.05))
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    names = Labels(ax, labels)
    names.avoid_points(xy)
    names.add(xy[named], weights.index[named], NOTABLE)
    canvas.add_legend(ax, keys if len(keys) > 1 else [])
    sentences = [
        "How much each row counts in the model: less, the further it lies from it.",
        f"Under half weight: {is_light.sum():,} of {len(xy):,} rows.",
    ]
    return canvas.finish(ax, sentences, caption)


def corrupted_cells(result: Result, *, caption: bool = True, ax: Axes | None = None) -> Axes:
    """Draw the sparse part of a `PrincipalComponentPursuit`, cell by cell.

    Parameters
    ----------
    result, caption, ax
        As for `scores`.
    """
    sparse = require_table(result, "sparse", "Analyse with kh.PrincipalComponentPursuit().")
    is_scaled = "sparse_scaled" in result.tables
    sparse, nouns = result.tables.get("sparse_scaled", sparse), ("Column", "Row")
    if are_better_as_lines(sparse.columns) and len(sparse) > _NAMED_LINES:
        sparse, nouns = sparse.T, nouns[::-1]
    values = sparse.to_numpy()
    cells, (n, p) = _extremes(_extremes(values).T).T, values.shape
    sizes = np.abs(cells[cells != 0])
    largest = sizes.max(initial=0)
    # One wild cell would bleach all the others.
    top = min(largest, 10 * np.quantile(sizes, 0.9)) if len(sizes) else 1.0
    ax = canvas.start(ax, (7.2, 5.6), grid=None)
    image = ax.imshow(
        np.ma.masked_equal(cells, 0),
        canvas.DIVERGING,
        Normalize(-top, top),
        aspect="auto",
        interpolation="none",
        extent=(0.5, p + 0.5, n + 0.5, 0.5),
    )
    canvas.add_colour_bar(ax, image, "Data less low-rank part" + ", in MADs" * is_scaled)
    ax.spines[:].set(visible=True, color=canvas.FAINT)
    names = []
    if n <= _NAMED_LINES:
        names += name_lines(ax, sparse.index, 165 if canvas.is_narrow(ax) else 360, first=1)
    if p <= _NAMED_LINES:
        names += name_places(ax, sparse.columns, first=1)
    for axis, count, what in zip((ax.xaxis, ax.yaxis), (p, n), nouns, strict=True):
        if count > _NAMED_LINES:
            axis.set(label_text=f"{what} number", major_locator=MaxNLocator("auto", integer=True))
    sentences = [
        "Red cells lie above the low-rank part and blue cells below it; white ones agree with it.",
        f"Colours stop at ±{top:.3g}; the largest is {largest:.3g}." if top < largest else "",
        "Each patch shows the most extreme of its cells." if cells.size < values.size else "",
    ]
    return canvas.finish(ax, sentences, caption, names)


def _extremes(values: Array) -> Array:
    """Pool the rows into stretches, keeping the value furthest from zero, so that none is lost."""
    starts = np.linspace(0, len(values), min(len(values), _PIXELS), endpoint=False).astype(int)
    high, low = (each.reduceat(values, starts) for each in (np.maximum, np.minimum))
    return np.where(high >= -low, high, low)
