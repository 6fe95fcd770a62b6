"""Figures of a `Result`. Each function draws on `ax`, or on a new figure, and returns the axes."""

from typing import Any

from karhunen._catalogue import FIGURES, located

__all__ = list(FIGURES)


def __getattr__(name: str) -> Any:
    if name not in FIGURES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return located(FIGURES[name])


def __dir__() -> list[str]:
    return __all__
