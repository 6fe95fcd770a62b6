"""How many components to keep."""

from typing import Any

import numpy as np

from karhunen._models.base import parameters as check
from karhunen._sources.arrays import Array

Wanted = int | float | None
"""A number of components, a share of the variance to exceed, or all that have variance."""


def wanted_components(given: Any) -> Wanted:
    if check.is_whole(given):
        return check.whole("n_components", given)
    if given is None or (isinstance(given, float | np.floating) and 0 < given < 1):
        return None if given is None else float(given)
    raise check.invalid("n_components", given, "a whole number, a share below 1, or None")


def enough(values: Array, wanted: Wanted, total: float) -> int:
    """Return how many of these leading eigenvalues to keep."""
    if isinstance(wanted, int):
        return wanted
    count = int(np.count_nonzero(values))
    if wanted is not None:
        count = min(int(np.searchsorted(np.cumsum(values), wanted * total, "right")) + 1, count)
    return max(count, 1)
