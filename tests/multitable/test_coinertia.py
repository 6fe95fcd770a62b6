from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from truth import RCase

import karhunen as kh
from karhunen.errors import DataError

CASE = RCase("coinertia")
X, Y = CASE.tables


def rv(x, y):
    a, b = ((z := each - each.mean(axis=0)) @ z.T for each in (x, y))
    return np.sum(a * b) / np.linalg.norm(a) / np.linalg.norm(b)


def test_ade4():
    result = kh.analyze(X, kh.Coinertia(3, scale_x=True), y=Y[::-1])
    found = {
        "eigenvalues": result.eigenvalues["eigenvalue"],
        "rv": result.model.rv_,
        "x_axes": result.tables["axes"],
        "y_axes": result.tables["y_axes"],
        "x_scores": result.rows.coordinates,
        "y_scores": result.rows.y_coordinates,
    }
    assert found.keys() == CASE.case["values"].keys()
    CASE.check(**found)
    x_scores, y_scores = result.model.transform(X.iloc[:, ::-1], Y.iloc[::-1, ::-1])
    CASE.check(x_scores=x_scores, y_scores=y_scores, y_axes=result.model.y_components_.T)
    correlations = np.diag(np.corrcoef(x_scores.T, y_scores.T), 3)
    assert_allclose(result.tables["score_pairs"]["correlation"], correlations)
    assert result.statistics["p_value"] == 0.001


@pytest.mark.parametrize(("p", "q"), [(40, 3), (2, 30), (25, 35)])
def test_wide_tables_and_the_exact_test(p, q):
    rng = np.random.default_rng(p)
    x, y = rng.normal(size=(5, p)), rng.normal(size=(5, q))
    result = kh.analyze(x + 1e6, kh.Coinertia(n_permutations=9999), y=y)
    model, cross = result.model, np.cov(x.T, y.T, ddof=0)[:p, p:]
    k = min(4, p, q)
    assert_allclose(model.eigenvalues_, np.linalg.svd(cross)[1][:k] ** 2, 1e-7)
    paired = model.components_ @ cross @ model.y_components_.T
    assert_allclose(paired, np.diag(np.sqrt(model.eigenvalues_)), atol=1e-8)
    every = np.array([rv(x, y[list(order)]) for order in permutations(range(5))])
    assert model.rv_ == pytest.approx(every[0])
    assert result.statistics["p_value"] == pytest.approx(np.mean(every >= every[0]), abs=0.015)


def test_supplementary_rows_and_text_in_the_second_table():
    zoned = Y.assign(zone=np.repeat(["upper", "lower"], 15))
    result = kh.analyze(X, kh.Coinertia(2, n_permutations=0), y=zoned, supplementary_rows="1")
    first, second = kh.Coinertia(2).fit(X[1:], Y[1:]).transform(X[:1], Y[:1])
    assert_allclose(result.supplementary_rows.coordinates, first)
    assert_allclose(result.supplementary_rows.y_coordinates, second)
    assert list(result.tables["groups"]) == ["zone"]
    with pytest.raises(DataError, match="no numeric column"):
        kh.analyze(X, kh.Coinertia(), y=zoned["zone"])


def test_tables_with_nothing_in_common():
    with pytest.raises(DataError, match="No column of X covaries"):
        kh.Coinertia().fit([[1], [2], [1], [2]], [0, 0, 1, 1])
    with pytest.raises(DataError, match="No column of Y varies"):
        kh.Coinertia().fit(X, Y * 0)
