"""How alike several tables' clouds of rows are, and the weights that follow from that."""

import numpy as np

from karhunen._linalg.solvers.eigen import eigenpairs
from karhunen._linalg.summaries.moments import Moments
from karhunen._linalg.summaries.survey import survey
from karhunen._models.base.method import Figure
from karhunen._models.multitable.paired_tables import Standardiser
from karhunen._results.captions import Caption
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.memory import reserve
from karhunen._sources.source import Source

_TIE = 1e-10
_REMEDY = "Reduce each group to its leading components first."

GROUP_CAPTIONS = {
    "group_summary": Caption("Groups and tables", "Those that shaped the axes.", is_main=True),
    "rv": Caption(
        "RV coefficients",
        "How alike two tables arrange the rows, from 0 (not at all) to 1 (the same).",
        "aligned",
        is_main=True,
        has_users_columns=True,
    ),
    "lg": Caption(
        "Lg coefficients",
        "How many strong directions two groups share, or one group has.",
        "aligned",
        has_users_columns=True,
    ),
    "rv_eigenvalues": Caption(
        "Eigenvalues of the RV matrix", "The first is what tables share.", is_by_axis=True
    ),
    "rv_coordinates": Caption("Interstructure", "The tables, on the axes of the RV matrix."),
    "group_contributions": Caption(
        "Contributions of the groups", "Each one's share in each axis.", "percent", is_main=True
    ),
    "group_coordinates": Caption("Coordinates of the groups", "Each one's variance on each axis."),
    "group_agreement": Caption(
        "Agreement of the groups",
        "The share of the partial points' variance that lies between rows.",
        "percent",
    ),
    "row_partial_coordinates": Caption("Partial points", "Where each group alone puts each row."),
    "row_standard_errors": Caption("Standard errors of the rows", "From resampling the tables."),
}
GROUP_MAPS = (
    Figure("partial_points", "Partial points", ["row_coordinates", "row_partial_coordinates"], 2),
    Figure("group_map", "Map of the groups", ["group_coordinates"], real_axes=2),
)


def moments_for(source: Source, n_groups: int) -> Moments:
    """Return the moments: with the whole scatter, unless the rows' cross-products are smaller."""
    p = source.n_columns
    is_wide = source.n_rows is not None and n_groups * source.n_rows**2 < p * p
    if not is_wide:
        reserve(5 * 8 * p * p, f"Comparing groups of {p:,} columns in all", _REMEDY)
    return survey(source, np.dtype(float), center=True, diagonal=is_wide)


def inner_products(
    source: Source, moments: Moments, inertias: Array, owners: Array
) -> tuple[Array, Array]:
    """Return tr(WₐWᵦ) for each pair of groups' cross-products, and each one's first eigenvalue.

    Each column is standardised and then given its entry of `inertias` as its variance.
    """
    members = [np.flatnonzero(owners == group) for group in range(owners.max() + 1)]
    if moments.scatter.ndim == 2:
        gain = np.sqrt(inertias * reciprocal(moments.squares))
        covariance = moments.scatter * gain * gain[:, None]
        firsts = [_first_eigenvalue(covariance[np.ix_(columns, columns)]) for columns in members]
        sums = np.array([np.sum(covariance[columns] ** 2, axis=0) for columns in members])
        return np.array([sums[:, columns].sum(axis=1) for columns in members]), np.array(firsts)
    n = moments.n_rows
    reserve(8 * n * (len(members) * n + 2 * len(owners)), "Comparing the groups", _REMEDY)
    block, crosses = source.collect(), np.empty((len(members), n, n))
    standardiser = Standardiser(moments.centre, np.sqrt(inertias) * reciprocal(moments.norms))
    rows = standardiser(block.dense())
    if block.weights is not None:
        rows *= np.sqrt(block.weights)[:, None]
    for cross, columns in zip(crosses, members, strict=True):
        part = rows[:, columns]
        cross[:] = part @ part.T
    flat = crosses.reshape(len(members), -1)
    return flat @ flat.T, np.array([_first_eigenvalue(cross) for cross in crosses])


def _first_eigenvalue(matrix: Array) -> float:
    return float(eigenpairs(matrix, 1).values[0]) if matrix.any() else 0.0


def rv_coefficients(products: Array) -> Array:
    """Return the RV coefficients, given the inner products."""
    lengths = np.sqrt(np.diag(products))
    return np.asarray(np.minimum(products / lengths / lengths[:, None], 1))


def compromise_weights(likeness: Array) -> Array:
    """Return the first eigenvector, of unit length (Escoufier 1980).

    Where the first eigenvalue is shared, it is the one nearest to equal weights.
    """
    values, vectors = np.linalg.eigh(likeness)
    first = vectors[:, values >= values[-1] * (1 - _TIE)]
    weights = first @ first.sum(axis=0)
    weights = weights if np.abs(weights).max() > _TIE else first[:, -1]
    return np.asarray(weights / np.linalg.norm(weights))
