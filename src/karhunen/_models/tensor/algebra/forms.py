"""The PARAFAC and Tucker models as TensorLy fits them, one sweep at a time.

A model's parts are its weights or its core, then a factor with unit columns for each mode.
"""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from karhunen._models.tensor.algebra import modes
from karhunen._models.tensor.algebra.descent import Parts, Sweep, distance
from karhunen._sources.arrays import Array
from karhunen._sources.extras import require

_RIDGE = 1e-14
"""Keeps the normal equations solvable when the data has fewer components than the model."""
_EXACT = 1e-13
"""A loss that is all rounding, as it is a difference of sums of squares near one."""
_INNER_STEPS = 5
_CORE_STEPS = 25
_SMALL = 300


def tensorly(module: str = "") -> Any:
    library = require("tensorly", "tensor")
    return require(f"tensorly.{module}", "tensor") if module else library


@dataclass(frozen=True)
class Polyadic:
    """A sum of outer products."""

    ranks: tuple[int, ...]
    nonnegative: tuple[int, ...]

    def start(self, data: Array, factors: Parts) -> Parts:
        return [np.full(self.ranks[0], self.ranks[0] ** -0.5), *factors]

    @staticmethod
    def basis(parts: Parts, mode: int = 0) -> Array:
        """Return what each column of a mode's factor multiplies, as rows."""
        others = [factor for other, factor in enumerate(parts[1:]) if other != mode]
        return np.asarray(parts[0][:, None] * modes.outer_rows(others))

    def sweep(self, data: Array, parts: Parts) -> Sweep:
        weights, *factors = parts
        start = [factors[0] * weights, *factors[1:]]
        if self.nonnegative:
            for mode, factor in enumerate(start):
                # A component that has died is kept just alive, so that it can grow again.
                factor = np.maximum(factor, 0) if mode in self.nonnegative else factor
                start[mode] = factor + _RIDGE * ~factor.any(axis=0)
            fitted, explained = self._constrained(data, start)
            loss = float(np.vdot(data, data)) - explained
        else:
            (_, fitted), errors = tensorly("decomposition").parafac(
                data, len(weights), 1, init=(None, start), l2_reg=_RIDGE, return_errors=True
            )
            loss = float(errors[-1] ** 2 * np.vdot(data, data))
        units, lengths = zip(*map(modes.unit_columns, fitted), strict=True)
        sizes = np.prod(lengths, axis=0)
        moves = [(new - old) * sizes for new, old in zip(units, factors, strict=True)]
        change = distance([sizes - weights, *moves])
        if loss < _EXACT:
            # Components to spare trade rounding errors without end, while their sum stays put.
            misfit = units[0] @ self.basis([sizes, *units]) - modes.unfold(data, 0)
            change = min(change, distance([misfit]))
        return Sweep([sizes, *units], loss, change)

    def _constrained(self, data: Array, factors: Parts) -> tuple[Parts, float]:
        """Update each factor in turn. TensorLy's loop stops at a singular system in a free mode."""
        for mode, factor in enumerate(factors):
            gram = np.prod([f.T @ f for other, f in enumerate(factors) if other != mode], axis=0)
            cross = tensorly().tenalg.unfolding_dot_khatri_rao(data, (None, factors), mode)
            if mode in self.nonnegative:
                factors[mode] = _nonnegative_step(cross, gram, factor)
            else:
                factors[mode] = cross @ np.linalg.pinv(gram, hermitian=True)
        return factors, float(np.vdot(factors[-1], 2 * cross - factors[-1] @ gram))

    def canonical(self, parts: Parts) -> Parts:
        """Order by weight. The first mode that may be negative takes the signs left over."""
        order = np.argsort(-parts[0], kind="stable")
        weights, *factors = (part[..., order] for part in parts)
        free = [mode for mode in range(len(factors)) if mode not in self.nonnegative]
        for mode in free[1:]:
            signs = modes.column_signs(factors[mode])
            factors[mode], factors[free[0]] = factors[mode] * signs, factors[free[0]] * signs
        return [weights, *factors]


@dataclass(frozen=True)
class Cored:
    """A small core, multiplied by a factor in each mode."""

    ranks: tuple[int, ...]
    nonnegative: tuple[int, ...]
    """Every mode or none."""

    def start(self, data: Array, factors: Parts) -> Parts:
        if not self.nonnegative:
            factors = list(map(modes.nearest_orthonormal, factors))
            return [modes.projected(data, factors), *factors]
        core = np.abs(modes.projected(data, [np.linalg.pinv(each).T for each in factors]))
        return [core / (np.linalg.norm(modes.expanded(core, factors)) or 1), *factors]

    @staticmethod
    def basis(parts: Parts, mode: int = 0) -> Array:
        others = [None if other == mode else factor for other, factor in enumerate(parts[1:])]
        return modes.unfold(modes.expanded(parts[0], others), mode)

    def sweep(self, data: Array, parts: Parts) -> Sweep:
        update = self._constrained if self.nonnegative else self._orthogonal
        (core, *factors), explained = update(data, parts)
        steps = map(np.subtract, factors, parts[1:])
        moves = [step @ modes.unfold(core, mode) for mode, step in enumerate(steps)]
        loss = float(np.vdot(data, data)) - explained
        return Sweep([core, *factors], loss, distance([core - parts[0], *moves]))

    def _orthogonal(self, data: Array, parts: Parts) -> tuple[Parts, float]:
        start = (parts[0], list(map(modes.nearest_orthonormal, parts[1:])))
        (core, factors), _ = tensorly("decomposition").partial_tucker(
            data, self.ranks, n_iter_max=1, init=start
        )
        # Each factor is turned to face the last one, as only its span has been found.
        pairs = zip(factors, parts[1:], strict=True)
        turns = [modes.nearest_orthonormal(new.T @ old) for new, old in pairs]
        factors = [factor @ turn for factor, turn in zip(factors, turns, strict=True)]
        return [modes.projected(core, turns), *factors], float(np.vdot(core, core))

    def _constrained(self, data: Array, parts: Parts) -> tuple[Parts, float]:
        core, *factors = (np.maximum(part, 0) for part in parts)
        for mode, factor in enumerate(factors):
            slices = modes.unfold(core, mode).T
            cross = modes.unfold(modes.projected(data, factors, mode), mode) @ slices
            others = modes.projected(core, [each.T @ each for each in factors], mode)
            factor = _nonnegative_step(cross, modes.unfold(others, mode) @ slices, factor)
            dead = ~factor.any(axis=0)
            factors[mode], lengths = modes.unit_columns(np.where(dead, 1, factor))
            core = core * modes.along(lengths * ~dead, mode, core.ndim)
        grams = [each.T @ each for each in factors]
        cross = modes.projected(data, factors)
        rate = 1 / math.prod(np.linalg.eigvalsh(gram)[-1] for gram in grams)
        # For a small core, one product with a matrix is quicker than one for each mode.
        shape, gram = (-1, reduce(np.kron, grams)) if core.size <= _SMALL else (core.shape, grams)
        core = tensorly("solvers.nnls").fista(
            cross.reshape(shape), gram, core.reshape(shape), _CORE_STEPS, lr=rate, tol=0, epsilon=0
        )
        core = core.reshape(cross.shape)
        return [core, *factors], float(np.vdot(core, 2 * cross - modes.projected(core, grams)))

    def canonical(self, parts: Parts) -> Parts:
        """Turn each mode to its principal axes, or if it is non-negative just order it."""
        core, *factors = parts
        if self.nonnegative:
            turns = [np.eye(n)[:, modes.slice_order(core, j)] for j, n in enumerate(core.shape)]
        else:
            turns = modes.principal_turns(core, range(core.ndim))
        turns = [t * modes.column_signs(f @ t) for f, t in zip(factors, turns, strict=True)]
        return [modes.projected(core, turns), *map(np.matmul, factors, turns)]


Form: TypeAlias = Polyadic | Cored


def _nonnegative_step(cross: Array, gram: Array, factor: Array) -> Array:
    solve = tensorly("solvers.nnls").hals_nnls
    return np.asarray(solve(cross.T, gram, factor.T.copy(), n_iter_max=_INNER_STEPS).T)
