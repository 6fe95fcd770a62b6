"""Every figure of a result as a file, at the width of a journal's column."""

import re
from contextlib import closing
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_pdf import FigureCanvasPdf, Op, PdfFile, RendererPdf
from matplotlib.figure import Figure
from matplotlib.image import imsave

from karhunen._files.atomic import atomic
from karhunen._files.folders import writing_folder
from karhunen._results.result import Result
from karhunen.plot._gallery import REPEATABLE, Exhibit

_MILLIMETRES, _POINTS = 25.4, 72
"""In an inch."""
_REDUCTION = 0.8
"""A figure is laid out larger and then reduced, which takes its type to between 6 and 8 points."""
_RESOLUTION = 600
# Type 42 is TrueType. Publishers refuse matplotlib's usual Type 3.
_LIVE_TEXT: dict[Any, Any] = REPEATABLE | {"pdf.fonttype": 42, "svg.fonttype": "none"}


def write_figures(
    result: Result, exhibits: list[Exhibit], folder: Path, format: str, width: float, force: bool
) -> Path:
    """Write the figures, `width` millimetres wide, and their captions in a file beside them."""
    names = [*(f"{each.name}.{format}" for each in exhibits), "captions.txt"]
    *paths, listing = (folder / name for name in names)
    captions = []
    with writing_folder(result, folder, names, force), matplotlib.rc_context(_LIVE_TEXT):
        for exhibit, path in zip(exhibits, paths, strict=True):
            figure, caption = exhibit.render(width / _MILLIMETRES / _REDUCTION)
            with atomic(path) as temporary:
                temporary.write_bytes(_WRITERS[format](figure))
            captions.append(f"{path.name}\n{exhibit.title}. {caption}\n")
        with atomic(listing) as temporary:
            temporary.write_text("\n".join(captions), "utf-8")
    return folder


def _png(figure: Figure) -> bytes:
    figure.set_dpi(_RESOLUTION * _REDUCTION)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    imsave(file := BytesIO(), canvas.buffer_rgba(), format="png", dpi=_RESOLUTION)
    return file.getvalue()


def _svg(figure: Figure) -> bytes:
    resolution, metadata = _RESOLUTION * _REDUCTION, {"Date": None, "Creator": None}
    figure.savefig(file := BytesIO(), format="svg", dpi=resolution, metadata=metadata)
    width, height = figure.get_size_inches() * _MILLIMETRES * _REDUCTION
    size = f'width="{width:.2f}mm" height="{height:.2f}mm"'.encode()
    return re.sub(rb'width="[\d.]+pt" height="[\d.]+pt"', size, file.getvalue(), count=1)


def _pdf(figure: Figure) -> bytes:
    """Draw on a reduced page by hand, as `savefig` has no way to scale one."""
    (width, height), resolution = figure.get_size_inches(), _RESOLUTION * _REDUCTION
    FigureCanvasPdf(figure)
    figure.set_dpi(_POINTS)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    with closing(PdfFile(file := BytesIO(), {"CreationDate": None})) as document:
        document.newPage(width * _REDUCTION, height * _REDUCTION)
        document.width, document.height = width, height  # Markers beyond these are dropped.
        document.output(_REDUCTION, 0, 0, _REDUCTION, 0, 0, Op.concat_matrix)
        vectors = RendererPdf(document, resolution, height, width)
        renderer: Any = MixedModeRenderer(figure, width, height, resolution, vectors)
        figure.draw(renderer)
        renderer.finalize()
        document.finalize()
    return file.getvalue()


_WRITERS = {"pdf": _pdf, "svg": _svg, "png": _png}
