"""The eigenvalues, beside what chance would give."""

from numbers import Integral

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from karhunen._drawing import canvas
from karhunen._drawing.selection import MOST_NAMED, require_table
from karhunen._results.result import Result, axis_names
from karhunen.errors import ParameterError

_USUAL, _MOST_USUAL = 15, 60
_BAR_WIDTHS = (16, 22)
"""Points that a bar needs to carry its share, without and with a decimal."""


def scree(
    result: Result, *, n_components: int | None = None, caption: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the eigenvalues, with parallel analysis and bootstrap intervals if they were run.

    Parameters
    ----------
    n_components : int
        How many to show. By default 15, or a few more than were kept, up to 60.
    result, caption, ax
        As for `scores`.
    """
    spectrum = require_table(result, "eigenvalues")
    kept = len(result.tables.get("components", spectrum))
    if n_components is None:
        n_components = min(max(_USUAL, kept + 3), _MOST_USUAL)
    if not (isinstance(n_components, Integral) and 1 <= n_components <= MOST_NAMED):
        raise ParameterError(
            f"n_components must be a whole number from 1 to {MOST_NAMED}, not {n_components!r}."
        )
    shown = spectrum.head(n_components)
    x, heights = np.arange(1, len(shown) + 1), shown["eigenvalue"].to_numpy()
    ax, noun = canvas.start(ax, grid="y"), axis_names(result.model).noun
    colours = [canvas.MAIN if number <= kept else canvas.FAINT for number in x]
    ax.bar(x, heights, 0.72, color=colours)
    ax.set(xlabel=noun.capitalize(), ylabel="Eigenvalue", xlim=(0.4, len(x) + 0.6), ymargin=0.1)
    step = 1 if len(x) <= 20 else 5 * (len(x) // 100 + 1)
    ax.set_xticks(np.unique([1, *x[step - 1 :: step]]))
    keys: list[Artist] = []
    if kept < len(shown):
        keys = [Patch(color=canvas.MAIN, label="kept"), Patch(color=canvas.FAINT, label="left out")]
    of_all = f"the first {len(x)} of {len(spectrum):,}" if len(x) < len(spectrum) else "the"
    rotated = ", before rotation" if "factor_correlation" in result.tables else ""
    sentences = [f"Bars are the eigenvalues of {of_all} components{rotated}."]

    tops = heights.copy()
    # The intervals of rotated components are not those of these bars.
    if "eigenvalue_intervals" in result.tables and not rotated:
        whiskers = result.tables["eigenvalue_intervals"].head(len(shown))
        lower, upper = whiskers["lower"].to_numpy(), whiskers["upper"].to_numpy()
        ax.vlines(x[: len(upper)], lower, upper, canvas.INK, linewidth=1.3, zorder=3)
        tops[: len(upper)] = upper
        sentences.append("Whiskers are 95% bootstrap intervals.")
    highest = tops
    chance = result.tables.get("component_thresholds", pd.DataFrame()).get("parallel_analysis")
    if chance is not None and (line := chance.reindex(shown.index)).notna().any():
        keys += ax.plot(x, line, "o--", c=canvas.ALARM, ms=3.5, lw=1.2, label="parallel analysis")
        is_close = (line > tops) & (line < tops + 0.11 * tops.max())
        tops, highest = np.where(is_close, line, tops), np.fmax(line.to_numpy(), tops)
        sentences.append(
            "The dashed line is what unrelated columns would reach by chance (parallel analysis)."
        )
    shares = shown.get("proportion", pd.Series([np.nan]))
    if shares.notna().all() and (room := canvas.size_in_points(ax)[0] / len(x)) >= _BAR_WIDTHS[0]:
        places = int(room >= _BAR_WIDTHS[1])
        for number, top, share in zip(x, tops, shares, strict=True):
            words = f"{share:.{places}%}"
            words = f"<{10**-places}%" if 0 < share < 0.005 / 10**places else words
            text = ax.annotate(words, (number, top), (0, 5), textcoords="offset points")
            text.set(ha="center", size=canvas.TINY, bbox={"fc": "white", "lw": 0, "pad": 0.5})
        sentences.insert(1, "Percentages are their shares of the total.")
    canvas.add_legend(ax, keys, inside=bool(highest[len(x) // 2 :].max() < 0.7 * highest.max()))
    return canvas.finish(ax, sentences, caption)
