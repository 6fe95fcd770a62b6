"""A table of distances as a study: its columns are its rows again."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._roles.columns import label_column
from karhunen._roles.preparation import prepare
from karhunen._roles.study import Needs, Roles, Study
from karhunen._sources.arrays import Array
from karhunen._tables.attached import with_notes
from karhunen._tables.categories import level_text
from karhunen._tables.selection import selected
from karhunen._tables.table import as_frame
from karhunen.errors import DataError, ParameterError


def whole_square(values: Array) -> Array:
    """Return the distances that one triangle gives."""
    values = np.where(np.isnan(values), values.T, values).astype(float, copy=False)
    np.fill_diagonal(values, np.where(np.isnan(own := values.diagonal()), 0, own))
    return values


def distance_study(data: Any, roles: Roles) -> Study:
    """One triangle is enough, and columns that have the rows' names may be in any order."""
    if roles.supplementary_rows or roles.columns:
        raise ParameterError("With precomputed distances, give only those to map; then use apply.")
    study = prepare(data, roles, Needs(cells="coordinates", takes_matrix=True))
    table, labels = study.table, study.index.map(level_text)
    if table.source.n_columns != study.n_rows:
        raise DataError(
            f"Distances must be a square matrix, and there are {study.n_rows:,} rows and "
            f"{table.source.n_columns:,} columns of numbers. Exclude any that is no distance."
        )
    order = pd.Index(table.column_labels.map(level_text)).get_indexer(labels)
    order = order if order.min() >= 0 else np.arange(len(labels))
    values = whole_square(table.dense()[:, order])
    table = replace(table.with_values(values), columns=list(table.column_labels[order]))
    return replace(study, table=table, blank=None)


def with_diagonal(data: Any, roles: Roles) -> pd.DataFrame:
    """A triangle without it has an empty row and an empty column, which R does not even print."""
    frame = as_frame(data).copy()
    others = selected((*roles.supplementary, *roles.exclude), list(frame.columns))
    is_number = [x.dtype.kind in "iuf" or x.isna().all() for _, x in frame.items()]
    names = [x for x in frame.columns[is_number] if x not in others][-len(frame) :]
    if len(names) < len(frame):
        return frame
    key = label_column(frame, roles.labels)
    labels = frame.index if key is None else pd.Index(frame[key])
    rows, columns = (list(map(level_text, each)) for each in (labels, names))
    if rows[:-1] == columns[1:] and rows[-1] not in columns:
        first = pd.DataFrame({} if key is None else {key: names[0]}, [names[0]])
        whole = pd.concat([first, frame.assign(**{rows[-1]: np.nan})], ignore_index=key is not None)
        frame, names = with_notes(whole, frame), [*names, rows[-1]]
        rows = columns = [columns[0], *rows]
    places = map(rows.index, columns) if set(rows) == set(columns) else range(len(names))
    for row, name in zip(places, names, strict=True):
        if pd.isna(frame[name].iloc[row]):
            cells = frame[name].to_numpy(float, copy=True, na_value=np.nan)
            cells[row] = 0
            frame[name] = cells
    return frame
