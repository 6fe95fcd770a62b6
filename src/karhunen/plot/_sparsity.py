"""What sparse components cost in variance."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from karhunen._results.result import Result
from karhunen.plot._canvas import add_legend, finish, start
from karhunen.plot._selection import table
from karhunen.plot._style import MAIN, MUTED, SMALL

_NUMBERED = 20


def sparse_variance(result: Result, *, caption: bool = True, ax: Axes | None = None) -> Axes:
    """Draw the cumulative variance of a `SparsePCA` beside that of ordinary components.

    Parameters
    ----------
    result, caption, ax
        As for `scores`.
    """
    cost = table(result, "sparsity", "Analyse with kh.SparsePCA().")
    x, is_numbered = np.arange(1, len(cost) + 1), len(cost) <= _NUMBERED
    ax = start(ax, grid="y")
    keys = ax.plot(x, cost["pca"], "s--", color=MUTED, ms=4, lw=1.2, label="PCA")
    keys += ax.plot(x, cost["cumulative"], "o-", color=MAIN, ms=5, label="sparse PCA")
    if is_numbered:
        for place, share, count in zip(x, cost["cumulative"], cost["n_nonzero"], strict=True):
            text = ax.annotate(f"{count:,}", (place, share), (0, -7), textcoords="offset points")
            text.set(ha="center", va="top", size=SMALL, color=MAIN)
    ax.set(xlabel="Components", ylabel="Cumulative share of the variance", xlim=(0.5, len(x) + 0.5))
    ax.set_ylim(0, 1.08 * cost["pca"].max() or 1)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    add_legend(ax, keys)
    sentences = [
        "The gap between the lines is the variance given up for sparsity.",
        "Numbers count the columns that each component uses." * is_numbered,
    ]
    return finish(ax, sentences, caption)
