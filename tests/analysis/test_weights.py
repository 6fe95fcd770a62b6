"""Sampling weights add no evidence, and repeats do."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sheets import measurements

import karhunen as kh
from karhunen.errors import DataError, ParameterError

SHEET, SIZES = measurements(), np.random.default_rng(0).lognormal(9, 0.5, 60)


def test_noise_has_no_components_however_many_households_it_stands_for():
    rng = np.random.default_rng(1)
    tables = [(rng.normal(size=(300, 8)), rng.lognormal(9, 0.5, 300)) for _ in range(20)]
    assert sum(kh.choose_components(X, weights=w).recommended > 0 for X, w in tables) <= 2


def test_sampling_weights_give_the_unbiased_covariance_and_kish_s_tests():
    result = kh.analyze(SHEET, kh.PCA(2), weights=SIZES)
    assert_allclose(
        result.eigenvalues["eigenvalue"], np.linalg.eigvalsh(np.cov(SHEET.T, aweights=SIZES))[::-1]
    )
    assert result.tables["row_weights"]["weight"].sum() == pytest.approx(
        SIZES.sum() ** 2 / np.sum(SIZES**2)
    )
    assert "Kish" in result.methods
    shares = kh.analyze(SHEET, kh.PCA(2), weights=SIZES / SIZES.sum())
    assert_allclose(shares.columns.p_value, result.columns.p_value)


def test_whole_numbers_that_could_be_either_are_refused_until_told():
    with pytest.raises(DataError, match=r'weight_kind="repeats".*weight_kind="sampling"'):
        kh.analyze(SHEET, weights=SIZES.round())
    for kind, total in (
        ("repeats", SIZES.round().sum()),
        ("sampling", SIZES.sum() ** 2 / np.sum(SIZES**2)),
    ):
        result = kh.analyze(SHEET, weights=SIZES.round(), weight_kind=kind)
        assert result.tables["row_weights"]["weight"].sum() == pytest.approx(total, rel=1e-4)


@pytest.mark.parametrize(
    "weights", [np.arange(60) % 4 + 1, pd.Series(np.arange(60) * 9 + 8, name="Freq")]
)
def test_small_or_counted_whole_numbers_are_repeats(weights):
    assert_allclose(kh.analyze(SHEET, weights=weights).tables["row_weights"]["weight"], weights)


@pytest.mark.parametrize(
    "options", [{"weight_kind": "sampling"}, {"weights": SIZES, "weight_kind": "survey"}]
)
def test_a_kind_that_cannot_apply_is_refused(options):
    with pytest.raises(ParameterError, match="weight_kind"):
        kh.analyze(SHEET, **options)


@pytest.mark.parametrize(
    "weights",
    [
        pd.Series(np.arange(60) % 9 + 1, name="sampling_weight"),
        np.where(np.arange(60) < 40, 1, 5000),
    ],
)
def test_a_few_small_weights_do_not_make_repeats_of_a_survey_s(weights):
    with pytest.raises(DataError, match="weight_kind"):
        kh.analyze(SHEET, weights=weights)
