"""Input that can be analysed as it is, but was probably meant as something else."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from karhunen._messages import Option, by_caller
from karhunen._sources.arrays import Array

_FEWEST = 3
_CORNER = 200
_MOST_OBLONG = 4


def matrix_doubt(values: Array) -> str | None:
    """Return a sentence if the cells relate columns to each other, and are not rows of data."""
    size = len(values)
    if values.shape[1] != size or size < _FEWEST or values.dtype.kind not in "iuf":
        return None
    corner = values[:_CORNER, :_CORNER].astype(float)
    blank, above = np.isnan(corner), np.triu(np.ones(corner.shape, bool), 1)
    if np.array_equal(blank, above) or np.array_equal(blank, above.T):  # As journals print it.
        corner = np.where(blank, corner.T, corner)
    elif not np.allclose(values[0], values[:, 0], 1e-5, 0):
        return None
    diagonal, pairs = corner.diagonal(), corner[above]
    if not (np.isfinite(corner).all() and np.allclose(corner, corner.T, 1e-5, 0) and np.ptp(pairs)):
        return None
    if not diagonal.any() and pairs.min() >= 0:
        kind = "distance"
        remedy = "To map the distances, use " + by_caller(
            command=f"`karhunen pcoa` with {Option('metric', 'precomputed')}; for several, "
            "`karhunen distatis`.",
            python='kh.PCoA(metric="precomputed"); for several such matrices, kh.DISTATIS.',
        )
    elif diagonal.min() > 0 and np.all(np.abs(corner) <= 1.001 * np.outer(*[diagonal**0.5] * 2)):
        kind = "correlation" if np.allclose(diagonal, 1) else "covariance"
        how = by_caller(
            command=f"with {Option('matrix')}, to pca or factor-analysis.",
            python="as n_samples, to analyze or to fit_matrix of PCA or FactorAnalysis.",
        )
        remedy = f"Use the rows that it came from. With only the matrix, give their number {how}"
    else:
        return None
    return (
        f"The table looks like a {kind} matrix. Analysed as {size:,} observations, it "
        f"gives other components than those of the matrix. {remedy}"
    )


def images_doubt(blocks: Sequence[Any]) -> str | None:
    """Return a sentence if a list of matrices may be observations, and not blocks of rows."""
    if len(blocks) < _FEWEST or any(hasattr(each, "columns") for each in blocks):
        return None
    shape, whole = tuple(blocks[0].shape), getattr(blocks[0], "base", None)
    if any(tuple(getattr(each, "shape", ())) != shape for each in blocks):
        return None
    outer: tuple[int, ...] = getattr(whole, "shape", ())
    is_cut_from_rows = len(outer) == 2 and outer[1] == shape[1] and outer[0] > shape[0]
    if len(outer) != 3 and (is_cut_from_rows or max(shape) > _MOST_OBLONG * min(shape)):
        return None
    return (
        f"The {len(blocks):,} arrays of {shape[0]:,} x {shape[1]:,} were taken for blocks of rows, "
        f"{len(blocks) * shape[0]:,} in all. If each is one observation, such as an image, pass "
        "np.reshape(X, (len(X), -1)), or use kh.MPCA. If they are blocks, pass iter(X)."
    )
