"""One HTML file to send to a colleague, with the figures as images inside it."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from karhunen import __version__
from karhunen._analysis.origin import with_further_axes
from karhunen._drawing.selection import Components
from karhunen._files.atomic import Location, atomic, expand_home
from karhunen._messages import plural, printable
from karhunen._report.disclosure import contents_sentence, without_cells, without_groupings
from karhunen._report.excerpts import excerpts, table_data
from karhunen._report.formatting import label, prose, sentences
from karhunen._report.map import interactive_map, offered_axes
from karhunen._report.reasons import reason_data
from karhunen._results.result import Result
from karhunen.errors import ParameterError
from karhunen.plot._gallery import REPEATABLE, Exhibit, Steering, gallery

# In bytes. Figures take what the rest leaves.
_PAGE = 7_800_000
_MAP = 2_500_000
_TABLES = 1_500_000
_TABLE_DATA = 1_500_000
_REASONS = 3_300_000
_LEAST_FIGURES = 1_500_000
_TITLE = 300
_METHODS = 10_000
_SCRIPTS = ("elements.js", "tools.js")
_MAP_SCRIPTS = ("looks.js", "pens.js", "drawing.js", "reasons.js", "controls.js")
_LARGEST_SVG = 400_000
_RESOLUTIONS = (200, 140, 100, 70)
_PIXELS_PER_INCH = 96
_WORDS = 12_000
"""The most bytes that a figure's title, caption and markup take."""


def report(
    result: Result,
    path: Location,
    *,
    title: str | None = None,
    components: Components = None,
    color: Any = None,
    shape: Any = None,
    palette: Any = None,
    with_data: bool = False,
) -> Path:
    """Write a result as one HTML file of under 8 MB that works offline, and return its path.

    Parameters
    ----------
    result : Result
        From `analyze`.
    path : str or path
        A name that ends in ".html". A file of that name is replaced.
    title : str
        The page's heading. By default the name of the file that `read_table` read, or the method's.
    components, color, shape, palette
        As for `kh.plot.scores`. They steer the figures, and the map opens with them.
    with_data : bool
        Put in the cells, every grouping and the axes that were not kept, so that the page can
        explain each row. By default it holds results only.

    Examples
    --------
    >>> import karhunen as kh
    >>> result = kh.analyze(kh.read_table("lab_sheet.csv"))  # doctest: +SKIP
    >>> kh.report(result, "wines.html", title="Wines of Piedmont").name  # doctest: +SKIP
    'wines.html'
    """
    return write_report(result, path, title, Steering(components, color, shape, palette), with_data)


def write_report(
    result: Result,
    path: Location,
    title: str | None,
    steering: Steering,
    with_data: bool,
    command: str = "",
) -> Path:
    """Write the page. `command` repeats the analysis, if that was not done in Python."""
    if not isinstance(result, Result):
        raise ParameterError(
            f"report takes what kh.analyze returns, not a {type(result).__name__}. "
            "Call kh.report(kh.analyze(table, model), path)."
        )
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ParameterError(
            f'Cannot write {path}: a report is a web page, so end its name in ".html". '
            "For a PDF, print the page from a browser."
        )
    with atomic(path) as temporary:
        temporary.write_bytes(_page(result, title, steering, with_data, command))
    return expand_home(path)


def _page(
    result: Result, title: str | None, steering: Steering, with_data: bool, command: str
) -> bytes:
    title, command = title or result._file, command or result._call
    if with_data:
        exhibits, wide = (
            gallery(result, steering),
            with_further_axes(result, offered_axes(steering)),
        )
    else:
        result = without_groupings(result, steering)
        exhibits = gallery(without_cells(result, steering, is_drawn=True), steering)
        result = without_cells(result, steering)
        wide = with_further_axes(result, steering.last_axis)
    command = printable(command) if len(command) <= _METHODS else ""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(_asset("report.html"))
    drawn = interactive_map(wide, steering, _MAP, with_data)
    style = _asset("style.css")
    script = "\n".join(map(_asset, _SCRIPTS + _MAP_SCRIPTS * bool(drawn)))
    size = f"{plural(result.n_rows, 'row')} and {plural(len(result.active_columns), 'column')}"
    software = f"karhunen {__version__}"
    parts = {
        "title": prose(str(title or result.title), _TITLE),
        "subtitle": f"{result.title} of {size}" if title else size,
        "findings": sentences(result.findings),
        "notes": sentences([note for note in result.notes if note not in result.findings]),
        "map": drawn,
        "tables": (shown := excerpts(result, _TABLES)),
        "table_data": table_data(shown, _TABLE_DATA),
        "command": command,
        "contents": "",
        "with_data": with_data,
        "methods": f"{prose(result.methods, _METHODS)} The analysis was done with {software}.",
        "software": software,
        "style": style,
        "script": script,
        # Only the page's own style and script may run, and nothing may be fetched or sent.
        "policy": f"default-src 'none'; img-src data:; style-src {_digest(style)}; "
        f"script-src {_digest(script)}; base-uri 'none'; form-action 'none'",
    }
    room = _PAGE - len(template.render(parts, pictures=[], reasons="").encode())
    budget = min(_REASONS, room - _LEAST_FIGURES)
    reasons, has_cells = "", False
    if drawn:
        reasons, has_cells = reason_data(result, wide, drawn, budget, with_data)
    parts["contents"] = prose(contents_sentence(result, drawn, with_data, has_cells))
    room -= len(reasons.encode()) + len(str(parts["contents"]).encode())
    return template.render(parts, pictures=pictures(exhibits, room), reasons=reasons).encode()


def _asset(name: str) -> str:
    return (files("karhunen._report") / "page" / name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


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
    shown = []
    budget -= _WORDS * len(exhibits)
    for done, exhibit in enumerate(exhibits):
        figure, caption = exhibit.render()
        share = budget // (len(exhibits) - done)
        source = next((each for each in _sources(figure) if len(each) <= share), "")
        budget -= len(source)
        width, height = (round(side * _PIXELS_PER_INCH) for side in figure.get_size_inches())
        title = label(exhibit.title)
        shown.append(Picture(exhibit.name, title, prose(caption), source, width, height))
    return shown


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
