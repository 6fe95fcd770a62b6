"""The column that began an episode of alarms, and those that went wrong later."""

from dataclasses import dataclass

import numpy as np

from karhunen._linalg.fitted.residuals import Plane
from karhunen._models.linear.history import run_lengths
from karhunen._sources.arrays import Array
from karhunen._sources.source import Block

_ROW_WEIGHT, _ENOUGH = 3, 10
"""In limits: the most evidence that one row can give, and what settles the first cause."""
_LASTING, _LASTING_ROWS, _GROSS = 2, 3, 10
"""A later cause adds so many limits for so many rows, or the last in a single one."""
_MOST_LATER = 5


@dataclass(frozen=True)
class Causes:
    shares: Array
    """Each column's share in the beginning of the episode."""
    later: list[tuple[int, int]]
    """The columns that followed, each with its first row among the episode's."""


class Corrections:
    """By how much the best correction of each column would lower T² / limit + SPE / limit.

    These are Alcala and Qin's (2009) reconstruction-based contributions: with that index zᵀΦz, and
    g the column's part of Φz, it is gᵀ Φ⁻¹ g over the column and its lags. Unlike the plain
    contributions, a large fault in one column always puts that column first.
    """

    def __init__(self, plane: Plane, limits: tuple[float, float], lags: int) -> None:
        self.plane, self.axes = (
            plane,
            plane.fitted.axes.reshape(len(plane.fitted.axes), lags + 1, -1),
        )
        self.along, self.across = (0 if not 0 < limit < np.inf else 1 / limit for limit in limits)
        self.weights = self.along * plane.whitening**2 - self.across
        self.blocks = np.einsum("k,kaj,kbj->jab", self.weights, self.axes, self.axes)
        self.blocks += self.across * np.eye(lags + 1)
        self.inverses = np.linalg.pinv(self.blocks, hermitian=True)

    def slopes(self, rows: Array) -> Array:
        """Return Φz, by row, lag and column."""
        scores, residuals = self.plane.parts(Block(rows))
        along = self.along * (scores * self.plane.whitening) @ self.plane.fitted.axes
        return np.asarray(along + self.across * residuals).reshape(len(rows), *self.axes.shape[1:])

    def causes(self, slopes: Array, is_read: Array) -> Causes:
        """Return the causes of an episode, from the `slopes` of its rows in the order of time.

        Only a cell that `is_read`, and so no estimate, can be to blame.
        """
        gains = _gains(slopes, self.inverses) * is_read
        # No row outweighs a few others, so that one stray reading cannot take the blame.
        evidence = np.cumsum(
            gains / np.maximum(gains.max(axis=1) / _ROW_WEIGHT, 1)[:, None], axis=0
        )
        opening = evidence[min(np.sum(evidence.max(axis=1) < _ENOUGH), len(evidence) - 1)]
        found = [(int(opening.argmax()), 0)]
        while (len(slopes) >= _LASTING_ROWS or gains.max() > _GROSS) and len(found) <= min(
            _MOST_LATER, len(opening) - 1
        ):
            left = self._given(slopes, [j for j, _ in found]) * is_read
            if not (following := _first_to_fail(left)):
                break
            found.append(following)
        return Causes(opening / max(opening.sum(), 1e-300), found[1:])

    def _given(self, slopes: Array, corrected: list[int]) -> Array:
        """Return the contributions that are left once some columns have been corrected."""
        n, depth, p = slopes.shape
        own = self.axes[:, :, corrected].reshape(len(self.axes), -1)
        cross = np.einsum("k,kaj,kc->ajc", self.weights, self.axes, own)
        cross[:, corrected] += self.across * np.eye(own.shape[1]).reshape(depth, len(corrected), -1)
        solved = cross @ np.linalg.pinv(
            cross[:, corrected].reshape(own.shape[1], -1), hermitian=True
        )
        left = slopes - np.einsum("nc,ajc->naj", slopes[:, :, corrected].reshape(n, -1), solved)
        blocks = self.blocks - np.einsum("ajc,bjc->jab", solved, cross)
        ridge = 1e-6 * self.blocks.max() * np.eye(depth)
        return np.asarray(
            _gains(left, np.linalg.inv(blocks + ridge)) * ~np.isin(range(p), corrected)
        )


def _gains(slopes: Array, inverses: Array) -> Array:
    return np.asarray(np.einsum("naj,jab,nbj->nj", slopes, inverses, slopes))


def _first_to_fail(gains: Array) -> tuple[int, int] | None:
    leaders, sizes = gains.argmax(axis=1), gains.max(axis=1)
    lasted = run_lengths(sizes > _LASTING, np.r_[False, np.diff(leaders) != 0])
    if not (is_failed := (lasted >= _LASTING_ROWS) | (sizes > _GROSS)).any():
        return None
    row = int(is_failed.argmax())
    return int(leaders[row]), row + 1 - int(lasted[row])
