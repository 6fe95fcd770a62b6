"""What must hold of any PCA, over seeded shapes, solvers and types."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from truth import assert_same_model, correlated, variances

import karhunen as kh

SOLVERS = "auto covariance_eigh gram full lanczos randomized power nipals".split()


@pytest.fixture(params=[(0, 40, 6), (1, 9, 25), (2, 200, 30)], ids=str)
def X(request):
    return correlated(*request.param)


@pytest.fixture(params=SOLVERS)
def make(request):
    return lambda **options: kh.PCA(3, svd_solver=request.param, **options)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128, np.complex64])
def test_axes_are_orthonormal_and_scores_uncorrelated(X, make, dtype):
    X = (X + 1j * X[::-1, ::-1] / 2 if np.dtype(dtype).kind == "c" else X).astype(dtype)
    pca = make().fit(X)
    scores, tolerance = pca.transform(X), 1e4 * np.finfo(dtype).eps ** 0.9 / 300
    assert scores.dtype == pca.components_.dtype == dtype
    assert_allclose(pca.components_ @ pca.components_.conj().T, np.eye(3), atol=tolerance)
    assert_allclose(np.cov(scores.T), np.diag(variances(X)[:3]), atol=max(tolerance, 1e-8))


def test_reconstruction_is_optimal(X, make):
    pca = make(whiten=True).fit(X)
    error = np.sum((X - pca.inverse_transform(pca.transform(X))) ** 2) / (len(X) - 1)
    assert error == pytest.approx(variances(X)[3:].sum(), rel=1e-9)


@pytest.mark.parametrize("scale", [False, True])
def test_weights_are_repeats(X, make, scale):
    repeats = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = make(scale=scale).fit(X, sample_weight=repeats)
    assert_same_model(weighted, make(scale=scale).fit(np.repeat(X, repeats, axis=0)), 1e-7)


def test_column_weights_stretch_columns(X, make):
    weights = np.random.default_rng(0).uniform(0.5, 3, X.shape[1])
    expected = make().fit_transform(X * np.sqrt(weights))
    assert_allclose(make(column_weights=weights).fit_transform(X), expected, atol=1e-7)


def test_row_order_does_not_matter(X, make):
    assert_same_model(make().fit(np.random.default_rng(0).permutation(X)), make().fit(X), 1e-7)


def test_shifts_do_not_matter(X, make):
    shifted = X + np.random.default_rng(0).uniform(-1e6, 1e6, X.shape[1])
    assert_allclose(make().fit_transform(shifted), make().fit_transform(X), atol=1e-7)


def test_units_do_not_matter_when_standardised(X, make):
    units = 10 ** np.random.default_rng(0).uniform(-120, 120, X.shape[1])
    expected = make(scale=True).fit_transform(X)
    assert_allclose(make(scale=True).fit_transform(X * units), expected, atol=1e-7)


@pytest.mark.parametrize("share", [0.5, 0.9, 0.99])
def test_a_share_keeps_the_fewest_components_that_pass_it(X, make, share):
    cumulative = np.cumsum(variances(X)) / variances(X).sum()
    pca = make().set_params(n_components=share).fit(X)
    assert pca.n_components_ == np.argmax(cumulative > share) + 1


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_whitening_a_null_component_gives_zeros(dtype):
    X = correlated(0, 50, 3) + 100
    scores = kh.PCA(whiten=True).fit_transform(np.c_[X, X @ [1, 2, 3], np.ones(50)].astype(dtype))
    assert_allclose(scores[:, :3].std(axis=0, ddof=1), 1, rtol=1e-3)
    assert not scores[:, 3:].any()


def test_constant_data_has_no_variance():
    pca = kh.PCA(scale=True, whiten=True).fit(np.full((5, 3), 0.1))
    assert not pca.explained_variance_ratio_.any()
    assert not pca.transform(np.full((1, 3), 0.1)).any()
    assert_allclose(pca.components_, np.eye(3))


def test_the_likelihood_is_that_of_the_models_covariance():
    X = correlated(0, 60, 5) * [1, 10, 100, 0.1, 1]
    pca = kh.PCA(2, scale=True, whiten=True, column_weights=[1, 2, 1, 3, 1]).fit(X)
    normal = stats.multivariate_normal(pca.mean_, pca.get_covariance())
    assert_allclose(pca.score_samples(X), normal.logpdf(X))
    assert_allclose(pca.get_precision() @ pca.get_covariance(), np.eye(5), atol=1e-9)
    assert_allclose(kh.PCA(scale=True).fit(X).get_covariance(), np.cov(X.T))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, bool])
def test_small_types_are_not_copied_whole(dtype):
    X = np.random.default_rng(0).integers(0, 2, (400_000, 50), dtype=np.uint8).astype(dtype)
    tracemalloc.start()
    pca = kh.PCA(2).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size
    assert pca.components_.dtype == (np.float32 if X.dtype.kind == "f" else np.float64)


@pytest.mark.parametrize("solver", ["auto", "full"])
@pytest.mark.parametrize("shape", [(5000, 20), (100, 1000)])
def test_a_model_keeps_no_copy_of_the_rows(solver, shape):
    X = correlated(0, *shape)
    assert len(pickle.dumps(kh.PCA(2, svd_solver=solver).fit(X))) < X.nbytes / 4
