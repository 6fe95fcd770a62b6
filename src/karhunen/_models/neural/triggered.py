"""The stimuli that precede spikes, against all stimuli and against shifted spike trains.

The method is that of Schwartz, Pillow, Rust and Simoncelli (2006).
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from karhunen._linalg.summaries.constancy import levelled
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.threads import in_parallel, runs, split, stop_if_abandoned
from karhunen.errors import DataError

_TILE_CELLS = 2**18
_RANK_FLOOR = 1e-10
"""A direction with less than this share of the largest variance was not explored."""
_RIDGES = np.logspace(-10, 2, 97)
_TIE = 1e-9


def standardised(stimulus: Array, by_channel: bool) -> tuple[Array, Array, Array]:
    """Return a centred copy of order one, with each channel's mean and unit."""
    values = levelled(stimulus).astype(float, order="C")
    values -= (first := values[0].copy())  # So that a constant channel vanishes exactly.
    values -= (offset := values.mean(axis=0))
    unit = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
    unit = np.where(by_channel & (unit > 0), unit, unit.max() or 1.0)
    values /= unit
    return values, first + offset, unit


def unit_rows(vectors: Array) -> Array:
    return np.asarray(vectors * reciprocal(np.linalg.norm(vectors, axis=1, keepdims=True)))


def windows_of(stimulus: Array, window: int) -> Array:
    """Return a view whose rows are `window` consecutive rows of the stimulus, end to end."""
    width = stimulus.shape[1]
    return sliding_window_view(np.ascontiguousarray(stimulus).ravel(), window * width)[::width]


def moments(windows: Array, rows: Array, counts: Array) -> tuple[Array, Array]:
    """Return the mean and covariance of some windows of a centred stimulus, each so many times."""
    size, total = windows.shape[1], counts.sum()
    sums, products, roots = np.zeros(size), np.zeros((size, size)), np.sqrt(counts)
    for part in runs(len(rows), max(_TILE_CELLS // size, size)):
        tile = windows[rows[part]]
        tile *= roots[part, None]
        sums += roots[part] @ tile
        products += tile.T @ tile
    mean = sums / total
    # n - 1 for counts. Rates too small to be counts get the divisor of reliability weights.
    divisor = total - min(1.0, counts @ counts / total)
    return mean, (products - total * np.outer(mean, mean)) / divisor


@dataclass(frozen=True)
class Prior:
    """All the stimuli, and the coordinates in which the spikes' are compared with them."""

    mean: Array
    basis: Array
    """Its columns are the coordinates' directions, divided by the roots of `variances`."""
    variances: Array
    covariance: Array
    """In these coordinates."""

    @staticmethod
    def of(windows: Array, whiten: bool) -> "Prior":
        mean, covariance = moments(windows, np.arange(len(windows)), np.ones(len(windows)))
        variances, axes = np.linalg.eigh(covariance)
        if not (is_explored := variances > _RANK_FLOOR * variances[-1]).any():
            raise DataError("The stimulus never changes, so no filter can be found.")
        variances = variances[is_explored] if whiten else np.ones(is_explored.sum())
        basis = axes[:, is_explored] / np.sqrt(variances)
        return Prior(mean, basis, variances, basis.T @ covariance @ basis)

    def change(self, windows: Array, rows: Array, counts: Array) -> tuple[Array, Array]:
        """Return how the mean and the covariance of these windows differ from the prior's."""
        mean, covariance = moments(windows, rows, counts)
        return mean - self.mean, self.basis.T @ covariance @ self.basis - self.covariance

    def filters(self, vectors: Array, ridge: float) -> Array:
        """Return directions as filters on the stimulus, with weakly explored parts damped."""
        damping = self.variances / (self.variances + ridge * self.variances.mean())
        return np.asarray((vectors * damping) @ self.basis.T)

    def likeliest_ridge(self, vectors: Array, noise: Array) -> float:
        """Return the ridge of greatest evidence, for filters with independent Gaussian taps.

        Whitened, such a filter has variance in proportion to the stimulus's in each direction,
        plus `noise`. Its taps' variance is the noise over the ridge.
        """
        explored = self.variances / self.variances.mean()
        expected = noise[:, None] + noise.mean() * explored / _RIDGES[:, None, None]
        return float(_RIDGES[np.sum(np.log(expected) + vectors**2 / expected, (1, 2)).argmin()])


@dataclass(frozen=True)
class Null:
    """For each shifted spike train: its extreme eigenvalues, and the length of its average."""

    largest: Array
    smallest: Array
    lengths: Array

    def p_values(self, eigenvalues: Array) -> Array:
        """Each is held to the extreme of a whole spectrum, which allows for their number."""
        slack = _TIE * (self.largest - self.smallest).max()
        above = np.sum(self.largest[:, None] >= eigenvalues - slack, axis=0)
        below = np.sum(self.smallest[:, None] <= eigenvalues + slack, axis=0)
        return np.asarray(
            np.minimum(2 * (1 + np.minimum(above, below)) / (1 + len(self.largest)), 1)
        )

    def band(self, alpha: float) -> tuple[float, float]:
        """Return the values beyond which the p-value is at most alpha."""
        rank = int(alpha * (len(self.largest) + 1) / 2 + _TIE)
        return float(np.sort(self.smallest)[rank - 1]), float(np.sort(self.largest)[-rank])

    def noise(self, size: int) -> float:
        """Return 1/n for the n independent spikes whose spectrum would be as wide: 4√(size/n)."""
        return max(float(np.median(self.largest - self.smallest)) ** 2 / (16 * size), _TIE**2)


def shifted_null(windows: Array, rows: Array, counts: Array, prior: Prior, shifts: Array) -> Null:
    """A shift keeps the train's bursts and rate, and breaks only its tie to the stimulus."""

    def extremes(shift: int) -> tuple[float, float, float]:
        stop_if_abandoned()
        average, change = prior.change(windows, (rows + shift) % len(windows), counts)
        values = np.linalg.eigvalsh(change)
        return values[-1], values[0], float(np.linalg.norm(average @ prior.basis))

    parts = split(len(shifts), 8 * len(shifts) * len(rows) * windows.shape[1])
    found = in_parallel(lambda part: [extremes(shift) for shift in shifts[part]], parts)
    return Null(*np.concatenate(found).T)
