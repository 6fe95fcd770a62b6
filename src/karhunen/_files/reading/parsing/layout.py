"""Where a table starts among the rows of a file, and what its columns are called."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from statistics import median

from karhunen._files.reading.input_file import check_width
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.header import Row, Shape, find_header
from karhunen._files.reading.parsing.spellings import is_number
from karhunen._files.reading.wording import rows_numbered, skipped_note
from karhunen._messages import Option, listed, quoted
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


@dataclass(frozen=True)
class Layout:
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


def _head(rows: Iterable[list[str]], name: str, options: ReadOptions) -> list[Row]:
    head, cells = [], 0
    for number, row in enumerate(rows, 1):
        check_width(name, len(row))
        if any(row) and number not in options.drop_rows and number >= (options.header or 0):
            head.append(Row(number, row))
            cells += len(row)
        if len(head) == _HEAD_ROWS or (cells > _HEAD_CELLS and len(head) >= 50):
            break
    return head


def _check_units(
    header: Row, rows: list[Row], shape: Shape, name: str, keep: Sequence[int]
) -> None:
    """Refuse rows of words between the header and the numbers."""
    wordy = []
    for row in rows:
        numbers, words = shape.tally(row)
        if row.number > header.number and row.number not in keep and row.filled > row.is_remark:
            # Units may include a 1 for what has none.
            unlabelled = shape.textual and not any(
                row.cells[j] for j in shape.textual if j < len(row.cells)
            )
            if 3 * numbers > words or not (words or unlabelled):
                break
            wordy.append(row)
    if wordy and len(wordy) < len(rows) - 1:
        first, numbers_ = wordy[0], [row.number for row in wordy]
        examples = dict.fromkeys(filter(None, first.cells[shape.numeric[0] :]))
        raise FileError(
            f"{name}, row {first.number}, holds text where numbers belong "
            f"({listed(map(quoted, examples), 3)}). If it is a row of units, leave it out with "
            f"{Option('drop_rows', numbers_[:5])}. If it holds the column names, and row "
            f"{header.number} does not, pass {Option('header', first.number)}. If it is data, pass "
            f"{Option('keep_rows', first.number)} and name those cells with {Option('na')}."
        )


def _aligned(header: Row, below: list[Row], length: int) -> list[str]:
    """Return the header's cells, one above each column."""
    cells = ["" if re.fullmatch(r"Unnamed: \d+", cell) else cell for cell in header.cells]
    full = [row.cells for row in below if len(row.cells) == length]
    if sum(len(row.cells) == len(cells) for row in below) > len(full):
        return cells
    if len(cells) == length - 1 and any(row[-1] for row in full):
        labels = [row[0] for row in full]
        counted = not any(map(is_number, labels)) or all(
            row[0].isdigit() and row[-1] for row in full
        )
        if counted and len(set(labels)) == len(labels):  # As from R's write.table.
            return ["", *cells]
    if not any(row[j] for row in full for j in range(len(cells), length)):
        cells += [""] * (length - len(cells))
    while len(cells) > length and not cells[-1]:
        cells.pop()
    return cells


def unique_names(
    names: Sequence[str], name: str, options: ReadOptions, notes: list[str]
) -> list[str]:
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
    notes.append(f"Numbered the columns that share a name: {listed(map(quoted, duplicates))}.")
    result, seen = [], Counter[str]()
    for each in names:
        seen[each] += 1
        while seen[each] > 1 and f"{each}_{seen[each]}" in counts:
            seen[each] += 1
        result.append(each if seen[each] == 1 else f"{each}_{seen[each]}")
    return result


def unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def check_named_columns(names: Sequence[str], name: str, options: ReadOptions) -> None:
    for flag, wanted in (("text", options.text), ("numeric", options.numeric)):
        for column in sorted(set(wanted).difference(names)):
            near = difflib.get_close_matches(column, names[:5000], 1)
            hint = f"Did you mean {quoted(near[0])}?" if near else ""
            if "," in column:
                hint = f"Give each apart: {Option(flag, column.split(','))}."
            raise ParameterError(
                f"{Option(flag).label} names {quoted(column)}, and {name} has no such column. "
                + (hint or f"Its columns are {listed(map(quoted, names), 10)}.")
            )


def find_layout(rows: Iterable[list[str]], name: str, options: ReadOptions) -> Layout | None:
    """Return the layout, from the first rows of stripped cells; None if they are all blank."""
    head = _head(rows, name, options)
    if options.header and (not head or head[0].number != options.header):
        raise ParameterError(
            f"{Option('header').label} is {options.header}, and that row of {name} is empty or "
            "dropped. Count the rows from 1, blank ones too."
        )
    if not head:
        return None
    shape = Shape(head, options)
    notes = []
    header: Row | None
    asked = [] if options.header == 0 else question_rows(head, shape)
    if asked := [row for row in asked if row.number not in options.keep_rows]:
        top = header = head[0]
        head = [row for row in head if row not in asked]
        notes.append(
            f"Took {rows_numbered([row.number for row in asked])} for the wording of the "
            f"questions, and not for answers ({Option('keep_rows')})."
        )
    elif options.header is None:
        if stacked := stacked_headings(head, shape):
            top, header = stacked
            notes.append(
                f"Joined the headings of rows {top.number} to {header.number}, as in "
                f"{quoted(header.cells[-1])} ({Option('header')})."
            )
        else:
            header, top = find_header(head, shape)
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
    else:
        top = head[0]
        header = top if options.header else None
    if header is None:
        return Layout([f"V{j + 1}" for j in range(shape.length)], top.number, None, notes)
    below = [row for row in head if row.number > header.number]
    start = [header, *asked][-1].number + 1
    if below and all(_RULE.fullmatch(cell) for cell in below[0].cells if cell):
        start = below.pop(0).number + 1
    labels = {j for j, cell in enumerate(header.cells) if options.holds_words(cell)}
    shape.numeric = [j for j in shape.numeric if j not in labels]
    if shape.numeric:
        _check_units(header, [header, *below], shape, name, options.keep_rows)
    cells = _aligned(header, below, shape.length)
    cells, wordings = named_by_questions(cells, asked[0]) if asked else (cells, {})
    given = [" ".join(unicodedata.normalize("NFC", c).lstrip("\ufeff").split()) for c in cells]
    given[0] = given[0].removeprefix("# ")  # As from NumPy's savetxt.
    taken = set(given)
    names = [each or unused(f"V{j + 1}" if j else ROW_NAMES, taken) for j, each in enumerate(given)]
    return Layout(unique_names(names, name, options, notes), start, cells, notes, wordings)


# The rows that survey exports put between the column names and the answers.


def question_rows(rows: Sequence[Row], shape: Shape) -> list[Row]:
    """Return the rows under the first that are questions or their identifiers, and not data."""
    for count, row in enumerate(rows[1:3], 1):
        if 2 * sum(cell.startswith(_IMPORT_ID) for cell in row.cells) > row.filled:
            return list(rows[1 : count + 1])
    if len(rows) < 4 or shape.tally(rows[0])[0] or not shape.fits(rows[0]):
        return []
    names, below = rows[0].cells, rows[1].cells
    added = set(export_columns(names)[1])
    own = [cell for name, cell in zip(names, below, strict=False) if name in added]
    # Every response has a time or a number among these.
    if added and not any(cell[:1].isdigit() for cell in own):
        return [rows[1]]
    lengths = [len(below[j].split()) for j in shape.numeric if j < len(below)]
    is_wordy = len(lengths) > 2 and median(lengths) >= _SENTENCE and shape.is_data(rows[2])
    return [rows[1]] if is_wordy and rows[0].filled >= rows[1].filled else []


def named_by_questions(names: list[str], questions: Row) -> tuple[list[str], dict[str, str]]:
    """Return the names, with a question's part above any column that has none, and the wordings."""
    texts = [" ".join(cell.split()) for cell in questions.cells] + [""] * len(names)
    texts = [
        "" if text.startswith(_IMPORT_ID) or text in _KINDS_OF_ANSWER else text for text in texts
    ]
    heads_parts = [
        bool(name and not after and text)
        for name, after, text in zip(names, [*names[1:], "x"], texts, strict=False)
    ]
    names = [
        text if text and (is_head or not name) else name
        for name, text, is_head in zip(names, texts, heads_parts, strict=False)
    ]
    return names, {x: text for x, text in zip(names, texts, strict=False) if text not in ("", x)}


# Rows of headings that name the columns only together, as years above measures do.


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
