"""The checks on cells that most estimators need: real, and none of them blank."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from karhunen._linalg.cells import CellError, check_finite
from karhunen._sources.arrays import Array, DType, result_type
from karhunen._sources.source import Block
from karhunen._tables.table import Table
from karhunen.errors import DataError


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


def finite_cells(table: Table, what: str = "") -> Array:
    """Return all the cells, which may share the data's memory. Each must be a finite real."""
    with refusing_blanks(table, what):
        check_finite(Block(values := table.dense()))
    return values


def output_type(table: Table, fitted: DType) -> DType:
    """Return the type of a result for these rows: single only if the model and they both are."""
    return np.promote_types(fitted, result_type(table.source.dtype))
