"""Block Lanczos with full re-orthogonalisation and thick restarts (Wu and Simon 2000)."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from karhunen._linalg.orthogonal import extension, random_extension, remove_overlaps
from karhunen._linalg.spectrum import Spectrum
from karhunen._sources.arrays import Array, double


@dataclass(frozen=True)
class Problem:
    """The leading eigenpairs of a Hermitian operator, outside the span of `locked`."""

    apply: Callable[[Array], Array]
    locked: Array
    """Orthonormal rows, possibly none. They also set the dimension and the precision."""
    count: int
    targets: Callable[[Array], Array]
    """The residual that each of these eigenvalues has to reach."""
    max_passes: int
    rng: np.random.Generator
    may_give_way: bool = False
    """Whether to stop as soon as the passes look too few."""

    @property
    def dimension(self) -> int:
        return int(self.locked.shape[1] - len(self.locked))


def block_lanczos(problem: Problem, width: int, depth: int) -> Spectrum:
    """Solve with blocks of `width` vectors, and room for `depth` blocks between restarts.

    A block finds at most `width` copies of a repeated eigenvalue, and the residuals do not show
    that more exist. So whenever that many look equal, the search is repeated with wider blocks.
    """
    passes = 0
    while True:
        found = _iterate(replace(problem, max_passes=problem.max_passes - passes), width, depth)
        passes += found.passes
        margins = 10 * np.maximum(problem.targets(found.values), found.errors)
        runs = max(problem.count - width, 0)
        spreads = found.values[:runs] - found.values[width - 1 : width - 1 + runs]
        # Copies of the last wanted eigenvalue would displace nothing.
        drops = found.values[:runs] - found.values[-1]
        doubtful = (spreads <= margins[:runs]) & (drops > problem.targets(found.values)[:runs])
        has_given_way = problem.may_give_way and np.any(
            found.errors > problem.targets(found.values)
        )
        if has_given_way or not doubtful.any():
            return replace(found, passes=passes)
        if passes >= problem.max_passes:
            errors = np.maximum(found.errors, found.values[np.argmax(doubtful)] - found.values)
            return replace(found, errors=errors, passes=passes)
        width, depth = min(4 * width, problem.count), max(depth // 2, 3)


def basis_size(count: int, width: int, depth: int) -> int:
    return 2 * count + depth * width


def _iterate(problem: Problem, width: int, depth: int) -> Spectrum:
    count, dimension, dtype = problem.count, problem.dimension, problem.locked.dtype
    capacity = basis_size(count, width, depth)
    if capacity + width >= dimension:
        capacity = dimension
    first = len(problem.locked)
    stored = np.empty((first + capacity, problem.locked.shape[1]), dtype)
    stored[:first] = problem.locked
    basis, projected = stored[first:], np.zeros((capacity, capacity), double(dtype))
    block = random_extension(problem.locked, min(width, dimension), problem.rng)
    size, coupled, passes, next_check = 0, 0, 0, 0
    history: list[tuple[int, float]] = []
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
        projected[newest, :size] = overlaps[:, first:]  # The lower triangle is all `eigh` reads.

        is_last = size == dimension or passes >= problem.max_passes
        is_full = size + min(width, dimension - size) > capacity
        if size >= count and (is_last or is_full or passes >= next_check):
            values, mixtures = np.linalg.eigh(projected[:size, :size])
            values, mixtures = np.maximum(values[::-1], 0), mixtures[:, ::-1].conj().T
            residuals = _norms_of_mixtures(mixtures[:count, newest], remainder)
            residuals *= size < dimension
            shortfall = np.max(residuals / problem.targets(values[:count]))
            history.append((passes, float(np.log(max(shortfall, 1)))))
            if (
                problem.may_give_way
                and size > 2 * count
                and _is_hopeless(history, problem.max_passes)
            ):
                is_last = True
            if is_last or shortfall <= 1:
                vectors = mixtures[:count].astype(dtype) @ basis[:size]
                return Spectrum(values[:count], vectors, residuals, passes)
            # A step gains two digits at the very most, so the next checks could not succeed.
            next_check = passes + 1 + int(np.log10(shortfall) / 2)

        if size + width > dimension:
            block = random_extension(known, dimension - size, problem.rng)
        else:
            block = extension(remainder, known, problem.rng, length)
        if is_full:
            kept = min(count + (capacity - count) // 3, capacity - width)
            basis[:kept] = mixtures[:kept].astype(dtype) @ basis[:size]
            projected[:kept, :kept], size, coupled = np.diag(values[:kept]), kept, 0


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
