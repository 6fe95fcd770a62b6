"""The moments of rows whose blanks stand at their columns' means, from one pass.

Each block is filled with its own means. Where the p x p matrix is wanted, it is that of the cells
and of the marks of the blanks side by side, so that the fill can be moved when blocks are merged.

A tall table with blanks therefore takes four times the products.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.finite import check_finite
from karhunen._linalg.summaries.moments import Moments, merge
from karhunen._linalg.summaries.survey import survey
from karhunen._sources.arrays import Array, Centre, double, reciprocal
from karhunen._sources.integers import check_bits_kept, is_long_double
from karhunen._sources.mapped import map_blocks
from karhunen._sources.source import Block, DenseSource, Source
from karhunen._sources.sparse import in_memory, with_entries


def with_fill(source: Source, fill: Array) -> Source:
    """Return the rows with each blank at its column's value."""
    return map_blocks(source, partial(_filled, fill), source.n_columns, source.dtype)


def _filled(fill: Array, block: Block) -> Block:
    values = block.values
    if sparse.issparse(values):
        cells = np.where(np.isnan(values.data), fill[values.indices], values.data)
        return replace(block, values=with_entries(values, cells.astype(values.dtype)))
    cells = block.exact()
    if not (blank := np.isnan(cells)).any():
        return block
    return replace(block, values=block.device.put(np.where(blank, fill.astype(cells.dtype), cells)))


@dataclass(frozen=True)
class _Part:
    moments: Moments
    """Of the p filled columns; and then of p marks, if the scatter is a matrix and needs them."""
    known: Array
    """The weight of each column's known cells."""

    @property
    def fill(self) -> Array:
        return np.asarray(self.moments.centre.value[: len(self.known)])

    def refilled(self, step: Array, widens: bool) -> Moments:
        """Return the moments with the fill moved by a step."""
        moments, p = self.moments, len(self.known)
        if not moments.weight:
            return moments
        share = 1 - self.known / moments.weight
        centre = moments.centre.offset.copy()
        centre[:p] += step * share
        scatter, step = moments.scatter.copy(), step / moments.unit[:p]
        if scatter.ndim == 1:
            scatter += np.abs(step) ** 2 * self.known * share
        elif len(scatter) > p:
            scatter[:, :p] += scatter[:, p:] * step
            scatter[:p] += step.conj()[:, None] * scatter[p:]
        moved = replace(moments, centre=Centre(moments.centre.origin, centre), scatter=scatter)
        return _widened(moved) if widens and len(scatter) == p else moved


def _widened(moments: Moments) -> Moments:
    """Add marks that are all zero."""
    p = len(moments.unit)
    pad = partial(np.pad, pad_width=(0, p))
    centre = Centre(pad(moments.centre.origin), pad(moments.centre.offset))
    padded: dict[str, Any] = {
        name: pad(getattr(moments, name)) for name in ("scatter", "excess", "rounding")
    }
    band = None if moments.band is None else np.pad(moments.band, ((0, 0), (0, p)))
    return replace(
        moments, centre=centre, unit=np.r_[moments.unit, np.ones(p)], band=band, **padded
    )


def _of_block(diagonal: bool, block: Block) -> _Part:
    check_finite(block, allow_missing=True)
    values, (n, p) = block.values, block.values.shape
    weights, wide = (
        np.ones(n) if block.weights is None else block.weights,
        double(in_memory(block).dtype),
    )
    if not np.isnan(values.data if sparse.issparse(values) else block.dense()).any():
        return _Part(survey(in_memory(block), wide, True, diagonal), np.full(p, weights.sum()))
    is_long = is_long_double(values.dtype)
    blank = np.isnan(cells := values.copy() if is_long else block.dense().astype(wide))
    if is_long:  # A mean is a double, so a column of long integers can have no blank of its own.
        check_bits_kept(cells[:, blank.any(axis=0)])
    # From a known cell, so that a constant column stays exactly so.
    origin = np.nan_to_num(cells[np.argmin(blank, axis=0), np.arange(p)])
    known = weights @ ~blank
    np.copyto(cells, origin, where=blank)
    np.copyto(cells, origin + weights @ (cells - origin) * reciprocal(known), where=blank)
    rows = Block(cells if diagonal else np.hstack([cells, blank]), block.weights)
    return _Part(survey(DenseSource(rows), wide, True, diagonal), known)


def _merged(a: _Part, b: _Part) -> _Part:
    if not (a.moments.weight and b.moments.weight):
        kept = a if a.moments.weight else b
        return replace(
            kept, moments=replace(kept.moments, n_rows=a.moments.n_rows + b.moments.n_rows)
        )
    known, gap = a.known + b.known, b.fill - a.fill
    widens, steps = len(a.moments.unit) != len(b.moments.unit), gap * reciprocal(known)
    moved = a.refilled(steps * b.known, widens), b.refilled(-steps * a.known, widens)
    return _Part(merge(*moved), known)


def mean_filled_moments(source: Source, diagonal: bool) -> tuple[Moments, bool]:
    """Return the moments, and whether there were blanks. A wholly blank column counts as zeros."""
    p = source.n_columns
    whole = source.reduce(partial(_of_block, diagonal), _merged, 0 if diagonal else 96 * p * p)
    return whole.moments.reordered(list(range(p))), bool(
        whole.known.min() < (1 - 1e-12) * whole.moments.weight
    )
