"""Checks on estimators' parameters, with one form of message."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from karhunen._linalg.basics.eigenproblem import Scale
from karhunen._messages import parameter
from karhunen._models.base import parameters as check
from karhunen._sources.arrays import Array
from karhunen.errors import DataError, ParameterError

T = TypeVar("T")
Wanted = int | float | None
"""A number of components, a share of the variance to exceed, or all that have variance."""


def invalid(name: str, value: Any, expected: str) -> ParameterError:
    return ParameterError(f"{name}={value!r} is not valid. Give {expected}.")


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise invalid(name, value, "True or False")
    return bool(value)


def scale(value: Any, name: str = "scale") -> Scale:
    if isinstance(value, str) and value == "pareto":
        return "pareto"
    if not isinstance(value, (bool, np.bool_)):
        raise invalid(name, value, 'True or False, or "pareto"')
    return bool(value)


def choice(name: str, value: T, options: Collection[Any]) -> T:
    if not (value is None or isinstance(value, str)) or value not in options:
        raise invalid(name, value, "one of " + ", ".join(map(repr, options)))
    return value


def is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))


def whole(name: str, value: Any, at_least: int = 1) -> int:
    if not is_whole(value) or value < at_least:
        raise invalid(name, value, f"a whole number, {at_least} or more")
    return int(value)


def number(name: str, value: Any, at_least: float = 0, at_most: float = math.inf) -> float:
    is_real = isinstance(value, (float, int, Real)) and not isinstance(value, bool)
    if not (is_real and math.isfinite(value) and at_least <= value <= at_most):
        upper = "or more" if at_most == math.inf else f"to {at_most:g}"
        raise invalid(name, value, f"a number, {at_least:g} {upper}")
    return float(value)


def fraction(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise invalid(name, value, "a number between 0 and 1")
    return float(value)


def seed(random_state: Any) -> int:
    """Return a seed. None draws it from NumPy's global generator, as in scikit-learn."""
    if type(random_state) is int and random_state >= 0:
        return random_state
    if random_state is None:
        return int(np.random.randint(2**31))  # noqa: NPY002
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4))
    if not is_whole(random_state) or random_state < 0:
        raise invalid("random_state", random_state, "a seed of 0 or more, a generator or None")
    return int(random_state)


# How many components to keep.


def wanted_components(given: Any) -> Wanted:
    if check.is_whole(given):
        return check.whole("n_components", given)
    if given is None or (isinstance(given, float | np.floating) and 0 < given < 1):
        return None if given is None else float(given)
    raise check.invalid("n_components", given, "a whole number, a share below 1, or None")


def count_to_keep(values: Array, wanted: Wanted, total: float) -> int:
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
