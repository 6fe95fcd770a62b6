"""Lining up spike waveforms to a fraction of a sample. Arrays are spikes x samples x channels."""

import numpy as np
from scipy import ndimage

from karhunen._models.neural.triggered import unit_rows
from karhunen._sources.arrays import Array, reciprocal, result_type
from karhunen._sources.threads import runs

_TILE_CELLS = 2**18
_SMOOTHING = 1.0
"""The standard deviation of a Gaussian, in samples."""
_SHARPNESS = 3
"""The power of the energy whose centre of mass is taken. It leaves the noise almost no mass."""
_STEPS = 4
"""Shifts tried for each sample."""
_ALIKE = 0.9
"""The correlation from which two templates are lined up with each other."""


def baseline_of(waveforms: Array) -> Array:
    """Return each channel's resting level, from the two ends of the windows."""
    return np.asarray(np.median(waveforms[:, [0, 1, -2, -1]].astype(float), axis=(0, 1)))


def peak_times(waveforms: Array, baseline: Array) -> Array:
    """Return the centre of mass of each waveform's peak, of either sign and on any channel.

    The highest sample would jump between a peak and a trough of like size, and split one unit.
    """
    n, length, channels = waveforms.shape
    times = np.empty(n)
    for rows in runs(n, max(_TILE_CELLS // (length * channels), 1)):
        smooth = ndimage.gaussian_filter1d(
            waveforms[rows] - baseline, _SMOOTHING, 1, mode="constant"
        )
        smooth /= np.abs(smooth).max(axis=(1, 2), keepdims=True) + np.finfo(float).tiny
        mass = np.sum(smooth**2, axis=2) ** _SHARPNESS + np.finfo(float).tiny
        times[rows] = mass @ np.arange(length) / mass.sum(axis=1)
    return times


def shifted(waveforms: Array, shifts: Array, baseline: Array | float = 0.0) -> Array:
    """Return each waveform as read so many samples later, by Keys's (1981) cubic convolution.

    Beyond its ends, a waveform rests at the baseline.
    """
    n, length, channels = waveforms.shape
    result = np.empty(waveforms.shape, result_type(waveforms.dtype))
    for rows in runs(n, max(_TILE_CELLS // (length * channels), 1)):
        part = np.pad(waveforms[rows] - baseline, ((0, 0), (1, 1), (0, 0)))
        whole, total = np.floor(shifts[rows]).astype(int), baseline
        for offset in (-1, 0, 1, 2):
            x = np.abs(shifts[rows] - whole - offset)
            weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - x / 2) * x - 4) * x + 2)
            places = np.clip(np.arange(length) + whole[:, None] + offset + 1, 0, length + 1)
            total = total + weights[:, None, None] * part[np.arange(len(part))[:, None], places]
        result[rows] = total
    return result


def best_matches(waveforms: Array, baseline: Array, templates: Array) -> tuple[Array, Array]:
    """Return the shift at which each waveform best matches any template, and that correlation.

    A whole template averages over much more noise than a peak does. Templates have no baseline.
    """
    n, length, channels = waveforms.shape
    reach = length // 3
    lags = np.arange(-reach * _STEPS, reach * _STEPS + 1) / _STEPS
    moved = shifted(np.repeat(templates, len(lags), axis=0), -np.tile(lags, len(templates)))
    bank = unit_rows(moved.reshape(len(moved), -1))
    shifts, correlations = np.empty(n), np.empty(n)
    for rows in runs(n, max(_TILE_CELLS // max(bank.shape), 64)):
        part = unit_rows((waveforms[rows] - baseline).reshape(-1, length * channels))
        matches = part @ bank.T
        template, lag = np.divmod(matches.argmax(axis=1), len(lags))
        inner = np.clip(lag, 1, len(lags) - 2)
        near = (template * len(lags) + inner)[:, None] + [-1, 0, 1]
        before, at, after = np.take_along_axis(matches, near, axis=1).T
        vertex = (after - before) / 2 * reciprocal(2 * at - before - after)  # Of their parabola.
        shifts[rows] = lags[inner] + np.clip(vertex, -1, 1) / _STEPS
        correlations[rows] = matches.max(axis=1)
    return np.where(correlations > 0, shifts, 0), correlations


def lined_up(templates: Array) -> Array:
    """Shift each template onto an earlier one of like shape.

    A unit that was split by the errors of a first alignment then comes together again.
    """
    result, nothing = templates.copy(), np.zeros(templates.shape[2])
    for j in range(1, len(result)):
        shift, correlation = best_matches(result[j : j + 1], nothing, result[:j])
        if correlation[0] >= _ALIKE:
            result[j] = shifted(result[j : j + 1], shift)[0]
    return result
