"""From scores back to rows: the row whose image lies nearest a point of feature space."""

import numpy as np
from sklearn.metrics.pairwise import euclidean_distances

from karhunen._models.nonlinear.kernel.axes import KernelAxes
from karhunen._sources.arrays import Array, reciprocal

TOLERANCE = 1e-5
"""Of the kernel's width, 1 / √γ."""
MAX_STEPS = 500
_NEIGHBOURS = 15
_RIDGE = 1e-2


def preimages(axes: KernelAxes, scores: Array) -> Array:
    """Return scaled rows and, in a last column, how far each was still moving."""
    if axes.kernel.name == "rbf":
        return _by_ascent(axes, scores)
    if axes.kernel.name == "linear":
        rows = (axes.centre + scores @ axes.mixtures.T) @ axes.reference
    else:
        rows = _from_neighbours(axes, scores)
    return np.asarray(np.c_[rows, np.zeros(len(rows))])


def _by_ascent(axes: KernelAxes, scores: Array) -> Array:
    """Maximise Σ βᵢ k(z, xᵢ), from the best reference row (Mika and others 1999).

    Their fixed-point step sets the direction. Its length is Barzilai and Borwein's, cut whenever
    the sum would fall, as the plain iteration can crawl or diverge.
    """
    mixtures = axes.centre + scores @ axes.mixtures.T
    against, width = axes.kernel.against(axes.reference), (axes.kernel.gamma or 1) ** -0.5

    def climb(points: Array, which: Array) -> tuple[Array, Array]:
        # The mixtures sum to one, and the kernel's values come less one.
        pulls = against(points) * mixtures[which]
        heights = pulls.sum(axis=1)
        pulls += mixtures[which]
        moves = pulls @ axes.reference - (heights + 1)[:, None] * points
        return heights, moves * reciprocal(np.abs(heights + 1))[:, None]

    points = axes.reference[np.argmax(axes.levels + scores @ axes.reference_scores.T, axis=1)]
    heights, moves = climb(points, np.arange(len(points)))
    lengths = np.ones(len(points))
    for _ in range(MAX_STEPS):
        sizes = np.linalg.norm(moves, axis=1) / width
        if not len(moving := np.flatnonzero(sizes > TOLERANCE)):
            break
        lengths[moving] = np.minimum(lengths[moving], 1 / sizes[moving])
        steps = moves[moving] * lengths[moving, None]
        reached, onward = climb(points[moving] + steps, moving)
        rose = reached >= heights[moving]
        bend = np.sum(steps * (moves[moving] - onward), axis=1)
        secant = np.where(
            bend > 0, np.sum(steps**2, axis=1) * reciprocal(bend), 4 * lengths[moving]
        )
        lengths[moving] = np.where(rose, secant, lengths[moving] / 4)
        points[moving[rose]] += steps[rose]
        heights[moving[rose]], moves[moving[rose]] = reached[rose], onward[rose]
    return np.asarray(np.c_[points, np.linalg.norm(moves, axis=1) / width])


def _from_neighbours(axes: KernelAxes, scores: Array) -> Array:
    """Mix the reference rows of nearest scores, in the proportions that best give these scores."""
    counts = np.flatnonzero(axes.centre)
    size = min(_NEIGHBOURS, len(counts))
    distances = euclidean_distances(scores, axes.reference_scores[counts], squared=True)
    near = counts[np.argpartition(distances, size - 1, axis=1)[:, :size]]
    offsets = axes.reference_scores[near] - scores[:, None]
    gram = offsets @ offsets.mT
    gram *= reciprocal(np.trace(gram, axis1=1, axis2=2))[:, None, None]
    shares = np.linalg.solve(gram + _RIDGE * np.eye(size), np.ones(size))
    shares /= shares.sum(axis=1, keepdims=True)
    return np.asarray(np.einsum("ij,ijk->ik", shares, axes.reference[near]))
