"""Figures as images that stand inside a page."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

import matplotlib
from matplotlib.figure import Figure

from karhunen._report.formatting import label, prose
from karhunen.plot._gallery import REPEATABLE, Exhibit

_COLUMN = 4.2
"""Inches. A figure laid out for a journal's column can be read on a phone, and two fit a desk."""
_LARGEST_SVG = 400_000
_RESOLUTIONS = (250, 170, 110, 70)
_PIXELS_PER_INCH = 96
_WORDS = 12_000
"""The most bytes that a figure's title, caption and markup take."""


@dataclass(frozen=True)
class Image:
    source: str
    """A data address; empty if there was no room."""
    width: int
    height: int
    caption: str


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    narrow: Image
    wide: Image | None
    """For a large screen, if the figure gains from one."""


def pictures(exhibits: list[Exhibit], budget: int) -> list[Picture]:
    """Return every figure at the best quality that fits in so many bytes."""
    shown, left = [], sum(1 + exhibit.declared.is_wide for exhibit in exhibits)
    budget -= _WORDS * left
    for exhibit in exhibits:
        images = []
        for width in (_COLUMN, None)[: 1 + exhibit.declared.is_wide]:
            images.append(draw_image(exhibit, width, budget // left))
            budget, left = budget - len(images[-1].source), left - 1
        wide = images[1] if len(images) > 1 and images[1].source else None
        shown.append(Picture(exhibit.name, label(exhibit.title), images[0], wide))
    return shown


def draw_image(exhibit: Exhibit, inches: float | None, budget: int) -> Image:
    """Draw a figure so wide, or else at its own width."""
    figure, caption = exhibit.render(inches)
    source = next((each for each in _sources(figure) if len(each) <= budget), "")
    width, height = (round(side * _PIXELS_PER_INCH) for side in figure.get_size_inches())
    return Image(source, width, height, prose(caption))


def _sources(figure: Figure) -> Iterator[str]:
    """Yield ever smaller images. A drawing of many points is slow to show, so it is skipped."""
    if len(drawing := _saved(figure, "svg", _RESOLUTIONS[0])) <= _LARGEST_SVG:
        yield f"data:image/svg+xml;base64,{drawing}"
    for resolution in _RESOLUTIONS:
        yield f"data:image/png;base64,{_saved(figure, 'png', resolution)}"


def _saved(figure: Figure, format: str, resolution: int) -> str:
    file = BytesIO()
    metadata = {"Date": None, "Creator": None} if format == "svg" else {"Software": None}
    # Letters are drawn as paths, as the reader may lack the fonts.
    with matplotlib.rc_context(REPEATABLE | {"svg.fonttype": "path"}):
        figure.savefig(file, format=format, dpi=resolution, metadata=metadata)
    return b64encode(file.getvalue()).decode()
