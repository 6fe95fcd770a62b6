"""The principal axes of each window of consecutive rows, from summaries that neighbours share.

A few neighbouring windows have most of their rows in common. The products of those rows are taken
once, and each window adds its own few. Nothing is ever subtracted for a row that leaves, so no
rounding builds up along the series, and a wild row leaves no trace.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.eigenproblem import Settings, divisors, product_error
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes.decompose import decompose
from karhunen._linalg.summaries.moments import SAFE_RANGE
from karhunen._sources.arrays import Array, epsilon, result_type, rounding_reach
from karhunen._sources.source import Block, DenseSource
from karhunen._sources.threads import even_parts, in_parallel, runs, thread_count

_EPSILON = epsilon(np.dtype(float))
_SHARED_ENTRIES = 2**20
_WIDEST = 3
"""With so many times more columns than a window has rows, a fit of each is the quicker."""


class Spectra(NamedTuple):
    """Each has an entry for each window."""

    values: Array
    totals: Array
    axes: Array
    errors: Array
    """The relative error that an eigenvalue may have."""


@dataclass(frozen=True)
class Windows:
    cells: Array
    weights: Array
    length: int
    step: int
    count: int
    """Of the components to find."""
    settings: Settings

    @property
    def starts(self) -> range:
        """The first row of each window. The last window ends with the last row."""
        room = len(self.cells) - self.length
        return range(room % self.step, room + 1, self.step)

    def solve(self) -> Spectra:
        """Return the spectra, with each axis in the order and the sign of the one before it."""
        parts = even_parts(self.starts, thread_count(), 1)
        solved = in_parallel(lambda starts: list(self._solve_in_groups(starts)), parts)
        groups = (group for part in solved for group in part)
        return _follow_axes(Spectra(*map(np.concatenate, zip(*groups, strict=True))))

    def _solve_in_groups(self, starts: range) -> Iterator[Spectra]:
        p, tolerance = (
            self.cells.shape[1],
            self.settings.tolerance_for(result_type(self.cells.dtype)),
        )
        span = min(self.length // 2, int(4 * self.length**0.5))
        size = max(min(span // self.step + 1, _SHARED_ENTRIES // (p * p)), 1)
        is_shared = p <= _WIDEST * self.length
        for run in runs(len(starts), size):
            own = starts[run]
            if not is_shared:
                yield from map(self._fit, own)
                continue
            with np.errstate(all="ignore"):
                spectra = self._solve_group(own)
            for j in np.flatnonzero(~(spectra.errors <= tolerance)):
                for column, value in zip(spectra, self._fit(own[j]), strict=True):
                    column[j] = value[0]
            yield spectra

    def _fit(self, start: int) -> Spectra:
        """Fit one window on its own, by any route that meets the tolerance."""
        rows = slice(start, start + self.length)
        fitted = decompose(DenseSource(Block(self.cells[rows], self.weights[rows])), self.settings)
        parts = fitted.deviations**2, fitted.total**2, fitted.axes, fitted.info.error
        return Spectra(*(np.array([part], float) for part in parts))

    def _solve_group(self, starts: range) -> Spectra:
        matrices, cancelled, is_ordinary = self._covariances(starts)
        totals = np.trace(matrices, axis1=1, axis2=2)
        matrices[~is_ordinary] = 0
        values, axes = ops.stacked_eigenpairs(matrices, self.count)
        rounding = product_error(4 * _EPSILON, 1.0, 1.0) * np.sqrt(
            (values[:, 0] + cancelled) * (totals + cancelled)
        )
        errors = np.where(is_ordinary & (values[:, -1] > 0), rounding / values[:, -1], np.inf)
        return Spectra(values, totals, axes, errors)

    def _covariances(self, starts: range) -> tuple[Array, Array, Array]:
        """Return some windows' matrices, the variance that cancelled, and which can be trusted."""
        span, settings = starts[-1] - starts[0], self.settings
        rows = slice(starts[0], starts[-1] + self.length)
        cells, weights = self.cells[rows].astype(float), self.weights[rows]
        shared = slice(span, self.length)
        level = np.abs(cells[span])
        if settings.center:  # A constant column becomes exactly zero.
            cells -= cells[span].copy()
            cells -= cells[shared].mean(axis=0)
        weighted = cells * weights[:, None]
        # Each window's own rows: those before the shared ones, and then those after them.
        places = np.arange(span) + np.arange(0, span + 1, self.step)[:, None]
        places += (places >= span) * (self.length - span)
        sizes = weights[shared].sum() + weights[places].sum(axis=1)
        sums = (weighted[shared].sum(axis=0) + weighted[places].sum(axis=1)) * settings.center
        means = sums / sizes[:, None]
        left = np.concatenate([weighted[places], -sums[:, None]], axis=1)
        right = np.concatenate([cells[places], means[:, None]], axis=1)
        matrices = left.mT @ right
        matrices += weighted[shared].T @ cells[shared]
        squares, divisor = np.diagonal(matrices, 0, 1, 2), (sizes - settings.ddof)[:, None]
        deviations = np.sqrt(squares / divisor)
        is_clear = deviations > np.maximum(
            2 * rounding_reach(self.cells.dtype) * level, SAFE_RANGE[0]
        )
        is_ordinary = np.all((is_clear | (squares == 0)) & (squares < SAFE_RANGE[1]), axis=1)
        gain = settings.importance(len(level)) / np.sqrt(divisor)
        gain = gain / divisors(deviations, settings.scale) if settings.scale else gain
        matrices *= gain[:, None]
        matrices *= gain[:, :, None]
        return matrices, np.sum(sums * means * gain**2, axis=1), is_ordinary & (divisor[:, 0] > 0)


def _follow_axes(spectra: Spectra) -> Spectra:
    """Give each axis the place and the sign of the one that it is most like, a window before."""
    from scipy.optimize import linear_sum_assignment

    values, totals, axes, errors = spectra
    cosines, n, k = axes[:-1] @ axes[1:].mT, *values.shape
    sources, signs = np.empty((n, k), int), np.empty((n, k))
    sources[0], signs[0] = np.arange(k), leading_phases(axes[0], 1e-8)
    squares = cosines**2
    is_steady = np.all(np.diagonal(squares, 0, 1, 2) > 0.5, axis=1)
    moves = np.tile(np.arange(k), (n - 1, 1))
    for j in np.flatnonzero(~is_steady).tolist():
        moves[j] = linear_sum_assignment(squares[j], maximize=True)[1]
    for j, move in enumerate(moves):
        sources[j + 1] = move[sources[j]]
    turns = cosines[np.arange(n - 1)[:, None], sources[:-1], sources[1:]]
    signs[1:] = np.where(turns < 0, -1, 1)
    rows = np.arange(n)[:, None]
    axes = axes[rows, sources] * np.cumprod(signs, axis=0)[:, :, None]
    return Spectra(values[rows, sources], totals, axes, errors)
