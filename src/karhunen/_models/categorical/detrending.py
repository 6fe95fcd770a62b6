"""Reciprocal averaging with detrending by segments and non-linear rescaling (Hill 1979)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.solvers.krylov import MIN_WIDTH, Problem, block_lanczos
from karhunen._sources.arrays import Array, Matrix, reciprocal

DISCONNECTED = 0.999
"""An eigenvalue of one means that the table falls into blocks."""
_RESIDUAL, _NULL, _MAX_PASSES = 1e-11, 1e-7, 2000
_TIE = 1e-5
_COLLAPSED = 1e-10
"""The variance within rows, for the square of an axis's length."""


@dataclass(frozen=True)
class Axis:
    scores: Array
    """Of the columns, with a weighted mean of zero."""
    eigenvalue: float
    residual: float

    @property
    def has_converged(self) -> bool:
        return self.residual <= _RESIDUAL

    @property
    def is_disconnected(self) -> bool:
        return self.eigenvalue > DISCONNECTED


def detrended_axes(
    profiles: Matrix,
    masses: Array,
    count: int,
    segments: int,
    cycles: int,
    rng: np.random.Generator,
) -> list[Axis]:
    """Return the axes of sparse row profiles, none of them empty, whose masses sum to one."""
    column_masses = masses @ profiles
    to_scores, axes = reciprocal(np.sqrt(column_masses)), list[Axis]()
    detrenders: list[Callable[[Array], Array]] = []

    def average_twice(vectors: Array) -> Array:
        rows = profiles @ (vectors * to_scores).T
        # There and back, so that the whole operator is symmetric.
        for detrend in detrenders + detrenders[-2::-1]:
            rows = detrend(rows)
        return np.asarray((profiles.T @ (rows * masses[:, None])).T * to_scores)

    trivial, targets = np.sqrt(column_masses)[None], partial(np.full_like, fill_value=_RESIDUAL)
    for _ in range(count):
        problem = Problem(average_twice, trivial, 1, targets, _MAX_PASSES, rng)
        found = block_lanczos(problem, MIN_WIDTH, 24)
        eigenvalue, scores = float(found.values[0]), found.vectors[0] * to_scores
        if eigenvalue < _NULL:
            return axes + [Axis(np.zeros(len(scores)), 0.0, 0.0)] * (count - len(axes))
        scores = _signed(scores)  # The rescaling is not quite the same from either end.
        is_collapsed = masses @ _spreads(profiles, scores) <= _COLLAPSED * np.ptp(scores) ** 2
        if eigenvalue > DISCONNECTED or is_collapsed:
            scores /= scores.max()
        elif not cycles:
            scores /= np.sqrt(masses @ _spreads(profiles, scores))
        else:
            scores = _rescaled(profiles, scores, cycles)
        detrenders.append(_detrender(_segment_of(profiles @ scores, segments), masses))
        scores = _signed((scores - column_masses @ scores) * (column_masses > 0))
        axes.append(Axis(scores, eigenvalue, float(found.errors[0])))
    return axes


def _signed(scores: Array) -> Array:
    return np.asarray(scores * leading_phases(scores[None], _TIE))


def _segment_of(rows: Array, count: int) -> Array:
    """Cut the range of the rows' scores into equal segments, and return each row's."""
    places = (rows - rows.min()) * (count / np.ptp(rows))
    # Rounding must not decide the side of a boundary for rows that lie on it.
    return np.asarray(np.minimum((places + 1e-7).astype(int), count - 1))


def _detrender(segment: Array, masses: Array) -> Callable[[Array], Array]:
    """Return what takes off the means of blocks of three segments, averaged over three starts."""
    n = len(segment)
    totals = sparse.csr_array((masses, (segment, np.arange(n))))
    size = totals.shape[0]
    blocks = sparse.diags_array([1.0] * 3, offsets=[0, -1, -2], shape=(size + 2, size)).tocsr()
    inverse = reciprocal(blocks @ totals.sum(axis=1))[:, None] / 3
    return lambda rows: rows - (blocks.T @ (inverse * (blocks @ (totals @ rows))))[segment]


def _spreads(profiles: Matrix, scores: Array) -> Array:
    """Return the variance of the column scores within each row."""
    squares = profiles @ scores**2
    spreads = squares - (profiles @ scores) ** 2
    return np.where(spreads > 1e-12 * squares, spreads, 0)


def _smoothed(values: Array) -> Array:
    """Smooth by (1, 2, 1) until there is no gap past the second place, and three times more."""
    clean = 0
    for _ in range(50):
        clean = clean + 1 if values[2:].all() else 0
        values = np.convolve(np.pad(values, 1, "edge"), [0.25, 0.5, 0.25], "valid")
        if clean == 3:
            break
    return values


def _rescaled(profiles: Matrix, scores: Array, cycles: int) -> Array:
    """Stretch and squeeze the axis until the variance within rows is one all along it."""
    # A row of few species understates its variance, as a small sample does.
    freedom = 1 - np.minimum(profiles.power(2).sum(axis=1), 0.9999)

    def local_variances(scores: Array, count: int) -> Array:
        segment = _segment_of(profiles @ scores, count)
        sums = (np.bincount(segment, each) for each in (_spreads(profiles, scores), freedom))
        return np.asarray(np.divide(*map(_smoothed, sums)))

    def standardised(scores: Array) -> Array:
        scores = scores - np.min(profiles @ scores)
        return np.asarray(scores / np.sqrt(local_variances(scores, 20).mean()))

    for _ in range(cycles):
        scores = standardised(scores)
        length = np.max(profiles @ scores)
        count = int(np.clip(int(5 * length) + 1, 10, 45))
        widths = (0.2 / length + local_variances(scores, count)) ** -0.5
        widths *= length / widths.sum()
        places = scores * (count / length)
        segment = np.clip(places.astype(int), 0, count - 1)
        moved = np.cumsum(widths)[segment] + widths[segment] * (places - segment - 1)
        # In a table of a few counts, the columns that share rows may be squeezed into one point.
        if not local_variances(moved, 20).mean() > _COLLAPSED * np.ptp(moved) ** 2:
            break
        scores = standardised(moved)
    return scores
