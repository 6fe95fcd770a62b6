"""PERMANOVA of each two groups of a grouping, corrected for their number."""

from collections.abc import Hashable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from karhunen._roles.study import Study
from karhunen._sources.arrays import Array
from karhunen._sources.threads import blas_for
from karhunen._statistics.axis_tests import LEVEL
from karhunen._statistics.group_tests import Layout, compare_centres
from karhunen._statistics.partial_test import WORK, Geometry, Outcome, indicators
from karhunen._tables.categories import level_text

_MOST_GROUPS = 20
_RESOLUTION = 3
"""After the correction, shuffling must still reach a p-value so many times below the level."""


def pairwise_tests(geometry: Geometry, study: Study, tests: pd.DataFrame) -> pd.DataFrame | None:
    """Return a row for each two groups, of each tested grouping that has few enough."""
    layout, parts = Layout.of(study), []
    for name, test in tests.iterrows():
        codes = np.where(study.masses > 0, layout.groupings[name], -1)
        present = np.unique(codes[codes >= 0])
        if len(present) > _MOST_GROUPS:
            continue
        pairs = list(combinations(present.tolist(), 2))
        if len(pairs) == 1 and len(tests) == len(layout.groupings) == 1:
            outcomes = [Outcome(1, test["r2"], test["f"], test["p_value"], test["permutations"])]
        elif layout.is_plain and not test["permutations"]:
            outcomes = list(_by_sums(geometry, codes, pairs))
        else:
            work = WORK / len(tests) / len(pairs) * bool(test["permutations"])
            outcomes = [
                _compare(geometry, layout, name, np.isin(codes, x), work, len(pairs)) for x in pairs
            ]
        levels = study.groups[name].cat.categories.map(level_text)
        first, second = (levels[list(each)] for each in zip(*pairs, strict=True))
        part = pd.DataFrame({"grouping": [name] * len(pairs), "first": first, "second": second})
        for column in ("r2", "f", "p_value"):
            part[column] = [getattr(outcome, column) for outcome in outcomes]
        part["adjusted_p_value"] = holm(part["p_value"].to_numpy())
        parts.append(part.assign(permutations=[outcome.permutations for outcome in outcomes]))
    if not parts:
        return None
    table = pd.concat(parts)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _compare(
    geometry: Geometry, layout: Layout, name: Hashable, rows: Array, work: float, n_pairs: int
) -> Outcome:
    own, design = geometry.of_rows(rows), layout.design(name, rows)
    fewest = _RESOLUTION * n_pairs / LEVEL
    with blas_for(own.matrix.size):
        outcome = compare_centres(own, design, work * (fewest < 1000), True)
        return (
            compare_centres(own, design, 0, True) if 0 < outcome.permutations < fewest else outcome
        )


def _by_sums(geometry: Geometry, codes: Array, pairs: list[tuple[int, int]]) -> Iterator[Outcome]:
    """Yield F tests from the groups' means and sums of squares, which take one pass for all."""
    members = indicators(codes + 1)[:, 1:]
    sizes, squares = members.sum(axis=0), members.T @ geometry.squares
    means = geometry.mapped(lambda rows: members.T @ rows / np.maximum(sizes, 1)[:, None])
    within = squares - sizes * means.squares
    for a, b in pairs:
        contrast = np.zeros((1, len(sizes)))
        contrast[0, [a, b]] = 1, -1
        between = float(means.lengths(contrast)[0] / (1 / sizes[a] + 1 / sizes[b]))
        left, freedom = max(float(within[a] + within[b]), 0), sizes[a] + sizes[b] - 2
        if freedom < 1 or not between + left:
            yield Outcome(1, np.nan)
            continue
        f, directions = between * freedom / left if left else np.inf, geometry.directions
        p = float(special.fdtrc(directions, freedom * directions, f))
        yield Outcome(1, between / (between + left), f, p)


def holm(p_values: Array) -> Array:
    """Return p-values adjusted by Holm's (1979) method. A blank one does not count."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(adjusted, 1))
