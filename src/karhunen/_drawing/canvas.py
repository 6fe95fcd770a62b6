"""What every figure has: axes in the house style, a legend, and a caption."""

import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Bbox, ScaledTranslation

from karhunen._drawing.fonts import fitted_names, keep_as_text, width_of, wrapped
from karhunen._sources.arrays import Array
from karhunen.errors import ParameterError

_BLANK, _OURS, _CAPTION = "karhunen-blank", "karhunen-figure", "caption"
_KEY_TO_NUMBERS = "key"
_BLANK_COLUMN, _COLUMN = "karhunen-blank-column", "karhunen-column"
_NARROW = 6.0
"""Inches."""
_LEGEND_WIDTH = 0.9
"""Inches. A figure of our own grows by what a legend beside the axes needs beyond this."""
_MARGINS = np.array([-46.0, -36.0, 12.0, 20.0])
"""Points that a figure without a layout engine leaves left of, below, right of and above axes."""
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#6B5B1E")
"""Six of Okabe and Ito's colours for colour-blind readers, then two that differ by being dark."""
MARKERS = ("o", "^", "s", "D", "v", "P", "X")
"""One fewer than the colours, so that a colour that comes round again has another marker."""

MAIN, ALARM, SUPPLEMENTARY = PALETTE[0], PALETTE[5], "#882255"
INK, MUTED, FAINT, GRID = "#22262B", "#5F6670", "#B4BAC2", "#ECEEF1"
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"

TEXT, SMALL, TINY = 10.0, 8.5, 7.5
"""Sizes of type, in points."""
LETTER_WIDTH = 0.56
"""Of prose, as a share of the type size."""
MAP, _CHART = (7.2, 6.0), (7.2, 4.4)
"""Sizes of figures, in inches."""
_MOST_ACROSS = 6
_KEY = 3
"""The width of a marker and the gaps round it, in units of the type size."""
_ROOM = 0.79
"""The share of a narrow figure's width that lies above its axes."""
_BESIDE = 150.0
"""Points for a name in a legend beside the axes."""
_MANY_KEYS = 8
_FLATTEST, _SLIVER = 0.5, 4.0
"""The least height of a map, over its width; and the ratio of sides past which points merge."""
_AS_ROOM_ALLOWS = "A name with no free room is left out."
_PAD = 0.1
"""Inches round a figure."""
_FOR_ANY_FORMAT: dict[Any, Any] = {
    "text.hinting": "no_hinting",  # Text is otherwise measured in whole pixels.
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}


class Names(Artist, ABC):
    """Names on the axes, which can be arranged only when all else has been drawn."""

    @abstractmethod
    def arrange(self) -> list[str]:
        """Word the names and make room for them. Return the lines of any key to numbers."""

    @abstractmethod
    def is_crowded(self) -> bool:
        """Whether some names may well find no room."""

    @abstractmethod
    def settle(self) -> str:
        """Place the names for good. Return a sentence on any that found no room."""


def _layout() -> ConstrainedLayoutEngine:
    return ConstrainedLayoutEngine(w_pad=_PAD, h_pad=_PAD)


def blank_figure(width: float | None = None) -> tuple[Figure, Axes]:
    """Return a figure unknown to pyplot, which will take the size that suits what is drawn.

    It keeps any width that is given, in inches.
    """
    figure = Figure((width, width) if width else None, layout=_layout())
    figure.set_gid(_BLANK_COLUMN if width else _BLANK)
    return figure, figure.add_subplot()


def fixed_width(ax: Axes | None) -> float | None:
    """Return the inches to which a blank figure is held, if any."""
    if isinstance(ax, Axes) and ax.figure.get_gid() == _BLANK_COLUMN:
        return ax.figure.bbox.width / ax.figure.dpi
    return None


def start(ax: Axes | None, size: tuple[float, float] = _CHART, grid: str | None = "both") -> Axes:
    """Return the given axes, or new ones, in the house style."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout=_layout()).add_subplot()
        ax.figure.set_gid(_OURS)
    elif not isinstance(ax, Axes):
        raise ParameterError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    elif isinstance(ax.figure, Figure) and ax.figure.get_gid() == _BLANK:
        ax.figure.set(size_inches=size, gid=_OURS)
    elif isinstance(ax.figure, Figure) and ax.figure.get_gid() == _BLANK_COLUMN:
        ratio = ax.figure.get_figwidth() / size[0]  # Type stays as large, so the height gives less.
        ax.figure.set(figheight=size[1] * ratio**0.7, gid=_COLUMN)
    ax.set(facecolor="white", axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(FAINT)
    ax.tick_params(labelsize=SMALL, color=FAINT, length=3)
    for name, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
        axis.label.set_fontsize(TEXT)
        axis.offsetText.set_fontsize(SMALL)
        axis.set_tick_params(gridOn=grid in (name, "both"), grid_color=GRID, grid_linewidth=0.7)
    return ax


def as_map(ax: Axes, titles: Sequence[str]) -> None:
    """Give axes one scale, their titles, and lines through the origin."""
    ax.set(xlabel=titles[0], ylabel=titles[1], xmargin=0.02, ymargin=0.02)
    for line in (ax.axhline, ax.axvline):
        line(0, color=FAINT, linewidth=0.8, linestyle=(0, (4, 3)), zorder=0.9)
    equal_scales(ax)


def equal_scales(ax: Axes) -> None:
    is_shared = ax.get_shared_x_axes().joined(ax, ax) or ax.get_shared_y_axes().joined(ax, ax)
    ax.set_aspect("equal", adjustable="box" if is_shared else "datalim")


def spread_sliver(ax: Axes) -> str:
    """Give each side of a very thin map its own scale, and return a sentence that says so."""
    short, long = sorted(ax.dataLim.size)
    if not (is_ours(ax) and ax.get_aspect() == 1 and 1e-6 * long < short < long / _SLIVER):
        return ""
    ax.set_aspect("auto")
    return "The two axes have different scales, which distorts lengths and angles."


def is_ours(ax: Axes) -> bool:
    """Whether the figure was made for these axes, and so may take any height."""
    return ax.figure.get_gid() in (_OURS, _COLUMN)


def is_fixed(ax: Axes) -> bool:
    """Whether a figure of our own is held to its width."""
    return ax.figure.get_gid() == _COLUMN


def resize(ax: Axes, width: float = 0, height: float = 0) -> None:
    """Give a figure of our own these points, where it is free to take them."""
    if isinstance(ax.figure, Figure) and is_ours(ax):
        if width and ax.figure.get_gid() == _OURS:
            ax.figure.set_figwidth(width / 72)
        if height:
            ax.figure.set_figheight(height / 72)


def heighten(ax: Axes, points: float) -> None:
    """Add room round the axes to a figure of our own."""
    if is_ours(ax):
        height, box = page_in_points(ax)[1], ax.get_position(original=True)
        resize(ax, height=height + points)
        # A map's view only ever widens, so it must not pass through another shape on the way.
        ax.set(position=box.expanded(1, height / (height + points)), in_layout=True)


def page_in_points(ax: Axes) -> Array:
    """Return the size of a figure of our own, or else of the axes with their margins."""
    if is_ours(ax):
        return np.asarray(np.array(ax.figure.bbox.size) * 72 / ax.figure.dpi)
    return np.asarray(size_in_points(ax) + _MARGINS[2:] - _MARGINS[:2])


def make_room(ax: Axes, xy: Array, share: float = 0.02) -> None:
    """Widen the view to hold the points, with a share of their span to spare."""
    if len(xy):
        low, high = np.array([(each.min(), each.max()) for each in xy.T], dtype=float).T
        spare = share * (high - low)
        ax.update_datalim([low - spare, high + spare])
        ax.autoscale_view()


def size_in_points(ax: Axes) -> Array:
    return np.asarray(np.array(ax.bbox.size) * 72 / ax.figure.dpi)


def is_narrow(ax: Axes) -> bool:
    """Whether the figure is held to a width that leaves no room beside the axes."""
    return ax.figure.get_gid() == _COLUMN and ax.figure.bbox.width < _NARROW * ax.figure.dpi


def add_colour_bar(ax: Axes, colours: ScalarMappable, title: str) -> None:
    share = min(0.6, 220 / size_in_points(ax)[1])
    bar = ax.figure.colorbar(colours, cax=ax.inset_axes((1.03, 0.5 - share / 2, 0.028, share)))
    bar.set_label(wrapped(title, 0.8 * size_in_points(ax)[1], SMALL), fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL, color=FAINT, length=3)
    bar.ax.spines[:].set_visible(False)


def finish(
    ax: Axes, sentences: Iterable[str], caption: bool = True, names: Iterable[Text] = ()
) -> Axes:
    """Write the caption, make all text safe, and fit it in. `names` are users' tick labels."""
    sentences, key = list(sentences), list[str]()
    _wrap_titles(ax)
    if is_ours(ax) and ax.get_aspect() == 1 and ax.get_adjustable() == "datalim":
        _trim_map(ax)
    for layer in _layers(ax):
        key += layer.arrange()
    sentences.append(_AS_ROOM_ALLOWS * any(layer.is_crowded() for layer in _layers(ax)))
    below: Any = partial(_with_ticks_and_titles, ax)
    if key:
        titles = partial(_with_titles, ax)
        below = _write_below(ax, "\n".join(key), titles, size=TINY, color=INK, gid=_KEY_TO_NUMBERS)
    if caption:
        _add_caption(ax, " ".join(filter(None, sentences)), below)
    texts = [ax.xaxis.label, ax.yaxis.label, *ax.texts, *names]
    texts += [child.yaxis.label for child in ax.child_axes]
    if legend := ax.get_legend():
        texts += [legend.get_title(), *legend.get_texts()]
    keep_as_text(texts)
    if key:
        heighten(ax, below.get_window_extent().height * 72 / ax.figure.dpi + 7)
    figure = ax.get_figure(root=True)
    if figure is not None and figure.get_layout_engine() is None:
        _shrink_to_fit(ax)
    elif figure is not None and figure.get_gid() == _OURS and legend:
        beside = (legend.get_window_extent().x1 - ax.bbox.x1) / figure.dpi
        figure.set_figwidth(figure.get_figwidth() + max(beside - _LEGEND_WIDTH, 0))
    elif figure is not None and figure.get_gid() == _COLUMN and legend:
        above = (legend.get_window_extent().y1 - ax.bbox.y1) / figure.dpi
        heighten(ax, 72 * max(above, 0))
    return ax


def _layers(ax: Axes) -> list[Names]:
    return [each for each in ax.artists if isinstance(each, Names)]


def _wrap_titles(ax: Axes) -> None:
    """Wrap the axes' titles to the room that lies evenly about their middles."""
    width, height = page_in_points(ax)
    left = max(_width_of_names(ax), 45)
    for title, room in ((ax.xaxis.label, width - left - 25), (ax.yaxis.label, height - 60)):
        if width_of(text := title.get_text(), TEXT) > (room := max(room, 90)):
            title.set(text=fitted_names([text], room, SMALL, 3)[0], fontsize=SMALL)


def _width_of_names(ax: Axes) -> float:
    """Return about the points that any names take up the left side."""
    if not isinstance(ax.yaxis.get_major_locator(), FixedLocator):
        return 0
    return max((width_of(each.get_text(), TINY) for each in ax.get_yticklabels()), default=0)


def _trim_map(ax: Axes) -> None:
    """Take from a map's height what its points, at one scale, would leave empty."""
    (across, up), (width, height) = ax.dataLim.size, size_in_points(ax)
    if across > 0 and np.isfinite(up):
        wanted = width * max(up / across + 0.15, _FLATTEST)
        legend = ax.get_legend()
        if legend and not is_narrow(ax):
            wanted = max(wanted, legend.get_window_extent().height * 72 / ax.figure.dpi)
        resize(ax, height=page_in_points(ax)[1] + min(wanted - height, 0))


def take_caption(ax: Axes) -> str:
    """Remove the caption from the axes, lay the figure out for good, and return the words.

    They can then say how many names found no room, in whatever format the figure is saved.
    """
    captions = [text for text in ax.texts if text.get_gid() == _CAPTION]
    for text in captions:
        text.remove()
    words = " ".join(str(text.get_label()) for text in captions)
    with rc_context(_FOR_ANY_FORMAT):
        if isinstance(figure := ax.figure, Figure) and (engine := figure.get_layout_engine()):
            for _ in range(3):  # A map's new shape may bring it longer ticks.
                engine.execute(figure)
                ax.apply_aspect()
                if (ax.yaxis.get_tightbbox() or ax.bbox).x0 > figure.dpi * _PAD / 2:
                    break
            figure.set_layout_engine(None)
        left_out = " ".join(layer.settle() for layer in _layers(ax))
    return f"{words.removesuffix(_AS_ROOM_ALLOWS).rstrip()} {left_out}".rstrip()


def _add_caption(ax: Axes, words: str, above: Any) -> None:
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    width = box.width * 72 / ax.figure.dpi - _MARGINS[0]
    lines = textwrap.fill(words, max(int(width / (LETTER_WIDTH * SMALL)), 20))
    _write_below(ax, lines, above, size=SMALL, color=MUTED, gid=_CAPTION, label=words)


def _write_below(ax: Axes, lines: str, above: Any, **style: Any) -> Any:
    text = ax.annotate(lines, (0, 0), (0, -7), above, "offset points", annotation_clip=False)
    text.set(va="top", linespacing=1.3, **style)
    return text


def _with_titles(ax: Axes, renderer: RendererBase) -> Bbox:
    """Quicker than to measure the ticks, for axes that have both their titles."""
    return Bbox.union([axis.label.get_window_extent(renderer) for axis in (ax.xaxis, ax.yaxis)])


def _with_ticks_and_titles(ax: Axes, renderer: RendererBase) -> Bbox:
    boxes = (axis.get_tightbbox(renderer) for axis in (ax.xaxis, ax.yaxis))
    return Bbox.union([ax.bbox, *(box for box in boxes if box is not None)])


def _shrink_to_fit(ax: Axes) -> None:
    """Take room for the caption and the key out of the axes, as there is no layout engine."""
    to_pixels, inwards = ax.figure.transSubfigure, np.array([1, 1, -1, -1])
    box = ax.get_position(original=True).transformed(to_pixels).extents
    room = box + _MARGINS * ax.figure.dpi / 72
    page = ax.figure.bbox.padded(-2).extents
    room = inwards * np.maximum(inwards * room, inwards * page)
    for _ in range(4):
        used = ax.get_tightbbox() or ax.bbox
        excess = np.maximum(inwards * (room - used.extents), 0)
        box = box + inwards * excess
        if excess.max() < 1 or (box[2:] - box[:2]).min() < ax.figure.dpi / 2:
            break
        ax.set_position(Bbox.from_extents(*box).transformed(to_pixels.inverted()))
        ax.set_in_layout(True)  # A later tight_layout should still move it.


def heading(words: str) -> Artist:
    """Return a key that only heads those after it."""
    return Line2D([], [], label=words, linestyle="none")


def _is_heading(key: Artist) -> bool:
    return isinstance(key, Line2D) and key.get_linestyle() == key.get_marker() == "None"


def add_legend(ax: Axes, keys: Sequence[Artist], title: str = "", inside: bool = False) -> None:
    """Name the keys by their labels: beside the axes, or `inside` if their top right is empty."""
    if not keys:
        return
    size = TINY if is_narrow(ax) and len(keys) > _MANY_KEYS else SMALL
    room = _ROOM * page_in_points(ax)[0] - _KEY * size if is_narrow(ax) else _BESIDE
    title = wrapped(title, room, size)
    for key in keys:
        key.set_label(wrapped(str(key.get_label()), room, size))
    lines = sum(1.55 + 1.2 * str(x).count("\n") for x in (title, *(k.get_label() for k in keys)))
    ncols = int(np.ceil(size * lines / size_in_points(ax)[1]))
    place: Any
    place, anchor = ("upper right", (1.0, 1.0)) if inside else ("upper left", (1.015, 1.0))
    if is_narrow(ax):
        keys, ncols = _in_lines(ax, [heading(title), *keys], size)
        ax.get_yticklabels()  # This settles any multiplier, which stands above the axis too.
        gap = 2 + 1.4 * SMALL * bool(ax.yaxis.get_major_formatter().get_offset())
        side = float(_width_of_names(ax) > 45)  # It then reaches out over the names.
        place, title = "lower right" if side else "lower left", ""
        anchor = (side, 1 + gap / size_in_points(ax)[1])
    legend = ax.legend(
        keys,
        [str(key.get_label()) for key in keys],
        title=title or None,
        ncols=ncols,
        loc=place,
        bbox_to_anchor=anchor,
        fontsize=size,
        title_fontsize=size,
        alignment="left",
        frameon=False,
        borderaxespad=0,
        handletextpad=0.5,
        handlelength=1.5,
        columnspacing=1,
        labelspacing=0.3 if is_narrow(ax) else 0.5,
    )
    legend.get_title().set_color(MUTED)
    for key, text in zip(keys, legend.get_texts(), strict=True):
        if _is_heading(key):  # It begins where the markers do.
            shift = ScaledTranslation(-2 * size / 72, 0, ax.figure.dpi_scale_trans)
            text.set(color=MUTED, transform=text.get_transform() + shift)


def _in_lines(ax: Axes, keys: Sequence[Artist], size: float) -> tuple[list[Artist], int]:
    """Return the keys in the order that reads across, and the number of columns.

    Each heading begins a line. Matplotlib fills a legend column by column.
    """
    room = _ROOM * ax.figure.bbox.width * 72 / ax.figure.dpi
    for ncols in range(min(len(keys), _MOST_ACROSS), 0, -1):
        across: list[Artist] = []
        for key in keys:
            across += [heading("")] * (-len(across) % ncols) * _is_heading(key)
            across += [key] * bool(key.get_label())
        across += [heading("")] * (-len(across) % ncols)
        columns = [across[j::ncols] for j in range(ncols)]
        names = sum(max(width_of(str(x.get_label()), size) for x in each) for each in columns)
        if names + _KEY * ncols * size <= room:
            break
    return [key for column in columns for key in column], ncols
