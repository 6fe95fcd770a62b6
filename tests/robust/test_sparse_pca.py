from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from truth import A, assert_same_model, correlated

import karhunen as kh
from karhunen._models.linear import sparse_pca
from karhunen.errors import AccuracyWarning, DataError, ParameterError


def supports(model):
    return [np.flatnonzero(axis).tolist() for axis in model.components_]


@pytest.mark.parametrize("free", [{"alpha": 0}, {"n_nonzero": 6}, {"alpha": 1e-9}])
def test_no_penalty_is_pca(free):
    assert kh.SparsePCA(1, **free).fit(A).explained_variance_ratio_ == pytest.approx(0.9744, 1e-4)
    X = correlated(0, 50, 6)
    assert_same_model(kh.SparsePCA(4, **free).fit(X), kh.PCA(4).fit(X))


@pytest.mark.parametrize("sparsity", [{"n_nonzero": 4}, {"alpha": 430}])
def test_the_example_of_zou_hastie_and_tibshirani(sparsity):
    mixing = np.array([[290**0.5, 0, 0], [0, 300**0.5, 0], [0, 0, 1]])
    mixing[2] += -0.3 * mixing[0] + 0.925 * mixing[1]
    root = np.c_[np.repeat(mixing, [4, 4, 2], axis=0), np.eye(10)].T
    # Rows whose covariance is exactly the paper's.
    noise = np.random.default_rng(0).standard_normal((1000, 13))
    X = np.linalg.qr(noise - noise.mean(axis=0))[0] * 999**0.5 @ root
    model = kh.SparsePCA(2, **sparsity).fit(X)
    if "alpha" in sparsity:
        assert supports(model) == [[4, 5, 6, 7, 8, 9], [0, 1, 2, 3]]
    else:
        assert supports(model) == [[4, 5, 6, 7], [0, 1, 2, 3]]
        assert model.explained_variance_ratio_.round(3).tolist() == [0.409, 0.395]


@pytest.mark.parametrize("sparsity", [{"n_nonzero": 8}, {"alpha": 8}, {}])
@pytest.mark.parametrize("shape", [(200, 40), (80, 500)])
def test_planted_supports_of_equal_strength_are_recovered(sparsity, shape):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal(shape)
        X[:, :32] += np.repeat(rng.normal(0, 2, (len(X), 4)), 8, axis=1) * rng.choice([-1, 1], 32)
        found = supports(kh.SparsePCA(4, **sparsity).fit(X))
        assert sorted(found) == np.arange(32).reshape(4, 8).tolist()


def test_the_best_subset_of_a_small_table_is_found():
    for seed in range(10):
        X = correlated(seed, 40, 9)
        covariance = np.cov(X.T)
        subsets = combinations(range(9), 3)
        best = max(np.linalg.eigvalsh(covariance[np.ix_(each, each)])[-1] for each in subsets)
        assert kh.SparsePCA(1, n_nonzero=3).fit(X).explained_variance_[0] == pytest.approx(best)


def test_variances_are_adjusted_and_reconstruction_is_least_squares():
    X = correlated(1, 60, 8)
    model = kh.SparsePCA(n_nonzero=[4, 2, 3], scale=True).fit(X)
    scores, centred = model.transform(X), X - X.mean(axis=0)
    assert model.n_nonzero_.tolist() == [4, 2, 3]
    adjusted = np.linalg.qr(scores, mode="r").diagonal() ** 2 / 59
    np.testing.assert_allclose(model.explained_variance_ratio_, adjusted / 8)
    fitted = scores @ np.linalg.lstsq(scores, centred)[0]
    np.testing.assert_allclose(model.inverse_transform(scores) - model.mean_, fitted, atol=1e-10)
    result = kh.analyze(X, model)
    np.testing.assert_allclose(result.columns.correlations, np.corrcoef(X.T, scores.T)[:8, 8:])


def test_more_penalty_leaves_fewer_columns_but_never_none():
    X = correlated(2, 100, 30)
    counts = [kh.SparsePCA(1, alpha=alpha).fit(X).n_nonzero_[0] for alpha in (0, 2, 6, 1e300)]
    assert 30 == counts[0] > counts[1] > counts[2] > counts[3] == 1


def test_storage_weights_and_units_do_not_change_the_answer():
    X, repeats = correlated(3, 40, 10), np.arange(40) % 3
    expected = kh.SparsePCA(3, alpha=2, scale=True).fit(np.repeat(X, repeats, axis=0))
    for data in (X * np.logspace(-9, 9, 10), sparse.csr_array(X)):
        model = kh.SparsePCA(3, alpha=2, scale=True).fit(data, sample_weight=repeats)
        np.testing.assert_allclose(model.components_, expected.components_, atol=1e-9)


def test_components_beyond_the_rank_add_nothing():
    X = np.c_[np.outer(np.arange(10.0), [1, 2, 3]), np.ones(10)]
    model = kh.SparsePCA(3, n_nonzero=2).fit(X)
    np.testing.assert_allclose(model.explained_variance_ratio_, [13 / 14, 0, 0], atol=1e-12)
    np.testing.assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-10)
    assert not kh.SparsePCA(2, alpha=1).fit(np.ones((5, 3))).explained_variance_.any()


def test_bad_input_and_stopping_short_are_reported(monkeypatch):
    model = kh.SparsePCA(1).fit(A)
    for call, error, words in [
        (lambda: kh.SparsePCA(alpha=1, n_nonzero=1).fit(A), ParameterError, "either alpha or"),
        (lambda: kh.SparsePCA(1, n_nonzero=[1, 1]).fit(A), ParameterError, "has 2 entries"),
        (lambda: kh.SparsePCA(n_nonzero=[]).fit(A), ParameterError, "one for each"),
        (lambda: kh.SparsePCA(n_nonzero=0).fit(A), ParameterError, "1 or more"),
        (lambda: kh.SparsePCA(3).fit(A), ParameterError, "at most 2"),
        (lambda: model.fit(A * 1j), DataError, "Complex"),
        (lambda: model.transform(A * 1j), DataError, "complex"),
        (lambda: model.inverse_transform(A), DataError, "what transform returns"),
    ]:
        with pytest.raises(error, match=words):
            call()
    monkeypatch.setattr(sparse_pca, "_MAX_ITERATIONS", 1)
    with pytest.warns(AccuracyWarning, match=r"still moved by \d"):
        kh.SparsePCA(1, alpha=0.5).fit(np.random.default_rng(0).standard_normal((100, 60)))
