import numpy as np
import pytest
from cells import spikes
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import karhunen as kh
from karhunen._models.neural import clustering
from karhunen.errors import AccuracyWarning, DataError, KarhunenWarning, ParameterError

WAVEFORMS, UNITS, LATE = spikes(noise=9)


@pytest.fixture(scope="module")
def result():
    return kh.analyze(WAVEFORMS, kh.SpikeSorter())


def tetrode():
    clean, truth, _ = spikes(noise=0)
    rng = np.random.default_rng(0)
    values = clean[..., None] * rng.uniform(0.1, 1, (3, 4))[truth, None]
    return (2000 + values + rng.normal(0, 8, values.shape)).astype(np.int16), truth


CASES = {
    "peaks as high as troughs": lambda: spikes(
        shapes=[(-80, 2, 80, 7, 2), (90, 2, -20, 8, 4), (-60, 1.5, 60, 4, 1.5)]
    ),
    "wide jitter": lambda: spikes(jitter=5, seed=1),
    "varying heights": lambda: spikes(spread=0.12),
    "one unit": lambda: spikes((200,), spread=0.15),
    "a tetrode's raw counts": tetrode,
}


@pytest.mark.parametrize("case", CASES)
def test_the_units_are_found(case):
    waveforms, truth = CASES[case]()[:2]
    model = kh.SpikeSorter().fit(waveforms)
    assert model.n_units_ == len(set(truth))
    assert adjusted_rand_score(truth, model.labels_) > 0.97
    assert model.templates_.shape == (model.n_units_, *waveforms.shape[1:])


def test_units_go_by_amplitude_and_shifts_undo_the_jitter(result):
    model = result.model
    assert np.mean(model.labels_ == UNITS) > 0.99
    assert max(np.std((model.shifts_ - LATE)[unit == UNITS]) for unit in range(3)) < 0.3
    new, truth, _ = spikes(noise=9, seed=5)
    assert np.mean(model.predict(new) == truth) > 0.99
    assert (model.predict_proba(WAVEFORMS).argmax(axis=1) == model.labels_).all()
    charts = kh.plot.waveforms(result, ax=Figure().add_subplot()).child_axes
    assert_allclose([chart.lines[0].get_ydata() for chart in charts], model.templates_)


def test_isolation_follows_its_definitions(result):
    scores, labels = result.model.transform(WAVEFORMS), result.model.labels_
    for unit, row in result.tables["units"].iterrows():
        own, others = scores[labels == unit], scores[labels != unit]
        offsets = others - own.mean(axis=0)
        distances = np.sort(np.sum(offsets @ np.linalg.inv(np.cov(own.T)) * offsets, axis=1))
        assert row["isolation_distance"] == pytest.approx(distances[len(own) - 1])
        assert row["l_ratio"] == pytest.approx(stats.chi2.sf(distances, 3).sum() / len(own))
        assert row["snr"] == pytest.approx(row["amplitude"] / 9, rel=0.2)


def test_the_unit_of_measurement_does_not_matter(result):
    model = kh.SpikeSorter().fit((WAVEFORMS * 1e-6).astype("float32"))
    assert (model.labels_ == result.model.labels_).all()
    assert model.templates_.dtype == model.transform(WAVEFORMS.astype("float32")).dtype == "float32"


def test_artefacts_are_marked_and_make_no_unit():
    junk = np.random.default_rng(0).normal(0, 150, (6, 40)).cumsum(axis=1) / 3
    found = kh.analyze(np.r_[WAVEFORMS, junk], kh.SpikeSorter())
    assert found.model.n_units_ == 3
    assert adjusted_rand_score(UNITS, found.model.labels_[:-6]) > 0.9
    assert found.tables["spikes"]["stray"].tolist() == [False] * 370 + [True] * 6


def test_warnings(monkeypatch):
    still = spikes(jitter=0)[0]
    with pytest.warns(KarhunenWarning, match="max_units=2"):
        assert kh.SpikeSorter(max_units=2, align=False).fit(still).n_units_ == 2
    with pytest.warns(KarhunenWarning, match="Only 2 of the 3"):
        kh.SpikeSorter(n_units=3, align=False).fit(np.tile(still[:2], (10, 1)))
    monkeypatch.setattr(clustering, "_MAX_ITERATIONS", 1)
    with pytest.warns(AccuracyWarning, match="last changed by"):
        kh.SpikeSorter(n_units=4, align=False).fit(still)


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda m: m.fit(WAVEFORMS[:, None]), "channels last"),
        (lambda m: m.fit(WAVEFORMS[:5]), "10 spikes or more"),
        (lambda m: m.fit(np.ones((20, 30))), "all the same"),
        (lambda m: m.predict(WAVEFORMS.reshape(-1, 20, 2)), "same layout"),
        (lambda m: kh.analyze(WAVEFORMS, m, y=UNITS), "takes no y"),
    ],
)
def test_a_bad_use_says_why(result, use, words):
    with pytest.raises((DataError, ParameterError), match=words):
        use(result.model)
