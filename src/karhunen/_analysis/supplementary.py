"""The tables and tests of the columns that did not shape the axes."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from karhunen._messages import Caution, listing, plural, quoted
from karhunen._results.description import Description
from karhunen._results.supplementary_columns import (
    category_tables,
    correlation_p_values,
    share_p_values,
    variable_tables,
)
from karhunen._roles.study import Study
from karhunen._sources.arrays import Array, reciprocal
from karhunen._statistics.axis_tests import LEVEL, axis_description
from karhunen._statistics.group_tests import (
    arrow_tests,
    clear_groupings,
    group_cautions,
    group_findings,
    group_tests,
    subject_codes,
    unproven_groupings,
)
from karhunen._statistics.pairs import pairwise_tests
from karhunen._statistics.partial_test import Geometry, indicators, partial_test
from karhunen._tables.categories import level_text

_LEVEL = 0.01
_MOST_TESTED, _MOST_LEVELS = 20, 50
_SAMPLED_CELLS = 4 * 10**6
_FEWEST_ROWS = 3
_LARGE_GAP = 0.3
"""Between the shares of a column that are blank in one group and in the others."""


def add_supplementary(description: Description, study: Study, tests: bool = True) -> None:
    """Place the supplementary columns on the axes and, with `tests`, test the groupings."""
    tables = description.tables
    if "row_coordinates" not in tables or tables["row_coordinates"].empty:
        return
    scores, n = tables["row_coordinates"].to_numpy(), study.sample_size
    masses = study.masses if description.masses is None else description.masses
    if study.extra_numbers.shape[1] and "supplementary_column_coordinates" not in tables:
        tables |= variable_tables(scores, study.extra_numbers, masses, n, description.ddof)
        for name, count in _subject_counts(study).items():
            ties = tables["supplementary_column_correlations"].loc[name].to_numpy()
            tables["supplementary_column_p_value"].loc[name] = correlation_p_values(ties, count)
    if study.weights is not None:
        tables["row_weights"] = pd.DataFrame({"weight": study.weights}, study.index)
    if study.extra_numbers.shape[1]:
        tables["supplementary_values"] = study.extra_numbers
    if study.groups.shape[1] and "category_coordinates" not in tables:
        tables |= category_tables(scores, study.groups, masses, n, description.centre_distances)
    if (axis_table := axis_description(tables)) is not None:
        tables["axis_description"] = axis_table
    if extra := [*study.extra_numbers, *study.groups]:
        description.methods += f" Supplementary columns ({listing(extra)}) did not shape the axes."
    if study.extra_numbers.shape[1] and "supplementary_column_p_value" in tables:
        description.methods += " Supplementary numbers were tested for correlation with each axis."
    if study.groups.shape[1] and "eta2_p_value" in tables:
        description.methods += " On each axis, groups were compared by an F test and by v-tests."
    if not tests:
        return
    if description.geometry is not None:
        _add_tests(description, description.geometry, study)
    elif study.groups.shape[1] and study.groups.shape[1] + study.subjects.shape[1] > 1:
        _add_tests_on_axes(description, scores, study)
    if study.groups.shape[1]:
        # The first colours the maps: a method's own, or else the one that matters most.
        ordered = study.groups[_by_importance(study.groups, tables, masses)]
        tables["groups"] = pd.concat([tables.get("groups"), ordered], axis=1)
        if (blank := _blanks(study)) is not None:
            description.closing += map(Caution, blank_findings(*blank, study.groups))
    if study.extra_rows is not None:
        rows = plural(len(study.extra_rows.index), "supplementary row")
        description.methods += f" The model was fitted without {rows}."


def _add_tests(description: Description, geometry: Geometry, study: Study) -> None:
    """Add the tests of the groupings, in the method's own space, and of the numbers' arrows."""
    if (tests := group_tests(geometry, study)) is not None:
        description.tables["group_tests"] = tests
        description.closing += group_findings(tests) + group_cautions(tests)
        count = tests["permutations"].min()
        how = f"with {count} permutations" if count else "with the F distribution"
        each = ", each grouping alone and given the others" * (len(tests) > 1)
        description.methods += (
            f" Groups were compared over all dimensions by PERMANOVA (Anderson 2001) {how}{each}."
        )
        if study.weights is None:
            description.methods += (
                " Their spreads were compared by the distances from their centres (Anderson 2006)."
            )
        if study.table.conditions is not None:
            description.methods += " These tests allow for the conditions."
        if study.strata is not None:
            description.methods += (
                f" Rows were compared only within each {quoted(study.strata.name)}."
            )
        if (pairs := pairwise_tests(geometry, study, tests)) is not None:
            description.tables["pairwise_tests"] = pairs
            description.methods += (
                " Each two groups were compared likewise, with Holm's (1979) correction."
            )
        for units, nested in tests[tests["units"] != ""].groupby("units", sort=False):
            description.methods += (
                f" For {listing(nested.index)}, whole {quoted(units)} were the units."
            )
    if study.weights is not None:
        return
    if (
        arrows := arrow_tests(description.tables["row_coordinates"], study.extra_numbers)
    ) is not None:
        axes = arrows.shape[1] - 2
        for name, count in _subject_counts(study).items():
            if name in arrows.index:
                arrows.loc[name, "p_value"] = share_p_values(arrows.loc[name, "r2"], axes, count)
        description.tables["arrow_tests"] = arrows
        description.methods += (
            " Each number's regression on the first two axes was tested by permutation or, with "
            "very many rows, by F."
        )


def _add_tests_on_axes(description: Description, scores: Array, study: Study) -> None:
    """Add tests of the groupings on the axes, for a method without a space of its own."""
    if scores.dtype.kind == "c" or not np.isfinite(scores).all() or not scores.any():
        return
    geometry = Geometry(scores / np.abs(scores).max().astype(float))
    if (tests := group_tests(geometry, study)) is not None:
        description.tables["group_tests"] = tests
        description.closing += group_cautions(tests)
        description.methods += (
            " On the axes together, groupings were compared by PERMANOVA (Anderson 2001)."
        )


def _subject_counts(study: Study) -> dict[Hashable, int]:
    """Return the number of subjects behind each column that has one value for each, as age has."""
    counts: dict[Hashable, int] = {}
    for _, subjects in study.subjects.items():
        by_subject = study.extra_numbers.groupby(subject_codes(subjects))
        is_theirs = (by_subject.max() - by_subject.min()).max() == 0
        counts |= by_subject.max().count()[is_theirs].to_dict()
    return counts


def _by_importance(
    groups: pd.DataFrame, tables: dict[str, pd.DataFrame], masses: Array
) -> list[Hashable]:
    """Order the groupings by the share of the map that each explains, adjusted for its levels.

    Those that explain nothing keep their order. One that only seems to differ comes last, and so do
    the units of one that does differ.
    """
    plane = np.nan_to_num(tables["row_coordinates"].to_numpy()[:, :2])
    tests = tables.get("group_tests")
    plane = plane / (np.abs(plane).max() or 1)
    total = masses @ np.sum(np.abs(plane - masses @ plane) ** 2, axis=1) or 1
    last = [] if tests is None else [*unproven_groupings(tests), *clear_groupings(tests)["units"]]

    def merit(name: Hashable) -> tuple[bool, float]:
        codes = pd.factorize(groups[name], use_na_sentinel=False)[0]
        sizes = np.bincount(codes, masses)
        centres = indicators(codes).T @ (plane * masses[:, None]) * reciprocal(sizes)[:, None]
        within = masses @ np.sum(np.abs(plane - centres[codes]) ** 2, axis=1)
        share, n, g = 1 - within / total, len(codes), len(sizes)
        is_real = 1 < g < n and share_p_values(share, g - 1, n) < LEVEL
        return name not in last, round(1 - (1 - share) * (n - 1) / (n - g), 12) if is_real else 0

    return sorted(groups, key=merit, reverse=True) if groups.shape[1] > 1 else list(groups)


def _blanks(study: Study) -> tuple[Array, pd.Index] | None:
    """Return which of the active cells were missing, and their columns."""
    if study.estimated is not None and (mask := study.estimated.masks[0]) is not None:
        return (mask, study.estimated.names) if mask.any() else None
    return None if study.blank is None else (study.blank, study.table.column_labels)


# Whether blanks follow a grouping, as proteins below the limit of detection do.


def blank_findings(blank: Array, names: pd.Index, groups: pd.DataFrame) -> list[str]:
    """Return a sentence on the grouping that the blanks follow most clearly, if any."""
    columns, step = np.flatnonzero(blank.any(axis=0)), 1 + blank.size // _SAMPLED_CELLS
    rows = np.random.default_rng(0).permutation(len(blank))[: max(len(blank) // step, 200)]
    blank, groups = blank[np.ix_(rows, columns)].astype(float), groups.iloc[rows, :_MOST_TESTED]
    patterns = [_pattern(blank, names[columns], groups[name], groups.shape[1]) for name in groups]
    return [text for _, text in sorted(filter(None, patterns))[:1]]


def _pattern(
    blank: Array, names: pd.Index, group: pd.Series, count: int
) -> tuple[float, str] | None:
    """Return the p-value and the sentence, if blanks clearly follow one of `count` groupings."""
    codes, levels = pd.factorize(group[known := (group.notna() & (group != "NA")).to_numpy()])
    if not 1 < len(levels) <= min(_MOST_LEVELS, len(codes) - 1):
        return None
    p = partial_test(Geometry(blank).of_rows(known), codes).p_value
    sizes, counts = np.bincount(codes)[:, None], indicators(codes).T @ blank[known]
    inside, outside = counts / sizes, (counts.sum(axis=0) - counts) / (len(codes) - sizes)
    gaps = (inside - outside) * (counts >= _FEWEST_ROWS)
    if not (p <= _LEVEL / count and gaps.max() >= _LARGE_GAP):
        return None
    level, column = np.unravel_index(gaps.argmax(), gaps.shape)
    others: list[Hashable] = [
        x for x in names[gaps.max(axis=0) >= 0.8 * gaps.max()] if x != names[column]
    ]
    return p, (
        f"Blanks follow the groups of {quoted(group.name)}: {quoted(names[column])} is blank in "
        f"{inside[level, column]:.0%} of the rows of {quoted(level_text(levels[level]))} and "
        f"{outside[level, column]:.0%} of those of other groups"
        + f", and it is much the same with {listing(others, 3)}" * bool(others)
        + ". They are not missing at random, so their estimates may hide a difference."
    )
