"""The colours and shapes that the interactive map offers, which are those of the figures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from karhunen._drawing.colouring import (
    Colouring,
    by_group,
    by_shape,
    holds_groups,
    one_colour,
    row_values,
)
from karhunen._drawing.palettes import SAFE, USUAL, Palette, palette_of
from karhunen._drawing.style import FAINT
from karhunen._report.text import label, labels, rounded
from karhunen._results.result import Result
from karhunen._sources.arrays import Array
from karhunen.plot._gallery import Steering

_OFFERED = 12
"""Groupings, and as many numbers."""
_STOPS = np.linspace(0, 1, 33)


@dataclass(frozen=True)
class Looks:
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
            table = result.tables.get(name, pd.DataFrame())
            table = table if table.index.equals(index) else table.reindex(index)
            table = table if name == "groups" else table.select_dtypes("number")
            columns += [(each, name == "groups") for _, each in table.iloc[:, :_OFFERED].items()]
            if table.shape[1] > _OFFERED:
                remarks.append(f"The first {_OFFERED} of {table.shape[1]:,} {what} are offered.")

        usual = 0 if steering.color is None and columns and columns[0][1] else None
        others = result._origin.variables if result._origin and with_data else pd.DataFrame()
        others = others.loc[:, ~others.columns.isin([column.name for column, _ in columns])]
        columns += [(each, holds_groups(each)) for _, each in others.iloc[:, :_OFFERED].items()]

        def place(given: Any, argument: str) -> int | None:
            if given is None or given is False:
                return None
            values, is_group = row_values(result, given, index, argument)
            is_group |= argument == "shape"
            for known, (column, has_groups) in enumerate(columns):
                if has_groups == is_group and column.name == values.name and column.equals(values):
                    return known
            columns.append((values.rename(values.name or "As given"), is_group))
            return len(columns) - 1

        colour, shape = place(steering.color, "color"), place(steering.shape, "shape")
        palettes = dict(SAFE)
        if (own := palette_of(steering.palette)) not in palettes.values():
            palettes[steering.palette if isinstance(steering.palette, str) else "As given"] = own
        chosen = {
            "colour": usual if colour is None else colour,
            "shape": shape,
            "palette": list(palettes.values()).index(own),
        }
        return cls(columns, palettes, chosen, remarks)

    def data(self, rows: Array) -> dict[str, Any]:
        return {
            "colourings": [
                {"name": label(column.name)}
                | (self._groups(column, rows) if is_group else _numbers(column.iloc[rows]))
                for column, is_group in self.columns
            ],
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

    def _groups(self, column: pd.Series, rows: Array) -> dict[str, Any]:
        """Return each row's level, and for each level its key by colour and its key by shape."""
        codes, levels = pd.factorize(column.iloc[rows], use_na_sentinel=False)
        firsts, colours = rows[np.unique(codes, return_index=True)[1]], by_group(column)
        named = _names(column, colours)[: sum(group.is_level for group in colours.groups)]
        return {
            "levels": labels("(missing)" if pd.isna(level) else level for level in levels),
            "codes": codes.tolist(),
            "byColour": _keys(column, colours, firsts),
            "byShape": _keys(column, by_shape(column), firsts),
            "colours": [_fitting(palette, named).of(named) for palette in self.palettes.values()],
        }


def _fitting(palette: Palette, levels: list[Any]) -> Palette:
    """Colours that are given by name suit only the grouping that they name."""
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
    return {
        "keys": [
            {"name": name, "marker": group.marker}
            for name, group in zip(names, colouring.groups, strict=True)
        ],
        "places": colouring.codes[firsts].tolist(),
    }


def _numbers(column: pd.Series) -> dict[str, Any]:
    return {"values": rounded(column.to_numpy(float, na_value=np.nan), 10)}
