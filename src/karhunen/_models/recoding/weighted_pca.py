"""What CA, MCA and FAMD share: each holds a weighted PCA of its recoded table."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._linalg.basics.tiles import tile_rows, tiles
from karhunen._linalg.routes.decompose import decompose, decompose_summary
from karhunen._models.base.parameters import axis_count, is_share
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.description import point_tables, variance_table
from karhunen._sources.arrays import Array, DType, reciprocal
from karhunen._sources.source import Block, Source
from karhunen._sources.sparse import with_entries
from karhunen._tables.table import Table

_WHOLE_SIDE = 2000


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
    return np.where(Held(pca).decomposition.is_null, 0, Held(pca).decomposition.deviations ** 2)


def axes_state(pca: PCA, dtype: DType) -> dict[str, Any]:
    """Return the fitted attributes that CA, MCA and FAMD all have."""
    eigenvalues = kept_eigenvalues(pca)
    total = float(Held(pca).decomposition.total ** 2) if eigenvalues.any() else 0.0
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
    fitted = Held(pca).decomposition
    if pca.n_components_ >= rank:
        return kept_eigenvalues(pca)
    settings = replace(Held(pca).options.settings, n_components=rank)
    whole = None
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
    return np.asarray(Held(pca).decomposition.axes.T * np.sqrt(kept_eigenvalues(pca)))


def contributions(pca: PCA) -> Array:
    return np.asarray(loadings(pca) ** 2 * reciprocal(kept_eigenvalues(pca)))


def coordinates(pca: PCA, table: Table) -> Any:
    """Return the principal coordinates of recoded rows. Those of a Dask collection are lazy."""
    scores = Held(pca).scores(replace(table, like=None))
    return scores * ~is_null if (is_null := Held(pca).decomposition.is_null).any() else scores


def _distances(centre: Array, weights: Array, block: Block, out: Any) -> None:
    step = tile_rows(len(centre), centre.dtype)
    is_sparse = sparse.issparse(block.values)
    for rows, tile in tiles(block, None if is_sparse else centre, centre.dtype, step, True):
        if is_sparse:
            # Every row is first taken to be all zeros, and then corrected by its stored cells.
            changes = tile.data * (tile.data - 2 * centre[tile.indices])
            squares = with_entries(tile, changes) @ weights + centre**2 @ weights
            out[rows, 0] = np.maximum(squares, 0)
        else:
            out[rows, 0] = tile**2 @ weights


def squared_distances(pca: PCA, source: Source) -> Array:
    """Return how far each recoded row is from the centre, in the metric of the analysis."""
    kernel = partial(_distances, pca.mean_, Held(pca).decomposition.importance ** 2)
    return np.asarray(source.map_rows(kernel, 1, np.dtype(float)))[:, 0]


def row_tables(
    pca: PCA, table: Table, index: pd.Index, masses: Array | None
) -> dict[str, pd.DataFrame]:
    """Describe recoded rows: active ones if they have masses, else supplementary ones."""
    kind = "supplementary_row" if masses is None else "row"
    scores = np.asarray(coordinates(pca, table))
    return point_tables(kind, index, scores, squared_distances(pca, table.source), masses)
