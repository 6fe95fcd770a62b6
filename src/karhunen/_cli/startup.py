"""Less waiting in a process that runs one command, most of whose time is spent on imports."""

import gc
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_SELDOM_USED = ("scipy.stats", "scipy.optimize", "xlsxwriter")
"""Imported on the way to any method, the first by scikit-learn, but called by few."""


class _Deferred(ModuleType):
    """Stands in for a module until something in it is asked for."""

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # `inspect` asks this of every module.
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            sys.modules.pop(self.__name__, None)
        return getattr(import_module(self.__name__), name)


def hasten() -> None:
    for name in _SELDOM_USED:
        sys.modules.setdefault(name, _Deferred(name))
    # Imports make very many objects and next to no garbage.
    gc.set_threshold(200_000)
