"""What a fitted model expects in the blank cells of a row."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.finite import EmptyError, check_finite
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._linalg.solvers.nipals import successive_scores
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.integers import is_long_double
from karhunen._sources.source import Block
from karhunen._sources.threads import in_parallel, runs, split
from karhunen._stored import stored

_TILE_CELLS = 2**16
_GATHERED_ENTRIES = 2**17
_LEAST_NOISE = 1e-10
"""As a share of the last eigenvalue. It keeps a row with too few cells solvable."""
UNSHRUNK = 1 - 1e-9
"""As a signal, it gives least squares; and the shortest scores, to a row with too few cells."""


@stored("Filler")
@dataclass(frozen=True)
class Filler:
    mean: Array
    gain: Array
    axes: Array
    signal: Array | None
    """The share of each eigenvalue that is not noise. None for NIPALS, which does not shrink."""
    lost: Array | None = None
    """What the mean loses as a double, which matters for long integers."""
    bounds: Array | None = None
    """The least and the greatest estimate for each column, as two rows."""

    @classmethod
    def of(cls, fitted: Decomposition) -> "Filler":
        """Shrink each component by the noise, estimated as in Josse and Husson (2012)."""
        deviations = fitted.deviations / (fitted.total or 1.0)
        k = max(min(int(np.count_nonzero(deviations)), fitted.rank - 1), 0)
        gain = fitted.gain * fitted.moments.varies
        values, signal = deviations[:k] ** 2, np.zeros(0)
        if k:
            rest = (fitted.rest / fitted.total) ** 2 + np.sum(deviations[k:] ** 2)
            longer = max(fitted.divisor, fitted.rank, int(np.count_nonzero(gain)))
            noise = rest / (fitted.rank - k) * longer / (longer - k)
            signal = np.maximum(1 - max(noise, _LEAST_NOISE * values[-1]) / values, 0)
        mean, lost = fitted.moments.centre.value, fitted.lost_mean
        return cls(mean, gain / (fitted.total or 1.0), fitted.axes[:k], signal, lost)

    @classmethod
    def by_least_squares(cls, fitted: Decomposition) -> "Filler":
        axes = fitted.axes[~fitted.is_null]
        return replace(cls.of(fitted), axes=axes, signal=np.full(len(axes), UNSHRUNK))

    @classmethod
    def by_ridge(cls, fitted: Decomposition) -> "Filler":
        """Least squares, held back by the noise of the columns that make each axis.

        Without that, a row that lacks an axis's main column is scored from what little the others
        say of it, magnified. With it, such a row falls back to the mean.
        """
        kept = ~fitted.is_null
        if kept.sum() >= fitted.rank or not kept.any():
            return cls.of(fitted)
        axes, values = fitted.axes[kept], fitted.shares[kept]
        squares = np.abs(axes) ** 2
        residual = (fitted.spread * fitted.gain / fitted.total) ** 2 - values @ squares
        # A column's residual is its noise, less the part of that which lies along the axes.
        noise = np.clip(residual / np.maximum(1 - squares.sum(axis=0), 1e-12), 0, values[-1])
        return replace(
            cls.of(fitted), axes=axes, signal=np.clip(1 - squares @ noise / values, 0, UNSHRUNK)
        )

    def estimates(self, values: Array, blank: Array) -> Array:
        """Return the blank cells' values, in the order of `values[blank]`."""
        parts = split(len(values), values.nbytes)
        return np.concatenate(
            in_parallel(lambda rows: self._part(values[rows], blank[rows]), parts)
        )

    def _part(self, values: Array, blank: Array) -> Array:
        columns, p = np.flatnonzero(blank) % blank.shape[1], len(self.mean)
        if self.signal is None:
            estimates = (self._successive_scores(values, blank) @ self.axes)[blank]
        else:
            shrunk = self.axes * np.sqrt(self.signal)[:, None]
            scores = np.empty((len(values), len(shrunk)), np.result_type(values, shrunk))
            weights = (shrunk * self.gain).conj().T
            for rows in runs(len(values), max(_TILE_CELLS // p, 16)):
                tile = values[rows] - self.mean
                np.copyto(tile, 0, where=blank[rows])
                scores[rows] = np.dot(tile, weights)
            estimates = _conditional_means(scores, np.count_nonzero(blank, axis=1), columns, shrunk)
        estimates = self.mean[columns] + estimates * reciprocal(self.gain)[columns]
        return np.asarray(
            estimates if self.bounds is None else np.clip(estimates, *self.bounds[:, columns])
        )

    def _successive_scores(self, values: Array, blank: Array) -> Array:
        standard = np.where(blank, 0, (values - self.mean) * self.gain)
        return successive_scores(standard, ~blank, self.axes)

    def completed(self, block: Block) -> Block:
        """Return the rows with their blanks estimated, and every other cell as it was."""
        stored = block.values.data if sparse.issparse(block.values) else block.values
        if block.device.xp.all(block.device.xp.isfinite(stored)):
            return block
        if self.lost is not None and is_long_double(stored.dtype):
            return self._near_zero(Filler.completed, block, self.lost)
        values, blank = blanks_of(block)
        values = values.copy()
        values[blank] = self.estimates(values, blank)
        return replace(block, values=block.device.put(values))

    def stand_in(self, block: Block) -> Block:
        """Return complete rows that have the scores which the model gives to these."""
        if self.signal is not None:
            return self.completed(block)
        if self.lost is not None and is_long_double(block.values.dtype):
            return self._near_zero(Filler.stand_in, block, self.lost)
        rows = self._successive_scores(*blanks_of(block)) @ self.axes * reciprocal(self.gain)
        return replace(block, values=block.device.put(rows + self.mean))

    def _near_zero(
        self, fill: Callable[["Filler", Block], Block], block: Block, lost: Array
    ) -> Block:
        """Fill rows of long integers as doubles, by measuring them from the mean."""
        mean = self.mean.astype(np.longdouble)
        near = replace(block, values=(block.values - mean - lost).astype(float))
        filled = fill(replace(self, mean=np.zeros_like(self.mean)), near).values
        far = mean + (lost + filled)
        far = np.where(np.abs(mean) >= 2**53, np.rint(far), far)  # Only integers count as exact.
        return replace(block, values=np.where(filled == near.values, block.values, far))


def blanks_of(block: Block) -> tuple[Array, Array]:
    """Return a block's values, and which are blank. A row must have something to go on."""
    check_finite(block, allow_missing=True)
    values = block.dense()
    blank = np.isnan(values)
    if (empty := blank.all(axis=1)).any():
        raise EmptyError(block.place, block.start + int(np.argmax(empty)), None)
    return values, blank


def _conditional_means(scores: Array, counts: Array, columns: Array, shrunk: Array) -> Array:
    """Return the blanks that equal their own shrunken reconstruction.

    With B the shrunken axes at a row's blanks and t the scores of its other cells, they solve
    z = (t + z Bᴴ) B. That is their mean given those cells, under probabilistic PCA.
    """
    starts, k, by_column = np.cumsum(counts) - counts, len(shrunk), np.ascontiguousarray(shrunk.T)
    means = np.zeros(len(columns), scores.dtype)
    for count in np.unique(counts[counts > 0]) if k else ():
        alike = np.flatnonzero(counts == count)
        for run in runs(len(alike), max(1, _GATHERED_ENTRIES // (count * k))):
            rows = alike[run]
            cells = starts[rows, None] + np.arange(count)
            picked, known = by_column.take(columns[cells], axis=0), scores[rows, :, None]
            adjoint, identity = picked.conj().mT, np.eye(min(count, k)) * (1 + 1e-15 * k)
            if count < k:  # The same solution, through the smaller of two systems.
                means[cells] = np.linalg.solve(identity - picked @ adjoint, picked @ known)[..., 0]
            else:
                means[cells] = (picked @ np.linalg.solve(identity - adjoint @ picked, known))[
                    ..., 0
                ]
    return means
