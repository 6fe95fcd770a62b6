"""Whether blanks follow a grouping, as proteins below the limit of detection do."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from karhunen._results.partial_test import Geometry, indicators, partial_test
from karhunen._sources.arrays import Array
from karhunen._tables.categories import level_text
from karhunen._tables.names import listing
from karhunen._text import quoted

_LEVEL = 0.01
_MOST_TESTED, _MOST_LEVELS = 20, 50
_SAMPLED_CELLS = 4 * 10**6
_FEWEST_ROWS = 3
_LARGE_GAP = 0.3
"""Between the shares of a column that are blank in one group and in the others."""


def blank_findings(blank: Array, names: pd.Index, groups: pd.DataFrame) -> list[str]:
    """Return a sentence on the grouping that the blanks follow most clearly, if any."""
    columns, step = np.flatnonzero(blank.any(axis=0)), 1 + blank.size // _SAMPLED_CELLS
    rows = np.random.default_rng(0).permutation(len(blank))[: max(len(blank) // step, 200)]
    blank, groups = blank[np.ix_(rows, columns)].astype(float), groups.iloc[rows, :_MOST_TESTED]
    found = [_pattern(blank, names[columns], groups[name], groups.shape[1]) for name in groups]
    return [text for _, text in sorted(filter(None, found))[:1]]


def _pattern(
    blank: Array, names: pd.Index, group: pd.Series, count: int
) -> tuple[float, str] | None:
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
