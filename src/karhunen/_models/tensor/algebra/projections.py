"""The projections of multilinear PCA. Samples lie along mode 0, centred, and of total size one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from karhunen._linalg.basics.iteration import Outcome, fixed_point
from karhunen._models.tensor.algebra import modes
from karhunen._models.tensor.algebra.descent import Descent, Parts, Sweep, descend, distance
from karhunen._models.tensor.algebra.modes import unit_columns
from karhunen._models.tensor.algebra.search import Effort
from karhunen._sources.arrays import Array, reciprocal

_NEGLIGIBLE = 1e-12
_FULL_WEIGHT, _NO_WEIGHT = 3, 5
"""In robust standard deviations above the median distance."""
_MAD_TO_SD = 1.4826
_FLOOR = 1e-3
"""Of a typical distance: what an exact fit leaves is rounding, and has no outliers."""
_RESCALINGS = 10
"""After so many steps the median and spread are held, as in a small sample they can cycle."""
_REWEIGHTINGS = 300
_WEIGHT_TOLERANCE = 1e-6


def standard(
    data: Array, ranks: Sequence[int], effort: Effort, start: Parts | None = None
) -> Descent:
    """Maximise the projected variance, mode by mode (Lu, Plataniotis and Venetsanopoulos 2008)."""

    def sweep(before: Parts) -> Sweep:
        factors, moves = list(map(modes.nearest_orthonormal, before)), []
        for j, old in enumerate(before):
            partial = modes.projected(data, [None, *factors], j + 1)
            new = modes.leading(partial, j + 1, ranks[j])
            factors[j] = new @ modes.nearest_orthonormal(new.T @ old)
            slices = factors[j].T @ modes.unfold(partial, j + 1)
            held = slices @ slices.T
            # Weighted by variance, so that directions without any may wander.
            moves.append((factors[j] - old) @ _root(held))
        return Sweep(factors, -float(np.trace(held)), distance(moves))

    start = start or modes.compressed(data, [None, *ranks])[1]
    found = descend(sweep, start, effort.tolerance, effort.max_iterations)
    turns = modes.principal_turns(modes.projected(data, [None, *found.parts]), range(1, data.ndim))
    return replace(found, parts=list(map(np.matmul, found.parts, turns)))


def _root(gram: Array) -> Array:
    values, vectors = np.linalg.eigh(gram)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def nonnegative(data: Array, ranks: Sequence[int], effort: Effort) -> Descent:
    """The same, with no negative entry (Panagakis, Kotropoulos and Arce 2010)."""

    def sweep(before: Parts) -> Sweep:
        factors, moves = list(before), []
        for j, old in enumerate(before):
            scatter = modes.scatter(modes.projected(data, [None, *factors], j + 1), j + 1)
            factors[j], held = disjoint_steps(scatter, old)
            moves.append((factors[j] - old) * np.sqrt(held))
        return Sweep(factors, -float(held.sum()), distance(moves))

    rng = np.random.default_rng(effort.seed)
    start = [
        disjoint_start(modes.scatter(data, j + 1), rank, effort.starts, rng)
        for j, rank in enumerate(ranks)
    ]
    found = descend(sweep, start, effort.tolerance, effort.max_iterations)
    core = modes.projected(data, [None, *found.parts])
    sizes = (np.diag(modes.scatter(core, mode)) for mode in range(1, data.ndim))
    orders = (np.argsort(-each, kind="stable") for each in sizes)
    return replace(found, parts=[f[:, order] for f, order in zip(found.parts, orders, strict=True)])


def uncorrelated(data: Array, count: int, share: float, effort: Effort) -> Descent:
    """Find up to `count` outer products in turn, until their scores hold `share` of the variance.

    Each has the most variance among those whose scores are uncorrelated with the earlier ones
    (Lu, Plataniotis and Venetsanopoulos 2009).
    """
    earlier, found = np.zeros((len(data), 0)), list[Descent]()
    while len(found) < count and -sum(each.loss for each in found) < share:
        rest = data - np.tensordot(earlier, np.tensordot(earlier, data, (0, 0)), 1)
        start = modes.compressed(rest, [None, *[1] * (data.ndim - 1)])[1]
        found.append(_next_projection(data, earlier, start, effort))
        scores = modes.projected(data, [None, *found[-1].parts]).reshape(-1, 1)
        if np.linalg.norm(scores) > _NEGLIGIBLE:
            earlier = np.c_[earlier, modes.unit_columns(scores)[0]]
    return Descent(
        [np.hstack(columns) for columns in zip(*(each.parts for each in found), strict=True)],
        sum(each.loss for each in found),
        max(each.change for each in found),
        max(each.iterations for each in found),
    )


def _next_projection(data: Array, earlier: Array, start: Parts, effort: Effort) -> Descent:
    def sweep(before: Parts) -> Sweep:
        vectors = [modes.unit_columns(each)[0] for each in before]
        for j, old in enumerate(before):
            partial = modes.projected(data, [None, *vectors], j + 1).reshape(len(data), -1)
            directions, sizes, _ = np.linalg.svd(partial.T @ earlier, full_matrices=False)
            barred = directions[:, sizes > _NEGLIGIBLE * np.linalg.norm(partial)]
            new = modes.leading(partial - partial @ barred @ barred.T, 1, 1)
            if np.linalg.norm(barred.T @ new) > _NEGLIGIBLE:  # There is no variance left to find.
                new = np.linalg.qr(np.c_[barred, new])[0][:, -1:]
            vectors[j] = new if np.vdot(new, old) >= 0 else -new
        size = float(np.linalg.norm(partial @ vectors[-1]))
        return Sweep(vectors, -(size**2), size * distance(list(map(np.subtract, vectors, before))))

    return descend(sweep, start, effort.tolerance, effort.max_iterations)


def central_half(data: Array) -> Array:
    """Return a weight of one for the nearer half of the samples, centred on their median."""
    distances = np.linalg.norm(modes.unfold(data, 0), axis=1)
    return np.asarray(distances <= np.sort(distances)[len(data) // 2], float)


def weighted(data: Array, weights: Array) -> Array:
    """Return the samples about their weighted mean, times the roots of their weights."""
    rows = data - np.tensordot(weights / weights.sum(), data, 1)
    rows *= modes.along(np.sqrt(weights), 0, data.ndim)
    return np.asarray(rows / (np.linalg.norm(rows) or 1))


def robust(data: Array, ranks: Sequence[int], effort: Effort) -> Outcome[Descent]:
    """Reweight whole samples (after Inoue, Hara and Urahama 2009). The point is the weights."""
    factors: Parts = []
    norms: list[tuple[Array, Array]] = []

    def step(weights: Array) -> tuple[Array, Descent]:
        found = standard(weighted(data, weights), ranks, effort, factors)
        factors[:] = found.parts
        rows = data - np.tensordot(weights / weights.sum(), data, 1)
        whole = np.sum(modes.unfold(rows, 0) ** 2, axis=1)
        within = np.sum(modes.unfold(modes.projected(rows, [None, *factors]), 0) ** 2, axis=1)
        # Far along the model counts too: a cluster of outliers can claim a component of its own.
        # The cube root of a sum of squares is about normal (Wilson and Hilferty 1931).
        roots = np.cbrt([np.maximum(whole - within, 0), whole])
        if len(norms) < _RESCALINGS:
            middle = np.median(roots, axis=1, keepdims=True)
            spread = _MAD_TO_SD * np.median(np.abs(roots - middle), axis=1, keepdims=True)
            norms.append((middle, np.maximum(spread, _FLOOR * (middle[1, 0] or roots[1].mean()))))
        middle, spread = norms[-1]
        excess = np.max((roots - middle) / spread, axis=0)
        fading = np.clip((excess - _FULL_WEIGHT) / (_NO_WEIGHT - _FULL_WEIGHT), 0, 1)
        return (1 - fading**2) ** 2, found

    return fixed_point(step, central_half(data), _WEIGHT_TOLERANCE, _REWEIGHTINGS)


_STEPS = 20


def disjoint_steps(scatter: Array, factor: Array) -> tuple[Array, Array]:
    """Return a factor that holds no less, and what each of its columns holds.

    Orthonormal columns with no negative entry share no row, so this is a clustering of the rows
    (Pompili and others 2014).
    """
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
