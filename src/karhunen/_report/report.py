"""One HTML file to send to a colleague, with the figures as images inside it."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any

from karhunen import __version__
from karhunen._analysis.origin import with_further_axes
from karhunen._drawing.selection import Components
from karhunen._files.atomic import Location, atomic, expand_home
from karhunen._messages import Headline, plural, printable
from karhunen._report.assets import asset, page_template
from karhunen._report.disclosure import contents_sentence, without_cells, without_groupings
from karhunen._report.excerpts import excerpts, named_rows, table_data
from karhunen._report.formatting import prose, sentences
from karhunen._report.map import interactive_map, offered_axes
from karhunen._report.pictures import pictures
from karhunen._report.reasons import reason_data
from karhunen._results.outline import Outline
from karhunen._results.result import Result
from karhunen.errors import ParameterError
from karhunen.plot._gallery import Steering, gallery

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
_MAP_SCRIPTS = ("looks.js", "pens.js", "drawing.js", "reasons.js", "viewport.js", "controls.js")
_ROW_MAPS = ("biplot", "scores", "correspondence_map")
"""The main figures for which the interactive map can stand."""
_SOUGHT = ("column_coordinates", "row_coordinates")
"""The tables that get a place in the navigation."""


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
    template, shown = page_template("report.html"), excerpts(result, _TABLES)
    drawn = interactive_map(wide, steering, _MAP, with_data, named_rows(shown))
    style = asset("style.css")
    script = "\n".join(map(asset, _SCRIPTS + _MAP_SCRIPTS * bool(drawn)))
    size = f"{plural(result.n_rows, 'row')} and {plural(len(result.active_columns), 'column')}"
    software = f"karhunen {__version__}"
    outline = Outline.of(result.findings, result.notes)
    parts: dict[str, Any] = {
        "title": prose(str(title or result.title), _TITLE),
        "subtitle": f"{result.title} of {size}" if title else size,
        **{part: sentences(lines) for part, lines in vars(outline).items()},
        "has_headline": any(isinstance(line, Headline) for line in outline.main),
        "map": drawn,
        "opens_with_map": drawn and (not exhibits or exhibits[0].declared.draw in _ROW_MAPS),
        "tables": shown,
        "sought": [excerpt for excerpt in shown if excerpt.name in _SOUGHT],
        "table_data": "",
        "is_exported": not command.startswith(("karhunen apply", "karhunen demo")),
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
    budget = min(_REASONS, room - _LEAST_FIGURES - _TABLE_DATA // 2)
    reasons, has_cells = "", False
    if drawn:
        reasons, has_cells = reason_data(result, wide, drawn, budget, with_data)
    parts["contents"] = prose(contents_sentence(result, drawn, with_data, has_cells))
    room -= len(reasons.encode()) + len(str(parts["contents"]).encode())
    budget = max(room - 2 * _LEAST_FIGURES, min(_TABLE_DATA // 2, room - _LEAST_FIGURES))
    parts["table_data"] = table_data(shown, min(budget, _TABLE_DATA), max(budget - _TABLE_DATA, 0))
    room -= len(parts["table_data"].encode())
    return template.render(parts, pictures=pictures(exhibits, room), reasons=reasons).encode()


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
