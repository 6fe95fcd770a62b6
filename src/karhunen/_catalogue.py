"""What the package holds and where, without importing it. `make catalogue` writes the list.

A model file can name no other classes than these.
"""

import json
from importlib import import_module
from pkgutil import get_data
from typing import Any

_LISTED = json.loads(get_data("karhunen", "_catalogue.json") or "")

ESTIMATORS: dict[str, str] = _LISTED["estimators"]
RECORDS: dict[str, str] = _LISTED["records"]
"""The dataclasses that fitted estimators hold, by their names in model files."""
FIGURES: dict[str, str] = _LISTED["figures"]
COMMANDS: dict[str, dict[str, Any]] = _LISTED["commands"]
STEPS: dict[str, str] = _LISTED["steps"]
"""An example of each step of preprocessing, and what it does."""


def located(place: str) -> Any:
    """Return what lives at a place such as "_models.pca.estimator:PCA"."""
    module, _, name = place.partition(":")
    return getattr(import_module(f"karhunen.{module}"), name)
