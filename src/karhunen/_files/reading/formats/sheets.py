"""A sheet of an xlsx, xls or ods workbook to cells."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import IO, Any, BinaryIO

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from karhunen._files.reading import input_file
from karhunen._files.reading.input_file import Input
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.assembly import from_cells
from karhunen._files.reading.parsing.body import cells_from_rows, data_rows
from karhunen._files.reading.parsing.layout import find_layout
from karhunen._files.reading.parsing.notation import Table
from karhunen._files.reading.parsing.spellings import is_number
from karhunen._files.reading.parsing.written import Sheet, Written
from karhunen._messages import Option, listed, quoted
from karhunen._sources.memory import format_bytes, reserve
from karhunen.errors import FileError, LimitError, ParameterError

_BYTES_PER_CELL = 150
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="(?:[A-Z]+\d+:)?([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]{0,200}(?<!/)><(?!/)')
_ENCRYPTED = "EncryptedPackage\0".encode("utf-16-le")
_UNCALCULATED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool):
        return str(value).upper()
    return value.isoformat(" ") if isinstance(value, datetime) else str(value).strip()


def _holds_numbers(sheet: CalamineSheet) -> bool:
    """Whether it looks like data rather than a cover page or a list of variables."""
    rows = sheet.to_python(nrows=200)
    return sum(sum(is_number(_as_text(cell)) for cell in row[:200]) > 1 for row in rows) > 1


def _named_sheet(book: CalamineWorkbook, name: str, wanted: str) -> CalamineSheet:
    names = book.sheet_names
    for each in (wanted, *names):
        if each in names and each.strip().casefold() == wanted.strip().casefold():
            return book.get_sheet_by_name(each)
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return book.get_sheet_by_index(int(wanted) - 1)
    raise ParameterError(
        f"{name} has no sheet {quoted(wanted)}. Give {Option('sheet')} one of "
        f"{listed(map(quoted, names), 20)}, or a position from 1."
    )


def _likely_sheet(book: CalamineWorkbook, notes: list[str]) -> CalamineSheet | None:
    """Return the first visible sheet that holds numbers, or else the largest."""
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    best = None
    for sheet in map(book.get_sheet_by_name, names):
        if sheet.height and _holds_numbers(sheet):
            best = sheet
            break
        if sheet.height * sheet.width > (best.height * best.width if best else 0):
            best = sheet
    if best and (others := [name for name in names if name != best.name]):
        notes.append(
            f"Read the sheet {quoted(best.name)}, and not {listed(map(quoted, others))} "
            f"({Option('sheet')})."
        )
    return best


def _values(sheet: CalamineSheet | None, source: Input, notes: list[str]) -> Sheet:
    """Return the rows from the sheet's first, so that they keep their numbers."""
    if sheet is None or sheet.start is None:
        return Sheet(source, "", 0, [])
    reserve(
        sheet.height * sheet.width * _BYTES_PER_CELL, f"Reading {source.name}", "Save it as CSV."
    )
    rows = sheet.to_python()
    (top, left), merged = sheet.start, False
    for (first, column), (last, last_column) in sheet.merged_cell_ranges or []:
        i, j = first - top, column - left
        inside = 0 <= i < len(rows) and 0 <= j < sheet.width
        if inside and column == last_column and isinstance(rows[i][j], str) and rows[i][j]:
            for row in rows[i + 1 : last - top + 1]:
                row[j], merged = rows[i][j], True
    if merged:
        notes.append("Text in cells that are merged downwards applies to each of their rows.")
    return Sheet(source, sheet.name, left, [[]] * top + rows)


def _load(stream: BinaryIO, source: Input, options: ReadOptions, notes: list[str]) -> Sheet:
    check_package(stream, source.name)
    if has_uncalculated_formulas(stream):
        notes.append(
            "Some formulas in the workbook have no saved result, and count as missing. Open it in "
            "a spreadsheet and save it to calculate them."
        )
    stream.seek(0)
    with CalamineWorkbook.from_filelike(stream) as book:
        if options.sheet is not None:
            return _values(_named_sheet(book, source.name, options.sheet), source, notes)
        return _values(_likely_sheet(book, notes), source, notes)


def read_workbook(
    source: Input, options: ReadOptions, notes: list[str], written: Written
) -> pd.DataFrame:
    sheet = _sheet(source, options, notes)
    frame = from_cells(table := _table(sheet, options, notes), notes, written)
    if written and table is not None:
        written[-1] = replace(written[-1], sheet=sheet)
    return frame


def sheet_rows(source: Input, options: ReadOptions, notes: list[str]) -> list[list[str]]:
    return [[_as_text(cell) for cell in row] for row in _sheet(source, options, notes).values]


def _sheet(source: Input, options: ReadOptions, notes: list[str]) -> Sheet:
    try:
        with source.open() as stream:
            return _load(stream, source, options, notes)
    except PasswordError:
        raise locked(source.name) from None
    except (CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        raise source.damaged(f"is truncated, damaged or not a workbook ({error})") from None
    except BaseException as error:
        # Some damage makes the Rust library panic, which is raised outside `Exception`.
        if type(error).__name__ != "PanicException":
            raise
        raise source.damaged("is damaged") from None


def _table(sheet: Sheet, options: ReadOptions, notes: list[str]) -> Table | None:
    """Return the table on the chosen sheet, or None if that is blank."""
    values, source = sheet.values, sheet.workbook
    rows = [[_as_text(cell) for cell in row] for row in values]
    layout = find_layout(rows, source.name, options)
    if layout is None:
        return None
    notes += layout.notes
    width, start = len(rows[-1]), layout.start - 1
    cells = cells_from_rows(rows[start:], range(layout.start, len(rows) + 1), width)
    stored = {
        j: np.array([x if type(x) in (float, int) else np.nan for x in column], dtype=float)
        for j, column in enumerate(zip(*values[start:], strict=True))
    }
    cells = data_rows(replace(cells, stored=stored), layout, options, True, notes)
    return Table(source.name, layout, cells, options)


# Checks on the zip archive of a workbook, made before anything is unpacked whole.


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _overlapping(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield the bytes in stretches that overlap, so that no tag is missed."""
    overlap = b""
    while data := stream.read(2**22):
        yield overlap + data
        overlap = data[-1024:]


def _stretches(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    with archive.open(member) as stream:
        yield from _overlapping(stream)


def _check_sheet(archive: zipfile.ZipFile, member: str, name: str) -> None:
    """Refuse a far-off cell: the reader would allocate the whole rectangle up to it."""
    with archive.open(member) as stream:
        declared = _DIMENSION.search(stream.read(4096))
    if (
        declared
        and 1 < _column_number(declared[1]) * int(declared[2]) <= input_file.MAX_SHEET_CELLS
    ):
        return
    # The declared size counts cells that are only formatted, so look for those with values.
    height, width, last = 0, 0, b""
    for stretch in _stretches(archive, member):
        if cells := _FILLED_CELL.findall(stretch):
            last = max({last, *(letters for letters, _ in cells)}, key=_column_number)
            height, width = max(height, int(cells[-1][1])), _column_number(last)
        if height * width > input_file.MAX_SHEET_CELLS:
            raise LimitError(
                f"{name} has a sheet with values as far as column {last.decode()} and row "
                f"{height:,}, and the limit is {input_file.MAX_SHEET_CELLS:,} cells. Delete any "
                "stray cells, or save the table as CSV."
            )


def locked(name: str) -> FileError:
    return FileError(f"{name} has a password. Save a copy without one.")


def check_package(stream: BinaryIO, name: str) -> None:
    if stream.read(2) != b"PK":
        # With a password, an xlsx is a stream of this name in the older container (MS-OFFCRYPTO).
        stream.seek(0)
        if any(_ENCRYPTED in stretch for stretch in _overlapping(stream)):
            raise locked(name)
        return
    with zipfile.ZipFile(stream) as archive:
        members = archive.namelist()
        if "encrypted-package" in members:  # An ods, from LibreOffice 24.8 on.
            raise locked(name)
        if not any(each.startswith("xl/") or each == "content.xml" for each in members):
            raise FileError(
                f"{name} is a zip archive, and not a workbook. Unpack it, or save the table as "
                "CSV, xlsx, Parquet or .npy."
            )
        size = sum(each.file_size for each in archive.infolist())
        if size > input_file.MAX_WORKBOOK_BYTES:
            raise LimitError(
                f"{name} expands to {format_bytes(size)}, and the limit for a workbook is "
                f"{format_bytes(input_file.MAX_WORKBOOK_BYTES)}. Save the table as CSV or Parquet."
            )
        for member in members:
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", member):
                _check_sheet(archive, member, name)


def has_uncalculated_formulas(stream: BinaryIO) -> bool:
    """Whether formulas lack results, as in a workbook that a script wrote and nobody opened."""
    stream.seek(0)
    if stream.read(2) != b"PK":
        return False
    with zipfile.ZipFile(stream) as archive:
        sheets = [each for each in archive.namelist() if each.startswith("xl/worksheets/")]
        # A formula whose result is empty text is marked t="str".
        return any(
            b't="str"' not in stretch[stretch.rfind(b"<c ", 0, match.start()) : match.start()]
            for member in sheets
            for stretch in _stretches(archive, member)
            for match in _UNCALCULATED.finditer(stretch)
        )
