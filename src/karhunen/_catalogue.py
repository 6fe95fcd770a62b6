"""Every estimator, and where it lives. A model file can name no other class."""

from importlib import import_module
from typing import Any

ESTIMATORS = {
    "PCA": "_models.linear.pca.estimator",
    "PCAMonitor": "_models.linear.monitor",
    "PCR": "_models.linear.pcr",
}

# The dataclasses that fitted estimators hold. Their names and fields are part of the file format.
RECORDS = {
    "Block": "_sources.source",
    "Centre": "_linalg.centre",
    "Coding": "_tables.categories",
    "Decomposition": "_linalg.decomposition",
    "Factor": "_linalg.factor",
    "Filler": "_linalg.blanks.filler",
    "FitInfo": "_linalg.decomposition",
    "Mixed": "_models.categorical.mixed",
    "Moments": "_linalg.moments",
    "Options": "_models.linear.pca.options",
    "Running": "_linalg.running",
    "Settings": "_linalg.settings",
}


def class_named(name: str, among: dict[str, str]) -> Any:
    return getattr(import_module(f"karhunen.{among[name]}"), name)
