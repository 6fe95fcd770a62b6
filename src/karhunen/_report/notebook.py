"""A result as a notebook shows it: the findings and the main figure, with the tables folded."""

from karhunen._report.assets import page_template
from karhunen._report.disclosure import without_cells, without_groupings
from karhunen._report.excerpts import excerpts
from karhunen._report.formatting import sentences
from karhunen._report.pictures import draw_image
from karhunen._results.outline import Outline
from karhunen._results.result import Result
from karhunen.plot._gallery import Steering, gallery

_FIGURE, _TABLES = 500_000, 150_000
"""Bytes, which a notebook keeps for each cell."""


def as_html(result: Result) -> str:
    """Return HTML without scripts. A notebook is passed on, so like a report it holds no cells."""
    outline, steering = Outline.of(result.findings, result.notes), Steering()
    results = without_groupings(result, steering)
    exhibits = gallery(without_cells(results, steering, is_drawn=True))
    return page_template("notebook.html").render(
        {part: sentences(lines) for part, lines in vars(outline).items()},
        heading=result._heading(),
        title=exhibits[0].title if exhibits else "",
        image=draw_image(exhibits[0], None, _FIGURE) if exhibits else None,
        tables=excerpts(without_cells(results, steering), _TABLES),
    )
