"""Orthonormal columns with no negative entry that hold the most of a scatter matrix.

No two such columns share a row, so this is a clustering of the rows (Pompili and others 2014).
"""

import numpy as np

from karhunen._models.tensor.algebra.modes import unit_columns
from karhunen._sources.arrays import Array, reciprocal

_STEPS = 20


def disjoint_steps(scatter: Array, factor: Array) -> tuple[Array, Array]:
    """Return a factor that holds no less, and what each of its columns holds."""
    rows, whole = np.arange(len(scatter)), np.diag(scatter)
    for _ in range(_STEPS):
        image = scatter @ factor
        pull = image * np.sqrt(reciprocal(np.sum(factor * image, axis=0)))
        owner, strength = pull.argmax(axis=1), np.maximum(pull.max(axis=1), 0)
        members = np.bincount(owner[strength > 0], minlength=factor.shape[1])
        for empty in np.flatnonzero(members == 0):
            # It takes the row that is served worst, of those that can be spared.
            is_spare = (strength == 0) | (members[owner] > 1)
            row = np.argmax(np.where(is_spare, whole - strength**2, -np.inf))
            members[owner[row]] -= strength[row] > 0
            owner[row], strength[row], members[empty] = empty, 1, 1
        factor = np.zeros_like(factor)
        factor[rows, owner] = strength
        factor = unit_columns(factor)[0]
    return factor, np.maximum(np.sum(factor * (scatter @ factor), axis=0), 0)


def disjoint_start(scatter: Array, count: int, starts: int, rng: np.random.Generator) -> Array:
    """Return the best of several starts, each seeded with rows as k-means++ would draw them."""
    whole, trials = np.diag(scatter), []
    for _ in range(starts):
        seeds, unserved = np.zeros((len(scatter), count)), whole
        for column in seeds.T:
            row = np.argmax(unserved / rng.exponential(size=len(whole)))
            column[row] = 1
            served = np.maximum(scatter[row], 0) ** 2 / (whole[row] or 1)
            unserved = np.minimum(unserved, whole - served)
        trials.append(disjoint_steps(scatter, seeds))
    return max(trials, key=lambda trial: trial[1].sum())[0]
