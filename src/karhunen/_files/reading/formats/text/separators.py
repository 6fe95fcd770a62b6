"""Lines to rows of cells, and which character separates them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from karhunen._files.reading.parsing.spellings import is_missing, is_number

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""In order of preference: commas and spaces also occur inside cells."""
DECLARATION = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
"""A first line that tells Excel the separator."""
_OPEN_QUOTE = {
    sep: re.compile(rf'(?:(?: *+"(?:[^"]|"")*+"| *+(?!"))[^{sep}]*+{sep})*+ *+"(?:[^"]|"")*+\Z')
    for sep in " \t"
}
"""Whole cells, and then a quote that is never closed."""


def split_rows(text: str, sep: str) -> Iterator[list[str]]:
    """Yield a row for each record, blank ones too."""
    for row in records(io.StringIO(text, newline="\n"), sep):
        yield [cell.strip() for cell in row]


def records(lines: Iterable[str], sep: str) -> Iterator[list[str]]:
    """Read no further than the record yielded. A space stands for any run of white space."""
    if sep == " ":
        lines = (_spaced(line).strip(" \n") + "\n" for line in lines)
    if sep in " \t":
        lines = _with_stray_quotes_kept(lines, sep)
    return csv.reader(lines, delimiter=sep, skipinitialspace=True)


def _spaced(line: str) -> str:
    """Beside a run of numbers, a name that tabs set off is one cell whatever spaces it has."""
    if "\t" not in line or '"' in line:
        return line.replace("\t", " ")
    parts = [part.split() for part in line.split("\t")]
    is_run = [all(is_number(x) or is_missing(x) for x in part) for part in parts]
    if not any(run and len(part) > 1 for run, part in zip(is_run, parts, strict=True)):
        return line.replace("\t", " ")
    texts = zip(map(" ".join, parts), is_run, strict=True)
    return " ".join(text if run else f'"{text}"' for text, run in texts)


def _with_stray_quotes_kept(lines: Iterable[str], sep: str) -> Iterator[str]:
    """Programs that separate by tabs or spaces seldom quote, so a word may start with a quote.

    One is stray if it is still open at the end of a line that is otherwise a row like the last.
    """
    last = ""
    for line in lines:
        if '"' not in line:
            last = line
        elif _OPEN_QUOTE[sep].match(line) and _is_row_like(line, last, sep):
            cells = line.rstrip("\n").split(sep)
            line = (
                sep.join('"' + x.replace('"', '""') + '"' if '"' in x else x for x in cells) + "\n"
            )
        yield line


def _is_row_like(line: str, other: str, sep: str) -> bool:
    cells, others = (text.rstrip("\n").split(sep.strip(" ") or None) for text in (line, other))
    if not is_number(cells[-1].strip()):
        return False
    numbers = [x.strip() for x, y in zip(cells, others, strict=False) if is_number(y.strip())]
    is_alike = all(is_number(x) or is_missing(x) or '"' in x for x in numbers)
    return not numbers or (is_alike and len(cells) <= len(others))


def _merit(sample: str, sep: str) -> tuple[float, float]:
    """Return the share of rows that have the usual length, and the share of their cells that
    are numbers."""
    try:
        rows = [row for row in split_rows(sample, sep) if any(row)]
    except csv.Error:
        return 0, 0
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    if not lengths:
        return 0, 0
    usual = max(lengths, key=lambda length: lengths[length] * length)
    # A header may be one cell short, and a row may end in a separator.
    near = sum(lengths[usual + step] for step in (-1, 1)) if sep in "\t;|" else 0
    cells = [cell for row in [row for row in rows if len(row) == usual][-20:] for cell in row[:50]]
    numbers = sum(is_number(cell) or is_missing(cell) for cell in cells)
    return (lengths[usual] + near / 2) / len(rows), numbers / len(cells)


def _tabs_are_spacing(lines: list[str]) -> bool:
    """Whether tabs only line up columns: some rows have more of them, or spaces in their place."""
    try:
        by_tabs, by_spaces = (list(split_rows("".join(lines), sep)) for sep in "\t ")
    except csv.Error:
        return False
    lengths = [Counter(map(len, rows)) for rows in (by_tabs, by_spaces)]
    cells = (cell for row in by_tabs[-20:] for cell in row[:50] if " " in cell)
    has_runs = any(all(map(is_number, cell.split())) and not is_number(cell) for cell in cells)
    if has_runs:
        return lengths[1].most_common(1)[0][1] > 0.7 * len(by_spaces)
    return len(lengths[1]) == 1 < len(lengths[0]) and min(lengths[1]) == min(lengths[0]) > 1


def without_strays(text: str, mark: str) -> str:
    """Take a mark off the ends of the lines."""
    return "\n".join(line.rstrip(mark + " ") for line in text.split("\n")) if mark else text


def stray_mark(head: str, given: str | None) -> str:
    """Return a separator that only ends lines, as left by a spreadsheet that uses another."""
    lines = [line.rstrip(" ") for line in islice(filter(str.strip, head.split("\n")), 200)]
    for mark in (";,", ";", ",", "\t", "|"):
        ended = [line.rstrip(mark) for line in lines if line.endswith(tuple(mark))]
        is_noise = len(ended) == len(lines) or 2 * sum(x[-1:].isdigit() for x in ended) > len(ended)
        # Rows whose last cells are blank have as many separators as the header has between names.
        counts = Counter(line.count(mark) for line in lines)
        is_noise = is_noise and not (len(counts) == 1 and len(ended) < len(lines))
        if ended and is_noise and mark != given:
            rest = without_strays("\n".join(lines), mark)
            is_mixed = len(mark) > 1 and all(line[-2:] in (mark, mark[::-1]) for line in lines)
            sep = given or separator_of(rest)
            if (is_mixed or sep not in mark) and _merit(rest, sep)[0] > 0.7:
                return mark
    return ""


def separator_of(head: str, known: str | None = None) -> str:
    """Return the usual or `known` separator that gives the most even rows and the most numbers."""
    lines = (line for line in io.StringIO(head, newline="\n") if line.strip())
    sample = list(islice(lines, 1000))
    if not all(line.startswith("#") for line in sample[-3:]):
        sample = [line for line in sample if not line.startswith("#")]
    # In a long sample, the later lines are the table's rather than a preamble's.
    text = "".join(sample[-100:] if all(line.count('"') % 2 == 0 for line in sample) else sample)
    merits = {sep: _merit(text, sep) for sep in (*SEPARATORS, known) if sep and sep in text}
    if "\t" in merits and _tabs_are_spacing(sample):
        return " "
    if any(merits.get(sep, (0, 0))[0] > 0.7 for sep in "\t;|") or merits.get(" ", (0, 0))[0] < 0.5:
        merits.pop(" ", None)
    scores = {sep: even * (0.5 + numbers) for sep, (even, numbers) in merits.items() if even}
    return max(scores, key=scores.__getitem__, default=",")
