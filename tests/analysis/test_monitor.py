import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from truth import RCase, low_rank

import karhunen as kh
from karhunen.errors import ParameterError


def test_classical_limits_match_r():
    r = RCase("monitoring")
    monitor = kh.PCAMonitor(3, limits="classical").fit(r.X[:35])
    r.check(
        training=monitor.check(r.X[:35])[["t2", "spe"]],
        new=monitor.check(r.X[35:])[["t2", "spe"]],
        t2_limit_f_new=monitor.t2_limit_,
        t2_limit_f=monitor.classical_limits_["t2_known_mean"],
        t2_limit_beta=monitor.classical_limits_["t2_training"],
        q_limit_jackson_mudholkar=monitor.spe_limit_,
    )


@pytest.mark.parametrize(("n", "p"), [(30, 10), (30, 50), (100, 50)])
@pytest.mark.long
def test_false_alarms_on_new_rows(n, p):
    rates = []
    for seed in range(40 if n > 30 else 100):
        X = low_rank(seed, n + 500, p, 3, 0.5)[0]
        rates.append(kh.PCAMonitor(3).fit(X[:n]).check(X[n:])["spe_alarm"].mean())
    assert 0.035 <= np.mean(rates) <= 0.07


@pytest.mark.parametrize("limits", ["classical", "cross_validated"])
@pytest.mark.parametrize("others", [20, 100])
def test_the_limit_when_h0_is_negative(limits, others):
    residual = np.r_[1, np.full(others, 2 / others)]
    assert 3 * np.sum(residual**2) ** 2 < 2 * residual.sum() * np.sum(residual**3)
    X = np.random.default_rng(0).standard_normal((40_000, others + 2)) * np.sqrt(
        np.r_[20, residual]
    )
    monitor = kh.PCAMonitor(1, scale=False, limits=limits).fit(X[:20_000])
    rates = monitor.check(X[20_000:])[["t2_alarm", "spe_alarm"]].mean()
    assert_allclose(rates, 0.05, atol=0.012)


def test_contributions_add_up_and_point_to_the_fault():
    X = low_rank(0, 120, 8, 2, 0.1)[0]
    X[3, 1] = X[101, 0] = np.nan
    monitor, new = kh.PCAMonitor().fit(X[:100]), X[100:]
    new[1, 5] += 3
    before, checked = pickle.dumps(monitor), monitor.check(new)
    for statistic in ("t2", "spe"):
        assert_allclose(monitor.contributions(new, statistic).sum(axis=1), checked[statistic])
    assert checked["spe_alarm"][1]
    assert monitor.contributions(new).loc[1].idxmax() == 5
    assert pickle.dumps(monitor) == before


def test_rounding_is_no_alarm_but_a_constant_that_moves_is():
    X = np.c_[low_rank(0, 60, 5, 2, 0)[0] + 1000, np.ones(60)]
    monitor = kh.PCAMonitor(2).fit(X[:30])
    assert not monitor.check(X[30:])["spe_alarm"].any()
    assert monitor.check(X[30:] + np.eye(6)[5] / 100)["spe_alarm"].all()


def test_too_few_rows():
    with pytest.raises(ParameterError, match="3 more rows"):
        kh.PCAMonitor(3).fit(low_rank(0, 5, 8, 2, 0.1)[0])


@pytest.mark.parametrize("level", [5.0, 1e-9, 0.0])
def test_any_change_in_a_constant_column_is_an_alarm(level):
    rng = np.random.default_rng(0)
    good = pd.DataFrame(rng.normal(size=(60, 1)) + 0.3 * rng.normal(size=(60, 4))).assign(
        valve=level
    )
    result = kh.analyze(good, kh.PCAMonitor(1, alpha=1e-4))
    assert 'Analysed as constant, where any change is an alarm: "valve".' in result.notes
    new = good[:3].assign(valve=[level, level * (1 + 2e-16), level * 1.001 + 1e-15])
    checked = result.model._apply(new)
    assert checked["spe_alarm"].tolist() == [False, False, True]
    assert checked["column"].iloc[2] == result.model.contributions(new).iloc[2].idxmax() == "valve"


@pytest.mark.parametrize("k", [2, 3])
def test_a_constant_is_blamed_if_it_moves_and_not_for_single_precision(k):
    good = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3))).assign(valve=0.3)
    good.columns = list("abcv")
    monitor = kh.PCAMonitor(k).fit(good)
    single = good.astype("f4")
    assert monitor.check(single)["spe_alarm"].equals(monitor.check(good)["spe_alarm"])
    assert monitor._apply(good[:5].assign(v=0.9))["column"].tolist() == ["v"] * 5
