"""Partial least squares from XᵀY and products with XᵀX, which every storage can give."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from operator import add
from typing import Self

import numpy as np

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.settings import Settings, divisors
from karhunen._linalg.solvers.operator import standardise
from karhunen._linalg.summaries.moments import Moments, merge
from karhunen._linalg.summaries.survey import survey
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.source import UNSPLIT, Block, DenseSource, Source
from karhunen._sources.sparse import in_memory
from karhunen._sources.threads import blas_for, runs

_DOUBLE = np.dtype(np.float64)
_CHUNK_CELLS = 2**21
_EXHAUSTED = 1e-13
_TRUSTED = 1e-9
"""Of the whole variance: a weaker score is lost in the rounding of the p x p matrix."""


@dataclass(frozen=True)
class Vectors:
    """With z = (row - centre) gain, and a row of each matrix for each component."""

    centre: Array
    gain: Array
    level: Array
    weights: Array
    rotations: Array
    """The scores are z rotationsᵀ."""
    loadings: Array
    slopes: Array
    squares: Array
    """Each score's sum of squares; zero where the data has no further component."""
    total: float
    """That of z."""
    y_total: float

    @property
    def x_shares(self) -> Array:
        return np.asarray(self.squares * np.sum(self.loadings**2, axis=1) / (self.total or 1))

    @property
    def is_trusted(self) -> bool:
        least = _TRUSTED * self.total * np.sum(self.rotations**2, axis=1)
        return bool(np.all((self.squares > least) | (self.squares == 0)))

    def first(self, count: int) -> Self:
        names = ("weights", "rotations", "loadings", "slopes", "squares")
        return replace(self, **{name: getattr(self, name)[:count] for name in names})


def _vectors(
    times: Callable[[Array], Array], cross: Array, count: int, total: float
) -> tuple[Array, Array, Array, Array, Array]:
    """Dayal and MacGregor's (1997) kernel algorithm, which deflates only XᵀY."""
    (p, m), size, cross = cross.shape, np.linalg.norm(cross), cross.copy()
    weights, rotations, loadings = np.zeros((3, count, p))
    slopes, squares = np.zeros((count, m)), np.zeros(count)
    for k in range(count):
        if np.linalg.norm(cross) <= _EXHAUSTED * size:
            break
        weight = cross[:, 0] if m == 1 else np.linalg.svd(cross, full_matrices=False)[0][:, 0]
        weight = rotation = weight / np.linalg.norm(weight)
        for _ in range(2):  # The second sweep removes the rounding of the first.
            rotation = rotation - (loadings[:k] @ rotation) @ rotations[:k]
        image = times(rotation)
        if (square := rotation @ image) <= _EXHAUSTED**2 * total * (rotation @ rotation):
            break
        weights[k], rotations[k], loadings[k], squares[k] = weight, rotation, image / square, square
        slopes[k] = rotation @ cross / square
        cross -= np.outer(image, slopes[k])
    signs = np.where(squares > 0, leading_phases(weights, 1e-8), 1)[:, None] if count else 1
    return weights * signs, rotations * signs, loadings * signs, slopes * signs, squares


def _gain(moments: Moments, settings: Settings) -> Array:
    spread = moments.true_norms / np.sqrt(moments.weight - 1)
    return np.asarray((spread > 0) / divisors(spread, settings.scale))


def from_moments(both: Moments, p: int, count: int, settings: Settings) -> Vectors:
    """`both` are the moments of the p predictors and the responses side by side."""
    gain, mean = _gain(both, settings)[:p], both.centre.value
    factors = np.r_[gain, np.ones(len(mean) - p)] * both.unit
    scatter = both.scatter * factors * factors[:, None]
    own, squares = np.ascontiguousarray(scatter[:p, :p]), scatter.diagonal()
    total = float(squares[:p].sum())
    with blas_for(own.size):
        found = _vectors(own.__matmul__, scatter[:p, p:], count, total)
    return Vectors(mean[:p], gain, mean[p:], *found, total, float(squares[p:].sum()))


def from_rows(source: Source, Y: Array, weights: Array, count: int, settings: Settings) -> Vectors:
    """One pass a component, and no p x p matrix."""
    weighted = source if (weights == 1).all() else source.weighted(weights)
    moments = survey(weighted, _DOUBLE, center=True, diagonal=True)
    gain, level = _gain(moments, settings), weights @ Y / weights.sum()
    answers, total = (Y - level) * weights[:, None], float(np.sum((moments.norms * gain) ** 2))
    operator = standardise(weighted, moments, settings, _DOUBLE)
    origin = operator.centre.origin
    cross = _numbered(source).reduce(partial(_cross_products, answers, origin), add)
    cross = (cross - np.outer(operator.centre.offset, answers.sum(axis=0))) * gain[:, None]
    back = gain * reciprocal(operator.gain)
    found = _vectors(lambda x: operator.apply((x * back)[None])[0] * back, cross, count, total)
    y_total = float(np.sum(answers * (Y - level)))
    return Vectors(moments.centre.value, gain, level, *found, total, y_total)


def _numbered(source: Source) -> Source:
    """Weights travel with their rows in every storage, and so can say which rows a block has."""
    return source.weighted(np.arange(1.0, source.count_rows() + 1))


def _positions(block: Block) -> Array:
    assert block.weights is not None
    return np.asarray(block.weights.astype(int) - 1)


def _cross_products(answers: Array, origin: Array, block: Block) -> Array:
    own, whole = answers[_positions(block)], in_memory(block)
    found = np.zeros((whole.n_columns, answers.shape[1]))
    for rows in runs(whole.n_rows, max(_CHUNK_CELLS // 16 // whole.n_columns, 16)):
        part = whole.part(rows)
        is_plain = part.device.is_host and not origin.any()
        found += (part.values if is_plain else part.dense() - origin).T @ own[rows]
    return np.asarray(found)


def moments_by_fold(source: Source, Y: Array, weights: Array, folds: Array) -> dict[int, Moments]:
    """Return the moments of each fold's predictors and responses side by side, from one pass."""
    summarise = partial(_block_by_fold, Y, None if (weights == 1).all() else weights, folds)
    return _numbered(source).reduce(summarise, _merged, UNSPLIT)


def _block_by_fold(
    Y: Array, weights: Array | None, folds: Array, block: Block
) -> dict[int, Moments]:
    positions, values, found = _positions(block), block.dense(), dict[int, Moments]()
    p, own = values.shape[1], folds[positions]
    buffer = np.empty((min(max(_CHUNK_CELLS // p, 4 * p), len(values)), p + Y.shape[1]))
    for fold in np.unique(own).tolist():
        members = np.flatnonzero(own == fold)
        for run in runs(len(members), len(buffer)):
            rows, cells = members[run], buffer[: run.stop - run.start]
            for few in runs(len(rows), 64):  # Gathered while in cache.
                cells[few, :p] = values[rows[few]]
            cells[:, p:] = Y[positions[rows]]
            part = Block(cells, None if weights is None else weights[positions[rows]])
            found = _merged(found, {fold: survey(DenseSource(part), _DOUBLE, True, False)})
    return found


def _merged(a: dict[int, Moments], b: dict[int, Moments]) -> dict[int, Moments]:
    return a | {fold: merge(a[fold], each) if fold in a else each for fold, each in b.items()}


def others_of(parts: list[Moments]) -> list[Moments]:
    """Return for each part the moments of all the rest, in few merges."""
    before, after = list(accumulate(parts[:-1], merge)), list(accumulate(parts[:0:-1], merge))[::-1]
    return [after[0], *map(merge, before, after[1:]), before[-1]]


def squares_left(found: Vectors, held: Moments) -> Array:
    """Return the sums of squares that 0, 1, 2, ... components leave of other rows' responses."""
    p, gap = len(found.centre), held.centre.value - np.r_[found.centre, found.level]
    about = held.scatter * held.unit * held.unit[:, None] + held.weight * np.outer(gap, gap)
    rotations = found.rotations * found.gain
    between, with_y = rotations @ about[:p, :p] @ rotations.T, rotations @ about[:p, p:]
    earlier = np.tril(between, -1) @ found.slopes
    steps = found.slopes * (between.diagonal()[:, None] * found.slopes + 2 * (earlier - with_y))
    return np.asarray(np.maximum(np.cumsum(np.r_[about.diagonal()[None, p:], steps], axis=0), 0))
