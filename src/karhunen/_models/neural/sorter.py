"""Sorting spikes into units by their waveforms."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.neighbors import NearestNeighbors

from karhunen._messages import listing, parameter, plural, warn
from karhunen._models.base import parameters as check
from karhunen._models.base.estimator import Transformer
from karhunen._models.base.method import GENERAL, Command, Figure, Method
from karhunen._models.base.protocol import clone
from karhunen._models.neural import alignment
from karhunen._models.neural.recording import Recording, check_same_shape, recording_of, study_of
from karhunen._models.neural.units import UnitMixture, find_units, sample_of, squared_distances
from karhunen._models.pca.pca import PCA, Held
from karhunen._results.captions import Caption
from karhunen._results.description import Cells, Description, table_of, variance_table
from karhunen._roles.study import Roles, Study
from karhunen._sources.arrays import Array, result_type
from karhunen._sources.memory import reserve
from karhunen._stored import stored
from karhunen._tables.names import by_component
from karhunen.errors import DataError, KarhunenWarning, ParameterError

_FEWEST_SAMPLES, _FEWEST_SPIKES = 8, 10
_PER_CHANNEL, _MOST_COMPONENTS = 3, 10
_NEIGHBOURS = 5
_LONELY = 2
"""A spike so many times further from its neighbours than usual is a stray."""
_MOST_STRAYS = 0.1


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
        figures=(Figure("waveforms", "Waveforms by unit", ["unit_waveforms"]), *GENERAL),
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
        most, seed = check.whole("max_units", self.max_units), check.seed(self.random_state)
        recording = recording_of(X)
        waveforms = _checked(recording, n_units or 1)
        usual = min(_PER_CHANNEL * waveforms.shape[2], _MOST_COMPONENTS, len(waveforms) // 3)
        pca = PCA(usual if self.n_components is None else self.n_components, random_state=seed)
        baseline, guides = alignment.baseline_of(waveforms), None
        if check.flag("align", self.align):
            guides = first_templates(waveforms, baseline, pca, max(most, n_units or 1))
        aligned, shifts = aligned_on(guides, waveforms, baseline)
        features = features_of(aligned, pca)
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
        mixture = mixture.only(np.isin(mixture.owners, found := np.unique(labels[is_typical])))
        templates = np.stack([aligned[labels == unit].mean(axis=0, dtype=float) for unit in found])
        order = np.argsort(-np.abs(templates - baseline).max(axis=(1, 2)), kind="stable")
        mixture = replace(mixture, owners=np.argsort(order)[mixture.owners])
        if len(found) < (n_units or 0):
            warn(f"Only {len(found)} of the {n_units} units won any spike.", KarhunenWarning)
        elif n_units is None and 1 < most == len(found):
            warn(
                f"As many units were found as {parameter('max_units', most)} allows. Raise it.",
                KarhunenWarning,
            )
        probabilities = mixture.probabilities(scores)
        learnt = {
            "labels_": probabilities.argmax(axis=1),
            "isolation_": isolation_table(
                aligned - baseline.astype(aligned.dtype), scores, probabilities
            ),
            "templates_": templates[order].reshape(-1, *recording.shape).astype(aligned.dtype),
            "shifts_": shifts.astype(aligned.dtype),
            "outliers_": ~is_typical,
            "bic_": clustering.bic,
            "pca_": pca,
            "n_components_": pca.n_components_,
            "n_units_": len(found),
            "_shape": recording.shape,
            "_baseline": baseline,
            "_guides": guides,
            "_mixture": mixture,
        }
        self._adopt(recording.table, learnt)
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
        return aligned_on(self._guides, waveforms, self._baseline)

    def _scores(self, aligned: Array) -> Array:
        return np.asarray(
            Held(self.pca_).scores(aligned.reshape(len(aligned), self.n_features_in_))
        )

    def _probabilities(self, scores: Array) -> Array:
        return self._mixture.probabilities(
            scores.astype(float) / Held(self.pca_).decomposition.deviations[0]
        )

    def _apply(self, X: Any) -> pd.DataFrame:
        recording = recording_of(X, self._schema.columns)
        aligned, shifts = self._aligned(recording)
        scores = by_component(self._scores(aligned), recording.table.row_labels(len(aligned)))
        chances = self._probabilities(scores.to_numpy())
        own = {"unit": chances.argmax(axis=1), "probability": chances.max(axis=1), "shift": shifts}
        return scores.assign(**own)[[*own, *scores]]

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


def _checked(recording: Recording, n_units: int) -> Array:
    n, shape = len(recording.values), recording.shape
    if not 1 <= len(shape) <= 2 or shape[0] < _FEWEST_SAMPLES:
        raise DataError(
            f"The waveforms have shape {(n, *shape)}. Give spikes x samples, or spikes x samples x "
            f"channels, with {_FEWEST_SAMPLES} samples or more; swapaxes(1, 2) puts channels last."
        )
    if n < (needed := max(_FEWEST_SPIKES, 2 * n_units)):
        raise DataError(f"Sorting needs {needed:,} spikes or more, and there are {n:,}.")
    return recording.values.reshape(n, shape[0], -1)


_DOUBTFUL = 0.05
_BAND = (0.1, 0.9)


def _distances(scores: Array, is_own: Array) -> Array | None:
    """Return every spike's from a unit; None if the unit's spikes do not span the space."""
    own = scores[is_own]
    if len(own) <= scores.shape[1]:
        return None
    try:
        return squared_distances(scores, own.mean(axis=0), np.atleast_2d(np.cov(own.T)))
    except np.linalg.LinAlgError:
        return None


def isolation_table(waveforms: Array, scores: Array, probabilities: Array) -> pd.DataFrame:
    """`waveforms` are aligned, and less their baseline."""
    labels, rows = probabilities.argmax(axis=1), []
    for unit in range(probabilities.shape[1]):
        is_own = labels == unit
        n, own = int(is_own.sum()), waveforms[is_own]
        amplitude = float(np.abs(own.mean(axis=0, dtype=float)).max())
        noise = float(np.sqrt(own.var(axis=0, dtype=float).mean()))
        row = {"spikes": n, "amplitude": amplitude, "snr": amplitude / noise if noise else np.inf}
        row |= {"isolation_distance": np.nan, "l_ratio": np.nan}
        if (distances := _distances(scores, is_own)) is not None and not is_own.all():
            others = np.sort(distances[~is_own])
            # Harris and others (2001), and Schmitzer-Torbert and others (2005).
            row["isolation_distance"] = others[n - 1] if n <= len(others) else np.nan
            row["l_ratio"] = special.chdtrc(scores.shape[1], others).sum() / n
        row["false_positives"] = np.mean(1 - probabilities[is_own, unit])
        row["false_negatives"] = probabilities[~is_own, unit].sum() / probabilities[:, unit].sum()
        rows.append(row)
    return pd.DataFrame(rows).rename_axis("unit")


def _waveform_table(aligned: Array, labels: Array) -> pd.DataFrame:
    parts = []
    samples, channels = np.indices(aligned.shape[1:]).reshape(2, -1)
    for unit in range(labels.max() + 1):
        own = aligned[labels == unit].reshape(-1, len(samples))
        lower, upper = np.quantile(own, _BAND, axis=0)
        places = {"unit": unit, "channel": channels, "sample": samples}
        values = {"mean": own.mean(axis=0, dtype=float), "lower": lower, "upper": upper}
        parts.append(pd.DataFrame(places | values).sort_values(["channel", "sample"]))
    return pd.concat(parts).set_index("unit")


def _findings(units: pd.DataFrame, strays: int) -> list[str]:
    sentences = [
        f"The spikes form one unit, with a signal-to-noise ratio of {units['snr'][0]:.1f}."
    ]
    if len(units) > 1:
        sizes = listing(units["spikes"].tolist(), 12)
        worst = units[["false_positives", "false_negatives"]].max(axis=1)
        limit = f"{_DOUBTFUL:.0%} of their spikes"
        sentences = [
            f"The spikes form {len(units)} units, of {sizes} spikes.",
            f"The mixture expects these units to gain or lose over {limit} in error: "
            f"{listing(units.index[worst > _DOUBTFUL])}."
            if (worst > _DOUBTFUL).any()
            else f"The mixture expects the units to gain or lose under {limit} in error.",
        ]
    if strays:
        sentences.append(
            f"{plural(strays, 'spike lies', 'spikes lie')} far from all others, as overlapping "
            "spikes and artefacts do. Each has its likeliest unit, and is marked as a stray."
        )
    return sentences


def _notes(model: "SpikeSorter") -> list[str]:
    samples, channels = model.templates_.shape[1], len(model._baseline)
    notes = [f"Each row was taken as {samples:,} samples on {plural(channels, 'channel')}."]
    if model.align:
        moved = float(np.median(np.abs(model.shifts_)))
        notes.append(
            f"Waveforms were aligned on templates; the median shift was {moved:.2f} samples."
        )
    if model.n_units is None:
        notes.append(
            "The number of units comes from the waveforms alone. Check each unit's refractory "
            "period before calling it one neuron."
        )
    return notes


def _methods(model: "SpikeSorter") -> str:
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


def aligned_on(guides: Array | None, waveforms: Array, baseline: Array) -> tuple[Array, Array]:
    """Return the waveforms shifted onto the templates, if there are any, and their shifts."""
    dtype = result_type(waveforms.dtype)
    reserve(4 * waveforms.size * dtype.itemsize, "Aligning the waveforms", "Pass fewer at a time.")
    if guides is None:
        return waveforms.astype(dtype, copy=False), np.zeros(len(waveforms))
    shifts = alignment.best_matches(waveforms, baseline, guides)[0]
    return alignment.shifted(waveforms, shifts, baseline), shifts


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
        level, half = alignment.baseline_of(waveform), np.array([0.5])
        error = alignment.shifted(alignment.shifted(waveform, half, level), -half, level) - waveform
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
    peaks = alignment.peak_times(waveforms, baseline)
    rough = alignment.shifted(waveforms, peaks - np.median(peaks), baseline)
    found = features_of(rough, pca)
    rough, scores = rough[found.is_typical] - baseline, found.scores[found.is_typical]
    mixture = find_units(scores, None, most, pca.random_state, found.blur).mixture
    labels = mixture.probabilities(scores).argmax(axis=1)
    units, counts = np.unique(labels, return_counts=True)
    by_size = units[np.argsort(-counts, kind="stable")]
    return alignment.lined_up(np.stack([rough[labels == unit].mean(axis=0) for unit in by_size]))
