"""The quick way through regular text: Arrow splits it and, where it can, reads the numbers too."""

import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from karhunen._files.reading.parsing.body import Strings, cut_columns

_WIDEST = 4000
"""Arrow takes several kilobytes for each column, however few the rows."""


@dataclass(frozen=True)
class Expected:
    """How the plain numbers in a file's first rows were written."""

    is_whole: Mapping[int, bool]
    """By the position of each such column."""
    decimal: str
    missing: Collection[str]


def _is_plainly_quoted(text: str, sep: str) -> bool:
    """Whether Arrow reads the quotes rightly: none is left open, and none follows a space."""
    if text.count('"') % 2:
        return False
    spaced = f'(?m)(?:^|{re.escape(sep)}) +"'
    return sep == " " or ' "' not in text or not re.search(spaced, text)


def _parse(data: bytes, sep: str, width: int, expected: Expected | None) -> "pa.Table | None":
    """Split bytes with Arrow's CSV reader; None unless each line gives one full row."""
    names = [str(j) for j in range(width)]
    quoted = b'"' in data
    types = dict.fromkeys(names, pa.string())
    for j, is_whole in expected.is_whole.items() if expected else ():
        types[names[j]] = pa.int64() if is_whole else pa.float64()
    # A block that fits the processor's cache is quickest, if it has rows enough.
    block = 2**20 if width <= 200 else len(data) + 1
    reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=block)
    parsing = csv.ParseOptions(delimiter=sep, ignore_empty_lines=False, newlines_in_values=quoted)
    converting = csv.ConvertOptions(
        column_types=types,
        null_values=["", *(expected.missing if expected else ())],
        # Text keeps its NA; its empty cells are blanked when it is cleaned.
        strings_can_be_null=expected is None,
        decimal_point=expected.decimal if expected else ".",
        check_utf8=False,
    )
    try:
        table = csv.read_csv(pa.py_buffer(data), reading, parsing, converting)
    except pa.ArrowInvalid:
        return None
    if quoted and len(table) != data.count(b"\n") + (not data.endswith(b"\n")):
        return None
    return table if len(table) else None


def _split_wide(data: bytes, sep: str, width: int) -> list[Strings] | None:
    """Split very wide rows as one long column, with a cell on each line."""
    lines = data.removesuffix(b"\n").split(b"\n")
    if any(line.count(sep.encode()) != width - 1 for line in lines):
        return None
    table = _parse(b"\n".join([*lines, b""]).replace(sep.encode(), b"\n"), sep, 1, None)
    if table is None or len(table) != len(lines) * width:
        return None
    by_column = np.arange(len(table)).reshape(-1, width).T.ravel()
    return cut_columns(table.column(0).combine_chunks().take(by_column), width)


def _every_row_has_a_number(table: pa.Table, positions: Collection[int]) -> bool:
    if any(table.column(j).null_count == 0 for j in positions):
        return True
    present = functools.reduce(pc.or_, (pc.is_valid(table.column(j)) for j in positions))
    return bool(pc.all(present).as_py())


def split_regular(
    text: str, sep: str, width: int, expected: Expected | None = None
) -> list[Strings] | None:
    """Split text that has one full row a line into its columns; return None for any other.

    The `expected` columns are numbers if all is as expected, unless the rows are very wide.
    Otherwise every column is text.
    """
    has_quotes = '"' in text
    if not text or (has_quotes and not _is_plainly_quoted(text, sep)):
        return None
    try:
        data = text.encode()
    except UnicodeEncodeError:
        return None
    if sep == " " and any(gap in data for gap in (b"  ", b"\t", b" \n", b"\n ")):
        if has_quotes:
            return None
        data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
    if width > _WIDEST:
        return _split_wide(data, sep, width)
    if expected and expected.is_whole and not _may_be_hexadecimal(data, expected):
        table = _parse(data, sep, width, expected)
        if table is not None and _every_row_has_a_number(table, expected.is_whole):
            return list(table.columns)
    table = _parse(data, sep, width, None)
    return None if table is None else table.columns


def _may_be_hexadecimal(data: bytes, expected: Expected) -> bool:
    """Whether a column of whole numbers may hold 0x1F, which Arrow would read as one."""
    has_prefix = (x in data and b"0" + x in data for x in (b"x", b"X"))
    return any(expected.is_whole.values()) and any(has_prefix)
