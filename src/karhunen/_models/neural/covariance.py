"""Spike-triggered covariance analysis."""

from typing import Any, Self

import numpy as np
import pandas as pd

from karhunen._linalg.basics.signs import leading_phases
from karhunen._linalg.basics.tiles import runs
from karhunen._models.base import parameters as check
from karhunen._models.base.estimator import Transformer, column_state
from karhunen._models.neural.filter_tables import describe
from karhunen._models.neural.recording import check_same_shape, recording_of, spike_counts, study_of
from karhunen._models.neural.triggered import (
    Prior,
    shifted_null,
    standardised,
    unit_rows,
    windows_of,
)
from karhunen._results.clouds import by_component
from karhunen._results.description import Description
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.blas import thread_count
from karhunen._sources.memory import reserve
from karhunen._stored import stored
from karhunen._tables.names import plural
from karhunen._tables.study import Roles, Study
from karhunen.errors import DataError, ParameterError

_USUAL_WINDOW = 20
_LEAST_KEPT = 2
_LEAST_SHIFT = 0.05
"""Of the recording, so that a slow stimulus has forgotten the spikes too."""


@stored("SpikeTriggeredCovariance")
class SpikeTriggeredCovariance(Transformer):
    """Find the features of a stimulus that make a neuron fire, or stop it.

    Parameters
    ----------
    n_components : int or None
        How many filters to keep. None keeps the significant ones, and at least two.
    window : int or None
        The time bins that a filter spans, ending with the spike's own. None means 20 for a
        stimulus of one channel, and otherwise 1: each row is then a whole stimulus.
    whiten : bool
        Correct for correlations in the stimulus. False gives the plain difference's eigenvectors.
    regularization : float or None
        Damps the parts of a whitened filter that the stimulus hardly explored: a ridge, as a share
        of its mean variance. None chooses it from the data. It has no part in the test.
    alpha : float
        The chance that a cell which ignores the stimulus gets any significant filter.
    n_shifts : int
        How many time-shifted spike trains make the null distribution.
    random_state : int, generator or None

    Attributes
    ----------
    filters_ : array of shape (k, window, *frame)
        Of unit length, the strongest first, with the oldest bin first. There is no window axis if
        the window is 1.
    significant_ : boolean array of shape (k,)
    eigenvalues_, p_values_ : arrays of shape (k,)
        A positive eigenvalue is excitatory, and a negative one suppressive. With `whiten`, it is
        the ratio of the variance before spikes to that of all stimuli, minus one.
    spectrum_ : array
        Every eigenvalue, in falling order.
    null_band_ : (float, float)
        The eigenvalues outside this range are significant.
    average_, linear_filter_ : arrays of shape (window, *frame)
        The spike-triggered average less the mean stimulus; the same corrected for correlations,
        and of unit length.
    average_p_value_, regularization_ : float
    n_components_, window_ : int

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> rng = np.random.default_rng(0)
    >>> stimulus = rng.normal(size=(5000, 4))
    >>> spikes = rng.poisson(0.5 * stimulus[:, 2] ** 2)
    >>> model = kh.SpikeTriggeredCovariance().fit(stimulus, spikes)
    >>> model.significant_, model.filters_[0, 2].round(1)
    (array([ True, False]), np.float64(1.0))
    """

    filters_: Array
    significant_: Array
    eigenvalues_: Array
    p_values_: Array
    spectrum_: Array
    null_band_: tuple[float, float]
    average_: Array
    linear_filter_: Array
    average_p_value_: float
    regularization_: float
    window_: int
    _mean: Array
    _shape: tuple[int, ...]

    def __init__(
        self,
        n_components: int | None = None,
        *,
        window: int | None = None,
        whiten: bool = True,
        regularization: float | None = None,
        alpha: float = 0.01,
        n_shifts: int = 199,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.window = window
        self.whiten = whiten
        self.regularization = regularization
        self.alpha = alpha
        self.n_shifts = n_shifts
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from a stimulus with a row or frame for each time bin, and its spike counts."""
        whiten, alpha = check.flag("whiten", self.whiten), check.fraction("alpha", self.alpha)
        recording = recording_of(X)
        n, width = recording.values.shape
        window = (_USUAL_WINDOW if width == 1 else 1) if self.window is None else self.window
        window = check.whole("window", window)
        counts = spike_counts(y, n)[window - 1 :]
        shifts, size = self._shifts(len(counts), window, alpha), window * width
        if len(rows := np.flatnonzero(counts)) < 2:
            raise DataError(
                f"Spikes fall in {plural(len(rows), 'time bin')} after the first window, and a "
                "covariance needs many more than its dimensions. Record for longer."
            )
        reserve(
            8 * (n * width + (4 + 5 * thread_count()) * size**2),
            f"The covariances of a window of {size:,} values",
            "Shorten the window, or crop or coarsen the stimulus.",
        )
        stimulus, mean, unit = standardised(recording.values, whiten)
        windows, units = windows_of(stimulus, window), np.tile(unit, window)
        prior = Prior.of(windows, whiten)
        average, change = prior.change(windows, rows, counts[rows])
        null = shifted_null(windows, rows, counts[rows], prior, shifts)

        spectrum, vectors = np.linalg.eigh(change)
        p_values, (low, high) = null.p_values(spectrum), null.band(alpha)
        is_significant = p_values <= alpha * (1 + 1e-9)
        strengths = np.abs(spectrum - (low + high) / 2)
        kept = np.lexsort((-strengths, ~is_significant))[: self._count(is_significant)]
        directions, values = vectors[:, kept].T, spectrum[kept]
        linear = (average @ prior.basis)[None]
        ridge = linear_ridge = 0.0
        if self.regularization is not None:
            ridge = linear_ridge = check.number("regularization", self.regularization)
        elif whiten:
            noise, real = null.noise(len(spectrum)), is_significant[kept]
            linear_ridge = prior.likeliest_ridge(linear, np.array([noise]))
            if real.any():  # The variance of each entry of a perturbed eigenvector.
                errors = noise * np.maximum(1 + values[real], noise) / values[real] ** 2
                ridge = prior.likeliest_ridge(directions[real], errors)
        filters = unit_rows(prior.filters(directions, ridge) / units)
        filters *= leading_phases(filters, 1e-5)[:, None]

        dtype = result_type(recording.values.dtype)
        shape = (window,) * (window > 1) + (recording.shape if width > 1 or window == 1 else ())
        variance = 1.0 if whiten else unit[0] ** 2
        exceeded = np.count_nonzero(null.lengths >= np.linalg.norm(linear) * (1 - 1e-9))
        arrays = {
            "filters_": filters.reshape(len(kept), *shape),
            "eigenvalues_": values * variance,
            "spectrum_": spectrum[::-1] * variance,
            "average_": (average * units).reshape(shape),
            "linear_filter_": unit_rows(prior.filters(linear, linear_ridge) / units).reshape(shape),
        }
        learnt = {
            "significant_": is_significant[kept],
            "p_values_": p_values[kept],
            "null_band_": (float(low * variance), float(high * variance)),
            "average_p_value_": (1 + int(exceeded)) / (1 + len(shifts)),
            "regularization_": ridge if whiten else 0.0,
            "n_components_": len(kept),
            "window_": window,
            "_mean": mean,
            "_shape": recording.shape,
        }
        rounded = {name: array.astype(dtype) for name, array in arrays.items()}
        self._adopt(column_state(recording.table) | learnt | rounded)
        return self

    def _shifts(self, n_windows: int, window: int, alpha: float) -> Array:
        count, needed = check.whole("n_shifts", self.n_shifts), int(np.ceil(2 / alpha - 1 - 1e-9))
        if count < needed:
            raise ParameterError(
                f"With n_shifts={count}, nothing could be significant at alpha={alpha:g}. "
                f"Use {needed:,} shifts or more, or raise alpha."
            )
        least = max(window, int(_LEAST_SHIFT * n_windows))
        if (possible := n_windows - 2 * least + 1) < count:
            raise DataError(
                f"The recording is too short to shift the spikes in {count:,} ways by more than a "
                f"window of {window:,}. Put time along the first axis, or record for longer."
            )
        rng = np.random.default_rng(check.seed(self.random_state))
        return least + rng.choice(possible, count, replace=False)

    def _count(self, is_significant: Array) -> int:
        if self.n_components is None:
            return max(int(is_significant.sum()), _LEAST_KEPT)
        if (count := check.whole("n_components", self.n_components)) > len(is_significant):
            raise ParameterError(
                f"n_components={count} is more than the {len(is_significant):,} directions in "
                "which the stimulus varies. Ask for fewer, or lengthen the window."
            )
        return count

    def transform(self, X: Any) -> Any:
        """Return each filter's output in each time bin. Earlier bins count as the mean."""
        self._check_fitted()
        recording = recording_of(X, self._columns)
        check_same_shape(recording, self._shape)
        padded = np.pad(recording.values - self._mean, ((self.window_ - 1, 0), (0, 0)))
        filters = self.filters_.reshape(self.n_components_, -1)
        dtype = np.promote_types(filters.dtype, result_type(recording.values.dtype))
        outputs = np.empty((len(recording.values), len(filters)), dtype)
        for rows in runs(len(outputs), max(2**20 // filters.shape[1], 1)):
            part = padded[rows.start : rows.stop + self.window_ - 1]
            outputs[rows] = windows_of(part, self.window_).copy() @ filters.T
        return outputs

    def _study(self, data: Any, roles: Roles) -> Study:
        return study_of(data, roles)

    def _describe(self, study: Study) -> Description:
        return describe(self, study, spike_counts(study.y, study.n_rows))

    def _apply(self, X: Any) -> pd.DataFrame:
        recording = recording_of(X, self._columns)
        outputs = self.transform(recording)
        return by_component(outputs, recording.table.row_labels(len(outputs)))
