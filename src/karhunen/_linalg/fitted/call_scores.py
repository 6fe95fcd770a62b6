"""The scores of genotypes, by least squares on the calls that each sample has."""

import numpy as np

from karhunen._linalg.blanks.filler import UNSHRUNK
from karhunen._linalg.kernels import ops
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._linalg.solvers.call_matrix import CallMatrix, count_codes
from karhunen._sources.arrays import Array
from karhunen._sources.calls import BLANK, Calls
from karhunen._sources.memory import reserve
from karhunen._sources.threads import runs

_ENTRIES_AT_ONCE = 2**22
_CALLS_FOR_A_COMPONENT = 10


def suits_calls(calls: Calls, count: int) -> bool:
    """Whether `scores_of_calls` suits so many components, as its work grows with their square."""
    is_few = count <= 48 or calls.n_samples * count * count <= 2**24
    return is_few and 0 < 4 * count <= len(calls.places)


def scores_of_calls(calls: Calls, mean: Array, gain: Array, axes: Array) -> Array:
    """With B the axes at a sample's blanks, and t the scores of its other calls: (I - BBᵀ)⁻¹ t.

    A sample with too few calls to be placed gets NaN.
    """
    projections = CallMatrix.standardised(calls, mean, gain).combine_variants(axes).T
    return _allowing_for_blanks(calls, axes, projections)


def distances_of_calls(calls: Calls, fitted: Decomposition) -> Array:
    """Return each sample's T², SPE and squared distance from the centre, as three rows.

    The SPE is what the scores leave of the sum of squares, so most of the variance must be left.
    """
    matrix = CallMatrix.standardised(calls, fitted.centre.value, fitted.gain)
    projections = matrix.combine_variants(fitted.axes).T
    scores = _allowing_for_blanks(calls, fitted.axes, projections)
    (squares,) = CallMatrix(calls, matrix.levels**2).combine_variants(
        np.ones((1, len(fitted.gain)))
    )
    spe = np.maximum(squares - np.vecdot(scores, projections), 0)
    return np.array([scores**2 @ fitted.deviations**-2, spe, spe + np.vecdot(scores, scores)])


def _allowing_for_blanks(calls: Calls, axes: Array, projections: Array) -> Array:
    """Return the scores by least squares, from those with every blank at its mean."""
    (k, p), n, scores = axes.shape, calls.n_samples, projections.copy()
    if not len(gappy := np.flatnonzero(count_codes(calls)[:, BLANK])):
        return scores
    reserve(2 * n * (k + 1) ** 2, f"Placing {n:,} samples", "Pass fewer at a time.")
    # The products of each two axes are summed over a sample's blanks. An axis of ones counts them.
    own = np.vstack([axes[:, gappy], np.ones(len(gappy))], dtype=np.float32)
    left, right = (np.r_[each, k] for each in np.triu_indices(k))
    sums = np.empty((len(left), n), np.float32)
    blanks = CallMatrix.of_blanks(calls.select(gappy))
    for some in runs(len(left), ops.SLAB * max(_ENTRIES_AT_ONCE // (ops.SLAB * max(n, p)), 1)):
        sums[some] = blanks.combine_variants(own[left[some]] * own[right[some]])
    is_thin = p - sums[-1] < min(_CALLS_FOR_A_COMPONENT * k, p / 2)
    sums[:, is_thin] = 0
    for rows in runs(n, max(_ENTRIES_AT_ONCE // (4 * k * k), 1)):
        lost = np.empty((rows.stop - rows.start, k, k))
        lost[:, left[:-1], right[:-1]] = lost[:, right[:-1], left[:-1]] = sums[:-1, rows].T
        scores[rows] = np.linalg.solve(np.eye(k) - UNSHRUNK * lost, scores[rows, :, None])[..., 0]
    scores[is_thin] = np.nan
    return scores
