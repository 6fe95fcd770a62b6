"""Checks on estimators' parameters, with one form of message."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from karhunen._linalg.basics.settings import Scale
from karhunen.errors import ParameterError

T = TypeVar("T")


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
