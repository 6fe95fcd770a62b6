"""A decomposition read as a normal distribution (Tipping and Bishop 1999)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from karhunen._linalg.basics.finite import check_finite
from karhunen._linalg.basics.tiles import tile_rows, tiles
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._sources import memory
from karhunen._sources.arrays import Array, Centre, reciprocal
from karhunen._sources.source import Block
from karhunen.errors import DataError


@dataclass(frozen=True)
class Gaussian:
    """`(x - centre) * gain` has these deviations along the axes, and `noise` across them."""

    centre: Centre
    gain: Array
    axes: Array
    deviations: Array
    noise: float

    @classmethod
    def of(cls, fitted: Decomposition) -> "Gaussian":
        deviations = np.maximum(np.where(fitted.is_null, 0, fitted.deviations), fitted.noise)
        centre = fitted.moments.centre.rounded(fitted.axes.dtype)
        return cls(centre, fitted.gain, fitted.axes, deviations, fitted.noise)

    @property
    def _spans_all(self) -> bool:
        return len(self.axes) == len(self.gain)

    def _matrix(self, along: Array, across: float, by_column: Array) -> Array:
        p = len(self.gain)
        memory.reserve(16 * p * p, f"A {p:,} x {p:,} matrix", "Work from components_ instead.")
        matrix = (self.axes.conj().T * (along - across)) @ self.axes
        matrix[np.diag_indices(p)] += across
        return np.asarray(matrix * by_column * by_column[:, None])

    def covariance(self) -> Array:
        return self._matrix(self.deviations**2, self.noise**2, reciprocal(self.gain))

    def precision(self) -> Array:
        self.check_invertible()
        across = 0.0 if self._spans_all else self.noise**-2
        return self._matrix(self.deviations**-2, across, self.gain)

    def check_invertible(self) -> None:
        if not (self.deviations.all() and self.gain.all() and (self._spans_all or self.noise)):
            raise DataError(
                "The model's covariance matrix is singular, so it has no inverse and no density. "
                "Keep fewer components, or drop columns that are constant or depend on others."
            )

    def log_density(self, block: Block, out: Any) -> None:
        """Fill a column with each row's log-likelihood."""
        check_finite(block)
        device, xp, (k, p) = block.device, block.device.xp, self.axes.shape
        logs = np.log(self.deviations).sum() - np.log(self.gain).sum()
        logs += 0.0 if self._spans_all else (p - k) * np.log(self.noise)
        # A complex normal variable is two real ones, each with half the variance.
        half = 1.0 if self.axes.dtype.kind == "c" else 0.5
        constant = float(-half * (p * np.log(np.pi / half) + 2 * logs))
        axes, offset = device.put(self.axes), device.put(self.centre.offset)
        gain, deviations = device.put(self.gain), device.put(self.deviations)
        dtype = self.axes.dtype
        for rows, tile in tiles(block, self.centre.origin, dtype, tile_rows(p, dtype, 16)):
            tile = (tile - offset) * gain
            scores = tile @ device.conj(axes).T
            distances = xp.sum(xp.abs(scores / deviations) ** 2, axis=1)
            if not self._spans_all:
                distances += xp.sum(xp.abs((tile - scores @ axes) / self.noise) ** 2, axis=1)
            out[rows, 0] = device.cast(constant - half * distances, device.dtype_of(out))
