"""The one place that fixes what an eigenproblem leaves free: signs, and axes without variance."""

import numpy as np

from karhunen._linalg.basics.orthogonal import orthonormal, random_extension
from karhunen._sources.arrays import Array

DOUBLE_TIE, SINGLE_TIE = 1e-5, 1e-4
"""Entries this close in size count as equal, so that rounding cannot decide a sign."""


def leading_phases(axes: Array, tie: float) -> Array:
    """Return the sign (or phase) of each row's largest entry; of the first, among near ties."""
    sizes = np.abs(axes)
    leading = (sizes >= sizes.max(axis=1, keepdims=True) * (1 - tie)).argmax(axis=1)
    entries = axes[np.arange(len(axes)), leading]
    return np.asarray(
        np.exp(1j * np.angle(entries)) if axes.dtype.kind == "c" else np.sign(entries)
    )


def canonical_axes(axes: Array, count: int, varies: Array, tie: float) -> Array:
    """Return `count` axes with fixed signs: these, and after them axes that have no variance.

    The added ones depend only on the span of the others. Constant columns come last, one each.
    """
    result = np.zeros((count, len(varies)), axes.dtype)
    np.multiply(axes, varies, out=result[: len(axes)])
    # A solver cannot tell an axis with next to no variance from that of a constant column.
    if np.abs(axes[:, ~varies]).max(initial=0) > 1e-9:
        result[: len(axes), varies] = orthonormal(axes[:, varies])[0]
        axes = result[: len(axes)]
    mixed = min(count, int(varies.sum()))
    if mixed > len(axes):
        rng = np.random.default_rng(0)
        result[len(axes) : mixed, varies] = random_extension(
            axes[:, varies], mixed - len(axes), rng
        )
    result[np.arange(mixed, count), np.flatnonzero(~varies)[: count - mixed]] = 1
    result *= leading_phases(result, tie).conj()[:, None]
    return result
