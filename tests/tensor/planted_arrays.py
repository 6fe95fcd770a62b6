"""Arrays whose factors are known."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def from_factors(factors):
    operands = [part for mode, each in enumerate(factors) for part in (each, [mode, 9])]
    return np.einsum(*operands, list(range(len(factors))))


def noisy(array, share, seed=1):
    return array + share * array.std() * np.random.default_rng(seed).standard_normal(array.shape)


def polyadic(shape, rank, seed=0, positive=False):
    rng = np.random.default_rng(seed)
    factors = [rng.standard_normal((size, rank)) for size in shape]
    factors = [np.maximum(each + 0.5, 0) for each in factors] if positive else factors
    return from_factors(factors), factors


def cored(shape, ranks, seed=0):
    rng = np.random.default_rng(seed)
    factors = [np.linalg.qr(rng.standard_normal(s))[0] for s in zip(shape, ranks, strict=True)]
    return np.einsum("abc,ia,jb,kc->ijk", rng.standard_normal(ranks), *factors), factors


def holed(array, share, seed=2):
    return np.where(np.random.default_rng(seed).random(array.shape) < share, np.nan, array)


def congruence(found, planted):
    """The worst component's product of cosines over the modes, under the best matching."""
    pairs = zip(found, planted, strict=True)
    cosines = np.abs(np.prod([a.T @ (b / np.linalg.norm(b, axis=0)) for a, b in pairs], axis=0))
    return cosines[linear_sum_assignment(-cosines)].min()


def overlap(found, planted):
    """The cosine of the widest angle between two spans, in the worst mode."""
    pairs = zip(found, planted, strict=True)
    return min(np.linalg.svd(np.linalg.qr(a)[0].T @ np.linalg.qr(b)[0])[1].min() for a, b in pairs)
