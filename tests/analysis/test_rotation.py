import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from truth import RCase, dataset

import karhunen as kh
from karhunen._linalg.fitted.rotation import ROTATIONS, rotate


def test_varimax_matches_psych():
    r = RCase("pca_varimax")
    pca = kh.PCA(5, scale=True, rotation="varimax", whiten=True).fit(r.X)
    r.check(loadings=pca.loadings_, scores=pca.transform(r.X))
    result = kh.analyze(r.X, pca)
    r.check(eigenvalues=result.eigenvalues["eigenvalue"])
    r.check(communalities=result.tables["column_summary"]["communality"])


@pytest.mark.parametrize("method", ROTATIONS)
@pytest.mark.parametrize("kaiser", [True, False])
def test_rotated_outputs_agree_with_each_other(method, kaiser):
    X = dataset("bfi")
    plain = kh.PCA(4, scale=True).fit(X)
    pca = kh.PCA(4, scale=True, rotation=method, kaiser_normalization=kaiser).fit(X)
    scores = pca.transform(X)
    correlations = np.corrcoef(X.T, scores.T)
    assert_allclose(correlations[25:, 25:], pca.factor_correlation_, atol=1e-9)
    assert_allclose(correlations[:25, 25:], pca.loadings_ @ pca.factor_correlation_, atol=1e-9)
    assert_allclose(kh.analyze(X, pca).columns.correlations, correlations[:25, 25:], atol=1e-9)
    assert_allclose(plain.loadings_ @ pca.rotation_matrix_, pca.loadings_, atol=1e-9)
    assert_allclose(pca.inverse_transform(scores), plain.inverse_transform(plain.transform(X)))
    assert pca.explained_variance_.sum() == pytest.approx(plain.explained_variance_.sum())
    assert np.all(np.diff(pca.explained_variance_) <= 0)


@pytest.mark.parametrize("method", ROTATIONS)
def test_simple_structure_is_recovered_from_a_saddle(method):
    simple = np.kron(np.eye(2), [[0.8], [0.7], [0.6]]) * [1, 0.999]
    turned = simple @ np.array([[1, 1], [1, -1]]) / 2**0.5
    assert_allclose(rotate(turned, method).pattern, simple, atol=1e-6)


def test_oblimin_recovers_correlated_factors():
    pattern, between = np.kron(np.eye(2), [[0.8], [0.7], [0.6]]) * [1, 0.9], [[1, 0.5], [0.5, 1]]
    found = rotate(pattern @ np.linalg.cholesky(between), "oblimin")
    assert_allclose(found.pattern, pattern, atol=1e-6)
    assert_allclose(found.correlation, between, atol=1e-6)


def test_quartimax_reaches_the_best_angle():
    loadings = np.random.default_rng(0).normal(size=(9, 2))

    def loss(angle):
        cos, sin = np.cos(angle[0]), np.sin(angle[0])
        return -np.sum((loadings @ [[cos, -sin], [sin, cos]]) ** 4)

    best = optimize.brute(loss, [(0, np.pi / 2)], Ns=200, full_output=True)[1]
    assert np.sum(rotate(loadings, "quartimax", kaiser=False).pattern ** 4) == pytest.approx(-best)
