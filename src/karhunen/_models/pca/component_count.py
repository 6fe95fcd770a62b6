"""The whole spectrum of a table, and how much of it stands above chance."""

from dataclasses import dataclass, replace

import numpy as np

from karhunen._linalg.basics.eigenproblem import Settings, leading
from karhunen._linalg.basics.finite import CellError
from karhunen._linalg.blanks.fit import mean_filled
from karhunen._linalg.fitted.parallel_analysis import PERCENTILE, null_shares, with_hidden
from karhunen._linalg.routes.decompose import decompose, decompose_summary
from karhunen._linalg.routes.decomposition import Decomposition
from karhunen._messages import plural
from karhunen._sources.arrays import Array
from karhunen._sources.integers import is_long_double, near_zero
from karhunen._sources.source import DenseSource, Source
from karhunen._tables.table import Table
from karhunen.errors import DataError

_WHOLE_SIDE = 2000
_LEADING = 50


def whole_spectrum(
    source: Source, settings: Settings, fitted: Decomposition | None = None
) -> Decomposition:
    """Return every component; only the leading ones where both sides of the table are long.

    The summary of an earlier fit to the same rows may save reading them again.
    """
    side = min(source.n_rows or source.n_columns, source.n_columns)
    count = None if side <= _WHOLE_SIDE else max(_LEADING, settings.count or 0)
    settings = replace(settings, n_components=count, solver="auto")
    if fitted is not None and fitted.moments.scatter.ndim == 2:
        whole = decompose_summary(fitted.summary, settings, fitted.dtype, fitted.info.reason)
        if whole.info.error <= whole.info.tolerance:
            return whole
    return decompose(source, settings)


@dataclass(frozen=True)
class ParallelAnalysis:
    """Horn's comparison of a table's spectrum with that of unrelated columns."""

    fitted: Decomposition
    source: Source
    """The rows that were compared with chance, any blanks at their columns' means."""
    chance: Array
    """The share of the variance that each component has to pass."""
    first_count: int
    """How many pass that of unrelated columns."""

    @property
    def count(self) -> int:
        return leading(self.fitted.shares[: len(self.chance)] > self.chance * (1 + 1e-9))

    @property
    def reason(self) -> str:
        chance = f"{PERCENTILE}% of tables of unrelated columns"
        if not self.count:
            return (
                "Parallel analysis finds no structure: the first component has no more variance "
                f"than in {chance}."
            )
        if hidden := self.count - self.first_count:
            return (
                f"Parallel analysis recommends {plural(self.count, 'component')}: "
                f"{plural(self.first_count, 'has', 'have')} more variance than in {chance}, and "
                f"{plural(hidden, 'more stands', 'more stand')} clear of the noise that is left."
            )
        first = "it alone has" if self.count == 1 else "each has"
        return (
            f"Parallel analysis recommends {plural(self.count, 'component')}: "
            f"{first} more variance than in {chance}."
        )


def parallel_analysis(table: Table, weights: Array | None, settings: Settings) -> ParallelAnalysis:
    """Run Horn's test, any blanks at their means; then seek components that strong ones mask."""
    source, settings = table.weighted(weights).source, replace(settings, center=True)
    with table.naming_cells():
        if is_long_double(source.dtype) and source.storage == "memory" and settings.center:
            block = source.collect()
            source = DenseSource(replace(block, values=near_zero(block.values)[0]))
        if settings.fills_mean and source.storage == "memory":  # The cells may be shuffled.
            source = DenseSource(mean_filled(source).block)
        try:
            fitted = whole_spectrum(source, settings)
        except CellError as error:
            if not np.isnan(error.value):
                raise
            # Estimates from the components would build in the very structure that is tested for.
            source = DenseSource(mean_filled(source).block)
            fitted = whole_spectrum(source, settings)
    if not fitted.total:
        raise DataError("No column varies from row to row, so there are no components.")
    is_plain = source.storage == "memory" and weights is None
    chance = null_shares(fitted, source.collect().dense() if is_plain else None, settings.seed)
    chance = chance[: min(fitted.rank, len(fitted.axes))]
    first = leading(fitted.shares[: len(chance)] > chance * (1 + 1e-9))
    if len(chance) == fitted.rank:
        shares = (fitted.shares * ~fitted.is_null)[: len(chance)]
        chance = with_hidden(chance, shares, fitted.axes, fitted.moments.weight)
    return ParallelAnalysis(fitted, source, chance, first)
