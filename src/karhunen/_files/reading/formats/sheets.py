"""A sheet of an xlsx, xls or ods workbook as a table, after checks on the workbook's archive."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import IO, Any, BinaryIO

import numpy as np
import pandas as pd
import python_calamine as calamine
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from karhunen._files.reading import input_file
from karhunen._files.reading.input_file import InputFile
from karhunen._files.reading.options import ReadOptions
from karhunen._files.reading.parsing.assembly import build_frame
from karhunen._files.reading.parsing.body import cells_from_rows, keep_data_rows
from karhunen._files.reading.parsing.layout import find_layout
from karhunen._files.reading.parsing.numbers import TextTable
from karhunen._files.reading.parsing.spellings import is_number
from karhunen._files.reading.parsing.written import Sheet, Written
from karhunen._messages import Option, listing, quoted
from karhunen._sources.memory import format_bytes, reserve
from karhunen.errors import FileError, LimitError, ParameterError

_BYTES_PER_CELL = 150
_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="(?:[A-Z]+\d+:)?([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]{0,200}(?<!/)><(?!/)')
_ENCRYPTED = "EncryptedPackage\0".encode("utf-16-le")
_UNCALCULATED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def _as_text(value: Any) -> str:
    """Return a cell's value as it would be written in CSV."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool):
        return str(value).upper()
    return value.isoformat(" ") if isinstance(value, datetime) else str(value).strip()


def _holds_numbers(sheet: CalamineSheet) -> bool:
    """Whether a sheet looks like data rather than a cover page or a list of variables."""
    rows = sheet.to_python(nrows=200)
    return sum(sum(is_number(_as_text(cell)) for cell in row[:200]) > 1 for row in rows) > 1


def _open_sheet(book: CalamineWorkbook, name: str) -> CalamineSheet:
    """Return a sheet with its merged cells, if the format tells of those. ODS does not."""
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _merged_ranges(sheet: CalamineSheet) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    try:
        return sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        return []


def _named_sheet(book: CalamineWorkbook, source: InputFile, wanted: str) -> CalamineSheet:
    """Return the sheet of this name, in any case, or at this position from 1."""
    names = book.sheet_names
    for each in (wanted, *names):
        if each in names and each.strip().casefold() == wanted.strip().casefold():
            return _open_sheet(book, each)
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return _open_sheet(book, names[int(wanted) - 1])
    option = Option("sheet", choices=tuple(names))
    raise ParameterError(
        f"{source.name} has no sheet {quoted(wanted)}. Give {option} one of "
        f"{listing(names, 20)}, or a position from 1."
    )


def _likely_sheet(book: CalamineWorkbook, notes: list[str]) -> CalamineSheet | None:
    """Return the first visible sheet that holds numbers, or else the largest."""
    sheets = [x for x in book.sheets_metadata if x.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets if each.visible == calamine.SheetVisibleEnum.Visible]
    best = None
    for sheet in (_open_sheet(book, name) for name in names):
        if sheet.height and _holds_numbers(sheet):
            best = sheet
            break
        if sheet.height * sheet.width > (best.height * best.width if best else 0):
            best = sheet
    if best and (others := [name for name in names if name != best.name]):
        option = Option("sheet", choices=tuple(others))
        notes.append(f"Read the sheet {quoted(best.name)}, and not {listing(others)} ({option}).")
    return best


def _sheet_values(sheet: CalamineSheet | None, source: InputFile, notes: list[str]) -> Sheet:
    """Return a sheet's values from row 1, with text that is merged downwards in each row."""
    if sheet is None or sheet.start is None:
        return Sheet(source, "", 0, [])
    size = sheet.height * sheet.width * _BYTES_PER_CELL
    reserve(size, f"Reading {source.name}", "Save it as CSV.")
    rows = sheet.to_python()
    top, left = sheet.start
    merged = False
    for (first, column), (last, last_column) in _merged_ranges(sheet):
        i, j = first - top, column - left
        inside = 0 <= i < len(rows) and 0 <= j < sheet.width
        if inside and column == last_column and isinstance(rows[i][j], str) and rows[i][j]:
            for row in rows[i + 1 : last - top + 1]:
                row[j] = rows[i][j]
                merged = True
    if merged:
        notes.append("Text in cells that are merged downwards applies to each of their rows.")
    return Sheet(source, sheet.name, left, [[]] * top + rows)


def read_workbook(
    source: InputFile, options: ReadOptions, notes: list[str], written: Written
) -> pd.DataFrame:
    """Read the table on one sheet of a workbook into a frame, which is empty if the sheet is."""
    sheet = _load_sheet(source, options, notes)
    rows = [[_as_text(cell) for cell in row] for row in sheet.values]
    layout = find_layout(rows, source.name, options)
    if layout is None:
        return pd.DataFrame()
    notes += layout.notes
    start = layout.start - 1
    cells = cells_from_rows(rows[start:], range(layout.start, len(rows) + 1), len(rows[-1]))
    del rows  # Arrow holds the text now.
    stored = {
        j: np.array([x if type(x) in (float, int) else np.nan for x in column], dtype=float)
        for j, column in enumerate(zip(*sheet.values[start:], strict=True))
    }
    cells = keep_data_rows(replace(cells, stored=stored), layout, options, True, notes)
    frame = build_frame(TextTable(source.name, layout, cells, options), notes, written)
    if written:
        written[-1] = replace(written[-1], sheet=sheet)
    return frame


def sheet_rows(source: InputFile, options: ReadOptions, notes: list[str]) -> list[list[str]]:
    """Return the rows of a workbook's sheet as text, without looking for a header."""
    return [[_as_text(cell) for cell in row] for row in _load_sheet(source, options, notes).values]


def _load_sheet(source: InputFile, options: ReadOptions, notes: list[str]) -> Sheet:
    """Return the values of the sheet that was asked for, or else of the likeliest one."""
    try:
        with source.open() as stream:
            _check_package(stream, source.name, notes)
            stream.seek(0)
            with CalamineWorkbook.from_filelike(stream) as book:
                if options.sheet is None:
                    return _sheet_values(_likely_sheet(book, notes), source, notes)
                return _sheet_values(_named_sheet(book, source, options.sheet), source, notes)
    except calamine.PasswordError:
        raise _locked_error(source.name) from None
    except (CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        raise source.damaged(f"is truncated, damaged or not a workbook ({error})") from None
    except BaseException as error:
        # Some damage makes the Rust library panic, which is raised outside `Exception`.
        if type(error).__name__ != "PanicException":
            raise
        raise source.damaged("is damaged") from None


# Checks on the zip archive of a workbook, made before anything is unpacked whole.


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _read_overlapping(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield a stream's bytes in stretches that overlap, so that no tag is missed."""
    overlap = b""
    while data := stream.read(2**22):
        yield overlap + data
        overlap = data[-1024:]


def _read_member(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """Yield the bytes of one file in the archive, in stretches that overlap."""
    with archive.open(member) as stream:
        yield from _read_overlapping(stream)


def _check_sheet(archive: zipfile.ZipFile, member: str, name: str) -> None:
    """Refuse a sheet with a far-off cell: the reader would allocate the rectangle up to it."""
    with archive.open(member) as stream:
        declared = _DIMENSION.search(stream.read(4096))
    n_declared = _column_number(declared[1]) * int(declared[2]) if declared else 0
    if 1 < n_declared <= input_file.MAX_SHEET_CELLS:
        return
    # The declared size counts cells that are only formatted, so look for those with values.
    height, width, last = 0, 0, b""
    for stretch in _read_member(archive, member):
        if cells := _FILLED_CELL.findall(stretch):
            last = max({last, *(letters for letters, _ in cells)}, key=_column_number)
            height, width = max(height, int(cells[-1][1])), _column_number(last)
        if height * width > input_file.MAX_SHEET_CELLS:
            raise LimitError(
                f"{name} has a sheet with values as far as column {last.decode()} and row "
                f"{height:,}, and the limit is {input_file.MAX_SHEET_CELLS:,} cells. Delete any "
                "stray cells, or save the table as CSV."
            )


def _locked_error(name: str) -> FileError:
    return FileError(f"{name} has a password. Save a copy without one.")


def _check_package(stream: BinaryIO, name: str, notes: list[str]) -> None:
    """Refuse a workbook that is locked, too large or none at all; note uncalculated formulas."""
    if stream.read(2) != b"PK":
        # With a password, an xlsx is a stream of this name in the older container (MS-OFFCRYPTO).
        stream.seek(0)
        if any(_ENCRYPTED in stretch for stretch in _read_overlapping(stream)):
            raise _locked_error(name)
        return
    with zipfile.ZipFile(stream) as archive:
        members = archive.namelist()
        if "encrypted-package" in members:  # An ods, from LibreOffice 24.8 on.
            raise _locked_error(name)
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
        if _has_uncalculated_formulas(archive):
            notes.append(
                "Some formulas in the workbook have no saved result, and count as missing. Open it "
                "in a spreadsheet and save it to calculate them."
            )


def _has_uncalculated_formulas(archive: zipfile.ZipFile) -> bool:
    """Whether formulas lack results, as in a workbook that a script wrote and nobody opened."""
    sheets = [each for each in archive.namelist() if each.startswith("xl/worksheets/")]
    # A formula whose result is empty text is marked t="str".
    return any(
        b't="str"' not in stretch[stretch.rfind(b"<c ", 0, match.start()) : match.start()]
        for member in sheets
        for stretch in _read_member(archive, member)
        for match in _UNCALCULATED.finditer(stretch)
    )
