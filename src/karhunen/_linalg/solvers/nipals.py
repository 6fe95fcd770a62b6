"""The textbook iterations that find one component at a time: NIPALS, and the power method."""

from dataclasses import dataclass

import numpy as np

from karhunen._linalg.basics.axes import extend_basis, project_off, random_extension
from karhunen._linalg.basics.eigenproblem import Request, Spectrum
from karhunen._linalg.basics.tiles import dense_columns
from karhunen._linalg.solvers.lanczos import bound_left_behind, join_stages, product_noise
from karhunen._linalg.solvers.operator import Operator
from karhunen._sources.arrays import Array, epsilon


@dataclass(frozen=True)
class Component:
    """One term `scores ⊗ axis`, with a unit axis."""

    scores: Array
    axis: Array
    change: float
    """How far the axis moved in the last iteration."""
    iterations: int

    @property
    def energy(self) -> float:
        return float(np.vdot(self.scores, self.scores).real)


def nipals(operator: Operator, request: Request) -> Spectrum:
    """Deflate a copy of the data. What cannot be copied gets the same iterates from `power`."""
    if operator.source.storage != "memory":
        return power(operator, request)
    operator = operator.with_care()
    matrix = dense_columns(operator.collect(), slice(None))
    components = alternate(matrix, None, request.count, request.max_passes, request.seed)
    largest = max(component.energy for component in components)
    stages = []
    for each in components:
        error = each.energy * each.change + product_noise(operator, largest, each.energy)
        values, errors = np.array([each.energy]), np.array([error])
        stages.append(Spectrum(values, each.axis[None], errors, 2 * each.iterations))
    return bound_left_behind(join_stages(stages), operator, request)


def alternate(
    residual: Array,
    observed: Array | None,
    count: int,
    max_iterations: int,
    seed: int,
    orthogonalise: bool = True,
) -> list[Component]:
    """Regress rows on the axis and columns on the scores in turn, then deflate, in place.

    Where `observed` is given (ones and zeros), blanks hold zero and both regressions skip them.
    """
    rng, eps = np.random.default_rng(seed), epsilon(residual.dtype)
    axes, score_basis = residual[:0].copy(), residual.T[:0].copy()
    components: list[Component] = []
    size = float(np.linalg.norm(residual))
    for _ in range(count):
        # The usual start, a column of the data, can be orthogonal to the leading axis.
        axis = random_extension(axes, 1, rng)[0]
        for iteration in range(1, max_iterations + 1):
            scores = _regress(residual, observed, axis)
            scores = project_off(scores, score_basis)
            moved = _regress(residual.T, None if observed is None else observed.T, scores)
            length = float(np.linalg.norm(scores))
            if length <= eps * size:  # Nothing is left, so any axis will do.
                change = 0.0
                break
            moved = extend_basis(project_off(moved[None], axes), axes, rng)[0]
            change = float(np.linalg.norm(moved - np.vdot(axis, moved) * axis))
            if change <= 4 * eps * size / length or iteration == max_iterations:
                break
            axis = moved
        components.append(Component(scores, axis, change, iteration))
        fitted = np.outer(scores, axis)
        residual -= fitted if observed is None else fitted * observed
        if orthogonalise:
            axes = np.concatenate([axes, axis[None]])
            if length > eps * size:
                score_basis = np.concatenate([score_basis, scores[None] / length])
    return components


def _regress(matrix: Array, observed: Array | None, predictor: Array) -> Array:
    """Return each row's least-squares slope on the predictor."""
    squares = np.abs(predictor) ** 2
    spread = squares.sum() if observed is None else observed @ squares
    return np.asarray(matrix @ predictor.conj() / np.where(spread > 0, spread, 1))


def successive_scores(rows: Array, observed: Array, axes: Array) -> Array:
    """Return the scores of new rows, whose blanks hold zero: regress, deflate, repeat."""
    scores = np.zeros((len(rows), len(axes)), np.result_type(rows, axes))
    for index, axis in enumerate(axes):
        scores[:, index] = _regress(rows, observed, axis)
        rows = rows - np.outer(scores[:, index], axis) * observed
    return scores


def power(operator: Operator, request: Request) -> Spectrum:
    """Solve by power iteration, down to the noise, as each error passes to all later axes."""
    operator, rng = operator.with_care(), np.random.default_rng(request.seed)
    locked = np.empty((0, len(operator.gain)), operator.precision)
    stages: list[Spectrum] = []
    largest = 0.0
    for _ in range(request.count):
        vector = random_extension(locked, 1, rng)
        for passes in range(1, request.max_passes + 1):
            image = project_off(operator.apply(vector), locked)
            value = max(float(np.vdot(vector, image).real), 0.0)
            largest = max(largest, value)
            residual = np.linalg.norm(project_off(image - value * vector, locked))
            noise = product_noise(operator, largest, value)
            if residual <= noise or passes == request.max_passes:
                break
            vector = extend_basis(image, locked, rng)
        stages.append(Spectrum(np.array([value]), vector, np.array([residual + noise]), passes))
        locked = np.concatenate([locked, vector])
    return bound_left_behind(join_stages(stages), operator, request)
