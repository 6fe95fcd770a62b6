"""A neuron's filters and their eigenvalues, and the waveforms of sorted units."""

import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from karhunen._drawing import canvas
from karhunen._drawing.insets import add_title, insets
from karhunen._drawing.selection import Components, chosen_components, require_table
from karhunen._messages import plural
from karhunen._results.result import Result, axis_names
from karhunen._sources.arrays import Array

_FILTERS, _FRAMES, _CHANNELS, _ACROSS = 8, 8, 8, 3
_NEEDS_STC = "Analyse a stimulus with kh.SpikeTriggeredCovariance()."
_LAG = "Time bins before the spike"


def _charts(
    ax: Axes | None, count: int, across: int, size: tuple[float, float]
) -> tuple[Axes, list[Axes]]:
    across = min(across, count)
    ax, rows = insets(ax, math.ceil(count / across), [size[0]] * across, size[1])
    charts = [chart for row in rows for chart in row]
    for spare in charts[count:]:
        spare.remove()
    return ax, charts[:count]


def filters(
    result: Result, components: Components = None, *, caption: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the spike-triggered average and the filters of a spike-triggered covariance analysis.

    Parameters
    ----------
    components : numbers or names
        By default the first eight.
    result, caption, ax
        As for `scores`.
    """
    weights, taps = require_table(result, "filters", _NEEDS_STC), result.tables["filter_taps"]
    tests = result.tables["filter_tests"]
    names = chosen_components(result, components, weights.columns, _FILTERS)
    p_value = result.statistics["average_p_value"]
    shown = {f"Average (p = {p_value:.2g})": result.tables["triggered_average"]["average"]}
    for name, test in tests.loc[names].iterrows():
        kind = test["kind"] if test["significant"] else "not significant"
        title = f"{axis_names(result.model)(name)}: {kind} ({test['eigenvalue']:+.2g})"
        shown[title] = weights[name]
    shape = tuple(taps.max() + 1)
    is_movie = len(shape) == 3 and shape[0] > 1
    layout = (1, (6.3, 0.8)) if is_movie else (_ACROSS, (1.75, 1.5))
    ax, charts = _charts(ax, len(shown), *layout)
    for chart, (title, values) in zip(charts, shown.items(), strict=True):
        _draw_filter(chart, values.to_numpy().reshape(shape))
        add_title(chart, title)
    sentences = [
        "The spike-triggered average, and each filter with its eigenvalue.",
        "Red is positive and blue negative, each on its own scale." * any(c.images for c in charts),
        "A filter's sign has no meaning, and of two with like eigenvalues only their plane does.",
        f"Each shows its strongest {_FRAMES} bins in a row." * (is_movie and shape[0] > _FRAMES),
        f"Of {len(tests):,} filters, the figure shows {len(names)}." * (len(names) < len(tests)),
    ]
    return canvas.finish(ax, sentences, caption)


def _draw_filter(chart: Axes, values: Array) -> None:
    """Draw a filter as a line, an image or a strip of frames. Its oldest bin comes first."""
    window, limit = len(values), np.abs(values).max() or 1.0
    colours: dict[str, Any] = {"cmap": canvas.DIVERGING, "vmin": -limit, "vmax": limit}
    for axis in (chart.xaxis, chart.yaxis):
        axis.set_major_locator(MaxNLocator(5, integer=True))
    if values.ndim == 1 or (values.ndim == 2 and window == 1):
        is_time = values.ndim == 1
        x = np.arange(values.size)[:: -1 if is_time else 1]
        chart.axhline(0, color=canvas.FAINT, linewidth=0.8)
        chart.plot(x, values.ravel(), ".-", color=canvas.INK, linewidth=1.1, markersize=3)
        chart.set_xlabel(_LAG if is_time else "Channel")
        chart.xaxis.set_inverted(is_time)
        chart.yaxis.set_major_locator(MaxNLocator(5))
    elif values.ndim == 2:
        extent = (window - 0.5, -0.5, -0.5, values.shape[1] - 0.5)
        chart.imshow(values.T, extent=extent, origin="lower", aspect="auto", **colours)
        chart.set(xlabel=_LAG, ylabel="Channel")
    elif window == 1:
        chart.imshow(values[0], **colours)
    else:
        count, width = min(window, _FRAMES), values.shape[2] + 1
        first = int(np.convolve(np.sum(values**2, axis=(1, 2)), np.ones(count), "valid").argmax())
        strongest = values[first : first + count]
        frames = np.pad(strongest, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
        chart.imshow(np.hstack(list(frames))[:, :-1], **colours)
        steps = np.arange(count)
        chart.set_xticks(width * (steps + 0.5) - 1, map(str, window - 1 - first - steps))
        chart.set(xlabel=_LAG, yticks=[], frame_on=False)


def null_band(result: Result, *, caption: bool = True, ax: Axes | None = None) -> Axes:
    """Draw a spike-triggered covariance's eigenvalues against those of shifted spike trains.

    Parameters
    ----------
    result, caption, ax
        As for `scores`.
    """
    spectrum = require_table(result, "triggered_spectrum", _NEEDS_STC)
    values, (low, high) = spectrum["eigenvalue"], spectrum[["null_lower", "null_upper"]].iloc[0]
    ax = canvas.start(ax, grid=None)
    band = ax.axhspan(low, high, fc=canvas.GRID, ec=canvas.FAINT, lw=0.8, label="shifted spikes")
    keys: list[Artist] = [band]
    kinds = (
        ("excitatory", values > high, "^", canvas.ALARM),
        ("suppressive", values < low, "v", canvas.MAIN),
        ("not significant", values.between(low, high), ".", canvas.MUTED),
    )
    for label, chosen, marker, colour in kinds:
        if chosen.any():
            keys += ax.plot(values[chosen], marker, color=colour, markersize=6, label=label)
    ax.set(xlabel="Rank", ylabel="Eigenvalue: change of variance before spikes")
    ax.use_sticky_edges = False
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.add_legend(ax, keys)
    sentence = (
        "The band is the range that the whole spectrum keeps to when the spike train is shifted "
        "in time. An eigenvalue outside it is significant."
    )
    return canvas.finish(ax, [sentence], caption)


def waveforms(result: Result, *, caption: bool = True, ax: Axes | None = None) -> Axes:
    """Draw each sorted unit's mean waveform, in the band that holds most of its spikes.

    Parameters
    ----------
    result, caption, ax
        As for `scores`.
    """
    traces = require_table(result, "unit_waveforms", "Analyse waveforms with kh.SpikeSorter().")
    units, n_channels = result.tables["units"], traces["channel"].nunique()
    length = traces["sample"].max() + 1
    layout = (_ACROSS, (1.75, 1.6)) if n_channels < 3 else (2, (2.9, 1.6))
    ax, charts = _charts(ax, len(units), *layout)
    span = traces["lower"].min(), traces["upper"].max()
    for (unit, row), chart in zip(units.iterrows(), charts, strict=True):
        colour = canvas.PALETTE[unit % len(canvas.PALETTE)]
        by_channel = traces.loc[unit].groupby("channel")
        channels = sorted(by_channel["mean"].agg(np.ptp).nlargest(_CHANNELS).index)
        for place, channel in enumerate(channels):
            trace = by_channel.get_group(channel)
            x = trace["sample"] + 1.15 * length * place
            chart.fill_between(x, trace["lower"], trace["upper"], color=colour, alpha=0.3, lw=0)
            chart.plot(x, trace["mean"], color=colour, linewidth=1.3)
        chart.update_datalim([(0, span[0]), (0, span[1])])
        chart.autoscale_view()
        chart.set_xlabel("Sample" if n_channels == 1 else "Channel")
        chart.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
        if n_channels > 1:
            chart.set_xticks(length * (1.15 * np.arange(len(channels)) + 0.5), map(str, channels))
        add_title(chart, f"Unit {unit}: {plural(int(row['spikes']), 'spike')}")
    sentences = [
        "Lines are mean waveforms, on one scale. Bands hold the middle 80% of a unit's spikes.",
        f"Each shows its {_CHANNELS} strongest of {n_channels} channels."
        * (n_channels > _CHANNELS),
    ]
    return canvas.finish(ax, sentences, caption)
