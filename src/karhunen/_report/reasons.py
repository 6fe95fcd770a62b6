"""What the page needs to tell why a row lies where it does, and to set rows aside."""

from typing import Any

import numpy as np
import pandas as pd

from karhunen._analysis.origin import Origin, intact_origin
from karhunen._report.cells import Packer
from karhunen._report.map import Map
from karhunen._report.text import as_script, label, labels, rounded
from karhunen._results.cells import Cells
from karhunen._results.drivers import Drivers
from karhunen._results.findings import causes
from karhunen._results.result import Result
from karhunen._sources.arrays import Array
from karhunen._text import printable

_LONGEST_NAME, _CAUSES = 500, 500


def reasons(
    result: Result, wide: Result, drawn: Map, budget: int, with_data: bool
) -> tuple[str, bool]:
    """Return JSON of at most so many bytes, and whether it holds cells.

    `wide` is the result with the map's further axes.
    """
    origin, tables = intact_origin(wide), [_scores(wide, x) for x in ("", "supplementary_")]
    names = [x for t, rows in zip(tables, drawn.samples, strict=True) for x in t.index[rows]]
    kept, flagged = result.tables["row_coordinates"].shape[1], _flagged(result)
    study = origin.study if origin else None
    repeats = study.weights if study and with_data else None
    data: dict[str, Any] = {
        "kept": kept,
        "withData": with_data,
        "causes": dict(zip(labels(flagged.index), causes(flagged, _CAUSES), strict=False)),
        "canSetAside": not study
        or (isinstance(study.data, pd.DataFrame | None) and not study.has_new_rows),
        "repeats": None if repeats is None else rounded(repeats[drawn.samples[0]]),
    }
    exact = [printable(name)[:_LONGEST_NAME] for name in names]
    data["names"] = {j: x for j, x in enumerate(exact) if x != label(x)}
    if len(as_script(data).encode()) > budget / 2:
        data |= {"names": {}, "causes": {}, "canSetAside": False, "repeats": None}
    budget -= len(as_script(data | {"cells": None}).encode())
    cells = origin.cells if origin and with_data else None
    is_real = cells and "c" not in (tables[0].to_numpy().dtype.kind, cells.table.source.dtype.kind)
    if origin and cells and is_real:
        scores = [np.nan_to_num(each.to_numpy(float)) for each in tables]
        drivers = _drivers(origin, cells, wide, kept)
        data["cells"] = Packer(cells, origin.blanks, drivers, scores, drawn).within(budget)
    return as_script(data), data.get("cells") is not None


def _scores(result: Result, prefix: str) -> pd.DataFrame:
    active = result.tables["row_coordinates"]
    table = result.tables.get(f"{prefix}row_coordinates", active.iloc[:0])
    return table.reindex(columns=active.columns)


def _flagged(result: Result) -> pd.DataFrame:
    parts = [result.tables[x] for x in ("outliers", "new_row_alarms") if x in result.tables]
    return pd.concat([part for part in parts if len(part)] or [pd.DataFrame()]).head(_CAUSES)


def _drivers(origin: Origin, cells: Cells, wide: Result, kept: int) -> Drivers:
    scores, p = np.nan_to_num(wide.rows.coordinates.to_numpy(float)), cells.table.source.n_columns

    def own() -> Array | None:
        if cells.weights:
            return cells.weights()
        if cells.are_counts:  # A row lies at the weighted average of its columns.
            return np.asarray(wide.columns.coordinates.fillna(0), float)
        return origin.score_weights(p)

    return Drivers.of(cells, scores, kept, own)
