"""Which of a table's first rows holds the column names."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.spellings import is_missing, is_number, rough_value

_LABEL_HEADING = re.compile(
    r"(sample|subject|specimen|site|gene|row)?[ _.]?(id|name|label|no\.?)?s?|"
    r"country|species|class|group|date|time|year|wavelength",
    re.IGNORECASE,
)
_COLUMNS_EXAMINED = 200


@dataclass(frozen=True)
class Row:
    """A row that is not blank, with its number in the file."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def is_remark(self) -> bool:
        """Whether it opens like a comment, or like a detail such as "Operator:"."""
        first = next(filter(None, self.cells))
        return first.startswith(("#", "```")) or first.endswith(":")


class Shape:
    """What the rows of data look like, judged from the later rows."""

    def __init__(self, rows: Sequence[Row], options: ReadOptions) -> None:
        self.na = (*options.na, *options.zero)
        rows = [row for row in rows if row.filled > 1] or rows
        rows = [row for row in rows if not row.is_remark] or rows
        later = rows[len(rows) // 2 :]
        lengths = Counter(len(row.cells) for row in later)
        self.length = max(lengths, key=lambda length: (lengths[length] * length, length))
        self.body = [row for row in later if len(row.cells) == self.length][-50:]
        self.filled = median_low(row.filled for row in self.body)
        self.numeric: list[int] = []
        self.textual: list[int] = []
        for j in range(min(self.length, _COLUMNS_EXAMINED)):
            cells = [row.cells[j] for row in self.body if not is_missing(row.cells[j], self.na)]
            if cells:
                mostly_numbers = 2 * sum(map(is_number, cells)) >= len(cells)
                (self.numeric if mostly_numbers else self.textual).append(j)

    def tally(self, row: Row) -> tuple[int, int]:
        """Return how many numbers and how many words a row has where numbers belong."""
        cells = [row.cells[j] for j in self.numeric if j < len(row.cells)]
        cells = [cell for cell in cells if not is_missing(cell, self.na)]
        numbers = sum(map(is_number, cells))
        return numbers, len(cells) - numbers

    def fits(self, row: Row) -> bool:
        """Whether a row is as long as a header would be. R writes none above the row names."""
        return len(row.cells) >= self.length - 1 and not any(row.cells[self.length :])

    def is_data(self, row: Row) -> bool:
        numbers, words = self.tally(row)
        whole = row.filled >= 0.75 * self.filled and self.fits(row)
        return numbers > words and whole and (not row.is_remark or row.filled >= self.filled > 2)

    def is_heading(self, row: Row) -> bool:
        numbers, words = self.tally(row)
        if row.is_remark and not (self.fits(row) and row.filled >= self.filled):
            return False
        if words and not numbers and row.filled >= self.length:
            return True  # Even if some names, such as Na, also spell "missing".
        if self.numeric == [0] and not row.cells[0] and row.filled == self.length - 1 > 0:
            return True  # Text beside row numbers, as pandas and R write it.
        if len(row.cells) == self.length - 1 > 0 and row.filled == len(row.cells):
            numbers, words = self.tally(Row(row.number, ["", *row.cells]))
            return words >= max(numbers, 1) and 2 * (words + numbers) >= len(self.numeric)
        return words >= numbers and 2 * (words + numbers) > len(self.numeric)


def _steps(row: Row, shape: Shape) -> list[float]:
    """Return the steps between a row's numbers, if they all go one way."""
    cells = [row.cells[j] for j in shape.numeric if j < len(row.cells)]
    steps = [b - a for a, b in pairwise(rough_value(c) for c in cells if is_number(c))]
    return steps if all(s > 0 for s in steps) or all(s < 0 for s in steps) else []


def _is_even(steps: list[float]) -> bool:
    return bool(steps) and max(map(abs, steps)) <= 1.1 * min(map(abs, steps))


def _numbers_are_names(row: Row, below: Sequence[Row], shape: Shape) -> bool:
    """Whether a first row of numbers is a header: years, wavelengths or pandas' 0, 1, 2."""
    if not below:
        return False
    first, under = row.cells[0], [each.cells[0] for each in below]
    steps = _steps(row, shape)
    if all(under) and first not in under:
        if not first and (0 in shape.textual or _is_counter(under)):
            return True
        if first and _LABEL_HEADING.fullmatch(first) and len(first) > 1:
            return True
        if steps and 0 in shape.numeric and not is_number(first) and not is_missing(first):
            return True
    if len(row.cells) == shape.length - 1 and len(set(under)) == len(under):
        return True
    if not steps:
        return False
    unlike_the_rest = not any(_steps(each, shape) for each in below[:5])
    words = [row.cells[j] for j in shape.numeric if j < len(row.cells) and row.cells[j].isalpha()]
    if len(steps) > 1 and unlike_the_rest and not all(is_missing(w, shape.na) for w in words):
        return True
    names = [row.cells[j] for j in shape.numeric if j < len(row.cells)]
    others = [each.cells[j] for each in shape.body for j in shape.numeric]
    if all(re.fullmatch("(19|20)[0-9][0-9]", name) for name in names):
        return 2 * sum(1900 <= rough_value(cell) < 2100 for cell in others) < len(others)
    if _is_even(steps) and not any(
        len(steps) > 1 and _is_even(_steps(r, shape)) for r in below[:2]
    ):
        fractions = 2 * sum(not cell.lstrip("-").isdigit() for cell in others) > len(others)
        whole = all(name.isdigit() for name in names)
        if len(steps) >= 4 or (len(steps) > 1 and 0 in shape.textual and _is_counter(names)):
            return True
        if whole and fractions and (len(steps) > 1 or names == ["0", "1"]):
            return True
    return len(steps) >= 7 and unlike_the_rest


def _is_counter(cells: list[str]) -> bool:
    return cells in ([str(i + start) for i in range(len(cells))] for start in (0, 1))


def _above_text(rows: Sequence[Row], shape: Shape) -> tuple[Row | None, Row]:
    """Find the header of a table that has no numbers: its cells do not recur below it."""
    enough = max(shape.filled - 1, min(shape.filled, 2))
    whole = (i for i, row in enumerate(rows) if row.filled >= enough and shape.fits(row))
    first, *below = rows[next(whole, 0) :]
    recur = is_novel = 0
    for j, cell in enumerate(first.cells[:_COLUMNS_EXAMINED]):
        levels = {row.cells[j] for row in below if j < len(row.cells)}
        recur += bool(cell) and cell in levels
        is_novel |= bool(cell) and cell not in levels and 5 * len(levels) <= len(below)
    # A survey's column is often named after one of its answers, but seldom every column.
    is_named = is_novel and len(set(first.cells)) == len(first.cells)
    return first if is_named or 2 * recur <= min(first.filled, _COLUMNS_EXAMINED) else None, first


def find_header(rows: Sequence[Row], shape: Shape) -> tuple[Row | None, Row]:
    """Return the header, if there is one, and the table's top row: the header, or else data."""
    start = next((i for i, row in enumerate(rows) if shape.is_data(row)), None)
    if start is None:
        return _above_text(rows, shape)

    def rank(i: int) -> tuple[bool, bool, bool, int]:
        row = rows[i]
        return shape.fits(row), not row.is_remark, shape.tally(row)[0] == 0, row.filled

    if headings := [i for i in range(start) if shape.is_heading(rows[i])]:
        best = max(reversed(headings), key=rank)
        # Of two such rows together, the lower may be units. The caller asks which is which.
        while (
            best - 1 in headings
            and rank(best - 1) == rank(best)
            and rows[best - 1].number + 1 == rows[best].number
            and not rows[best].is_remark
        ):
            best -= 1
        return rows[best], rows[best]
    # Rows just above the first full one are data too, if they differ only in having gaps.
    while (
        start
        and rows[start - 1].number + 1 == rows[start].number
        and len(rows[start - 1].cells) >= shape.length - 1
        and not rows[start - 1].is_remark
        and shape.tally(rows[start - 1])[0] > 0
    ):
        start -= 1
    top, above = rows[start], rows[start - 1]
    if start and above.number + 1 == top.number and not above.is_remark:
        # Too few names, as when commas also mark decimals. Reading the rows will report it.
        is_wordy = all(cell and not is_number(cell) for cell in above.cells)
        if is_wordy and 2 * len(above.cells) >= max(shape.length, 4):
            return above, above
    return top if _numbers_are_names(top, rows[start + 1 :], shape) else None, top
