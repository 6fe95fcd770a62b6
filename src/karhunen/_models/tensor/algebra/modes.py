"""Products and spectra along the modes of an array (Kolda and Bader 2009)."""

import math
from collections.abc import Sequence

import numpy as np

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._sources.arrays import Array, reciprocal

_TIE = 1e-5


def unfold(tensor: Array, mode: int) -> Array:
    """Return a matrix with a row for each slice of the mode."""
    return np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1)


def along(values: Array, mode: int, order: int) -> Array:
    """Shape one value for each slice of a mode so that it broadcasts over the array."""
    return values.reshape([-1 if each == mode else 1 for each in range(order)])


def projected(tensor: Array, factors: Sequence[Array | None], skip: int | None = None) -> Array:
    """Multiply each mode by the transpose of its factor, if it has one, moving no axis."""
    pairs = [(mode, each) for mode, each in enumerate(factors) if each is not None and mode != skip]
    # The product that shrinks the array most comes first.
    for mode, factor in sorted(pairs, key=lambda each: each[1].shape[1] / len(each[1])):
        before, after = tensor.shape[:mode], tensor.shape[mode + 1 :]
        stack = tensor.reshape(math.prod(before), len(factor), math.prod(after))
        product = stack[..., 0] @ factor if stack.shape[2] == 1 else factor.T @ stack
        tensor = product.reshape(*before, factor.shape[1], *after)
    return tensor


def expanded(core: Array, factors: Sequence[Array | None]) -> Array:
    return projected(core, [None if each is None else each.T for each in factors])


def outer_rows(factors: Sequence[Array]) -> Array:
    """Return, as row r, the flattened outer product of every factor's column r."""
    rows = factors[0].T
    for factor in factors[1:]:
        rows = (rows[:, :, None] * factor.T[:, None, :]).reshape(len(rows), -1)
    return rows


def scatter(tensor: Array, mode: int) -> Array:
    matrix = unfold(tensor, mode)
    return np.asarray(matrix @ matrix.T)


def mode_spectrum(tensor: Array, mode: int) -> Array:
    """Return the squared singular values of an unfolding, the largest first."""
    matrix = unfold(tensor, mode)
    matrix = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    return np.asarray(np.maximum(np.linalg.eigvalsh(matrix @ matrix.T)[::-1], 0))


def leading_directions(tensor: Array, mode: int, count: int) -> Array:
    """Return, as orthonormal columns, the directions of a mode that hold most of the array."""
    matrix = unfold(tensor, mode)
    if not count <= matrix.shape[1] < len(matrix):
        return np.asarray(eigenpairs(matrix @ matrix.T, count).vectors.T)
    return np.linalg.qr(matrix @ eigenpairs(matrix.T @ matrix, count).vectors.T)[0]


def compressed(tensor: Array, counts: Sequence[int | None]) -> tuple[Array, list[Array]]:
    """Truncate one mode after another (Vannieuwenhoven, Vandebril and Meerbergen 2012)."""
    bases = []
    for mode, count in enumerate(counts):
        if count is not None:
            bases.append(leading_directions(tensor, mode, count))
            tensor = projected(tensor, [*[None] * mode, bases[-1]])
    return tensor, bases


def nearest_orthonormal(matrix: Array) -> Array:
    """Return the nearest matrix with orthonormal columns."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(left @ right)


def unit_columns(matrix: Array) -> tuple[Array, Array]:
    lengths = np.linalg.norm(matrix, axis=0)
    return matrix * reciprocal(lengths), lengths


def column_signs(matrix: Array) -> Array:
    """Return the signs that make each column's largest entry positive."""
    return np.where(leading_phases(matrix.T, _TIE) < 0, -1.0, 1.0)


def principal_turns(core: Array, modes: Sequence[int]) -> list[Array]:
    """Return the rotations that make each mode's slices of a core orthogonal, largest first."""
    return [leading_directions(core, mode, core.shape[mode]) for mode in modes]


def slice_order(core: Array, mode: int) -> Array:
    """Return the places of a mode's slices, by falling sum of squares."""
    return np.argsort(-np.diag(scatter(core, mode)), kind="stable")
