import json

import numpy as np
import pandas as pd
import pytest
from cells import energy_cell, gabors, outputs, overlap, stimulus
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import linalg

import karhunen as kh
from karhunen._cli.main import main
from karhunen.errors import DataError, LimitError, ParameterError

STC = kh.SpikeTriggeredCovariance
QUICK = {"n_shifts": 39, "alpha": 0.05}
X, Y, FILTERS = energy_cell(3000)


def test_an_energy_cell_has_its_two_filters_and_a_suppressive_one():
    values, counts, filters = energy_cell(suppression=2)
    model = STC(window=6).fit(values, counts)
    assert model.significant_.tolist() == [True] * 3
    assert np.sign(model.eigenvalues_).tolist() == [1, 1, -1]
    assert overlap(model.filters_[:2], filters[:2]) > 0.98
    assert overlap(model.filters_[2:], filters[2:]) > 0.98
    assert model.average_p_value_ > 0.01


def test_whitening_corrects_for_a_correlated_stimulus():
    values, counts, filters = energy_cell(correlation=0.9)
    chosen, bare, raw = (
        overlap(STC(2, window=6, **QUICK, **keywords).fit(values, counts).filters_, filters[:2])
        for keywords in ({}, {"regularization": 0}, {"whiten": False})
    )
    assert chosen > 0.9 > bare > raw


@pytest.mark.parametrize("whiten", [False, True])
def test_the_eigenproblem_is_that_of_the_two_covariances(whiten):
    values = stimulus(3000, 5, 0.5) * [1, 10, 100, 1, 1] + 1e4
    windows = np.array([values[t - 2 : t + 1].ravel() for t in range(2, 3000)])
    prior, triggered = np.cov(windows.T), np.cov(windows.T, fweights=Y[2:])
    spectrum, vectors = linalg.eigh(triggered - prior, prior if whiten else None)
    model = STC(15, window=3, whiten=whiten, regularization=0, **QUICK).fit(values, Y)
    assert_allclose(model.spectrum_, spectrum[::-1], 1e-7)
    assert overlap(model.filters_[[model.eigenvalues_.argmax()]], vectors.T[-1:]) > 1 - 1e-10
    average = np.average(windows, 0, Y[2:]) - windows.mean(axis=0)
    assert_allclose(model.average_.ravel(), average, atol=1e-8)
    centred = windows - np.tile(values.mean(axis=0), 3)
    assert_allclose(
        model.transform(values)[2:], centred @ model.filters_.reshape(15, -1).T, atol=1e-8
    )


def test_unrelated_spikes_give_filters_no_oftener_than_alpha():
    assert not STC(window=6).fit(X, np.random.default_rng(0).poisson(0.4, 3000)).significant_.any()
    alarms = 0
    for seed in range(80):  # Bursts, and a slow stimulus: a test of independent spikes would fail.
        bursts = np.repeat(np.random.default_rng(seed).poisson(0.5, 100), 6)
        model = STC(window=2, n_shifts=19, alpha=0.1).fit(stimulus(600, 2, 0.8, seed + 99), bursts)
        alarms += model.significant_.any()
    assert 1 <= alarms <= 15


def test_a_threshold_is_not_reported_as_suppression():
    values = stimulus(6000, 5, 0.5)
    counts = outputs(values, gabors()[:1])[0] > 0.8
    result = kh.analyze(values, STC(window=6, **QUICK), y=counts)
    assert overlap([result.model.linear_filter_], gabors()[:1]) > 0.97
    assert any("Filter 1 lies along that average" in line for line in result.findings)


@pytest.mark.parametrize(
    ("shape", "window", "expected"),
    [((), None, (20,)), ((4,), None, (4,)), ((2, 3), None, (2, 3)), ((2, 3), 2, (2, 2, 3))],
)
def test_filters_have_the_shape_and_precision_of_the_stimulus(shape, window, expected):
    values = np.random.default_rng(0).normal(size=(3000, *shape)).astype("float32")
    result = kh.analyze(values, STC(window=window, **QUICK), y=Y)
    assert result.model.filters_.shape == (2, *expected)
    assert result.model.filters_.dtype == result.model.transform(values).dtype == np.float32
    assert len(kh.plot.filters(result, ax=Figure().add_subplot()).child_axes) == 3


def test_a_table_keeps_its_rows_and_sets_its_clock_aside():
    frame = pd.DataFrame(X).add_prefix("bar").assign(time=np.arange(3000) / 60, off=0.1, n=Y)
    result = kh.analyze(frame, STC(window=6, **QUICK), y="n")
    assert_allclose(result.model.spectrum_, STC(window=6, **QUICK).fit(X, Y).spectrum_, atol=1e-9)
    assert any('only rise: "time"' in note for note in result.notes)
    assert_allclose(result.model.transform(frame.iloc[:, ::-1]), result.model.transform(frame))
    band = kh.plot.null_band(result, ax=Figure().add_subplot())
    assert_allclose(band.lines[0].get_ydata(), result.model.eigenvalues_[:2])


def test_the_command_reads_an_archive_or_two_files(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("cell.npz", stimulus=X, spikes=Y, dt=0.01)
    np.savez("odd.npz", a=X, b=Y)
    np.save("x.npy", X), np.save("y.npy", Y)
    pd.DataFrame({"count": Y}).to_csv("y.csv", index=False)
    command = ["spike-triggered-covariance", "--window", "6", "--alpha", ".05", "--n-shifts", "39"]
    expected = STC(window=6, **QUICK).fit(X, Y).eigenvalues_
    for files in (
        ["cell.npz"],
        ["odd.npz", "--y", "b"],
        ["x.npy", "--y", "y.npy"],
        ["x.npy", "--y", "y.csv"],
    ):
        assert main([*command, *files, "--json", "--save", "model.npz"]) == 0
        assert_allclose(json.loads(capsys.readouterr().out)["eigenvalues"], expected)
    assert main(["apply", "model.npz", "cell.npz"]) == 0
    for file, words in (("odd.npz", 'as "stimulus"'), ("x.npy", "with --y")):
        assert main([*command, file]) == 1
        assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keywords", "values", "counts", "words"),
    [
        ({}, X, None, "spike count of each"),
        ({}, X, np.flatnonzero(Y), "turns spike times"),
        ({}, X, Y - 1, "cannot be negative"),
        ({}, X, 0 * Y, "Spikes fall in 0"),
        ({}, X[:100], Y[:100], "too short"),
        ({}, 0 * X + 0.1, Y, "never changes"),
        ({}, X * 1j, Y, "Complex"),
        ({}, np.where(X[7, 2] == X, np.nan, X), Y, "Row 7, column 2"),
        ({"n_shifts": 50}, X, Y, "199 shifts"),
        ({"n_components": 6}, X, Y, "the 5 directions"),
        ({"window": 0}, X, Y, "window=0"),
    ],
)
def test_a_bad_fit_says_why(keywords, values, counts, words):
    with pytest.raises((DataError, ParameterError), match=words):
        STC(**keywords).fit(values, counts)


def test_bad_roles_and_sizes(monkeypatch):
    with pytest.raises(ParameterError, match="nothing supplementary"):
        kh.analyze(X, STC(), y=Y, supplementary=[0])
    with pytest.raises(ParameterError, match="no column"):
        kh.analyze(X, STC(), y="spikes")
    with pytest.raises(DataError, match="No column is left"):
        kh.analyze(pd.DataFrame({"time": np.arange(3000)}), STC(), y=Y)
    monkeypatch.setenv("KARHUNEN_MEMORY_MB", "10")
    with pytest.raises(LimitError, match="Shorten the window"):
        STC(window=500).fit(X, Y)
