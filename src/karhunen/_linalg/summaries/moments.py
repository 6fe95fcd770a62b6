"""Weight, mean and scatter of a set of rows, and how two such sets combine."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import blas

from karhunen._linalg.summaries import constancy
from karhunen._sources.arrays import Array, Centre
from karhunen._sources.threads import runs, single_threaded_blas
from karhunen._stored import stored

SAFE_RANGE = (1e-100, 1e100)
"""Numbers of these sizes can be squared and summed in double precision."""


@stored("Moments")
@dataclass(frozen=True)
class Moments:
    """The weight, mean and scatter of some rows, with what is known of their rounding.

    The scatter is the sum of w dᴴd over the rows, with d = (row - centre) / unit.
    """

    n_rows: int
    n_weighted: int
    """Rows whose weight is not zero."""
    weight: float
    centre: Centre
    unit: Array
    """A power of two for each column: one, unless its squares would leave the range."""
    scatter: Array
    """p x p, or its diagonal alone. Exactly zero for a constant column."""
    epsilon: float
    """The precision of the coarsest products."""
    excess: Array
    """The part of the diagonal that was summed about a shift, and cancelled by centring."""
    rounding: Array
    """All that was summed on the diagonal, each part times the epsilon of its products."""
    band: Array | None = None
    """For each column, the interval of constants that could have been rounded to all its values.

    None if every column clearly varies.
    """
    grain: Array | None = None
    """If cells were rounded to integers for the products: the spread of that, in each column."""

    @property
    def squares(self) -> Array:
        return self.scatter if self.scatter.ndim == 1 else self.scatter.diagonal().real

    @property
    def is_single(self) -> bool:
        """Whether any of the products were taken in less than double precision."""
        return self.grain is not None or self.epsilon > 1e-9

    @property
    def norms(self) -> Array:
        """The length of each centred column, in the data's units."""
        return np.asarray(self.unit * np.sqrt(self.squares))

    @property
    def varies(self) -> Array:
        """Which columns differ from row to row by more than rounding."""
        varies = self.squares > 0
        return varies if self.band is None else varies & ~constancy.holds_a_number(self.band)

    @property
    def true_norms(self) -> Array:
        """The `norms` that are fit to divide by, and zero for the others."""
        return np.asarray(self.norms * self.varies)

    def in_units(self, unit: Array) -> "Moments":
        """Return the same moments, with the scatter measured in other units."""
        if np.array_equal(unit, self.unit):
            return self
        ratio = np.where(self.squares > 0, self.unit / unit, 0)
        by_row = ratio if self.scatter.ndim == 1 else ratio[:, None]
        excess, rounding = self.excess * ratio * ratio, self.rounding * ratio * ratio
        scaled = replace(self.coarsened(ratio), scatter=self.scatter * ratio * by_row)
        return replace(scaled, unit=unit, excess=excess, rounding=rounding)

    def coarsened(self, factor: Array | float) -> "Moments":
        """Return the moments with any grain of rounding multiplied by a factor."""
        return self if self.grain is None else replace(self, grain=self.grain * factor)

    def reordered(self, order: list[int]) -> "Moments":
        return replace(
            self,
            centre=Centre(self.centre.origin[order], self.centre.offset[order]),
            unit=self.unit[order],
            scatter=self.scatter[np.ix_(*[order] * self.scatter.ndim)],
            excess=self.excess[order],
            rounding=self.rounding[order],
            band=None if self.band is None else self.band[:, order],
            grain=None if self.grain is None else self.grain[order],
        )

    def reflected(self, signs: Array, total: float) -> "Moments":
        """Return the moments with `total - x` in place of x, in each column whose sign is -1."""
        origin = np.where(signs < 0, total - self.centre.origin, self.centre.origin)
        scatter = self.scatter if self.scatter.ndim == 1 else self.scatter * np.outer(signs, signs)
        band = (
            None if self.band is None else np.where(signs < 0, total - self.band[::-1], self.band)
        )
        return replace(
            self, centre=Centre(origin, self.centre.offset * signs), scatter=scatter, band=band
        )

    def faded(self, factor: float) -> "Moments":
        """Return the moments with every weight multiplied by a factor."""
        weight, scatter = self.weight * factor, self.scatter * factor
        excess, rounding = self.excess * factor, self.rounding * factor
        faded = self.coarsened(factor**0.5)
        return replace(faded, weight=weight, scatter=scatter, excess=excess, rounding=rounding)


def power_of_two(sizes: Array) -> Array:
    """Return a power of two near each size: dividing by one rounds nothing."""
    return np.asarray(np.ldexp(1.0, np.minimum(np.maximum(np.frexp(sizes)[1], -1000), 1000)))


def units_for(sizes: Array) -> Array:
    """Return one for ordinary sizes, and a nearby power of two for extreme ones."""
    extreme = (sizes > SAFE_RANGE[1]) | ((sizes < SAFE_RANGE[0]) & (sizes > 0))
    return np.where(extreme, power_of_two(sizes), 1.0)


def add_outer(matrix: Array, left: Array, right: Array) -> None:
    """Add an outer product in place, without a second matrix."""
    if matrix.dtype == np.float64 and matrix.flags.c_contiguous and matrix.size > 2**15:
        with single_threaded_blas():
            blas.dger(1, right, left, a=matrix.T, overwrite_a=True)
        return
    for rows in runs(len(left), max(1, 2**15 // len(right))):
        matrix[rows] += left[rows, None] * right


def between(a: Moments, b: Moments) -> Array:
    """Return the row whose outer product is the scatter between the two means."""
    share = b.weight / (a.weight + b.weight) if b.weight else 0.0
    return np.asarray(b.centre.minus(a.centre) * np.sqrt(a.weight * share))


def merge(a: Moments, b: Moments) -> Moments:
    """Return the moments of two disjoint sets of rows (Chan, Golub and LeVeque 1979)."""
    if a.weight < b.weight:
        a, b = b, a  # The heavier set's origin is the nearer one.
    if not b.weight:
        return replace(a, n_rows=a.n_rows + b.n_rows)
    weight = a.weight + b.weight
    # Only the difference of the means is squared, so a large common offset cannot cancel.
    gap = between(a, b)
    unit = units_for(np.maximum(np.maximum(a.norms, b.norms), np.abs(gap)))
    a, b, gap = a.in_units(unit), b.in_units(unit), gap / unit
    scatter = a.scatter + b.scatter
    if scatter.ndim == 1:
        scatter += np.abs(gap) ** 2
    else:
        add_outer(scatter, gap.conj(), gap)
    offset = a.centre.offset + b.centre.minus(a.centre) * (b.weight / weight)
    grains = [each.grain for each in (a, b) if each.grain is not None]
    return Moments(
        n_rows=a.n_rows + b.n_rows,
        n_weighted=a.n_weighted + b.n_weighted,
        weight=weight,
        centre=Centre(a.centre.origin, offset),
        unit=unit,
        scatter=scatter,
        epsilon=max(a.epsilon, b.epsilon),
        excess=a.excess + b.excess,
        rounding=a.rounding + b.rounding,
        band=None if a.band is None or b.band is None else constancy.common(a.band, b.band),
        grain=np.max(grains, axis=0) if grains else None,
    )
