"""The one place that fixes what an eigenproblem leaves free: signs, and axes without variance."""

import numpy as np

from karhunen._linalg.basics.orthogonal import orthonormal, random_extension
from karhunen._sources.arrays import Array, DType, double

DOUBLE_TIE, SINGLE_TIE = 1e-5, 1e-4
"""Entries this close in size count as equal, so that rounding cannot decide a sign."""
_LONG_ROW = 1024


def tie_for(dtype: DType) -> float:
    return DOUBLE_TIE if dtype == double(dtype) else SINGLE_TIE


def leading_phases(axes: Array, tie: float) -> Array:
    """Return the sign (or phase) of each row's largest entry; of the first, among near ties."""
    if axes.dtype.kind == "c" or axes.shape[1] < _LONG_ROW:
        return _of_first_largest(axes, tie)
    # The extremes alone decide, unless they nearly cancel. That takes no copy of the axes.
    highest, lowest = axes.max(axis=1), axes.min(axis=1)
    signs, is_close = np.sign(highest + lowest), abs(highest + lowest) <= tie * (highest - lowest)
    signs[is_close] = _of_first_largest(axes[is_close], tie)
    return np.asarray(signs)


def _of_first_largest(axes: Array, tie: float) -> Array:
    sizes = np.abs(axes)
    leading = (sizes >= sizes.max(axis=1, keepdims=True) * (1 - tie)).argmax(axis=1)
    entries = axes[np.arange(len(axes)), leading]
    return np.asarray(
        np.exp(1j * np.angle(entries)) if axes.dtype.kind == "c" else np.sign(entries)
    )


def canonical_axes(axes: Array, count: int, varies: Array, tie: float) -> Array:
    """Return `count` axes with fixed signs: these, and after them axes that have no variance.

    The added ones depend only on the span of the others. Constant columns come last, one each.
    The array that is given may be changed, and may be the one returned.
    """
    n_found, constant = len(axes), np.flatnonzero(~varies)
    others = varies if len(constant) else slice(None)
    # A solver cannot tell an axis with next to no variance from that of a constant column.
    if np.abs(axes[:, constant]).max(initial=0) > 1e-9:
        axes[:, others] = orthonormal(axes[:, others])[0]
    axes[:, constant] = 0
    phases = leading_phases(axes, tie).conj()
    is_whole = axes.flags.c_contiguous and (axes.base is None or axes.base.nbytes == axes.nbytes)
    if is_whole and n_found == count:
        for row in np.flatnonzero(phases != 1):
            axes[row] *= phases[row]
        return axes
    result = np.zeros((count, len(varies)), axes.dtype)
    np.multiply(axes, phases[:, None], out=result[:n_found])
    mixed = min(count, len(varies) - len(constant))
    if mixed > n_found:
        added = random_extension(axes[:, others], mixed - n_found, np.random.default_rng(0))
        result[n_found:mixed, others] = added * leading_phases(added, tie).conj()[:, None]
    result[np.arange(mixed, count), constant[: count - mixed]] = 1
    return result
