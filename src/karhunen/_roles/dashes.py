"""Whether the dashes among a table's numbers mean "none" or "not known"."""

from collections.abc import Sequence

import numpy as np

from karhunen._sources.arrays import Array

DASHES = frozenset(["-", "--", "---", "–", "—", "−"])
_FEWEST_COLUMNS, _FEWEST_DASHES = 2, 0.05
_TOP_RATING = 11


def may_be_zeros(dashed: Sequence[Array]) -> bool:
    """Whether columns with dashes hold amounts, of which none is written as 0."""
    return bool(dashed) and not any(np.any(column <= 0) for column in dashed)


def are_zeros(dashed: Sequence[Array]) -> bool:
    """Whether the columns are tallies that pile up on their first step above zero.

    Ratings from 1 may do so too, and among those a dash is more often no answer.
    """
    if len(dashed) < _FEWEST_COLUMNS or not may_be_zeros(dashed):
        return False
    cells = np.concatenate(dashed)
    known = cells[~np.isnan(cells)]
    is_rating = not np.any(known % 1) and known.max(initial=0) <= _TOP_RATING
    is_common = len(known) < (1 - _FEWEST_DASHES) * len(cells)
    return is_common and not is_rating and 2 * sum(map(_piles_up, dashed)) > len(dashed)


def _piles_up(column: Array) -> bool:
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(levels) < 3:
        return False
    return bool(np.isclose(levels[0], np.diff(levels).min()) and counts[0] > 1.5 * counts.mean())
