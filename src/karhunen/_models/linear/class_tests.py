"""How well PLS-DA classifies rows that it has not seen, and whether chance would do as well."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.eigenproblem import divisors
from karhunen._sources.arrays import Array, reciprocal
from karhunen._statistics.partial_test import affordable_permutations

_WORK = 2 * 10**10
_NULL = 1e-12
"""Of the largest eigenvalue of a fold's rows."""
_BATCH_CELLS = 2**21
_MOST_SHUFFLES = 199


@dataclass(frozen=True)
class Fold:
    """The rows of one fold in the principal axes of its training rows, where XᵀX is diagonal.

    Nothing here depends on the classes, so a shuffle of those costs no new decomposition.
    """

    training: Array
    held: Array
    weights: Array
    """Of the training rows."""
    scores: Array
    held_scores: Array
    squares: Array

    @classmethod
    def of(cls, cells: Array, weights: Array, split: tuple[Array, Array], scale: object) -> Self:
        training, held = split
        own, shares = weights[training], weights[training] / weights[training].sum()
        cells = cells - cells[training[0]].astype(float)
        cells -= shares @ cells[training]
        cells *= reciprocal(divisors(np.sqrt(shares @ cells[training] ** 2), scale))  # type: ignore[arg-type]
        rows = cells[training] * np.sqrt(own)[:, None]
        is_wide = len(rows) < rows.shape[1]
        squares, vectors = np.linalg.eigh(rows @ rows.T if is_wide else rows.T @ rows)
        is_real = squares > _NULL * squares[-1]
        squares, vectors = squares[is_real], vectors[:, is_real]
        scores = cells @ (rows.T @ vectors / np.sqrt(squares) if is_wide else vectors)
        return cls(training, held, own, scores[training], scores[held], squares)

    def predict(self, indicators: Array, count: int, is_scaled: bool) -> Array:
        """Return the held rows' predictions for each count from 0, and each labelling.

        It is the kernel algorithm of `pls.py`, on all the labellings at once.
        """
        known, shares = indicators[:, self.training], self.weights / self.weights.sum()
        level = (shares @ known)[:, None]
        units = np.sqrt(level * (1 - level).clip(0)) if is_scaled else np.ones_like(level)
        cross = self.scores.T * self.weights @ ((known - level) * reciprocal(units))
        rotations, loadings = np.zeros((2, len(known), count, len(self.squares)))
        predictions = np.repeat(np.repeat(level, len(self.held), axis=1)[None], count + 1, axis=0)
        least = _NULL**2 * np.sum(cross**2, axis=(1, 2))[:, None, None]
        for k in range(count):
            sizes, mixtures = np.linalg.eigh(cross.mT @ cross)
            weight = (cross @ mixtures[..., -1:]).mT * (sizes[:, -1:, None] > least)
            rotation = weight - weight @ loadings[:, :k].mT @ rotations[:, :k]
            image = rotation * self.squares
            inverse = reciprocal(rotation @ image.mT)
            slopes = rotation @ cross * inverse
            rotations[:, k], loadings[:, k] = rotation[:, 0], (image * inverse)[:, 0]
            cross -= image.mT @ slopes
            step = (rotation[:, 0] @ self.held_scores.T)[..., None] * (slopes * units)
            predictions[k + 1] = predictions[k] + step
        return predictions


def held_out_responses(
    folds: Sequence[Fold], indicators: Array, count: int, is_scaled: bool
) -> Array:
    """Return each row's predicted indicators with so many components; NaN if never held out."""
    responses = np.full(indicators.shape, np.nan)
    for fold in folds:
        responses[fold.held] = fold.predict(indicators[None], count, is_scaled)[-1, 0]
    return responses


def permutation_test(
    folds: Sequence[Fold],
    codes: Array,
    units: Array | None,
    counts: range,
    is_scaled: bool,
    seed: int,
) -> tuple[float, int] | None:
    """Return the p-value of the best held-out Q² over these counts, and the number of shuffles.

    Each shuffle has the same choice of counts, so choosing one does not bias the test. Return None
    if the rows are too many to shuffle.
    """
    n, g, most = len(codes), int(codes.max()) + 1, counts[-1]
    cost = sum(len(fold.squares) for fold in folds) * (n * g + 20 * most * (most + g))
    if not affordable_permutations(_WORK, cost):
        return None
    shuffle, rng = _shuffler(codes, units), np.random.default_rng(seed)
    labellings = np.array([codes, *(shuffle(rng) for _ in range(_MOST_SHUFFLES))])
    misses = []
    for some in np.array_split(labellings, 1 + len(labellings) * n * (most + g) // _BATCH_CELLS):
        indicators = np.eye(g)[some]
        parts = (
            (fold.predict(indicators, most, is_scaled) - indicators[:, fold.held]) ** 2
            for fold in folds
        )
        squares = np.sum([part.sum(axis=(2, 3)) for part in parts], axis=0)
        misses.append(squares[counts.start :].min(axis=0) / squares[0])
    ratios = np.concatenate(misses)
    return float(np.mean(ratios <= ratios[0] * (1 + 1e-9))), _MOST_SHUFFLES


def _shuffler(codes: Array, units: Array | None) -> Callable[[np.random.Generator], Array]:
    """Shuffle the classes of whole units if each has one, and else within each unit."""
    if units is None:
        return lambda rng: rng.permutation(codes)
    units = pd.factorize(units)[0]
    of_units = codes[np.unique(units, return_index=True)[1]]
    if np.array_equal(of_units[units], codes):
        return lambda rng: rng.permutation(of_units)[units]
    places = np.argsort(np.argsort(units, kind="stable"))
    return lambda rng: codes[np.lexsort((rng.random(len(codes)), units))][places]
