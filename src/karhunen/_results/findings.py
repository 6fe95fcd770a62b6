"""The shared tables, put into plain sentences."""

from collections.abc import Collection, Hashable, Mapping

import pandas as pd

from karhunen._messages import Caution, Detail, Instance, listed, listing, percent, plural, quoted
from karhunen._results.captions import AxisNames
from karhunen._results.ties import real_axes, supplementary_findings
from karhunen._roles.ordered_columns import leading_names
from karhunen._statistics.axis_tests import LEVEL

_AXES = 5
_MAP_AXES = 2
_NAMED = 4
_ROWS = 5
_AXIS_TESTS = ("permutation_tests", "wilks_tests")
_STRONG = 0.8
"""Of an equal share in an axis."""


def findings(tables: Mapping[str, pd.DataFrame], say: AxisNames, is_rotated: bool) -> list[str]:
    """Return sentences on the axes, the supplementary columns, the outliers and any relations."""
    sentences = _axis_sentences(tables, say, is_rotated) if "column_coordinates" in tables else []
    sentences += supplementary_findings(tables, say)
    # A monitor's training rows raise some alarms by design; it is the new rows that matter.
    if "new_row_alarms" in tables:
        sentences += causes(tables["new_row_alarms"])
    elif "outliers" in tables:
        sentences += _outlier_sentences(tables)
    return sentences + (_relation_sentences(tables["relations"]) if "relations" in tables else [])


def _relation_sentences(relations: pd.DataFrame) -> list[str]:
    """Tell the tightest relations. A long one that only nearly holds is one of many that would."""
    is_exact = relations["residual_sd"] == 0
    lengths = relations["equation"].map(len), relations["equation"].map(lambda x: x.count(" × "))
    told = relations[(lengths[0] < 200) & (is_exact | (lengths[1] <= _NAMED - 1))]
    return [
        Detail(
            f"One column {'follows' if row.residual_sd == 0 else 'nearly follows'} from others: "
            f"{row.equation}."
        )
        for row in told.sort_values("r2", ascending=False, kind="stable").head(3).itertuples()
    ]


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


def _axis_sentences(
    tables: Mapping[str, pd.DataFrame], say: AxisNames, is_rotated: bool
) -> list[str]:
    """Return a sentence for each leading axis, on the columns that make it."""
    coordinates, strengths = tables["column_coordinates"], _strengths(tables)
    shares = tables["components"]["proportion"]
    sentences = []
    for axis in real_axes(tables, coordinates.columns)[:_AXES]:
        strength = strengths[axis]
        # An axis that has failed its method's own test is not worth reading.
        if not strength.max() > 0 or any(
            tables[x]["p_value"].get(axis, 0) > LEVEL for x in _AXIS_TESTS if x in tables
        ):
            continue
        if "factor_pattern" in tables and (salient := tables["factor_pattern"][axis].dropna()).size:
            strength = strength.where(strength.index.isin(salient.index), 0)
        strong = strength[strength >= _STRONG * strength.mean()]
        is_high = coordinates[axis][strong.index].to_numpy().real > 0
        places = tables["column_positions"]["position"] if "column_positions" in tables else None
        high, low = (listing(leading_names(strong[x], places), _NAMED) for x in (is_high, ~is_high))
        verb = f"contrasts {high} (high) with {low} (low)"
        verb = verb if high and low else f"rises with {high}" if high else f"falls with {low}"
        share = ""
        if pd.notna(shares.get(axis)):
            share = f" ({percent(shares[axis])}{' after rotation' * is_rotated})"
        if "response_share" in (variances := tables.get("eigenvalues", pd.DataFrame())):
            gains = variances["response_share"] - variances["response_share"].shift(fill_value=0)
            share = f"{share[:-1]} of the predictors, {percent(gains[axis])} of the response)"
        sentences.append(f"{say(axis)}{share} {verb}.")
    n_main = 0 if "coefficients" in tables else _MAP_AXES  # A regression's axes are only a means.
    return [*sentences[:n_main], *map(Detail, sentences[n_main:])]


def wild_findings(cells: pd.DataFrame) -> list[str]:
    """Name the wildest cells, which may well have shaped all the rest of an analysis."""
    sentences = [
        f"In row {quoted(label)}, {quoted(cell['column'])} reads {cell['value']:.7g}, far from "
        f"the other rows' {cell['low']:.4g} to {cell['high']:.4g}."
        for label, cell in cells.head(_ROWS).iterrows()
    ]
    if len(rest := cells.index[_ROWS:].unique()):
        sentences.append(f"Cells as far out are also in the rows {listing(rest)}.")
    return [*map(Caution, sentences[:2]), *map(Instance, sentences[2:])]


def _outlier_sentences(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    outliers, wild = tables["outliers"], tables.get("wild_cells", pd.DataFrame()).index
    sentences: list[str] = []
    if len(outliers):
        count = plural(len(outliers), "row stands", "rows stand")
        sentences.append(Caution(f"{count} out: {listing(outliers.index)}."))
        sentences += causes(outliers[~outliers.index.isin(wild)], max(_ROWS - len(wild), 2))
    if len(tails := tables.get("skewed_cells", pd.DataFrame())):
        cells = [
            f"{x['value']:.7g} of {quoted(x['column'])} in row {quoted(row)}"
            for row, x in tails.head(_ROWS).iterrows()
        ]
        sentences.append(
            Caution(
                "Far out in skewed columns, though not on a logarithmic scale: "
                f"{listed([*cells, *tails.index[_ROWS:]], _ROWS)}."
            )
        )
    return sentences or [Detail("No row stands out from the others.")] * (not len(wild))


def causes(outliers: pd.DataFrame, count: int = _ROWS) -> list[str]:
    """Return a sentence for each of the first outliers, on the cell that is most to blame."""
    if "predicted" not in outliers:
        return []
    # A sensor that has failed has no reading to blame, and an episode tells of it.
    return [
        Instance(_cause_sentence(*each))
        for each in outliers.dropna(subset="value").head(count).iterrows()
    ]


def _cause_sentence(label: object, row: pd.Series) -> str:
    cell = f"In row {quoted(label)}, {quoted(row['column'])}"
    if pd.isna(row["predicted"]):
        return f"{cell} is the furthest off, at {row['value']:.6g}."
    return (
        f"{cell} reads {row['value']:.6g} where, by the components, the other columns predict "
        f"{row['predicted']:.4g}."
    )
