"""The interactive map: its points, and the colours and shapes that it shares with figures."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from karhunen._drawing.canvas import FAINT, INK, SUPPLEMENTARY
from karhunen._drawing.colouring import (
    SAFE,
    USUAL,
    Colouring,
    Palette,
    by_group,
    by_shape,
    holds_groups,
    one_colour,
    palette_of,
    row_values,
)
from karhunen._drawing.selection import axis_titles, chosen_components
from karhunen._messages import QUOTED_LETTERS, plural, quoted
from karhunen._report.formatting import as_script, label, labels, rounded
from karhunen._results.result import Named, Result, axis_names
from karhunen._sources.arrays import Array
from karhunen.plot._gallery import Steering

_POINTS, _COLUMN_POINTS = 20_000, 2_000
_AXES = 10
_DRAWN_LABEL = 28
_NOTICEABLE = 0.01
_SEED = 0
_FURTHEST = 15
_NAME = re.compile(r'"(.*?)"|(\d{4}-\d\d-\d\d(?: [\d:]+\d)?|\d+(?:\.\d+)?)')
"""A row's label as a sentence gives it: in quotes, or a date or a number."""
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
_OFFERED = 12
"""Groupings, and as many numbers."""
_STOPS = np.linspace(0, 1, 33)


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
    named: Array
    """The positions of the rows that the page names, or that lie furthest out."""

    def sample(self, count: int) -> Array:
        """Return positions: named rows and flagged ones, to half the count each, and any others."""
        n = len(self.coordinates)
        if n <= count:
            return np.arange(n)
        is_kept = np.zeros(n, bool)
        is_kept[np.r_[self.named[: count // 2], self.flagged[: count // 2]]] = True
        others = np.flatnonzero(~is_kept)
        rng = np.random.default_rng(_SEED)
        is_kept[rng.choice(others, count - int(is_kept.sum()), replace=False)] = True
        return np.flatnonzero(is_kept)

    def remark(self, count: int) -> str:
        flagged = len(self.flagged)
        worst = f"the {count // 2:,} worst of the {flagged:,} flagged"
        kept = "every flagged one" if flagged <= count // 2 else worst
        how = f"{kept}, " * bool(flagged)
        how += "those that are named here or lie furthest out, and others drawn at random"
        if flagged > count * _NOTICEABLE:
            how += ", so flagged rows look commoner than they are"
        return f"The map shows {count:,} of {plural(len(self.coordinates), self.noun)}: {how}."


def offered_axes(steering: Steering) -> int:
    return max(_AXES, steering.last_axis)


def interactive_map(
    result: Result, steering: Steering, budget: int, with_data: bool, listed: list[Hashable]
) -> Map | None:
    """Return the map with as many points as fit in so many bytes, or None if there is none.

    Any sample has the rows that are `listed` in the page's tables, or named in its sentences.
    """
    result = _with_residual_axes(result)
    words = " ".join((*result.findings, *result.notes))
    clouds = [
        _cloud(noun, _table(result, at), _table(result, by), listed, words)
        for noun, at, by in _ROWS
    ]
    if (rows := clouds[0].coordinates).empty:
        return None
    axes, looks = rows.columns[: offered_axes(steering)], _Looks.of(result, steering, with_data)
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
    return result.tables.get(name, pd.DataFrame())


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


def _cloud(
    noun: str, coordinates: pd.DataFrame, flagged: pd.DataFrame, listed: list[Hashable], words: str
) -> _Cloud:
    index = coordinates.index
    places = np.flatnonzero(index.isin(flagged.index))
    ranks = flagged.index.unique().get_indexer(index[places])
    tokens = {text or number for text, number in _NAME.findall(words)}
    texts = index.astype(str)
    is_long = np.asarray(texts.str.len() > QUOTED_LETTERS)
    is_told = texts.isin(tokens)
    is_told[is_long] |= np.array([quoted(x)[1:-1] in tokens for x in texts[is_long]], bool)
    sizes = np.nan_to_num(np.abs(coordinates.iloc[:, :_AXES].to_numpy()))
    reaches = [np.hypot.reduce(sizes[:, :2], axis=1), *sizes.T]
    furthest = [pd.Series(reach).nlargest(_FURTHEST).index for reach in reaches]
    named = np.concatenate([np.flatnonzero(is_told), np.flatnonzero(index.isin(listed)), *furthest])
    return _Cloud(noun, coordinates, places[np.argsort(ranks, kind="stable")], named.astype(int))


def _column_points(result: Result) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Return any columns or categories that are points among the rows, the strongest first."""
    tables, members = result.tables, _table(result, "category_members")
    is_averaged = "axis_lengths" in tables or "row_fitted_coordinates" in tables
    if "role" in members:
        points, is_active = tables["category_coordinates"], members["role"].eq("active").to_numpy()
        by_noun = {"category": points[is_active], "passive category": points[~is_active]}
        reading = _BY_DIRECTION.format("categories") if "column_masses" in tables else _AT_CENTRES
    elif "column_masses" in tables or (is_averaged and "column_correlations" not in tables):
        extra = _table(result, "supplementary_column_coordinates")
        extra = extra.drop(index=_table(result, "supplementary_column_correlations").index)
        by_noun = {"column": tables["column_coordinates"], "supplementary column": extra}
        reading = _BY_AVERAGE if is_averaged else _BY_DIRECTION.format("columns")
    else:
        return {}, []
    remarks, shares = [reading], _table(result, "column_contributions")
    for noun, points in by_noun.items():
        strengths = shares.iloc[:, :2].sum(axis=1).reindex(points.index).to_numpy()
        by_noun[noun] = points.iloc[np.argsort(-strengths, kind="stable")[:_COLUMN_POINTS]]
        if len(points) > _COLUMN_POINTS:
            remarks.append(f"Of {len(points):,} {noun} points, the strongest are shown.")
    return by_noun, remarks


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


@dataclass(frozen=True)
class _Looks:
    """The colours and shapes that the map offers."""

    columns: list[tuple[pd.Series, bool]]
    """Each with whether it holds groups."""
    palettes: dict[str, Palette]
    chosen: dict[str, int | None]
    """The places of the colouring, the shapes and the palette with which the map opens."""
    remarks: list[str]

    @classmethod
    def of(cls, result: Result, steering: Steering, with_data: bool) -> Self:
        index, columns, remarks = result.tables["row_coordinates"].index, [], []
        for name, what in (("groups", "groupings"), ("supplementary_values", "numeric columns")):
            table = _table(result, name)
            table = table if table.index.equals(index) else table.reindex(index)
            table = table if name == "groups" else table.select_dtypes("number")
            columns += [(each, name == "groups") for _, each in table.iloc[:, :_OFFERED].items()]
            if table.shape[1] > _OFFERED:
                remarks.append(f"The first {_OFFERED} of {table.shape[1]:,} {what} are offered.")

        usual = 0 if steering.color is None and columns and columns[0][1] else None
        others = result._origin.variables if result._origin and with_data else pd.DataFrame()
        others = others.loc[:, ~others.columns.isin([column.name for column, _ in columns])]
        columns += [(each, holds_groups(each)) for _, each in others.iloc[:, :_OFFERED].items()]

        def place(choice: Any, argument: str) -> int | None:
            if choice is None or choice is False:
                return None
            values, is_group = row_values(result, choice, index, argument)
            is_group |= argument == "shape"
            for known, (column, has_groups) in enumerate(columns):
                if has_groups == is_group and column.name == values.name and column.equals(values):
                    return known
            columns.append((values.rename(values.name or "As given"), is_group))
            return len(columns) - 1

        colour, shape = place(steering.color, "color"), place(steering.shape, "shape")
        palettes = dict(SAFE)
        if (palette := palette_of(steering.palette)) not in palettes.values():
            name = steering.palette if isinstance(steering.palette, str) else "As given"
            palettes[name] = palette
        chosen = {
            "colour": usual if colour is None else colour,
            "shape": shape,
            "palette": list(palettes.values()).index(palette),
        }
        return cls(columns, palettes, chosen, remarks)

    def data(self, rows: Array) -> dict[str, Any]:
        return {
            "colourings": [self._colouring(*column, rows) for column in self.columns],
            "palettes": [
                {
                    "name": label(name),
                    "plain": one_colour(0, palette).groups[0].colour,
                    "scale": [to_hex(palette.scale(stop)) for stop in _STOPS],
                }
                for name, palette in self.palettes.items()
            ],
            "blank": FAINT,
            "chosen": self.chosen,
        }

    def _colouring(self, column: pd.Series, is_group: bool, rows: Array) -> dict[str, Any]:
        """Return each row's number; or its level, with the levels' keys by colour and by shape."""
        if not is_group:
            values = column.iloc[rows].to_numpy(float, na_value=np.nan)
            return {"name": label(column.name), "values": rounded(values, 10)}
        codes, levels = pd.factorize(column.iloc[rows], use_na_sentinel=False)
        firsts, colours = rows[np.unique(codes, return_index=True)[1]], by_group(column)
        named = _names(column, colours)[: sum(group.is_level for group in colours.groups)]
        return {
            "name": label(column.name),
            "levels": labels("(missing)" if pd.isna(level) else level for level in levels),
            "codes": codes.tolist(),
            "byColour": _keys(column, colours, firsts),
            "byShape": _keys(column, by_shape(column), firsts),
            "colours": [_fitting(palette, named).of(named) for palette in self.palettes.values()],
        }


def _fitting(palette: Palette, levels: list[Any]) -> Palette:
    """Return the palette, or the usual one if it names its colours for other levels."""
    is_named = isinstance(palette.colours, Mapping)
    return USUAL if is_named and not set(map(str, levels)) <= set(palette.colours) else palette


def _names(column: pd.Series, colouring: Colouring) -> list[Any]:
    """Return each group's level as it was given, since a figure's name for it may be cut."""
    return [
        column.iloc[np.argmax(colouring.codes == place)] if group.is_level else group.name
        for place, group in enumerate(colouring.groups)
    ]


def _keys(column: pd.Series, colouring: Colouring, firsts: Array) -> dict[str, Any]:
    names = labels(_names(column, colouring))
    pairs = zip(names, colouring.groups, strict=True)
    keys = [{"name": name, "marker": group.marker} for name, group in pairs]
    return {"keys": keys, "places": colouring.codes[firsts].tolist()}
