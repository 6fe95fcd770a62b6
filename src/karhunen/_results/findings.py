"""The shared tables, put into plain sentences."""

from collections.abc import Collection, Hashable, Mapping

import pandas as pd

from karhunen._results.axes import LEVEL
from karhunen._tables.names import listing, plural, quoted

_AXES = 5
_NAMED = 4
_ROWS = 5
_STRONG = 0.8
"""Of an equal share in an axis."""


def findings(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    sentences = _axes(tables) if "column_coordinates" in tables else []
    if "eta2" in tables:
        sentences += [_group(tables, name) for name in _outside_groups(tables)[:_AXES]]
    if "supplementary_column_correlations" in tables:
        sentences += _followers(tables)
    # A monitor's training rows raise some alarms by design; it is the new rows that matter.
    if "new_row_alarms" in tables:
        sentences += _causes(tables["new_row_alarms"])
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


def _axes(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    coordinates, strengths = tables["column_coordinates"], _strengths(tables)
    shares = tables["components"]["proportion"]
    sentences = []
    for axis in coordinates.columns[:_AXES]:
        strength = strengths[axis]
        if not strength.max() > 0:
            continue
        strong = strength[strength >= _STRONG * strength.mean()].sort_values(ascending=False).index
        is_high = coordinates[axis][strong].to_numpy().real > 0
        high, low = listing(strong[is_high], _NAMED), listing(strong[~is_high], _NAMED)
        verb = f"contrasts {high} (high) with {low} (low)"
        verb = verb if high and low else f"rises with {high}" if high else f"falls with {low}"
        share = f" ({shares[axis]:.1%})" if pd.notna(shares.get(axis)) else ""
        sentences.append(f"{axis}{share} {verb}.")
    return sentences


def _outside_groups(tables: Mapping[str, pd.DataFrame]) -> pd.Index:
    """Categories that made the axes separate on them by construction, which is no finding."""
    names, members = tables["eta2"].index, tables.get("category_members", {})
    if "role" not in members:
        return names
    return names[~names.isin(members["variable"][members["role"] != "supplementary"])]


def _group(tables: Mapping[str, pd.DataFrame], name: object) -> str:
    eta2, p_values = tables["eta2"].loc[name], tables["eta2_p_value"].loc[name]
    # Several axes are looked at, so each is held to a stricter level.
    clear = eta2[p_values < LEVEL / len(eta2)].nlargest(2)
    if not len(clear):
        return f"The groups of {quoted(name)} do not separate on these components."
    members = tables["category_members"]
    members = members[members["variable"] == name]
    parts = []
    for axis, share in clear.items():
        centres = tables["category_coordinates"].loc[members.index, axis].to_numpy().real
        low, high = (
            quoted(str(members["level"].iloc[j])) for j in (centres.argmin(), centres.argmax())
        )
        parts.append(f"on {axis}, from {low} to {high} ({share:.0%} of its variance)")
    verb = "separate" if clear.iloc[0] >= 0.25 else "overlap, but differ"
    return f"The groups of {quoted(name)} {verb} {', and '.join(parts)}."


def _followers(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    sentences = []
    for name, row in tables["supplementary_column_correlations"].dropna().head(_AXES).iterrows():
        axis = row.abs().idxmax()
        if tables["supplementary_column_p_value"].loc[name][axis] < LEVEL / len(row):
            verb = "rises" if row[axis].real > 0 else "falls"
            sentences.append(f"{quoted(name)} {verb} along {axis} (correlation {row[axis]:.2f}).")
    return sentences


def _outliers(outliers: pd.DataFrame) -> list[str]:
    if not len(outliers):
        return ["No row stands out from the others."]
    count = plural(len(outliers), "row stands", "rows stand")
    return [f"{count} out: {listing(outliers.index)}.", *_causes(outliers)]


def _causes(outliers: pd.DataFrame) -> list[str]:
    if "predicted" not in outliers:
        return []
    return [
        f"In row {quoted(label)}, {quoted(row['column'])} reads {row['value']:.6g} where the "
        f"other columns predict {row['predicted']:.4g}."
        for label, row in outliers.head(_ROWS).iterrows()
    ]
