"""Stated rates hold on tables whose truth is known. Each band is about three standard errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal
from truth import dataset

import karhunen as kh
from karhunen._analysis.application import apply_model

pytestmark = pytest.mark.long

pytestmark = pytest.mark.filterwarnings("ignore::karhunen.errors.KarhunenWarning")


def mean_of(trial, count):
    return np.mean([trial(np.random.default_rng([7, seed])) for seed in range(count)], axis=0)


def process(rng, n, memory=0.0):
    z = signal.lfilter([1], [1, -memory], rng.normal(size=(n + 100, 14)), axis=0)[100:]
    return z[:, :2].repeat(6, axis=1) + 0.7 * z[:, 2:]


def test_intervals_cover_on_skewed_data():
    deviations = np.array([4, 2, 1, 0.5])

    def trial(rng):
        ends = kh.bootstrap(rng.gamma(2, 0.5**0.5, (50, 4)) * deviations, kh.PCA(2), n_resamples=39)
        return np.mean(
            (ends.eigenvalues["lower"] <= [16, 4]) & (ends.eigenvalues["upper"] >= [16, 4])
        )

    assert 0.9 <= mean_of(trial, 80) <= 0.995


@pytest.mark.parametrize(("memory", "lags"), [(0, 0), (0.9, 0), (0.9, 1)])
def test_false_alarms(memory, lags):
    def trial(rng):
        rows = process(rng, 1500, memory)
        checked = kh.PCAMonitor(2, lags=lags).fit(rows[:300]).check(rows[300:])
        return checked[["t2_alarm", "spe_alarm"]].mean()

    np.testing.assert_allclose(mean_of(trial, 40), 0.05, atol=0.025)


def test_normal_tables_seldom_have_outliers():
    assert mean_of(lambda rng: len(kh.analyze(process(rng, 60)).tables["outliers"]) > 0, 40) <= 0.15


def test_outliers_that_mask_each_other():
    result = kh.analyze(dataset("octane").drop(columns="octane"))
    assert result.model.n_components_ <= 6
    assert set(result.tables["outliers"].index) == {"25", "26", "36", "37", "38", "39"}


def test_one_far_cell_in_a_wide_table():
    def trial(rng):
        table = rng.normal(size=(30, 60))
        table[11, 5] = 12
        return kh.analyze(table).tables["outliers"].index.tolist() == [11]

    assert mean_of(trial, 10) >= 0.8


def test_a_skewed_table_gets_advice():
    result = kh.analyze(np.exp(process(np.random.default_rng(0), 200)))
    assert "skew" in " ".join(result.findings)


def test_counts_in_noise_and_behind_a_dominant_component():
    def trial(rng):
        axes = np.linalg.qr(np.c_[np.ones(15), rng.normal(size=(15, 2))])[0]
        noise = rng.normal(size=(200, 15))
        tables = noise, noise + rng.normal(0, [14, 4, 3.5], (200, 3)) @ axes.T
        return np.equal([kh.choose_components(x, scale=True).recommended for x in tables], [0, 3])

    assert np.all(mean_of(trial, 20) >= 0.9)


@pytest.mark.parametrize("method", [kh.PCR, kh.PLS])
def test_regressions_keep_little_noise(method):
    def trial(rng):
        amounts = rng.normal(size=(40, 3))
        X = amounts @ rng.normal(size=(3, 80)) + rng.normal(0, 0.02, (40, 80))
        return method().fit(X, rng.normal(amounts.sum(axis=1), 0.2)).n_components_ > 4

    assert mean_of(trial, 25) <= 0.2


def test_blanks_are_estimated_with_more_components_than_are_shown():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 0.6 ** np.arange(5), (150, 5)) @ rng.normal(size=(5, 16))
    table = np.where(blank := rng.random(truth.shape) < 0.1, np.nan, rng.normal(truth, 0.05))
    ours = kh.analyze(table).tables["estimated_cells"]["estimate"]
    best = kh.PCA(5, scale=True, missing="impute").fit(table).impute(table)[blank]
    assert np.linalg.norm(ours - truth[blank]) < 1.15 * np.linalg.norm(best - truth[blank])


def survey(rng, shift=0.0, spread=1.0, slope=0.0):
    groups, depth = np.arange(30) % 3, rng.normal(size=30)
    logs = rng.normal(0, 0.3, (30, 8)) * np.where(groups == 0, spread, 1)[:, None]
    logs += np.outer(shift * (groups == 0) + slope * depth, np.resize([1, -1], 8))
    sites = pd.DataFrame({"group": np.array(list("abc"))[groups], "depth": depth})
    return pd.DataFrame(np.exp(logs)).add_prefix("s"), sites


def rejections(model, count, **effects):
    def trial(rng):
        tables = kh.analyze(
            pd.concat(survey(rng, **effects), axis=1), model, supplementary=["depth"]
        ).tables
        tests = tables["group_tests"].loc["group", ["p_value", "dispersion_p_value"]]
        return np.r_[tests, tables["arrow_tests"]["p_value"]] <= 0.05

    return mean_of(trial, count)


def test_size_and_power_of_the_tests_of_supplementary_columns():
    sizes = rejections(kh.PCoA(2), 120)
    assert sizes.max() <= 0.11
    assert sizes.mean() >= 0.015
    assert rejections(kh.PCoA(2), 12, shift=0.35)[0] >= 0.75
    assert rejections(kh.PCoA(2), 12, spread=2.2)[1] >= 0.75
    assert rejections(kh.PCA(2), 12, slope=0.2)[2] >= 0.75


@pytest.mark.parametrize("method", [kh.RDA, kh.CanonicalCA])
def test_size_and_power_with_conditions_and_strata(method):
    def trial(rng, effect):
        """The dose follows both the depth and the group, which matter."""
        species, sites = survey(rng, shift=0.5, slope=0.3)
        own = rng.normal(size=30)
        sites["dose"] = sites["depth"] + 2 * (sites["group"] == "a") + own
        species *= np.exp(np.outer(effect * own, np.repeat([1, -1], 4)))
        sites["block"] = sites["group"]
        model = method(1, conditions=["depth", "group"], strata="block", n_permutations=99)
        return kh.analyze(species, model, y=sites).statistics["p_value"] <= 0.05

    assert mean_of(lambda rng: trial(rng, 0), 60) <= 0.13
    assert mean_of(lambda rng: trial(rng, 0.2), 10) >= 0.8


@pytest.mark.parametrize("method", [kh.RDA, kh.CanonicalCA])
def test_marginal_tests_when_two_factors_share_a_level(method):
    def trial(rng):
        species, sites = survey(rng, shift=0.6)
        sites["manure"] = np.where(sites["group"] == "a", "never", rng.choice(["low", "high"], 30))
        tests = kh.analyze(species, method(1, n_permutations=99), y=sites).tables[
            "constraint_tests"
        ]
        return tests["p_value"]["group"] <= 0.05

    assert mean_of(trial, 40) <= 0.15


@pytest.mark.parametrize(("n", "alpha"), [(150, 0.05), (150, 0.2)])
def test_simca_rejects_its_share_of_a_class(n, alpha):
    def trial(rng):
        rows = process(rng, n + 500)
        return 1 - kh.SIMCA(2, alpha=alpha).fit(rows[:n], ["a"] * n).check(rows[n:])["a"].mean()

    assert mean_of(trial, 25) == pytest.approx(alpha, rel=0.3)


def test_simca_rejects_its_share_of_new_samples_after_a_fit_on_replicates():
    def trial(rng):
        samples = rng.normal(size=(330, 2)) @ rng.normal(size=(2, 60)) + rng.normal(size=(330, 60))
        groups = rng.permutation(np.arange(30).repeat(3))
        rows = samples[np.r_[groups, 30:330]] + 0.1 * rng.normal(size=(390, 60))
        return 1 - kh.SIMCA(2).fit(rows[:90], ["a"] * 90, groups).check(rows[90:])["a"].mean()

    assert mean_of(trial, 15) < 0.1


@pytest.mark.parametrize(("model", "n"), [(kh.PLS(), 40), (kh.PLS(4), 40), (kh.PCR(3), 25)])
def test_prediction_intervals_cover(model, n):
    def trial(rng):
        amounts = rng.normal(size=(n + 300, 3))
        spectra = amounts @ rng.normal(size=(3, 60)) + rng.normal(size=(n + 300, 60))
        y = amounts[:, 0] + 0.2 * rng.normal(size=n + 300)
        table = apply_model(kh.analyze(spectra[:n], model, y=y[:n]).model, spectra[n:])[0]
        return np.mean((table["y_lower"] <= y[n:]) & (y[n:] <= table["y_upper"]))

    assert 0.925 <= mean_of(trial, 25) <= 0.975
