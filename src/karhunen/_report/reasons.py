"""What the page needs to tell why a row lies where it does, and to set rows aside."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._analysis.origin import Origin, intact_origin
from karhunen._messages import printable
from karhunen._report.formatting import as_script, label, labels, rounded
from karhunen._report.map import Map
from karhunen._results.description import Cells
from karhunen._results.drivers import Drivers, matrix_of, tiles_of
from karhunen._results.findings import causes
from karhunen._results.result import Result
from karhunen._roles.study import Blanks
from karhunen._sources.arrays import Array, reciprocal

_LONGEST_NAME, _CAUSES = 500, 500
_TIERS = ((10, 6), (5, 5), (3, 4), (2, 3), (2, 2), (2, 1))
"""Where the cells do not all fit: for how many axes a row lists its leading cells, and how many."""
_CELL_BYTES, _PLACE_BYTES, _ROW_BYTES, _COLUMN_BYTES = 10.7, 5.4, 16, 130
_ROUGH_BYTES, _ROUGH_SHARE = 4 / 3, 0.75
_RANKED_CELLS = 4 * 10**7
_STEPS, _KNEE, _NO_CELL = 25, 0.5, -128
"""A rough cell is one byte: STEPS * asinh(z / KNEE), which is good to 2% of z, or 0.01 if more."""


def reason_data(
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
        data["cells"] = _Packer(cells, origin.blanks, drivers, scores, drawn).within(budget)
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

    def score_weights() -> Array | None:
        if cells.weights:
            return cells.weights()
        if cells.are_counts:  # A row lies at the weighted average of its columns.
            return np.asarray(wide.columns.coordinates.fillna(0), float)
        return origin.score_weights(p)

    return Drivers.of(cells, scores, kept, score_weights)


@dataclass(frozen=True)
class _Packer:
    """Cuts to fit the cells by which the page explains and compares rows."""

    cells: Cells
    blanks: list[Blanks]
    drivers: Drivers
    scores: list[Array]
    """Of all the active rows, and of all the supplementary ones."""
    drawn: Map

    def within(self, budget: int) -> dict[str, Any] | None:
        """Return every cell of the map's rows if they fit, or else each row's leading cells."""
        p, points = len(self.drivers.means), self._explained_points()
        shown = min(len(self.drawn.axes), len(self.drivers.level))
        room = budget - _ROW_BYTES * len(points)
        tiers = [(shown, 0)] * (p * (len(points) * _CELL_BYTES + _COLUMN_BYTES) < room)
        rough = None if tiers else self._rough(points, int(_ROUGH_SHARE * room))
        room -= len(as_script(rough).encode())
        for axes, depth in _TIERS:
            slots = len(points) * (min(axes, shown) + 1) * depth
            if depth < p and slots * (_CELL_BYTES + _PLACE_BYTES) < room:
                tiers.append((min(axes, shown), depth))
        for axes, depth in tiers:
            data = self._packed(points, axes, depth, shown) | {"rough": rough}
            if len(as_script(data).encode()) <= budget:
                return data
        return None

    def _explained_points(self) -> Array:
        """Return the places on the map of the rows to explain: all, or those furthest out."""
        parts = [x[rows] for x, rows in zip(self.scores, self.drawn.samples, strict=True)]
        points = np.concatenate(parts[: 2 if self.cells.extra else 1]) - self.drivers.level
        reach = np.sum((points * reciprocal(np.abs(points).mean(axis=0)))[:, :4] ** 2, axis=1)
        reach[self.drawn.is_flagged[: len(reach)]] = np.inf
        count = max(_RANKED_CELLS // len(self.drivers.means), 1)
        return np.sort(np.argsort(-reach, kind="stable")[:count])

    @property
    def _spread(self) -> Array:
        return np.where(self.drivers.deviations > 0, self.drivers.deviations, 1)

    def _tiles(self, points: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield cells as observed and as expected, in standard deviations, and the rows' totals.

        A blank is observed as NaN, and expected at the estimate that stood in for it.
        """
        cells, (active, extra) = self.cells, self.drawn.samples
        n, names = len(active), cells.table.column_labels
        chosen = active[points[points < n]], extra[points[points >= n] - n]
        for part, table in enumerate(filter(None, (cells.uncleaned or cells.table, cells.extra))):
            for run, values, totals in tiles_of(matrix_of(table), chosen[part], cells.are_counts):
                rows = chosen[part][run]
                expected = self.drivers.expected(self.scores[part][rows])
                for blanks in self.blanks:
                    is_estimate = blanks.among(part, rows, names) & ~np.isnan(values)
                    expected = np.where(is_estimate, values, expected)
                    values = np.where(is_estimate, np.nan, values)
                means, spread = self.drivers.means, self._spread
                yield (values - means) / spread, (expected - means) / spread, totals

    def _columns(self, used: Array, digits: int) -> dict[str, Any]:
        offsets, factors = self.cells.units or (0, 1)
        means = (offsets + factors * self.drivers.means)[used]
        spread = (factors * self._spread)[used]
        level = int(np.log10(max(np.max(np.abs(means) / spread), 1)))
        return {
            "columns": labels(self.cells.table.column_labels[used]),
            "means": rounded(means, min(digits + level, 17)),
            "deviations": rounded(spread, digits),
        }

    def _rough(self, points: Array, room: int) -> dict[str, Any] | None:
        """Return every cell in one byte, which is enough to compare the means of groups."""
        p = len(self.drivers.means)
        if len(points) < len(self.drawn.is_flagged) or len(points) * p * _ROUGH_BYTES > room:
            return None
        tiles = (observed for observed, *_ in self._tiles(points))
        steps = (np.rint(_STEPS * np.arcsinh(x / _KNEE)).clip(-127, 127) for x in tiles)
        cells = np.concatenate([np.nan_to_num(x, nan=_NO_CELL).astype(np.int8) for x in steps])
        data = self._columns(np.arange(p), 4) | {"steps": _STEPS, "knee": _KNEE}
        data["cells"] = b64encode(cells.tobytes()).decode()
        return data if len(as_script(data).encode()) <= room else None

    def _packed(self, points: Array, axes: int, depth: int, shown: int) -> dict[str, Any]:
        drivers, is_cleaned = self.drivers, self.cells.uncleaned is not None
        total = np.hypot.reduce(drivers.deviations * drivers.gain) or 1
        gains = drivers.gain * self._spread / total
        weights, parts = drivers.weights[:, :axes].T * self._spread, []
        for observed, expected, totals in self._tiles(points):
            misses, places = np.nan_to_num((observed - expected) * gains), np.zeros((0, 0), int)
            if depth:
                moves = np.where(is_cleaned | np.isnan(observed), expected, observed)
                sizes = [misses, *(moves * each for each in weights)]
                places = np.hstack([np.argpartition(-np.abs(x), depth)[:, :depth] for x in sizes])
                observed = np.take_along_axis(observed, places, 1)
                expected = np.take_along_axis(expected, places, 1)
            parts.append((observed, expected, places, totals, np.sum(misses**2, axis=1)))
        observed, expected, places, totals, misfits = map(np.concatenate, zip(*parts, strict=True))
        used = np.unique(places) if depth else np.arange(len(gains))
        slopes = (drivers.all_slopes[:shown] / self._spread)[:, used]
        return self._columns(used, 10) | {
            "axes": axes,
            "depth": depth,
            "points": None if len(points) == len(self.drawn.is_flagged) else points.tolist(),
            "gains": _single(gains[used]),
            "weights": [rounded(each, 6) for each in weights[:, used]],
            "slopes": [rounded(each, 4) for each in slopes] if depth else None,
            "places": _single(used.searchsorted(places)) if depth else None,
            "observed": _single(observed),
            "expected": _single(expected),
            "totals": rounded(totals, 10) if self.cells.are_counts else None,
            "misfits": _single(misfits),
            "isExact": drivers.is_exact,
            "isCleaned": is_cleaned,
        }


def _single(values: Array) -> str:
    with np.errstate(over="ignore"):
        return b64encode(values.astype("<f4").tobytes()).decode()
