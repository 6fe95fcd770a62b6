"""Simulated neurons."""

import numpy as np
from scipy.signal import lfilter


def gabors(window=6, width=5):
    """Return a quadrature pair and a third filter, orthonormal, the oldest bin first."""
    t, x = np.indices((window, width)) - np.array([window - 1, width - 1])[:, None, None] / 2
    envelope = np.exp(-((t / (0.4 * window)) ** 2) - (x / (0.4 * width)) ** 2)
    waves = [np.cos(1.2 * x + t), np.sin(1.2 * x + t), np.cos(1.2 * x - 1.5 * t)]
    return np.linalg.qr((envelope * waves).reshape(3, -1).T)[0].T.reshape(3, window, width)


def stimulus(n, width, correlation=0.0, seed=0):
    values = np.random.default_rng(seed).normal(size=(n, width))
    for axis in (0, 1):
        values = lfilter([1], [1, -correlation], values, axis=axis)
    return values


def outputs(values, filters):
    """Return the output of causal filters, in standard deviations."""
    found = [
        sum(lfilter(each[::-1, j], [1], values[:, j]) for j in range(values.shape[1]))
        for each in filters
    ]
    return found / np.std(found, axis=1, keepdims=True)


def energy_cell(n=12_000, correlation=0.0, suppression=0.0, seed=0):
    values, filters = stimulus(n, 5, correlation, seed), gabors()
    even, odd, third = outputs(values, filters)
    rate = (even**2 + odd**2) / (1 + suppression * third**2)
    return values, np.random.default_rng(seed + 1000).poisson(0.4 * rate / rate.mean()), filters


def overlap(found, true):
    """Return the least cosine between two subspaces."""
    bases = [np.linalg.qr(np.reshape(each, (len(each), -1)).T)[0] for each in (found, true)]
    return np.linalg.svd(bases[0].T @ bases[1])[1].min()


SHAPES = [(-120, 1.6, 40, 6, 3.0), (-85, 2.6, 25, 9, 5.0), (-55, 1.3, 45, 4, 2.0)]
"""Of each unit: its trough's height and width, then its rebound's height, delay and width."""


def spikes(counts=(150, 100, 120), noise=6.0, jitter=2.0, shapes=SHAPES, seed=0, spread=0.0):
    """Return waveforms of 40 samples, their units, and how late each was."""
    rng = np.random.default_rng(seed)
    units = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    late = rng.uniform(-jitter, jitter, len(units))
    t = np.arange(40) - 13 - late[:, None]
    height, width, rebound, delay, slow = np.array(shapes)[units].T[..., None]
    clean = height * np.exp(-((t / width) ** 2) / 2) + rebound * np.exp(
        -(((t - delay) / slow) ** 2) / 2
    )
    clean *= 1 + spread * rng.normal(size=(len(units), 1))
    return clean + noise * rng.normal(size=t.shape), units, late
