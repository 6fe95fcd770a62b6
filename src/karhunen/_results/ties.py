"""Sentences on the supplementary columns: which follow the axes, and which follow each other."""

from collections.abc import Hashable, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from karhunen._messages import Caution, listing, quoted
from karhunen._results.captions import AxisNames
from karhunen._statistics.axis_tests import LEVEL
from karhunen._statistics.group_tests import unproven_groupings

Tables = Mapping[str, pd.DataFrame]
_EXAMINED_AXES = 10
_REPORTED = 5
_NULL_SHARE = 1e-13
_SLIGHT, _SEPARATE = 0.01, 0.25
_CONFOUNDED = 0.6
"""The share of one column that another settles."""
_COMPARED = 30
_FEWEST_NAMED = 3


def real_axes(tables: Tables, names: pd.Index) -> pd.Index:
    """Return the axes that hold more than rounding."""
    if "components" not in tables:
        return names
    shares = tables["components"]["proportion"].reindex(names)
    return names[~(shares.abs() < _NULL_SHARE).to_numpy()]


def supplementary_findings(tables: Tables, say: AxisNames) -> list[str]:
    """Return sentences on the groupings and numbers that follow an axis.

    Every column is looked at, so each is held to a level that allows for their number.
    """
    groups = _outside_groups(tables) if "eta2" in tables else pd.Index([])
    numbers = tables.get("supplementary_column_correlations", pd.DataFrame()).dropna()
    count, sentences, tied = len(groups) + len(numbers), list[str](), list[Hashable]()
    if len(groups):
        clear = _significant_shares(
            tables, tables["eta2"].loc[groups], tables["eta2_p_value"], count
        )
        unproven = unproven_groupings(tables.get("group_tests"))
        tied += [name for name in clear.index if name not in unproven]
        sentences += [
            _group_sentence(tables, name, clear.loc[name].dropna(), say)
            for name in tied[:_REPORTED]
        ]
        if tied[_REPORTED:]:
            sentences.append(f"The groups of {listing(tied[_REPORTED:])} differ too, but less.")
        if len(idle := groups[~groups.isin([*tied, *unproven])]):
            sentences.append(f"The groups of {listing(idle)} do not separate on these components.")
    if len(numbers):
        clear = _significant_shares(
            tables, numbers.abs() ** 2, tables["supplementary_column_p_value"], count
        )
        tied += list(clear.index)
        for name, shares in clear.head(_REPORTED).iterrows():
            axis = shares.idxmax()
            r = numbers.loc[[name], axis].iloc[0]
            verb = "rises" if r.real > 0 else "falls"
            verb += " only slightly" * bool(shares[axis] < _SLIGHT)
            digits = 2 if abs(r) >= 0.01 else 4
            sentences.append(
                f"{quoted(name)} {verb} along {say(axis)} (correlation {r:.{digits}f})."
            )
        if len(clear) > _REPORTED:
            sentences.append(f"{listing(clear.index[_REPORTED:])} follow an axis too, but less.")
    return sentences + _confounding_sentences(tables, groups, tied)


def tied_groups(tables: Tables) -> list[Hashable]:
    """Return the groupings that differ significantly on an axis."""
    groups = _outside_groups(tables) if "eta2" in tables else pd.Index([])
    if not len(groups):
        return []
    numbers = tables.get("supplementary_column_correlations", pd.DataFrame()).dropna()
    count = len(groups) + len(numbers)
    return list(
        _significant_shares(tables, tables["eta2"].loc[groups], tables["eta2_p_value"], count).index
    )


def _significant_shares(
    tables: Tables, shares: pd.DataFrame, p_values: pd.DataFrame, count: int
) -> pd.DataFrame:
    """Return the significant shares, NaN elsewhere, with the strongest column first.

    Axis j gets 1 / (j (j + 1)) of the level. That sums to one however many axes are kept, so
    keeping more takes nothing from the first.
    """
    axes = real_axes(tables, shares.columns)[:_EXAMINED_AXES]
    order = np.arange(1, len(axes) + 1)
    is_clear = p_values.reindex(shares.index)[axes] < LEVEL / (count * order * (order + 1))
    clear = shares[axes].where(is_clear).dropna(how="all")
    return clear.iloc[np.argsort(-clear.max(axis=1).to_numpy(float).round(10), kind="stable")]


def _outside_groups(tables: Tables) -> pd.Index:
    """Return the groupings that did not shape the axes. The others separate by construction."""
    names, members = tables["eta2"].index, tables.get("category_members", {})
    if "role" not in members:
        return names
    return names[~names.isin(members["variable"][members["role"] != "supplementary"])]


def _group_sentence(tables: Tables, name: Hashable, shares: pd.Series, say: AxisNames) -> str:
    """Return a sentence on how the levels of one grouping lie along the axes."""
    if not len(strong := shares[shares >= _SLIGHT].nlargest(2)):
        return (
            f"The groups of {quoted(name)} differ only slightly, on {say(shares.idxmax())}: by "
            "less than a hundredth of its variance."
        )
    members = tables["category_members"]
    members, parts = members[members["variable"] == name], []
    is_sizeable = members["count"] >= _FEWEST_NAMED  # A lone row is always extreme.
    if is_sizeable.sum() > 1:
        members = members[is_sizeable]
    for axis, share in strong.items():
        centres = tables["category_coordinates"].loc[members.index, axis].to_numpy().real
        low, high = (
            quoted(str(members["level"].iloc[j])) for j in (centres.argmin(), centres.argmax())
        )
        amount = "over 99%" if 0.995 <= share < 1 - 1e-12 else f"{share:.0%}"
        parts.append(f"on {say(axis)}, from {low} to {high} ({amount} of its variance)")
    verb = "separate" if strong.iloc[0] >= _SEPARATE else "overlap, but differ"
    return f"The groups of {quoted(name)} {verb} {', and '.join(parts)}."


def _confounding_sentences(tables: Tables, groups: pd.Index, tied: list[Hashable]) -> list[str]:
    """Return sentences on pairs of supplementary columns that largely settle each other."""
    columns = {name: tables["groups"][name] for name in groups if name in tables.get("groups", ())}
    columns |= dict(tables.get("supplementary_values", pd.DataFrame()).items())
    names = [name for name in dict.fromkeys([*tied, *columns]) if name in columns][:_COMPARED]
    pairs = [
        (a, b) for a, b in combinations(names, 2) if a in tied and (a in groups or b in groups)
    ]
    if "group_tests" in tables:  # Its marginal tests have settled what two groupings share.
        tested = tables["group_tests"].dropna(subset="marginal_p_value").index
        nested = set(tables["group_tests"]["units"].items())
        pairs = [(a, b) for a, b in pairs if not {a, b} <= set(tested) or (b, a) in nested]
    shares = {pair: _association(columns[pair[0]], columns[pair[1]]) for pair in pairs}
    strongest = sorted((x for x in pairs if shares[x] >= _CONFOUNDED), key=lambda x: -shares[x])
    return [
        Caution(
            f"{quoted(a)} and {quoted(b)} are {'wholly' if shares[a, b] > 1 - 1e-9 else 'largely'} "
            "confounded, so an effect of one may be that of the other."
        )
        for a, b in strongest[:3]
    ]


def _association(first: pd.Series, second: pd.Series) -> float:
    """Return Cramér's V² of two groupings, or η² of one and a number; 0 if it could be chance."""
    known = first.notna() & second.notna()
    group, other = sorted((first[known], second[known]), key=lambda x: x.dtype != "category")
    codes, n = pd.factorize(group)[0], int(known.sum())
    if (g := codes.max(initial=0) + 1) < 2 or n <= g:
        return 0
    sizes = np.bincount(codes)
    if other.dtype == "category":
        others = pd.factorize(other)[0]
        cells, counts = np.unique(np.c_[codes, others], axis=0, return_counts=True)
        totals = np.bincount(others)
        if len(totals) < 2:
            return 0
        inertia = np.sum(counts**2 / (sizes[cells[:, 0]] * totals[cells[:, 1]])) - 1
        share = inertia / (min(g, len(totals)) - 1)
        p = special.chdtrc((g - 1) * (len(totals) - 1), n * max(inertia, 0))
    else:
        centred = other.to_numpy(float) - other.mean()
        if not 0 < (total := centred @ centred) < np.inf:
            return 0
        share = min(np.sum(np.bincount(codes, centred) ** 2 / sizes) / total, 1)
        p = special.betainc((n - g) / 2, (g - 1) / 2, 1 - share)
    return float(share) if p < LEVEL else 0
