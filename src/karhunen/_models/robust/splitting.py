"""Principal component pursuit: minimise ‖L‖* + λ‖S‖₁ where L + S equals the observed cells.

The alternating directions of Candès, Li, Ma and Wright (2011), at step τ and with U = τY:

    Z = L + clip(M - L + U, ±λτ);   L = Z with τ taken off its singular values;   U = Z - L

S is what the clip cuts off. It never enters a sum, so the size of a corruption costs no accuracy.
"""

from dataclasses import dataclass

import numpy as np

from karhunen._linalg.basics.axes import orthonormal, random_vectors
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._sources.arrays import Array

_SPARE = 10
_STEP = 1.5
_SLACK = 1e3
"""How much looser the multipliers may end than the cells."""
_FREE_STEPS, _PATIENCE = 60, 10
"""After so many iterations the step changes only now and then, or it could cycle."""
_GRAM_RANGE = 1e-5
_MISSED = 1e-4
"""By what share of the step a singular value that was left out may exceed it."""


@dataclass(frozen=True)
class Split:
    low_rank: Array
    is_corrupt: Array
    values: Array
    axes: Array
    """The singular values and right singular vectors of the low-rank part."""
    iterations: int
    error: float


class _Shrinker:
    """Lowers singular values, searching from the subspace that the last matrix had."""

    def __init__(self, width: int, rng: np.random.Generator) -> None:
        self.rng, self.block = rng, random_vectors(rng, _SPARE, width, np.dtype(float))
        self.rank = 0

    def __call__(self, matrix: Array, step: float) -> tuple[Array, Array, Array]:
        """Return the shrunken matrix, and its singular values and axes."""
        while 4 * len(self.block) <= min(matrix.shape):
            left = orthonormal(orthonormal(self.block @ matrix.T)[0])[0]
            values, axes = _singular(left @ matrix, step)
            if values[-_SPARE // 2] <= step:
                break
            self.block = self._widened(axes, 2 * len(axes))
        else:
            values, axes = _singular(matrix, step)
        self.rank = rank = int(np.sum(values > step))
        self.block = self._widened(axes, min(rank + _SPARE + rank // 10, min(matrix.shape)))
        values, axes = values[:rank], axes[:rank]
        return (matrix @ axes.T * (1 - step / values)) @ axes, values - step, axes

    def has_missed(self, rest: Array, step: float) -> bool:
        """Whether what was not kept has a singular value above the step. If so, it is taken in."""
        if 4 * len(self.block) > min(rest.shape):
            return False  # The whole spectrum was computed.
        kept = self.block[: self.rank]
        rest = rest - rest @ kept.T @ kept
        is_tall = len(rest) >= rest.shape[1]
        top = eigenpairs(rest.T @ rest if is_tall else rest @ rest.T, 1)
        if top.values[0] <= (step * (1 + _MISSED)) ** 2:
            return False
        self.block = np.concatenate([self.block, top.vectors if is_tall else top.vectors @ rest])
        return True

    def _widened(self, axes: Array, count: int) -> Array:
        extra = random_vectors(self.rng, max(count - len(axes), 0), axes.shape[1], axes.dtype)
        return np.concatenate([axes[:count], extra])


def _singular(matrix: Array, smallest: float) -> tuple[Array, Array]:
    """Return singular values and right vectors, those above `smallest` to full use."""
    if smallest < _GRAM_RANGE * np.linalg.norm(matrix):
        _, values, axes = np.linalg.svd(matrix, full_matrices=False)
        return values, axes
    is_tall = len(matrix) >= matrix.shape[1]
    found = eigenpairs(matrix.T @ matrix if is_tall else matrix @ matrix.T, min(matrix.shape))
    values = np.sqrt(found.values)
    if is_tall:
        return values, found.vectors
    return values, found.vectors @ matrix / np.maximum(values, 1e-3 * smallest)[:, None]


def typical_size(matrix: Array) -> float:
    """Return the median size of the cells that are neither zero nor blank."""
    sizes = np.abs(matrix)
    return float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 1.0


def _next_step(step: Array, primal: Array, dual: Array, iteration: int, goal: float) -> Array:
    """Balance the two residuals (Boyd and others 2011, section 3.4.1).

    They fall fastest when kept close. A slow run that is nearly there spends all its slack.
    """
    if iteration > _FREE_STEPS and iteration % (_PATIENCE * (1 + iteration // 500)):
        return step
    dual = np.where((iteration > 5 * _FREE_STEPS) & (primal < 100 * goal), dual, 100 * dual)
    return step * np.where(primal > dual, 1 / _STEP, np.where(dual > 10 * primal, _STEP, 1))


def pursue(
    matrix: Array, penalty: float, tolerance: float, max_iterations: int, seed: int
) -> Split:
    """Split a matrix whose typical cell is about one. NaN cells are left free."""
    blank = np.isnan(matrix)
    seen = ~blank if blank.any() else None
    matrix = matrix if seen is None else np.where(blank, 0, matrix)
    shrink = _Shrinker(matrix.shape[1], np.random.default_rng(seed))
    low_rank, multipliers, work = np.zeros((3, *matrix.shape))
    step, iteration = 2 / penalty, 0
    while True:
        iteration += 1
        np.subtract(matrix, low_rank, out=work)
        work += multipliers
        np.clip(work, -penalty * step, penalty * step, out=work)
        if seen is not None:
            work *= seen
        work += low_rank
        shrunk, values, axes = shrink(work, step)
        work -= shrunk
        size = max(float(np.linalg.norm(values)), matrix.size**0.5)
        primal = np.linalg.norm(np.subtract(multipliers, work, out=multipliers)) / size
        moved = np.linalg.norm(np.subtract(low_rank, shrunk, out=low_rank))
        dual = moved / (np.linalg.norm(work) or 1) / _SLACK
        low_rank, multipliers, work = shrunk, work, multipliers
        error = float(max(primal, dual))
        if iteration >= max_iterations or (
            error <= tolerance and not shrink.has_missed(multipliers, step)
        ):
            break
        earlier, step = step, float(_next_step(np.array(step), primal, dual, iteration, tolerance))
        multipliers *= step / earlier
    noise = 100 * tolerance * size / matrix.size**0.5
    is_corrupt = (np.abs(matrix - low_rank + multipliers) > penalty * step + noise) & ~blank
    kept = values > 10 * tolerance * size
    return Split(low_rank, is_corrupt, values[kept], axes[kept], iteration, error)


def pursue_rows(
    rows: Array, values: Array, axes: Array, penalty: float, tolerance: float, max_iterations: int
) -> tuple[Array, float]:
    """Return the low-rank part of each row on its own, and the greatest error left.

    The scores t minimise ½ Σ tⱼ²/σⱼ + λ‖x - tV‖₁ (Feng, Xu and Yan 2013), which for a row of the
    fitted matrix is the condition that its own low-rank part meets.
    """
    result, places, seen = np.zeros(rows.shape), np.arange(len(rows)), ~np.isnan(rows)
    rows, (low_rank, multipliers) = np.where(seen, rows, 0), np.zeros((2, *rows.shape))
    step, error = np.full((len(rows), 1), 2 / penalty), np.zeros(0)
    for iteration in range(1, max_iterations + 1):
        if not len(places):
            break
        work = low_rank + seen * np.clip(
            rows - low_rank + multipliers, -penalty * step, penalty * step
        )
        shrunk = (work @ axes.T * (values / (values + step))) @ axes
        work -= shrunk
        primal = _lengths(work - multipliers) / np.maximum(_lengths(shrunk), rows.shape[1] ** 0.5)
        dual = _lengths(shrunk - low_rank) / np.maximum(_lengths(work), penalty * step) / _SLACK
        earlier, step = step, _next_step(step, primal, dual, iteration, tolerance)
        low_rank, multipliers = shrunk, work * (step / earlier)
        error = np.maximum(primal, dual)[:, 0]
        if not (going := error > tolerance).all():
            result[places[~going]] = low_rank[~going]
            places, rows, seen, step, low_rank, multipliers = (
                each[going] for each in (places, rows, seen, step, low_rank, multipliers)
            )
    result[places] = low_rank
    return result, float(error.max(initial=0))


def _lengths(rows: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None])
