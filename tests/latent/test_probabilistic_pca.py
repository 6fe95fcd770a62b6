import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats
from truth import DATA, A, RCase, dataset, low_rank

import karhunen as kh
from karhunen.errors import AccuracyWarning, DataError, ParameterError


def blanked(X, share=0.2, seed=0):
    hidden = np.random.default_rng(seed).random(X.shape) < share
    hidden[hidden.all(axis=1), 0] = False
    return np.where(hidden, np.nan, X), hidden


def densities(X, mean, covariance):
    return np.array(
        [
            stats.multivariate_normal.logpdf(row[seen], mean[seen], covariance[np.ix_(seen, seen)])
            for row, seen in zip(X, ~np.isnan(X), strict=True)
        ]
    )


def test_the_closed_form_matches_r():
    case = RCase("ppca")
    model = kh.ProbabilisticPCA(case.params["k"]).fit(case.X)
    case.check(
        eigenvalues=kh.analyze(case.X, model).eigenvalues["eigenvalue"],
        sigma2=model.noise_variance_,
        log_likelihood=model.log_likelihood_,
        loadings=model.loadings_,
        scores=model.transform(case.X),
    )
    case.check(log_likelihood=model.score(case.X) * 150)


def test_information_is_that_of_the_joint_normal():
    model = kh.ProbabilisticPCA(3).fit(low_rank(0, 100, 8, 3, 0.7)[0])
    W = model.loadings_
    left = np.eye(3) - W.T @ np.linalg.solve(model.get_covariance(), W)
    assert model.mutual_information_ == pytest.approx(-np.linalg.slogdet(left)[1] / 2)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("shape", [(60, 6), (8, 20)])
@pytest.mark.parametrize("share", [0, 0.15])
def test_the_likelihood_is_that_of_the_observed_cells(scale, shape, share):
    X = blanked(low_rank(1, *shape, 2, 0.5)[0] * np.linspace(1, 3, shape[1]) + 5, share)[0]
    model = kh.ProbabilisticPCA(2, scale=scale).fit(X)
    expected = densities(X, model.mean_, model.get_covariance())
    assert_allclose(model.score_samples(X), expected, 1e-9)
    assert model.log_likelihood_ == pytest.approx(expected.sum())


def test_em_reaches_the_maximum():
    X = blanked(low_rank(2, 25, 3, 1, 0.5)[0])[0]
    model = kh.ProbabilisticPCA(1).fit(X)

    def loss(x):
        return -densities(X, x[:3], np.outer(x[3:6], x[3:6]) + np.exp(x[6]) * np.eye(3)).sum()

    found = np.r_[model.mean_, model.loadings_[:, 0], np.log(model.noise_variance_)]
    assert np.abs(optimize.approx_fprime(found, loss)).max() < 1e-4


@pytest.mark.parametrize("seed", range(6))
def test_the_likelihood_never_falls(seed):
    X = blanked(low_rank(seed, 80, 9, 3, 10.0 ** -(seed % 3))[0], 0.35, seed)[0]
    history = kh.ProbabilisticPCA(2 + seed % 3).fit(X).log_likelihoods_
    assert len(history) > 3
    assert np.diff(history).min() > -1e-12 * np.abs(history).max()


def test_estimates_and_their_errors_are_conditional_normals():
    X = low_rank(3, 1500, 10, 3, 0.4)[0]
    holed, hidden = blanked(X)
    model = kh.ProbabilisticPCA(3).fit(holed)
    filled, errors = model.impute(holed, return_std=True)
    assert model.noise_variance_ == pytest.approx(0.16, rel=0.05)
    assert np.array_equal(filled[~hidden], X[~hidden])
    assert not errors[~hidden].any()
    assert np.mean(np.abs(filled - X)[hidden] < 1.96 * errors[hidden]) == pytest.approx(0.95, 0.015)
    C, m = model.get_covariance(), hidden[0]
    slopes = np.linalg.solve(C[np.ix_(~m, ~m)], C[np.ix_(~m, m)])
    assert_allclose(filled[0, m], model.mean_[m] + (X[0] - model.mean_)[~m] @ slopes)
    assert_allclose(errors[0, m] ** 2, np.diag(C[np.ix_(m, m)] - C[np.ix_(m, ~m)] @ slopes))


def test_an_exact_line_is_completed_with_a_warning():
    X = [[1, 2], [2, 4], [3, np.nan], [4, 8]]
    with pytest.warns(AccuracyWarning, match="singular"):
        assert kh.ProbabilisticPCA(1).fit(X).impute(X)[2, 1] == pytest.approx(6)
    with pytest.warns(AccuracyWarning, match="singular"):
        assert kh.ProbabilisticPCA(1).fit(X[:2]).impute(X)[2, 1] == pytest.approx(6)


def test_samples_have_the_models_moments():
    model = kh.ProbabilisticPCA(2, scale=True).fit(dataset("iris").iloc[:, :4])
    drawn = model.sample(100_000)
    assert_allclose(drawn.mean(axis=0), model.mean_, atol=0.02)
    assert_allclose(np.cov(drawn.T), model.get_covariance(), atol=0.03)
    assert np.array_equal(model.sample(3), model.sample(3))
    assert not np.array_equal(model.sample(3), model.sample(3, random_state=1))


@pytest.mark.parametrize("share", [0, 0.1])
def test_weights_offsets_and_units(share):
    X = blanked(low_rank(4, 40, 5, 2, 0.5)[0], share)[0]
    counts = np.arange(40) % 3
    plain = kh.ProbabilisticPCA(2).fit(X.repeat(counts, axis=0))
    weighted = kh.ProbabilisticPCA(2).fit(X + 1e7, sample_weight=counts)
    assert_allclose(weighted.loadings_, plain.loadings_, atol=1e-6)
    tiny = kh.ProbabilisticPCA(2).fit(X * 1e-140, sample_weight=counts)
    assert_allclose(tiny.transform(X * 1e-140), plain.transform(X), atol=1e-6)


def test_the_default_is_the_recommended_number():
    result = kh.analyze(kh.read_table(DATA / "lab_sheet.csv"), kh.ProbabilisticPCA(scale=True))
    assert result.model.n_components_ == result.statistics["recommended_components"] == 3


def test_frames_sparse_rows_and_single_precision():
    frame = dataset("airquality").astype("float32")
    model = kh.ProbabilisticPCA(2, scale=True).fit(frame)
    filled, errors = model.impute(frame.iloc[:, ::-1], return_std=True)
    assert model.loadings_.dtype == model.transform(frame).dtype == np.float32
    assert filled.notna().all(axis=None)
    pd.testing.assert_frame_equal(errors > 0, frame.isna())
    assert len(kh.analyze(frame, model).tables["estimated_cells"]) == frame.isna().sum().sum()
    stored = kh.ProbabilisticPCA(1).fit(sparse.csr_array(A))
    assert_allclose(stored.explained_variance_, [4.75])
    assert_allclose(stored.inverse_transform([[1]]), [stored.mean_ + stored.loadings_[:, 0]])


def test_messages():
    with pytest.raises(ParameterError, match="Ask for 1 to 1"):
        kh.ProbabilisticPCA(2).fit(A)
    with pytest.raises(DataError, match="signal and noise need 2"):
        kh.ProbabilisticPCA().fit(A[:, :1])
    with pytest.raises(DataError, match="No column varies"):
        kh.ProbabilisticPCA(1).fit(np.ones((4, 3)))
    with pytest.raises(DataError, match="Pass what transform returns"):
        kh.ProbabilisticPCA(0.9999).fit(A).inverse_transform(A)
    with pytest.warns(AccuracyWarning, match=r"After 2 iterations EM still moved by \d"):
        kh.ProbabilisticPCA(2, max_iter=2).fit(dataset("airquality"))
