"""What a method tells `analyze` about its fit."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.fitted.parallel_analysis import CITATION
from karhunen._roles.study import Blanks
from karhunen._sources.arrays import Array, Matrix, reciprocal
from karhunen._statistics.partial_test import Geometry
from karhunen._tables.names import by_component, component_names
from karhunen._tables.table import Table, as_table


@dataclass(frozen=True)
class Cells:
    """The cells behind a map, from which a report tells why a row lies where it does."""

    table: Table
    """The active rows that gave the scores. It refers to the data, and is no copy."""
    extra: Table | None = None
    """The supplementary rows."""
    gain: Array | None = None
    """What makes the columns comparable, if not their standard deviations."""
    masses: Array | None = None
    weights: Callable[[], Array] | None = None
    """Gives each score's change for one unit more of each column, kept axes first."""
    blanks: Blanks | None = None
    """The cells that are estimates, if those are not the study's blanks."""
    uncleaned: Table | None = None
    """The active rows as they were given, if errors have been taken out of `table`."""
    units: tuple[Array, Array] | None = None
    """The offsets and factors that take recoded cells back to the data's units."""
    are_counts: bool = False
    """Whether each row counts as shares of its total."""


def table_of(values: object, names: Iterable[Hashable]) -> Table:
    return replace(as_table(values), columns=list(names))


@dataclass
class Description:
    """A method's own tables and words.

    From `row_coordinates`, `analyze` adds whichever supplementary tables are not yet here.
    """

    title: str
    methods: str
    """Sentences fit for a paper."""
    tables: dict[str, pd.DataFrame]
    statistics: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Choices made for the user."""
    findings: list[str] = field(default_factory=list)
    """What the method found, beyond what the shared tables show."""
    closing: list[str] = field(default_factory=list)
    """Findings that follow those of the shared tables."""
    geometry: Geometry | None = None
    """The rows as the method sees them, if supplementary columns are to be tested there."""
    held: str | None = None
    """The sentence on what the kept axes hold, where that is not a share of the variance."""
    measure: str = "variance"
    """What the components hold shares of."""
    masses: Array | None = None
    """The rows' weights, as shares, if they are not the study's."""
    ddof: float | None = None
    """Where columns are placed by covariance and not by correlation, its divisor's n - ddof."""
    centre_distances: Callable[[Matrix], Array] | None = None
    """Given each group's weights on the rows, its centre's squared distance from the origin."""
    cells: Cells | None = None
    """The cells behind the scores, if they are not the study's as they stand."""
    n_axes: int | None = None
    """How many axes a refit could have, where neither the eigenvalues nor the rows tell."""
    widened: Callable[[int], "Description"] | None = None
    """Describes so many axes, where a refit of the same estimator would move the first ones."""


def variance_table(eigenvalues: Array, shares: Array) -> pd.DataFrame:
    columns = {"eigenvalue": eigenvalues, "proportion": shares, "cumulative": np.cumsum(shares)}
    return pd.DataFrame(columns, component_names(len(eigenvalues)), dtype=float)


def point_tables(
    kind: str,
    index: Any,
    coordinates: Array,
    distances: Array | None = None,
    masses: Array | None = None,
) -> dict[str, pd.DataFrame]:
    """Return the tables of some points on the axes.

    They are the coordinates; cos², given squared distances; and contributions, given masses.
    """
    tables, squares = {f"{kind}_coordinates": coordinates}, np.abs(coordinates)
    squares *= squares
    if distances is not None:
        tables[f"{kind}_cos2"] = squares * reciprocal(distances)[:, None]
    if masses is not None:
        inertia = squares * masses[:, None]
        inertia *= reciprocal(np.einsum("ij->j", inertia))
        tables[f"{kind}_contributions"] = inertia
    return {name: by_component(values, index) for name, values in tables.items()}


def scaling_word(scale: object) -> str:
    """Return what was done to each column: "standardised", say."""
    return "Pareto-scaled" if scale == "pareto" else "standardised" if scale else "centred"


def and_scaled(scale: object) -> str:
    """Return what follows "centred" in a Methods paragraph."""
    if scale == "pareto":
        return " and divided by the roots of their standard deviations (Pareto scaling)"
    if scale == "binomial":
        return " and divided by √(2f(1 - f)), where f is the frequency of the allele"
    return " and scaled to unit variance" if scale else ""


def scaling_note(scale: object, noun: str = "column") -> str:
    """Return the note on whether the columns were scaled, and what follows from that."""
    if scale == "pareto":
        return f"Each {noun} was Pareto-scaled, so those that vary most weigh somewhat more."
    if scale == "binomial":
        return f"Each {noun} was scaled by the frequency of its allele."
    if scale:
        return f"Each {noun} was standardised, so that its unit does not matter."
    return f"{noun.capitalize()}s were not standardised, so those that vary most weigh most."


def count_sentence(recommended: int, kept: int, noun: str = "components") -> str:
    """Return the Methods sentence on how the number of components was chosen."""
    if kept == recommended:
        return f"The number of {noun} was chosen by {CITATION}."
    why = "the most that the columns can identify"
    if kept > recommended:
        why = "the minimum for a map" if kept > 1 else "the minimum for a model"
    return f"The number of {noun}, {kept}, is {why}; {CITATION} recommended {recommended}."
