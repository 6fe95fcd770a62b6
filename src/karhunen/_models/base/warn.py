"""Warnings that point at the user's own line."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from karhunen.errors import AccuracyWarning, KarhunenWarning

_COLLECTED: ContextVar[list[str]] = ContextVar("collected")


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Keep the text of each warning, so that it can stay with a result."""
    token = _COLLECTED.set(messages := list[str]())
    try:
        yield messages
    finally:
        _COLLECTED.reset(token)


def warn(message: str, category: type[KarhunenWarning] = AccuracyWarning) -> None:
    _COLLECTED.get([]).append(message)
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("karhunen.", "sklearn.")
    ):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
