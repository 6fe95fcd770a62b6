"""The best of several starts of a PARAFAC or Tucker model, and the scores of samples on it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import linalg, optimize

from karhunen._models.tensor.algebra import modes
from karhunen._models.tensor.algebra.descent import Descent, Parts, Sweep, descend
from karhunen._models.tensor.algebra.forms import Form, tensorly
from karhunen._models.tensor.algebra.scaling import centre
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.threads import blas_for

_TRIAL_TOLERANCE = 1e-5
_TRIAL_ITERATIONS = 200
_TIE = 1e-10
_WORTH_COMPRESSING = 50_000
_BARELY_SEEN = 0.01
_DEPENDENT = 1e-13


@dataclass(frozen=True)
class Target:
    """What a model is fitted to."""

    values: Array
    """Centred and scaled, with a sum of squares of one, and zero in the blanks."""
    blanks: Array
    """Their places in the flattened array."""
    across: tuple[int, ...] = ()
    """The modes centred across. Blanks bias the means, so these are fitted with the model."""
    restraint: Array | float = 0.0
    """The weight with which each blank is drawn towards zero, where a seen cell has one."""

    def completed(self, fill: Array) -> tuple[Array, dict[int, Array]]:
        """Return the array with its blanks filled and centred anew, and the means taken off."""
        if not len(self.blanks):
            return self.values, {}
        values = self.values.copy()
        values.ravel()[self.blanks] = fill
        return values, centre(values, self.across)

    def first_fill(self) -> Array:
        return np.full(len(self.blanks), self.values.sum() / (self.values.size - len(self.blanks)))


@dataclass(frozen=True)
class Effort:
    starts: int
    tolerance: float
    max_iterations: int
    seed: int


@dataclass(frozen=True)
class Solution(Descent):
    fill: Array
    trial_losses: Array
    """What each start left unexplained when it was compared with the others."""
    weak: dict[int, Array]
    """By mode, the slices whose blanks were restrained."""


def solve(form: Form, target: Target, effort: Effort) -> Solution:
    """Run each start a little way, and the best of them to the end."""
    with tensorly().backend_context("numpy", local_threadsafe=True), blas_for(target.values.size):
        small, bases = _compressed(form, target)
        sweep, budget = partial(_sweep, form, small), effort.max_iterations
        tolerance = max(effort.tolerance, _TRIAL_TOLERANCE)
        trials = [
            descend(sweep, start, tolerance, min(budget, _TRIAL_ITERATIONS))
            for start in _starts(form, small, effort)
        ]
        losses = np.array([trial.loss for trial in trials])
        best = trials[int(np.argmax(losses <= losses.min() + _TIE))]
        if weak := _weak_slices(form, target, best.parts[:-1]):
            places = np.unravel_index(target.blanks, target.values.shape)
            is_weak = np.any([np.isin(places[mode], weak[mode]) for mode in weak], axis=0)
            # A prior that a cell is about as large as the others weighs noise over signal.
            small = replace(target, restraint=is_weak * np.clip(best.loss, 0, _BARELY_SEEN))
            best = replace(best, change=np.inf)
        best = _continue_descent(best, form, small, effort)
        if bases:
            losses += 1 - np.vdot(small.values, small.values)
            middle, *factors, fill = best.parts
            parts = [middle, *map(np.matmul, bases, factors), fill]
            # At least one sweep sees the whole array.
            done = min(best.iterations, budget - 1)
            best = _continue_descent(Descent(parts, np.inf, np.inf, done), form, target, effort)
        *parts, fill = best.parts
        parts = form.canonical(parts)
    return Solution(parts, best.loss, best.change, best.iterations, fill, losses, weak)


def _continue_descent(done: Descent, form: Form, target: Target, effort: Effort) -> Descent:
    left = effort.max_iterations - done.iterations
    if done.change <= effort.tolerance or left <= 0:
        return done
    more = descend(partial(_sweep, form, target), done.parts, effort.tolerance, left)
    return replace(more, iterations=done.iterations + more.iterations)


def _weak_slices(form: Form, target: Target, parts: Parts) -> dict[int, Array]:
    """Find slices in which some mixture of the components lies almost wholly in the blanks.

    Least squares would fit it to noise there, and put spikes in the factors.
    """
    if not len(target.blanks):
        return {}
    seen, weak = np.ones(target.values.shape, bool), {}
    seen.ravel()[target.blanks] = False
    for mode in range(1, seen.ndim):
        span = linalg.orth(form.basis(parts, mode).T).T
        least = np.linalg.eigvalsh(grams(span, modes.unfold(seen, mode)))[:, 0] if len(span) else 1
        if len(slices := np.flatnonzero(least < _BARELY_SEEN * seen.mean())):
            weak[mode] = slices
    return weak


def _compressed(form: Form, target: Target) -> tuple[Target, Parts]:
    """Return a large array on its leading subspaces, and their bases (Bro and Andersson 1998)."""
    shape = target.values.shape
    counts = [min(size, 2 * rank + 5) for size, rank in zip(shape, form.ranks, strict=True)]
    is_large = math.prod(shape) >= max(8 * math.prod(counts), _WORTH_COMPRESSING)
    if form.nonnegative or len(target.blanks) or not is_large:
        return target, []
    core, bases = modes.compressed(target.values, counts)
    return replace(target, values=core), bases


def _starts(form: Form, target: Target, effort: Effort) -> Iterator[Parts]:
    """Yield the leading directions of each mode, and then random ones."""
    fill, rng = target.first_fill(), np.random.default_rng(effort.seed)
    data = target.completed(fill)[0]
    for number in range(effort.starts):
        factors = [rng.standard_normal(shape) for shape in zip(data.shape, form.ranks, strict=True)]
        for mode, factor in enumerate(factors):
            if number == 0:
                count = min(factor.shape)
                factor[:, :count] = modes.leading_directions(data, mode, count)
            factors[mode] = modes.unit_columns(abs(factor) if form.nonnegative else factor)[0]
        yield [*form.start(data, factors), fill]


def _sweep(form: Form, target: Target, parts: Parts) -> Sweep:
    """Fit the completed array, then move each blank to the model (expectation-maximisation)."""
    *parts, fill = parts
    data = target.completed(fill)[0]
    swept = form.sweep(data, parts)
    change = penalty = 0.0
    if len(fill):
        model, filled = swept.parts[1] @ form.basis(swept.parts), data.take(target.blanks)
        move = model.take(target.blanks) / (1 + target.restraint) - filled
        fill, change = fill + move, float(np.linalg.norm(move))
        penalty = float(np.sum(target.restraint * filled**2))
    return Sweep([*swept.parts, fill], swept.loss + penalty, math.hypot(swept.change, change))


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
