"""How many components an array supports."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from karhunen._models.tensor.algebra import modes
from karhunen._models.tensor.algebra.descent import Parts
from karhunen._models.tensor.algebra.forms import Cored, Polyadic
from karhunen._models.tensor.algebra.search import Effort, Target, solve
from karhunen._sources.arrays import Array, reciprocal

MOST = 10
CONSISTENT = 0.7
_EXACT = 1e-9
_MARGIN = 1.15
"""On the largest eigenvalue of pure noise, which is itself random."""
_TRIAL_TOLERANCE = 1e-6
_TRIAL_ITERATIONS = 300


def ranks_for_share(data: Array, among: range, share: float) -> list[int]:
    """Return, for each mode, the fewest directions that hold this share of the sum of squares."""
    sums = (np.cumsum(modes.mode_spectrum(data, mode)) for mode in among)
    return [int(np.searchsorted(each, share * each[-1] * (1 - 1e-12))) + 1 for each in sums]


def ranks_above_noise(data: Array) -> list[int]:
    """Count each mode's eigenvalues beyond the edge of Marchenko and Pastur's law."""
    spectra = [modes.mode_spectrum(data, mode) for mode in range(data.ndim)]
    sides = [sorted((size, data.size // size)) for size in data.shape]
    # That law's median is close to 1 - ratio / 3. Signal only raises it, so the least is best.
    noise = min(
        np.median(values) / (long - short / 3)
        for values, (short, long) in zip(spectra, sides, strict=True)
    )
    edges = (_MARGIN * noise * (short**0.5 + long**0.5) ** 2 for short, long in sides)
    return [
        int(np.clip(np.sum(values > max(edge, _EXACT * values[0])), 1, MOST))
        for values, edge in zip(spectra, edges, strict=True)
    ]


def usable(counts: Sequence[int]) -> tuple[int, ...]:
    """Cap each count at the product of the others: a core has no more independent slices."""
    return tuple(min(count, math.prod(counts) // count) for count in counts)


def core_size(target: Target, rule: Callable[[Array], list[int]], effort: Effort) -> list[int]:
    """Apply a rule to the array. Badly filled blanks look like components, so with any blanks
    the model that fills them grows until the rule asks for no more.
    """
    if not len(target.blanks):
        return rule(target.values)
    counts, effort = [1] * target.values.ndim, replace(_rough(effort), starts=1)
    while True:
        fill = solve(Cored(usable(counts), ()), target, effort).fill
        wanted = rule(target.completed(fill)[0])
        grown = np.clip(wanted, counts, [count + max(count // 3, 1) for count in counts]).tolist()
        if grown == counts:
            return wanted
        counts = grown


def _rough(effort: Effort) -> Effort:
    iterations = min(effort.max_iterations, _TRIAL_ITERATIONS)
    return Effort(effort.starts, max(effort.tolerance, _TRIAL_TOLERANCE), iterations, effort.seed)


def residuals(data: Array, target: Target, model: Array) -> Array:
    """Return what a flattened model leaves of the data, with zero in the blanks."""
    residual = data - model.reshape(data.shape)
    residual.ravel()[target.blanks] = 0
    return residual


def core_consistency(parts: Parts, residual: Array) -> float:
    """Bro and Kiers's (2003) diagnostic, with each weight spread evenly over the modes.

    The least-squares core is the ideal one plus the core of the residuals.
    """
    weights, *factors = parts
    spread = np.where(weights > _EXACT * weights.max(), weights, 0) ** (1 / len(factors))
    inverses = [np.linalg.pinv(each).T * reciprocal(spread) for each in factors]
    return float(1 - np.sum(modes.projected(residual, inverses) ** 2) / len(weights))


def polyadic_trials(target: Target, nonnegative: tuple[int, ...], effort: Effort) -> Array:
    """Return the share explained and the core consistency of 1, 2, ... components, and which
    of them add more than noise would. It stops at one that does not, or at two inconsistent.
    """
    shape, unexplained = target.values.shape, 1.0
    rows: list[tuple[float, float, bool]] = []
    cells = math.prod(shape) - len(target.blanks)
    for rank in range(1, MOST + 1):
        form = Polyadic((rank,) * len(shape), nonnegative)
        solution = solve(form, target, _rough(effort))
        data = target.completed(solution.fill)[0]
        residual = residuals(data, target, solution.parts[1] @ form.basis(solution.parts))
        loss = float(np.vdot(residual, residual))
        freedom = cells - rank * (sum(shape) - len(shape) + 1)
        # No outer product takes more from white noise than (Σ √size)² times its variance.
        adds = (unexplained - loss) * freedom > loss * np.sum(np.sqrt(shape)) ** 2
        rows.append((1 - loss, core_consistency(solution.parts, residual), bool(adds)))
        unexplained = loss
        if not rows[-1][2] or loss < _EXACT or all(row[1] < CONSISTENT for row in rows[-2:]):
            break
    return np.array(rows)
