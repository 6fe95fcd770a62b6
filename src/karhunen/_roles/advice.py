"""Steps that a table's numbers seem to call for. They are suggested, and never taken."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from karhunen._linalg.summaries.quantiles import column_quantiles
from karhunen._messages import by_caller, listing
from karhunen._roles.spectra import is_smooth
from karhunen._sources.arrays import Array, reciprocal

_How = Callable[[str, bool], str]
"""Given steps, and whether to standardise after them, what the user has to type."""

_SAMPLE = 2000
_FEWEST_ROWS = 5
_FEWEST_SKEWED_ROWS = 20
_FEWEST_SPECIES = 8
_FEWEST_GENES = 200
_FEWEST_POINTS = 30
_LONGEST_SCALE = 10
"""Whole numbers up to this are more often ratings than counts."""


def advise_steps(values: Array, names: pd.Index, how: _How) -> str | None:
    """Return a sentence if the cells look like counts, compositions, spectra or skewed amounts."""
    if values.dtype.kind not in "iuf" or len(values) < _FEWEST_ROWS or values.shape[1] < 2:
        return None
    most = min(_SAMPLE, max(_SAMPLE**2 // values.shape[1], _FEWEST_SKEWED_ROWS))
    rows = values[:: -(-len(values) // most)].astype(float)
    if np.isinf(rows).any() or np.isnan(rows).all(axis=0).any():
        return None
    with np.errstate(all="ignore"):
        rows = rows if 1e-50 < (size := np.nanmax(np.abs(rows))) < 1e50 else rows / size
        return (
            _spectra_advice(rows, how)
            or _composition_advice(rows, how)
            or _counts_advice(rows, how)
            or _skew_advice(rows, names, how)
        )


def _spectra_advice(rows: Array, how: _How) -> str | None:
    if rows.shape[1] < _FEWEST_POINTS or not is_smooth(rows):
        return None
    return (
        "The rows look like spectra or other curves. If their baseline or height is a nuisance, "
        f"as from scatter, try {how('snv', False)}, or the steps msc and derivative:11."
    )


def _composition_advice(rows: Array, how: _How) -> str | None:
    p = rows.shape[1]
    sums = rows[~np.isnan(rows).any(axis=1)].sum(axis=1)
    is_ranks = np.nanmax(rows) <= p and _is_whole(rows)
    if p < 3 or len(sums) < _FEWEST_ROWS or np.nanmin(rows) < 0 or is_ranks:
        return None
    low, middle, high = np.quantile(sums, [0.05, 0.5, 0.95])
    # Analyses in per cent seldom add up exactly, yet far more closely than free columns would.
    is_near_whole = any(0.95 * whole < low and high < 1.03 * whole for whole in (1, 100))
    is_bound = high - low < 0.5 * np.sqrt(np.nanvar(rows, axis=0).sum()) * 3.3
    if not (is_bound and (high - low < 1e-3 * middle or is_near_whole)):
        return None
    return (
        f"Every row sums to about {middle:,.4g}, as the parts of a composition do, which forces "
        f"negative correlations. Try {how('hellinger' if (rows == 0).any() else 'clr', False)}."
    ).replace("1e+06", "a million")


def _is_whole(rows: Array) -> bool:
    return not (np.any(rows[0] % 1 > 0) or np.any(rows % 1 > 0))


def _counts_advice(rows: Array, how: _How) -> str | None:
    p, tops = rows.shape[1], np.nanmax(rows, axis=0)
    if p < _FEWEST_SPECIES or not _is_whole(rows) or np.nanmin(rows) < 0:
        return None
    is_lopsided = np.nanmean(rows) > 1.5 * np.nanmedian(rows)
    if p >= _FEWEST_GENES and is_lopsided and tops.max() > _LONGEST_SCALE:
        return (
            "The cells look like counts, as from sequencing, where the depth of each sample and "
            f"the commonest columns shape the axes. Try {how('cpm,log1p,top:500', False)}."
        )
    zeros = np.mean(rows == 0, axis=0)
    # Ratings all end at the same point, and most codes at 1.
    is_open_ended = len(np.unique(tops)) > 4 and np.median(tops) > 2
    if np.median(zeros) < 0.25 or np.mean(zeros > 0) < 0.8 or not is_open_ended:
        return None
    return (
        "The cells look like counts with many zeros, as of species, where shared absences make "
        f"rows seem alike. Try {how('hellinger', False)}."
    )


def skewed_columns(rows: Array) -> Array:
    """Return which columns have a long upper tail, and not merely a wild cell or two."""
    if len(rows) < _FEWEST_SKEWED_ROWS:
        return np.zeros(rows.shape[1], bool)
    with np.errstate(all="ignore"):
        low, middle, high, top = column_quantiles(rows, [0.1, 0.5, 0.9, 0.98 - 1 / len(rows)])
        is_leaning = (high + low - 2 * middle > 0.25 * (high - low)) & (high > middle)
        rows, top = rows[:, is_leaning], top[is_leaning]
        is_rating = ~np.any(rows % 1 > 0, axis=0) & (np.fmax.reduce(rows) <= _LONGEST_SCALE)
        is_skewed = (_skewness(rows) > 1.2) & (_skewness(np.minimum(rows, top)) > 0.8)
    is_leaning[is_leaning] = is_skewed & ~is_rating
    return np.asarray(is_leaning)


def _skewness(rows: Array) -> Array:
    centred = rows - np.nanmean(rows, axis=0)
    centred *= reciprocal(np.fmax.reduce(np.abs(centred)))
    squares = centred * centred
    return np.asarray(np.nanmean(squares * centred, axis=0) / np.nanmean(squares, axis=0) ** 1.5)


def _skew_advice(rows: Array, names: pd.Index, how: _How) -> str | None:
    if (skewed := skewed_columns(rows)).sum() < max(rows.shape[1] / 3, 2):
        return None
    least = np.nanmin(rows)
    is_wide = np.nanmax(rows, axis=0) > 3 * np.nanmedian(rows, axis=0)
    remedy = "Transform them first" + by_caller(
        command=".", python=", as scikit-learn's PowerTransformer does in a pipeline."
    )
    if least >= 0 and is_wide[skewed].mean() > 0.5:
        remedy = f"Try {how('log' if least else 'log1p', True)}."
    return (
        f"Columns {listing(names[skewed])} are skewed, so their few largest values shape the "
        f"axes. {remedy}"
    )
