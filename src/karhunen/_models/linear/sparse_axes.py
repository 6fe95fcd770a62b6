"""Axes with few non-zero entries, each adding the most variance to those before it.

Columns are chosen by the generalised power method (Journée, Nesterov, Richtárik and Sepulchre
2010), from many starts. What an axis explains is then regressed out of every column (Mackey 2008),
so the next one maximises the adjusted variance of Zou, Hastie and Tibshirani (2006).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.iteration import fixed_point
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._sources.arrays import Array, reciprocal

TOLERANCE = 1e-6
_MAX_ITERATIONS = 20_000
_STARTS = 12
"""Of each of three kinds."""
_HEATS = ((3, 8), (12, 1))
"""Steps taken, and how many of the best starts go on."""
_HEAT_TOLERANCE = 1e-4
_SPENT = 1e-20
"""The share of a column's variance below which what is left is rounding."""

Shrink = Callable[[Array], tuple[Array, Array]]
"""From rows of loadings to their sparse versions, and the merit of each."""


@dataclass(frozen=True)
class SparseAxes:
    axes: Array
    variances: Array
    """What each axis adds to those before it."""
    error: float


def _largest(loadings: Array, count: int) -> tuple[Array, Array]:
    rows, kept = np.arange(len(loadings))[:, None], np.zeros_like(loadings)
    places = np.argpartition(np.abs(loadings), -count, axis=1)[:, -count:]
    kept[rows, places] = values = loadings[rows, places]
    return kept, np.sum(values**2, axis=1)


def _soft(loadings: Array, penalty: float) -> tuple[Array, Array]:
    """Where the penalty would leave nothing, the largest loading stays."""
    shrunk = loadings - np.clip(loadings, -penalty, penalty)
    merits = np.sum(shrunk**2, axis=1)
    if (empty := merits == 0).any():
        shrunk[empty], sizes = _largest(loadings[empty], 1)
        merits[empty] = sizes - penalty**2
    return shrunk, merits


def _unit(rows: Array) -> Array:
    return np.asarray(rows * reciprocal(np.linalg.norm(rows, axis=1))[:, None])


def _leading(matrix: Array, count: int) -> Array:
    """Return leading right singular vectors, through the smaller of the two products."""
    count = min(count, *matrix.shape)
    if len(matrix) >= matrix.shape[1]:
        return eigenpairs(matrix.T @ matrix, count).vectors
    return _unit(eigenpairs(matrix @ matrix.T, count).vectors @ matrix)


def _starts(root: Array, found: int) -> Array:
    """Return unit scores: of the leading axes, the columns nearest them and the largest columns."""
    top = root[: found + 2 * _STARTS]
    axes = _leading(top, _STARTS)
    scores = _unit(axes @ root.T)
    nearest = np.argsort(-np.abs(axes[:4]), axis=1, kind="stable")[:, : _STARTS // 4]
    largest = np.argsort(-np.einsum("ij,ij->j", root, root), kind="stable")[:_STARTS]
    columns = np.union1d(nearest, largest) if root.shape[1] > 4 * _STARTS else slice(None)
    return np.concatenate([scores, _unit(root[:, columns].T)])


def _support(root: Array, scores: Array, shrink: Shrink) -> tuple[Array, float]:
    """Return the columns of the best start's fixed point, and the size of its last step."""

    def step(scores: Array) -> tuple[Array, tuple[Array, Array]]:
        loadings, merits = shrink(scores @ root)
        columns = np.flatnonzero(loadings.any(axis=0))
        used = columns if 2 * len(columns) < root.shape[1] else slice(None)
        return _unit(loadings[:, used] @ root.T[used]), (loadings, merits)

    for steps, survivors in _HEATS:
        heat = fixed_point(step, scores, _HEAT_TOLERANCE, steps)
        scores = heat.point[np.argsort(-heat.result[1], kind="stable")[:survivors]]
    final = fixed_point(step, scores, TOLERANCE, _MAX_ITERATIONS)
    sizes = np.abs(final.result[0][0])
    return np.flatnonzero(sizes > 1e-12 * sizes.max()), final.change


def sparse_axes(root: Array, counts: Sequence[int | None], penalty: float | None) -> SparseAxes:
    """Return an axis for each count of non-zero entries; where that is None, for the penalty.

    `root` has the covariance matrix as its cross-product, and its rows in falling order of size.
    Without a penalty either, each axis gets half the largest loading that it would have had.
    """
    root, p, error = root.copy(order="F"), root.shape[1], 0.0
    axes, variances = np.zeros((len(counts), p)), np.zeros(len(counts))
    whole = np.einsum("ij,ij->j", root, root)
    for number, count in enumerate(counts):
        root[:, np.einsum("ij,ij->j", root, root) <= _SPENT * whole] = 0
        if not root.any():  # Nothing is left to explain: take the column least used so far.
            axes[number, np.argmin(np.abs(axes).sum(axis=0))] = 1
            continue
        starts = _starts(root, number)
        starts = starts[starts.any(axis=1)]
        if count is not None:
            shrink: Shrink = partial(_largest, count=count)
        else:
            own = np.abs(starts[0] @ root).max() / 2 if penalty is None else penalty
            shrink = partial(_soft, penalty=min(own, 2 * whole.max() ** 0.5))
        columns, change = _support(root, starts, shrink)
        # The penalty has chosen the columns. Their weights are not shrunk.
        axes[number, columns] = _leading(root[:, columns], 1)[0]
        scores = root @ axes[number]
        variances[number], error = scores @ scores, max(error, change)
        root -= np.outer(scores @ root / variances[number], scores).T
    return SparseAxes(axes * leading_phases(axes, 1e-5)[:, None] + 0.0, variances, error)
