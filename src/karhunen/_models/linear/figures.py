"""Figures of a regression's predictions, of sparse components, of alarms' causes, and of SIMCA."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from karhunen._drawing import canvas
from karhunen._drawing.colouring import Group, read_colouring
from karhunen._drawing.fonts import WHOLE, plain_name, plain_names
from karhunen._drawing.labels import ROW, Labels
from karhunen._drawing.points import draw_alike, draw_points
from karhunen._drawing.selection import Choice, choose_strongest, places_of, require_table
from karhunen._drawing.ticks import name_lines
from karhunen._messages import plural
from karhunen._results.result import Result
from karhunen.errors import ParameterError

_NAMED = 5
_NUMBERED = 20
_CAUSES = 10


def predictions(
    result: Result,
    *,
    response: Hashable | None = None,
    color: Any = None,
    shape: Any = None,
    palette: Any = None,
    labels: Choice = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regression's observed values against its predictions.

    Parameters
    ----------
    response : name
        By default the first.
    labels : number or row names
        The rows to name, or how many of the worst predicted. By default 5.
    result, color, shape, palette, caption, ax
        As for `scores`.
    """
    predicted = require_table(result, "predictions", "Analyse with kh.PCR() and a response y.")
    name, among = _response(predicted, response)
    xy = np.c_[predicted[name], require_table(result, "observed")[name]].astype(float)
    colours = read_colouring(result, color, shape, palette, predicted.index)
    ax = canvas.start(ax, (6.4, 5.8))
    words = plain_name(name, WHOLE)
    ax.set(xlabel=f"Predicted {words}", ylabel=f"Observed {words}")
    canvas.equal_scales(ax)
    new, rows = np.empty((0, 2)), predicted.index
    if "new_row_observed" in result.tables:
        observed = result.tables["new_row_observed"]
        new = np.c_[result.tables["new_row_predictions"][name], observed[name]]
        is_known = np.isfinite(new).all(axis=1)
        new, rows = new[is_known], rows.append(observed.index[is_known])
    both = np.r_[xy, new]
    named = choose_strongest(labels, rows, np.abs(both[:, 0] - both[:, 1]), _NAMED, "row")
    low, high = np.nanmin(both), np.nanmax(both)
    ax.axline((low, low), slope=1, color=canvas.MUTED, linestyle="--", linewidth=1, zorder=1)
    canvas.make_room(ax, np.array([[low, low], [high, high]]))
    keys, density = draw_points(ax, xy, colours)
    if len(new):
        keys += draw_alike(ax, new, Group("new rows", canvas.SUPPLEMENTARY, "*"), len(xy))[0]
    canvas.add_legend(ax, keys, colours.legend_title)
    names = Labels(ax, labels)
    names.avoid_points(both)
    names.add(both[named], rows[named], ROW)
    sentences = [
        "Points are the rows that the model was fitted on; on the dashed line it is exact."
    ]
    if "fit" in result.tables:
        fit = result.tables["fit"].loc[name]
        held_out = f" ({fit['cv_rmse']:.3g} in cross-validation)" if "cv_rmse" in fit else ""
        sentences.append(
            f"R² is {fit['r2']:.3f}, and the root mean squared error {fit['rmse']:.3g}{held_out}."
        )
    if len(new):
        error = np.sqrt(np.mean((new[:, 0] - new[:, 1]) ** 2))
        sentences.append(f"Stars are new rows, whose error is {error:.3g}.")
    return canvas.finish(ax, [*sentences, density, among], caption)


def cross_validation(
    result: Result,
    *,
    response: Hashable | None = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw a regression's error on held-out rows for each number of components.

    Parameters
    ----------
    response : name
        By default several are pooled, as they were to choose the number.
    result, caption, ax
        As for `scores`.
    """
    remedy = "Analyse with kh.PCR(), leaving the number of components to cross-validation."
    errors = require_table(result, "cross_validation", remedy)
    name, among = _response(errors, response)
    curve, title = errors[name], f"Error in {plain_name(name, WHOLE)}"
    rule, chosen = result.tables["cross_validation_rule"], len(result.tables.get("components", ()))
    limit = rule["limit"].iloc[0] * curve.iloc[0] if errors.shape[1] == 1 else None
    if limit is None and response is None:
        curve, limit, title = rule["error"], rule["limit"].iloc[0], "Relative error"
        what = "classes' indicators" if "row_classes" in result.tables else "responses"
        among = f"The {errors.shape[1]:,} {what} are pooled, each as a share of that error."
    ax = canvas.start(ax)
    ax.plot(curve.index, curve, "o-", color=canvas.MAIN, markersize=3.5, linewidth=1.3)
    keys: list[Artist] = []
    if chosen in curve.index:
        words = f"chosen: {plural(chosen, 'component')}"
        keys += ax.plot(
            chosen, curve[chosen], "o", ms=10, c=canvas.ALARM, mfc="none", mew=1.6, label=words
        )
    if limit is not None:
        ax.axhspan(curve.min(), limit, color=canvas.FAINT, alpha=0.3, linewidth=0, zorder=0.9)
        words = "minimum + 1 standard error"
        keys.append(ax.axhline(limit, c=canvas.INK, ls="--", lw=0.9, zorder=1.5, label=words))
    is_clear = curve.iloc[len(curve) // 2 :].max() < 0.8 * curve.max()
    canvas.add_legend(ax, keys, inside=bool(is_clear))
    ax.set(xlabel="Number of components", ylabel=title)
    if curve.max() > 5 * curve.min() > 0:
        ax.set_yscale("log")
        if curve.max() < 300 * curve.min():
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5)))
        ax.yaxis.set_minor_formatter(NullFormatter())
        ax.yaxis.set_major_formatter("{x:,.12g}")
    else:
        ax.set_ylim(0, 1.12 * max(curve.max(), limit or 0) or 1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    sentences = [
        "The root mean squared error on held-out rows.",
        "With no components, the prediction is the mean.",
        among,
        "The ring marks the fewest components under the dashed line, which lies one standard "
        "error above the minimum." * (limit is not None),
        "The scale is logarithmic." * (ax.get_yscale() == "log"),
    ]
    return canvas.finish(ax, sentences, caption)


def _response(frame: pd.DataFrame, response: Hashable | None) -> tuple[Hashable, str]:
    """Return the response's name and, if there are others, a sentence that says so."""
    place = 0 if response is None else places_of([response], list(frame), "response")[0]
    count = frame.shape[1]
    return frame.columns[place], f"This is one of {count} responses." * (count > 1)


def sparse_variance(result: Result, *, caption: bool = True, ax: Axes | None = None) -> Axes:
    """Draw the cumulative variance of a `SparsePCA` beside that of ordinary components.

    Parameters
    ----------
    result, caption, ax
        As for `scores`.
    """
    cost = require_table(result, "sparsity", "Analyse with kh.SparsePCA().")
    x, is_numbered = np.arange(1, len(cost) + 1), len(cost) <= _NUMBERED
    ax = canvas.start(ax, grid="y")
    keys = ax.plot(x, cost["pca"], "s--", color=canvas.MUTED, ms=4, lw=1.2, label="PCA")
    keys += ax.plot(x, cost["cumulative"], "o-", color=canvas.MAIN, ms=5, label="sparse PCA")
    if is_numbered:
        for place, share, count in zip(x, cost["cumulative"], cost["n_nonzero"], strict=True):
            text = ax.annotate(f"{count:,}", (place, share), (0, -7), textcoords="offset points")
            text.set(ha="center", va="top", size=canvas.SMALL, color=canvas.MAIN)
    ax.set(xlabel="Components", ylabel="Cumulative share of the variance", xlim=(0.5, len(x) + 0.5))
    ax.set_ylim(0, 1.08 * cost["pca"].max() or 1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    canvas.add_legend(ax, keys)
    sentences = [
        "The gap between the lines is the variance given up for sparsity.",
        "Numbers count the columns that each component uses." * is_numbered,
    ]
    return canvas.finish(ax, sentences, caption)


def episode_causes(
    result: Result, *, episode: int | None = None, caption: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the columns that began an episode of a monitor's alarms.

    Parameters
    ----------
    episode : int
        Its number in the table "episodes". By default the longest.
    result, caption, ax
        As for `scores`.
    """
    episodes = require_table(result, "episodes", "Analyse with kh.PCAMonitor() and new rows.")
    if episodes.empty:
        raise ParameterError("There was no alarm, and so no episode to draw.")
    longest = episodes.sort_values(["length", "peak"]).index[-1]
    chosen = episodes.iloc[places_of([episode or longest], list(episodes.index), "episode")[0]]
    shares = result.tables["episode_contributions"].loc[chosen.name].nlargest(_CAUSES)
    ax = canvas.start(ax, grid="x")
    ax.barh(range(len(shares)), shares, color=[canvas.ALARM] + [canvas.MAIN] * (len(shares) - 1))
    ticks = name_lines(ax, shares.index)
    ax.set(xlabel="Share of the reconstruction-based contributions")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    sentence = (
        f"The episode of {plural(chosen['length'], 'row')} from "
        f"{plain_name(chosen['start'], WHOLE)}. The top column began it."
    )
    return canvas.finish(ax, [sentence], caption, ticks)


def class_distances(
    result: Result,
    classes: Sequence[Hashable] | None = None,
    *,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw each row's distances from two classes of a SIMCA, which is Coomans' plot.

    Parameters
    ----------
    classes : two names
        By default the two that accept most of each other's rows.
    result, caption, ax
        As for `scores`.
    """
    distances = require_table(result, "class_distances", "Analyse with kh.SIMCA().")
    shares = result.tables["acceptance"].to_numpy()
    shares = np.triu(shares + shares.T + 1, 1)
    pair = list(map(int, np.unravel_index(shares.argmax(), shares.shape)))
    if classes is not None and len(pair := places_of(classes, distances.columns, "class")) != 2:
        raise ParameterError(f"classes must name two classes, not {classes!r}.")
    xy = np.log10(distances.iloc[:, pair].to_numpy().clip(1e-3, 1e6))
    names = plain_names(distances.columns[pair], WHOLE)
    first, second = (f"Distance from {name}" for name in names)
    ax = canvas.start(ax, (6.4, 5.8))
    ax.set(xlabel=first, ylabel=second)
    colours = read_colouring(result, None, None, None, distances.index)
    keys, density = draw_points(ax, xy, colours)
    canvas.add_legend(ax, keys, colours.legend_title)
    for line, axis in ((ax.axvline, ax.xaxis), (ax.axhline, ax.yaxis)):
        line(0, color=canvas.INK, linestyle="--", linewidth=1)
        axis.set_major_locator(MaxNLocator(6, integer=True))
        axis.set_major_formatter(lambda power, _: f"{10**power:,.7g}")
    said = "Distances are multiples of each class's limit, so a row within a line is accepted."
    return canvas.finish(ax, [said, density], caption)
