"""A table of distances as a study: its columns are its rows again."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._tables.categories import level_text
from karhunen._tables.preparation import prepare
from karhunen._tables.study import Needs, Roles, Study
from karhunen._tables.table import as_frame
from karhunen.errors import DataError, ParameterError


def distance_study(data: Any, roles: Roles) -> Study:
    """One triangle is enough, and columns that have the rows' names may be in any order."""
    if roles.supplementary_rows or roles.columns:
        raise ParameterError("With precomputed distances, give only those to map; then use apply.")
    study = prepare(
        _with_diagonal(as_frame(data)), roles, Needs(cells="coordinates", takes_matrix=True)
    )
    table, labels = study.table, study.index.map(level_text)
    if table.source.n_columns != study.n_rows:
        raise DataError(
            f"Distances must be a square matrix, and there are {study.n_rows:,} rows and "
            f"{table.source.n_columns:,} columns of numbers. Exclude any that is no distance."
        )
    order = pd.Index(table.column_labels.map(level_text)).get_indexer(labels)
    order = order if order.min() >= 0 else np.arange(len(labels))
    values = table.dense().astype(float)[:, order]
    values = np.where(np.isnan(values), values.T, values)
    table = replace(table.with_values(values), columns=list(table.column_labels[order]))
    return replace(study, table=table, blank=None)


def _with_diagonal(frame: pd.DataFrame) -> pd.DataFrame:
    """A triangle without it has an empty row and an empty column, which would be set aside."""
    is_number = [x.dtype.kind in "iuf" or x.isna().all() for _, x in frame.items()]
    frame, places = frame.copy(), np.flatnonzero(is_number)[-len(frame) :]
    for row, column in enumerate(places.tolist() if len(places) == len(frame) else ()):
        if pd.isna(frame.iloc[row, column]):
            cells = frame.iloc[:, column].to_numpy(float, copy=True, na_value=np.nan)
            cells[row] = 0
            frame.isetitem(column, cells)
    return frame
