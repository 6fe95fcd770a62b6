"""A user's table, sorted into what is analysed and what only helps to read the result."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from karhunen._sources.arrays import Array
from karhunen._tables.table import Table


@dataclass(frozen=True)
class Needs:
    """What a method takes from a table."""

    response: Literal["numbers", "labels"] | None = None
    """What `y` must hold, if there must be one."""


@dataclass(frozen=True)
class Roles:
    """The roles that the user has given, by name."""

    labels: Hashable | None = None
    columns: tuple[Hashable, ...] = ()
    exclude: tuple[Hashable, ...] = ()
    supplementary: tuple[Hashable, ...] = ()
    supplementary_rows: tuple[Hashable, ...] = ()
    weights: Any = None
    y: Any = None


@dataclass(frozen=True)
class Study:
    """Apart from `extra_rows`, everything has one entry for each active row."""

    table: Table
    n_rows: int
    blank: Array | None = None
    """Which active cells are missing; None if none is."""
    weights: Array | None = None
    y: pd.DataFrame | pd.Series | None = None
    extra_rows: Table | None = None
    extra_numbers: pd.DataFrame = field(default_factory=pd.DataFrame)
    groups: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Supplementary columns of categories."""
    label_column: Hashable | None = None
    notes: tuple[str, ...] = ()

    @property
    def index(self) -> pd.Index:
        return self.table.row_labels(self.n_rows)

    @property
    def masses(self) -> Array:
        """The row weights, as shares that sum to one."""
        weights = np.ones(self.n_rows) if self.weights is None else self.weights
        return np.asarray(weights / weights.sum())

    @property
    def sample_size(self) -> float:
        """The n of statistical tests: weights count as repeats, unless they are mere shares."""
        if self.weights is None:
            return self.n_rows
        return max(float(self.weights.sum()), int(np.count_nonzero(self.weights)))
