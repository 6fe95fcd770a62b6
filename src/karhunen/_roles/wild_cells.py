"""Cells that lie far beyond all the others of their column, as a slipped decimal point does."""

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array

_APART = 2
"""The gap to the other cells, in their ranges. That of a tenfold error is usually far more."""
_FEWEST_ROWS, _ENOUGH_ROWS = 5, 10
_MOST_IN_A_COLUMN = 12
_GLANCE = 5000
_WIDE, _MOST_IN_A_WIDE_TABLE = 100, 10
_GRADED = 10
"""With so many different values, a column is graded even if most of its cells are zero."""


def wild_cells(values: Array, rows: pd.Index, names: pd.Index) -> pd.DataFrame:
    """Return each wild cell's row, `column` and `value`, the wildest first.

    `low` and `high` give the range of the column's other cells. No distribution is assumed, so
    skew hides nothing.
    """
    cells = []
    if values.dtype.kind in "iuf" and len(values) >= _FEWEST_ROWS:
        with np.errstate(all="ignore"):
            for j in _candidates(values):
                column = values[:, j].astype(float)
                low, high = _tame_range(np.sort(column[np.isfinite(column)]))
                gaps = np.fmax(low - column, column - high) / (high - low)
                wild = np.flatnonzero(np.isfinite(column) & (gaps > 0))
                cells += [(gaps[i], i, names[j], column[i], low, high) for i in wild]
    # Among thousands of genes, some are always switched on in a single sample.
    if len(names) > _WIDE and len(cells) > _MOST_IN_A_WIDE_TABLE:
        cells = []
    cells.sort(key=lambda cell: -cell[0])
    index = rows[[cell[1] for cell in cells]]
    return pd.DataFrame([cell[2:] for cell in cells], index, ["column", "value", "low", "high"])


def _candidates(values: Array) -> Array:
    """Return the columns with only a few cells in the top or the bottom half of their range."""
    low, high = np.fmin.reduce(values).astype(float), np.fmax.reduce(values).astype(float)
    middle = low / 2 + high / 2
    # With a wild cell at each end the middle may lie among the others, but the quarters cannot.
    reach, most = (high - low) / 4, _most_wild(len(values))
    columns = np.flatnonzero(low < high)
    for rows in (values[:_GLANCE], values):  # The first rows clear most columns.
        cells, centre, far = rows[:, columns], middle[columns], reach[columns]
        is_outer = (cells > centre + far) | (cells < centre - far)
        counts = [np.count_nonzero(x, axis=0) for x in (cells > centre, cells < centre, is_outer)]
        columns = columns[np.min(counts, axis=0) <= most]
    return columns


def _most_wild(n: int) -> int:
    return int(np.clip(n // _ENOUGH_ROWS, 1, _MOST_IN_A_COLUMN))


def _tame_range(ordered: Array) -> tuple[float, float]:
    """Return the range of a sorted column without its wild cells; NaN if it has none."""
    n = len(ordered)
    apart = _APART * max(_ENOUGH_ROWS / max(n, 1), 1) ** 3  # The range of a few cells says less.
    for count in range(_most_wild(n) if n >= _FEWEST_ROWS else 0, 0, -1):
        for below in range(count + 1):
            rest, above = ordered[below : n - count + below], count - below
            gaps = [rest[0] - ordered[below - 1]] if below else []
            gaps += [ordered[-above] - rest[-1]] if above else []
            if min(gaps) >= apart * (rest[-1] - rest[0]) and _is_graded(rest):
                return rest[0], rest[-1]
    return np.nan, np.nan


def _is_graded(ordered: Array) -> bool:
    """Whether cells vary enough to judge. Where nearly all are alike, any other is far."""
    n = len(ordered)
    return bool(ordered[n // 4] < ordered[3 * n // 4] or len(np.unique(ordered)) >= _GRADED)
