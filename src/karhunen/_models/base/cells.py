"""The checks on cells that most estimators need: enough, real, and none of them blank."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from karhunen._linalg.basics.finite import CellError, check_finite
from karhunen._linalg.blanks.filler import blanks_of
from karhunen._sources.arrays import Array, DType, result_type
from karhunen._sources.integers import check_bits_kept
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block
from karhunen._tables.table import Table
from karhunen.errors import DataError


def check_rows(n_rows: float, fewest: int = 2) -> None:
    """The wording is what scikit-learn's checks look for."""
    if n_rows < fewest:
        raise DataError(
            f"The data has {n_rows:g} sample(s), and this method needs at least {fewest}. Add "
            "rows. With weights, each row counts as often as its weight, and zero as none."
        )


def reserve_copies(table: Table, copies: float = 3, what: str = "X") -> None:
    """Refuse a table of which so many working copies would not fit in memory."""
    n, p = table.source.count_rows(), table.source.n_columns
    purpose = f"Working on all of {what} at once ({n:,} x {p:,})"
    reserve(int(8 * copies * n * p), purpose, "Pass a sample of the rows.")


def real(table: Table, what: str = "") -> Table:
    """Refuse complex cells. `what` names the table, where there are several."""
    if table.source.dtype.kind == "c":
        place = f" in {what}" if what else ""
        raise DataError(f"Complex data not supported{place}. Split each column into its two parts.")
    return table


@contextmanager
def refusing_blanks(table: Table, what: str = "") -> Iterator[None]:
    """Name a cell that turns out not to be finite, for a model without a `missing` parameter."""
    try:
        with real(table, what).naming_cells():
            yield
    except CellError as error:
        where = type(error)(error.place or what, error.row, error.column).where
        problem = (
            "missing (NaN). Drop the row, or have the blanks estimated by kh.analyze or "
            "`karhunen impute`"
            if np.isnan(error.value)
            else f"infinite ({error.value}). Correct it, or drop the row"
        )
        raise DataError(f"{where}: the cell is {problem}.") from None


def checked_cells(
    table: Table, what: str = "", *, copies: float = 0, dtype: Any = None, has_blanks: bool = False
) -> Array:
    """Return all the cells, which may share the data's memory. Each must be a finite real.

    There must be room for so many working `copies`. With `has_blanks`, NaN is let through.
    """
    if copies:
        reserve_copies(real(table, what), copies, what or "X")
    with real(table, what).naming_cells() if has_blanks else refusing_blanks(table, what):
        check_bits_kept((block := table.whole()).values)
        values = np.asarray(block.dense(), dtype)
        (blanks_of if has_blanks else check_finite)(Block(values))
    return values


def output_type(table: Table, fitted: DType) -> DType:
    """Return the type of a result for these rows: single only if the model and they both are."""
    return np.promote_types(fitted, result_type(table.source.dtype))
