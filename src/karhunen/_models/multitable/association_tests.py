"""Tests that two tables are unrelated, by shuffling the rows of one."""

import numpy as np

from karhunen._sources.arrays import Array
from karhunen._statistics.axis_tests import LEVEL
from karhunen._statistics.permutation import p_value


def compact(table: Array) -> Array:
    """Return a matrix with no more columns than rows, whose rows have the same inner products."""
    return table if table.shape[1] <= len(table) else np.asarray(np.linalg.qr(table.T, "r")).T


def rv_p_value(x: Array, y: Array, count: int, seed: int) -> float:
    """Test the RV coefficient, of which only the numerator ‖XᵀY‖² changes with the order."""
    x, y = sorted((compact(x), compact(y)), key=lambda each: each.shape[1])
    x = np.ascontiguousarray(x)

    def coinertia(orders: Array) -> Array:
        products = x[orders].transpose(0, 2, 1) @ y
        return np.asarray(np.einsum("bij,bij->b", products, products))

    return p_value(coinertia, len(x), x.size, count, seed)


def f_test(
    table: Array,
    roots: Array,
    given: Array,
    tested: Array,
    first_axis: bool,
    count: int,
    seed: int,
    strata: Array | None,
) -> tuple[float, float]:
    """Return the inertia that `tested` explains beyond `given`, and the p-value of its pseudo-F.

    All are weighted by the `roots` of the masses. `given` is orthonormal and holds the constant.
    With equal masses, the residuals of the reduced model are shuffled (Freedman and Lane 1983).
    Otherwise it is those of the constraints, which are then weighted anew: that keeps the test
    valid when the masses differ widely (ter Braak and te Beest 2022).
    """
    table = table - given @ (given.T @ table)
    total = np.einsum("ij,ij->", table, table)
    residuals = np.linalg.qr(tested - given @ (given.T @ tested))[0] / roots[:, None]

    is_reduced = given.shape[1] > 1 and np.ptp(roots) == 0

    def explained(orders: Array) -> tuple[Array, Array]:
        shuffled = residuals[orders].transpose(0, 2, 1) * roots
        overlaps = shuffled @ given
        # The table is orthogonal to `given`, so only the lengths need to allow for it.
        lengths = shuffled @ shuffled.transpose(0, 2, 1)
        floor = 1e-12 * np.trace(lengths, axis1=1, axis2=2)[:, None]
        values, vectors = np.linalg.eigh(lengths - overlaps @ overlaps.transpose(0, 2, 1))
        whitening = vectors / np.sqrt(np.where(values > floor, values, np.inf))[:, None]
        fitted = whitening.transpose(0, 2, 1) @ (shuffled @ table)
        whole = np.einsum("bij,bij->b", fitted, fitted)
        if first_axis:
            return np.linalg.eigvalsh(fitted @ fitted.transpose(0, 2, 1))[:, -1], whole
        return whole, whole

    def pseudo_f(orders: Array) -> Array:
        if is_reduced:  # Moving the model's rows one way is moving the residuals the other.
            moved = np.c_[given, residuals * roots[:, None]][orders].transpose(0, 2, 1) @ table
            whole = np.einsum("bij,bij->b", moved, moved)
            added = moved[:, given.shape[1] :]
            gram = added @ added.transpose(0, 2, 1)
            part = np.linalg.eigvalsh(gram)[:, -1] if first_axis else np.einsum("bii->b", gram)
        else:
            part, whole = explained(orders)
        return np.asarray(part / np.maximum(total - whole, 1e-12 * total))

    observed = float(explained(np.arange(len(table))[None])[0][0])
    return observed, p_value(pseudo_f, len(table), residuals.size + given.size, count, seed, strata)


def against_chance(p: float) -> str:
    """Return the words that compare an association of this p-value with chance."""
    return "more than chance" if p <= LEVEL else "no more than could come by chance"
