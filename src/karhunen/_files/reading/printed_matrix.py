"""A correlation matrix copied from a paper: a triangle, with stars, dashes and numbered names."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from karhunen._files.reading.formats.text.delimited import text_rows
from karhunen._files.reading.formats.workbook import sheet_rows
from karhunen._files.reading.inference.spellings import LOOKALIKES, is_missing, rough_value
from karhunen._files.reading.inputs import Input
from karhunen._files.reading.options import ReadOptions
from karhunen._sources.arrays import Array
from karhunen._tables.matrices import squared
from karhunen._text import listed, quoted
from karhunen.errors import FileError

_SUMMARY = re.compile(r"m|mean|s\.?d\.?|std\.? ?dev\w*|n|α|alpha", re.IGNORECASE)
_NUMBERING = re.compile(r"^\(?\d+[.)] *")
_SIGNS = str.maketrans(LOOKALIKES)


def _value(cell: str) -> float:
    """A number in brackets is a reliability, printed where the 1 belongs."""
    if re.fullmatch(r"[(\[]0?[.,]\d+[)\]]", cell):
        return 1
    return rough_value(cell.translate(_SIGNS).rstrip("*†‡ "))


def _is_word(cell: str) -> bool:
    return not is_missing(cell) and np.isnan(_value(cell))


def printed_matrix(source: Input, options: ReadOptions, is_workbook: bool) -> pd.DataFrame:
    notes: list[str] = []
    read = sheet_rows(source, options, notes) if is_workbook else text_rows(source, options)
    numbered = [(i, _trimmed(x)) for i, x in enumerate(read, 1) if i not in options.drop_rows]
    header, rows = _parted([(i, row) for i, row in numbered if row], options)
    if len(rows) < 2:
        raise FileError(f"{source.name} holds no matrix. Give a row of numbers for each variable.")
    is_labelled = any(_is_word(row[0]) for row in rows.values()) or header[:1] == [""]
    labels = [_NUMBERING.sub("", row[0]) or row[0] for row in rows.values()] if is_labelled else []
    body = [row[is_labelled:] for row in rows.values()]
    for number, row in zip(rows, body, strict=True):
        if word := next(filter(_is_word, row), None):
            raise FileError(
                f"{source.name}, row {number}: {quoted(word)} is not a number. Correct the cell, "
                f"or leave the row out with --drop-rows {number}."
            )
    has_corner = is_labelled and header and (header[0] not in labels and header[0] != "1")
    header = header[bool(has_corner) :]
    if extra := [
        j for j, x in enumerate(header) if _SUMMARY.fullmatch(x) and x not in labels and labels
    ]:
        notes.append(f"Left out {listed(quoted(header[j]) for j in extra)}, beside the matrix.")
        header, *body = (
            [x for j, x in enumerate(row) if j not in extra] for row in (header, *body)
        )
    if below := [
        i
        for i, x in enumerate(labels)
        if _SUMMARY.fullmatch(x) and i >= max(len(header), 2) and header
    ]:
        notes.append(f"Left out {listed(quoted(labels[i]) for i in below)}, below the matrix.")
        labels, body = labels[: below[0]], body[: below[0]]
    names = labels if len(labels) >= len(header) else header
    if len(labels) == len(header) and labels[:-1] == header[1:] != []:  # No diagonal, as R prints.
        names = [header[0], *labels]
    values = _square([list(map(_value, row)) for row in body], len(names) or None)
    if len(names) != len(values):
        names = [f"V{j + 1}" for j in range(len(values))]
    frame = pd.DataFrame(values, names, header if sorted(header) == sorted(names) else names)
    frame.attrs["notes"] = notes
    return frame


def _trimmed(row: Iterable[str]) -> list[str]:
    cells = list(row)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _parted(
    rows: list[tuple[int, list[str]]], options: ReadOptions
) -> tuple[list[str], dict[int, list[str]]]:
    """Return any header, and the rows by number without a title above or a note below."""
    while (
        rows and all(map(_is_word, rows[-1][1])) and " " in rows[-1][1][0] and len(rows[-1][1]) == 1
    ):
        rows.pop()
    if options.header is not None:
        return dict(rows).get(options.header, []), {i: x for i, x in rows if i > options.header}
    for place, (_, row) in enumerate(rows[:5]):
        digits = [cell for cell in row if cell.isdecimal()]
        counts = len(digits) > 1 and digits in (
            [str(i + j) for j in range(len(digits))] for i in (0, 1)
        )
        if counts or sum(map(_is_word, row)) > 1:
            return row, dict(rows[place + 1 :])
    return [], dict(rows)


def _square(rows: list[list[float]], size: int | None) -> Array:
    """Blank cells keep numbers in their places. Between spaces, only the rows' lengths can."""
    lengths = [len(row) for row in rows]
    is_upper = lengths[0] > lengths[-1] and not np.isnan(rows[1][:1]).any()
    if is_upper or (lengths[0] == 1 < lengths[-1] and size != len(rows)):
        return squared(rows, size)
    width = max(*lengths, len(rows))
    values = np.full((width if size == width else len(rows), width), np.nan)
    for i, row in enumerate(rows):
        values[i, : len(row)] = row
    if values.shape[0] != values.shape[1] or (lengths[0] > 1 and max(lengths) < len(rows)):
        raise FileError(
            f"A matrix must be square, and this has {len(rows):,} rows of up to {max(lengths):,} "
            "numbers. For rows of data, leave out --matrix."
        )
    return values
