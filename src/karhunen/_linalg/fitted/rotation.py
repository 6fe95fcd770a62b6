"""Rotation of loadings towards simple structure."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import optimize

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.basics.iteration import fixed_point
from karhunen._sources.arrays import Array

ROTATIONS = ("varimax", "quartimax", "promax", "oblimin")
TOLERANCE = 1e-6
_STARTS = 8
_PROMAX_POWER = 4
_MAX_ITERATIONS = 5000
_MOMENT_AXES = 40


@dataclass(frozen=True)
class Rotation:
    pattern: Array
    """The unrotated loadings times `matrix`."""
    matrix: Array
    correlation: Array
    """Between the rotated components."""
    error: float
    """How far from a stationary point the search ended."""

    @property
    def structure(self) -> Array:
        return np.asarray(self.pattern @ self.correlation)

    @property
    def variances(self) -> Array:
        """Each component's part of the variance. They sum to that of the unrotated ones."""
        return np.asarray(np.sum(self.pattern * self.structure, axis=0))


def rotate(loadings: Array, method: str, kaiser: bool = True) -> Rotation:
    """Rotate p x k loadings. Components come out by falling variance, with the usual signs.

    With `kaiser`, each variable counts equally: its row has unit length during the search.
    """
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
    used = lengths[:, 0] > 1e-12 * lengths.max()
    rows = loadings[used] / (lengths[used] if kaiser else lengths.max())
    if loadings.shape[1] < 2:
        return arranged(loadings, np.eye(loadings.shape[1]), 0.0)
    search = _oblimin if method == "oblimin" else partial(_orthomax, gamma=method != "quartimax")
    matrix, error = _best_start(search, rows)
    if method == "promax":
        matrix = matrix @ promax_matrix(rows @ matrix)
    return arranged(loadings, matrix, error)


def arranged(loadings: Array, matrix: Array, error: float) -> Rotation:
    """Return the rotation by a matrix, with order and signs fixed once for all its parts."""

    def by(matrix: Array) -> Rotation:
        return Rotation(loadings @ matrix, matrix, np.linalg.inv(matrix.T @ matrix), error)

    rotated = by(matrix)
    signed = matrix * leading_phases(rotated.pattern.T, 1e-5)
    return by(signed[:, np.argsort(-rotated.variances, kind="stable")])


def promax_matrix(varimax: Array) -> Array:
    """Return the oblique map towards a power of varimax loadings (Hendrickson and White 1964)."""
    target = varimax * np.abs(varimax) ** (_PROMAX_POWER - 1)
    matrix = np.linalg.lstsq(varimax, target)[0]
    return np.asarray(matrix * np.linalg.norm(np.linalg.inv(matrix), axis=1))


def _best_start(
    search: Callable[[Array, Array], tuple[float, Array, float]], rows: Array
) -> tuple[Array, float]:
    """The criteria have local optima, and unrotated axes can sit on a saddle."""
    k, rng = rows.shape[1], np.random.default_rng(0)
    count = _STARTS if rows.size * k < 10**6 else 1
    starts = [np.eye(k), *(np.linalg.qr(rng.standard_normal((k, k)))[0] for _ in range(count))]
    trials = [search(rows, start) for start in starts]
    lowest = min(loss for loss, _, _ in trials)
    return next((m, error) for loss, m, error in trials if loss <= lowest + 1e-9 * abs(lowest))


def _orthomax(rows: Array, start: Array, gamma: float) -> tuple[float, Array, float]:
    """Maximise Σ l⁴ - γ/p Σⱼ (Σᵢ l²)², by steps to the rotation nearest the gradient."""
    (p, k), by_rows = rows.shape, partial(_orthomax_gradient, rows, gamma)
    gradient_at = _by_moments(rows, gamma) if k <= _MOMENT_AXES and p > 8 * k * k + 999 else by_rows

    def step(matrix: Array) -> tuple[Array, float]:
        gradient = gradient_at(matrix)
        # A pull towards the present rotation stops the plain step from cycling (Jennrich 2001).
        pull = np.linalg.norm(gradient, axis=0) / 2 + 1e-14
        left, _, right = np.linalg.svd(gradient + matrix * pull)
        return left @ right, -float(np.sum(matrix * gradient))

    outcome = fixed_point(step, start, 1e-11, _MAX_ITERATIONS, history=6)
    return outcome.result, outcome.point, outcome.change


def _orthomax_gradient(rows: Array, gamma: float, matrix: Array) -> Array:
    loadings = rows @ matrix
    squares = loadings * loadings
    return np.asarray(rows.T @ (loadings * (squares - gamma * squares.mean(axis=0))))


def _by_moments(rows: Array, gamma: float) -> Callable[[Array], Array]:
    """Return the same gradient from the rows' fourth moments, so that a step never reads them."""
    p, k = rows.shape
    second = (rows.T @ rows).ravel()
    fourth = np.outer(second, second) * (-gamma / p)
    for part in np.array_split(rows, p // 1000):
        pairs = (part[:, :, None] * part[:, None]).reshape(len(part), -1)
        fourth += pairs.T @ pairs

    def gradient(matrix: Array) -> Array:
        contracted = fourth @ (matrix[:, None] * matrix).reshape(k * k, k)
        return np.asarray(np.einsum("abj,bj->aj", contracted.reshape(k, k, k), matrix))

    return gradient


def _oblimin(rows: Array, start: Array) -> tuple[float, Array, float]:
    """Minimise the products of squared loadings in different columns: direct quartimin."""
    size = np.sum(np.sum(rows * rows, axis=1) ** 2)

    def criterion(flat: Array) -> tuple[float, Array]:
        free = flat.reshape(start.shape)
        lengths = np.linalg.norm(free, axis=0)
        inverse = np.linalg.inv(free / lengths)
        pattern = rows @ inverse.T
        squares = pattern * pattern
        others = (squares.sum(axis=1, keepdims=True) - squares) / size
        gradient = -(pattern.T @ (pattern * others) @ inverse).T  # Jennrich (2002)
        gradient -= free * np.sum(free * gradient, axis=0) / lengths**2
        return float(np.sum(squares * others)) / 4, (gradient / lengths).ravel()

    options = {"gtol": 1e-11, "ftol": 0, "maxiter": _MAX_ITERATIONS}
    minimum = optimize.minimize(
        criterion, start.ravel(), jac=True, method="L-BFGS-B", options=options
    )
    free = minimum.x.reshape(start.shape)
    matrix = np.linalg.inv(free / np.linalg.norm(free, axis=0)).T
    return minimum.fun, matrix, float(np.abs(minimum.jac).max())
