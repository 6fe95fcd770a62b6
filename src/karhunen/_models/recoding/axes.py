"""What CA, MCA and FAMD share: each holds a weighted PCA of its recoded table."""

from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._linalg.basics.tiles import tile_rows, tiles
from karhunen._linalg.routes.decompose import decompose, decompose_summary
from karhunen._models.base import parameters as check
from karhunen._models.pca.estimator import PCA
from karhunen._results.clouds import cloud, variance_table
from karhunen._sources.arrays import Array, DType, reciprocal
from karhunen._sources.source import Block, Source
from karhunen._sources.sparse import with_entries
from karhunen._tables.table import Table
from karhunen.errors import DataError, ParameterError

USUAL_AXES = 5
_WHOLE_SIDE = 2000


def axis_count(n_components: Any, rank: int, usual: int = USUAL_AXES) -> int:
    """Return the number of axes that is asked for, of the `rank` that a table has."""
    if rank < 1:
        raise DataError("No column varies from row to row, so there is nothing to analyse.")
    if n_components is None:
        return rank
    if isinstance(n_components, str) and n_components == "auto":
        return min(usual, rank)
    if not check.is_whole(n_components) or n_components < 1:
        raise check.invalid("n_components", n_components, "a number of axes, 'auto' or None")
    if n_components > rank:
        raise ParameterError(
            f"n_components={n_components} is more than this table has. Ask for at most {rank:,}."
        )
    return int(n_components)


def is_share(n_components: Any) -> bool:
    return isinstance(n_components, Real) and 0 < float(n_components) < 1


def fit_axes(
    source: Source, column_weights: Array, n_components: Any, rank: int, random_state: Any
) -> PCA:
    count = n_components if is_share(n_components) and rank else axis_count(n_components, rank)
    pca = PCA(count, ddof=0, column_weights=column_weights, random_state=random_state)
    real = np.count_nonzero(kept_eigenvalues(pca.fit(source)))
    # Repeated rows or columns leave fewer axes than the shape allows.
    if n_components in (None, "auto") and 0 < real < pca.n_components_:
        pca.set_params(n_components=int(real)).fit(source)
    return pca


def kept_eigenvalues(pca: PCA) -> Array:
    """Return the eigenvalues, with zero for those that are only rounding."""
    return np.where(pca._fitted.is_null, 0, pca._fitted.deviations**2)


def total_inertia(pca: PCA) -> float:
    return float(pca._fitted.total**2) if kept_eigenvalues(pca).any() else 0.0


def axes_state(pca: PCA, dtype: DType) -> dict[str, Any]:
    """Return the fitted attributes that all three have."""
    eigenvalues, total = kept_eigenvalues(pca), total_inertia(pca)
    return {
        "eigenvalues_": eigenvalues.astype(dtype),
        "explained_variance_ratio_": (eigenvalues / (total or 1)).astype(dtype),
        "total_inertia_": total,
        "n_components_": pca.n_components_,
        "fit_info_": pca.fit_info_,
        "_pca": pca,
    }


def all_eigenvalues(pca: PCA, source: Source, rank: int) -> Array:
    """Return every eigenvalue, from the fit's summary if that is accurate enough."""
    fitted = pca._fitted
    if pca.n_components_ >= rank:
        return kept_eigenvalues(pca)
    settings, whole = replace(pca._options.settings, n_components=rank), None
    if fitted.moments.scatter.ndim == 2:
        whole = decompose_summary(fitted.summary, settings, fitted.dtype, fitted.info.reason)
    if whole is None or whole.info.error > whole.info.tolerance:
        whole = decompose(source, settings)
    return np.where(whole.is_null, 0, whole.deviations**2)


def listed_eigenvalues(pca: PCA, source: Source, rank: int) -> Array:
    """Return every eigenvalue; only those kept where both sides of the table are long."""
    return all_eigenvalues(pca, source, rank) if rank <= _WHOLE_SIDE else kept_eigenvalues(pca)


def spectrum_tables(eigenvalues: Array, total: float, kept: int) -> dict[str, pd.DataFrame]:
    table = variance_table(eigenvalues, eigenvalues / (total or 1))
    return {"eigenvalues": table, "components": table.head(kept)}


def loadings(pca: PCA) -> Array:
    """Return the axes as columns, times the roots of their eigenvalues."""
    return np.asarray(pca._fitted.axes.T * np.sqrt(kept_eigenvalues(pca)))


def contributions(pca: PCA) -> Array:
    return np.asarray(loadings(pca) ** 2 * reciprocal(kept_eigenvalues(pca)))


def coordinates(pca: PCA, table: Table) -> Any:
    """Return the principal coordinates of recoded rows. Those of a Dask collection are lazy."""
    scores = pca._scores(replace(table, like=None))
    return scores * ~is_null if (is_null := pca._fitted.is_null).any() else scores


def _distances(centre: Array, weights: Array, block: Block, out: Any) -> None:
    step = tile_rows(len(centre), centre.dtype)
    is_sparse = sparse.issparse(block.values)
    for rows, tile in tiles(block, None if is_sparse else centre, centre.dtype, step, True):
        if is_sparse:
            # Every row is first taken to be all zeros, and then corrected by its stored cells.
            changes = tile.data * (tile.data - 2 * centre[tile.indices])
            out[rows, 0] = np.maximum(
                with_entries(tile, changes) @ weights + centre**2 @ weights, 0
            )
        else:
            out[rows, 0] = tile**2 @ weights


def squared_distances(pca: PCA, source: Source) -> Array:
    """Return how far each recoded row is from the centre, in the metric of the analysis."""
    kernel = partial(_distances, pca.mean_, pca._fitted.importance**2)
    return np.asarray(source.map_rows(kernel, 1, np.dtype(float)))[:, 0]


def row_tables(
    pca: PCA, table: Table, index: pd.Index, masses: Array | None
) -> dict[str, pd.DataFrame]:
    """Describe recoded rows: active ones if they have masses, else supplementary ones."""
    kind = "supplementary_row" if masses is None else "row"
    scores = np.asarray(coordinates(pca, table))
    return cloud(kind, index, scores, squared_distances(pca, table.source), masses)
