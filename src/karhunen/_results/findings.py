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
        sentences += _outliers(tables["outliers"])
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


def _outliers(outliers: pd.DataFrame) -> list[str]:
    if not len(outliers):
        return ["No row stands out from the others."]
    count = plural(len(outliers), "row stands", "rows stand")
    return [f"{count} out: {listing(outliers.index)}.", *causes(outliers)]


def causes(outliers: pd.DataFrame, count: int = _ROWS) -> list[str]:
    if "predicted" not in outliers:
        return []
    return [
        f"Row {quoted(label)} is mostly blank, and so cannot be passed as in control."
        if pd.isna(row.get("spe", 0))
        else f"In row {quoted(label)}, {quoted(row['column'])} reads {row['value']:.6g} where the "
        f"other columns predict {row['predicted']:.4g}."
        for label, row in outliers.head(count).iterrows()
    ]
