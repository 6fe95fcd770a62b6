"""What a method says of its command and its figures. It is plain data, and imports nothing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Flag:
    """What the signature and the docstring cannot tell of a parameter's flag."""

    parameter: str
    names: Sequence[str] = ()
    reads: str | None = None
    """A key of `CONVERTERS` in `_cli/flags.py`."""
    words: Mapping[str, Any] = field(default_factory=dict)
    """Further choices, and the values that they stand for."""
    help: str | None = None
    """In place of the first line of the parameter's description."""


@dataclass(frozen=True)
class Command:
    name: str
    flags: Sequence[str | Flag] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Where the command's differ from the constructor's."""
    prints: Mapping[str, str] = field(default_factory=dict)
    """The tables to print after the variances, with their headings."""
    reads: str = "table"
    """A key of `INPUTS` in `_cli/inputs/`."""
    most_rows: int | None = None
    """How much of each table to print, where the usual number of rows is too few."""


@dataclass(frozen=True)
class Figure:
    """It is shown if the result has its tables. Of those with one title, the first such is."""

    draw: str | Callable[..., Any]
    """A name in `kh.plot`, so that a fit need not load matplotlib; or a function like those."""
    title: str
    tables: Sequence[str]
    real_axes: int = 0
    """How many real components the first table must have."""
    arguments: Mapping[str, Any] = field(default_factory=dict)


SCREE = Figure("scree", "Scree plot", ["eigenvalues"])
BIPLOT = Figure("biplot", "Biplot", ["row_coordinates", "column_coordinates"], real_axes=2)
ROW_MAP = Figure("scores", "Map of the rows", ["row_coordinates"], real_axes=1)
CIRCLE = Figure("correlation_circle", "Correlation circle", ["column_correlations"], real_axes=2)
CONTRIBUTIONS = Figure(
    "contributions", "Contributions", ["column_contributions"], arguments={"components": None}
)
LOADING_LINES = Figure("lines", "Loadings", ["column_coordinates", "column_positions"], 1)
LOADINGS = Figure("loadings", "Loadings", ["column_coordinates"])
OUTLIER_MAP = Figure("outlier_map", "Outlier map", ["diagnostics"])
MAPS = (BIPLOT, ROW_MAP, CIRCLE, LOADING_LINES, LOADINGS, CONTRIBUTIONS, OUTLIER_MAP)
GENERAL = (SCREE, *MAPS)
"""What a method gets if it declares no figures."""
CATEGORY_MAPS = (
    Figure("category_map", "Map of the categories", ["category_contributions", "links"], 2),
    Figure("variable_map", "Map of the variables", ["links"], real_axes=2),
)
