"""The scores of cells that lack a few of a model's genes.

Zeros in their place would move every cell aside, and the genes' means would pull all towards the
centre. So the scores are predicted from the part of them that the other genes give: trimmed score
regression (Arteaga and Ferrer 2002). That only changes the p x k matrix, so sparse rows stay so.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from karhunen._linalg.fitted.projection import project
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._messages import listing, percent, plural, warn
from karhunen._sources.arrays import Array
from karhunen._sources.mapped import map_blocks
from karhunen._sources.source import Block, Source
from karhunen._sources.stream import StreamSource
from karhunen._tables.annotated import genes_of
from karhunen._tables.preprocessing.recipe import names_after, reads_rows
from karhunen._tables.table import Table
from karhunen.errors import DataError, KarhunenWarning

_MOST_ABSENT = 0.2
"""As a share of the genes that count, and of the variance of the scores."""
_NAMED = 10


@dataclass(frozen=True)
class LackingGenes:
    """New cells in those of a PCA's genes that they have, and the way to score them."""

    model: Any
    table: Table
    places: Array
    """Of those genes among the model's."""
    weights: Array
    """What turns standardised rows into scores. It is zero for the absent genes."""

    @classmethod
    def find(cls, model: Any, data: Any, conditions: Any) -> "LackingGenes | None":
        """Return None unless these are cells that lack genes. Warn, or refuse if too many are."""
        schema, genes = model._schema, genes_of(data)
        if genes is None or schema.columns is None or schema.alleles is not None:
            return None
        names = pd.Index(schema.columns)
        absent = names[~(is_present := names.isin(genes))]
        if all(str(name).isdecimal() for name in absent) and names[0] in (0, "0"):
            return None  # They are only numbered, so nothing tells which are absent.
        if not len(absent):
            return None
        where = data.paths[0] if getattr(data, "paths", None) else "The data"
        lack = (
            f"{where} lacks {len(absent):,} of the model's {plural(len(names), 'gene')}: "
            f"{listing(absent, _NAMED)}."
        )
        is_lost = pd.Index(names_after(schema.steps, schema.columns)).isin(absent)
        is_summed = reads_rows(schema.steps)
        remedy = (
            "Name the genes as in the fit (by symbol or by ID), or fit on those that both have."
        )
        if max(is_lost.mean(), is_summed * len(absent) / len(names)) > _MOST_ABSENT:
            raise DataError(f"{lack} That is over {_MOST_ABSENT:.0%}. {remedy}")
        fitted = model._decomposition
        regression, errors = _regress_on_trimmed(fitted, is_lost)
        if (lost := errors @ fitted.shares / (fitted.shares.sum() or 1)) > _MOST_ABSENT:
            raise DataError(f"{lack} They alone tell {percent(lost)} of the scores. {remedy}")
        warn(f"{lack} {_treatment(errors, bool(is_lost.any()), is_summed)}", KarhunenWarning)
        weights = (fitted.axes * ~is_lost).T @ (regression @ (fitted.axes @ model._score_weights()))
        table = replace(schema, columns=list(names[is_present])).match(data, conditions)
        return cls(model, table, np.flatnonzero(is_present), weights)

    def scores(self, table: Table) -> Any:
        """Return the scores of the `table`, or of some of its rows."""
        model, names = self.model, self.model._schema.columns
        whole = _with_zeros(table.source, self.places, names)
        table = model._schema.prepare(replace(table, source=whole, columns=names))
        fill = model._blank_filler().stand_in if model._options.allows_blanks else None
        centre, spread = model._centre(), model._decomposition.spread
        dtype = model._result_type(table)
        with table.naming_cells():
            scores = project(table.source, centre, spread, self.weights, dtype, fill, model._gain())
        return model._normalise(table.in_kind(scores))


def _regress_on_trimmed(fitted: Decomposition, is_lost: Array) -> tuple[Array, Array]:
    """Return the matrix that predicts scores from those without some columns.

    With it comes the share of each component's variance that it misses. With V those columns of
    the axes and e their residuals, the scores t become (I - V Vᵀ) t - V e.
    """
    axes, deviations = fitted.axes[:, is_lost], fitted.deviations
    deviations = np.where(deviations > 0, deviations, fitted.total or 1.0)
    explained = np.sum((fitted.deviations[:, None] * axes) ** 2, axis=0)
    residuals = np.maximum((fitted.spread * fitted.gain)[is_lost] ** 2 - explained, 0)
    # In units of each score's deviation, so that the weak ones are not lost in rounding.
    units = deviations / deviations[:, None]
    signal = (np.eye(len(axes)) - axes @ axes.T) * units
    noise = axes * np.sqrt(residuals) / deviations[:, None]
    regression = np.linalg.pinv(signal @ signal.T + noise @ noise.T, 1e-10, True) @ signal
    return regression * units, np.clip(1 - np.sum(signal * regression, axis=0), 0, 1)


def _treatment(errors: Array, is_used: bool, is_summed: bool) -> str:
    """Return the sentences on what was done about the absent genes."""
    worst = int(errors.argmax())
    words = (
        f"The scores were estimated from the others. PC{worst + 1} suffers most, and misses "
        f"{percent(errors[worst])} of its variance."
        if is_used
        else "The components do not use them."
    )
    return words + " Each cell's total is of the genes that it has." * is_summed


def _widen(places: Array, width: int, block: Block) -> Block:
    values, shape = block.values, (block.values.shape[0], width)
    if sparse.issparse(values):
        columns = places.astype(values.indices.dtype)[values.indices]
        return replace(block, values=sparse.csr_array((values.data, columns, values.indptr), shape))
    wide = np.zeros(shape, (cells := block.dense()).dtype)
    wide[:, places] = cells
    return replace(block, values=block.device.put(wide))


def _with_zeros(source: Source, places: Array, names: Sequence[Hashable]) -> Source:
    """Return the source with its columns at these places among `names`, and zeros elsewhere."""
    widen = partial(_widen, places, len(names))
    if not isinstance(source, StreamSource):
        return map_blocks(source, widen, len(names), source.dtype)

    def read() -> Iterator[Block]:
        return map(widen, source.read())

    return replace(source, read=read, n_columns=len(names), columns=names, mapped=None)
