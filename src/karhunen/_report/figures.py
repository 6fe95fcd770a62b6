"""The gallery's figures, as images that a page can carry."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO

import matplotlib
from matplotlib.figure import Figure

from karhunen._report.text import label, prose
from karhunen.plot._gallery import Exhibit

_LARGEST_SVG = 400_000
_RESOLUTIONS = (200, 140, 100, 70)
_PIXELS_PER_INCH = 96
_WORDS = 12_000
"""The most bytes that a figure's title, caption and markup take."""


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    source: str
    """A data address; empty if there was no room."""
    width: int
    height: int


def pictures(exhibits: list[Exhibit], budget: int) -> list[Picture]:
    """Return every figure at the best quality that fits in so many bytes."""
    found = []
    budget -= _WORDS * len(exhibits)
    for done, exhibit in enumerate(exhibits):
        figure, caption = exhibit.render()
        share = budget // (len(exhibits) - done)
        source = next((each for each in _sources(figure) if len(each) <= share), "")
        budget -= len(source)
        width, height = (round(side * _PIXELS_PER_INCH) for side in figure.get_size_inches())
        found.append(
            Picture(exhibit.name, label(exhibit.title), prose(caption), source, width, height)
        )
    return found


def _sources(figure: Figure) -> Iterator[str]:
    """Yield ever smaller images. A drawing of many points is slow to show, so it is skipped."""
    if len(drawing := _saved(figure, "svg", _RESOLUTIONS[0])) <= _LARGEST_SVG:
        yield f"data:image/svg+xml;base64,{drawing}"
    for resolution in _RESOLUTIONS:
        yield f"data:image/png;base64,{_saved(figure, 'png', resolution)}"


def _saved(figure: Figure, format: str, resolution: int) -> str:
    file = BytesIO()
    metadata = {"Date": None, "Creator": None} if format == "svg" else {"Software": None}
    with matplotlib.rc_context(
        {
            "savefig.bbox": "standard",
            "svg.fonttype": "path",  # The reader may lack the fonts.
            "svg.hashsalt": "karhunen",  # Identifiers are otherwise random.
            "svg.image_inline": True,
        }
    ):
        figure.savefig(file, format=format, dpi=resolution, metadata=metadata)
    return b64encode(file.getvalue()).decode()
