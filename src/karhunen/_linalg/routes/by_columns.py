"""A wide table that is stored column by column, as genotypes are.

Each band of columns holds all that is needed to standardise it. So one pass gives the n x n matrix
of the rows, and a second turns its eigenvectors into axes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from karhunen._linalg.basics.axes import orthonormalise
from karhunen._linalg.basics.eigenproblem import Settings, Spectrum, product_error
from karhunen._linalg.basics.finite import CellError
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes.decomposition import (
    Decomposition,
    FitInfo,
    Solution,
    build_decomposition,
)
from karhunen._linalg.routes.plan import check_size
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.operator import Operator
from karhunen._linalg.summaries.moments import Moments
from karhunen._sources import memory
from karhunen._sources.arrays import Array, Centre, epsilon
from karhunen._sources.source import Block, Source
from karhunen._sources.stream import StreamSource
from karhunen._sources.threads import runs

_SINGLE = np.dtype(np.float32)
_TILE_CELLS = 2**17
_LONGEST_SIDE = 20_000
"""Beyond it, a few dozen passes cost less than the n x n matrix."""
_REASON = "the table is wide, and stored by column"


def bands(source: Source) -> Iterator[tuple[slice, Array]]:
    """Yield where each band's columns stand, and those columns as rows."""
    assert isinstance(source, StreamSource)
    assert source.read_columns
    start = 0
    source.check_unchanged()
    for band in source.read_columns():
        yield slice(start, start := start + band.shape[1]), band.T
    source.check_unchanged()


@dataclass
class _Turned:
    """The standardised columns as rows. The first pass learns how to standardise them."""

    source: Source
    settings: Settings

    def __post_init__(self) -> None:
        self.mean, self.squares, self.scale, self.gain = np.zeros((4, self.source.n_columns))
        self.importance, self.passes = self.settings.importance(len(self.mean)), 0
        self.is_filled = False

    def __iter__(self) -> Iterator[Array]:
        for columns, band in bands(self.source):
            for some in runs(len(band), max(_TILE_CELLS // band.shape[1], 1)):
                own = slice(columns.start + some.start, columns.start + some.stop)
                self._standardise(band[some], own)
            yield band
        self.passes += 1

    def _standardise(self, tile: Array, own: slice) -> None:
        blanks, n = np.flatnonzero(np.isnan(tile)), tile.shape[1]
        if len(blanks) and not self.settings.fills_mean:
            raise CellError("", int(blanks[0] % n), own.start + int(blanks[0] // n), np.nan)
        if not self.passes:
            self.is_filled |= bool(len(blanks))
            tile.flat[blanks] = 0  # Sums of small whole numbers are exact.
            known = np.maximum(n - np.bincount(blanks // n, minlength=len(tile)), 1)
            sums, squares = tile.sum(axis=1).astype(float), np.einsum("ij,ij->i", tile, tile)
            self.mean[own], self.squares[own] = sums / known, squares - sums * sums / known
            spread = np.sqrt(self.squares[own] / (n - self.settings.ddof))
            self.scale[own] = self.settings.divisors(spread, self.mean[own])
            self.gain[own] = (spread > 0) * self.importance[own] / self.scale[own]
        tile -= self.mean[own, None].astype(_SINGLE)
        tile *= self.gain[own, None].astype(_SINGLE)
        tile.flat[blanks] = 0


def _by_matrix(turned: _Turned, n: int, count: int) -> tuple[Array, Array, float]:
    """Return the leading eigenvalues and eigenvectors of the rows' matrix, and their error."""
    matrix, grain = ops.cross_products_of_bands(turned, n)
    squares, spectrum = matrix.diagonal().copy(), eigenpairs(matrix, count)
    errors = spectrum.errors + product_error(epsilon(_SINGLE), spectrum.values[0], squares.sum())
    errors += 0 if grain is None else ops.grain_error(spectrum.values, grain, squares)
    return (
        spectrum.values,
        spectrum.vectors,
        float(np.max(errors / np.maximum(spectrum.values, 1e-300))),
    )


def decompose_by_columns(
    source: Source, settings: Settings, decompose: Callable[[Source, Settings], Decomposition]
) -> Decomposition:
    """Return the centred principal axes of a source of small whole numbers, held as float32.

    Where the n x n matrix is too large or too coarse, `decompose` gets the transposed table.
    """
    n, p = source.count_rows(), source.n_columns
    check_size(n, p, settings)
    turned = _Turned(source, settings)
    count = n if settings.count is None else settings.count
    tolerance = settings.tolerance_for(_SINGLE)
    solver, error = "gram", np.inf
    if settings.count and count < n - 1 and n <= _LONGEST_SIDE and memory.fits(10 * n * n):
        values, vectors, error = _by_matrix(turned, n, count)
    if error > tolerance:
        rows = StreamSource(lambda: map(Block, turned), n, _SINGLE, p)
        plain = replace(settings, center=False, scale=False, ddof=0, column_weights=None)
        fitted = decompose(rows, replace(plain, fills_mean=False))
        kept = ~fitted.is_null
        kept[n - 1 :] = False
        values, vectors = p * fitted.deviations[kept] ** 2, fitted.axes[kept]
        solver, error = fitted.info.solver.replace("covariance_eigh", "gram"), fitted.info.error
    single = vectors.T.astype(_SINGLE)
    axes = np.concatenate([band @ single for band in turned], dtype=float).T
    # The lengths are free of any rounding of the products, to first order.
    values = np.minimum.accumulate(np.einsum("ij,ij->i", axes, axes))
    divisor = n - settings.ddof
    total = float(turned.squares @ turned.gain**2) / divisor
    zeros = np.zeros(p)
    centre = Centre(turned.mean, zeros)
    moments = Moments(n, n, n, centre, zeros + 1, turned.squares, epsilon(_SINGLE), zeros, zeros)
    solution = Solution(
        Operator(None, moments, turned.scale, turned.gain / divisor**0.5, 1.0, total, _SINGLE),
        Spectrum(values / divisor, orthonormalise(axes)[0], error * values / divisor),
        FitInfo(solver, _REASON, turned.passes, error, tolerance, "float32"),
    )
    return replace(build_decomposition(solution, settings, _SINGLE), is_filled=turned.is_filled)
