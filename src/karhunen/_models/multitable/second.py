"""A second table about the same rows."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from scipy import sparse

from karhunen._models.base.cells import reserve_copies
from karhunen._models.base.response import required
from karhunen._models.pca.blanks import estimate_blanks
from karhunen._roles.preparation import prepare
from karhunen._roles.study import Needs, Roles, Study
from karhunen._tables.frames import as_pandas
from karhunen._tables.joining import aligned
from karhunen._tables.table import as_frame, as_table
from karhunen.errors import DataError, ParameterError


def second_table(Y: Any, index: pd.Index, fitted: Sequence[Hashable] | None = None) -> pd.DataFrame:
    """Return Y as a frame in the order of these rows, with its columns matched to the `fitted`."""
    required(Y)
    if isinstance(Y, pd.Categorical):
        Y = pd.Series(Y)
    elif sparse.issparse(Y):
        Y = Y.toarray()
    elif isinstance(Y, list) and Y and isinstance(Y[0], list | tuple):
        Y = as_frame(Y)  # NumPy would turn the numbers beside any text into text.
    given = aligned(Y, index, "Y")
    if isinstance(given, pd.Series):
        given = given.to_frame(0 if given.name is None else given.name)
    frame = as_frame(given.infer_objects(), fitted)
    if fitted is None:
        return frame
    if frame.shape[1] != len(fitted):
        raise DataError(
            f"Y has {frame.shape[1]:,} columns, and the model was fitted on {len(fitted):,}. "
            "Pass the same columns."
        )
    return frame.set_axis(pd.Index(fitted, tupleize_cols=False), axis=1)


def in_memory(data: Any) -> pd.DataFrame:
    """Return numbers in any storage as a frame."""
    reserve_copies(table := as_table(data))
    return pd.DataFrame(table.dense(), columns=table.column_labels, copy=False)


def paired_study(data: Any, roles: Roles, needs: Needs) -> Study:
    """Return the study, with `y` and `extra_y` as frames whose missing numbers are estimated."""
    if roles.y is None:
        raise ParameterError(
            "This method needs a second table. Name its columns, or pass it, as y."
        )
    first = as_pandas(data)
    study = prepare(in_memory(data) if first is None else first, roles, needs)
    given = [None if y is None else second_table(y, y.index) for y in (study.y, study.extra_y)]
    (y, extra), _, notes = estimate_blanks(given, None, " of the second table")
    return replace(study, y=y, extra_y=extra).noted(*notes)
