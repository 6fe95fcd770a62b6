"""What each component is made of: loadings, as a heat map or as lines, and contributions."""

import re

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.text import Text

from karhunen._drawing import canvas, selection
from karhunen._drawing.fonts import plain_name, plain_names
from karhunen._results.result import Result, as_read, axis_names
from karhunen._sources.arrays import Array
from karhunen.errors import ParameterError

_HEAT_ROWS, _HEAT_COMPONENTS, _BARS = 30, 8, 20
_MOST_NUMBERS = 400
_LETTER = 0.62 * canvas.SMALL
_LINE = 0.24
"""Inches for each name."""
_MOST_LINES, _NAMED_POINTS = 4, 14
_DASHES = ("-", "--", "-.", ":")
_GAP = 5
"""So many times the usual step between columns is a stretch that was left out."""
_WORDS = {"column_coordinates": "Loading", "coefficients": "Coefficient", "axes": "Weight"}


def loadings(
    result: Result,
    components: selection.Components = None,
    *,
    columns: selection.Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the loadings as a heat map, with each column under the component it loads on most.

    Parameters
    ----------
    components : numbers or names
        By default the first eight.
    columns : number or column names
        The columns to show, or how many of each component's strongest in turn. By default 30.
    result, caption, ax
        As for `scores`.
    """
    frame = selection.require_table(result, "column_coordinates")
    names = selection.chosen_components(result, components, frame.columns, _HEAT_COMPONENTS)
    is_modulus = selection.is_complex(frame)
    values = frame[names].abs().to_numpy() if is_modulus else frame[names].to_numpy()
    sizes = np.nan_to_num(np.abs(values))
    # By rank, or the first component would take every place.
    ranks = np.argsort(np.argsort(-sizes, axis=0, kind="stable"), axis=0) * len(names)
    turns = (ranks + np.arange(len(names))).min(axis=1)
    shown = _some(
        selection.choose_strongest(columns, frame.index, -turns, _HEAT_ROWS, "column"), "column"
    )
    homes = sizes[shown].argmax(axis=1)
    shown = shown[np.lexsort((-sizes[shown, homes], homes))]
    values, top = values[shown], float(sizes[shown].max()) or 1.0
    top = 1.0 if 0.5 < top < 1 else top

    ax = canvas.start(ax, (max(3.4 + 0.62 * len(names), 5.6), _height(len(shown))), grid=None)
    edges = (np.arange(count + 1) - 0.5 for count in values.shape[::-1])
    span = Normalize(-top * (not is_modulus), top)
    colours = "Reds" if is_modulus else canvas.DIVERGING
    mesh = ax.pcolormesh(*edges, values, cmap=colours, norm=span, edgecolors="white", lw=0.8)
    canvas.add_colour_bar(ax, mesh, "Modulus of loading" if is_modulus else "Loading")
    width, height = _cell(ax, *values.shape)
    titles = [each.replace(" (", "\n").rstrip(")") for each in selection.axis_titles(result, names)]
    words = list(map(axis_names(result.model), names))
    is_level = width > max(32, _LETTER * len(words[-1]))
    ax.set_xticks(range(len(names)), titles if is_level else words, rotation=90 * (not is_level))
    if values.size <= _MOST_NUMBERS and width > 36 and height > canvas.TINY + 2:
        for (row, column), value in np.ndenumerate(values):
            ink = "white" if abs(value) > 0.62 * top else canvas.INK
            text = ax.text(column, row, _number(value, top), ha="center", va="center")
            text.set(size=canvas.TINY, c=ink, in_layout=False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    reason = "strongest, by component in turn"
    sentences = [
        f"Cells are the {'moduli of the complex ' * is_modulus}loadings of the columns.",
        "Columns are sorted by component, then by strength.",
        selection.left_out_sentence(columns, len(shown), len(frame), "column", reason),
    ]
    if components is None and len(names) < frame.shape[1]:
        sentences.append(f"These are the first {len(names)} of {frame.shape[1]:,} components.")
    return canvas.finish(ax, sentences, caption, _name_lines(ax, frame.index[shown]))


def lines(
    result: Result,
    *,
    table: str = "column_coordinates",
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a table as lines over ordered columns, such as wavelengths or maturities.

    Parameters
    ----------
    table : str
        The loadings by default; or "coefficients", "axes" or "column_importance".
    result, caption, ax
        As for `scores`.
    """
    remedy = "The columns must be named by numbers, in order."
    places = selection.require_table(result, "column_positions", remedy)
    selection.require_table(result, table)
    x = places["position"]
    places = places if x.is_monotonic_decreasing else places.sort_values("position")
    values, x = as_read(result, table).loc[places.index], places["position"].to_numpy()
    is_few = len(x) <= _NAMED_POINTS  # Such as maturities, which crowd at the short end.
    x = np.arange(len(x), dtype=float) if is_few else x
    steps = np.abs(np.diff(x))
    beside = np.fmax(np.r_[np.nan, steps[:-1]], np.r_[steps[1:], np.nan])
    breaks = np.flatnonzero(steps > _GAP * np.fmax(beside, np.median(steps))) + 1
    ax, keys = canvas.start(ax, (8.0, 4.0), grid="y"), []
    styles = zip(canvas.PALETTE, _DASHES, strict=False)
    for (name, column), (colour, dashes) in zip(values.items(), styles, strict=False):
        xy = (np.insert(each, breaks, np.nan) for each in (x, column.to_numpy().real.astype(float)))
        keys += ax.plot(*xy, dashes, color=colour, linewidth=1.2, label=plain_name(name))
    ax.axhline(0, color=canvas.MUTED, linewidth=0.7, zorder=1)
    unit = re.sub(r"^X?[-\d.,]+ ?|[\d.,_]", "", str(places.index[0]))
    ax.set(xlabel=plain_name(f"Column ({unit})" if unit else "Column"), xlim=(x[0], x[-1]))
    if is_few:
        ax.set_xticks(x, plain_names(places.index), rotation=90 * canvas.is_narrow(ax))
        ax.set(xlabel="Column", xlim=(-0.2, x[-1] + 0.2))
    ax.set(ylabel=_WORDS.get(table, plain_name(values.columns[0])))
    canvas.add_legend(ax, keys)
    count = values.shape[1]
    more = f"The first {_MOST_LINES} of {count:,} are drawn." * (count > _MOST_LINES)
    said = f"Peaks and troughs mark the {'columns' if is_few else 'bands'} that count most."
    return canvas.finish(ax, [said, more], caption, ax.get_xticklabels() if is_few else ())


def contributions(
    result: Result,
    components: selection.Components = 1,
    *,
    of: str = "columns",
    top: selection.Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the share of a component that each column, or row, contributes.

    Parameters
    ----------
    components : one or several numbers or names
        Several are pooled, each weighted by its eigenvalue. None stands for the first two.
    of : "columns" or "rows"
    top : number or names
        How many of the largest to show, or which. By default 20.
    result, caption, ax
        As for `scores`.
    """
    if of not in ("columns", "rows"):
        raise ParameterError(f'of must be "columns" or "rows", not {of!r}.')
    kind = of.removesuffix("s")
    frame = selection.require_table(result, f"{kind}_contributions")
    names = selection.chosen_components(result, components, frame.columns, 2)
    weights = np.ones(len(names))
    if len(names) > 1:
        source = "components" if "components" in result.tables else "eigenvalues"
        weights = selection.require_table(result, source).loc[names, "eigenvalue"].to_numpy()
    shares = frame[names].to_numpy() @ (weights / (weights.sum() or 1))
    shown = _some(selection.choose_strongest(top, frame.index, shares, _BARS, kind), kind)

    ax = canvas.start(ax, (6.4, _height(len(shown))), grid="x")
    ax.barh(np.arange(len(shown)), shares[shown], 0.72, color=canvas.MAIN)
    ax.axvline(1 / len(frame), color=canvas.ALARM, linestyle="--", linewidth=1.2)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    listed = axis_names(result.model).listing(names)
    which = listed if len(names) <= 2 else f"{len(names)} components"
    title = selection.axis_titles(result, names)[0] if len(names) == 1 else which
    ax.set_xlabel(f"Contribution to {title}")
    ax.tick_params(axis="y", length=0)
    pooled = ", each component weighted by its eigenvalue" if len(names) > 1 else ""
    sentences = [
        f"Bars are the {of}' contributions to {which}{pooled}.",
        f"The dashed line is where all would stand if the {of} contributed equally.",
        selection.left_out_sentence(top, len(shown), len(frame), kind, "that contribute most"),
    ]
    return canvas.finish(ax, sentences, caption, _name_lines(ax, frame.index[shown]))


def _some(shown: Array, what: str) -> Array:
    if not len(shown):
        raise ParameterError(f"There is nothing to draw. Ask for at least one {what}.")
    return shown


def _height(n_names: int) -> float:
    return max(1.6 + _LINE * n_names, 3.0)


def _cell(ax: Axes, rows: int, columns: int) -> Array:
    """Return the points across and down for each cell, allowing for names and the caption."""
    return np.asarray((canvas.size_in_points(ax) - [50, 20]) / [columns, rows])


def _name_lines(ax: Axes, names: pd.Index) -> list[Text]:
    """Name the lines from the top down, in type small enough not to overlap."""
    size = float(np.clip(0.72 * _cell(ax, len(names), 1)[1], 1, canvas.SMALL))
    ax.set_yticks(range(len(names)), plain_names(names), fontsize=size)
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax.get_yticklabels()


def _number(value: float, top: float) -> str:
    decimals = 2 - int(np.floor(np.log10(top) + 0.3))
    words = f"{value:z.{max(decimals, 0)}f}" if -3 <= decimals <= 4 else f"{value:.1e}"
    return words.replace("-", "−") if np.isfinite(value) else ""
