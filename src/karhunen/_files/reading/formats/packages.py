"""Checks on the zip archive of a workbook, made before anything is unpacked whole."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO, BinaryIO

from karhunen._files.reading import limits
from karhunen._sources.memory import format_bytes
from karhunen.errors import FileError, LimitError

_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="(?:[A-Z]+\d+:)?([A-Z]{1,3})(\d{1,9})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]{0,200}(?<!/)><(?!/)')
_ENCRYPTED = "EncryptedPackage\0".encode("utf-16-le")
_UNCALCULATED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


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
    if declared and 1 < _column_number(declared[1]) * int(declared[2]) <= limits.MAX_SHEET_CELLS:
        return
    # The declared size counts cells that are only formatted, so look for those with values.
    height, width, last = 0, 0, b""
    for stretch in _stretches(archive, member):
        if cells := _FILLED_CELL.findall(stretch):
            last = max({last, *(letters for letters, _ in cells)}, key=_column_number)
            height, width = max(height, int(cells[-1][1])), _column_number(last)
        if height * width > limits.MAX_SHEET_CELLS:
            raise LimitError(
                f"{name} has a sheet with values as far as column {last.decode()} and row "
                f"{height:,}, and the limit is {limits.MAX_SHEET_CELLS:,} cells. Delete any stray "
                "cells, or save the table as CSV."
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
        if size > limits.MAX_WORKBOOK_BYTES:
            raise LimitError(
                f"{name} expands to {format_bytes(size)}, and the limit for a workbook is "
                f"{format_bytes(limits.MAX_WORKBOOK_BYTES)}. Save the table as CSV or Parquet."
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
