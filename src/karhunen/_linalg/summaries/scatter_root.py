"""A root of the scatter matrix, for spectra too graded to survive squaring.

Triangles from QR merge as moments do (Demmel, Grigori, Hoemmen and Langou 2012).
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg

from karhunen._linalg.basics.tiles import rescale_tile, root_weights, tile_rows, tiles
from karhunen._linalg.summaries import moments
from karhunen._linalg.summaries.moments import Moments
from karhunen._linalg.summaries.survey import moments_of
from karhunen._sources.arrays import Array, Matrix, double
from karhunen._sources.device import HOST, Device
from karhunen._sources.source import Block, Source
from karhunen._stored import stored


@stored("Factor")
@dataclass(frozen=True)
class ScatterRoot:
    """`rootᴴ root` is the scatter, in the units of `columns`, to within `diag(slack)`."""

    columns: Moments
    """With the diagonal of the scatter alone, which is always exact."""
    root: Array
    """At most p rows."""
    slack: Array
    """Zero unless weak directions have been dropped to save memory."""
    looseness: float = 0.0
    """The relative error along any direction, if the root was made from the scatter matrix."""

    def reordered(self, order: list[int]) -> "ScatterRoot":
        columns, root = self.columns.reordered(order), self.root[:, order]
        return replace(self, columns=columns, root=root, slack=self.slack[order])

    def reflected(self, signs: Array, total: float) -> "ScatterRoot":
        return replace(self, columns=self.columns.reflected(signs, total), root=self.root * signs)

    def triangular(self) -> "ScatterRoot":
        """Return a root that tells no more than the scatter. That of a few rows is those rows."""
        is_mixed = not np.tril(self.root[:, : len(self.root)], -1).any()
        return self if is_mixed else replace(self, root=linalg.qr(self.root, mode="r")[0])

    def faded(self, factor: float) -> "ScatterRoot":
        columns, root = self.columns.faded(factor), self.root * np.sqrt(factor)
        return replace(self, columns=columns, root=root, slack=self.slack * factor)

    def squared(self) -> Moments:
        return replace(self.columns, scatter=self.root.conj().T @ self.root)


def triangle(rows: Matrix, device: Device = HOST) -> Array:
    """Return at most p rows with the same cross-products as these."""
    p = rows.shape[1]
    if rows.shape[0] <= p:
        return device.get(rows).copy()
    if not device.is_host:
        return device.get(device.xp.linalg.qr(rows)[1])
    rows = np.array(rows, order="F")
    geqrf = linalg.get_lapack_funcs("geqrf", (rows,))
    packed: Array = geqrf(rows, lwork=64 * p, overwrite_a=True)[0]
    return np.triu(packed[:p])


def _rows(n_columns: int) -> int:
    return max(tile_rows(n_columns, np.dtype(float)), 4 * n_columns)


def factor_of(block: Block, center: bool) -> ScatterRoot:
    device, p = block.device, block.values.shape[1]
    wide = double(device.dtype_of(block.values))
    columns = moments_of(block, wide, center, diagonal=True)
    centre = columns.centre.rounded(wide)
    offset, gain = device.put(centre.offset), device.put(1 / columns.unit)
    roots = [np.empty((0, p), wide)]
    for rows, tile in tiles(block, centre.origin, wide, _rows(p)):
        tile -= offset
        roots.append(triangle(rescale_tile(tile, root_weights(block, rows, wide), gain), device))
        if len(roots) * p > _rows(p):
            roots = [triangle(np.concatenate(roots))]
    root = roots[-1] if len(roots) == 2 and not len(roots[0]) else triangle(np.concatenate(roots))
    return ScatterRoot(columns, root, np.zeros(p))


def merge(a: ScatterRoot, b: ScatterRoot) -> ScatterRoot:
    columns = moments.merge(a.columns, b.columns)
    ratios = [np.where(x.columns.squares > 0, x.columns.unit / columns.unit, 0) for x in (a, b)]
    gap = moments.between(a.columns, b.columns) / columns.unit
    stack = np.concatenate([a.root * ratios[0], b.root * ratios[1], gap[None]])
    slack = a.slack * ratios[0] * ratios[0] + b.slack * ratios[1] * ratios[1]
    root = triangle(stack) if len(stack) > len(gap) else stack
    return ScatterRoot(columns, root, slack, max(a.looseness, b.looseness))


def factorise(source: Source, center: bool) -> ScatterRoot:
    """Return the factor of a source, in one pass."""
    p = source.n_columns
    scratch = 8 * p * min(3 * _rows(p), 2 * (source.n_rows or _rows(p)))
    return source.reduce(partial(factor_of, center=center), merge, scratch)
