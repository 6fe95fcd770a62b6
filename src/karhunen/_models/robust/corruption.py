"""The tables and words of a split into low-rank and sparse parts."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from karhunen._results.description import Description
from karhunen._sources.arrays import Array
from karhunen._tables.names import plural, quoted
from karhunen._tables.study import Study

if TYPE_CHECKING:
    from karhunen._models.robust.pursuit import PrincipalComponentPursuit

_KEPT_TABLES = ("eigenvalues", "components", "axes", "row_", "supplementary_row_", "column_co")
_LISTED, _NAMED = 1000, 5
_DENSE_SHARE = 0.3
"""Beyond this share of the cells, the sparse part holds more than gross errors."""


def describe(
    model: "PrincipalComponentPursuit",
    plain: Description,
    study: Study,
    low_rank: pd.DataFrame,
    sparse: pd.DataFrame,
) -> Description:
    """`plain` describes the PCA of the low-rank part."""
    tables = {name: each for name, each in plain.tables.items() if name.startswith(_KEPT_TABLES)}
    tables["eigenvalues"] = tables["components"]
    sizes = sparse / model._units
    worst = _worst_cells(study.table.dense(), low_rank, sizes.to_numpy())
    tables |= {"corrupted_cells": worst, "low_rank": low_rank, "sparse": sparse}
    notes = ["Variances, scores and loadings are those of the low-rank part."]
    methods = (
        "The table was split into a low-rank and a sparse part (Candès, Li, Ma and Wright 2011), "
        f"with λ = {model.sparsity_:.4g}, and the first was analysed by PCA."
    )
    if model.scale:
        tables["sparse_scaled"] = sizes
        scaling = "Each column was centred on its median and scaled by its MAD"
        notes.append(f"{scaling}, so that its unit does not matter.")
        methods = f"{scaling} (median absolute deviation). {methods}"
    count, seen = int(np.count_nonzero(sparse)), sparse.size
    if study.blank is not None:
        rows, columns = np.nonzero(study.blank)
        cells = {"column": sparse.columns[columns], "estimate": model.low_rank_[study.blank]}
        tables["estimated_cells"], seen = pd.DataFrame(cells, study.index[rows]), seen - len(rows)
        missing = plural(len(rows), "missing cell was", "missing cells were")
        notes.append(f"{missing} estimated by the low-rank part.")
        methods += f" {missing} left free."
    findings = [
        f"The low-rank part has rank {model.rank_:,}, and differs from the data in "
        f"{plural(count, 'cell')} ({count / seen:.1%})."
    ]
    if count > _DENSE_SHARE * seen:
        findings.append(
            "With so many, the table is not a low-rank one with a few errors: ordinary noise is "
            "in both parts. Only the largest differences point to corrupted cells."
        )
    findings += [
        f"In row {quoted(label)}, {quoted(cell['column'])} reads {cell['value']:.6g} where the "
        f"low-rank part has {cell['predicted']:.4g}."
        for label, cell in worst.head(_NAMED).iterrows()
    ]
    return Description(
        title="Principal component pursuit",
        methods=methods,
        tables=tables,
        statistics={"rank": model.rank_, "sparse_cells": count, "sparsity": model.sparsity_},
        notes=notes,
        findings=findings,
        ddof=plain.ddof,
        centre_distances=plain.centre_distances,
    )


def _worst_cells(values: Array, low_rank: pd.DataFrame, sizes: Array) -> pd.DataFrame:
    places = np.flatnonzero(sizes)
    places = places[np.argsort(-np.abs(sizes.flat[places]), kind="stable")[:_LISTED]]
    rows, columns = np.unravel_index(places, sizes.shape)
    cells = {"column": low_rank.columns[columns], "value": values[rows, columns]}
    return pd.DataFrame(
        cells | {"predicted": low_rank.to_numpy()[rows, columns]}, low_rank.index[rows]
    )
