"""Spike-triggered covariance: the stimuli before spikes, against all and against shifted spikes.

The method is that of Schwartz, Pillow, Rust and Simoncelli (2006).
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from karhunen._linalg.basics.axes import leading_phases
from karhunen._linalg.summaries.constancy import level_constants
from karhunen._messages import listed, parameter, plural
from karhunen._models.base import parameters as check
from karhunen._models.base.estimator import LinearMap, Transformer, centred_map
from karhunen._models.base.method import Command, Figure, Method
from karhunen._models.neural.recording import (
    check_same_shape,
    recording_of,
    spike_counts,
    study_of,
    unit_rows,
)
from karhunen._results.captions import AxisNames, Caption
from karhunen._results.description import Description
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.memory import reserve
from karhunen._sources.threads import in_parallel, runs, split, stop_if_abandoned, thread_count
from karhunen._stored import stored
from karhunen._tables.names import by_component, component_names
from karhunen.errors import DataError, ParameterError

_USUAL_WINDOW = 20
_LEAST_KEPT = 2
_LEAST_SHIFT = 0.05
"""Of the recording, so that a slow stimulus has forgotten the spikes too."""
_SPIKES_PER_DIMENSION = 25
_ALIGNED = 0.8
_TILE_CELLS = 2**18
_RANK_FLOOR = 1e-10
"""A direction with less than this share of the largest variance was not explored."""
_RIDGES = np.logspace(-10, 2, 97)
_TIE = 1e-9


@stored("SpikeTriggeredCovariance")
class SpikeTriggeredCovariance(Transformer):
    """Find the features of a stimulus that make a neuron fire, or stop it.

    Parameters
    ----------
    n_components : int or None
        How many filters to keep. By default the significant ones, and at least two.
    window : int or None
        The time bins that a filter spans. By default 20 for one channel, and otherwise 1.
        They end with the spike's own. With 1, each row is a whole stimulus.
    whiten : bool
        Correct for correlations in the stimulus.
        False gives the plain difference's eigenvectors.
    regularization : float or None
        The ridge on whitened filters, as a share of the mean variance. By default, from the data.
        It damps what the stimulus hardly explored, and has no part in the test.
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

    Notes
    -----
    `fit` takes a value, row or frame for each time bin, and the spike count of each. The command
    takes the counts from a column, an array of the archive or a second file, and sets aside columns
    that only rise, such as times. Spikes before the first whole window are left out.

    Each covariance is about its own mean, and a bin counts once for each spike. The average is not
    projected out, so a threshold shows as a suppressive filter along it. Whitened filters are not
    orthogonal if the stimulus is correlated, and filters of like eigenvalue are known only as a
    subspace. The default ridge is chosen by marginal likelihood, and `regularization=0` turns it
    off.

    The test shifts the spike train circularly, by at least a window and 5% of the recording, and
    holds each eigenvalue to the extremes of the shifted spectra. The smallest p-value is 2 /
    (`n_shifts` + 1). A stimulus that repeats makes the test conservative. Time grows with the
    spikes, the shifts and the square of a filter's size.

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

    _method = Method(
        command=Command(
            "spike-triggered-covariance",
            question="Which stimuli drive a neuron?",
            main=["window"],
            flags=["n_components", "window", "whiten", "regularization", "alpha", "n_shifts"],
            prints={"filter_tests": "Filters"},
            reads="stimulus",
        ),
        axis_names=AxisNames("Filter ", "filter"),
        captions={
            "filter_tests": Caption(
                "Tests of the filters",
                "Each eigenvalue against shifted spike trains. P-values allow for the whole "
                "spectrum.",
                leads=True,
                is_main=True,
                is_by_axis=True,
            ),
            "filters": Caption("Filters", "Each filter's weights, as a vector of unit length."),
            "triggered_average": Caption(
                "Spike-triggered average",
                "Less the mean stimulus; and as a filter of unit length, after any whitening.",
            ),
            "filter_taps": Caption(
                "Entries of the filters", "Lags are time bins before the spike."
            ),
            "triggered_spectrum": Caption(
                "Whole spectrum", "Every eigenvalue, and the band of shifted spike trains.", "even"
            ),
        },
        figures=(
            Figure("filters", "Filters", ["filters", "filter_taps"], is_wide=True),
            Figure("null_band", "Eigenvalues against chance", ["triggered_spectrum"]),
        ),
    )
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
        whiten = check.flag("whiten", self.whiten)
        alpha = check.fraction("alpha", self.alpha)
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
        stimulus, mean, unit = _standardise(recording.values, whiten)
        windows, units = _windows_of(stimulus, window), np.tile(unit, window)
        prior = _Prior.of(windows, whiten)
        average, change = prior.change(windows, rows, counts[rows])
        null = _shifted_null(windows, rows, counts[rows], prior, shifts)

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
        state = {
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
        self._adopt(recording.table, state | rounded)
        return self

    def _shifts(self, n_windows: int, window: int, alpha: float) -> Array:
        count = check.whole("n_shifts", self.n_shifts)
        needed = int(np.ceil(2 / alpha - 1 - 1e-9))
        if count < needed:
            raise ParameterError(
                f"With {parameter('n_shifts', count)}, nothing could be significant at "
                f"alpha={alpha:g}. Use {needed:,} shifts or more, or raise alpha."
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
                f"{parameter('n_components', count)} is more than the {len(is_significant):,} "
                "directions in which the stimulus varies. Ask for fewer, or lengthen the window."
            )
        return count

    def transform(self, X: Any) -> Any:
        """Return each filter's output in each time bin. Earlier bins count as the mean."""
        self._check_fitted()
        recording = recording_of(X, self._schema.columns)
        check_same_shape(recording, self._shape)
        padded = np.pad(recording.values - self._mean, ((self.window_ - 1, 0), (0, 0)))
        filters = self.filters_.reshape(self.n_components_, -1)
        dtype = np.promote_types(filters.dtype, result_type(recording.values.dtype))
        outputs = np.empty((len(recording.values), len(filters)), dtype)
        for rows in runs(len(outputs), max(2**20 // filters.shape[1], 1)):
            part = padded[rows.start : rows.stop + self.window_ - 1]
            outputs[rows] = _windows_of(part, self.window_).copy() @ filters.T
        return outputs

    def _linear_map(self) -> LinearMap | None:
        if self.window_ > 1:
            return None
        return centred_map(self._mean, 1, self.filters_.reshape(self.n_components_, -1).T)

    def _study(self, data: Any, roles: Roles) -> Study:
        return study_of(data, roles)

    def _describe(self, study: Study) -> Description:
        counts = spike_counts(study.y, study.n_rows)
        k = self.n_components_
        low, high = self.null_band_
        filters, spectrum = self.filters_.reshape(k, -1), self.spectrum_.astype(float)
        taps = _taps(self, study)
        columns = {
            "eigenvalue": self.eigenvalues_.astype(float),
            "kind": np.where(self.eigenvalues_ > (low + high) / 2, "excitatory", "suppressive"),
            "p_value": self.p_values_,
            "significant": self.significant_,
            "cosine_with_average": np.abs(filters @ self.linear_filter_.ravel()),
        }
        tests = pd.DataFrame(columns, component_names(k))
        averages = {"average": self.average_.ravel(), "linear_filter": self.linear_filter_.ravel()}
        band = {"eigenvalue": spectrum, "null_lower": low, "null_upper": high}
        ranks = pd.RangeIndex(1, len(spectrum) + 1, name="rank")
        n_spikes = float(counts[self.window_ - 1 :].sum())
        return Description(
            title="Spike-triggered covariance analysis",
            methods=_methods(self, n_spikes),
            tables={
                "eigenvalues": tests[["eigenvalue"]],
                "filter_tests": tests,
                "filters": by_component(filters.T, taps.index),
                "triggered_average": pd.DataFrame(averages, taps.index),
                "filter_taps": taps,
                "triggered_spectrum": pd.DataFrame(band, ranks),
            },
            statistics={"spikes": n_spikes, "average_p_value": self.average_p_value_},
            notes=_notes(self, counts),
            findings=_findings(self, tests),
        )

    def _apply(self, X: Any) -> pd.DataFrame:
        recording = recording_of(X, self._schema.columns)
        outputs = self.transform(recording)
        return by_component(outputs, recording.table.row_labels(len(outputs)))


def _standardise(stimulus: Array, by_channel: bool) -> tuple[Array, Array, Array]:
    """Return a centred copy of order one, with each channel's mean and unit."""
    values = level_constants(stimulus).astype(float, order="C")
    values -= (first := values[0].copy())  # So that a constant channel vanishes exactly.
    values -= (offset := values.mean(axis=0))
    unit = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
    unit = np.where(by_channel & (unit > 0), unit, unit.max() or 1.0)
    values /= unit
    return values, first + offset, unit


def _windows_of(stimulus: Array, window: int) -> Array:
    """Return a view whose rows are `window` consecutive rows of the stimulus, end to end."""
    width = stimulus.shape[1]
    return sliding_window_view(np.ascontiguousarray(stimulus).ravel(), window * width)[::width]


def _moments(windows: Array, rows: Array, counts: Array) -> tuple[Array, Array]:
    """Return the mean and covariance of some windows of a centred stimulus, each so many times."""
    size, total = windows.shape[1], counts.sum()
    sums, products, roots = np.zeros(size), np.zeros((size, size)), np.sqrt(counts)
    for part in runs(len(rows), max(_TILE_CELLS // size, size)):
        tile = windows[rows[part]]
        tile *= roots[part, None]
        sums += roots[part] @ tile
        products += tile.T @ tile
    mean = sums / total
    # n - 1 for counts. Rates too small to be counts get the divisor of reliability weights.
    divisor = total - min(1.0, counts @ counts / total)
    return mean, (products - total * np.outer(mean, mean)) / divisor


@dataclass(frozen=True)
class _Prior:
    """All the stimuli, and the coordinates in which the spikes' are compared with them."""

    mean: Array
    basis: Array
    """Its columns are the coordinates' directions, divided by the roots of `variances`."""
    variances: Array
    covariance: Array
    """In these coordinates."""

    @staticmethod
    def of(windows: Array, whiten: bool) -> "_Prior":
        mean, covariance = _moments(windows, np.arange(len(windows)), np.ones(len(windows)))
        variances, axes = np.linalg.eigh(covariance)
        if not (is_explored := variances > _RANK_FLOOR * variances[-1]).any():
            raise DataError("The stimulus never changes, so no filter can be found.")
        variances = variances[is_explored] if whiten else np.ones(is_explored.sum())
        basis = axes[:, is_explored] / np.sqrt(variances)
        return _Prior(mean, basis, variances, basis.T @ covariance @ basis)

    def change(self, windows: Array, rows: Array, counts: Array) -> tuple[Array, Array]:
        """Return how the mean and the covariance of these windows differ from the prior's."""
        mean, covariance = _moments(windows, rows, counts)
        return mean - self.mean, self.basis.T @ covariance @ self.basis - self.covariance

    def filters(self, vectors: Array, ridge: float) -> Array:
        """Return directions as filters on the stimulus, with weakly explored parts damped."""
        damping = self.variances / (self.variances + ridge * self.variances.mean())
        return np.asarray((vectors * damping) @ self.basis.T)

    def likeliest_ridge(self, vectors: Array, noise: Array) -> float:
        """Return the ridge of greatest evidence, for filters with independent Gaussian taps.

        Whitened, such a filter has variance in proportion to the stimulus's in each direction,
        plus `noise`. Its taps' variance is the noise over the ridge.
        """
        explored = self.variances / self.variances.mean()
        expected = noise[:, None] + noise.mean() * explored / _RIDGES[:, None, None]
        return float(_RIDGES[np.sum(np.log(expected) + vectors**2 / expected, (1, 2)).argmin()])


@dataclass(frozen=True)
class _Null:
    """For each shifted spike train: its extreme eigenvalues, and the length of its average."""

    largest: Array
    smallest: Array
    lengths: Array

    def p_values(self, eigenvalues: Array) -> Array:
        """Test each eigenvalue against the extremes of whole spectra, to allow for their number."""
        slack = _TIE * (self.largest - self.smallest).max()
        above = np.sum(self.largest[:, None] >= eigenvalues - slack, axis=0)
        below = np.sum(self.smallest[:, None] <= eigenvalues + slack, axis=0)
        two_sided = 2 * (1 + np.minimum(above, below)) / (1 + len(self.largest))
        return np.asarray(np.minimum(two_sided, 1))

    def band(self, alpha: float) -> tuple[float, float]:
        """Return the values beyond which the p-value is at most alpha."""
        rank = int(alpha * (len(self.largest) + 1) / 2 + _TIE)
        return float(np.sort(self.smallest)[rank - 1]), float(np.sort(self.largest)[-rank])

    def noise(self, size: int) -> float:
        """Return 1/n for the n independent spikes whose spectrum would be as wide: 4√(size/n)."""
        return max(float(np.median(self.largest - self.smallest)) ** 2 / (16 * size), _TIE**2)


def _shifted_null(
    windows: Array, rows: Array, counts: Array, prior: _Prior, shifts: Array
) -> _Null:
    """Shift the spike train, which keeps its bursts and rate and breaks its tie to the stimulus."""

    def extremes(shift: int) -> tuple[float, float, float]:
        stop_if_abandoned()
        average, change = prior.change(windows, (rows + shift) % len(windows), counts)
        values = np.linalg.eigvalsh(change)
        return values[-1], values[0], float(np.linalg.norm(average @ prior.basis))

    parts = split(len(shifts), 8 * len(shifts) * len(rows) * windows.shape[1])
    chunks = in_parallel(lambda part: [extremes(shift) for shift in shifts[part]], parts)
    return _Null(*np.concatenate(chunks).T)


def _taps(model: SpikeTriggeredCovariance, study: Study) -> pd.DataFrame:
    """Return where each entry of a filter lies: its lag, and its place in a frame."""
    frame = [size for size in model._shape if size > 1]
    lags, *places = np.indices((model.window_, *frame)).reshape(1 + len(frame), -1)
    names = ["row", "column"] if len(frame) == 2 else ["channel"]
    if len(frame) > 2:
        places = [np.ravel_multi_index(places, frame)]
    taps = pd.DataFrame({"lag": model.window_ - 1 - lags, **dict(zip(names, places, strict=False))})
    within = study.table.column_labels if study.data.table.columns else None
    labels = [
        ", ".join(f"{name} {at}" for name, at in tap.items())
        if within is None
        else f"lag {tap['lag']}, {within[tap.get('channel', 0)]}"
        for tap in taps.to_dict("records")
    ]
    return taps.set_axis(pd.Index(labels, name="tap"))


def _findings(model: SpikeTriggeredCovariance, tests: pd.DataFrame) -> list[str]:
    say = model._method.axis_names
    real, level = tests[tests["significant"]], f"at the {100 * model.alpha:g}% level"
    sentences = [] if len(real) else [f"No filter is significant {level}."]
    for kind, verb in (("excitatory", "more"), ("suppressive", "less")):
        if len(names := real.index[real["kind"] == kind]):
            sentences.append(
                f"{plural(len(names), f'{kind} filter is', f'{kind} filters are')} significant "
                f"{level}: the stimulus varies {verb} along {say.listing(names)} before spikes."
            )
    low, high = model.null_band_
    outside = int(np.sum((model.spectrum_ < low) | (model.spectrum_ > high)))
    if len(real) == len(tests) and outside > len(real):
        sentences.append(f"Significant, but not kept: {plural(outside - len(real), 'filter')}.")
    has_average = model.average_p_value_ <= model.alpha
    verdict = "stands above" if has_average else "cannot be told from"
    sentences.append(
        f"The spike-triggered average {verdict} chance (p = {model.average_p_value_:.2g})."
    )
    same = real[(real["cosine_with_average"] > _ALIGNED) & (real["kind"] == "suppressive")]
    if has_average and len(same):
        sentences.append(
            f"{say(same.index[0])} lies along that average. A threshold on the linear filter "
            "narrows the stimuli in this direction, so it need not be a separate suppressive input."
        )
    return sentences


def _notes(model: SpikeTriggeredCovariance, counts: Array) -> list[str]:
    size, notes = model.average_.size, []
    if model.window is None:
        notes.append(f"Filters span {plural(model.window_, 'time bin')}; window sets another span.")
    if early := counts[: model.window_ - 1].sum():
        notes.append(f"Spikes left out, as they came before a whole window: {early:g}.")
    if (unexplored := size - len(model.spectrum_)) > 0:
        notes.append(
            f"The stimulus does not vary in {unexplored:,} of its {size:,} directions, so the "
            "filters say nothing about those."
        )
    if (bins := np.count_nonzero(counts)) < _SPIKES_PER_DIMENSION * len(model.spectrum_):
        notes.append(
            f"Spikes fall in {bins:,} bins, for filters of {size:,} values. With fewer than "
            f"{_SPIKES_PER_DIMENSION} for each value, weak filters are missed and others are noisy."
        )
    if not model.significant_.all():
        places = np.flatnonzero(~model.significant_).tolist()
        names = listed(map(model._method.axis_names.at, places))
        notes.append(f"Kept for comparison, though not significant: {names}.")
    return notes


def _methods(model: SpikeTriggeredCovariance, n_spikes: float) -> str:
    text = (
        f"The covariance of all windows of {plural(model.window_, 'time bin')} was subtracted from "
        f"that of the windows that ended in the {n_spikes:,.0f} spikes, each about its own mean."
    )
    if model.whiten:
        text += (
            " The stimulus was whitened first, and the filters were mapped back with a ridge of "
            f"{model.regularization_:.2g} times its mean variance."
        )
    return (
        f"{text} Eigenvalues were tested against the largest and smallest from "
        f"{model.n_shifts:,} circular shifts of the spike train, at a two-sided level of "
        f"{model.alpha:g} for the whole spectrum (Schwartz and others 2006)."
    )
