"""Warnings that point at the user's own line."""

import sys
import warnings

from karhunen.errors import AccuracyWarning, KarhunenWarning


def warn(message: str, category: type[KarhunenWarning] = AccuracyWarning) -> None:
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("karhunen.", "sklearn.")
    ):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
