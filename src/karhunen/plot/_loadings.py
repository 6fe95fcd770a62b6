"""What each component is made of: loadings, as a heat map or as lines, contributions and VIP."""

import re
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.text import Text

from karhunen._drawing import canvas, selection
from karhunen._drawing.fonts import WHOLE, plain_name, plain_names, width_of
from karhunen._drawing.insets import add_title, stacked, texts_of
from karhunen._drawing.labels import NOTABLE, Labels
from karhunen._drawing.ticks import name_lines, name_places
from karhunen._results.result import Result, as_read, axis_names
from karhunen._roles.ordered_columns import band_name, bands, stretch_starts
from karhunen._sources.arrays import Array
from karhunen.errors import ParameterError

_HEAT_ROWS, _HEAT_COMPONENTS, _BARS = 30, 8, 20
_ITEMS, _FACTORS = 80, 12
_MOST_NUMBERS = 500
_CELL, _NUMBERED_CELL, _SCALE = 44.0, 21.0, 62.0
"""Points across: for a cell at ease, for one that just holds a number, and for a colour bar."""
_NAMES, _CELLS = 135.0, 420.0
"""Points that long names keep in a narrow heat map, and the most that cells take in a wide one."""
_SALIENT, _WEAK = 0.3, "#8C939C"
_MOST_LINES, _MOST_PANELS, _NAMED_POINTS, _NAMED_BANDS = 4, 10, 14, 5
_DASHES = ("-", "--", "-.", ":")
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
        By default the first eight; or twelve, of factors or rotated components.
    columns : number or column names
        The columns to show, or how many of each component's strongest in turn. By default 30;
        or 80, of factors or rotated components.
    result, caption, ax
        As for `scores`.
    """
    frame = selection.require_table(result, "column_coordinates")
    are_factors = "factor_pattern" in result.tables or "factor_correlation" in result.tables
    most_rows, most = (_ITEMS, _FACTORS) if are_factors else (_HEAT_ROWS, _HEAT_COMPONENTS)
    names = selection.chosen_components(result, components, frame.columns, most)
    is_modulus = selection.is_complex(frame)
    values = frame[names].abs().to_numpy() if is_modulus else frame[names].to_numpy()
    sizes = np.nan_to_num(np.abs(values))
    # By rank, or the first component would take every place.
    ranks = np.argsort(np.argsort(-sizes, axis=0, kind="stable"), axis=0) * len(names)
    turns = (ranks + np.arange(len(names))).min(axis=1)
    shown = _some(
        selection.choose_strongest(columns, frame.index, -turns, most_rows, "column"), "column"
    )
    homes = sizes[shown].argmax(axis=1)
    shown = shown[np.lexsort((-sizes[shown, homes], homes))]
    values, top = values[shown], float(sizes[shown].max()) or 1.0
    top = 1.0 if 0.5 < top < 1 else top

    faint = _SALIENT if are_factors and _is_standard(top) else 0

    ax = canvas.start(ax, grid=None)
    numbers, cell, has_scale = _fit_cells(ax, values, frame.index[shown], top)
    k = len(names)
    ticks = name_lines(ax, frame.index[shown], k * cell + _SCALE * has_scale)
    edges = (np.arange(count + 1) - 0.5 for count in values.shape[::-1])
    span = Normalize(-top * (not is_modulus), top)
    colours = "Reds" if is_modulus else canvas.DIVERGING
    mesh = ax.pcolormesh(*edges, values, cmap=colours, norm=span, edgecolors="white", lw=0.8)
    if faint:
        mesh.set_alpha(np.where(np.abs(values) < faint, 0.35, 1).tolist())
    if has_scale:
        canvas.add_colour_bar(ax, mesh, "Modulus of loading" if is_modulus else "Loading")
    _name_components(ax, result, names, cell)
    for (row, column), value in np.ndenumerate(values) if numbers.size else ():
        ink = "white" if abs(value) > 0.62 * top else _WEAK if abs(value) < faint else canvas.INK
        text = ax.text(column, row, str(numbers[row, column]), ha="center", va="center")
        text.set(size=canvas.TINY, c=ink, in_layout=False)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    reason, noun = "strongest, by component in turn", axis_names(result.model).noun
    sentences = [
        f"Cells are the {'moduli of the complex ' * is_modulus}loadings of the columns.",
        f"Columns are sorted by {noun}, then by strength.",
        f"Loadings under {faint} in size are faint." * bool(faint),
        selection.left_out_sentence(columns, len(shown), len(frame), "column", reason),
    ]
    if components is None and k < frame.shape[1]:
        sentences.append(f"These are the first {k} of {frame.shape[1]:,} {noun}s.")
    return canvas.finish(ax, sentences, caption, ticks)


def _is_standard(top: float) -> bool:
    """Whether the largest loading is of the size of a correlation."""
    return 0.5 < top < 1.5


def _fit_cells(ax: Axes, values: Array, names: pd.Index, top: float) -> tuple[Array, float, bool]:
    """Return the cells' numbers, if they fit; a cell's width; and whether to have a colour bar."""
    (page, height), k = canvas.page_in_points(ax), values.shape[1]
    longest = max(width_of(each, canvas.TINY) for each in plain_names(names, WHOLE))
    may_widen = canvas.is_ours(ax) and not canvas.is_fixed(ax)
    room = _CELLS if may_widen else page - min(longest, _NAMES) - 22
    cell = min(room / k, _CELL)
    numbers = np.vectorize(_number)(values, top, _is_standard(top) and cell < 32)
    widest = max(width_of(each, canvas.TINY) for each in numbers.flat)
    has_lines = canvas.is_ours(ax) or (height - 70) / len(names) > canvas.TINY + 2
    if not (values.size <= _MOST_NUMBERS and cell > widest + 1.5 and has_lines):
        numbers = numbers[:0]
    has_scale = not numbers.size or room - _SCALE >= k * _CELL
    cell = min((room - _SCALE * has_scale) / k, _CELL)
    if canvas.is_narrow(ax) and longest > _NAMES:  # Long names need the room more.
        has_scale, cell = not numbers.size, min(cell, max(widest + 5, _NUMBERED_CELL, 70 / k))
    return numbers, cell, has_scale


def _name_components(ax: Axes, result: Result, names: list[str], cell: float) -> None:
    """Head the cells with the components and their shares; by number, if names have no room."""
    titles = [each.replace(" (", "\n").rstrip(")") for each in selection.axis_titles(result, names)]
    size = canvas.TINY if canvas.is_narrow(ax) else canvas.SMALL
    if max(width_of(each, size) for each in titles) > cell - 3:
        titles = [re.sub(r"^\D+", "", each) for each in titles]
        titles = [re.sub(r"[\d.]+(?=%)", lambda x: f"{float(x[0]):.0f}", each) for each in titles]
        ax.set_xlabel(axis_names(result.model).noun.capitalize(), fontsize=canvas.SMALL)
    if max(width_of(each, size) for each in titles) > cell - 1:
        titles = [each.partition("\n")[0] for each in titles]
    ax.set_xticks(range(len(names)), titles, fontsize=size)
    ax.xaxis.set(ticks_position="top", label_position="top")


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
    positions = _positions(result)
    selection.require_table(result, table)
    values = as_read(result, table).loc[positions.index]
    count, title = values.shape[1], _WORDS.get(table, plain_name(values.columns[0]))
    names, ticks = plain_names(values.columns, WHOLE), []
    if table == "coefficients" and count > 2:  # They may be in different units, and would tangle.
        ax, charts = stacked(ax, shown := min(count, _MOST_PANELS), 0.62)
        for chart, name, (_, column) in zip(charts, names, values.items(), strict=False):
            chart.plot(*_curve(positions, column), color=canvas.MAIN, linewidth=0.9)
            ticks += _column_axis(chart, positions, is_last=chart is charts[-1])
            chart.axhline(0, color=canvas.MUTED, linewidth=0.7, zorder=1)
            add_title(chart, name)
        charts[(shown - 1) // 2].set_ylabel(title)
        ticks += texts_of([charts])
    else:
        ax, keys = canvas.start(ax, (8.0, 4.0), grid="y"), []
        shown = min(count, _MOST_LINES)
        for j, (name, colour, dashes) in enumerate(
            zip(names, canvas.PALETTE, _DASHES, strict=False)
        ):
            xy = _curve(positions, values.iloc[:, j])
            keys += ax.plot(*xy, dashes, color=colour, linewidth=1.2, label=name)
        ax.axhline(0, color=canvas.MUTED, linewidth=0.7, zorder=1)
        ticks = _column_axis(ax, positions)
        ax.set_ylabel(title)
        canvas.add_legend(ax, keys)
    more = f"The first {shown} of {count:,} are drawn." * (count > shown)
    what = "columns" if len(positions) <= _NAMED_POINTS else "bands"
    said = f"Peaks and troughs mark the {what} that count most."
    return canvas.finish(ax, [said, more], caption, ticks)


def _positions(result: Result) -> pd.Series:
    remedy = "The columns must be named by numbers, in order."
    positions = selection.require_table(result, "column_positions", remedy)["position"]
    return positions if positions.is_monotonic_decreasing else positions.sort_values()


def _curve(positions: pd.Series, values: pd.Series) -> tuple[Array, Array]:
    """Return a line over the columns, broken where a stretch of them was left out."""
    is_few = len(positions) <= _NAMED_POINTS  # Such as maturities, which crowd at the short end.
    x = np.arange(len(positions), dtype=float) if is_few else positions.to_numpy(float)
    y, breaks = values.to_numpy().real.astype(float), stretch_starts(x)
    return np.insert(x, breaks, np.nan), np.insert(y, breaks, np.nan)


def _column_axis(ax: Axes, positions: pd.Series, is_last: bool = True) -> list[Text]:
    """Tick the axis under a `_curve`, and return any ticks that are the columns' names."""
    if len(positions) <= _NAMED_POINTS:
        ax.set(xlabel="Column" * is_last, xlim=(-0.2, len(positions) - 0.8))
        return name_places(ax, positions.index) if is_last else []
    unit = re.sub(r"^X?[-\d.,]+ ?|[\d.,_]", "", str(positions.index[0]))
    title = plain_name(f"Column ({unit})" if unit else "Column")
    ax.set(xlabel=title * is_last, xlim=(positions.iloc[0], positions.iloc[-1]))
    return []


def vip(
    result: Result, *, top: selection.Choice = None, caption: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the importance of a PLS's predictors: as a line over a spectrum, and else as bars.

    Parameters
    ----------
    top : number or names
        How many of the largest to show as bars, or which. By default 20, or the whole spectrum.
    result, caption, ax
        As for `scores`.
    """
    values = selection.require_table(result, "column_importance", "Analyse with kh.PLS().")["vip"]
    opening = "Variable importance in projection. Above the dashed line at 1, a predictor matters "
    opening += "more than the average."
    threshold: dict[str, Any] = {"color": canvas.ALARM, "linestyle": "--", "linewidth": 1.2}
    if top is not None or len(result.tables.get("column_positions", ())) <= _NAMED_POINTS:
        shown = selection.choose_strongest(top, values.index, values.to_numpy(), _BARS, "column")
        ax, ticks = _draw_bars(ax, values.iloc[_some(shown, "column")])
        ax.axvline(1, **threshold)
        ax.set_xlabel("VIP")
        more = selection.left_out_sentence(top, len(shown), len(values), "column", "largest")
        return canvas.finish(ax, [opening, more], caption, ticks)
    positions, ax = _positions(result), canvas.start(ax, (8.0, 4.0), grid="y")
    x, y = _curve(positions, values[positions.index])
    ax.plot(x, y, color=canvas.MAIN, linewidth=1.2)
    ax.axhline(1, **threshold)
    ax.set(ylabel="VIP", ylim=(0, 1.25 * max(values.max(), 1)))
    _column_axis(ax, positions)
    runs, names = bands(values[values > 1] ** 2 - 1, positions), Labels(ax)
    for band in runs[:_NAMED_BANDS]:
        ax.fill_between(positions[band], values[band], color=canvas.MAIN, alpha=0.2, linewidth=0)
        peak = values[band].idxmax()
        names.add(np.array([[positions[peak], values[peak]]]), [band_name(band)], NOTABLE)
    dense = np.linspace(0, len(x) - 1, 1500)
    names.avoid_points(np.transpose([np.interp(dense, range(len(x)), each) for each in (x, y)]))
    names.avoid_lines(np.array([[[x[0], 1], [x[-1], 1]]]))
    leading = (
        f"the {_NAMED_BANDS} weightiest of the {len(runs):,}" if runs[_NAMED_BANDS:] else "the"
    )
    shaded = f"Shading marks {leading} bands above it." * bool(runs)
    return canvas.finish(ax, [opening, shaded], caption)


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

    ax, ticks = _draw_bars(ax, pd.Series(shares[shown], frame.index[shown]))
    ax.axvline(1 / len(frame), color=canvas.ALARM, linestyle="--", linewidth=1.2)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    ax.locator_params(axis="x", nbins=3 if canvas.is_narrow(ax) else 6, steps=[1, 2, 5, 10])
    listed = axis_names(result.model).listing(names)
    which = listed if len(names) <= 2 else f"{len(names)} components"
    title = selection.axis_titles(result, names)[0] if len(names) == 1 else which
    ax.set_xlabel(f"Contribution to {title}")
    pooled = ", each component weighted by its eigenvalue" if len(names) > 1 else ""
    sentences = [
        f"Bars are the {of}' contributions to {which}{pooled}.",
        f"The dashed line is where all would stand if the {of} contributed equally.",
        selection.left_out_sentence(top, len(shown), len(frame), kind, "that contribute most"),
    ]
    return canvas.finish(ax, sentences, caption, ticks)


def _some(shown: Array, what: str) -> Array:
    if not len(shown):
        raise ParameterError(f"There is nothing to draw. Ask for at least one {what}.")
    return shown


def _draw_bars(ax: Axes | None, values: pd.Series) -> tuple[Axes, list[Text]]:
    ax = canvas.start(ax, grid="x")
    ax.barh(np.arange(len(values)), values, 0.72, color=canvas.MAIN)
    return ax, name_lines(ax, values.index)


def _number(value: float, top: float, is_tight: bool) -> str:
    decimals = 2 - int(np.floor(np.log10(top) + 0.3))
    words = f"{value:z.{max(decimals, 0)}f}" if -3 <= decimals <= 4 else f"{value:.1e}"
    words = re.sub(r"\b0\.", ".", words) if is_tight else words
    return words.replace("-", "−") if np.isfinite(value) else ""
