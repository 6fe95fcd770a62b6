"""Each respondent's mean answer on the items of each factor."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from karhunen._models.latent.factors.adequacy import scale_keys
from karhunen._sources.arrays import Array
from karhunen._stored import stored
from karhunen._tables.names import by_component
from karhunen._tables.table import Table


@stored("Scales")
@dataclass(frozen=True)
class Scales:
    keys: Array
    """For each item and factor: 1 if it belongs to that scale, -1 if reversed, and else 0."""
    turns: Array
    """What a reversed answer is taken from on each scale: its lowest plus its highest answer."""

    @classmethod
    def of(cls, loadings: Array, table: Table) -> Self | None:
        """Return the scales of rows in memory, if any factor has two items."""
        if table.source.storage != "memory" or not (keys := scale_keys(loadings)).any():
            return None
        values, turns = table.dense(), np.zeros(keys.shape[1])
        low, high = (each.reduce(values).astype(float) for each in (np.fmin, np.fmax))
        for j, name in enumerate(table.column_labels):
            if answers := (table.levels or {}).get(name):
                low[j], high[j] = 1, len(answers)
        for j in np.flatnonzero(keys.any(axis=0)).tolist():
            turns[j] = low[keys[:, j] != 0].min() + high[keys[:, j] != 0].max()
        return cls(keys, turns)

    def scores(self, table: Table) -> pd.DataFrame:
        """Return the means. One is blank unless at least half of its items were answered."""
        values = table.dense().astype(float, copy=False)
        is_known, members = ~np.isnan(values), np.abs(self.keys)
        sums = np.nan_to_num(values) @ self.keys + is_known @ ((self.keys < 0) * self.turns)
        counts = is_known @ members
        means = np.where(2 * counts >= members.sum(axis=0), sums / np.maximum(counts, 1), np.nan)
        return by_component(means, table.row_labels(len(means))).loc[:, members.any(axis=0)]

    @property
    def words(self) -> str:
        turns = ", ".join(f"{x:g} - x" for x in dict.fromkeys(self.turns[(self.keys < 0).any(0)]))
        turned = f", with reversed items turned as {turns}" * bool(turns)
        return f"A scale's score is the mean of its items, if half were answered{turned}."
