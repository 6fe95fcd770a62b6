"""The shared tables, put into plain sentences."""

from collections.abc import Collection, Hashable, Mapping

import pandas as pd

from karhunen._results.axis_names import AxisNames
from karhunen._results.ties import real_axes, ties
from karhunen._tables.names import listing, percent, plural, quoted

_AXES = 5
_NAMED = 4
_ROWS = 5
_STRONG = 0.8
"""Of an equal share in an axis."""


def findings(tables: Mapping[str, pd.DataFrame], say: AxisNames, is_rotated: bool) -> list[str]:
    sentences = _axes(tables, say, is_rotated) if "column_coordinates" in tables else []
    sentences += ties(tables, say)
    # A monitor's training rows raise some alarms by design; it is the new rows that matter.
    if "new_row_alarms" in tables:
        sentences += causes(tables["new_row_alarms"])
    elif "outliers" in tables:
        sentences += _outliers(tables["outliers"], tables.get("wild_cells", pd.DataFrame()).index)
    if "relations" in tables:
        sentences += [
            f"One column {'follows' if row.residual_sd == 0 else 'nearly follows'} from others: "
            f"{row.equation}."
            for row in tables["relations"].head(3).itertuples()
            if len(row.equation) < 200
        ]
    return sentences


def shapes_an_axis(columns: Collection[Hashable], tables: Mapping[str, pd.DataFrame]) -> bool:
    """Whether any of these columns has about an equal share in some axis. None means all."""
    if not columns or "column_coordinates" not in tables:
        return True
    strengths = _strengths(tables)
    return bool((strengths.reindex(list(columns)) >= _STRONG * strengths.mean()).any(axis=None))


def _strengths(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    if "column_contributions" in tables:
        return tables["column_contributions"]
    return tables["column_coordinates"].abs() ** 2


def _axes(tables: Mapping[str, pd.DataFrame], say: AxisNames, is_rotated: bool) -> list[str]:
    coordinates, strengths = tables["column_coordinates"], _strengths(tables)
    shares = tables["components"]["proportion"]
    sentences = []
    for axis in real_axes(tables, coordinates.columns)[:_AXES]:
        strength = strengths[axis]
        if not strength.max() > 0:
            continue
        strong = strength[strength >= _STRONG * strength.mean()].sort_values(ascending=False).index
        is_high = coordinates[axis][strong].to_numpy().real > 0
        high, low = listing(strong[is_high], _NAMED), listing(strong[~is_high], _NAMED)
        verb = f"contrasts {high} (high) with {low} (low)"
        verb = verb if high and low else f"rises with {high}" if high else f"falls with {low}"
        share = ""
        if pd.notna(shares.get(axis)):
            share = f" ({percent(shares[axis])}{' after rotation' * is_rotated})"
        sentences.append(f"{say(axis)}{share} {verb}.")
    return sentences


def wild_findings(cells: pd.DataFrame) -> list[str]:
    """Name the wildest cells, which may well have shaped all the rest of an analysis."""
    sentences = [
        f"In row {quoted(label)}, {quoted(cell['column'])} reads {cell['value']:.7g}, far from "
        f"the other rows' {cell['low']:.4g} to {cell['high']:.4g}."
        for label, cell in cells.head(_ROWS).iterrows()
    ]
    if len(rest := cells.index[_ROWS:].unique()):
        sentences.append(f"Cells as far out are also in the rows {listing(rest)}.")
    return sentences


def _outliers(outliers: pd.DataFrame, wild: pd.Index) -> list[str]:
    if not len(outliers):
        return [] if len(wild) else ["No row stands out from the others."]
    count = plural(len(outliers), "row stands", "rows stand")
    others = outliers[~outliers.index.isin(wild)]
    return [f"{count} out: {listing(outliers.index)}.", *causes(others, max(_ROWS - len(wild), 2))]


def causes(outliers: pd.DataFrame, count: int = _ROWS) -> list[str]:
    if "predicted" not in outliers:
        return []
    # A sensor that has failed has no reading to blame, and an episode tells of it.
    return [_cause(*each) for each in outliers.dropna(subset="value").head(count).iterrows()]


def _cause(label: object, row: pd.Series) -> str:
    cell = f"In row {quoted(label)}, {quoted(row['column'])}"
    if pd.isna(row["predicted"]):
        return f"{cell} is the furthest off, at {row['value']:.6g}."
    return (
        f"{cell} reads {row['value']:.6g} where the other columns predict {row['predicted']:.4g}."
    )
