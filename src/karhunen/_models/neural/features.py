"""From raw waveforms to the scores that are clustered. Arrays are spikes x samples x channels."""

from dataclasses import dataclass

import numpy as np
from sklearn.neighbors import NearestNeighbors

from karhunen._models.base.protocol import clone
from karhunen._models.neural.alignment import (
    baseline_of,
    best_matches,
    lined_up,
    peak_times,
    shifted,
)
from karhunen._models.neural.units import find_units, sample_of
from karhunen._models.pca.estimator import PCA
from karhunen._models.pca.held import Held
from karhunen._option import parameter
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.memory import reserve
from karhunen.errors import DataError

_NEIGHBOURS = 5
_LONELY = 2
"""A spike so many times further from its neighbours than usual is a stray."""
_MOST_STRAYS = 0.1


def aligned_on(guides: Array | None, waveforms: Array, baseline: Array) -> tuple[Array, Array]:
    """Return the waveforms shifted onto the templates, if there are any, and their shifts."""
    dtype = result_type(waveforms.dtype)
    reserve(4 * waveforms.size * dtype.itemsize, "Aligning the waveforms", "Pass fewer at a time.")
    if guides is None:
        return waveforms.astype(dtype, copy=False), np.zeros(len(waveforms))
    shifts = best_matches(waveforms, baseline, guides)[0]
    return shifted(waveforms, shifts, baseline), shifts


@dataclass(frozen=True)
class Features:
    pca: PCA
    scores: Array
    """Of every spike, in standard deviations of PC1."""
    is_typical: Array
    """The others took no part: a few artefacts would claim the axes for themselves."""
    shape: tuple[int, ...]

    def blur(self, scores: Array) -> Array:
        """Return the covariance that timing alone adds to the waveform with these scores.

        A sharp spike cannot be interpolated exactly. Shifting it half a sample and back shows the
        size of the error, which may fall on either side of the peak.
        """
        unit = Held(self.pca).decomposition.deviations[0]
        waveform = self.pca.inverse_transform(scores[None] * unit).reshape(1, *self.shape)
        level, half = baseline_of(waveform), np.array([0.5])
        error = shifted(shifted(waveform, half, level), -half, level) - waveform
        errors = np.concatenate([np.roll(error, step, axis=1) for step in (-1, 0, 1)])
        along = errors.reshape(3, -1) @ Held(self.pca).axes.T / unit
        return np.asarray(along.T @ along)


def features_of(aligned: Array, pca: PCA) -> Features:
    rows = aligned.reshape(len(aligned), -1)
    centred = rows - rows[0]
    neighbours = NearestNeighbors(n_neighbors=_NEIGHBOURS + 1, algorithm="brute")
    reach = neighbours.fit(sample_of(centred, pca.random_state)).kneighbors(centred)[0][:, -1]
    is_typical = reach <= max(_LONELY * np.median(reach), np.quantile(reach, 1 - _MOST_STRAYS))
    pca = clone(pca).fit(rows[is_typical])
    if Held(pca).decomposition.is_null.all():
        raise DataError(
            f"The waveforms are all the same, or {parameter('n_components')} is 0. Nothing sorts."
        )
    return Features(
        pca,
        Held(pca).scores(rows).astype(float) / Held(pca).decomposition.deviations[0],
        is_typical,
        aligned.shape[1:],
    )


def first_templates(waveforms: Array, baseline: Array, pca: PCA, most: int) -> Array:
    """Sort some spikes roughly, aligned on their peaks, for templates to align them all on."""
    waveforms = sample_of(waveforms, pca.random_state)
    peaks = peak_times(waveforms, baseline)
    rough = shifted(waveforms, peaks - np.median(peaks), baseline)
    found = features_of(rough, pca)
    rough, scores = rough[found.is_typical] - baseline, found.scores[found.is_typical]
    mixture = find_units(scores, None, most, pca.random_state, found.blur).mixture
    labels = mixture.probabilities(scores).argmax(axis=1)
    units, counts = np.unique(labels, return_counts=True)
    by_size = units[np.argsort(-counts, kind="stable")]
    return lined_up(np.stack([rough[labels == unit].mean(axis=0) for unit in by_size]))
