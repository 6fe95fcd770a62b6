"""Guesses about the columns beside a spectrum, or any other curve."""

from collections.abc import Iterator

import numpy as np

from karhunen._roles.draft import GLANCE, Draft, no_measurement
from karhunen._roles.transposing import is_spectral_axis
from karhunen._roles.verdicts import Verdict
from karhunen._sources.arrays import Array
from karhunen._tables.names import numbered_series

_FEWEST_POINTS = 20
_FEWEST_IN_A_BAND = 8
_MOST_BESIDE = 0.5
"""Of the number of points."""


def spectral_axis(draft: Draft) -> Iterator[Verdict]:
    """Take ordered wavelengths down the first column of numbers for the row labels."""
    names = draft.in_table(draft.numbers())
    if names and draft.needs.cells != "categories" and is_spectral_axis(draft.frame[names[0]]):
        yield no_measurement(names[0], "labels", "the axis of a spectrum")


def beside_a_spectrum(draft: Draft) -> Iterator[Verdict]:
    """Make supplementary the other numbers beside a curve.

    They would pass for steps of the curve, and for predictors that a new sample does not have.
    """
    names = draft.in_table(draft.undecided("number"))
    if draft.needs.cells != "measurements" or len(names) <= _FEWEST_POINTS:
        return
    points, *further = numbered_series(names) or [{}]
    curves = {name for x in (points, *further) if len(x) >= _FEWEST_IN_A_BAND for name in x}
    others = [name for name in draft.in_table(draft.numbers()) if name not in curves]
    if len(points) < _FEWEST_POINTS or not 0 < len(others) <= _MOST_BESIDE * len(points):
        return
    cells = draft.frame.iloc[:GLANCE][[name for name in names if name in points]]
    with np.errstate(all="ignore"):
        is_curve = is_smooth(cells.to_numpy(float, na_value=np.nan))
    for name in others if is_curve else ():
        yield no_measurement(name, "supplementary", "other numbers beside a spectrum or curve")


def is_smooth(rows: Array) -> bool:
    """Whether a typical row's neighbouring cells differ far less than its cells do at large."""
    rows = rows[np.isfinite(rows).all(axis=1)]
    if not len(rows):
        return False
    steps, spreads = np.mean(np.diff(rows) ** 2, axis=1), rows.var(axis=1)
    return bool(np.median(steps - 0.1 * spreads) < 0)
