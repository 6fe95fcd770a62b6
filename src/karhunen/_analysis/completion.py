"""A user's table with its blanks estimated, and nothing else changed."""

import numpy as np
import pandas as pd

from karhunen._models.pca.estimator import PCA
from karhunen._tables.frames import completed_column
from karhunen._tables.names import listing, plural
from karhunen._tables.preparation import prepare
from karhunen._tables.study import Needs, Roles


def completed_table(
    frame: pd.DataFrame, model: PCA, roles: Roles
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table and the notes. Empty rows, and columns not analysed, keep their blanks."""
    study = prepare(frame, roles, Needs())
    names, result = list(study.table.column_labels), frame.copy()
    rows = frame[names].notna().any(axis=1).to_numpy()
    values = model.fit(study.table).impute(study.table.source)
    blank = np.zeros(values.shape, bool) if study.blank is None else study.blank
    for position in np.flatnonzero(blank.any(axis=0)):
        column = result[names[position]].to_numpy(values.dtype, copy=True, na_value=np.nan)
        column[rows] = values[:, position]
        result[names[position]] = completed_column(frame[names[position]], column)
    notes = [
        *(note for note in study.notes if "supplementary groups" not in note),  # There are no axes.
        f"{plural(int(blank.sum()), 'missing cell was', 'missing cells were')} estimated.",
    ]
    if len(left := result.columns[result.isna().any()]):
        notes.append(f"Blanks remain in {listing(left)}.")
    return result, notes
