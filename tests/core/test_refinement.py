"""Weak eigenvalues come from one more look at the rows, and are as accurate as an SVD's."""

import numpy as np
import pytest
from accuracy import Case, judge, planted
from numpy.testing import assert_allclose
from scipy import sparse
from truth import correlated

import karhunen as kh

pytestmark = pytest.mark.usefixtures("either_way")


def tables():
    rng, X = np.random.default_rng(0), correlated(0, 2000, 30)
    dummies = np.eye(4)[rng.integers(4, size=(2000, 3))].reshape(2000, 12)
    return {
        "copy": np.c_[X, X[:, 0]],
        "total": np.c_[X, X.sum(axis=1)] + 1e4,
        "dummies and a constant": np.c_[X, dummies, np.full(2000, 0.1)],
        "graded": planted(rng, 2000, 30, np.geomspace(1, 1e-7, 30)),
        "units": np.c_[X, X[:, 3] - X[:, 4]] * 10 ** rng.uniform(-1, 1, 31),
        "bytes": np.clip(100 + 30 * X[:, [*range(30), 0]], 0, 255).astype("u1"),
    }


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_all_components_need_no_second_start(convert, scale):
    for name, X in tables().items():
        model = kh.PCA(scale=scale).fit(convert(X))
        assert (model.fit_info_.solver, model.fit_info_.passes) == ("covariance_eigh", 2), name
        assert judge(Case(X, X.shape[1], scale), model) == [], name


def test_later_batches_and_merges_stay_as_accurate():
    for name, X in tables().items():
        continued = kh.PCA().fit(X[:1200]).partial_fit(X[1200:])
        merged = kh.PCA().fit(X[:1200]).merge(kh.PCA().fit(X[1200:]))
        for model in (continued, merged):
            assert judge(Case(X, X.shape[1]), model) == [], name
            assert model.fit_info_.error > 0


@pytest.mark.parametrize("phase", [1, np.exp(1j * np.arange(30))])
def test_weights_and_fewer_components(phase):
    X, weights = tables()["graded"] * phase + 3, np.arange(2000) % 3
    model = kh.PCA(25).fit(X, sample_weight=weights)
    expected = kh.PCA(25, svd_solver="full").fit(np.repeat(X, weights, axis=0))
    assert "refined" in model.fit_info_.reason
    assert_allclose(model.explained_variance_, expected.explained_variance_, model.fit_info_.error)
    assert_allclose(model.noise_variance_, expected.noise_variance_, 1e-6)
    assert_allclose(model.components_, expected.components_, atol=1e-6)


def test_single_precision_products_are_kept_for_the_strong_components(arithmetic):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((50_000, 80)) + 0.3 * rng.standard_normal((50_000, 1))).astype("f")
    X[:, -1] = X[:, 0]
    model = kh.PCA().fit(X)
    assert (model.fit_info_.precision, model.fit_info_.passes) == (arithmetic("float32"), 2)
    assert judge(Case(X, 80), model) == []


@pytest.mark.parametrize("sizes", [[1e17, 1], [1, 1, 1e-10, 1e-22]])
def test_a_tiny_column_survives_for_a_later_standardisation(sizes):
    X = correlated(0, 3000, len(sizes)) * sizes
    model = kh.PCA().fit(X[:2000]).set_params(scale=True).partial_fit(X[2000:])
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.corrcoef(X.T))[::-1], 1e-6)
