"""A stimulus or a set of waveforms as numbers, with every row kept in its place."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import listing, quoted
from karhunen._models.base.checked_rows import checked_cells
from karhunen._roles.guesses import assign_roles
from karhunen._roles.preparation import set_labels
from karhunen._roles.study import Needs, Roles, Study
from karhunen._roles.verdicts import Verdict, notes_on
from karhunen._sources.arrays import Array, reciprocal
from karhunen._sources.device import on_host
from karhunen._tables.frames import as_pandas
from karhunen._tables.table import Table, as_table
from karhunen.errors import DataError, ParameterError

_LONG_RUN = 20
"""So many rows do not rise one after another by chance."""


@dataclass(frozen=True)
class Recording:
    table: Table
    values: Array
    """Real and finite, with each row flattened."""
    shape: tuple[int, ...]
    """Of one row, as it was given."""


def recording_of(data: Any, fitted: Sequence[Hashable] | None = None) -> Recording:
    if isinstance(data, Recording):
        return data
    shape = None
    if as_pandas(data) is None and (dimensions := np.shape(data)) and len(dimensions) != 2:
        shape = dimensions[1:]
        data = on_host(data).reshape(dimensions[0], int(np.prod(shape)))
    table = as_table(data, fitted)
    values = checked_cells(table)
    return Recording(table, values, values.shape[1:] if shape is None else tuple(shape))


def spike_counts(y: Any, n_bins: int) -> Array:
    if y is None:
        raise DataError("This method needs the spike count of each time bin. Give them as y.")
    recording = recording_of(y)
    counts = recording.values.astype(float)
    if 1 not in counts.shape or counts.size != n_bins:
        raise DataError(
            f"y has shape {np.shape(y)}, and the stimulus has {n_bins:,} time bins. Give one "
            "cell's count for each bin; numpy.histogram turns spike times into counts."
        )
    if len(bad := np.flatnonzero((counts := counts.ravel()) < 0)):
        raise DataError(
            f"y is {counts[bad[0]]:g} at position {bad[0]}, and a spike count cannot be negative."
        )
    return counts


def check_same_shape(recording: Recording, fitted: tuple[int, ...]) -> None:
    if [n for n in recording.shape if n > 1] != [n for n in fitted if n > 1]:
        raise DataError(
            f"Each row has shape {recording.shape}, and the model was fitted on rows of shape "
            f"{fitted}. Pass data of the same layout."
        )


def study_of(data: Any, roles: Roles) -> Study:
    """Return a study that drops no row and no constant column, as their order has meaning."""
    if roles.supplementary or roles.supplementary_rows:
        raise ParameterError("This method takes nothing supplementary. Use exclude for columns.")
    notes, label_column = [], None
    if (frame := as_pandas(data)) is not None:
        draft = assign_roles(frame, roles, Needs())
        for name in draft.having("group", "subjects", "supplementary"):
            draft.verdicts[name] = replace(draft.verdicts[name], role="set aside")
        for name in [] if roles.columns else draft.having("active"):
            if _rises(frame[name]):
                reason = "times or counters, as they only rise"
                draft.verdicts[name] = Verdict(name, "set aside", reason)
        notes = [*frame.attrs.get("notes", ()), *notes_on(draft.verdicts.values())]
        if not (active := draft.having("active")):
            raise DataError(f"No column is left to analyse among {listing(frame.columns)}.")
        y = frame[response].to_numpy() if (response := draft.having("response")) else roles.y
        label_column = next(iter(draft.having("labels")), None)
        data = set_labels(frame, label_column)[active]
        roles = replace(roles, labels=None, columns=(), exclude=(), y=y)
    elif isinstance(roles.y, str):
        raise ParameterError(f"An array has no column {quoted(roles.y)}. Pass the counts as y.")
    recording = recording_of(data)
    table = recording.table
    index = table.row_labels(len(recording.values))
    study = Study.of_data(recording, index, table.column_labels, roles)
    return replace(study, notes=tuple(notes), label_column=label_column)


def _rises(column: pd.Series) -> bool:
    is_varied = column.nunique() > max(_LONG_RUN, len(column) // 2)
    return bool(is_varied and column.is_monotonic_increasing)


def unit_rows(vectors: Array) -> Array:
    return np.asarray(vectors * reciprocal(np.linalg.norm(vectors, axis=1, keepdims=True)))
