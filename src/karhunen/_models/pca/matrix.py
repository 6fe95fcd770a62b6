"""PCA of a matrix of correlations or covariances, by way of rows that have that matrix."""

from dataclasses import replace

import numpy as np

from karhunen._models.base.warn import warn
from karhunen._results.description import Description
from karhunen._roles.matrices import standardised
from karhunen._sources.arrays import Array
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, KarhunenWarning

_ROUNDING = 1e-12
_PRINTING = 0.02
"""Times √p: how far below zero the rounding to two decimals might take an eigenvalue."""
_OF_ROWS = ("row_", "diagnostics", "outliers", "skewed_cells", "relations")


def stand_ins(matrix: Table, n: int, ddof: float) -> tuple[Table, Array]:
    """Return rows of mean zero that have this matrix, and weights that make them count as n."""
    correlations, spread = standardised(matrix)
    values, vectors = np.linalg.eigh(correlations)
    problem = f"The correlations have an eigenvalue of {values[0]:.2g}, which no rows could give"
    if values[0] < -_PRINTING * len(values) ** 0.5:
        raise DataError(f"{problem}. Look for a slip in the matrix, such as a lost minus sign.")
    if values[0] < -_ROUNDING * values[-1]:
        warn(
            f"{problem}, as happens after rounding or pairwise deletion. It was taken as zero.",
            KarhunenWarning,
        )
    values[values < _ROUNDING * values[-1] / 100] = 0
    root = (vectors * np.sqrt(values)).T * spread
    rows = np.r_[root, -root] * np.sqrt(len(root) * max(n - ddof, 0) / n)
    return replace(as_table(rows), columns=matrix.columns), np.full(len(rows), n / len(rows))


def without_rows(found: Description) -> Description:
    tables = {name: x for name, x in found.tables.items() if not name.startswith(_OF_ROWS)}
    tables["column_summary"] = tables["column_summary"].drop(columns="mean")
    methods = f"Only their matrix of correlations or covariances was given. {found.methods}"
    return replace(found, tables=tables, statistics={}, methods=methods)
