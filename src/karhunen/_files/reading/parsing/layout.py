"""Where a table starts among the rows of a file, which is its header, and its column names."""

import difflib
import operator
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from statistics import median, median_low

from karhunen._files.reading.input_file import check_width
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.spellings import is_counter, is_missing, is_number, rough_value
from karhunen._files.reading.wording import default_names, rows_numbered, skipped_note
from karhunen._messages import Option, listed, listing, quoted
from karhunen._roles.exports import export_columns
from karhunen.errors import FileError, ParameterError

ROW_NAMES = "row"
"""What the nameless first column of R's and pandas' files is called."""
_RULE = re.compile(r":?[-=+]{3,}:?")
"""Under the header in Markdown, and in what databases print."""
_HEAD_ROWS, _HEAD_CELLS = 1000, 200_000
_IMPORT_ID = '{"ImportId"'
_SENTENCE = 4
"""Words. Units have fewer."""
_KINDS_OF_ANSWER = ("Response", "Open-Ended Response")
"""What SurveyMonkey writes under a question that has no parts."""
_SEARCHED_ROWS = 12
_MOST_HEADINGS = 3
_LABEL_HEADING = re.compile(
    r"(sample|subject|specimen|site|gene|row)?[ _.]?(id|name|label|no\.?)?s?|"
    r"country|species|class|group|date|time|year|wavelength",
    re.IGNORECASE,
)
_COLUMNS_EXAMINED = 200


@dataclass(frozen=True)
class _Row:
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


class _Shape:
    """What the rows of data look like, judged from the later rows."""

    def __init__(self, rows: Sequence[_Row], options: ReadOptions) -> None:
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

    def numeric_cells(self, row: _Row) -> list[str]:
        """Return a row's cells in the columns where numbers belong."""
        return [row.cells[j] for j in self.numeric if j < len(row.cells)]

    def tally(self, row: _Row) -> tuple[int, int]:
        """Return how many numbers and how many words a row has where numbers belong."""
        cells = [cell for cell in self.numeric_cells(row) if not is_missing(cell, self.na)]
        numbers = sum(map(is_number, cells))
        return numbers, len(cells) - numbers

    def fits(self, row: _Row) -> bool:
        """Whether a row is as long as a header would be. R writes none above the row names."""
        return len(row.cells) >= self.length - 1 and not any(row.cells[self.length :])

    def is_data(self, row: _Row) -> bool:
        """Whether a row is nearly full, with mostly numbers where numbers belong."""
        numbers, words = self.tally(row)
        whole = row.filled >= 0.75 * self.filled and self.fits(row)
        return numbers > words and whole and (not row.is_remark or row.filled >= self.filled > 2)

    def is_heading(self, row: _Row) -> bool:
        """Whether a row could hold the column names, having mostly words where numbers belong."""
        numbers, words = self.tally(row)
        if row.is_remark and not (self.fits(row) and row.filled >= self.filled):
            return False
        if words and not numbers and row.filled >= self.length:
            return True  # Even if some names, such as Na, also spell "missing".
        if self.numeric == [0] and not row.cells[0] and row.filled == self.length - 1 > 0:
            return True  # Text beside row numbers, as pandas and R write it.
        if len(row.cells) == self.length - 1 > 0 and row.filled == len(row.cells):
            numbers, words = self.tally(_Row(row.number, ["", *row.cells]))
            return words >= max(numbers, 1) and 2 * (words + numbers) >= len(self.numeric)
        return words >= numbers and 2 * (words + numbers) > len(self.numeric)


def _steps_in(row: _Row, shape: _Shape) -> list[float]:
    """Return the steps between a row's numbers, if they all go one way."""
    cells = shape.numeric_cells(row)
    steps = [b - a for a, b in pairwise(rough_value(c) for c in cells if is_number(c))]
    return steps if all(s > 0 for s in steps) or all(s < 0 for s in steps) else []


def _is_even(steps: list[float]) -> bool:
    return bool(steps) and max(map(abs, steps)) <= 1.1 * min(map(abs, steps))


def _numbers_are_names(row: _Row, below: Sequence[_Row], shape: _Shape) -> bool:
    """Whether a first row of numbers is a header: years, wavelengths or pandas' 0, 1, 2."""
    if not below:
        return False
    first, under = row.cells[0], [each.cells[0] for each in below]
    steps = _steps_in(row, shape)
    if all(under) and first not in under:
        if not first and (0 in shape.textual or is_counter(under)):
            return True
        if first and _LABEL_HEADING.fullmatch(first) and len(first) > 1:
            return True
        if steps and 0 in shape.numeric and not is_number(first) and not is_missing(first):
            return True
    if len(row.cells) == shape.length - 1 and len(set(under)) == len(under):
        return True
    if not steps:
        return False
    unlike_the_rest = not any(_steps_in(each, shape) for each in below[:5])
    names = shape.numeric_cells(row)
    words = filter(str.isalpha, names)
    if len(steps) > 1 and unlike_the_rest and not all(is_missing(w, shape.na) for w in words):
        return True
    others = [each.cells[j] for each in shape.body for j in shape.numeric]
    if all(re.fullmatch("(19|20)[0-9][0-9]", name) for name in names):
        return 2 * sum(1900 <= rough_value(cell) < 2100 for cell in others) < len(others)
    is_even_below = len(steps) > 1 and any(_is_even(_steps_in(each, shape)) for each in below[:2])
    if _is_even(steps) and not is_even_below:
        fractions = 2 * sum(not cell.lstrip("-").isdigit() for cell in others) > len(others)
        whole = all(name.isdigit() for name in names)
        if len(steps) >= 4 or (len(steps) > 1 and 0 in shape.textual and is_counter(names)):
            return True
        if whole and fractions and (len(steps) > 1 or names == ["0", "1"]):
            return True
    return len(steps) >= 7 and unlike_the_rest


def _find_text_header(rows: Sequence[_Row], shape: _Shape) -> tuple[_Row | None, _Row]:
    """Return the header, if any, and the top row of a table that has no numbers.

    A header's cells do not recur below it.
    """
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


def _find_header(rows: Sequence[_Row], shape: _Shape) -> tuple[_Row | None, _Row]:
    """Return the header, if there is one, and the table's top row: the header, or else data."""
    start = next((i for i, row in enumerate(rows) if shape.is_data(row)), None)
    if start is None:
        return _find_text_header(rows, shape)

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


@dataclass(frozen=True)
class Layout:
    """Where a table's data starts in its file, and what its columns are called."""

    names: list[str]
    start: int
    """The number of the first row that may be data, from 1."""
    header: list[str] | None
    """The header's cells as written: empty above a column that has no name."""
    notes: list[str]
    labels: dict[str, str] = field(default_factory=dict)
    """The wording of each column's question, where a row has that."""

    def is_unnamed(self, position: int) -> bool:
        return self.header is None or not self.header[position]


def _first_rows(rows: Iterable[list[str]], name: str, options: ReadOptions) -> list[_Row]:
    """Return the first rows that are neither blank nor dropped, enough to judge the layout by."""
    head, cells = [], 0
    for number, row in enumerate(rows, 1):
        check_width(name, len(row))
        if any(row) and number not in options.drop_rows and number >= (options.header or 0):
            head.append(_Row(number, row))
            cells += len(row)
        if len(head) == _HEAD_ROWS or (cells > _HEAD_CELLS and len(head) >= 50):
            break
    return head


def _check_no_units_row(rows: list[_Row], shape: _Shape, name: str, keep: Sequence[int]) -> None:
    """Refuse rows of words, such as units, between the header (the first row) and the numbers."""
    header, *below = rows
    wordy = []
    for row in below:
        if row.number not in keep and row.filled > row.is_remark:
            numbers, words = shape.tally(row)
            labels = [row.cells[j] for j in shape.textual if j < len(row.cells)]
            is_unlabelled = shape.textual and not any(labels)
            # Units may include a 1 for what has none.
            if 3 * numbers > words or not (words or is_unlabelled):
                break
            wordy.append(row)
    if wordy and len(wordy) < len(below):
        first = wordy[0]
        row_numbers = [row.number for row in wordy[:5]]
        examples = dict.fromkeys(filter(None, first.cells[shape.numeric[0] :]))
        raise FileError(
            f"{name}, row {first.number}, holds text where numbers belong "
            f"({listing(examples, 3)}). If it is a row of units, leave it out with "
            f"{Option('drop_rows', row_numbers)}. If it holds the column names, and row "
            f"{header.number} does not, pass {Option('header', first.number)}. If it is data, pass "
            f"{Option('keep_rows', first.number)} and name those cells with {Option('na')}."
        )


def _align_header(header: _Row, below: list[_Row], length: int) -> list[str]:
    """Return the header's cells, one above each column."""
    cells = ["" if re.fullmatch(r"Unnamed: \d+", cell) else cell for cell in header.cells]
    full = [row.cells for row in below if len(row.cells) == length]
    if sum(len(row.cells) == len(cells) for row in below) > len(full):
        return cells
    if len(cells) == length - 1 and any(row[-1] for row in full):
        labels = [row[0] for row in full]
        is_numbered = all(row[0].isdigit() and row[-1] for row in full)
        are_labels = is_numbered or not any(map(is_number, labels))
        if are_labels and len(set(labels)) == len(labels):  # As from R's write.table.
            return ["", *cells]
    if not any(row[j] for row in full for j in range(len(cells), length)):
        cells += [""] * (length - len(cells))
    while len(cells) > length and not cells[-1]:
        cells.pop()
    return cells


def unique_names(
    names: Sequence[str], name: str, options: ReadOptions, notes: list[str]
) -> list[str]:
    """Return the column names with any repeats numbered, or refuse those unless that is allowed."""
    counts = Counter(names)
    duplicates = [each for each, count in counts.items() if count > 1]
    if not duplicates:
        return list(names)
    if not options.rename_duplicates:
        places = [j for j, each in enumerate(names, 1) if each == duplicates[0]]
        raise FileError(
            f"{name} has duplicate column names: columns {listed(places)} are called "
            f"{quoted(duplicates[0])}. Rename them, number them with "
            f"{Option('rename_duplicates', True)}, or give the row of the names with "
            f"{Option('header')}."
        )
    notes.append(f"Numbered the columns that share a name: {listing(duplicates)}.")
    result, seen = [], Counter[str]()
    for each in names:
        seen[each] += 1
        while seen[each] > 1 and f"{each}_{seen[each]}" in counts:
            seen[each] += 1
        result.append(each if seen[each] == 1 else f"{each}_{seen[each]}")
    return result


def unused_name(name: str, taken: set[str]) -> str:
    """Return a name with underscores added until it is not among those taken."""
    while name in taken:
        name += "_"
    return name


def check_named_columns(names: Sequence[str], name: str, options: ReadOptions) -> None:
    """Refuse a name in `text` or `numeric` that is not among the columns of the file `name`."""
    for flag, wanted in (("text", options.text), ("numeric", options.numeric)):
        for column in sorted(set(wanted).difference(names)):
            near = difflib.get_close_matches(column, names[:5000], 1)
            hint = f"Did you mean {quoted(near[0])}?" if near else ""
            if "," in column:
                hint = f"Give each apart: {Option(flag, column.split(','))}."
            raise ParameterError(
                f"{Option(flag).label} names {quoted(column)}, and {name} has no such column. "
                + (hint or f"Its columns are {listing(names, 10)}.")
            )


def find_layout(rows: Iterable[list[str]], name: str, options: ReadOptions) -> Layout | None:
    """Find the header and the first row of data. Refuse rows of units, and repeated names."""
    head = _first_rows(rows, name, options)
    if options.header and (not head or head[0].number != options.header):
        raise ParameterError(
            f"{Option('header').label} is {options.header}, and that row of {name} is empty or "
            "dropped. Count the rows from 1, blank ones too."
        )
    if not head:
        return None
    shape = _Shape(head, options)
    notes = []
    top = head[0]
    header = None if options.header == 0 else top
    questions = _question_rows(head, shape) if header else []
    questions = [row for row in questions if row.number not in options.keep_rows]
    if questions:
        head = [row for row in head if row not in questions]
        notes.append(
            f"Took {rows_numbered([row.number for row in questions])} for the wording of the "
            f"questions, and not for answers ({Option('keep_rows')})."
        )
    elif options.header is None:
        header, top = _infer_header(head, shape, notes)
    if header is None:
        return Layout(default_names(shape.length), top.number, None, notes)
    below = [row for row in head if row.number > header.number]
    start = [header, *questions][-1].number + 1
    if below and all(_RULE.fullmatch(cell) for cell in below[0].cells if cell):
        start = below.pop(0).number + 1
    labels = {j for j, cell in enumerate(header.cells) if options.holds_words(cell)}
    shape.numeric = [j for j in shape.numeric if j not in labels]
    if shape.numeric:
        _check_no_units_row([header, *below], shape, name, options.keep_rows)
    cells = _align_header(header, below, shape.length)
    cells, wordings = _name_by_questions(cells, questions[0]) if questions else (cells, {})
    tidy = [" ".join(unicodedata.normalize("NFC", c).lstrip("\ufeff").split()) for c in cells]
    tidy[0] = tidy[0].removeprefix("# ")  # As from NumPy's savetxt.
    taken = set(tidy)
    names = [x or unused_name(f"V{j + 1}" if j else ROW_NAMES, taken) for j, x in enumerate(tidy)]
    return Layout(unique_names(names, name, options, notes), start, cells, notes, wordings)


def _infer_header(head: list[_Row], shape: _Shape, notes: list[str]) -> tuple[_Row | None, _Row]:
    """Return the header, if any, and the table's top row, with a note on each doubtful guess."""
    stacked = _stacked_headings(head, shape)
    header, top = stacked or _find_header(head, shape)
    if header and stacked:
        notes.append(
            f"Joined the headings of rows {top.number} to {header.number}, as in "
            f"{quoted(header.cells[-1])} ({Option('header')})."
        )
    if skipped := [row for row in head if row.number < top.number]:
        what = f"{rows_numbered([row.number for row in skipped])} above the table"
        notes.append(skipped_note(what, next(filter(None, skipped[0].cells)), "header"))
    if header is None:
        notes.append(
            f"Found no header, and named the columns V1, V2 and so on. If row {top.number} "
            f"holds the names, pass {Option('header', top.number)}."
        )
    elif not stacked and shape.is_data(header):
        notes.append(
            f"Took the numbers in row {header.number} as column names. If they are data, "
            f"pass {Option('header', 0)}."
        )
    return header, top


# The rows that survey exports put between the column names and the answers.


def _question_rows(rows: Sequence[_Row], shape: _Shape) -> list[_Row]:
    """Return the rows under the first that are questions or their identifiers, and not data."""
    for count, row in enumerate(rows[1:3], 1):
        if 2 * sum(cell.startswith(_IMPORT_ID) for cell in row.cells) > row.filled:
            return list(rows[1 : count + 1])
    if len(rows) < 4 or shape.tally(rows[0])[0] or not shape.fits(rows[0]):
        return []
    names, below = rows[0].cells, rows[1].cells
    added = set(export_columns(names)[1])
    cells = [cell for name, cell in zip(names, below, strict=False) if name in added]
    # Every response has a time or a number among these.
    if added and not any(cell[:1].isdigit() for cell in cells):
        return [rows[1]]
    lengths = [len(below[j].split()) for j in shape.numeric if j < len(below)]
    is_wordy = len(lengths) > 2 and median(lengths) >= _SENTENCE and shape.is_data(rows[2])
    return [rows[1]] if is_wordy and rows[0].filled >= rows[1].filled else []


def _name_by_questions(names: list[str], questions: _Row) -> tuple[list[str], dict[str, str]]:
    """Return the names, with a question's part above any column that has none, and the wordings."""
    texts = [" ".join(cell.split()) for cell in questions.cells] + [""] * len(names)
    texts = ["" if x.startswith(_IMPORT_ID) or x in _KINDS_OF_ANSWER else x for x in texts]
    names = list(names)
    for j, (name, following) in enumerate(pairwise([*names, "x"])):
        if texts[j] and not (name and following):  # Blanks follow the first part of a question.
            names[j] = texts[j]
    return names, {x: text for x, text in zip(names, texts, strict=False) if text not in ("", x)}


# Rows of headings that name the columns only together, as years above measures do.


def _stacked_headings(rows: Sequence[_Row], shape: _Shape) -> tuple[_Row, _Row] | None:
    """Return the header that several rows of headings make together and the top one, or None."""
    for place in range(1, min(len(rows) - 1, _SEARCHED_ROWS)):
        lower, following = rows[place], rows[place + 1]
        # pandas writes the name of the rows' labels on a line of its own.
        has_label_line = following.filled == 1 and following.cells[0] and place + 2 < len(rows)
        below = rows[place + 2] if has_label_line else following
        numbers, words = shape.tally(lower)
        names = _padded_cells(lower, shape)
        is_heading = words > numbers or _recurs(_padded_cells(rows[place - 1], shape), names)
        if not (is_heading and shape.fits(lower) and shape.is_data(below)) or _are_names(names):
            continue
        for count, upper in enumerate(rows[max(place + 1 - _MOST_HEADINGS, 0) : place][::-1], 1):
            top = _padded_cells(upper, shape)
            is_above = upper.number + count == lower.number and not any(upper.cells[shape.length :])
            if not is_above or upper.is_remark or _are_names(top) or not _spans(top, names):
                break
            if _are_names(names := _join_headings(top, names)):
                if has_label_line:
                    return _Row(following.number, [following.cells[0], *names[1:]]), upper
                return _Row(lower.number, names), upper
    return None


def _padded_cells(row: _Row, shape: _Shape) -> list[str]:
    return [*row.cells, *[""] * shape.length][: shape.length]


def _spread_headings(top: list[str]) -> list[str]:
    """Return headings with each repeated over the blanks to its right, as a merged cell spans."""
    spread: list[str] = []
    for cell in top:
        spread.append(cell or "".join(spread[-1:]))
    return spread


def _spans(top: list[str], bottom: list[str]) -> bool:
    """Whether a heading stands over several others, as a title in the first column does not."""
    pairs = zip(_spread_headings(["", *top[1:]]), bottom, strict=True)
    named = [over for over, name in pairs if over and name]
    return len(set(named)) < len(named)


def _recurs(top: list[str], bottom: list[str]) -> bool:
    """Whether the same years or replicates stand under each heading, as no row of data would."""
    if all(top[1:]) and not any(map(operator.eq, top, top[1:])):  # No heading stands over two.
        return False
    pairs = zip(_spread_headings(top), bottom, strict=True)
    runs = [tuple(name for _, name in group) for _, group in groupby(pairs, lambda pair: pair[0])]
    runs = [run for run in runs if len(run) > 1]
    is_repeated = len(runs) > 1 and len(set(runs)) == 1
    return is_repeated and all(map(str.isdecimal, runs[0])) and _are_names(runs[0])


def _join_headings(top: list[str], bottom: list[str]) -> list[str]:
    """Return each name with the heading above it, as in "2020 sales".

    Where names repeat, one that does not is beside the merged cells, and not under one.
    """
    counts = Counter(filter(None, bottom))
    has_repeats = max(counts.values(), default=0) > 1
    names = []
    for written, over, name in zip(top, _spread_headings(top), bottom, strict=True):
        over = written or over * bool(name and (counts[name] > 1 or not has_repeats))
        names.append(name if over == name else f"{over} {name}".strip())
    return names


def _are_names(cells: Sequence[str]) -> bool:
    """Whether cells tell the columns apart. The first, above the rows' labels, may be blank."""
    return all(cells[1:]) and len(set(cells)) == len(cells)
