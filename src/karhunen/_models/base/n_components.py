"""How many components to keep."""

from numbers import Real
from typing import Any

import numpy as np

from karhunen._models.base import parameters as check
from karhunen._option import parameter
from karhunen._sources.arrays import Array
from karhunen.errors import DataError, ParameterError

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


USUAL_AXES = 5


def axis_count(n_components: Any, rank: int, usual: int = USUAL_AXES) -> int:
    """Return the number of axes that is asked for, of the `rank` that a table has."""
    if rank < 1:
        raise DataError("No column varies from row to row, so there is nothing to analyse.")
    if n_components is None:
        return rank
    if isinstance(n_components, str) and n_components == "auto":
        return min(usual, rank)
    if not check.is_whole(n_components) or n_components < 1:
        raise check.invalid("n_components", n_components, "a number of axes, 'auto' or None")
    if n_components > rank:
        raise ParameterError(
            f"{parameter('n_components', n_components)} is more than this table has. Ask for at "
            f"most {rank:,}."
        )
    return int(n_components)


def is_share(n_components: Any) -> bool:
    return isinstance(n_components, Real) and 0 < float(n_components) < 1


def kept_count(n_components: Any, eigenvalues: Array) -> int:
    """Return how many of these axes are asked for."""
    if not is_share(n_components):
        return axis_count(n_components, len(eigenvalues))
    shares = np.cumsum(eigenvalues) / eigenvalues.sum()
    return min(int(np.searchsorted(shares, n_components, "right")) + 1, len(eigenvalues))
