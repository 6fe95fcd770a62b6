"""The data behind the interactive map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from karhunen._drawing.colouring import by_group
from karhunen._drawing.style import FAINT, MAIN, SUPPLEMENTARY
from karhunen._report.text import as_script, label, labels
from karhunen._results.result import Result
from karhunen._sources.arrays import Array
from karhunen._tables.names import plural

_POINTS = 20_000
_AXES = 10
_DRAWN_LABEL = 28
_COLOURINGS = 12
"""Of each kind."""
_NOTICEABLE = 0.01
_SEED = 0
_KINDS = (
    ("row", "row_coordinates", "outliers"),
    ("supplementary row", "supplementary_row_coordinates", "new_row_alarms"),
)


@dataclass(frozen=True)
class Map:
    data: str
    """JSON that can stand inside a script element."""
    remarks: list[str]
    """What was left out."""


@dataclass(frozen=True)
class _Cloud:
    noun: str
    coordinates: pd.DataFrame
    flagged: Array
    """Positions, the worst first."""

    def sample(self, count: int) -> Array:
        """Return positions: the flagged rows, as far as half the count, and others at random."""
        n = len(self.coordinates)
        if n <= count:
            return np.arange(n)
        is_kept = np.zeros(n, bool)
        is_kept[self.flagged[: count // 2]] = True
        others = np.flatnonzero(~is_kept)
        rng = np.random.default_rng(_SEED)
        is_kept[rng.choice(others, count - int(is_kept.sum()), replace=False)] = True
        return np.flatnonzero(is_kept)

    def remark(self, count: int) -> str:
        flagged = len(self.flagged)
        worst = f"the {count // 2:,} worst of the {flagged:,} flagged"
        kept = "every flagged one" if flagged <= count // 2 else worst
        how = f"{kept}, and others drawn at random" if flagged else "drawn at random"
        if flagged > count * _NOTICEABLE:
            how += ", so flagged rows look commoner than they are"
        return f"The map shows {count:,} of {plural(len(self.coordinates), self.noun)}: {how}."


def interactive_map(result: Result, budget: int) -> Map | None:
    """Return the map with as many points as fit in so many bytes, or None if there is none."""
    clouds = [_cloud(noun, _table(result, at), _table(result, by)) for noun, at, by in _KINDS]
    rows = clouds[0].coordinates
    if rows.empty:
        return None
    groups, values = (
        _beside(_table(result, name), rows.index) for name in ("groups", "supplementary_values")
    )
    values = values.select_dtypes("number")
    shares = _table(result, "components").get("proportion", {})
    limits = [
        f"The first {limit} of {table.shape[1]:,} {what} are offered."
        for table, limit, what in (
            (rows, _AXES, "axes"),
            (groups, _COLOURINGS, "groupings"),
            (values, _COLOURINGS, "supplementary columns"),
        )
        if table.shape[1] > limit
    ]
    count = _POINTS
    while True:
        samples = [cloud.sample(count) for cloud in clouds]
        data = _points(clouds, samples, shares)
        data["colourings"] = [
            *(_levels(column, samples[0]) for _, column in groups.iloc[:, :_COLOURINGS].items()),
            *(_gradient(*item) for item in values.iloc[samples[0], :_COLOURINGS].items()),
        ]
        text = as_script(data)
        if (size := len(text.encode())) <= budget or count == 1:
            remarks = [cloud.remark(count) for cloud in clouds if len(cloud.coordinates) > count]
            return Map(text, remarks + limits)
        fitting = max(map(len, samples)) * 0.9 * budget / size
        count = max(int(float(f"{fitting:.2g}")), 1)


def _table(result: Result, name: str) -> pd.DataFrame:
    return result.tables[name] if name in result.tables else pd.DataFrame()


def _cloud(noun: str, coordinates: pd.DataFrame, flagged: pd.DataFrame) -> _Cloud:
    places = np.flatnonzero(coordinates.index.isin(flagged.index))
    ranks = flagged.index.unique().get_indexer(coordinates.index[places])
    return _Cloud(noun, coordinates, places[np.argsort(ranks, kind="stable")])


def _beside(table: pd.DataFrame, index: pd.Index) -> pd.DataFrame:
    return table if table.index.equals(index) else table.reindex(index)


def _points(clouds: list[_Cloud], samples: list[Array], shares: Any) -> dict[str, Any]:
    """Return the active rows followed by the supplementary ones."""
    names = clouds[0].coordinates.columns[:_AXES]
    parts = [
        cloud.coordinates.iloc[rows].reindex(columns=names)
        for cloud, rows in zip(clouds, samples, strict=True)
        if len(rows)
    ]
    axes: list[dict[str, Any]] = []
    for name in names:
        values = np.concatenate([part[name].to_numpy() for part in parts])
        title = label(name) + (f" ({shares[name]:.1%})" if pd.notna(shares.get(name)) else "")
        sides = {", real part": values.real, ", imaginary part": values.imag}
        for side, each in (sides if values.dtype.kind == "c" else {"": values}).items():
            axes.append({"name": label(name) + side, "title": title + side, "values": _short(each)})
    if len(axes) == 1:
        order = np.r_[samples[0], len(clouds[0].coordinates) + samples[1]] + 1
        name = "Row number"
        axes.append({"name": name, "title": name, "values": order.tolist(), "isOrder": True})
    is_flagged = [np.isin(rows, cloud.flagged) for cloud, rows in zip(clouds, samples, strict=True)]
    rows = [name for part in parts for name in part.index.tolist()]
    whole, short = labels(rows), labels(rows, _DRAWN_LABEL)
    return {
        "labels": whole,
        "short": None if short == whole else short,
        "active": len(samples[0]),
        "flagged": np.flatnonzero(np.concatenate(is_flagged)).tolist(),
        "axes": axes,
        "colours": {"plain": MAIN, "blank": FAINT, "supplementary": SUPPLEMENTARY},
    }


def _short(values: Array, digits: int = 5) -> list[float | None]:
    return [
        float(f"{value:.{digits}g}") if is_known else None
        for value, is_known in zip(values.tolist(), np.isfinite(values).tolist(), strict=True)
    ]


def _levels(column: pd.Series, rows: Array) -> dict[str, Any]:
    """Return each row's level and its key, with the colours and markers of the figures."""
    colouring, keys = by_group(column), []
    for place, group in enumerate(colouring.groups):
        name = column.iloc[np.argmax(colouring.codes == place)] if group.is_level else group.name
        keys.append({"name": label(name), "colour": group.colour, "marker": group.marker})
    codes, levels = pd.factorize(column.iloc[rows])
    return {
        "name": label(column.name),
        "levels": [label(level) for level in levels],
        "codes": codes.tolist(),
        "keys": keys,
        "places": colouring.codes[rows].tolist(),
    }


def _gradient(name: object, column: pd.Series) -> dict[str, Any]:
    return {"name": label(name), "values": _short(column.to_numpy(float, na_value=np.nan), 10)}
