"""Whether the dashes among a table's numbers mean "none" or "not known"."""

from collections.abc import Mapping, Sequence

import numpy as np

from karhunen._sources.arrays import Array

DASHES = frozenset(["-", "--", "---", "–", "—", "−"])
_FEWEST_COLUMNS = 2
_TOP_RATING = 11


def may_be_zeros(dashed: Sequence[Array]) -> bool:
    """Whether columns with dashes hold amounts, of which none is written as 0."""
    return bool(dashed) and not any(np.any(column <= 0) for column in dashed)


def zero_dash_columns(dashed: Mapping[str, Array]) -> list[str]:
    """Return the columns whose dashes are plainly the zeros that they lack.

    Two must pile up against zero. Any other then only has to come within a step of it.
    """
    if not may_be_zeros(list(dashed.values())):
        return []
    counted = {name: np.unique(x[~np.isnan(x)], return_counts=True) for name, x in dashed.items()}
    varied = {name: levels for name, (levels, _) in counted.items() if len(levels) > 1}
    near = [name for name, x in varied.items() if np.isclose(x[0], np.diff(x).min())]
    clear = sum(_piles_up(*counted[name], int(np.isnan(dashed[name]).sum())) for name in near)
    return near if clear >= _FEWEST_COLUMNS else []


def _piles_up(levels: Array, counts: Array, n_dashes: int) -> bool:
    """Whether amounts crowd towards zero. Among ratings a dash is more often no answer."""
    is_rating = not np.any(levels % 1) and levels[-1] <= _TOP_RATING
    return bool(not is_rating and counts[0] > 1.5 * counts.mean() and n_dashes >= counts[0] / 2)
