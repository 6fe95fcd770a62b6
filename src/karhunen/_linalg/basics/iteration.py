"""The convergence loop for methods that repeat one step until nothing moves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from karhunen._sources.arrays import Array

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    point: Array
    result: T
    """What the last step gave beside its point."""
    iterations: int
    change: float
    """The root mean square of the last step."""
    tolerance: float

    @property
    def converged(self) -> bool:
        return self.change <= self.tolerance


def fixed_point(
    step: Callable[[Array], tuple[Array, T]],
    start: Array,
    tolerance: float,
    max_iterations: int,
    history: int = 0,
) -> Outcome[T]:
    """Iterate `point, result = step(point)` until the point stays put.

    With `history`, each point is extrapolated from that many earlier steps (Anderson 1965), and
    the history is dropped whenever a move grows. Leave it at zero where every step must descend.
    """
    point, last_change = start, np.inf
    images: list[Array] = []
    moves: list[Array] = []
    iterations = 0
    while True:
        image, result = step(point)
        iterations += 1
        move = (image - point).ravel()
        change = float(np.linalg.norm(move)) / max(move.size, 1) ** 0.5
        if change <= tolerance or iterations >= max_iterations:
            return Outcome(image, result, iterations, change, tolerance)
        if change > last_change or not history:
            images, moves = [], []
        images, moves = [*images[-history:], image], [*moves[-history:], move]
        point, last_change = image, change
        if len(moves) > 1:
            differences = np.diff(moves, axis=0)
            gram = differences.conj() @ differences.T
            mixture = np.linalg.lstsq(gram, differences.conj() @ move, rcond=1e-12)[0]
            point = image - np.tensordot(mixture, np.diff(images, axis=0), 1)
