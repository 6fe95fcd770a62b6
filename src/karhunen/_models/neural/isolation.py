"""How well each unit stands apart from the other spikes, and the sorter's tables and words."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from karhunen._models.neural.units import squared_distances
from karhunen._results.clouds import by_component, variance_table
from karhunen._results.description import Description
from karhunen._sources.arrays import Array
from karhunen._tables.names import listing, plural
from karhunen._tables.study import Study

if TYPE_CHECKING:
    from karhunen._models.neural.sorter import SpikeSorter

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


def describe(model: "SpikeSorter", study: Study) -> Description:
    pca, labels, units = model.pca_, model.labels_, model.isolation_
    aligned = model._aligned(study.data)[0]
    scores = model.transform(study.data)
    spikes = model._apply(study.data)[["unit", "probability", "shift"]].set_axis(study.index)
    spikes["stray"] = model.outliers_
    variances = variance_table(pca.explained_variance_, pca.explained_variance_ratio_)
    names = pd.Categorical.from_codes(labels, [f"unit {unit}" for unit in units.index])
    tables = {
        "eigenvalues": variances,
        "components": variances,
        "units": units,
        "unit_waveforms": _waveform_table(aligned, np.where(model.outliers_, -1, labels)),
        "spikes": spikes,
        "row_coordinates": by_component(scores, study.index),
        "groups": pd.DataFrame({"unit": names}, study.index),
    }
    if model.n_units is None:
        counts = pd.RangeIndex(1, len(model.bic_) + 1, name="gaussians")
        tables["mixture_choice"] = pd.DataFrame({"BIC": model.bic_}, counts)
    return Description(
        title="Spike sorting",
        methods=_methods(model),
        tables=tables,
        statistics={"units": model.n_units_},
        notes=_notes(model),
        findings=_findings(units, int(spikes["stray"].sum())),
    )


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
