"""What LDA and canonical correlation share: whitening the columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from karhunen._linalg.fitted.projection import project
from karhunen._linalg.summaries.scatter_root import factorise
from karhunen._linalg.summaries.survey import survey
from karhunen._models.base.checked_rows import output_type, refusing_blanks
from karhunen._sources.arrays import Array, Centre, DType, reciprocal
from karhunen._sources.source import Source
from karhunen._tables.table import Table

_NULL = 1e-10
_SQUARABLE = 1e-4
"""The least eigenvalue of a correlation matrix at which squaring still leaves 12 digits."""


def working_copies(table: Table) -> float:
    """Return the room for a table and the square matrices of its columns, in copies of it."""
    return 2 + 4 * min(1, table.source.n_columns / max(table.source.count_rows(), 1))


def linear_scores(table: Table, centre: Centre, spread: Array, matrix: Array, dtype: DType) -> Any:
    with refusing_blanks(table):
        return project(table.source, centre, spread, matrix, output_type(table, dtype))


def scatter_root(source: Source) -> Array:
    """Return a root of the rows' cross-products: from those where it is safe, and else by QR."""
    if source.count_rows() > source.n_columns:
        moments = survey(source, np.dtype(float), center=False, diagonal=False)
        gain = reciprocal(np.sqrt(moments.squares))
        values, vectors = np.linalg.eigh(moments.scatter * gain * gain[:, None])
        if values[0] > _SQUARABLE:
            return np.asarray((vectors * np.sqrt(values)).T * moments.norms)
    factor = factorise(source, center=False)
    return np.asarray(factor.root * factor.columns.unit)


@dataclass(frozen=True)
class Whitening:
    """The standardised root is `left @ diag(sizes) @ right`, without its null directions."""

    left: Array
    sizes: Array
    right: Array
    spread: Array
    """Each column's standard deviation."""
    ridge: float
    """What is added to the diagonal of the correlation matrix."""

    @classmethod
    def of(cls, root: Array, rounding: Array, ridge: float) -> "Whitening":
        """`rootᵀ root` is the covariance, and `rounding` the error in each column's values."""
        spread = np.hypot.reduce(root, axis=0)
        spread = np.where(spread > rounding, spread, 0)
        gain = reciprocal(spread)
        left, sizes, right = np.linalg.svd(root * gain, full_matrices=False)
        kept = sizes > _NULL + np.sqrt(right**2 @ (rounding * gain) ** 2)
        return cls(left[:, kept], sizes[kept], right[kept], spread, ridge)

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def gains(self) -> Array:
        return np.asarray(1 / np.sqrt(self.sizes**2 + self.ridge))

    def dependent_columns(self) -> Array:
        """Return which columns are constant, or take part in an exact relation."""
        outside = 1 - np.sum(self.right**2, axis=0)
        return np.asarray(outside > 1e-4 * max(outside.max(), 1e-4))

    def outside(self, standard: Array) -> Array:
        """Return the part of standardised rows that lies along the null directions."""
        return np.asarray(standard - standard @ self.right.T @ self.right)

    def whiten(self, standard: Array) -> Array:
        """Return standardised rows times the symmetric inverse root."""
        along = (standard @ self.right.T * self.gains) @ self.right
        return np.asarray(along + self.outside(standard) / self.ridge**0.5 if self.ridge else along)
