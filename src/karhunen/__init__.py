"""Principal component analysis that is fast and never silently wrong."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from karhunen import errors

if TYPE_CHECKING:
    from karhunen._files.read_table import read_table
    from karhunen._files.scan import scan
    from karhunen._models.linear.pca.estimator import PCA

__all__ = ["PCA", "errors", "read_table", "scan"]

# Loaded on first use: scikit-learn and pandas take seconds to import.
_HOMES = {
    "PCA": "_models.linear.pca.estimator",
    "read_table": "_files.read_table",
    "scan": "_files.scan",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
