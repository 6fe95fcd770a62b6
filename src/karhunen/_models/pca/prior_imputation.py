"""Blanks estimated before a fit, for a method that takes none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from karhunen._messages import plural
from karhunen._models.base.schema import InputSchema
from karhunen._models.pca.pca import PCA
from karhunen._roles.study import Treatment
from karhunen._sources.arrays import Array
from karhunen._sources.integers import check_bits_kept
from karhunen._tables.kinds import kind_of
from karhunen._tables.table import as_table


def estimate_blanks(
    parts: Sequence[Any], weights: Array | None, where: str = "", preprocess: Any = None
) -> tuple[list[Any], PCA | None, list[str]]:
    """Complete tables or frames from the rows of the first, just as later rows will be.

    With them come the PCA that did so and a note, if there were blanks. `where` goes in the note.
    """
    first = parts[0]
    if isinstance(first, pd.DataFrame):
        names = [x for x, column in first.items() if kind_of(column) == "number" and column.count()]
        numbers = [as_table(part[names]) for part in parts if part is not None and names]
    else:
        numbers = [part for part in parts if part is not None]
    if not (count := sum(int(np.isnan(table.dense()).sum()) for table in numbers)):
        return list(parts), None, []
    for table in numbers:
        check_bits_kept(table.whole().values)
    is_known = ~np.isnan(numbers[0].dense()).all(axis=1)
    if not is_known.all():
        weights = np.where(is_known, 1.0 if weights is None else weights, 0.0)
    pca = PCA(scale=True, missing="impute_cv", preprocess=preprocess)
    schema = InputSchema(blank_estimator=pca.fit(numbers[0], sample_weight=weights))
    fill: Any = schema.fill_frame_blanks if isinstance(first, pd.DataFrame) else schema.fill_blanks
    cells = plural(count, f"missing cell{where} was", f"missing cells{where} were")
    note = Treatment(f"{cells} estimated beforehand, by regularised iterative PCA.")
    return [None if part is None else fill(part) for part in parts], pca, [note]
