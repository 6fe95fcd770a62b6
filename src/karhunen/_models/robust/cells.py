"""The cells of a table, for methods that need all of them at once."""

import numpy as np

from karhunen._linalg.basics.cells import EmptyError, check_finite
from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.blanks.filler import blanks_of
from karhunen._linalg.routes.routing import check_size
from karhunen._linalg.summaries.constancy import levelled
from karhunen._models.base.cells import real, reserve_copies
from karhunen._sources.arrays import Array
from karhunen._sources.integers import check_bits_kept
from karhunen._sources.source import Block
from karhunen._tables.table import Table


def real_cells(table: Table, allows_blanks: bool, copies: int) -> Array:
    """Return the cells as float64, if there is room for so many working copies."""
    reserve_copies(real(table), copies)
    check_bits_kept((block := table.whole()).values)
    values = np.asarray(block.dense(), float)
    with table.naming_cells():
        (blanks_of if allows_blanks else check_finite)(Block(values))
    return values


def training_cells(table: Table, settings: Settings, allows_blanks: bool, copies: int) -> Array:
    """The same, for a fit: there must be enough rows, and something in each column."""
    values = real_cells(table, allows_blanks, copies)
    check_size(len(values), values.shape[1], settings)
    values = levelled(values, table.source.dtype)
    if (empty := np.isnan(values).all(axis=0)).any():
        raise EmptyError("", None, table.column_name(int(np.argmax(empty))))
    return values
