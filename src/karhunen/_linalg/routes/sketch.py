"""A factor cut to a fixed number of rows, with a bound on what was dropped.

This is Frequent Directions (Liberty 2013) without its shrinking. Each cut drops a positive
semi-definite part of known norm, so the eigenvalues are low by at most the sum of those norms.
"""

from dataclasses import replace

import numpy as np

from karhunen._linalg.basics.settings import Settings
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._linalg.solvers.covariance import rounding_error
from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.solvers.operator import standardise
from karhunen._linalg.summaries.moments import Moments
from karhunen._linalg.summaries.scatter_root import ScatterRoot
from karhunen._sources.arrays import epsilon, reciprocal


def sketch_rows(count: int) -> int:
    return 2 * count + 32


def truncated(factor: ScatterRoot, rows: int, settings: Settings) -> ScatterRoot:
    """Keep the strongest directions, as the analysis weighs the columns."""
    if len(factor.root) <= rows or not factor.columns.weight:
        return replace(factor, root=factor.root[:rows])
    gain = standardise(None, factor, replace(settings, ddof=0), factor.root.dtype).summary_gain
    scaled = factor.root * gain
    found = eigenpairs(scaled @ scaled.conj().T, rows + 1)
    dropped = found.values[rows] + 10 * epsilon(scaled.dtype) * found.values[0]
    slack = factor.slack + dropped * reciprocal(gain) ** 2
    return replace(factor, root=found.vectors[:rows] @ factor.root, slack=slack)


def from_moments(moments: Moments) -> ScatterRoot:
    """Return a root of the scatter matrix. The rounding of its products becomes slack."""
    norms = np.sqrt(moments.squares)
    inverse = reciprocal(norms)
    found = eigenpairs(moments.scatter * inverse * inverse[:, None], len(norms))
    root = np.sqrt(found.values)[:, None] * found.vectors * norms
    slack = rounding_error(moments, inverse, found.values[:1]) * moments.squares
    return ScatterRoot(replace(moments, scatter=moments.squares.copy()), root, slack)


def from_components(fitted: Decomposition) -> ScatterRoot:
    """Return the sketch that a fit amounts to when it found only the leading components."""
    moments = fitted.moments
    size = fitted.total or 1.0
    gain = (moments.squares > 0) * (moments.unit * fitted.gain) / size
    to_units = np.sqrt(fitted.divisor) * reciprocal(gain)
    root = (fitted.deviations / size)[:, None] * fitted.axes * to_units
    dropped = fitted.deviations.min(initial=fitted.rest) / size
    return ScatterRoot(moments, root, (dropped * to_units) ** 2)
