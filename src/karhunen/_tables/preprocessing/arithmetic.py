"""What each step does to some rows: an array of doubles, or CSR. It may change them in place."""

from collections.abc import Hashable, Sequence
from math import factorial

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._sources.arrays import Array, Matrix
from karhunen._sources.sparse import canonical, with_entries
from karhunen._tables.names import numbered_series

_FLAT = 1e-14
"""Of a row's size: a smaller spread is rounding."""
_CORRECT = "Correct the cell, make it blank if it is a code for missing, or leave the step out."
_DROP = "Drop the row, or leave the step out."
_ORDER = 2
_BINS = 20
_FEWEST_IN_A_SERIES = 5
_GAP = 2.5
"""A gap is so many times the steps on both sides of it, or a window of the usual steps."""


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
    remedy = (
        "Give it a number (0 if none was found), or have blanks estimated by kh.analyze or "
        "`karhunen impute`."
    )
    _refuse_cells(rows, ~np.isfinite(_cells(rows)), remedy)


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
    """Scale each row to sum to `amount`. A cell may be negative, as a spectrum's baseline is."""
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
    rows, lengths = _centred(rows)
    shape = reference - reference.mean()
    size = np.hypot.reduce(shape)
    along = np.einsum("ij,j->i", rows, shape / (size or 1))
    _refuse_rows(np.abs(along) <= _FLAT * lengths, "a row that is unrelated to the mean row")
    rows *= size / along[:, None]
    rows += reference.mean()
    return rows


def keep_columns(rows: Matrix, positions: Array) -> Matrix:
    return rows[:, positions]


def dispersions(mean: Array, spread: Array) -> Array:
    """Return each gene's log dispersion, standardised among genes of like means; NaN if constant.

    This is Seurat's measure (Satija and others 2015), with the 20 bins of scanpy's default.
    """
    with np.errstate(all="ignore"):
        logs = pd.Series(np.log(np.where(spread > 0, spread**2 / mean, np.nan)))
        bins = logs.groupby(pd.cut(np.log1p(mean), _BINS), observed=True)
    level, scatter = bins.transform("mean"), bins.transform("std")
    return np.asarray(((logs - level) / scatter).mask(scatter.isna() & logs.notna(), 1.0))


def clip(rows: Matrix, bounds: Array) -> Matrix:
    """Hold each column within its bounds."""
    low, high = np.ascontiguousarray(bounds.T)
    if not sparse.issparse(rows):
        return np.clip(rows, low, high)
    cells = np.minimum(rows.data, high[rows.indices])
    if cells.min(initial=0) < low.max():
        cells = np.maximum(cells, low[rows.indices])
    if not (zero := np.clip(0, low, high)).any():
        return with_entries(rows, cells)
    # A sparse column fills in only if zero is beyond its bounds, and so it is nearly full.
    filling = sparse.csr_array(np.ones((rows.shape[0], 1))) @ sparse.csr_array(zero[None])
    return canonical(with_entries(rows, cells - zero[rows.indices]) + filling)


def uneven_positions(names: Sequence[Hashable] | None, window: int) -> Array | None:
    """Return the columns' runs and positions, as two rows; None for one run of even steps.

    A run is a series of numbered names without a gap, and its positions are in the series' usual
    steps. Any other column has no run, and no filter changes it.

    A derivative is thus per usual step, and even columns give SciPy's numbers.
    """
    all_series = numbered_series(names or ())
    series = [x for x in all_series if len({*x.values()}) == len(x) >= _FEWEST_IN_A_SERIES]
    if names is None or 2 * sum(map(len, series)) <= len(names):
        return None
    layout = np.full((2, len(names)), np.nan)
    places = {name: j for j, name in enumerate(names)}
    n_runs = 0
    for points in series:
        columns = np.sort([places[name] for name in points])
        numbers = np.array([points[names[j]] for j in columns])
        for run in _runs(numbers, window):
            numbers[run] = _unrounded(numbers[run])
            layout[0, columns[run]] = n_runs
            n_runs += 1
        usual = np.median(np.diff(np.sort(numbers))) * (np.sign(np.median(np.diff(numbers))) or 1)
        layout[1, columns] = numbers / usual
    return None if n_runs == 1 and np.allclose(np.diff(layout[1]), 1) else layout


def _runs(numbers: Array, window: int) -> list[Array]:
    order = np.argsort(numbers)
    steps = np.diff(numbers[order])
    beside = np.fmax(np.r_[np.nan, steps[:-1]], np.r_[steps[1:], np.nan])
    is_gap = (steps > _GAP * beside) | (steps > window * np.median(steps))
    return np.split(order, np.flatnonzero(is_gap) + 1)


def _unrounded(rising: Array) -> Array:
    """Return even steps, if these are such but for their last digit, as 400, 402, 403, 405 are."""
    if len(rising) <= 2:
        return rising
    even = np.linspace(rising[0], rising[-1], len(rising))
    step = even[1] - even[0]
    units = 10.0 ** -np.arange(7)
    digit = next((x for x in units if np.allclose(rising, np.round(rising / x) * x, 0, x / 1e3)), 0)
    is_rounded = np.abs(rising - even).max() <= min(digit, 0.7 * step)
    return even if is_rounded and np.ptp(np.diff(rising)) <= 1.01 * digit < 0.95 * step else rising


def filter_evenly(derivative: int, rows: Array, window: float) -> Array:
    """Apply Savitzky and Golay's (1964) filter to evenly spaced columns."""
    from scipy.signal import savgol_filter  # Slow to import, and seldom needed.

    # Each end is read off the parabola through its window.
    return np.asarray(savgol_filter(rows, int(window), _ORDER, derivative, axis=1))


def filter_matrix(derivative: int, runs_and_positions: Array, window: int) -> Matrix:
    """Return the matrix of Savitzky-Golay filters for uneven columns, run by run."""
    runs, positions = runs_and_positions
    others = np.flatnonzero(np.isnan(runs))
    entries = [(np.ones(len(others)), others, others)]
    for number in range(int(np.nanmax(runs)) + 1):
        run = np.flatnonzero(runs == number)
        run = run[np.argsort(positions[run])]
        width = min(window, len(run))
        starts = np.clip(np.arange(len(run)) - width // 2, 0, len(run) - width)
        used = run[starts[:, None] + np.arange(width)]
        offsets = positions[used] - positions[run, None]
        powers = offsets[..., None] ** np.arange(min(_ORDER + 1, width))
        if derivative < width:  # A lone point has no slope.
            weights = np.linalg.pinv(powers)[:, derivative] * factorial(derivative)
            entries.append((weights.ravel(), used.ravel(), run.repeat(width)))
    values, sources, targets = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, (sources, targets)), (len(positions),) * 2)
