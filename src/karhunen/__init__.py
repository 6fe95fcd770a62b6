"""Principal component analysis that is fast and never silently wrong."""

from importlib import import_module
from typing import Any

from karhunen import _catalogue, errors

# Loaded on first use: scikit-learn and pandas take seconds to import.
_PLACES = {
    **_catalogue.ESTIMATORS,
    "Result": "_results.result:Result",
    "analyze": "_analysis.analyze:analyze",
    "annotate": "_analysis.annotation:annotate",
    "bootstrap": "_analysis.bootstrap:bootstrap",
    "choose_components": "_analysis.components:choose_components",
    "export": "_files.export:export",
    "load": "_files.models.archive:load",
    "report": "_report.report:report",
    "save": "_files.models.archive:save",
    "read_table": "_files.read_table:read_table",
    "scan": "_files.scan:scan",
}
__all__ = ["errors", "plot", *_PLACES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "plot":
        return import_module(f"{__name__}.plot")
    if name not in _PLACES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = _catalogue.located(_PLACES[name])
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
