"""The rows of a robust fit, which needs all of them at once."""

import numpy as np

from karhunen._linalg.basics.finite import EmptyError, check_finite
from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.routes.plan import check_size
from karhunen._linalg.summaries.constancy import levelled
from karhunen._models.base.cells import checked_cells
from karhunen._sources.arrays import Array
from karhunen._sources.source import Block
from karhunen._tables.table import Table


def cells_to_fit(table: Table, settings: Settings, allows_blanks: bool, copies: int) -> Array:
    """Return the cells as float64, if the rows are enough and each column has a value."""
    values = checked_cells(table, copies=copies, dtype=float, has_blanks=True)
    if not allows_blanks:
        with table.naming_cells():  # The message offers these methods' parameter `missing`.
            check_finite(Block(values))
    check_size(len(values), values.shape[1], settings)
    values = levelled(values, table.source.dtype)
    if (empty := np.isnan(values).all(axis=0)).any():
        raise EmptyError("", None, table.column_name(int(np.argmax(empty))))
    return values
