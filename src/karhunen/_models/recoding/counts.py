"""A table of counts: its checks, its margins and its row profiles."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.finite import CellError
from karhunen._messages import listing, plural, warn
from karhunen._models.base.checked_rows import check_real
from karhunen._sources.arrays import Array, Matrix
from karhunen._sources.mapped import map_blocks
from karhunen._sources.memory import reserve
from karhunen._sources.source import Block, check_some_weight, checked_weights
from karhunen._sources.sparse import with_entries
from karhunen._tables.table import Table
from karhunen.errors import DataError, KarhunenWarning


class CountError(CellError):
    """A cell that cannot be a count."""

    def _problem(self) -> str:
        if np.isnan(self.value):
            return "the count is missing (NaN). Write 0 if nothing was counted, or drop the row."
        if np.isinf(self.value):
            return f"the count is infinite ({self.value}). Correct the cell."
        return (
            f"the count is {self.value:g}. Negative values in data cannot be counts. Correct the "
            "cell, or use PCA if the table holds measurements."
        )


@dataclass(frozen=True)
class Margins:
    """The totals of a table. A row's weight counts as repeats of it."""

    rows: Array
    columns: Array

    @property
    def total(self) -> float:
        return float(self.columns.sum())

    @property
    def row_masses(self) -> Array:
        return self.rows / self.total

    @property
    def column_masses(self) -> Array:
        return self.columns / self.total

    @property
    def rank(self) -> int:
        """How many axes a correspondence analysis of the table has."""
        return int(min(np.count_nonzero(self.rows), np.count_nonzero(self.columns))) - 1


def _counts(block: Block) -> Matrix:
    """Return a block's cells on the host, or name the first that is not a count."""
    is_sparse = sparse.issparse(block.values)
    values: Matrix = sparse.csr_array(block.values) if is_sparse else block.dense()
    cells: Array = values.data if is_sparse else values
    if cells.min(initial=0) >= 0 and cells.max(initial=0) < np.inf:
        return values
    first = int(np.argmin((cells >= 0) & (cells < np.inf)))
    row, column = divmod(first, values.shape[1])
    if is_sparse:
        row = int(np.searchsorted(values.indptr, first, "right")) - 1
        column = int(values.indices[first])
    raise CountError(block.place, block.start + row, column, float(cells.flat[first]))


def _sums(values: Matrix, multiples: Array) -> Array:
    """Return `values @ multiples` in double precision, without a converted copy of an array."""
    if sparse.issparse(values):
        return np.asarray(values @ multiples)
    return np.asarray(np.einsum("ij,j->i", values, multiples))


def _block_margins(block: Block) -> tuple[list[Array], Array]:
    values = _counts(block)
    weights = np.ones(values.shape[0]) if block.weights is None else block.weights
    return [_sums(values, np.ones(values.shape[1])) * weights], _sums(values.T, weights)


def margins_of(table: Table, weights: Any = None, warns: bool = True) -> Margins:
    """Check the cells and total them, in one pass. Empty rows and columns get a warning."""
    check_real(table)
    with table.naming_cells():
        source = table.weighted(weights).source
        parts, columns = source.reduce(_block_margins, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    margins = Margins(np.concatenate(parts), columns)
    counted = np.ones(len(margins.rows), bool)
    if weights is not None:
        check_some_weight(counted := checked_weights(weights, None) > 0)
    if margins.rank < 1:
        n, p = np.count_nonzero(margins.rows), np.count_nonzero(columns)
        raise DataError(
            f"The table has counts in {n:,} sample(s) (rows) and {p:,} feature(s) (columns), and "
            "needs them in 2 of each. Pass a table that crosses two classifications."
        )
    if not np.isfinite(margins.total):
        raise DataError("The counts sum to more than a float64 can hold. Scale them down.")
    if warns:
        _warn_of_empty("row", table.row_labels(len(counted))[counted & (margins.rows == 0)])
        _warn_of_empty("column", table.column_labels[columns == 0])
    return margins


def _warn_of_empty(kind: str, names: Any) -> None:
    if len(names):
        warn(
            f"{plural(len(names), f'{kind} is', f'{kind}s are')} empty: {listing(names)}. A {kind} "
            "without counts has no profile and no weight, and is put at the origin. Drop it.",
            KarhunenWarning,
        )


def _profiles(multiples: Array, block: Block) -> Block:
    values = _counts(block)
    totals = _sums(values, multiples)
    if sparse.issparse(values):
        entries = np.repeat(np.where(totals > 0, totals, np.inf), np.diff(values.indptr))
        values = with_entries(values, np.divide(values.data, entries, out=entries))
    else:
        reserve(8 * values.size, "The table of row profiles", "Pass a sparse matrix, or kh.scan.")
        values = values / np.where(totals > 0, totals, np.inf)[:, None]
    weights = totals if block.weights is None else totals * block.weights
    return Block(values, weights, block.start, block.place)


def row_profiles(
    table: Table, column_masses: Array, weights: Any = None, multiples: Array | None = None
) -> Table:
    """Return each row divided by its total, and weighted by it. A sparse table stays sparse.

    Columns without mass do not count towards the totals, and an empty row stays zero. With
    `multiples`, each column counts so many times towards the totals.
    """
    check_real(table)
    multiples = (column_masses > 0) * 1.0 if multiples is None else multiples
    change, source = partial(_profiles, multiples), table.weighted(weights).source
    with table.naming_cells():
        return replace(table, source=map_blocks(source, change, source.n_columns, np.dtype(float)))


def new_profiles(table: Table, column_masses: Array, multiples: Array | None = None) -> Table:
    """Return the profiles of new rows. Of those in memory, the empty ones get a warning."""
    profiles = row_profiles(table, column_masses, multiples=multiples)
    if profiles.source.storage in ("memory", "sparse"):
        is_empty = np.asarray(profiles.source.collect().weights) == 0
        _warn_of_empty("row", table.row_labels(len(is_empty))[is_empty])
    return profiles
