"""The matrix to decompose, `diag(√w) (X - 1 cᵀ) diag(s)`, applied without being formed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add, iadd
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.axes import along_mean, project_off
from karhunen._linalg.basics.eigenproblem import Settings
from karhunen._linalg.basics.operands import Standardised
from karhunen._linalg.basics.tiles import rescale_tile, root_weights, tile_rows, tiles
from karhunen._linalg.kernels import ops
from karhunen._linalg.summaries.moments import Moments, add_outer, power_of_two
from karhunen._linalg.summaries.scatter_root import ScatterRoot
from karhunen._sources.arrays import Array, Centre, DType, Matrix, double
from karhunen._sources.device import HOST, Device
from karhunen._sources.source import Block, Factored, Source
from karhunen._sources.sparse import SparseSource, balanced_slices, row_view, transposed
from karhunen._sources.threads import in_parallel, split

Summary: TypeAlias = Moments | ScatterRoot

_MAX_MEAN_SQUARE = 256
"""Means are taken off after a product until their square is this many times the variance."""


def column_moments(summary: Summary) -> Moments:
    """Return the weight, the means and at least the sums of squares of either kind of summary."""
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
    total: float
    """The sum of all the eigenvalues."""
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
    def mean(self) -> Centre:
        """c, with an origin that `precision` can hold."""
        return self.moments.centre.rounded(self.precision)

    @cached_property
    def centre(self) -> Centre:
        """c: the origin is taken off before a product, and the offset after it."""
        centre, moments = self.mean, self.moments
        mean_squares = moments.weight * np.abs(centre.origin * self.gain) ** 2
        if self._factored:
            shifted: Any = False
        elif self.source.storage == "sparse":
            # A shifted column fills in, but one with such a mean is nearly full already.
            limit = 1 if self.careful else _MAX_MEAN_SQUARE
            shifted = mean_squares > limit * (moments.norms * self.gain) ** 2
        else:
            shifted = self.careful or mean_squares.sum() > _MAX_MEAN_SQUARE * self.total
        return centre.rebased(np.where(shifted, centre.origin, 0))

    @property
    def uncentred(self) -> float:
        """The squared norm of what the offset of `centre` cancels after a product."""
        removed = self._factored.removed @ self.gain**2 if self._factored else 0
        return self.squared_norm_of(self.centre.offset) + float(removed)

    @property
    def _factored(self) -> Factored | None:
        return None if self.careful else self.source.factored

    def squared_norm_of(self, row: Array) -> float:
        """Return the sum of squares of a matrix that has this row throughout, scaled as Z is."""
        return self.moments.weight * float(np.sum(np.abs(row * self.gain) ** 2))

    @property
    def dimension(self) -> int:
        return self.moments.n_rows if self.is_turned else len(self.gain)

    def with_care(self) -> "Operator":
        """Return the operator in double precision, centring before every product."""
        return replace(self, precision=double(self.precision), careful=True)

    def collect(self) -> Standardised:
        """Return Z with all its rows in one block."""
        block, squares = self.source.collect(), self.moments.squares
        return Standardised(
            block, self.mean, self.gain, self.precision, squares, lambda: self.centre
        )

    def apply(self, vectors: Array) -> Array:
        """Return `vectors @ ZᴴZ`, in one pass."""
        centre = self.centre
        if self.is_turned:
            return self._apply_turned(vectors)
        scaled, factored = vectors * self.gain, self._factored
        source = factored.wider if factored else self.source
        factor = np.c_[scaled, -scaled @ factored.effects.T] if factored else scaled
        of_block = partial(
            ops.normal_product,
            vectors=factor.astype(self.precision, copy=False),
            origin=centre.origin if centre.origin.any() else None,
            offsets=(scaled @ centre.offset.conj()).astype(self.precision),
        )
        product: Array = source.reduce(of_block, iadd, ops.scratch_of_products(source))
        product, sums = np.ascontiguousarray(product[:-1].T), product[-1]
        if factored:
            own, of_design = np.hsplit(product, [len(self.gain)])
            product = own - of_design @ factored.effects
        add_outer(product, -sums, centre.offset)
        product *= self.gain
        return product.astype(vectors.dtype, copy=False)

    def _apply_turned(self, vectors: Array) -> Array:
        """Return `vectors @ ZZᵀ` for a sparse Z, which is centred by a projection each side."""
        block = self.source.collect()
        roots = np.ones(vectors.shape[1]) if block.roots is None else block.roots
        mean = along_mean(block)[None] if self.centre.offset.any() else np.empty((0, len(roots)))
        factor = project_off(vectors, mean) * roots
        if ops.is_compiled_for("sparse", self.source):
            product = _times_inner_products(factor, block, self.centre, self.gain, self.precision)
        else:
            of_block = partial(
                ops.normal_product,
                vectors=factor.astype(self.precision),
                origin=None,
                offsets=np.zeros(len(factor)),
            )
            product = self._columns.reduce(of_block, iadd)[:-1].T
        return np.asarray(project_off(product * roots, mean), vectors.dtype)

    @cached_property
    def _columns(self) -> Source:
        """The shifted columns as weighted rows. On long rows SciPy would keep missing the cache."""
        values, origin = self.source.collect().values, self.centre.origin
        if origin.any():
            parts = tiles(Block(values), origin, double(values.dtype), 0, keep_sparse=True)
            values = sparse.vstack([tile for _, tile in parts], "csr")
        return SparseSource(Block(transposed(values), self.gain**2))

    def energy_outside(self, axes: Array) -> float:
        """Return the variance that orthonormal axes leave, in one pass and without cancelling."""
        wide = double(self.precision)
        centre = self.moments.centre.rounded(wide)
        of_block = partial(_residual_energy, axes=axes.astype(wide), centre=centre, gain=self.gain)
        return float(self.source.reduce(of_block, add))


def build_operator(
    source: Source | None, summary: Summary, settings: Settings, precision: DType
) -> Operator:
    """Return the centred, scaled and weighted matrix, whose singular vectors are the axes."""
    moments = column_moments(summary)
    root_divisor = np.sqrt(moments.weight - settings.ddof)
    norms = moments.norms
    deviations = norms / root_divisor
    gain = np.sign(deviations)  # Zero for a constant column.
    scale = settings.divisors(
        deviations * moments.varies if settings.scale else gain, moments.centre
    )
    if settings.scale or settings.given_scale is not None:
        gain *= (moments.varies | (not settings.scale)) / scale
    if settings.column_weights is not None:
        gain *= settings.importance(len(scale))
    magnitude = float(power_of_two((deviations * gain).max()))
    gain /= magnitude * root_divisor
    norms *= gain
    total = float(np.einsum("i,i", norms, norms))
    return Operator(source, summary, scale, gain, magnitude, total, precision)


def _residual_energy(block: Block, axes: Array, centre: Centre, gain: Array) -> float:
    """Return a block's sum of squares outside the span of the axes."""
    device, dtype, energy = block.device, axes.dtype, 0.0
    placed, offset, by_column = device.put(axes), device.put(centre.offset), device.put(gain)
    for rows, tile in tiles(block, centre.origin, dtype, tile_rows(len(gain), dtype, 16)):
        tile -= offset
        tile = rescale_tile(tile, root_weights(block, rows, dtype), by_column)
        tile -= (tile @ device.conj(placed).T) @ placed
        energy += float(device.xp.linalg.vector_norm(tile)) ** 2
    return energy


def _times_inner_products(
    vectors: Array, block: Block, centre: Centre, gain: Array, dtype: DType
) -> Array:
    """Return `vectors @ YYᵀ`, where Y is a sparse block less the origin, times the gains."""
    factor = vectors.T
    scores, n_parts = np.empty(factor.shape, dtype), len(split(len(factor), 2 * block.values.nnz))
    parts = balanced_slices(block.values, n_parts)

    def each_tile(function: Callable[[slice, Matrix], Any]) -> list[Any]:
        def of_part(part: slice) -> list[Any]:
            rows = Block(row_view(block.values, part))
            return [
                function(slice(part.start + run.start, part.start + run.stop), tile)
                for run, tile in tiles(rows, centre.origin, dtype, 0, keep_sparse=True)
            ]

        return [each for own in in_parallel(of_part, parts, uses_blas=False) for each in own]

    axes = reduce(
        iadd, each_tile(lambda rows, tile: ops.sparse_transposed_product(tile, factor[rows]))
    )
    axes *= (gain * gain)[:, None]
    each_tile(lambda rows, tile: ops.sparse_product(tile, axes, scores[rows]))
    return scores.T
