"""Estimates for the blanks of a user's table."""

import numpy as np
import pandas as pd

from karhunen._messages import Option, listing, plural
from karhunen._models.pca.pca import PCA, Held
from karhunen._roles.preparation import prepare_study
from karhunen._roles.study import Needs, Roles
from karhunen._roles.verdicts import notes_on
from karhunen._sources.arrays import result_type
from karhunen._tables.categories import nearest_answers


def estimated_cells(
    frame: pd.DataFrame, model: PCA, roles: Roles
) -> tuple[pd.DataFrame, list[str]]:
    """Return the estimates, with NaN for every other cell of their columns; and the notes.

    Empty rows, and columns that are not analysed, get none. An answer in words gets the nearest.
    """
    study = prepare_study(frame, roles, Needs())
    names, levels = study.table.column_labels, study.table.levels or {}
    values = Held(model.fit(study.table)).completed(study.table).whole().values
    blank = np.zeros(values.shape, bool) if study.blank is None else study.blank
    columns = {}
    for j in np.flatnonzero(blank.any(axis=0)):
        rows, cells = frame.index[study.positions][blank[:, j]], values[blank[:, j], j]
        if names[j] in levels:
            cells = nearest_answers(cells, levels[names[j]])
        elif np.abs(cells).max() >= 2**53:  # There, fractions mean nothing and doubles skip digits.
            cells = np.array(list(map(int, cells)), object)
        else:
            cells = cells.astype(result_type(cells.dtype))
        columns[names[j]] = pd.Series(cells, rows)
    estimates = pd.DataFrame(columns, frame.index)
    about_axes = notes_on(
        x
        for x in study.verdicts
        if x.role in ("group", "subjects") or x.undo == Option("supplementary", x.column)
    )
    notes = [
        *(note for note in study.notes if note not in about_axes),
        *(doubt.text for doubt in study.doubts if doubt.columns),
        f"{plural(int(blank.sum()), 'missing cell was', 'missing cells were')} estimated.",
    ]
    is_left = frame.isna() & estimates.reindex(columns=frame.columns).isna()
    if len(left := frame.columns[is_left.any()]):
        notes.append(f"Blanks remain in {listing(left)}.")
    return estimates, notes
