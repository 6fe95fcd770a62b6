"""A correlation matrix copied from a paper: a triangle, with stars, dashes and numbered names."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from karhunen._files.reading.formats.sheets import sheet_rows
from karhunen._files.reading.formats.text.delimited import text_rows
from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.spellings import (
    PLAIN_SIGNS,
    is_counter,
    is_missing,
    rough_value,
)
from karhunen._files.reading.wording import default_names
from karhunen._messages import Option, listing, quoted
from karhunen._roles.matrices import square_from_rows
from karhunen._sources.arrays import Array
from karhunen.errors import FileError

_SUMMARY = re.compile(r"m|mean|s\.?d\.?|std\.? ?dev\w*|n|α|alpha", re.IGNORECASE)
_TITLE = re.compile(r"table\b|correlations?\b|covariances?\b", re.IGNORECASE)
_NOTE = re.compile(r"(notes?|source)\b|\*|n ?=", re.IGNORECASE)
_NUMBERING = re.compile(r"^\(?\d+[.)] *")


def _value(cell: str) -> float:
    """Return a cell's number. One in brackets is a reliability, printed where the 1 belongs."""
    if re.fullmatch(r"[(\[]0?[.,]\d+[)\]]", cell):
        return 1
    return rough_value(cell.translate(PLAIN_SIGNS).rstrip("*†‡ "))


def _is_word(cell: str) -> bool:
    return not is_missing(cell) and np.isnan(_value(cell))


def read_printed_matrix(source: InputFile, options: ReadOptions, is_workbook: bool) -> pd.DataFrame:
    """Read a matrix or its triangle, from text or a sheet, as a square frame with names."""
    notes: list[str] = []
    read = sheet_rows(source, options, notes) if is_workbook else text_rows(source, options)
    numbered = [(i, _trim_end(x)) for i, x in enumerate(read, 1) if i not in options.drop_rows]
    header, rows = _split_header([(i, row) for i, row in numbered if row], options)
    if len(rows) < 2:
        raise FileError(f"{source.name} holds no matrix. Give a row of numbers for each variable.")
    is_labelled = any(_is_word(row[0]) for row in rows.values()) or header[:1] == [""]
    is_labelled |= len(rows) > 2 and _is_counting([row[0] for row in rows.values()])
    labels = [_NUMBERING.sub("", row[0]) or row[0] for row in rows.values()] if is_labelled else []
    body = [row[is_labelled:] for row in rows.values()]
    for number, row in zip(rows, body, strict=True):
        if word := next(filter(_is_word, row), None):
            raise FileError(
                f"{source.name}, row {number}: {quoted(word)} is not a number. Correct the cell, "
                f"or leave the row out with {Option('drop_rows', number)}."
            )
    if is_labelled and header and header[0] not in labels and header[0].strip("().") != "1":
        header = header[1:]  # The corner, above the labels.
    extra = [j for j, x in enumerate(header) if _SUMMARY.fullmatch(x) and x not in labels]
    if labels and extra:
        notes.append(f"Left out {listing(header[j] for j in extra)}, beside the matrix.")
        header = [x for j, x in enumerate(header) if j not in extra]
        body = [[x for j, x in enumerate(row) if j not in extra] for row in body]
    below = [i for i, x in enumerate(labels) if _SUMMARY.fullmatch(x) and i >= max(len(header), 2)]
    if header and below:
        notes.append(f"Left out {listing(labels[i] for i in below)}, below the matrix.")
        labels, body = labels[: below[0]], body[: below[0]]
    names = labels if len(labels) >= len(header) else header
    if len(labels) == len(header) and labels[:-1] == header[1:] != []:  # No diagonal, as R prints.
        names = [header[0], *labels]
    elif len(labels) == len(header) and labels[1:] == header[:-1] != []:
        names = [*labels, header[-1]]
        body = [*(["", *row] for row in body), []]
    values = _as_square([list(map(_value, row)) for row in body], len(names) or None)
    if len(names) != len(values):
        names = default_names(len(values))
    frame = pd.DataFrame(values, names, header if sorted(header) == sorted(names) else names)
    if np.nanmax(np.abs(values)) <= 1 and np.any(values.diagonal() < 1):
        notes.append(
            "The diagonal is not 1, so the numbers were taken for covariances. If it holds "
            "reliabilities, put them in brackets."
        )
    frame.attrs["notes"] = notes
    return frame


def _trim_end(row: Iterable[str]) -> list[str]:
    cells = list(row)
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_counting(row: list[str]) -> bool:
    digits = [cell.strip("().") for cell in row if cell.strip("().").isdecimal() and cell[0] != "."]
    return len(digits) > 1 and is_counter(digits)


def _with_one_label(row: list[str]) -> list[str]:
    """Return a row with its label in one cell: between spaces, "1. Trait anxiety" comes apart."""
    start = int(len(row) > 1 and bool(_NUMBERING.fullmatch(row[0])))
    end = next((j for j in range(start, len(row)) if not _is_word(row[j])), len(row))
    return [" ".join(row[:end]), *row[end:]] if end > start else row


def _split_header(
    rows: list[tuple[int, list[str]]], options: ReadOptions
) -> tuple[list[str], dict[int, list[str]]]:
    """Return any header, and the rows by number without a title above or a note below."""
    notes = (i for i, (_, row) in enumerate(rows) if i > 1 and _NOTE.match(" ".join(row)))
    rows = rows[: next(notes, len(rows))]
    if options.header is not None:
        header = dict(rows).get(options.header, [])
        rows = [x for x in rows if x[0] > options.header]
    else:
        header = []
        while rows and not _is_counting(header):
            row = rows[0][1]
            if not (_is_counting(row) or sum(map(_is_word, row)) > 1 or _TITLE.match(row[0])):
                break
            if not _is_counting(row) and not _TITLE.match(row[0]) and not _is_word(row[-1]):
                break
            header = [] if _TITLE.match(row[0]) else row
            rows = rows[1:]
    return header, {number: _with_one_label(row) for number, row in rows}


def _as_square(rows: list[list[float]], size: int | None) -> Array:
    """Return the rows as a square. Blank cells keep numbers in place, or else the rows' lengths."""
    lengths = [len(row) for row in rows]
    is_upper = lengths[0] > lengths[-1] and not np.isnan(rows[1][:1]).any()
    if is_upper or (lengths[0] == 1 < lengths[-1] and size != len(rows)):
        return square_from_rows(rows, size)
    width = max(*lengths, len(rows))
    values = np.full((width if size == width else len(rows), width), np.nan)
    for i, row in enumerate(rows):
        values[i, : len(row)] = row
    if values.shape[0] != values.shape[1] or (lengths[0] > 1 and max(lengths) < len(rows)):
        raise FileError(
            f"A matrix must be square, and this has {len(rows):,} rows of up to {max(lengths):,} "
            f"numbers. For rows of data, leave out {Option('matrix')}."
        )
    return values
