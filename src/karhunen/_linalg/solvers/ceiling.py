"""How large an eigenvalue a Krylov iteration can have left behind.

A small residual shows that a value is an eigenvalue, and not that none is larger. But the Lanczos
relation ties an eigenvector's overlap g with the random start to its overlap y with the next block:
g = F(λ) y, where |y| ≤ 1. So there is no eigenvalue where F is smaller than a random overlap can
well be (van Dorsselaer, Hochstenbach and van der Vorst 2001, for a start of one vector). F falls
as λ rises beyond its poles, which are the Ritz values.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from karhunen._linalg.basics.rank import leading
from karhunen._sources.arrays import Array

CHANCE = 1e-9
"""Of a start that hides any one eigenvalue above the ceiling."""
SPARE_VECTORS = 4
"""A block shows that it has every copy of an eigenvalue only if it has this many more vectors."""
_NEARLY, _REACH = 8, 30
"""An unwanted pair may count as found too, if its residual is at most `_NEARLY` targets and it
lies within `_REACH` residuals of the wanted ones, where its pole would hold the ceiling up."""
_WITNESSES = 24
_RUNG = 1.4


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
    """The start must not depend on the data, which is often drawn from the very same seed."""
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

    def ceiling_given(found: int) -> float:
        most = int(copies[found - 1]) if found else 0
        witnesses = slice(min(width, most + _WITNESSES))
        least = _least_overlap(witnesses.stop, most, dimension)
        known = Cycle(values[:found], overlaps[witnesses, :found], last.exits[:found])

        def is_excluded(level: float) -> bool:
            transfer = cycles[0].passed(level, cycles[0].entries[witnesses])
            for cycle in cycles[1:]:
                transfer = cycle.passed(level, transfer @ cycle.entries)
            transfer -= known.passed(level, known.entries)  # The poles of those found.
            return bool(np.isfinite(transfer).all() and np.linalg.norm(transfer, 2) <= least)

        lowest = min(found, count - 1)
        edge = slice(lowest, max(found, lowest + 1))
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
