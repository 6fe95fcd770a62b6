"""The cells behind a map, from which a report tells why a row lies where it does."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace

from karhunen._roles.study import Blanks
from karhunen._sources.arrays import Array
from karhunen._tables.table import Table, as_table


@dataclass(frozen=True)
class Cells:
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
