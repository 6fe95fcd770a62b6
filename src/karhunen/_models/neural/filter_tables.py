"""The tables and words of a spike-triggered covariance analysis."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from karhunen._results.clouds import by_component
from karhunen._results.description import Description
from karhunen._sources.arrays import Array
from karhunen._tables.names import component_names, listing, plural
from karhunen._tables.study import Study

if TYPE_CHECKING:
    from karhunen._models.neural.covariance import SpikeTriggeredCovariance

_SPIKES_PER_DIMENSION = 25
_ALIGNED = 0.8


def describe(model: "SpikeTriggeredCovariance", study: Study, counts: Array) -> Description:
    k, (low, high) = model.n_components_, model.null_band_
    filters, spectrum = model.filters_.reshape(k, -1), model.spectrum_.astype(float)
    taps = _taps(model, study)
    tests = pd.DataFrame(
        {
            "eigenvalue": model.eigenvalues_.astype(float),
            "kind": np.where(model.eigenvalues_ > (low + high) / 2, "excitatory", "suppressive"),
            "p_value": model.p_values_,
            "significant": model.significant_,
            "cosine_with_average": np.abs(filters @ model.linear_filter_.ravel()),
        },
        component_names(k),
    )
    averages = {"average": model.average_.ravel(), "linear_filter": model.linear_filter_.ravel()}
    ranks = pd.RangeIndex(1, len(spectrum) + 1, name="rank")
    n_spikes = float(counts[model.window_ - 1 :].sum())
    return Description(
        title="Spike-triggered covariance analysis",
        methods=_methods(model, n_spikes),
        tables={
            "eigenvalues": tests[["eigenvalue"]],
            "filter_tests": tests,
            "filters": by_component(filters.T, taps.index),
            "triggered_average": pd.DataFrame(averages, taps.index),
            "filter_taps": taps,
            "triggered_spectrum": pd.DataFrame(
                {"eigenvalue": spectrum, "null_lower": low, "null_upper": high}, ranks
            ),
        },
        statistics={"spikes": n_spikes, "average_p_value": model.average_p_value_},
        notes=_notes(model, counts),
        findings=_findings(model, tests),
    )


def _taps(model: "SpikeTriggeredCovariance", study: Study) -> pd.DataFrame:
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


def _findings(model: "SpikeTriggeredCovariance", tests: pd.DataFrame) -> list[str]:
    real, level = tests[tests["significant"]], f"at the {100 * model.alpha:g}% level"
    sentences = [] if len(real) else [f"No filter is significant {level}."]
    for kind, verb in (("excitatory", "more"), ("suppressive", "less")):
        if len(names := real.index[real["kind"] == kind]):
            sentences.append(
                f"{plural(len(names), f'{kind} filter is', f'{kind} filters are')} significant "
                f"{level}: the stimulus varies {verb} along {listing(names)} before spikes."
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
            f"{same.index[0]} lies along that average. A threshold on the linear filter narrows "
            "the stimuli in this direction, so it need not be a separate suppressive input."
        )
    return sentences


def _notes(model: "SpikeTriggeredCovariance", counts: Array) -> list[str]:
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
        names = np.array(component_names(model.n_components_))[~model.significant_].tolist()
        notes.append(f"Kept for comparison, though not significant: {listing(names)}.")
    return notes


def _methods(model: "SpikeTriggeredCovariance", n_spikes: float) -> str:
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
