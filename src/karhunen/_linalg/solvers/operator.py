"""The matrix to decompose, `diag(√w) (X - 1 cᵀ) diag(s)`, applied without being formed."""

import operator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.basics.tiles import rescaled, root_weights, tile_rows, tiles
from karhunen._linalg.solvers import normal_product
from karhunen._linalg.summaries.moments import Moments, add_outer, power_of_two
from karhunen._linalg.summaries.scatter_root import ScatterRoot
from karhunen._sources.arrays import Array, DType, Matrix, double, real_type
from karhunen._sources.device import HOST, Device
from karhunen._sources.source import Block, Source

Summary: TypeAlias = Moments | ScatterRoot

_MAX_MEAN_SQUARE = 256
"""Means are taken off after a product until their square is this many times the variance."""


def column_moments(summary: Summary) -> Moments:
    return summary.columns if isinstance(summary, ScatterRoot) else summary


@dataclass(frozen=True)
class Operator:
    """Z, scaled so that the covariance matrix is `magnitude² ZᴴZ` and ZᴴZ is of order one."""

    rows: Source | None
    """None for a stream, of which only the summary is left."""
    summary: Summary
    scale: Array
    """What each column is divided by."""
    gain: Array
    """s; zero for a constant column."""
    magnitude: float
    precision: DType
    careful: bool = False
    """Whether to centre before every product, even where doing so afterwards loses little."""
    is_turned: bool = False
    """Whether `apply` is to take ZZᴴ, which has the same eigenvalues, for a sparse Z in memory."""

    @property
    def source(self) -> Source:
        assert self.rows is not None, "Only a summary's own solver runs without the rows."
        return self.rows

    @property
    def device(self) -> Device:
        return HOST if self.rows is None else self.rows.device

    @property
    def moments(self) -> Moments:
        return column_moments(self.summary)

    @cached_property
    def summary_gain(self) -> Array:
        """s for the summary's units."""
        return np.asarray(self.gain * self.moments.unit)

    @cached_property
    def total(self) -> float:
        """The sum of all the eigenvalues."""
        return float(np.sum((self.moments.norms * self.gain) ** 2))

    @cached_property
    def centre(self) -> Centre:
        """c: the origin is taken off before a product, and the offset after it."""
        centre, moments = self.moments.centre.rounded(self.precision), self.moments
        mean_squares = moments.weight * np.abs(centre.origin * self.gain) ** 2
        if self.source.storage == "sparse":
            # A shifted column fills in, but one with such a mean is nearly full already.
            limit = 1 if self.careful else _MAX_MEAN_SQUARE
            shifted = mean_squares > limit * (moments.norms * self.gain) ** 2
        else:
            shifted = self.careful or mean_squares.sum() > _MAX_MEAN_SQUARE * self.total
        return centre.rebased(np.where(shifted, centre.origin, 0))

    @property
    def uncentred(self) -> float:
        """The squared norm of what the offset cancels after a product."""
        return self.moments.weight * float(np.sum(np.abs(self.centre.offset * self.gain) ** 2))

    @property
    def dimension(self) -> int:
        return self.moments.n_rows if self.is_turned else len(self.gain)

    def with_care(self) -> "Operator":
        return replace(self, precision=double(self.precision), careful=True)

    def apply(self, vectors: Array) -> Array:
        """Return `vectors @ ZᴴZ`, in one pass."""
        centre = self.centre
        if self.is_turned:
            block = self.source.collect()
            return normal_product.turned(block, vectors, centre, self.gain, self.precision)
        scaled = vectors * self.gain
        kernel = partial(
            normal_product.of_block,
            vectors=scaled.astype(self.precision, copy=False),
            origin=centre.origin if centre.origin.any() else None,
            offsets=(scaled @ centre.offset.conj()).astype(self.precision),
        )
        product: Array = self.source.reduce(kernel, operator.iadd)
        product, sums = np.ascontiguousarray(product[:-1].T), product[-1]
        add_outer(product, -sums, centre.offset)
        product *= self.gain
        return product.astype(vectors.dtype, copy=False)

    def energy_outside(self, axes: Array) -> float:
        """Return the variance that orthonormal axes leave, in one pass and without cancelling."""
        wide = double(self.precision)
        centre = self.moments.centre.rounded(wide)
        kernel = partial(_residual_energy, axes=axes.astype(wide), centre=centre, gain=self.gain)
        return float(self.source.reduce(kernel, operator.add))

    def can_centre_afterwards(self, block: Block) -> bool:
        """Whether products can be taken on the block as it is stored."""
        is_plain = isinstance(block.values, np.ndarray) and block.values.flags.forc
        return is_plain and block.values.dtype == self.precision and not self.centre.origin.any()

    def combine_rows(self, block: Block, multiples: Array, columns: slice) -> Array:
        """Return some columns of `multiples @ Z`, where centring can come afterwards."""
        if block.weights is not None:
            multiples = multiples * np.sqrt(block.weights).astype(real_type(self.precision))
        shift = np.outer(
            multiples.sum(axis=1, dtype=double(self.precision)), self.centre.offset[columns]
        )
        return np.asarray((multiples @ block.values[:, columns] - shift) * self.gain[columns])

    def dense_columns(self, block: Block, columns: slice) -> Matrix:
        """Return some columns of Z, given the block that holds all the rows."""
        device, dtype = block.device, self.precision
        values = block.values[:, columns]
        part = replace(block, values=values.toarray() if sparse.issparse(values) else values)
        centre = self.moments.centre
        centre = Centre(centre.origin[columns], centre.offset[columns]).rounded(dtype)
        pieces = [tile for _, tile in tiles(part, centre.origin, dtype, values.shape[0])]
        tile = pieces[0] if len(pieces) == 1 else device.xp.concat(pieces)
        tile -= device.put(centre.offset, dtype)
        gain = device.put(self.gain[columns], real_type(dtype))
        return rescaled(tile, root_weights(block, slice(None), dtype), gain)


def standardise(
    source: Source | None, summary: Summary, settings: Settings, precision: DType
) -> Operator:
    """Return the operator whose singular vectors are the principal axes."""
    moments = column_moments(summary)
    root_divisor = np.sqrt(moments.weight - settings.ddof)
    deviations = moments.unit * (np.sqrt(moments.squares) / root_divisor)
    varies = (deviations > 0) & (moments.varies | (not settings.scale))
    scale = settings.divisors(deviations * varies, moments.centre.value)
    importance = settings.importance(len(scale))
    magnitude = float(power_of_two(np.max(deviations / scale * importance)))
    gain = varies * importance / (scale * magnitude) / root_divisor
    if np.any(gain > 1e15) or np.any((gain < 1e-15) & (gain > 0)):
        precision = double(precision)
    return Operator(source, summary, scale, gain, magnitude, precision)


def _residual_energy(block: Block, axes: Array, centre: Centre, gain: Array) -> float:
    device, dtype, energy = block.device, axes.dtype, 0.0
    placed, offset, by_column = device.put(axes), device.put(centre.offset), device.put(gain)
    for rows, tile in tiles(block, centre.origin, dtype, tile_rows(len(gain), dtype, 16)):
        tile -= offset
        tile = rescaled(tile, root_weights(block, rows, dtype), by_column)
        tile -= (tile @ device.conj(placed).T) @ placed
        energy += float(device.xp.linalg.vector_norm(tile)) ** 2
    return energy
