"""The usual codes for a missing cell, such as -999, and how any code is blanked."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import Option, by_caller
from karhunen._sources.arrays import Array
from karhunen._tables.conventions import Conventions

NINES: list[float] = [777, 888, 997, 998, 999, 7777, 8888, 9997, 9998, 9999, 99999, 999999]
NINES += [9999999, 999.9, 999.99, 9999.9, 32767, 65535]
SHORT_CODES = [77, 88, 97, 98, 99, 99.9, 99.99]
_SMALL_NEGATIVE_CODES = [-1, -2, -7, -8, -9, -9.99]
ROUND_NEGATIVE_CODES = [-66, -100, -200, -1000]
NEGATIVE_CODES = [*np.negative([*NINES, *SHORT_CODES]), -999.25, -32768]
FILLS = [1e20, 1e30, 1e35, 1e36, 1e37, 1e38, 9.96921e36, 3.4028235e38, 3.402823e38, 3.40282e38]
FILLS += [-fill for fill in FILLS]
"""What programs for grids write in an empty cell."""
_BELOW_ZERO = [*NEGATIVE_CODES, *_SMALL_NEGATIVE_CODES, *ROUND_NEGATIVE_CODES]
USUAL_CODES = np.array([*NINES, *SHORT_CODES, 9, 9.99, *_BELOW_ZERO, *FILLS])

Codes = Mapping[Hashable, tuple[str, ...]]
"""For each column, its codes as they are written."""


def is_usual_code(values: Array) -> Array:
    """Return which values are among those that people use for missing."""
    is_near = np.abs(values[..., None] - USUAL_CODES) <= 1e-7 * np.abs(USUAL_CODES)
    return np.asarray(is_near.any(axis=-1))


def spelt(code: Any) -> str:
    """Return a code as text, in the fewest digits that give it back in its own type."""
    return str(code).removesuffix(".0")


def _in_type(codes: Any, values: Array) -> Array:
    """Return codes in the precision of the values: 99.9 in single precision is not 99.9."""
    with np.errstate(over="ignore"):
        return np.asarray(codes, values.dtype if values.dtype.kind == "f" else float)


def _numbers_among(spellings: Iterable[str]) -> list[float]:
    numbers = []
    for spelling in spellings:
        with suppress(ValueError):
            numbers.append(float(spelling.replace(",", ".")))
    return numbers


def _coded_cells(values: Array, names: pd.Index, conventions: Conventions) -> Array:
    """Return which cells of a matrix hold a code for missing."""
    is_coded = np.isin(values, _in_type(_numbers_among(conventions.na), values))
    if isinstance(names, pd.RangeIndex) and "V" in str(next(iter(conventions.column_na), "")):
        names = "V" + (names + 1).astype(str)  # As a file's nameless columns are called.
    places = names.get_indexer(list(conventions.column_na))
    for j, spellings in zip(places, conventions.column_na.values(), strict=True):
        if j >= 0:
            is_coded[:, j] |= np.isin(values[:, j], _in_type(_numbers_among(spellings), values))
    return is_coded


def blank_matrix_codes(names: pd.Index, conventions: Conventions, values: Array) -> Array:
    """Return a matrix with NaN in place of its codes for missing."""
    is_coded = _coded_cells(values, names, conventions)
    return np.where(is_coded, np.nan, values) if is_coded.any() else values


def suspect_cells(values: Any, conventions: Conventions) -> Array:
    """Return a row for each possible code in a CSR matrix, with NaN in the columns that lack it."""
    by_column = (code for codes in conventions.column_na.values() for code in codes)
    suspects = _in_type([*USUAL_CODES, *_numbers_among([*conventions.na, *by_column])], values)
    places = np.flatnonzero(np.isin(values.data, suspects))
    levels, rows = np.unique(values.data[places], return_inverse=True)
    cells = np.full((len(levels), values.shape[1]), np.nan, np.result_type(levels, np.float32))
    cells[rows, values.indices[places]] = levels[rows]
    return cells


def without_codes(frame: pd.DataFrame, conventions: Conventions) -> pd.DataFrame:
    """Return a frame of numbers or text with blanks in place of its codes for missing."""
    result = frame
    for j, name in enumerate(frame.columns):
        if not (spellings := conventions.codes_of(name)):
            continue
        column, numbers = frame.iloc[:, j], _numbers_among(spellings)
        if column.dtype.kind in "iuf":
            is_coded = column.isin(np.array(numbers, "f4" if column.dtype == "float32" else "f8"))
        else:
            is_coded = column.isin([*spellings, *numbers]) & (column.dtype.kind == "O")
        if is_coded.any():
            result = frame.copy(deep=False) if result is frame else result
            result.isetitem(j, column.mask(is_coded))
    return result


def unused_codes(conventions: Conventions, frame: pd.DataFrame) -> Conventions:
    """Return the conventions without codes that these rows hold as readings.

    A reader blanks every code, so any that is here has come from a change of units since.
    """
    if not conventions.has_codes or (cleaned := without_codes(frame, conventions)) is frame:
        return conventions
    is_intact = cleaned.count().to_numpy() == frame.count().to_numpy()
    codes = {x: conventions.codes_of(x) for x in frame.columns[is_intact]}
    return replace(conventions, na=(), column_na={}).with_codes(codes)


def how_to_blank(code: str | None = None) -> str:
    """Return how a value is made missing. In Python the table may have come from no file."""
    option = Option("na", code)
    return by_caller(command=f"pass {option}", python=f"make it NaN, or give read_table {option}")
