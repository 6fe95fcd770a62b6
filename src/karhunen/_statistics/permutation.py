"""P-values by shuffling rows."""

from collections.abc import Callable

import numpy as np

from karhunen._sources.arrays import Array

_BATCH_CELLS = 2**20
_TIE = 1e-9


def p_value(
    statistic: Callable[[Array], Array],
    n_rows: int,
    cells: int,
    count: int,
    seed: int,
    strata: Array | None = None,
) -> float:
    """Return the share of orders of the rows, the given one included, that do as well as it.

    `statistic` takes a stack of orders, and holds so many `cells` for each. With `strata`, a row
    changes places only with those of the same code.
    """
    rng, rows = np.random.default_rng(seed), np.arange(n_rows)
    observed, reached, batch = statistic(rows[None])[0], 0, max(_BATCH_CELLS // cells, 1)
    for start in range(0, count, batch):
        orders = rng.permuted(np.tile(rows, (min(batch, count - start), 1)), axis=1)
        if strata is not None:
            grouped = np.take_along_axis(orders, np.argsort(strata[orders], kind="stable"), 1)
            orders[:, np.argsort(strata, kind="stable")] = grouped
        reached += int(np.count_nonzero(statistic(orders) >= observed - abs(observed) * _TIE))
    return (reached + 1) / (count + 1)
