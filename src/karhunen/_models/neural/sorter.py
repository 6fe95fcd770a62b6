"""Sorting spikes into units by their waveforms, once lined up to a fraction of a sample."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import ndimage, special
from sklearn.neighbors import NearestNeighbors

from karhunen._messages import listing, parameter, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import GENERAL, Command, Figure, Method
from karhunen._models.base.protocol import clone
from karhunen._models.neural.clustering import UnitMixture, find_units, sample_of, squared_distances
from karhunen._models.neural.recording import (
    Recording,
    check_same_shape,
    recording_of,
    study_of,
    unit_rows,
)
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.captions import Caption
from karhunen._results.description import Cells, Description, table_of, variance_table
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, reciprocal, result_type
from karhunen._sources.memory import reserve
from karhunen._sources.threads import runs
from karhunen._stored import stored
from karhunen._tables.names import by_component
from karhunen.errors import DataError, KarhunenWarning, ParameterError

_FEWEST_SAMPLES, _FEWEST_SPIKES = 8, 10
_PER_CHANNEL, _MOST_COMPONENTS = 3, 10
_NEIGHBOURS = 5
_LONELY = 2
"""A spike so many times further from its neighbours than usual is a stray."""
_MOST_STRAYS = 0.1
_DOUBTFUL = 0.05
_BAND = (0.1, 0.9)
_TILE_CELLS = 2**18
_SMOOTHING = 1.0
"""The standard deviation of a Gaussian, in samples."""
_SHARPNESS = 3
"""The power of the energy whose centre of mass is taken. It leaves the noise almost no mass."""
_STEPS = 4
"""Shifts tried for each sample."""
_ALIKE = 0.9
"""The correlation from which two templates are lined up with each other."""


@stored("SpikeSorter")
class SpikeSorter(Transformer):
    """Align spike waveforms, reduce them by PCA, and cluster them into units.

    Parameters
    ----------
    n_components : int, float or None
        A number of components, or a share of the variance. By default 3 a channel, up to 10.
    n_units : int or None
        The number of units. By default, it is chosen.
    max_units : int
        The most units that may be chosen.
    align : bool
        Shift each waveform, to a fraction of a sample, onto the template that it matches best.
    random_state : int, generator or None

    Attributes
    ----------
    labels_ : array of shape (n,)
        Each spike's unit, numbered from 0 by falling amplitude.
    isolation_ : frame
        For each unit: `spikes`, `amplitude`, `snr`, `isolation_distance`, `l_ratio`, and the
        shares of `false_positives` and `false_negatives` that the mixture expects.
    templates_ : array of shape (units, samples) or (units, samples, channels)
        The mean aligned waveforms, strays apart.
    shifts_ : array of shape (n,)
        By how many samples each spike was late.
    outliers_ : boolean array of shape (n,)
        Strays, such as overlapping spikes and artefacts. They have a label, but shaped no unit.
    bic_ : array
        For 1, 2, ... Gaussians, or for `n_units` alone.
    pca_ : PCA
    n_components_, n_units_ : int

    Notes
    -----
    A rough sorting, on the centres of the peaks, gives templates, and each spike is shifted onto
    its best by up to a third of the window. Strays are spikes twice as far as usual from their
    fifth nearest neighbour, and are a tenth at most.

    BIC chooses a Gaussian mixture of up to 5,000 spikes, with shared or separate covariances.
    Gaussians that are diffuse or have under 10 spikes are dropped. Two are one unit unless the
    density between them, blurred by the error of alignment, falls below half.

    `amplitude` is the mean waveform's peak from the baseline, and `snr` is that over the spikes'
    deviation from the mean waveform. For a unit of n spikes, `isolation_distance` is the squared
    Mahalanobis distance of the nth nearest other spike, and is blank if there are fewer than n
    others. `l_ratio` is the sum of the other spikes' chi-square tail probabilities, over n.

    Examples
    --------
    >>> import numpy as np, karhunen as kh
    >>> rng = np.random.default_rng(0)
    >>> time = np.arange(32) - rng.uniform(10, 14, size=(200, 1))
    >>> heights = np.repeat([100, 60], [80, 120])[:, None]
    >>> waveforms = -heights * np.exp(-(time**2) / 8) + rng.normal(0, 4, time.shape)
    >>> kh.SpikeSorter().fit(waveforms).isolation_["spikes"].tolist()
    [80, 120]
    """

    _method = Method(
        command=Command(
            "spike-sorter",
            question="Which neuron fired each spike?",
            main=["n_units"],
            flags=["n_components", "n_units", "max_units", "align"],
            prints={"units": "Units and their isolation"},
            reads="waveforms",
        ),
        captions={
            "units": Caption(
                "Units",
                "A well-isolated unit has a large isolation distance and a small L-ratio. False "
                "positives and negatives are what the mixture expects, and so a lower bound.",
                formats={"false_positives": "percent", "false_negatives": "percent"},
                leads=True,
                is_main=True,
            ),
            "spikes": Caption(
                "Spikes",
                "Each spike's unit, the samples by which it was late, and whether it is far from "
                "its unit.",
                keep="alarms",
            ),
            "unit_waveforms": Caption(
                "Waveforms of the units", "The mean, and the 10th and 90th percentiles.", "even"
            ),
            "mixture_choice": Caption("Choice of the mixture", "The lowest BIC was taken."),
        },
        figures=(
            Figure("waveforms", "Waveforms by unit", ["unit_waveforms"], is_wide=True),
            *GENERAL,
        ),
    )
    labels_: Array
    isolation_: pd.DataFrame
    templates_: Array
    shifts_: Array
    outliers_: Array
    bic_: Array
    pca_: PCA
    n_units_: int
    _shape: tuple[int, ...]
    _baseline: Array
    _guides: Array | None
    _mixture: UnitMixture

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        n_units: int | None = None,
        max_units: int = 12,
        align: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.n_units = n_units
        self.max_units = max_units
        self.align = align
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the units from spikes x samples, or spikes x samples x channels."""
        n_units = None if self.n_units is None else check.whole("n_units", self.n_units)
        most = check.whole("max_units", self.max_units)
        seed = check.seed(self.random_state)
        recording = recording_of(X)
        waveforms = _checked_waveforms(recording, n_units or 1)
        usual = min(_PER_CHANNEL * waveforms.shape[2], _MOST_COMPONENTS, len(waveforms) // 3)
        pca = PCA(usual if self.n_components is None else self.n_components, random_state=seed)
        baseline, guides = _baseline_of(waveforms), None
        if check.flag("align", self.align):
            guides = _first_templates(waveforms, baseline, pca, max(most, n_units or 1))
        aligned, shifts = _align(guides, waveforms, baseline)
        features = _extract_features(aligned, pca)
        pca, scores, is_typical = features.pca, features.scores, features.is_typical
        blur = features.blur if guides is not None else lambda x: np.diag(0 * x)
        clustering = find_units(scores[is_typical], n_units, most, seed, blur)
        if clustering.change:
            warn(
                "The mixture had not settled: the log-likelihood of a spike last changed by "
                f"{clustering.change:.1e}. Use fewer components, or give {parameter('n_units')}."
            )

        mixture = clustering.mixture
        labels = np.where(is_typical, mixture.probabilities(scores).argmax(axis=1), -1)
        units = np.unique(labels[is_typical])
        mixture = mixture.only(np.isin(mixture.owners, units))
        templates = np.stack([aligned[labels == unit].mean(axis=0, dtype=float) for unit in units])
        order = np.argsort(-np.abs(templates - baseline).max(axis=(1, 2)), kind="stable")
        mixture = replace(mixture, owners=np.argsort(order)[mixture.owners])
        if len(units) < (n_units or 0):
            warn(f"Only {len(units)} of the {n_units} units won any spike.", KarhunenWarning)
        elif n_units is None and 1 < most == len(units):
            limit = parameter("max_units", most)
            warn(f"As many units were found as {limit} allows. Raise it.", KarhunenWarning)
        probabilities = mixture.probabilities(scores)
        levelled = aligned - baseline.astype(aligned.dtype)
        state = {
            "labels_": probabilities.argmax(axis=1),
            "isolation_": _isolation_table(levelled, scores, probabilities),
            "templates_": templates[order].reshape(-1, *recording.shape).astype(aligned.dtype),
            "shifts_": shifts.astype(aligned.dtype),
            "outliers_": ~is_typical,
            "bic_": clustering.bic,
            "pca_": pca,
            "n_components_": pca.n_components_,
            "n_units_": len(units),
            "_shape": recording.shape,
            "_baseline": baseline,
            "_guides": guides,
            "_mixture": mixture,
        }
        self._adopt(recording.table, state)
        return self

    def fit_predict(self, X: Any, y: Any = None) -> Array:
        """Learn the units and return each spike's."""
        return self.fit(X).labels_

    def transform(self, X: Any) -> Any:
        """Return the scores of the aligned waveforms."""
        return self._scores(self._aligned(X)[0])

    def predict_proba(self, X: Any) -> Array:
        """Return each spike's probability of belonging to each unit."""
        aligned = self._aligned(X)[0]
        return self._probabilities(self._scores(aligned)).astype(aligned.dtype)

    def predict(self, X: Any) -> Array:
        """Return each spike's likeliest unit."""
        return np.asarray(self._probabilities(self._scores(self._aligned(X)[0])).argmax(axis=1))

    def _aligned(self, X: Any) -> tuple[Array, Array]:
        self._check_fitted()
        recording = recording_of(X, self._schema.columns)
        check_same_shape(recording, self._shape)
        waveforms = recording.values.reshape(-1, self._shape[0], len(self._baseline))
        return _align(self._guides, waveforms, self._baseline)

    def _scores(self, aligned: Array) -> Array:
        rows = aligned.reshape(len(aligned), self.n_features_in_)
        return np.asarray(Held(self.pca_).scores(rows))

    def _probabilities(self, scores: Array) -> Array:
        return self._mixture.probabilities(scores.astype(float) / _score_unit(self.pca_))

    def _apply(self, X: Any) -> pd.DataFrame:
        recording = recording_of(X, self._schema.columns)
        aligned, shifts = self._aligned(recording)
        scores = by_component(self._scores(aligned), recording.table.row_labels(len(aligned)))
        chances = self._probabilities(scores.to_numpy())
        units, best = chances.argmax(axis=1), chances.max(axis=1)
        columns = {"unit": units, "probability": best, "shift": shifts}
        return scores.assign(**columns)[[*columns, *scores]]

    def _study(self, data: Any, roles: Roles) -> Study:
        if roles.y is not None:
            raise ParameterError(
                "SpikeSorter takes no y. Compare its labels_ with yours afterwards."
            )
        return study_of(data, roles)

    def _describe(self, study: Study) -> Description:
        pca, labels, units = self.pca_, self.labels_, self.isolation_
        aligned = self._aligned(study.data)[0]
        scores = self.transform(study.data)
        spikes = self._apply(study.data)[["unit", "probability", "shift"]].set_axis(study.index)
        spikes["stray"] = self.outliers_
        variances = variance_table(pca.explained_variance_, pca.explained_variance_ratio_)
        names = pd.Categorical.from_codes(labels, [f"unit {unit}" for unit in units.index])
        tables = {
            "eigenvalues": variances,
            "components": variances,
            "units": units,
            "unit_waveforms": _waveform_table(aligned, np.where(self.outliers_, -1, labels)),
            "spikes": spikes,
            "row_coordinates": by_component(scores, study.index),
            "groups": pd.DataFrame({"unit": names}, study.index),
        }
        if self.n_units is None:
            counts = pd.RangeIndex(1, len(self.bic_) + 1, name="gaussians")
            tables["mixture_choice"] = pd.DataFrame({"BIC": self.bic_}, counts)
        return Description(
            title="Spike sorting",
            methods=_methods(self),
            tables=tables,
            cells=Cells(table_of(aligned.reshape(len(aligned), -1), study.table.column_labels)),
            statistics={"units": self.n_units_},
            notes=_notes(self),
            findings=_findings(units, int(spikes["stray"].sum())),
        )


def _checked_waveforms(recording: Recording, n_units: int) -> Array:
    n, shape = len(recording.values), recording.shape
    if not 1 <= len(shape) <= 2 or shape[0] < _FEWEST_SAMPLES:
        raise DataError(
            f"The waveforms have shape {(n, *shape)}. Give spikes x samples, or spikes x samples x "
            f"channels, with {_FEWEST_SAMPLES} samples or more; swapaxes(1, 2) puts channels last."
        )
    if n < (needed := max(_FEWEST_SPIKES, 2 * n_units)):
        raise DataError(f"Sorting needs {needed:,} spikes or more, and there are {n:,}.")
    return recording.values.reshape(n, shape[0], -1)


def _distances(scores: Array, is_member: Array) -> Array | None:
    """Return each spike's squared distance from a unit; None if that does not span the space."""
    members = scores[is_member]
    if len(members) <= scores.shape[1]:
        return None
    try:
        return squared_distances(scores, members.mean(axis=0), np.atleast_2d(np.cov(members.T)))
    except np.linalg.LinAlgError:
        return None


def _isolation_table(waveforms: Array, scores: Array, probabilities: Array) -> pd.DataFrame:
    """Measure how well each unit stands apart. `waveforms` are aligned, less their baseline."""
    labels, rows = probabilities.argmax(axis=1), []
    for unit in range(probabilities.shape[1]):
        is_member = labels == unit
        n, members = int(is_member.sum()), waveforms[is_member]
        amplitude = float(np.abs(members.mean(axis=0, dtype=float)).max())
        noise = float(np.sqrt(members.var(axis=0, dtype=float).mean()))
        row = {"spikes": n, "amplitude": amplitude, "snr": amplitude / noise if noise else np.inf}
        row |= {"isolation_distance": np.nan, "l_ratio": np.nan}
        if (distances := _distances(scores, is_member)) is not None and not is_member.all():
            others = np.sort(distances[~is_member])
            # Harris and others (2001), and Schmitzer-Torbert and others (2005).
            row["isolation_distance"] = others[n - 1] if n <= len(others) else np.nan
            row["l_ratio"] = special.chdtrc(scores.shape[1], others).sum() / n
        row["false_positives"] = np.mean(1 - probabilities[is_member, unit])
        row["false_negatives"] = (
            probabilities[~is_member, unit].sum() / probabilities[:, unit].sum()
        )
        rows.append(row)
    return pd.DataFrame(rows).rename_axis("unit")


def _waveform_table(aligned: Array, labels: Array) -> pd.DataFrame:
    parts = []
    samples, channels = np.indices(aligned.shape[1:]).reshape(2, -1)
    for unit in range(labels.max() + 1):
        members = aligned[labels == unit].reshape(-1, len(samples))
        lower, upper = np.quantile(members, _BAND, axis=0)
        places = {"unit": unit, "channel": channels, "sample": samples}
        values = {"mean": members.mean(axis=0, dtype=float), "lower": lower, "upper": upper}
        parts.append(pd.DataFrame(places | values).sort_values(["channel", "sample"]))
    return pd.concat(parts).set_index("unit")


def _findings(units: pd.DataFrame, strays: int) -> list[str]:
    if len(units) == 1:
        snr = units["snr"][0]
        sentences = [f"The spikes form one unit, with a signal-to-noise ratio of {snr:.1f}."]
    else:
        worst = units[["false_positives", "false_negatives"]].max(axis=1)
        limit = f"{_DOUBTFUL:.0%} of their spikes"
        verdict = f"the units to gain or lose under {limit} in error"
        if len(doubtful := units.index[worst > _DOUBTFUL]):
            verdict = f"these units to gain or lose over {limit} in error: {listing(doubtful)}"
        sizes = listing(units["spikes"].tolist(), 12)
        sentences = [f"The spikes form {len(units)} units, of {sizes} spikes."]
        sentences.append(f"The mixture expects {verdict}.")
    if strays:
        sentences.append(
            f"{plural(strays, 'spike lies', 'spikes lie')} far from all others, as overlapping "
            "spikes and artefacts do. Each has its likeliest unit, and is marked as a stray."
        )
    return sentences


def _notes(model: SpikeSorter) -> list[str]:
    samples, channels = model.templates_.shape[1], len(model._baseline)
    notes = [f"Each row was taken as {samples:,} samples on {plural(channels, 'channel')}."]
    if model.align:
        shift = f"{float(np.median(np.abs(model.shifts_))):.2f} samples"
        notes.append(f"Waveforms were aligned on templates; the median shift was {shift}.")
    if model.n_units is None:
        notes.append(
            "The number of units comes from the waveforms alone. Check each unit's refractory "
            "period before calling it one neuron."
        )
    return notes


def _methods(model: SpikeSorter) -> str:
    aligned = "aligned by cross-correlation with the templates of a first sorting, " * model.align
    text = (
        f"Waveforms were {aligned}reduced to {plural(model.n_components_, 'principal component')} "
        "and clustered by a Gaussian mixture."
    )
    if strays := int(model.outliers_.sum()):
        text += f" Spikes without near neighbours ({strays:,}) were labelled only afterwards."
    if model.n_units is None:
        text += (
            " The number of Gaussians was chosen by BIC; small or diffuse ones were dropped, and "
            "those without a valley of density between them were joined."
        )
    return (
        f"{text} Isolation distance follows Harris and others (2001), and L-ratio "
        "Schmitzer-Torbert and others (2005)."
    )


# From raw waveforms to the scores that are clustered. Arrays are spikes x samples x channels.


def _align(guides: Array | None, waveforms: Array, baseline: Array) -> tuple[Array, Array]:
    """Return the waveforms shifted onto the templates, if there are any, and their shifts."""
    dtype = result_type(waveforms.dtype)
    reserve(4 * waveforms.size * dtype.itemsize, "Aligning the waveforms", "Pass fewer at a time.")
    if guides is None:
        return waveforms.astype(dtype, copy=False), np.zeros(len(waveforms))
    shifts = _best_matches(waveforms, baseline, guides)[0]
    return _shift(waveforms, shifts, baseline), shifts


@dataclass(frozen=True)
class _Features:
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
        unit = _score_unit(self.pca)
        waveform = self.pca.inverse_transform(scores[None] * unit).reshape(1, *self.shape)
        level, half = _baseline_of(waveform), np.array([0.5])
        error = _shift(_shift(waveform, half, level), -half, level) - waveform
        errors = np.concatenate([np.roll(error, step, axis=1) for step in (-1, 0, 1)])
        along = errors.reshape(3, -1) @ Held(self.pca).axes.T / unit
        return np.asarray(along.T @ along)


def _extract_features(aligned: Array, pca: PCA) -> _Features:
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
    scores = Held(pca).scores(rows).astype(float) / _score_unit(pca)
    return _Features(pca, scores, is_typical, aligned.shape[1:])


def _score_unit(pca: PCA) -> Any:
    """Return the standard deviation of PC1, in which scores are clustered."""
    return Held(pca).decomposition.deviations[0]


def _first_templates(waveforms: Array, baseline: Array, pca: PCA, most: int) -> Array:
    """Sort some spikes roughly, aligned on their peaks, for templates to align them all on."""
    waveforms = sample_of(waveforms, pca.random_state)
    peaks = _peak_times(waveforms, baseline)
    rough = _shift(waveforms, peaks - np.median(peaks), baseline)
    features = _extract_features(rough, pca)
    rough, scores = rough[features.is_typical] - baseline, features.scores[features.is_typical]
    mixture = find_units(scores, None, most, pca.random_state, features.blur).mixture
    labels = mixture.probabilities(scores).argmax(axis=1)
    units, counts = np.unique(labels, return_counts=True)
    by_size = units[np.argsort(-counts, kind="stable")]
    return _line_up(np.stack([rough[labels == unit].mean(axis=0) for unit in by_size]))


def _baseline_of(waveforms: Array) -> Array:
    """Return each channel's resting level, from the two ends of the windows."""
    return np.asarray(np.median(waveforms[:, [0, 1, -2, -1]].astype(float), axis=(0, 1)))


def _peak_times(waveforms: Array, baseline: Array) -> Array:
    """Return the centre of mass of each waveform's peak, of either sign and on any channel.

    The highest sample would jump between a peak and a trough of like size, and split one unit.
    """
    n, length, channels = waveforms.shape
    times = np.empty(n)
    for rows in runs(n, max(_TILE_CELLS // (length * channels), 1)):
        part = waveforms[rows] - baseline
        smooth = ndimage.gaussian_filter1d(part, _SMOOTHING, 1, mode="constant")
        smooth /= np.abs(smooth).max(axis=(1, 2), keepdims=True) + np.finfo(float).tiny
        mass = np.sum(smooth**2, axis=2) ** _SHARPNESS + np.finfo(float).tiny
        times[rows] = mass @ np.arange(length) / mass.sum(axis=1)
    return times


def _shift(waveforms: Array, shifts: Array, baseline: Array | float = 0.0) -> Array:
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


def _best_matches(waveforms: Array, baseline: Array, templates: Array) -> tuple[Array, Array]:
    """Return the shift at which each waveform best matches any template, and that correlation.

    A whole template averages over much more noise than a peak does. Templates have no baseline.
    """
    n, length, channels = waveforms.shape
    reach = length // 3
    lags = np.arange(-reach * _STEPS, reach * _STEPS + 1) / _STEPS
    moved = _shift(np.repeat(templates, len(lags), axis=0), -np.tile(lags, len(templates)))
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


def _line_up(templates: Array) -> Array:
    """Shift each template onto an earlier one of like shape.

    A unit that was split by the errors of a first alignment then comes together again.
    """
    result, nothing = templates.copy(), np.zeros(templates.shape[2])
    for j in range(1, len(result)):
        shift, correlation = _best_matches(result[j : j + 1], nothing, result[:j])
        if correlation[0] >= _ALIKE:
            result[j] = _shift(result[j : j + 1], shift)[0]
    return result
