"""What a method declares of itself, as plain data: its input, command, captions and figures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from karhunen._results.captions import PRINCIPAL, AxisNames, Caption
from karhunen._roles.study import Needs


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
    usual: Sequence[str] = ()
    """Values to suggest, where others are allowed too."""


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
    question: str = ""
    """What a user wants to know who needs this method. By default the docstring's first line."""
    is_common: bool = False
    """Whether it is among the first to offer, for data that suits it."""
    main: Sequence[str] = ()
    """The flags that most jobs need, besides the count, the scaling and the steps."""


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
    is_wide: bool = False
    """Whether it gains from a page's whole width, as a long series does."""


SCREE = Figure("scree", "Scree plot", ["eigenvalues"])
BIPLOT = Figure("biplot", "Biplot", ["row_coordinates", "column_coordinates"], real_axes=2)
ROW_MAP = Figure("scores", "Map of the rows", ["row_coordinates"], real_axes=1)
CIRCLE = Figure("correlation_circle", "Correlation circle", ["column_correlations"], real_axes=2)
CONTRIBUTIONS = Figure(
    "contributions", "Contributions", ["column_contributions"], arguments={"components": None}
)
LOADING_LINES = Figure(
    "lines", "Loadings", ["column_coordinates", "column_positions"], 1, is_wide=True
)
LOADINGS = Figure("loadings", "Loadings", ["column_coordinates"])
FACTOR_LOADINGS = (LOADING_LINES, replace(LOADINGS, is_wide=True))
OUTLIER_MAP = Figure("outlier_map", "Outlier map", ["diagnostics"])
SERIES = Figure("score_series", "Scores through time", ["row_coordinates", "times"], is_wide=True)
WINDOWS = (
    Figure("window_shares", "Shares through time", ["window_shares"], is_wide=True),
    Figure("window_axes", "The first axis through time", ["window_axes"], is_wide=True),
)
ROTATED = tuple(replace(x, tables=[*x.tables, "factor_correlation"]) for x in FACTOR_LOADINGS)
"""Axes are rotated so that their loadings can be read."""
# The arrows of a spectrum's neighbouring columns lie on one another, and tell little.
_SPECTRA_MAP = replace(ROW_MAP, tables=["row_coordinates", "column_positions"], real_axes=2)
GENERAL = (
    *(_SPECTRA_MAP, BIPLOT, ROW_MAP, CIRCLE, LOADING_LINES, LOADINGS),
    *(SCREE, SERIES, CONTRIBUTIONS, OUTLIER_MAP),
)
"""What a method gets if it declares no figures. One that is listed before these moves there."""
CATEGORY_MAPS = (
    Figure("category_map", "Map of the categories", ["category_contributions", "links"], 2),
    Figure("variable_map", "Map of the variables", ["links"], real_axes=2),
)


@dataclass(frozen=True, kw_only=True)
class Method:
    """All that the other layers need to know of an estimator's class."""

    command: Command = Command("")
    """Only a base class leaves it out."""
    needs: Needs = field(default_factory=Needs)
    tags: Sequence[str] = ()
    """scikit-learn's input and target tags that hold; and "float32" if scores keep that type."""
    axis_names: AxisNames = PRINCIPAL
    is_nested: bool = False
    """Whether keeping more axes leaves the first as they are, so that a map can offer more."""
    takes_conditions: bool = False
    """Whether the effects of known conditions can be taken out of its table first."""
    gets_advice: bool = True
    """Whether an analysis may suggest steps of preprocessing, if the method takes any."""
    captions: Mapping[str, Caption] = field(default_factory=dict)
    """Of the tables that only this method has."""
    figures: Sequence[Figure] = GENERAL
    """In reading order. The first that suits a result is its main figure."""

    def extended(self, **changes: Any) -> Self:
        """Return the declaration of a subclass. Its captions add to these, and the rest replace."""
        changes["captions"] = {**self.captions, **changes.get("captions", {})}
        return replace(self, **changes)
