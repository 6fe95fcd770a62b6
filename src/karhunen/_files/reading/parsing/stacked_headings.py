"""Two rows of headings that name the columns only together, as years above measures do."""

from collections.abc import Sequence

from karhunen._files.reading.parsing.header import Row, Shape

_SEARCHED_ROWS = 12


def stacked_headings(rows: Sequence[Row], shape: Shape) -> tuple[Row, Row] | None:
    """Return the upper row, and the lower with the names of both, if the data has two such rows."""
    for upper, lower, below in zip(rows[:_SEARCHED_ROWS], rows[1:], rows[2:], strict=False):
        numbers, words = shape.tally(lower)
        is_last_heading = words > numbers and shape.is_data(below)
        if is_last_heading and upper.number + 1 == lower.number and not upper.is_remark:
            top, bottom = (
                [*row.cells, *[""] * shape.length][: shape.length] for row in (upper, lower)
            )
            names = _joined(top, bottom)
            is_needed = not (_are_names(top) or _are_names(bottom))
            is_whole = shape.fits(lower) and not any(upper.cells[shape.length :])
            if upper.filled > 1 and is_needed and is_whole and _are_names(names):
                return upper, Row(lower.number, names)
    return None


def _joined(top: list[str], bottom: list[str]) -> list[str]:
    """A merged cell is written once, and spans the blanks to its right."""
    names, over = [], ""
    for upper, lower in zip(top, bottom, strict=True):
        own = upper or over * bool(lower)
        over = own * bool(lower) * (upper != lower)
        names.append(own if own == lower else f"{own} {lower}".strip())
    return names


def _are_names(cells: list[str]) -> bool:
    """Whether they tell the columns apart. The first, above the rows' labels, may be blank."""
    return all(cells[1:]) and len(set(cells)) == len(cells)
