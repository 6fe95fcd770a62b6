"""Checks on row weights, shared by every source."""

from typing import Any

import numpy as np

from karhunen._sources.arrays import Array
from karhunen._sources.device import on_host
from karhunen.errors import DataError


def checked_weights(weights: Any, n_rows: int | None, start: int = 0) -> Array:
    """Return row weights as a float64 vector, one for each of `n_rows` if that is known."""
    try:
        vector = np.asarray(on_host(weights), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must hold numbers, one for each row: {error}.") from None
    if vector.ndim == 0 and n_rows is not None:
        vector = np.full(n_rows, vector)
    if vector.ndim != 1 or n_rows not in (None, len(vector)):
        rows = "each row" if n_rows is None else f"each of the {n_rows:,} rows"
        raise DataError(f"sample_weight has shape {vector.shape}. Give one weight for {rows}.")
    bad = np.flatnonzero(~(np.isfinite(vector) & (vector >= 0)))
    if len(bad):
        raise DataError(
            f"sample_weight is {vector[bad[0]]} at row {start + bad[0]}. A weight counts repeats "
            "of its row, so it must be finite and not negative; use 0 to leave a row out."
        )
    return vector


def check_some_weight(weights: Array | float | None) -> None:
    if weights is not None and not np.any(weights):
        raise DataError("Every sample_weight is zero. At least two rows need a positive weight.")
