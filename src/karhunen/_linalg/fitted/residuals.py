"""How far rows lie from a model's plane, and which of their cells is most to blame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from karhunen._linalg.blanks.filler import Filler, blanks_of
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._sources.arrays import Array, double, reciprocal, rounding_reach
from karhunen._sources.source import Block
from karhunen._sources.sparse import in_memory
from karhunen._sources.threads import runs

_TILE_CELLS = 2**16


@dataclass(frozen=True)
class Plane:
    """The subspace of a model's kept axes, from which rows get their T², SPE and worst cells."""

    fitted: Decomposition
    filler: Filler
    least_change: float = 0.0
    """The least residual of a cell that has moved in a constant column, which has no scale."""

    @cached_property
    def whitening(self) -> Array:
        return reciprocal(self.fitted.deviations * ~self.fitted.is_null)

    def standardised(self, values: Array) -> Array:
        centre = self.fitted.centre
        moves = values - centre.origin
        moves -= centre.offset
        standard = moves.astype(double(moves.dtype), copy=False)
        standard *= self.fitted.gain
        if self.least_change and len(constant := np.flatnonzero(self.fitted.spread == 0)):
            least, own = (
                self.least_change * self._has_moved(values, constant),
                standard[:, constant],
            )
            standard[:, constant] = np.copysign(np.maximum(np.abs(own), least), own) * (least > 0)
        return np.asarray(standard)

    def fill_unit_rows(self, block: Block, out: Array) -> None:
        """Fill a matrix with the `standardised` rows of a block, for a whole variance of one."""
        values = block.dense()
        for rows in runs(len(values), max(_TILE_CELLS // values.shape[1], 16)):
            np.divide(self.standardised(values[rows]), self.fitted.total or 1, out=out[rows])

    def _has_moved(self, values: Array, constant: Array) -> Array:
        """Return which cells of constant columns differ by more than their rounding."""
        cells, level = values[:, constant], self.fitted.moments.centre.value[constant]
        change, size = np.abs(cells - level), np.abs(level)
        # New rows may have been through single precision, whatever their type now.
        with np.errstate(over="ignore"):
            is_rounded = (cells == level.astype(np.float32)) & (change <= 2.0**-24 * size)
        return np.asarray((change > rounding_reach(self.fitted.dtype) * size) & ~is_rounded)

    def parts(self, block: Block) -> tuple[Array, Array]:
        """Return scores of variance one, and residuals. A blank cell has no residual."""
        fitted = self.fitted
        completed = self.filler.completed(block)
        residuals = self.standardised(completed.exact())
        scores = residuals @ fitted.axes.conj().T
        residuals -= np.matmul(scores, fitted.axes, out=np.empty_like(residuals))  # In its layout.
        if completed is not block:
            residuals[np.isnan(block.dense())] = 0
        return scores * self.whitening, residuals

    def distances(self, block: Block, out: Any) -> None:
        """Fill three columns with each row's T², SPE and squared distance from the centre."""
        whole, variances = in_memory(block), self.fitted.deviations**2
        for rows in runs(whole.n_rows, max(_TILE_CELLS // whole.n_columns, 16)):
            scores, residuals = self.parts(whole.part(rows))
            squares = np.abs(scores) ** 2
            spe = np.einsum("ij,ij->i", residuals.conj(), residuals).real
            t2, along = np.array([np.ones(len(variances)), variances]) @ squares.T
            measures = np.array([t2, spe, spe + along]).T
            out[rows, :] = block.device.put(measures)

    def blame(self, block: Block, chosen: Array | None = None) -> tuple[Array, Array]:
        """Return each row's worst cell, and the value that its other cells predict for it.

        The worst is the one whose correction would most shorten the Mahalanobis distance
        (Alcala and Qin 2009): with P the precision matrix, the largest (Pz)ⱼ² / Pⱼⱼ. It is a
        row's `chosen` cell instead, unless that is -1.
        """
        values, blank = blanks_of(block)
        filler = Filler.of(self.fitted)
        assert filler.signal is not None
        shrunk = filler.axes * np.sqrt(filler.signal)[:, None]
        standard = self.standardised(filler.completed(Block(values)).values)
        misfit = standard - (standard @ shrunk.conj().T) @ shrunk
        scores = np.abs(misfit) ** 2 * reciprocal(1 - np.sum(np.abs(shrunk) ** 2, axis=0))
        if self.least_change and len(constant := np.flatnonzero(self.fitted.spread == 0)):
            scores[:, constant] = np.where(self._has_moved(values, constant), np.inf, 0)
        rows, worst = np.arange(len(values)), np.argmax(np.where(blank, -1, scores), axis=1)
        worst = worst if chosen is None else np.where(chosen < 0, worst, chosen)
        blank[rows, worst] = True
        values = values.astype(standard.dtype)
        values[blank] = filler.estimates(values, blank)
        return worst, values[rows, worst]
