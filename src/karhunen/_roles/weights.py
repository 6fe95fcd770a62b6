"""What a row's weight means: repeats of the row, or its share in a sample."""

import numpy as np
import pandas as pd

from karhunen._option import Option
from karhunen._roles.headings import words_of
from karhunen._roles.study import Treatment
from karhunen._sources.arrays import Array
from karhunen._text import quoted
from karhunen.errors import DataError

_COUNTS = set("n count counts freq frequency frequencies repeats times cases".split())
_RAREST, _TYPICAL = 3, 20
"""The most that the least of some repeats, and their mean, are likely to be."""
_RAREST_COUNTED = 100
_SURVEYS = set("sampling sample survey design expansion raking pw pweight pwgt wgt".split())


def weights_as_repeats(given: pd.Series, kind: str | None) -> tuple[Array, Treatment]:
    """Return how many rows each counts as, in a fit and in its tests, and a note on that.

    Sampling weights add no evidence. They are scaled to sum to the effective number of rows,
    (Σw)² / Σw² (Kish 1965).
    """
    weights = pd.to_numeric(given, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise DataError(
            f"The weight of row {quoted(given.index[bad[0]])} is {quoted(given.iloc[bad[0]])}. "
            "A weight must be a number that is not negative; use 0 to leave a row out."
        )
    if not weights.any() or (kind or _kind_of(weights[weights > 0], given.name)) == "repeats":
        return weights, Treatment(
            f"A row's weight counts as repeats of it: {weights.sum():,.6g} in all."
        )
    shares = weights / weights.max()
    shares /= shares.sum()
    effective = 1 / float(shares @ shares)
    return shares * effective, Treatment(
        f"The weights were taken as sampling weights, and the tests count Kish's effective number "
        f"of rows: {effective:,.1f} of {np.count_nonzero(weights):,}."
    )


def _kind_of(weights: Array, heading: object) -> str:
    if np.any(weights % 1):
        return "sampling"
    words = words_of(heading)
    is_small = (
        weights.min() <= _RAREST and weights.mean() <= _TYPICAL and _SURVEYS.isdisjoint(words)
    )
    if is_small or (weights.min() <= _RAREST_COUNTED and not _COUNTS.isdisjoint(words)):
        return "repeats"
    raise DataError(
        f"The weights are whole numbers from {weights.min():,.0f} to {weights.max():,.0f}, which "
        f"would make {weights.sum():,.0f} rows of {len(weights):,}. If each row was observed so "
        f"many times, pass {Option('weight_kind', 'repeats')}. If it stands for so many others, as "
        f"in a survey, pass {Option('weight_kind', 'sampling')}."
    )
