"""Rows of headings that name the columns only together, as years above measures do."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from karhunen._files.reading.parsing.header import Row, Shape

_SEARCHED_ROWS = 12
_MOST_HEADINGS = 3


def stacked_headings(rows: Sequence[Row], shape: Shape) -> tuple[Row, Row] | None:
    """Return the top row of several headings, and the last with the names that they make."""
    for place in range(1, min(len(rows) - 1, _SEARCHED_ROWS)):
        lower, last = rows[place], rows[place]
        if rows[place + 1].filled == 1 and rows[place + 1].cells[0] and place + 2 < len(rows):
            last = rows[
                place + 1
            ]  # pandas writes the name of the rows' labels on a line of its own.
        below, (numbers, words) = rows[place + 1 + (last is not lower)], shape.tally(lower)
        names = _cells(lower, shape)
        is_heading = words > numbers or _recurs(_cells(rows[place - 1], shape), names)
        if not (is_heading and shape.fits(lower) and shape.is_data(below)) or _are_names(names):
            continue
        for count, upper in enumerate(rows[max(place + 1 - _MOST_HEADINGS, 0) : place][::-1], 1):
            top = _cells(upper, shape)
            is_above = upper.number + count == lower.number and not any(upper.cells[shape.length :])
            if not is_above or upper.is_remark or _are_names(top) or not _spans(top, names):
                break
            if _are_names(names := _joined(top, names)):
                return upper, Row(
                    last.number, [last.cells[0] if last is not lower else names[0], *names[1:]]
                )
    return None


def _cells(row: Row, shape: Shape) -> list[str]:
    return [*row.cells, *[""] * shape.length][: shape.length]


def _spread(top: list[str]) -> list[str]:
    """A merged cell is written once, and spans the blanks to its right."""
    spread: list[str] = []
    for cell in top:
        spread.append(cell or "".join(spread[-1:]))
    return spread


def _spans(top: list[str], bottom: list[str]) -> bool:
    """Whether a heading stands over several others, as a title in the first column does not."""
    named = [
        over for over, name in zip(_spread(["", *top[1:]]), bottom, strict=True) if over and name
    ]
    return len(set(named)) < len(named)


def _recurs(top: list[str], bottom: list[str]) -> bool:
    """Whether the same years or replicates stand under each heading, as no row of data would."""
    pairs = zip(_spread(top), bottom, strict=True)
    runs = [tuple(name for _, name in own) for _, own in groupby(pairs, lambda pair: pair[0])]
    runs = [run for run in runs if len(run) > 1]
    return (
        len(runs) > 1 == len(set(runs))
        and all(map(str.isdecimal, runs[0]))
        and _are_names(list(runs[0]))
    )


def _joined(top: list[str], bottom: list[str]) -> list[str]:
    """Where names repeat, one that does not is beside the merged cells, and not under one."""
    counts = Counter(filter(None, bottom))
    has_repeats = max(counts.values(), default=0) > 1
    names = []
    for own, over, name in zip(top, _spread(top), bottom, strict=True):
        over = own or over * bool(name and (counts[name] > 1 or not has_repeats))
        names.append(name if over == name else f"{over} {name}".strip())
    return names


def _are_names(cells: list[str]) -> bool:
    """Whether they tell the columns apart. The first, above the rows' labels, may be blank."""
    return all(cells[1:]) and len(set(cells)) == len(cells)
