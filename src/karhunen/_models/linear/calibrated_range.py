"""The region in which a regression has seen rows, and so can be trusted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from karhunen._results import limits
from karhunen._sources.arrays import Array, epsilon, reciprocal, result_type
from karhunen._sources.threads import runs
from karhunen._stored import stored
from karhunen._tables.table import Table

_FAR = 4
"""Twice as far as the furthest row of the fit, squared."""
_LEVEL = 0.001
_TILE_CELLS = 2**16
_SAMPLED_ROWS = 5000


@stored("CalibratedRange")
@dataclass(frozen=True)
class CalibratedRange:
    """With z = (row - centre) gain, the scores are t = z rotationsᵀ, and z - t loadings is left."""

    centre: Array
    gain: Array
    rotations: Array
    loadings: Array
    deviations: Array
    """Of the scores; zero for one that is only rounding."""
    t2_limit: float = np.inf
    spe_limit: float = np.inf

    def around(self, table: Table, weights: Array) -> Self:
        """Return the range of these rows, or of a sample of them."""
        n, k = int(np.count_nonzero(weights)), int(np.count_nonzero(self.deviations))
        t2_limit = limits.t2_for_new_rows(n, k, _LEVEL) if 0 < k < n - 1 else np.inf
        if table.source.storage != "memory":
            return replace(self, t2_limit=_FAR * t2_limit)
        rows = np.flatnonzero(weights)[:: 1 + n // _SAMPLED_ROWS]
        values = table.dense()[rows]
        scores = np.nan_to_num((values - self.centre) * self.gain) @ self.rotations.T
        t2, spe = self._t2(scores), self._spe(values, scores)
        # The fit has bent towards its own rows, so a new one leaves more than they do.
        spe_limit = spe.max() * (n / (n - k - 1)) ** 2 if k < n - 2 else np.inf
        size = np.linalg.norm(self.deviations) + np.linalg.norm(self.centre * self.gain)
        rounding = float(1e3 * epsilon(result_type(table.source.dtype)) * size) ** 2
        return replace(
            self, t2_limit=_FAR * max(t2.max(), t2_limit), spe_limit=_FAR * max(spe_limit, rounding)
        )

    def is_beyond(self, table: Table, scores: Array) -> Array:
        """Rows that are not in memory are judged by their scores alone."""
        with np.errstate(over="ignore", invalid="ignore"):
            is_far = self._t2(scores) > self.t2_limit
            if table.source.storage == "memory" and len(self.rotations) < len(self.centre):
                is_far |= self._spe(table.dense(), scores) > self.spe_limit
        return np.asarray(is_far)

    def _t2(self, scores: Array) -> Array:
        return np.asarray(np.sum((scores * reciprocal(self.deviations)) ** 2, axis=1))

    def _spe(self, values: Array, scores: Array) -> Array:
        found = np.empty(len(values))
        for rows in runs(len(values), max(_TILE_CELLS // len(self.centre), 16)):
            left = values[rows] - self.centre
            left *= self.gain
            left -= scores[rows] @ self.loadings
            found[rows] = np.einsum("ij,ij->i", left, left)
            if np.isnan(found[rows]).any():
                found[rows] = np.nansum(left**2, axis=1)
        return found
