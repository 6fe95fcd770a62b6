"""What each step does to some rows: an array of doubles, or CSR. It may change them in place."""

import numpy as np
from scipy import sparse

from karhunen._sources.arrays import Array, Matrix
from karhunen._sources.sparse import canonical, with_entries

_FLAT = 1e-14
"""Of a row's size: a smaller spread is rounding."""
_CORRECT = "Correct the cell, make it blank if it is a code for missing, or leave the step out."
_DROP = "Drop the row, or leave the step out."


class Refusal(Exception):
    """A cell or a row that a step cannot take, by its position among the rows at hand."""

    def __init__(self, row: int, column: int | None, what: str, remedy: str) -> None:
        self.row, self.column, self.what, self.remedy = row, column, what, remedy


def _cells(rows: Matrix) -> Array:
    return np.asarray(rows.data if sparse.issparse(rows) else rows)


def _refuse_cells(rows: Matrix, is_bad: Array, remedy: str, for_zero: str = "") -> None:
    if not is_bad.any():
        return
    first = int(np.argmax(is_bad))
    if sparse.issparse(rows):
        row, column = np.searchsorted(rows.indptr, first, side="right") - 1, rows.indices[first]
    else:
        row, column = divmod(first, rows.shape[1])
    value = _cells(rows).flat[first]
    what = "a missing cell (NaN), as it reads the whole row" if np.isnan(value) else f"{value:.6g}"
    raise Refusal(int(row), int(column), what, for_zero if value == 0 else remedy)


def _refuse_rows(is_bad: Array, what: str) -> None:
    if is_bad.any():
        raise Refusal(int(np.argmax(is_bad)), None, what, _DROP)


def check_complete(rows: Matrix) -> None:
    _refuse_cells(
        rows,
        ~np.isfinite(_cells(rows)),
        "Give it a number (0 if none was found), or have blanks estimated by kh.analyze or "
        "`karhunen impute`.",
    )


def log(rows: Array, for_zero: str = 'Use "log1p" for counts, or make the cell blank.') -> Array:
    _refuse_cells(rows, rows <= 0, _CORRECT, for_zero)
    return np.asarray(np.log(rows, out=rows))


def log1p(rows: Matrix) -> Matrix:
    _refuse_cells(rows, (cells := _cells(rows)) <= -1, _CORRECT)
    np.log1p(cells, out=cells)
    return rows


def sqrt(rows: Matrix) -> Matrix:
    _refuse_cells(rows, (cells := _cells(rows)) < 0, _CORRECT)
    np.sqrt(cells, out=cells)
    return rows


def total(rows: Matrix, amount: float = 1) -> Matrix:
    """A cell may be negative, as the baseline of a spectrum is."""
    sums, cells = rows.sum(axis=1) / amount, _cells(rows)
    _refuse_rows(~((sums > 0) & (sums < np.inf)), "a row that has no positive total")
    cells /= np.repeat(sums, np.diff(rows.indptr)) if sparse.issparse(rows) else sums[:, None]
    return rows


def hellinger(rows: Matrix) -> Matrix:
    _refuse_cells(rows, _cells(rows) < 0, _CORRECT)
    return sqrt(total(rows))


def clr(rows: Array, pseudocount: float = 0) -> Array:
    _refuse_cells(rows, rows < 0, _CORRECT)
    rows += pseudocount
    rows = log(rows, 'Use "hellinger", or add a pseudocount to every cell, as "clr:0.5" does.')
    rows -= rows.mean(axis=1, keepdims=True)
    return rows


def _centred(rows: Array) -> tuple[Array, Array]:
    """Return the rows less their means, in units of their largest cells, and their lengths."""
    sizes = np.abs(rows).max(axis=1, keepdims=True)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.where(sizes > 0, sizes, 1)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    _refuse_rows(lengths <= _FLAT * rows.shape[1] ** 0.5, "a row whose cells are all equal")
    return rows, lengths


def snv(rows: Array) -> Array:
    rows, lengths = _centred(rows)
    rows *= (rows.shape[1] - 1) ** 0.5 / lengths[:, None]
    return rows


def msc(rows: Array, reference: Array) -> Array:
    """Return (row - a) / b, where row ≈ a + b reference (Geladi, MacDougall and Martens 1985)."""
    (rows, lengths), shape = _centred(rows), reference - reference.mean()
    size = np.hypot.reduce(shape)
    along = np.einsum("ij,j->i", rows, shape / (size or 1))
    _refuse_rows(np.abs(along) <= _FLAT * lengths, "a row that is unrelated to the mean row")
    rows *= size / along[:, None]
    rows += reference.mean()
    return rows


def chosen(rows: Matrix, positions: Array) -> Matrix:
    return rows[:, positions]


def clipped(rows: Matrix, bounds: Array) -> Matrix:
    """A sparse column fills in only if zero is beyond its bounds, and so it is nearly full."""
    low, high = np.ascontiguousarray(bounds.T)
    if not sparse.issparse(rows):
        return np.clip(rows, low, high)
    cells = np.minimum(rows.data, high[rows.indices])
    if cells.min(initial=0) < low.max():
        cells = np.maximum(cells, low[rows.indices])
    if not (zero := np.clip(0, low, high)).any():
        return with_entries(rows, cells)
    filling = sparse.csr_array(np.ones((rows.shape[0], 1))) @ sparse.csr_array(zero[None])
    return canonical(with_entries(rows, cells - zero[rows.indices]) + filling)
