"""A PCA written into an AnnData, where scanpy expects it."""

from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import listing, quoted
from karhunen._models.pca.pca import PCA, Held
from karhunen._sources.device import on_host
from karhunen._tables.annotated import gene_names, is_anndata
from karhunen._tables.preprocessing.recipe import (
    fit_steps,
    insert_column_choice,
    names_after,
    reads_rows,
)
from karhunen._tables.table import Table, annotated_table
from karhunen.errors import ParameterError

_USUAL_MASK, _USUAL_COUNT = "highly_variable", 50


def annotate(
    adata: Any,
    model: PCA | None = None,
    *,
    layer: str | None = None,
    mask_var: Any = ...,
    key_added: str | None = None,
) -> PCA:
    """Fit a PCA to an AnnData, write it there as `scanpy.pp.pca` does, and return the model.

    It fills `obsm["X_pca"]`, `varm["PCs"]` and `uns["pca"]`. Genes that were left out get zeros.

    Parameters
    ----------
    adata : AnnData
        In memory or backed. A backed one's file is not changed.
    model : PCA
        It is fitted in place. By default, one of 50 components.
    layer : str or None
        The layer to take in place of `X`.
    mask_var : column of `var`, booleans or None
        The genes to take. By default the highly variable ones if they are marked; None takes all.
        Steps such as "cpm" see every gene all the same.
    key_added : str or None
        One key for `obsm`, `varm` and `uns`, in place of the three usual ones.

    Examples
    --------
    >>> import anndata, karhunen as kh  # doctest: +SKIP
    >>> adata = anndata.read_h5ad("cells.h5ad")  # doctest: +SKIP
    >>> model = kh.annotate(adata, kh.PCA(50, scale=True, clip=10))  # doctest: +SKIP
    """
    if not is_anndata(adata) or not isinstance(model, PCA | None):
        raise ParameterError("annotate takes an AnnData, and then a kh.PCA.")
    if not (key_added is None or (isinstance(key_added, str) and key_added)):
        raise ParameterError(f"key_added is {key_added!r}. Give a name, or None.")
    if adata.isbacked and adata.is_view:
        raise ParameterError("A view of a backed AnnData cannot be added to. Call its to_memory().")
    if mask_var is ...:
        mask_var = _USUAL_MASK if _USUAL_MASK in adata.var else None
    genes = pd.Index(gene_names(adata.var_names))
    chosen = list(genes if mask_var is None else genes[_mask(adata, mask_var)])
    if model is None:
        model = PCA(min(_USUAL_COUNT, adata.n_obs - 1, max(len(chosen) - 1, 1)))
    if reads_rows(steps := model._asked_steps()) and len(chosen) < len(genes):
        steps, chosen = insert_column_choice(steps, genes.get_indexer(chosen)), list(genes)
        table: Table = fit_steps(annotated_table(adata, layer, chosen), steps)
    else:
        table = model._training(annotated_table(adata, layer, chosen))[0]
    scores = on_host(model.fit(table)._normalise(Held(model).scores(table)))
    axes = np.zeros((len(genes), model.n_components_), model.components_.dtype)
    axes[genes.get_indexer(names_after(model._schema.steps, chosen))] = model.components_.T
    params = {
        "zero_center": bool(model.center),
        "use_highly_variable": isinstance(mask_var, str) and mask_var == _USUAL_MASK,
        "mask_var": mask_var if isinstance(mask_var, str | None) else _mask(adata, mask_var),
    }
    adata.obsm[key_added or "X_pca"] = scores.astype(np.float32, copy=False)
    adata.varm[key_added or "PCs"] = axes
    adata.uns[key_added or "pca"] = {
        "params": params | ({} if layer is None else {"layer": layer}),
        "variance": model.explained_variance_.copy(),
        "variance_ratio": model.explained_variance_ratio_.copy(),
    }
    return model


def _mask(adata: Any, given: Any) -> Any:
    if isinstance(given, str) and given not in adata.var:
        known = listing(adata.var.columns) or "none"
        raise ParameterError(f"var has no column {quoted(given)}. Its columns are: {known}.")
    mask = np.asarray(adata.var[given] if isinstance(given, str) else given)
    if mask.dtype != bool or mask.shape != (adata.n_vars,) or not mask.any():
        raise ParameterError(
            f"mask_var must be True or False for each of the {adata.n_vars:,} genes, and keep some."
        )
    return mask
