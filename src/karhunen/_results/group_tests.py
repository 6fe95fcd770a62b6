"""Permutation tests of supplementary columns: groups by PERMANOVA, and numbers by their arrows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse, special

from karhunen._results.axes import LEVEL
from karhunen._results.permutation import p_value
from karhunen._sources.arrays import Array, Matrix
from karhunen._sources.blas import blas_for
from karhunen._tables.names import percent
from karhunen._text import quoted

_PERMUTATIONS, _FEWEST_PERMUTATIONS = 999, 199
_WORK = 10**10
"""Multiply-adds to spend on all the groupings."""
_SHUFFLE = 300
"""What it costs to shuffle a row, in those."""
_MOST_TESTED, _MOST_LEVELS, _REPORTED = 20, 200, 3


_FEW_LEVELS = 8


@dataclass(frozen=True)
class Geometry:
    """The space in which an analysis sees its rows: their coordinates, or their inner products."""

    matrix: Array
    is_gram: bool = False

    def of_rows(self, rows: Array) -> "Geometry":
        """Return these rows about their own mean, in the form that is cheaper."""
        if self.is_gram:
            matrix = self.matrix if rows.all() else self.matrix[np.ix_(rows, rows)]
            return Geometry(
                matrix - (means := matrix.mean(axis=0)) - means[:, None] + means.mean(), True
            )
        matrix = self.matrix[rows] - self.matrix[rows].mean(axis=0)
        return (
            Geometry(matrix @ matrix.T, True) if matrix.shape[1] > len(matrix) else Geometry(matrix)
        )

    @property
    def squares(self) -> Array:
        return (
            self.matrix.diagonal()
            if self.is_gram
            else np.einsum("ij,ij->i", self.matrix, self.matrix)
        )

    def lengths(self, sums: Matrix) -> Array:
        """Return the squared length of each of these combinations of the rows."""
        images = sums @ self.matrix
        return np.asarray(((sums if self.is_gram else images) * images).sum(axis=1))

    def products(self, sums: Matrix, codes: Array) -> Array:
        """Return each row's inner product with the combination that its code names."""
        images = sums @ self.matrix
        if self.is_gram:
            return np.asarray(images[codes, np.arange(len(codes))])
        return np.asarray(np.einsum("ij,ij->i", images[codes], self.matrix))

    @property
    def directions(self) -> float:
        """How many equal eigenvalues would spread as these do (Box 1954)."""
        gram = self.matrix if self.is_gram else self.matrix.T @ self.matrix
        return float(np.trace(gram) ** 2 / np.sum(gram**2))


def group_tests(geometry: Geometry, groups: pd.DataFrame) -> pd.DataFrame | None:
    """Anderson's (2001) test of each grouping's centres, and that of 2006 of their spreads."""
    names, found = groups.columns[:_MOST_TESTED], {}
    for name in names:
        codes = pd.factorize(groups[name])[0]
        if 1 < (g := codes.max() + 1) <= min(_MOST_LEVELS, np.sum(codes >= 0) - 1):
            own = geometry.of_rows(codes >= 0)
            with blas_for(own.matrix.size):
                found[name] = _tested(own, codes[codes >= 0], g, _WORK / len(names))
    return pd.DataFrame.from_dict(found, "index") if found else None


def _tested(geometry: Geometry, codes: Array, g: int, work: float) -> dict[str, float]:
    sizes = np.bincount(codes)
    r2, f, p, count = _analysis_of_variance(geometry, codes, g, work)
    means = _members(codes[None], g) / sizes[:, None]
    squares = geometry.squares - 2 * geometry.products(means, codes)
    reach = np.sqrt(np.abs(squares + geometry.lengths(means)[codes]))
    # A small group lies closer to its own centre (Stier and others 2013).
    reach *= np.sqrt(sizes / np.maximum(sizes - 1, 1))[codes]
    kept, spread = sizes[codes] > 2, (np.nan, np.nan)
    if len(levels := np.unique(codes[kept])) > 1:
        alone = Geometry(reach[:, None]).of_rows(kept)
        spread = _analysis_of_variance(alone, levels.searchsorted(codes[kept]), len(levels), work)[
            1:3
        ]
    found = {"df": g - 1, "r2": r2, "f": f, "p_value": p, "permutations": count}
    return found | {"dispersion_f": spread[0], "dispersion_p_value": spread[1]}


def _members(codes: Array, g: int) -> Matrix:
    """Return a row of ones and zeros for each group, under each of these labellings."""
    count, n = codes.shape
    if g <= _FEW_LEVELS:  # BLAS is then quicker than skipping the zeros.
        return (codes[:, None] == np.arange(g)[:, None]).astype(float).reshape(-1, n)
    rows = (codes + g * np.arange(count)[:, None]).T.ravel()
    return sparse.csc_array((np.ones(len(rows)), rows, count * np.arange(n + 1)), (count * g, n))


def _analysis_of_variance(
    geometry: Geometry, codes: Array, g: int, work: float
) -> tuple[float, float, float, int]:
    n, sizes, total = len(codes), np.bincount(codes), float(geometry.squares.sum())
    if not total > 0:
        return np.nan, np.nan, np.nan, 0

    def between(orders: Array) -> Array:
        return np.asarray(geometry.lengths(_members(codes[orders], g)).reshape(-1, g) @ (1 / sizes))

    r2 = float(between(np.arange(n)[None])[0] / total)
    f = r2 / (g - 1) / ((1 - r2) / (n - g)) if r2 < 1 - 1e-12 else np.inf
    count = _affordable(
        work * (20 if geometry.is_gram else 1), g * geometry.matrix.size + _SHUFFLE * n
    )
    if count:
        return r2, f, p_value(between, n, g * n, count, 0), count
    directions = geometry.directions
    return r2, f, float(special.fdtrc((g - 1) * directions, (n - g) * directions, f)), 0


def _affordable(work: float, cost: float) -> int:
    """Return zero where the rows are too many to shuffle, and so enough for the F distribution."""
    counts = (_PERMUTATIONS, _FEWEST_PERMUTATIONS)
    return next((count for count in counts if count * cost <= work), 0)


def arrow_tests(scores: pd.DataFrame, numbers: pd.DataFrame) -> pd.DataFrame | None:
    """Regress each number on the first two axes, as vegan's `envfit` does."""
    plane, found = scores.iloc[:, :2], {}
    for name, column in numbers.items():
        known = np.isfinite(column.to_numpy())
        if (n := int(known.sum())) <= plane.shape[1] + 1 or not np.ptp(column[known]):
            continue
        x, y = (each.to_numpy(float)[known] for each in (plane, column))
        x, y = x - x.mean(axis=0), y - y.mean()
        y, basis = y / np.hypot.reduce(y), np.linalg.svd(x, full_matrices=False)[0]
        explained, slopes = _explained(basis, y), np.linalg.lstsq(x, y)[0]
        r2, k = float(explained(np.arange(n)[None])[0]), x.shape[1]
        count = _affordable(_WORK / numbers.shape[1], _SHUFFLE * n)
        p = (
            p_value(explained, n, n, count, 0)
            if count
            else special.betainc((n - k - 1) / 2, k / 2, max(1 - r2, 0))
        )
        direction = slopes / (np.hypot.reduce(slopes) or 1)
        found[name] = dict(zip(plane.columns, direction, strict=True)) | {"r2": r2, "p_value": p}
    return pd.DataFrame.from_dict(found, "index") if found else None


def _explained(basis: Array, unit: Array) -> Callable[[Array], Array]:
    return lambda orders: np.sum((unit[orders] @ basis) ** 2, axis=1)


def clear_groupings(tests: pd.DataFrame) -> pd.DataFrame:
    """Return the clearest differences, at a level that allows for the number of groupings."""
    level = max(LEVEL / len(tests), 1 / (_FEWEST_PERMUTATIONS + 1))
    return tests[tests["p_value"] <= level].nlargest(_REPORTED, "r2")


def group_findings(tests: pd.DataFrame) -> list[str]:
    sentences = []
    for name, row in clear_groupings(tests).iterrows():
        p = f"p = {row['p_value']:.3f}" if row["p_value"] >= 0.001 else "p < 0.001"
        text = (
            f"Over all dimensions, {quoted(name)} accounts for {percent(row['r2'])} of the "
            f"variation (PERMANOVA, pseudo-F {row['f']:.3g}, {p})."
        )
        if row["dispersion_p_value"] <= LEVEL:
            text += " Its groups also differ in spread, which that test can mistake for a shift."
        sentences.append(text)
    return sentences
