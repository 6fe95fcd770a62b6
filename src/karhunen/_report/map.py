"""The points of the interactive map."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._drawing.selection import axis_titles, chosen_components
from karhunen._drawing.style import INK, SUPPLEMENTARY
from karhunen._report.looks import Looks
from karhunen._report.text import as_script, labels, rounded
from karhunen._results.result import Named, Result, axis_names
from karhunen._sources.arrays import Array
from karhunen._tables.names import plural
from karhunen.plot._gallery import Steering

_POINTS, _COLUMN_POINTS = 20_000, 2_000
_AXES = 10
_DRAWN_LABEL = 28
_NOTICEABLE = 0.01
_SEED = 0
_ROWS = (
    ("row", "row_coordinates", "outliers"),
    ("supplementary row", "supplementary_row_coordinates", "new_row_alarms"),
)
_MARKS = {
    "supplementary row": (SUPPLEMENTARY, "*"),
    "column": (INK, "^"),
    "category": (INK, "^"),
    "supplementary column": (SUPPLEMENTARY, "D"),
    "passive category": (SUPPLEMENTARY, "D"),
}
_BY_DIRECTION = "A row goes with the {} in its direction from the origin, however far off they are."
_BY_AVERAGE = "A row lies towards the columns of which it has most."
_AT_CENTRES = "Each category lies at the centre of its rows."


@dataclass(frozen=True)
class Map:
    data: str
    """JSON that can stand inside a script element."""
    remarks: list[str]
    """How to read it, and what was left out."""
    samples: list[Array]
    """The positions of the active and of the supplementary rows that it shows."""
    axes: pd.Index
    is_flagged: Array
    colourings: list[Hashable]
    """The columns of which it has each row's value."""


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


def offered_axes(steering: Steering) -> int:
    return max(_AXES, steering.last_axis)


def interactive_map(result: Result, steering: Steering, budget: int, with_data: bool) -> Map | None:
    """Return the map with as many points as fit in so many bytes, or None if there is none."""
    result = _with_residual_axes(result)
    clouds = [_cloud(noun, _table(result, at), _table(result, by)) for noun, at, by in _ROWS]
    if (rows := clouds[0].coordinates).empty:
        return None
    axes, looks = rows.columns[: offered_axes(steering)], Looks.of(result, steering, with_data)
    columns, remarks = _column_points(result)
    if len(axes) < rows.shape[1]:
        remarks.append(f"The first {len(axes)} of {rows.shape[1]:,} axes are offered.")
    start = axes.get_indexer(chosen_components(result, steering.components, axes, 2)).tolist()
    count = _POINTS
    while True:
        samples = [cloud.sample(count) for cloud in clouds]
        pairs = list(zip(clouds, samples, strict=True))
        parts = {cloud.noun: cloud.coordinates.iloc[shown] for cloud, shown in pairs}
        parts |= {noun: points.head(count) for noun, points in columns.items()}
        is_flagged = np.concatenate([np.isin(shown, cloud.flagged) for cloud, shown in pairs])
        order = np.r_[samples[0], len(rows) + samples[1]] + 1
        data = _points(result, parts, axes, order) | looks.data(samples[0])
        data |= {"flagged": np.flatnonzero(is_flagged).tolist(), "start": [*start, 1][:2]}
        text = as_script(data)
        if (size := len(text.encode())) <= budget or count == 1:
            sampled = [cloud.remark(count) for cloud in clouds if len(cloud.coordinates) > count]
            names = [column.name for column, _ in looks.columns]
            return Map(text, sampled + remarks + looks.remarks, samples, axes, is_flagged, names)
        fitting = max(map(len, parts.values())) * 0.9 * budget / size
        count = max(int(float(f"{fitting:.2g}")), 1)


def _table(result: Result, name: str) -> pd.DataFrame:
    return result.tables[name] if name in result.tables else pd.DataFrame()


def _with_residual_axes(result: Result) -> Result:
    """After its constrained axes, an ordination has those of what the constraints leave."""
    if "row_residual_coordinates" not in result.tables:
        return result
    tables = dict(result.tables)
    tables["components"] = pd.concat([tables["components"], tables["residual_eigenvalues"]])
    for kind in ("row", "column"):
        residual = tables[f"{kind}_residual_coordinates"]
        tables[f"{kind}_coordinates"][list(residual)] = residual.to_numpy()
    return replace(result, tables=Named(tables))._with(_origin=result._origin)


def _cloud(noun: str, coordinates: pd.DataFrame, flagged: pd.DataFrame) -> _Cloud:
    places = np.flatnonzero(coordinates.index.isin(flagged.index))
    ranks = flagged.index.unique().get_indexer(coordinates.index[places])
    return _Cloud(noun, coordinates, places[np.argsort(ranks, kind="stable")])


def _column_points(result: Result) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Return any columns or categories that are points among the rows, the strongest first."""
    tables, members = result.tables, _table(result, "category_members")
    is_averaged = "axis_lengths" in tables or "row_fitted_coordinates" in tables
    if "role" in members:
        points, is_active = tables["category_coordinates"], members["role"].eq("active").to_numpy()
        found = {"category": points[is_active], "passive category": points[~is_active]}
        reading = _BY_DIRECTION.format("categories") if "column_masses" in tables else _AT_CENTRES
    elif "column_masses" in tables or (is_averaged and "column_correlations" not in tables):
        extra = _table(result, "supplementary_column_coordinates")
        extra = extra.drop(index=_table(result, "supplementary_column_correlations").index)
        found = {"column": tables["column_coordinates"], "supplementary column": extra}
        reading = _BY_AVERAGE if is_averaged else _BY_DIRECTION.format("columns")
    else:
        return {}, []
    remarks, shares = [reading], _table(result, "column_contributions")
    for noun, points in found.items():
        strengths = shares.iloc[:, :2].sum(axis=1).reindex(points.index).to_numpy()
        found[noun] = points.iloc[np.argsort(-strengths, kind="stable")[:_COLUMN_POINTS]]
        if len(points) > _COLUMN_POINTS:
            remarks.append(f"Of {len(points):,} {noun} points, the strongest are shown.")
    return found, remarks


def _points(
    result: Result, parts: dict[str, pd.DataFrame], names: pd.Index, order: Array
) -> dict[str, Any]:
    """Return the active rows, then the supplementary ones, and then any columns."""
    parts = {noun: part.reindex(columns=names) for noun, part in parts.items() if len(part)}
    axes: list[dict[str, Any]] = []
    for name, title in zip(names, axis_titles(result, names), strict=True):
        values = np.concatenate([part[name].to_numpy() for part in parts.values()])
        sides = {", real part": values.real, ", imaginary part": values.imag}
        for side, each in (sides if values.dtype.kind == "c" else {"": values}).items():
            words = axis_names(result.model)(name) + side
            axes.append({"name": words, "title": title + side, "values": rounded(each)})
    everyone = [name for part in parts.values() for name in part.index.tolist()]
    if len(axes) == 1:
        name, numbers = "Row number", order.tolist() + [0] * (len(everyone) - len(order))
        axes.append({"name": name, "title": name, "values": numbers, "isOrder": True})
    starts = np.cumsum([0, *map(len, parts.values())]).tolist()
    whole, short = labels(everyone), labels(everyone, _DRAWN_LABEL)
    return {
        "labels": whole,
        "short": None if short == whole else short,
        "active": starts[1],
        "rows": len(order),
        "areNumbered": parts["row"].index.dtype.kind in "iu",
        "kinds": [
            {"name": noun, "start": start, "colour": _MARKS[noun][0], "marker": _MARKS[noun][1]}
            for noun, start in zip(parts, starts, strict=False)
            if noun in _MARKS
        ],
        "axes": axes,
    }
