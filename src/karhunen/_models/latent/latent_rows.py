"""What the latent models do alike with their rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from karhunen._linalg.basics.centre import Centre
from karhunen._linalg.blanks.fit import mean_filled
from karhunen._linalg.fitted.projection import project
from karhunen._linalg.summaries.survey import moments_of
from karhunen._messages import listing, plural
from karhunen._models.base.checked_rows import mapped_rows, output_type, refusing_blanks
from karhunen._models.latent.likelihood import posteriors
from karhunen._roles.preparation import prepare
from karhunen._roles.study import Needs, Roles, Study, Treatment
from karhunen._sources.arrays import Array, DType, reciprocal
from karhunen._tables.table import Table


def working_copies(table: Table) -> float:
    """Return the room for a table and the square matrices of its columns, in copies of it."""
    return 2 + 4 * min(1, table.source.n_columns / max(table.source.count_rows(), 1))


def linear_scores(table: Table, centre: Centre, spread: Array, matrix: Array, dtype: DType) -> Any:
    with refusing_blanks(table):
        return project(table.source, centre, spread, matrix, output_type(table, dtype))


@dataclass(frozen=True)
class Observed:
    """Rows with blanks, about the means of their observed cells."""

    centred: Array
    """Zero in the blanks."""
    blank: Array
    weights: Array
    centre: Centre
    norms: Array
    """The weighted length of each centred column."""

    @classmethod
    def of(cls, table: Table) -> "Observed":
        with table.naming_cells():
            data = mean_filled(table.source)
        values, weights = data.block.values, data.block.weights
        moments = moments_of(data.block, values.dtype, center=True, diagonal=True)
        values -= moments.centre.origin
        values -= moments.centre.offset
        values[data.blank] = 0
        weights = np.ones(len(values)) if weights is None else weights
        return cls(values, data.blank, weights, moments.centre, moments.true_norms)

    @property
    def counts(self) -> Array:
        return np.asarray(self.weights @ ~self.blank)

    @property
    def spread(self) -> Array:
        """With the divisor n."""
        return np.asarray(self.norms * reciprocal(np.sqrt(self.counts)))


def standardised(values: Array, centre: Centre, gain: Array) -> Array:
    return np.asarray(((values - centre.origin) - centre.offset) * gain)


def log_densities(
    table: Table, centre: Centre, gain: Array, loadings: Array, noise: Array, dtype: DType
) -> Any:
    """Return the log-likelihood of each row's observed cells, in the data's units."""

    def densities(values: Array) -> Array:
        found = posteriors(standardised(values, centre, gain), loadings, noise)
        logs = np.concatenate([each.log_densities for _, each in found])
        return np.asarray(logs + ~np.isnan(values) @ np.log(gain))[:, None]

    return table.in_kind(
        mapped_rows(table, densities, 1, output_type(table, dtype), has_blanks=True)[:, 0]
    )


def answered_study(data: Any, roles: Roles, needs: Needs) -> Study:
    """Return the study in which rows that have no `y` at all are supplementary."""
    study = prepare(data, roles, needs)
    unknown = study.index[pd.DataFrame(study.y).isna().all(axis=1).to_numpy()]
    if not len(unknown) or len(unknown) == study.n_rows:
        return study
    extra = (*roles.supplementary_rows, *unknown)
    study = prepare(data, replace(roles, supplementary_rows=extra), needs)
    note = (
        f"{plural(len(unknown), 'row has', 'rows have')} no y, and took no part in the fit: "
        f"{listing(unknown)}."
    )
    return study.noted(Treatment(note))
