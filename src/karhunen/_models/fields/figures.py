"""The modes of a field: maps with their series, and their eigenvalues' sampling errors."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from karhunen._drawing import canvas, selection
from karhunen._drawing.fonts import WHOLE, fitted_names, plain_name
from karhunen._drawing.insets import add_scale, add_title, insets, texts_of
from karhunen._drawing.ticks import name_places
from karhunen._drawing.time_axis import time_axis
from karhunen._models.fields.grid import is_geographic
from karhunen._results.result import Result
from karhunen._sources.arrays import Array
from karhunen._tables.names import as_names

_MODES, _VARIABLES = 4, 2
_MASKED = "#D5D8DC"
_NEEDS_EOF = "Analyse a field with kh.EOF()."


def patterns(
    result: Result,
    components: selection.Components = None,
    *,
    variables: Any = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Map the modes of an EOF analysis, in the data's units, each beside its series.

    Parameters
    ----------
    components : numbers or names
        By default the first four.
    variables : names
        Of a Dataset's variables. By default the first two, or the first for complex modes.
    result, caption, ax
        As for `scores`.
    """
    loadings, cells = (
        selection.require_table(result, "patterns", _NEEDS_EOF),
        result.tables["cells"],
    )
    names = selection.chosen_components(result, components, loadings.columns, _MODES)
    is_wave = selection.is_complex(loadings)
    titles = list(cells.iloc[:, 0].unique())
    bare = [title.partition(" (")[0] for title in titles]
    places = selection.places_of(as_names(variables), bare, "variable")
    shown = [titles[place] for place in places] or titles[: 1 if is_wave else _VARIABLES]
    parts = ("amplitude", "phase") if is_wave else ("",)
    maps = [(variable, part) for variable in shown for part in parts]
    widths = [3.2 if len(maps) == 1 else 2.3] * len(maps) + [2.7 if len(maps) == 1 else 2.1]
    ax, rows = insets(ax, len(names), widths, 1.55 if len(maps) == 1 else 1.3, bars=len(maps))
    series, texts = result.tables["row_coordinates"], list[Text]()
    for name, title, charts in zip(names, selection.axis_titles(result, names), rows, strict=True):
        for (variable, part), chart in zip(maps, charts, strict=False):
            is_chosen = (cells.iloc[:, 0] == variable).to_numpy()
            positions = cells[is_chosen].iloc[:, 1:].dropna(axis=1, how="all")
            where = _draw_map(chart, positions, loadings[name].to_numpy()[is_chosen], part, texts)
            add_title(
                chart,
                f"{title}: {' '.join(filter(None, [plain_name(variable, WHOLE), part]))}{where}",
            )
        _draw_series(charts[-1], series[name], texts)
    has_mask = loadings.iloc[:, 0].isna().any()
    sentences = [
        "Maps show each mode's amplitude, and its phase in degrees: crests travel towards lower "
        "phase. The series is the real part, within its amplitude, in standard deviations."
        if is_wave
        else "Each map is the field's change, in its own units, when the series beside it rises "
        "by one standard deviation.",
        f"{'Hatched' if is_wave else 'Grey'} cells are masked." if has_mask else "",
        f"Of {len(titles)} variables, the figure shows {len(shown)}." * (len(shown) < len(titles)),
    ]
    return canvas.finish(ax, sentences, caption, [*texts_of(rows), *texts])


def _is_eastward(name: Hashable) -> bool:
    return str(name).lower() == "x" or "lon" in str(name).lower()


def _places_across(chart: Axes, values: pd.Index, texts: list[Text]) -> Array:
    """Return where values stand along the bottom. Text stands in order; its ticks join `texts`."""
    chart.set_xlabel(title := plain_name(values.name))
    if values.dtype.kind in "iuf":
        return np.asarray(values, float)
    if isinstance(values, pd.DatetimeIndex):
        return time_axis(chart, pd.Series(values), title)
    texts += name_places(chart, values, width=canvas.size_in_points(chart)[0])
    return np.arange(len(values), dtype=float)


def _places_up(chart: Axes, values: pd.Index, texts: list[Text]) -> Array:
    if values.dtype.kind in "iuf":
        return np.asarray(values, float)
    ticks = np.unique(np.linspace(0, len(values) - 1, 3).astype(int))
    chart.set_yticks(ticks, fitted_names(values[ticks], 48, canvas.TINY, 3))
    texts += chart.get_yticklabels()
    return np.arange(len(values), dtype=float)


def _draw_map(
    chart: Axes, positions: pd.DataFrame, values: Array, part: str, texts: list[Text]
) -> str:
    """Draw the plane through the strongest cell, and return words that say which it is."""
    where = ""
    if len(levels := positions.columns[:-2]) and _is_lattice(positions):
        strongest = positions[levels].iloc[int(np.nanargmax(np.abs(values)))]
        is_shown = (positions[levels] == strongest).all(axis=1).to_numpy()
        positions, values = positions[is_shown].iloc[:, -2:], values[is_shown]
        where = "".join(f", {plain_name(dim)}={plain_name(at)}" for dim, at in strongest.items())
    if part:
        values = np.abs(values) if part == "amplitude" else np.degrees(np.angle(values))
    limit = 180 if part == "phase" else float(np.nanmax(np.abs(values))) or 1.0
    colours: dict[str, Any] = {
        "cmap": {"amplitude": canvas.SEQUENTIAL, "phase": "twilight", "": canvas.DIVERGING}[part],
        "vmin": 0 if part == "amplitude" else -limit,
        "vmax": limit,
        "rasterized": True,
    }
    if positions.shape[1] == 1:
        x = _places_across(chart, pd.Index(positions.iloc[:, 0]), texts)
        chart.axhline(0, color=canvas.FAINT, linewidth=0.8)
        chart.plot(np.sort(x), values[np.argsort(x)], color=canvas.MAIN, linewidth=1.2)
        return where
    up, across = sorted(positions.columns, key=_is_eastward)[-2:]
    chart.set(xlabel=plain_name(across), ylabel=plain_name(up), facecolor=_MASKED)
    if is_geographic("longitude", across, {}) and positions[across].dtype.kind in "iuf":
        positions = positions.assign(**{across: _in_one_piece(positions[across].to_numpy())})
    if part == "phase":  # Every cyclic scale has a grey of its own.
        chart.patch.set(hatch="////", edgecolor=canvas.MUTED, linewidth=0)
    if _is_lattice(positions[[up, across]]):
        plane = positions.set_index([up, across]).assign(value=values)["value"].unstack()
        x = _places_across(chart, plane.columns, texts)
        y = _places_up(chart, plane.index, texts)
        add_scale(chart, chart.pcolormesh(x, y, plane.to_numpy(), shading="nearest", **colours))
    else:
        size = float(np.clip(12_000 / len(values), 0.5, 30))
        points = chart.scatter(positions[across], positions[up], size, values, lw=0, **colours)
        add_scale(chart, points)
    return where


def _in_one_piece(longitudes: Array) -> Array:
    """Return longitudes in which a region across the date line, or Greenwich, is not torn apart."""
    meridians = np.unique(longitudes[np.isfinite(longitudes)])
    gaps = np.diff(meridians)
    if not len(gaps) or gaps.max() <= 1.5 * max(360 - np.ptp(meridians), np.median(gaps)):
        return longitudes
    is_west = longitudes > meridians[gaps.argmax()]
    return np.asarray(longitudes + 360 * (~is_west if meridians[0] < 0 else -1 * is_west))


def _is_lattice(positions: pd.DataFrame) -> bool:
    is_full = np.prod(positions.nunique().to_numpy(float)) == len(positions)
    return bool(is_full and not positions.duplicated().any())


def _draw_series(chart: Axes, series: pd.Series, texts: list[Text]) -> None:
    x, values = _places_across(chart, series.index, texts), series.to_numpy()
    values = values / (values.std(ddof=1) or 1)
    chart.axhline(0, color=canvas.FAINT, linewidth=0.8)
    if values.dtype.kind == "c":
        chart.fill_between(x, -abs(values), abs(values), color=_MASKED, lw=0, rasterized=True)
    chart.plot(x, values.real, color=canvas.INK, linewidth=0.8)
    chart.set(ylabel="Series / SD", xmargin=0)


def sampling_errors(result: Result, *, caption: bool = True, ax: Axes | None = None) -> Axes:
    """Draw an EOF analysis's eigenvalues with North's sampling errors.

    Parameters
    ----------
    result, caption, ax
        As for `scores`.
    """
    north = selection.require_table(result, "north", _NEEDS_EOF)
    beyond = result.tables["eigenvalues"]["eigenvalue"].iloc[len(north) :]
    ax = canvas.start(ax, grid="y")
    x, keys = np.arange(1, len(north) + 1), []
    for is_separated, marker, colour, label in (
        (True, "o", canvas.MAIN, "separated"),
        (False, "s", canvas.ALARM, "not separated"),
    ):
        if (chosen := (north["separated"] == is_separated).to_numpy()).any():
            values, errors = north["eigenvalue"][chosen], north["error"][chosen]
            ax.errorbar(x[chosen], values, errors, fmt="none", ecolor=colour, capsize=3)
            keys += ax.plot(x[chosen], values, marker, color=colour, ms=4, label=label)
    if len(beyond):
        later = len(x) + 1 + np.arange(len(beyond))
        keys += ax.plot(later, beyond, ".", c=canvas.MUTED, label="left out")
    ax.set(xlabel="Mode", ylabel="Eigenvalue", ylim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.add_legend(ax, keys)
    rotated = ", before rotation" if "factor_correlation" in result.tables else ""
    sentences = [
        f"Points are the eigenvalues{rotated}, and bars North's errors for independent snapshots.",
        "Where neighbours' bars overlap, another sample could mix their patterns.",
    ]
    return canvas.finish(ax, sentences, caption)
