"""Block Lanczos with full re-orthogonalisation and thick restarts (Wu and Simon 2000).

A small residual shows that a value is an eigenvalue, not that it is the largest. An eigenvector can
be missed only if the random start hardly overlaps it, and the Lanczos coefficients tell how small
that overlap would have to be. So a search goes on until it can name a ceiling, above which any one
eigenvalue has less than `CHANCE` of having been missed.

The bound is derived in exact arithmetic, for data that does not depend on the seed. It is evaluated
at the ceiling, beyond which it falls. Eigenvectors already found are taken out first, with an
allowance for their copies. The rule costs nothing where the spectrum has gaps, and up to a quarter
more passes on pure noise in float32.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from karhunen._linalg.basics.axes import extend_basis, random_extension, remove_overlaps
from karhunen._linalg.basics.eigenproblem import Spectrum, leading
from karhunen._linalg.kernels import ops
from karhunen._sources.arrays import Array, DType, double, epsilon
from karhunen._sources.source import Storage

_PATIENCE = 10
"""Where rounding may hold the ceiling up, it gets the passes of the residuals and so many more."""
CHANCE = 1e-9
"""Of a start that hides any one eigenvalue above the ceiling."""
SPARE_VECTORS = 4
"""A block shows that it has every copy of an eigenvalue only if it has this many more vectors."""
MIN_WIDTH = 2 * SPARE_VECTORS
_NEARLY, _REACH = 8, 30
"""An unwanted pair may count as found too, if its residual is at most `_NEARLY` targets and it
lies within `_REACH` residuals of the wanted ones, where its pole would hold the ceiling up."""
_WITNESSES = 24
_RUNG = 1.4
_ROOMY_BASIS = 2**23
"""Entries. A larger basis is restarted more often, to save memory."""


@dataclass(frozen=True)
class Problem:
    """The leading eigenpairs of a Hermitian operator, outside the span of `locked`."""

    apply: Callable[[Array], Array]
    locked: Array
    """Orthonormal rows, possibly none. They also set the dimension and the precision."""
    count: int
    targets: Callable[[Array], Array]
    """The error that each of these eigenvalues may have."""
    max_passes: int
    rng: np.random.Generator
    may_give_way: bool = False
    """Whether to stop as soon as the passes look too few."""
    min_passes: int = 0

    @property
    def dimension(self) -> int:
        return int(self.locked.shape[1] - len(self.locked))


def block_lanczos(problem: Problem, width: int, depth: int) -> Spectrum:
    """Solve with blocks of `width` vectors, and room for `depth` blocks between restarts.

    It stops when the residuals are small, and no larger eigenvalue can have been left behind. A
    block finds at most `width` copies of one, so a search that finds nearly so many is widened.
    """
    tries: list[Spectrum] = []
    while True:
        passes = sum(each.passes for each in tries)
        budget = replace(problem, max_passes=problem.max_passes - passes)
        spectrum, is_too_narrow = _iterate(budget, width, depth)
        tries.append(spectrum)
        if not is_too_narrow or spectrum.passes >= budget.max_passes:
            best = min(tries[::-1], key=lambda x: np.max(x.errors / problem.targets(x.values)))
            return replace(best, passes=passes + spectrum.passes)
        width, depth = min(4 * width, problem.count + MIN_WIDTH), max(depth // 2, 3)


def basis_size(count: int, width: int, depth: int) -> int:
    """Return how many vectors the basis holds before a restart."""
    return 2 * count + depth * width


def block_shape(count: int, n_columns: int, storage: Storage) -> tuple[int, int]:
    """Return the vectors in a block, and the blocks between restarts."""
    if storage in ("memory", "sparse"):
        width = min(max(16, 8 * (count // 32)), 64)
        width = MIN_WIDTH if storage == "memory" and count < SPARE_VECTORS else width
    else:  # Where a pass is dear and arithmetic is cheap, wide blocks save passes.
        width = max(32, min(count + 8, 128))
    if basis_size(count, width, 12) * n_columns <= _ROOMY_BASIS:
        return width, 12
    return min(width, max(MIN_WIDTH, count)), 6


def randomized_shape(count: int, oversamples: int) -> tuple[int, int]:
    """Return the width and depth for a search whose block holds all the components."""
    width = count + max(oversamples, MIN_WIDTH)
    return width, max(4, 192 // width)


def is_solved_turned(storage: Storage, n_rows: int, n_columns: int, dtype: DType) -> bool:
    """Whether to iterate on ZZᴴ, where keeping long vectors orthogonal would cost the most."""
    return storage == "sparse" and dtype.kind != "c" and 2 * n_rows < n_columns


def _iterate(problem: Problem, width: int, depth: int) -> tuple[Spectrum, bool]:
    """Run one search. Also return whether its blocks were too narrow for some tie."""
    count, dimension, dtype = problem.count, problem.dimension, problem.locked.dtype
    capacity = basis_size(count, width, depth)
    if capacity + width >= dimension:
        capacity = dimension
    first = len(problem.locked)
    stored = np.empty((first + capacity, problem.locked.shape[1]), dtype)
    stored[:first] = problem.locked
    basis, projected = stored[first:], np.zeros((capacity, capacity), double(dtype))
    block = start = random_extension(problem.locked, min(width, dimension), problem.rng)
    size, coupled, passes, next_check = 0, 0, 0, 0
    asymmetry = 0.0  # Shows the rounding in the products.
    history: list[tuple[int, float]] = []
    cycles, opening, deadline = list[Cycle](), slice(len(start)), problem.max_passes
    while True:
        newest = slice(size, size + len(block))
        basis[newest], size = block, newest.stop
        known = stored[: first + size]
        remainder = problem.apply(block).astype(dtype, copy=False)
        passes += 1
        # In exact arithmetic only the last two blocks overlap, so one full sweep cleans up.
        recent = known[first + coupled :]
        large = remove_overlaps(remainder, recent)
        length = float(np.linalg.norm(remainder))
        overlaps = remove_overlaps(remainder, known)
        overlaps[:, first + coupled :] += large
        coupled = newest.start
        projected[newest, :size] = overlaps[:, first:]
        own = projected[newest, newest]
        asymmetry = max(asymmetry, float(np.abs(own - own.conj().T).max()))

        is_last = size == dimension or passes >= deadline
        is_full = size + min(width, dimension - size) > capacity
        if size >= count and (is_last or is_full or passes >= next_check):
            poles, mixtures = ops.all_eigenpairs(projected[:size, :size])
            values, wanted = np.maximum(poles[:count], 0), mixtures[:count]
            if size == dimension:
                return Spectrum(values, wanted.astype(dtype) @ basis, 0 * values, passes), False
            residuals = _norms_of_mixtures(wanted[:, newest], remainder)
            targets, entries = problem.targets(values), mixtures[:, opening].conj().T
            shortfall = max(float(np.max(residuals / targets)), 1)
            history.append((passes, float(np.log(shortfall))))
            if problem.may_give_way and size > 2 * count:
                is_last |= _is_hopeless(history, problem.max_passes)
            if is_last or (shortfall == 1 and passes >= problem.min_passes):
                exits = mixtures[:, newest] @ np.transpose(np.linalg.qr(remainder.T, mode="r"))
                noise = 16 * epsilon(dtype) * np.abs(poles).max() + 4 * asymmetry
                ceiling = ceiling_of(
                    [*cycles, Cycle(poles, entries, exits)],
                    start @ basis[:size].conj().T @ mixtures[: count + width].conj().T,
                    targets,
                    noise,
                    dimension,
                )
                is_done = is_last or bool(np.all(ceiling - values <= targets))
                if is_done or fills_block(values, residuals, targets, noise, width):
                    vectors = wanted.astype(dtype) @ basis[:size]
                    return Spectrum(values, vectors, residuals, passes).below(ceiling), not is_done
                if targets[-1] < 4 * noise:
                    deadline = min(deadline, 2 * passes + _PATIENCE)
            # A step gains two digits at the very most, so the next checks could not succeed.
            next_check = passes + 1 + int(np.log10(shortfall) / 2)

        if size + width > dimension:
            block = random_extension(known, dimension - size, problem.rng)
        else:
            block = extend_basis(remainder, known, problem.rng, length)
        if is_full:
            cycles.append(Cycle(poles, entries, mixtures[:, newest] @ (remainder @ block.conj().T)))
            kept = min(count + (capacity - count) // 3, capacity - width)
            basis[:kept] = mixtures[:kept].astype(dtype) @ basis[:size]
            projected[:kept, :kept], size, coupled = np.diag(poles[:kept]), kept, 0
            opening = slice(kept, kept + width)


def _is_hopeless(history: list[tuple[int, float]], max_passes: int) -> bool:
    """Whether even twice the recent rate of convergence would not be enough."""
    if len(history) < 3 or history[-1][0] < max_passes / 4:
        return False
    (then, before), (now, shortfall) = history[-3], history[-1]
    return 2 * (before - shortfall) / (now - then) * (max_passes - now) < shortfall


def _norms_of_mixtures(mixtures: Array, vectors: Array) -> Array:
    """Return the row norms of `mixtures @ vectors`."""
    vectors = vectors.astype(double(vectors.dtype), copy=False)
    gram = vectors @ vectors.conj().T
    squares = np.sum((mixtures @ gram) * mixtures.conj(), axis=1).real
    # The quadratic form cannot resolve less than its own rounding.
    rounding = 1e-15 * np.abs(mixtures) ** 2 @ gram.diagonal().real
    if np.all(squares > 100 * rounding):
        return np.asarray(np.sqrt(squares))
    return np.asarray(np.linalg.norm(mixtures @ vectors, axis=1))


# How large an eigenvalue a Krylov iteration can have left behind. A small residual shows that a
# value is an eigenvalue, and not that none is larger. But the Lanczos relation ties an
# eigenvector's overlap g with the random start to its overlap y with the next block: g = F(λ) y,
# where |y| ≤ 1. So there is no eigenvalue where F is smaller than a random overlap can well be (van
# Dorsselaer, Hochstenbach and van der Vorst 2001, for a start of one vector). F falls as λ rises
# beyond its poles, which are the Ritz values.


@dataclass(frozen=True)
class Cycle:
    """The Ritz pairs at a restart, or at the end."""

    values: Array
    entries: Array
    """Their overlaps with the cycle's first block, a column each."""
    exits: Array
    """Their residuals in terms of the block after its last, a row each."""

    def passed(self, level: float, entries: Array) -> Array:
        return np.asarray(entries / (level - self.values) @ self.exits)


def start_generator(seed: int) -> np.random.Generator:
    """Return a generator that is independent of data drawn from the very same seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(b"karhunen")))


def _least_overlap(width: int, copies: int, dimension: int) -> float:
    """Return the overlap that a random block has with a vector beside `copies` others.

    It follows from a Gaussian matrix's least singular value (Chen and Dongarra 2005, lemma 4.1).
    """
    freedom = width - copies
    singular = math.exp((math.log(CHANCE) + math.lgamma(freedom + 1)) / freedom) / width**0.5
    return float(singular / ((copies + 1) * dimension) ** 0.5)


def ceiling_of(
    cycles: Sequence[Cycle], overlaps: Array, targets: Array, noise: float, dimension: int
) -> float:
    """Return the level above which all eigenvalues have been found.

    `overlaps` are those of the start with the leading Ritz vectors, a column each. The wanted
    ones come first, and have `targets` for their errors. `noise` is the rounding in a value.
    """
    last, width, count = cycles[-1], len(overlaps), len(targets)
    residuals = np.linalg.norm(last.exits[: overlaps.shape[1]], axis=1)
    depths = last.values[count - 1] - last.values[: len(residuals)]
    is_neighbour = (residuals <= _NEARLY * targets[-1]) & (depths < _REACH * residuals)
    size = min(count + leading(is_neighbour[count:]), len(last.values) - 1)
    values, radii = last.values[:size], 2 * residuals[:size] + noise
    # Leading pairs that stand apart from all below them have been found, if their ties are few.
    copies = np.triu(np.cumsum(_ties(values, radii), axis=1)).max(axis=0, initial=0)
    is_apart = np.minimum.accumulate(values - radii) > last.values[1 : size + 1]
    cuts = np.r_[0, 1 + np.flatnonzero(is_apart & (copies <= width - SPARE_VECTORS))]

    def ceiling_given(n_found: int) -> float:
        most = int(copies[n_found - 1]) if n_found else 0
        witnesses = slice(min(width, most + _WITNESSES))
        least = _least_overlap(witnesses.stop, most, dimension)
        known = Cycle(values[:n_found], overlaps[witnesses, :n_found], last.exits[:n_found])

        def is_excluded(level: float) -> bool:
            transfer = cycles[0].passed(level, cycles[0].entries[witnesses])
            for cycle in cycles[1:]:
                transfer = cycle.passed(level, transfer @ cycle.entries)
            transfer -= known.passed(level, known.entries)  # The poles of those found.
            return bool(np.isfinite(transfer).all() and np.linalg.norm(transfer, 2) <= least)

        lowest = min(n_found, count - 1)
        edge = slice(lowest, max(n_found, lowest + 1))
        base = float(last.values[lowest])
        margin = max(np.max(last.values[edge] - base + residuals[edge]), noise / 256, 1e-300)
        while math.isfinite(margin) and not is_excluded(base + margin):
            margin *= _RUNG
        return base + float(margin)

    with np.errstate(all="ignore"):
        return min(map(ceiling_given, {int(cuts[cuts <= count][-1]), int(cuts[-1])}))


def _ties(values: Array, radii: Array) -> Array:
    """Return which pairs of values may be copies of one eigenvalue."""
    return np.asarray(np.abs(values - values[:, None]) <= np.maximum(radii, radii[:, None]))


def fills_block(values: Array, residuals: Array, targets: Array, noise: float, width: int) -> bool:
    """Whether some value has so many copies that only a wider block could show it has no more."""
    # Copies agree far more closely than their residuals; those of the last would displace nothing.
    copies = _ties(values, residuals / 4 + noise).sum(axis=1)
    return bool(np.any((copies > width - SPARE_VECTORS) & (values - values[-1] > targets[-1] / 2)))
