"""What the page needs to tell why a row lies where it does, and to set rows aside."""

from base64 import b64encode
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._analysis.origin import Origin, intact_origin
from karhunen._report.map import Map
from karhunen._report.text import as_script, label, labels, rounded
from karhunen._results.cells import Cells
from karhunen._results.drivers import Drivers, matrix_of, tiles_of
from karhunen._results.findings import causes
from karhunen._results.result import Result
from karhunen._sources.arrays import Array, reciprocal
from karhunen._text import printable

_TIERS = ((10, 6), (5, 5), (3, 4), (2, 3), (2, 2), (2, 1))
"""Where the cells do not all fit: for how many axes a row lists its leading cells, and how many."""
_CELL_BYTES, _PLACE_BYTES, _ROW_BYTES, _COLUMN_BYTES = 10.7, 5.4, 16, 130
_RANKED_CELLS = 4 * 10**7
_LONGEST_NAME, _CAUSES = 500, 500


@dataclass(frozen=True)
class _Rows:
    """Some cells of each row: all of them, or those at `places`."""

    observed: Array
    expected: Array
    places: Array | None
    totals: Array
    misfits: Array


def reasons(result: Result, wide: Result, drawn: Map, budget: int) -> str:
    """Return JSON of at most so many bytes. `wide` is the result with the map's further axes."""
    origin, tables = intact_origin(wide), [_scores(wide, x) for x in ("", "supplementary_")]
    names = [x for t, rows in zip(tables, drawn.samples, strict=True) for x in t.index[rows]]
    kept, flagged = result.tables["row_coordinates"].shape[1], _flagged(result)
    data: dict[str, Any] = {
        "kept": kept,
        "causes": dict(zip(labels(flagged.index), causes(flagged, _CAUSES), strict=False)),
        "canSetAside": not origin or isinstance(origin.study.data, pd.DataFrame | None),
    }
    exact = [printable(name)[:_LONGEST_NAME] for name in names]
    data["names"] = {j: x for j, x in enumerate(exact) if x != label(x)}
    if len(as_script(data).encode()) > budget / 2:
        data |= {"names": {}, "causes": {}, "canSetAside": False}
    budget -= len(as_script(data).encode())
    cells = origin and origin.cells
    is_real = cells and "c" not in (tables[0].to_numpy().dtype.kind, cells.table.source.dtype.kind)
    if origin and cells and is_real:
        scores = [np.nan_to_num(each.to_numpy(float)) for each in tables]
        data["cells"] = _cells(cells, _drivers(origin, cells, wide, kept), scores, drawn, budget)
    return as_script(data)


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
        if cells.are_counts:  # A row lies at the weighted average of its columns.
            return np.asarray(wide.columns.coordinates.fillna(0), float)
        return origin.score_weights(p)

    return Drivers.of(cells, scores, kept, own)


def _cells(
    cells: Cells, drivers: Drivers, scores: list[Array], drawn: Map, budget: int
) -> dict[str, Any] | None:
    """Return every cell of the map's rows if they fit, or else each row's leading cells."""
    p, shown = len(drivers.means), len(drawn.axes)
    points = _told_points(cells, drivers, scores, drawn)
    room = budget - _ROW_BYTES * len(points)
    tiers = [
        (min(axes, shown), depth)
        for axes, depth in _TIERS
        if depth < p
        and len(points) * (min(axes, shown) + 1) * depth * (_CELL_BYTES + _PLACE_BYTES) < room
    ]
    is_small = p * (len(points) * _CELL_BYTES + _COLUMN_BYTES) < room
    for axes, depth in [(shown, 0)] * is_small + tiers:
        rows = _rows(cells, drivers, scores, drawn, points, axes, depth)
        data = _packed(cells, drivers, rows, axes, shown) | {"axes": axes, "depth": depth}
        data["points"] = None if len(points) == len(drawn.is_flagged) else points.tolist()
        if len(as_script(data).encode()) <= budget:
            return data
    return None


def _told_points(cells: Cells, drivers: Drivers, scores: list[Array], drawn: Map) -> Array:
    """Return the places on the map of the rows to explain: all, or those furthest out."""
    points = np.concatenate([x[rows] for x, rows in zip(scores, drawn.samples, strict=True)])
    points = points[: len(drawn.samples[0]) if cells.extra is None else None] - drivers.level
    reach = np.sum((points * reciprocal(np.abs(points).mean(axis=0)))[:, :4] ** 2, axis=1)
    reach[drawn.is_flagged[: len(reach)]] = np.inf
    count = max(_RANKED_CELLS // len(drivers.means), 1)
    return np.sort(np.argsort(-reach, kind="stable")[:count])


def _rows(
    cells: Cells,
    drivers: Drivers,
    scores: list[Array],
    drawn: Map,
    points: Array,
    axes: int,
    depth: int,
) -> _Rows:
    n, parts = len(drawn.samples[0]), []
    chosen = drawn.samples[0][points[points < n]], drawn.samples[1][points[points >= n] - n]
    for table, rows, own in zip(
        (cells.observed or cells.table, cells.extra), chosen, scores, strict=True
    ):
        for run, observed, totals in (
            tiles_of(matrix_of(table), rows, cells.are_counts) if table else ()
        ):
            expected = drivers.expected(own[rows[run]])
            misses = np.nan_to_num((observed - expected) * drivers.gain)
            places = np.zeros((len(observed), 0), int)
            if depth:
                moves = np.nan_to_num((expected if cells.is_cleaned else observed) - drivers.means)
                sizes = [misses, *(moves * weights for weights in drivers.weights.T[:axes])]
                places = np.hstack([np.argpartition(-np.abs(x), depth)[:, :depth] for x in sizes])
                observed, expected = (
                    np.take_along_axis(x, places, 1) for x in (observed, expected)
                )
            parts.append((observed, expected, places, totals, np.sum(misses**2, axis=1)))
    observed, expected, places, totals, misfits = map(np.concatenate, zip(*parts, strict=True))
    return _Rows(observed, expected, places if depth else None, totals, misfits)


def _packed(cells: Cells, drivers: Drivers, rows: _Rows, axes: int, shown: int) -> dict[str, Any]:
    """Cells go as standard deviations from their means, so that single precision suffices."""
    used = np.arange(len(drivers.means)) if rows.places is None else np.unique(rows.places)
    at = used if rows.places is None else rows.places
    spread = np.where(drivers.deviations > 0, drivers.deviations, 1)
    offsets, factors = cells.units or (0, 1)
    size = np.sqrt(np.sum((drivers.deviations * drivers.gain) ** 2)) or 1
    return {
        "columns": labels(cells.table.column_labels[used]),
        "means": rounded((offsets + factors * drivers.means)[used], 15),
        "deviations": rounded((factors * spread)[used], 10),
        "gains": _single((drivers.gain * spread / size)[used]),
        "weights": [rounded(x, 6) for x in (drivers.weights[:, :axes].T * spread)[:, used]],
        "slopes": None
        if rows.places is None
        else [rounded(x, 4) for x in (drivers.all_slopes[:shown] / spread)[:, used]],
        "places": None if rows.places is None else _single(used.searchsorted(rows.places)),
        "observed": _single((rows.observed - drivers.means[at]) / spread[at]),
        "expected": _single((rows.expected - drivers.means[at]) / spread[at]),
        "totals": rounded(rows.totals, 10) if cells.are_counts else None,
        "misfits": _single(rows.misfits / size**2),
        "isExact": drivers.is_exact,
        "isCleaned": cells.is_cleaned,
    }


def _single(values: Array) -> str:
    with np.errstate(over="ignore"):
        return b64encode(values.astype("<f4").tobytes()).decode()
