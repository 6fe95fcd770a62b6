"""Standard errors of eigenvalues and loadings that assume no distribution.

Each is the root sum of squares of the rows' influences (Critchley 1985). Row z, with u its
standardised cells, moves the matrix M by zzᵀ - M - a (E M + M E) / 2, where E = diag(u² - 1) and
each column was divided by its deviation to the power a.
"""

import numpy as np

from karhunen._linalg.basics.eigenproblem import Scale
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._sources.arrays import Array, reciprocal

_NULL = 1e-12


def standard_errors(
    values: Array, weights: Array, fitted: Decomposition, scale: Scale, with_loadings: bool
) -> tuple[Array, Array | None]:
    """Return those of the logarithms of the eigenvalues, and those of the p x k loadings."""
    values, weights = values[weights > 0], weights[weights > 0]
    shares, power = weights / weights.sum(), 0.5 if scale == "pareto" else float(bool(scale))
    rows = (values - fitted.moments.centre.value) * (fitted.gain * fitted.moments.varies)
    rows /= fitted.total or 1
    axes, squares = fitted.axes, rows**2
    excess = power * (squares * reciprocal(shares @ squares) - 1)
    scores = rows @ axes.T
    variances = shares @ scores**2
    of_logs = scores**2 * reciprocal(variances) - 1 - excess @ (axes**2).T
    errors = np.sqrt(shares @ of_logs**2 / weights.sum())
    if not with_loadings:
        return errors, None
    _, sizes, basis = np.linalg.svd(rows * np.sqrt(shares)[:, None], full_matrices=False)
    spectrum, along, of_loadings = sizes**2, rows @ basis.T, np.zeros(axes.shape)
    for j, (axis, variance) in enumerate(zip(axes, variances, strict=True)):
        if variance > _NULL:
            shifts, gaps = excess * axis, variance - spectrum
            gaps[np.abs(gaps) < 1e-9 * variance] = np.inf
            inside = shifts @ basis.T
            turns = (
                along * scores[:, [j]] - inside * (variance + spectrum) / 2
            ) / gaps + inside / 2
            moves = turns @ basis - shifts / 2 + of_logs[:, [j]] / 2 * axis
            of_loadings[j] = np.sqrt(variance * (shares @ moves**2) / weights.sum())
    return errors, of_loadings.T * fitted.total
