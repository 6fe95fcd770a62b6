"""Finding and naming a cell that is not finite."""

from typing import Any

import numpy as np
from scipy import sparse

from karhunen._messages import by_caller
from karhunen._sources.source import Block
from karhunen.errors import DataError

Label = int | str | None
"""A position, until the layer that knows the names puts one in its place."""


class CellError(DataError):
    """A NaN or an infinity."""

    def __init__(self, place: str, row: Label, column: Label, value: complex = np.nan) -> None:
        self.place, self.row, self.column, self.value = place, row, column, value
        parts = [f"{kind} {x}" for kind, x in (("row", row), ("column", column)) if x is not None]
        where = ", ".join(parts)
        self.where = f"{place}, {where}" if place else where[0].upper() + where[1:]
        super().__init__(f"{self.where}: {self._problem()}")

    def _problem(self) -> str:
        if np.isnan(self.value):
            remedy = by_caller(
                command="have `karhunen impute` estimate it", python='use missing="impute"'
            )
            return f"the cell is missing (NaN). Fill it in, drop the row, or {remedy}."
        return (
            f"the cell is infinite ({self.value}). Correct it, or make it NaN to have it estimated."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.place, self.row, self.column, self.value)


class EmptyError(CellError):
    """A row or a column of nothing but blanks."""

    def _problem(self) -> str:
        return "every cell is missing (NaN), so there is nothing to estimate from. Drop it."


def check_finite(block: Block, allow_missing: bool = False) -> None:
    """Raise for the block's first cell that is not finite."""
    values, device = block.values, block.device
    is_bad = device.xp.isinf if allow_missing else lambda part: ~device.xp.isfinite(part)
    if device.dtype_of(values).kind not in "fc":
        return
    if sparse.issparse(values):
        if len(bad := np.flatnonzero(is_bad(values.data))):
            row = block.start + int(np.searchsorted(values.indptr, bad[0], side="right")) - 1
            raise CellError(block.place, row, int(values.indices[bad[0]]), values.data[bad[0]])
        return
    n_rows, n_columns = values.shape
    step = max(1, 2**20 // n_columns)
    for start in range(0, n_rows, step):
        part = values[start : min(start + step, n_rows), :]
        if device.xp.any(mask := is_bad(part)):
            row, column = (int(index) for index in np.argwhere(device.get(mask))[0])
            value = device.get(part[row, :])[column]
            raise CellError(block.place, block.start + start + row, column, value)
