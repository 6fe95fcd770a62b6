"""Block Lanczos with full re-orthogonalisation and thick restarts (Wu and Simon 2000)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from karhunen._linalg.basics.orthogonal import extension, random_extension, remove_overlaps
from karhunen._linalg.basics.spectrum import Spectrum
from karhunen._linalg.kernels.spectrum import leading_pairs
from karhunen._linalg.solvers.ceiling import SPARE_VECTORS, Cycle, ceiling_of, fills_block
from karhunen._sources.arrays import Array, double, epsilon

MIN_WIDTH = 2 * SPARE_VECTORS
_PATIENCE = 10
"""Where rounding may hold the ceiling up, it gets the passes of the residuals and so many more."""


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
        found, is_too_narrow = _iterate(budget, width, depth)
        tries.append(found)
        if not is_too_narrow or found.passes >= budget.max_passes:
            best = min(tries[::-1], key=lambda x: np.max(x.errors / problem.targets(x.values)))
            return replace(best, passes=passes + found.passes)
        width, depth = min(4 * width, problem.count + MIN_WIDTH), max(depth // 2, 3)


def basis_size(count: int, width: int, depth: int) -> int:
    return 2 * count + depth * width


def _iterate(problem: Problem, width: int, depth: int) -> tuple[Spectrum, bool]:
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
            poles, mixtures = _ritz_pairs(projected[:size, :size])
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
            block = extension(remainder, known, problem.rng, length)
        if is_full:
            cycles.append(Cycle(poles, entries, mixtures[:, newest] @ (remainder @ block.conj().T)))
            kept = min(count + (capacity - count) // 3, capacity - width)
            basis[:kept] = mixtures[:kept].astype(dtype) @ basis[:size]
            projected[:kept, :kept], size, coupled = np.diag(poles[:kept]), kept, 0
            opening = slice(kept, kept + width)


def _ritz_pairs(lower: Array) -> tuple[Array, Array]:
    """Return all the eigenpairs, largest first, of the matrix with this lower triangle."""
    if found := leading_pairs(np.where(np.tri(len(lower), dtype=bool), lower, lower.T), len(lower)):
        return found
    values, vectors = np.linalg.eigh(lower)
    return values[::-1], vectors[:, ::-1].conj().T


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
