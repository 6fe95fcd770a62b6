"""Findings are true of the numbers beside them, and hide nothing."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_swiss_roll
from sklearn.metrics import adjusted_rand_score

import karhunen as kh


def batches(seed):
    rng, batch = np.random.default_rng(seed), np.arange(90) % 3
    values = rng.normal(size=(90, 8)) + 2 * rng.normal(size=(3, 8))[batch]
    others = {f"other{j}": rng.choice([f"a{j}", f"b{j}"], 90) for j in range(8)}
    return pd.DataFrame(values).add_prefix("x").assign(**others, batch=np.array(list("pqr"))[batch])


@pytest.mark.parametrize("count", [2, 8])
def test_the_strongest_group_is_told_wherever_it_stands(count):
    findings = kh.analyze(batches(0), kh.PCA(count, scale=True)).findings
    assert next(x for x in findings if x.startswith("The groups")).startswith(
        'The groups of "batch"'
    )


def test_confounded_groups_are_named():
    table = batches(1)
    table["treatment"] = np.where(table["batch"] == "p", "drug", "placebo")
    assert any("confounded" in x and '"treatment"' in x for x in kh.analyze(table).findings)


def test_the_bound_on_the_information_lost():
    """A Gaussian signal of three components in noise of variance one attains it."""
    deviations = np.sqrt(1 + np.array([30, 8, 3, 0, 0]))
    X = np.linalg.qr(np.c_[np.ones(200), np.random.default_rng(0).normal(size=(200, 5))])[0][:, 1:]
    bounds = [kh.ProbabilisticPCA(k).fit(X * deviations).information_loss_bound_ for k in (1, 2, 3)]
    np.testing.assert_allclose(bounds, np.log([9 * 4, 4, 1]) / 2, atol=1e-9)


def test_a_curve_follows_two_waves_by_default():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4 * np.pi, 600)
    rows = np.c_[x, np.sin(x)] + rng.normal(0, 0.1, (600, 2))
    assert kh.PrincipalCurve().fit(rows).mean_squared_distance_ < 2 * 0.1**2


def test_a_map_of_noise_claims_nothing():
    result = kh.analyze(np.random.default_rng(0).normal(size=(100, 6)), kh.ElasticMap())
    assert result.statistics["held_out_explained_variance_ratio"] < 0.45


def test_a_map_says_that_it_cannot_unroll():
    result = kh.analyze(make_swiss_roll(1000, noise=0.1, random_state=0)[0], kh.ElasticMap())
    assert "unroll" in " ".join(result.findings)


@pytest.mark.parametrize("n_units", [1, 4])
def test_units_on_a_tetrode_with_jitter(n_units):
    rng, units = np.random.default_rng(n_units), np.arange(600) % n_units
    time = np.arange(32) - rng.uniform(10.5, 13.5, (600, 1))
    shape = 0.35 * np.exp(-((time - 6) ** 2) / 20) - np.exp(-(time**2) / 4)
    heights = np.array([[100, 60, 30, 20], [90, 30, 60, 20], [40, 40, 40, 90], [75, 75, 30, 25]])
    spikes = shape[..., None] * heights[units, None] + rng.normal(0, 5, (600, 32, 4))
    assert adjusted_rand_score(units, kh.SpikeSorter().fit(spikes).labels_) >= 0.9


def test_many_groups_are_tested_as_a_few_are():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    sites = pd.Series(rng.integers(20, size=300)).map("site {}".format)
    found = kh.analyze(table.assign(site=sites), kh.PCA(2)).tables["group_tests"].loc["site"]
    within = float(((table - table.groupby(sites).transform("mean")) ** 2).to_numpy().sum())
    assert found["r2"] == pytest.approx(1 - within / (299 * table.var().sum()))
