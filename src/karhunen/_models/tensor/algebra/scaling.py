"""Centring across modes and scaling within them (Bro and Smilde 2003).

These two, and no others, leave a multilinear model intact.
"""

from dataclasses import dataclass

import numpy as np

from karhunen._models.tensor.algebra.modes import along
from karhunen._sources.arrays import Array, DType, rounding_reach
from karhunen._stored import stored

_BALANCINGS = 500
_BALANCED = 1e-12
_ROUNDING = 1e-14


@stored("ModeScaling")
@dataclass(frozen=True)
class ModeScaling:
    """The data is the sum of the offsets, plus the model times every scale."""

    offsets: dict[int, Array]
    """By the mode centred across. NaN where a whole fibre was blank."""
    scales: dict[int, Array]
    """By the mode scaled within. Like the offsets, they broadcast over the data."""

    def restored(self, model: Array) -> Array:
        for scale in self.scales.values():
            model = model * scale
        return np.asarray(sum(self.offsets.values(), model))


def centre(values: Array, across: tuple[int, ...], seen: Array | None = None) -> dict[int, Array]:
    """Centre in place, and return the means. Cells not `seen` must be zero, and stay so."""
    offsets = {}
    for mode in across:
        counts = values.shape[mode] if seen is None else seen.sum(axis=mode, keepdims=True)
        offsets[mode] = values.sum(axis=mode, keepdims=True) / np.maximum(counts, 1)
        np.subtract(values, offsets[mode], out=values, where=True if seen is None else seen)
    return offsets


def slice_sizes(values: Array, mode: int, seen: Array | None) -> Array:
    """Return the root mean square of each slice's seen cells."""
    every = list(range(values.ndim))
    squares = along(np.einsum(values, every, values, every, [mode]), mode, values.ndim)
    return np.asarray(np.sqrt(squares / slice_counts(values, mode, seen)))


def slice_counts(values: Array, mode: int, seen: Array | None) -> Array:
    if seen is None:
        size = values.shape[mode]
        return along(np.full(size, values.size // size), mode, values.ndim)
    return np.asarray(seen.sum(axis=tuple(set(range(values.ndim)) - {mode}), keepdims=True))


def standardise(
    values: Array,
    seen: Array | None,
    across: tuple[int, ...],
    within: tuple[int, ...],
    stored: DType,
) -> tuple[ModeScaling, float]:
    """Centre and scale in place. Also return how far any slice's size is from its aim.

    `stored` is the type that the values came in.
    """
    before = {mode: slice_sizes(values, mode, seen) for mode in within}
    offsets = centre(values, across, seen)
    # Once more removes rounding. With blanks, centring one mode also unsettles the others.
    for _ in range(_BALANCINGS if across else 0):
        shifts = centre(values, across, seen)
        offsets = {mode: offsets[mode] + shift for mode, shift in shifts.items()}
        if max(np.abs(each).max() for each in shifts.values()) <= _BALANCED * np.ptp(values):
            break
    shares, rounding = {}, max(_ROUNDING, rounding_reach(stored) / 4)
    for mode, size in before.items():
        # What is left of a constant slice is rounding, which must not be blown up.
        values *= (varies := slice_sizes(values, mode, seen) > rounding * size)
        shares[mode] = np.average(varies, weights=slice_counts(values, mode, seen)) or 1
    scales, error = {mode: np.ones_like(size) for mode, size in before.items()}, 0.0
    # Modes take turns, and can agree only if each aims at the same total.
    for _ in range(_BALANCINGS):
        error = 0.0
        for mode in within:
            sizes = slice_sizes(values, mode, seen) * np.sqrt(shares[mode] / shares[within[0]])
            sizes[sizes == 0] = 1
            values /= sizes
            scales[mode] *= sizes
            error = max(error, float(np.abs(sizes - 1).max()))
        if error <= _BALANCED:
            break
    return ModeScaling(offsets, scales), error
