"""What a fitted model expects in the blank cells of a row."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from karhunen._linalg.cells import EmptyError, check_finite
from karhunen._linalg.decomposition import Decomposition
from karhunen._linalg.solvers.nipals import successive_scores
from karhunen._linalg.tiles import runs
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.source import Block

_GATHERED_ENTRIES = 2**20
_LEAST_NOISE = 1e-10
"""As a share of the last eigenvalue. It keeps a row with too few cells solvable."""


@dataclass(frozen=True)
class Filler:
    mean: Array
    gain: Array
    axes: Array
    signal: Array | None
    """The share of each eigenvalue that is not noise. None for NIPALS, which does not shrink."""

    @classmethod
    def of(cls, fitted: Decomposition) -> "Filler":
        """Shrink each component by the noise, estimated as in Josse and Husson (2012)."""
        deviations = fitted.deviations / (fitted.total or 1.0)
        k = max(min(np.count_nonzero(deviations), fitted.rank - 1), 0)
        gain = fitted.gain * (fitted.moments.squares > 0)
        values, signal = deviations[:k] ** 2, np.zeros(0)
        if k:
            rest = (fitted.rest / fitted.total) ** 2 + np.sum(deviations[k:] ** 2)
            longer = max(fitted.divisor, np.count_nonzero(gain))
            noise = rest / (fitted.rank - k) * longer / (longer - k)
            signal = np.maximum(1 - max(noise, _LEAST_NOISE * values[-1]) / values, 0)
        return cls(
            fitted.moments.centre.value, gain / (fitted.total or 1.0), fitted.axes[:k], signal
        )

    def estimates(self, values: Array, blank: Array) -> Array:
        """Return the blank cells' values, in the order of `values[blank]`."""
        standard = values - self.mean
        standard *= self.gain
        standard[blank] = 0
        if self.signal is None:
            found = (successive_scores(standard, ~blank, self.axes) @ self.axes)[blank]
        else:
            found = conditional_means(standard, blank, self.axes * np.sqrt(self.signal)[:, None])
        columns = np.flatnonzero(blank) % blank.shape[1]
        return np.asarray(self.mean[columns] + found * reciprocal(self.gain)[columns])

    def completed(self, block: Block) -> Block:
        """Return the rows with their blanks estimated, and every other cell as it was."""
        stored = block.values.data if sparse.issparse(block.values) else block.values
        if block.device.xp.all(block.device.xp.isfinite(stored)):
            return block
        values, blank = blanks_of(block)
        values = values.copy()
        values[blank] = self.estimates(values, blank)
        return replace(block, values=block.device.put(values))

    def stand_in(self, block: Block) -> Block:
        """Return complete rows that have the scores which the model gives to these."""
        if self.signal is not None:
            return self.completed(block)
        values, blank = blanks_of(block)
        scores = successive_scores(
            np.where(blank, 0, (values - self.mean) * self.gain), ~blank, self.axes
        )
        return replace(
            block, values=block.device.put(scores @ self.axes * reciprocal(self.gain) + self.mean)
        )


def blanks_of(block: Block) -> tuple[Array, Array]:
    """Return a block's values, and which are blank. A row must have something to go on."""
    check_finite(block, allow_missing=True)
    values = block.dense()
    blank = np.isnan(values)
    if (empty := blank.all(axis=1)).any():
        raise EmptyError(block.place, block.start + int(np.argmax(empty)), None)
    return values, blank


def conditional_means(standard: Array, blank: Array, shrunk: Array) -> Array:
    """Return the blanks that equal their own shrunken reconstruction; they hold zero on entry.

    With B the shrunken axes at a row's blanks and t its scores so far, they solve
    z = (t + z Bᴴ) B. That is their mean given the other cells, under probabilistic PCA.
    """
    counts, k = blank.sum(axis=1), len(shrunk)
    starts, columns = np.cumsum(counts) - counts, np.flatnonzero(blank) % blank.shape[1]
    scores, by_column = standard @ shrunk.conj().T, np.ascontiguousarray(shrunk.T)
    found = np.zeros(len(columns), scores.dtype)
    for count in np.unique(counts[counts > 0]) if k else ():
        alike = np.flatnonzero(counts == count)
        for run in runs(len(alike), max(1, _GATHERED_ENTRIES // (count * k))):
            rows = alike[run]
            cells = starts[rows, None] + np.arange(count)
            picked, known = by_column[columns[cells]], scores[rows, :, None]
            adjoint, identity = picked.conj().mT, np.eye(min(count, k)) * (1 + 1e-15 * k)
            if count < k:  # The same solution, through the smaller of two systems.
                found[cells] = np.linalg.solve(identity - picked @ adjoint, picked @ known)[..., 0]
            else:
                found[cells] = (picked @ np.linalg.solve(identity - adjoint @ picked, known))[
                    ..., 0
                ]
    return found
