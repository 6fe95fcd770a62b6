"""The names that classes and their attributes have in model files, which never change."""

from collections.abc import Callable
from typing import TypeVar

C = TypeVar("C", bound=type)

_NAMES: dict[type, str] = {}
_SPELLINGS: dict[type, dict[str, str]] = {}


def stored(name: str | None = None, /, **spellings: str) -> Callable[[C], C]:
    """Let model files hold an estimator or a dataclass under this name.

    Each keyword is an attribute that files spell otherwise, as in `_decomposition="_fitted"`. A
    base class gives only those.
    """

    def mark(kind: C) -> C:
        _SPELLINGS[kind] = spellings
        if name is not None:
            _NAMES[kind] = name
        return kind

    return mark


def stored_name(kind: type) -> str | None:
    """Return None for any other class, a user's subclass included."""
    return _NAMES.get(kind)


def spellings_of(kind: type) -> dict[str, str]:
    """Return the names in files of the attributes that are called otherwise in the code."""
    return {
        own: old for base in kind.__mro__[::-1] for own, old in _SPELLINGS.get(base, {}).items()
    }
