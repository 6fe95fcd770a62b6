"""Alternating updates, hastened by momentum (Mitchell, Ye and De Sterck 2020)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from karhunen._sources.arrays import Array

Parts = list[Array]
_ROUNDING = 1e-14
"""Of a loss that is a share of the sum of squares."""


@dataclass(frozen=True)
class Sweep:
    parts: Parts
    loss: float
    change: float
    """How far the sweep moved the model, relative to the size of the data."""


@dataclass(frozen=True)
class Descent(Sweep):
    iterations: int


def descend(
    sweep: Callable[[Parts], Sweep], start: Parts, tolerance: float, max_iterations: int
) -> Descent:
    """Sweep until the model stays put. A leap that raises the loss is taken back.

    That guard is what `fixed_point` lacks: extrapolating without it is drawn to saddles.
    """
    best, earlier = sweep(start), start
    run, iterations = 0, 1
    while best.change > tolerance and iterations < max_iterations:
        momentum = run / (run + 3)
        velocity = [new - old for new, old in zip(best.parts, earlier, strict=True)]
        leap = [part + momentum * move for part, move in zip(best.parts, velocity, strict=True)]
        trial = sweep(leap)
        iterations += 1
        if run and not trial.loss <= best.loss + _ROUNDING:
            run = 0
            continue
        # A sweep that turns back means that the leap overshot (O'Donoghue and Candès 2015).
        pairs = zip(trial.parts, leap, best.parts, strict=True)
        agreement = sum(np.vdot(new - middle, new - old) for new, middle, old in pairs)
        best, earlier = trial, best.parts
        run = run + 1 if agreement > 0 else 0
    return Descent(best.parts, best.loss, best.change, iterations)


def distance(moves: Parts) -> float:
    return float(np.sqrt(sum(np.vdot(move, move) for move in moves)))
