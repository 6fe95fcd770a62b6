"""Samples regressed on a model's basis, over the cells that each of them has."""

import numpy as np
from scipy import optimize

from karhunen._sources.arrays import Array, reciprocal

_DEPENDENT = 1e-13


def grams(basis: Array, seen: Array | None) -> Array:
    """Return the basis's Gram matrix over each sample's cells, or the one that all share."""
    if seen is None:
        return np.asarray(basis @ basis.T)[None]
    mask = seen.reshape(len(seen), -1).astype(float)
    return np.stack([mask @ (basis * row).T for row in basis], axis=1)


def least_squares(cross: Array, gram: Array, nonnegative: bool) -> Array:
    """Solve each sample's normal equations."""
    values, vectors = np.linalg.eigh(gram)
    values = values * (values > _DEPENDENT * values[:, -1:])
    turned = (cross[:, None, :] @ vectors)[:, 0]
    scores = (vectors @ (turned * reciprocal(values))[:, :, None])[:, :, 0]
    if nonnegative:
        roots = np.sqrt(values)
        for row in np.flatnonzero((scores < 0).any(axis=1)):
            root, turn = roots[row % len(gram)], vectors[row % len(gram)]
            scores[row] = optimize.nnls(root[:, None] * turn.T, turned[row] * reciprocal(root))[0]
    return np.asarray(scores)


def added_squares(scores: Array, cross: Array, gram: Array) -> Array:
    """Return the sum of squares that each component explains beyond those before it."""
    every = np.broadcast_to(gram, (len(scores), *gram.shape[1:]))
    overlap = np.einsum("ir,irs,is->rs", scores, every, scores)
    reach, floor = np.sum(scores * cross, axis=0), _DEPENDENT * np.diag(overlap)
    added = np.zeros(len(reach))
    for j in range(len(reach)):
        if overlap[j, j] > floor[j]:
            added[j], shares = reach[j] ** 2 / overlap[j, j], overlap[j] / overlap[j, j]
            reach, overlap = reach - shares * reach[j], overlap - np.outer(shares, overlap[j])
    return added
