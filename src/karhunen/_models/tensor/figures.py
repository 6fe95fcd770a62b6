"""The factors of a tensor method, mode by mode, and how they combine."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from karhunen._drawing import canvas
from karhunen._drawing.fonts import WHOLE, plain_name
from karhunen._drawing.selection import (
    Components,
    axis_titles,
    chosen_components,
    places_of,
    require_table,
)
from karhunen._drawing.ticks import are_better_as_lines, name_lines, name_places
from karhunen._drawing.time_axis import time_axis
from karhunen._results.result import Result, axis_names
from karhunen.errors import ParameterError

_CURVES = 6
_NAMED = 30
_ENTRIES = 15
_IMAGES, _IMAGES_ACROSS = 8, 4


def mode_factors(
    result: Result,
    mode: int | str = 1,
    *,
    components: Components = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each component's profile along one mode of an MPCA, Tucker or PARAFAC model.

    Parameters
    ----------
    mode : int or name
        Counted from 0, which is the samples.
    components : numbers or names
        By default the first 6.
    result, caption, ax
        As for `scores`.
    """
    modes = require_table(result, "modes", "Analyse with kh.MPCA(), kh.Tucker() or kh.PARAFAC().")
    known = modes["name"] if isinstance(mode, str) else modes.index
    number = modes.index[places_of([mode], known.tolist(), "mode")[0]]
    factors = result.tables[f"mode_{number}_factors"]
    names = chosen_components(result, components, factors.columns, _CURVES)
    is_ordered = factors.index.dtype.kind in "iufMm"
    factors = factors.sort_index() if is_ordered else factors
    x = factors.index.to_numpy() if is_ordered else np.arange(len(factors))
    is_curve = is_ordered and (number > 0 or factors.index.dtype.kind in "fMm")
    # Only where every mode has the same components do their shares belong in the key.
    is_shared = "core" not in result.tables and "eigentensors" not in result.tables
    is_turned = not is_ordered and are_better_as_lines(factors.index)
    ax, along = canvas.start(ax, grid="y"), plain_name(factors.index.name, WHOLE)
    ax.set(xlabel="Factor" if is_turned else along, ylabel="" if is_turned else "Factor")
    if factors.index.dtype.kind in "Mm":
        x = time_axis(ax, pd.Series(factors.index), along)
    (ax.axvline if is_turned else ax.axhline)(0, color=canvas.FAINT, linewidth=0.8)
    for j, (name, title) in enumerate(zip(names, axis_titles(result, names), strict=True)):
        label = title if is_shared else axis_names(result.model)(name)
        colour = canvas.PALETTE[j % len(canvas.PALETTE)]
        marker = "" if is_curve and len(x) > _NAMED else canvas.MARKERS[j % len(canvas.MARKERS)]
        xy = (factors[name], x) if is_turned else (x, factors[name])
        (line,) = ax.plot(*xy, color=colour, lw=1.5 * is_curve)
        line.set(label=label, markersize=4.5 if len(x) <= 100 else 2, marker=marker)
    ticks = []
    if not is_ordered:
        ticks = (name_lines if is_turned else name_places)(ax, factors.index)
    elif factors.index.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    canvas.add_legend(ax, ax.lines[-len(names) :])
    sentences = [
        f"Each component's profile along {along}, scaled to unit length.",
        f"This mode has {factors.shape[1]} components." * (len(names) < factors.shape[1]),
    ]
    return canvas.finish(ax, sentences, caption, ticks)


def core_entries(result: Result, *, caption: bool = True, ax: Axes | None = None) -> Axes:
    """Draw the largest entries of a Tucker model's core: which components act together.

    Parameters
    ----------
    result, caption, ax
        As for `scores`.
    """
    core, modes = require_table(result, "core", "Analyse with kh.Tucker()."), result.tables["modes"]
    shown, has_shares = core.head(_ENTRIES), "proportion" in core
    colours = [canvas.MAIN if entry >= 0 else canvas.ALARM for entry in shown["entry"]]
    ax = canvas.start(ax, grid="x")
    ax.barh(range(len(shown)), shown["proportion" if has_shares else "entry"], 0.7, color=colours)
    joined = shown[[f"mode_{mode}" for mode in modes.index]].agg(" × ".join, axis=1)
    ax.set_yticks(range(len(shown)), joined.str.replace("PC", ""))
    ax.set(xlabel="Share of the total" if has_shares else "Entry", ylim=(len(shown) - 0.4, -0.6))
    ax.set_ylabel(" × ".join(plain_name(name) for name in modes["name"]))
    if has_shares:
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        ax.locator_params(axis="x", nbins=5)
    total = int(modes["components"].prod())
    sentences = [
        "Each entry of the core joins one component of every mode, given by its number.",
        "Blue entries are positive and orange ones negative." * (canvas.ALARM in colours),
        f"These are the {len(shown)} largest of {total:,}." * (len(shown) < total),
    ]
    return canvas.finish(ax, sentences, caption)


def eigentensors(
    result: Result, components: Components = None, *, caption: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the components of an MPCA as images over a sample's first two modes.

    Parameters
    ----------
    components : numbers or names
        By default the first 8.
    result, caption, ax
        As for `scores`.
    """
    picks = require_table(result, "eigentensors", "Analyse with kh.MPCA().")
    if picks.shape[1] < 2:
        raise ParameterError("These samples are vectors, not images. Use kh.plot.mode_factors.")
    names = chosen_components(result, components, picks.index, _IMAGES)
    down, along = (result.tables[f"mode_{mode}_factors"] for mode in (1, 2))
    images = [np.outer(down[a], along[b]) for a, b, *_ in picks.loc[names].to_numpy()]
    width, limit = canvas.fixed_width(ax) or 7.2, max(np.abs(each).max() for each in images)
    across = min(len(names), _IMAGES_ACROSS, int(width / 1.6))
    rows = -(-len(names) // across)
    ax = canvas.start(ax, (width, min(0.9 + 1.8 * rows, 9)), grid=None)
    for j, (image, title) in enumerate(zip(images, axis_titles(result, names), strict=True)):
        left, top = 1.1 * (j % across), 1.25 * (j // across)
        box = (left, left + 1, top + 1, top)
        drawn = ax.imshow(image, canvas.DIVERGING, vmin=-limit, vmax=limit, extent=box)
        ax.text(left + 0.5, top - 0.04, title, ha="center", va="bottom", size=canvas.SMALL)
    ax.set(xlim=(-0.03, 1.1 * across - 0.07), ylim=(1.25 * rows - 0.2, -0.2), xticks=[], yticks=[])
    ax.set(xlabel=plain_name(along.index.name, WHOLE), ylabel=plain_name(down.index.name, WHOLE))
    ax.spines[:].set_visible(False)
    canvas.add_colour_bar(ax, drawn, "Weight")
    sentences = [
        "Each image is the outer product of one factor of each mode.",
        "Further modes only multiply it, and are not shown." * (picks.shape[1] > 2),
    ]
    return canvas.finish(ax, sentences, caption)
