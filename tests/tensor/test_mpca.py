"""Each variant of MPCA, on the property that defines it."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from planted_arrays import cored, noisy, overlap, polyadic
from sklearn.datasets import load_digits

import karhunen as kh
from karhunen._models.tensor import mpca
from karhunen.errors import AccuracyWarning, DataError, LimitError, ParameterError

VARIANTS = ["standard", "uncorrelated", "nonnegative", "robust"]
DIGITS = load_digits().images[:200]
A = np.array([[1, 1], [1, 2], [4, 4], [5, 4]])


@pytest.mark.parametrize("variant", ["standard", "uncorrelated"])
def test_on_vectors_it_is_pca(variant):
    model = kh.MPCA(2, variant=variant).fit(A)
    assert_allclose(model.explained_variance_, [19 / 3, 1 / 6])
    assert_allclose(model.transform(A)[:, 0], [-2.4412, -1.8600, 1.7437, 2.5574], atol=5e-5)
    X = DIGITS.reshape(-1, 64)
    model, pca = kh.MPCA(5, variant=variant).fit(X), kh.PCA(5).fit(X)
    assert_allclose(model.components_, pca.components_, atol=1e-8)
    assert_allclose(model.explained_variance_ratio_, pca.explained_variance_ratio_)


def test_each_standard_factor_is_best_given_the_other():
    left, right = kh.MPCA((3, 2)).fit(DIGITS).factors_
    centred = DIGITS - DIGITS.mean(axis=0)
    for factor, partial in ((left, centred @ right), (right, centred.mT @ left)):
        best = np.linalg.eigh(np.einsum("nir,njr->ij", partial, partial))[1][:, ::-1]
        assert_allclose(
            np.abs(factor.T @ best[:, : factor.shape[1]]), np.eye(len(factor.T)), atol=1e-6
        )


def test_third_order_samples_and_a_share():
    X = polyadic((30, 6, 5, 4), 2)[0] + 7
    model = kh.MPCA(0.9999).fit(X)
    assert [factor.shape for factor in model.factors_] == [(6, 2), (5, 2), (4, 2)]
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-9)
    assert kh.MPCA(None).fit(X).explained_variance_ratio_.sum() == pytest.approx(1)


@pytest.mark.parametrize("X", [DIGITS, noisy(polyadic((40, 8, 9, 8), 3)[0], 1)])
def test_uncorrelated_scores(X):
    model = kh.MPCA(8, variant="uncorrelated").fit(X)
    assert_allclose(np.corrcoef(model.transform(X).T), np.eye(8), atol=1e-9)
    assert model.explained_variance_[0] == pytest.approx(kh.MPCA(1).fit(X).explained_variance_[0])
    plain = np.corrcoef(kh.MPCA(2).fit(X).transform(X).T)
    assert np.abs(np.triu(plain, 1)).max() > 0.05


def test_uncorrelated_scores_up_to_a_share_or_past_the_rank():
    shares = kh.MPCA(0.2, variant="uncorrelated").fit(DIGITS).explained_variance_ratio_
    assert shares[:-1].sum() < 0.2 <= shares.sum()
    model = kh.MPCA(3, variant="uncorrelated").fit(polyadic((20, 5, 4), 1)[0])
    assert_allclose(model.explained_variance_ratio_, [1, 0, 0], atol=1e-12)


def test_nonnegative_factors_find_planted_parts():
    rng = np.random.default_rng(0)
    parts = [np.kron(np.eye(k), np.ones((4, 1))) * rng.uniform(0.5, 1, (4 * k, 1)) for k in (3, 2)]
    X = noisy(parts[0] @ rng.standard_normal((80, 3, 2)) @ parts[1].T, 0.2)
    factors = kh.MPCA((3, 2), variant="nonnegative").fit(X).factors_
    assert overlap(factors, parts) > 0.995
    for factor in factors:
        assert factor.min() >= 0
        assert_allclose(factor.T @ factor, np.eye(factor.shape[1]), atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
def test_one_nonnegative_component_is_the_best_of_every_support(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((30, 5)) @ rng.standard_normal((5, 5))
    best = 0
    for support in itertools.product([False, True], repeat=5):
        values, vectors = np.linalg.eigh(np.cov(X.T) * np.outer(support, support))
        best = max(best, values[-1]) if (vectors[:, -1:] * vectors[:, -1] > -1e-12).all() else best
    assert kh.MPCA(1, variant="nonnegative").fit(X).explained_variance_[0] == pytest.approx(best)


@pytest.mark.parametrize("is_cluster", [False, True])
def test_robust_factors_ignore_outlying_samples(is_cluster):
    clean, (_, *planted) = cored((100, 10, 8), (6, 3, 2))
    X, rng = noisy(clean, 0.1), np.random.default_rng(3)
    shift = polyadic((1, 10, 8), 1, 5)[0] if is_cluster else rng.standard_normal((25, 10, 8))
    X[:25] += 10 * clean.std() * shift
    model = kh.MPCA((3, 2), variant="robust").fit(X)
    assert overlap(model.factors_, planted) > 0.999
    assert overlap(kh.MPCA((3, 2)).fit(X).factors_, planted) < 0.95
    assert model.weights_[:25].max() == 0
    assert model.weights_[25:].min() > 0.9
    assert_allclose(model.mean_, X[25:].mean(axis=0), atol=0.01 * clean.std())
    assert "25 samples have less than half weight" in " ".join(kh.analyze(X, model).findings)


@pytest.mark.parametrize("seed", range(8))
def test_robust_weights_settle_in_a_small_sample(seed):
    X = np.random.default_rng(seed).standard_normal((8, 6, 5))
    X[:2] *= 8
    assert kh.MPCA(3, variant="robust").fit(X).weights_[:2].max() == 0


def test_a_wild_sample_costs_the_robust_fit_no_digits():
    far, wild = (np.r_[np.full((1, 8, 8), size), DIGITS] for size in (1e3, 1e30))
    far, wild = (kh.MPCA(2, variant="robust").fit(X) for X in (far, wild))
    assert_allclose(wild.components_, far.components_, atol=1e-9)


@pytest.mark.parametrize("variant", VARIANTS)
def test_conventions(variant):
    X = DIGITS.copy()
    model = kh.MPCA(3, variant=variant).fit(X)
    scores = model.transform(X)
    np.testing.assert_array_equal(X, DIGITS)
    assert_allclose(scores, (X - model.mean_).reshape(-1, 64) @ model.components_.T, atol=1e-10)
    assert_allclose(model.transform(model.inverse_transform(scores)), scores, atol=1e-9)
    weights = getattr(model, "weights_", np.ones(len(X)))
    assert_allclose(model.explained_variance_, weights @ scores**2 / (weights.sum() - 1))
    assert (np.diff(model.explained_variance_) <= 0).all()
    assert all((f.max(axis=0) >= -f.min(axis=0)).all() for f in model.factors_)
    for other in (X + 1e9, X * 1e-170, X.astype(np.float32)):
        again = kh.MPCA(3, variant=variant).fit(other)
        assert_allclose(again.components_, model.components_, atol=1e-6)
    assert again.transform(other).dtype == again.components_.dtype == np.float32


@pytest.mark.parametrize(
    ("options", "X", "error", "words"),
    [
        ({"n_components": (2, 9)}, DIGITS, ParameterError, "no more than 8 x 8"),
        ({"n_components": (2, 2, 2)}, DIGITS, ParameterError, "each of the 2 modes"),
        ({"n_components": 2.5}, DIGITS, ParameterError, "a share between"),
        ({"n_components": 9, "variant": "uncorrelated"}, DIGITS, ParameterError, "at most 8"),
        ({"variant": "sparse"}, DIGITS, ParameterError, "one of 'standard'"),
        ({}, np.full((3, 2, 2), 0.1), DataError, "no variance among 3 samples"),
        ({}, [[[1, 2]], [[3, np.nan]]], DataError, r"Cell \[1, 0, 1\] is missing"),
        ({"variant": "robust"}, DIGITS[[0] * 9 + [1]], DataError, "Most of the samples are alike"),
    ],
)
def test_refusals(options, X, error, words):
    with pytest.raises(error, match=words):
        kh.MPCA(**options).fit(X)


def test_limits_and_warnings(monkeypatch):
    with pytest.warns(AccuracyWarning, match="did not converge in 1 iteration: the last moved"):
        model = kh.MPCA(2, max_iter=1).fit(DIGITS)
    with pytest.raises(DataError, match="1 column, and the model has 4 components"):
        model.inverse_transform([[1.0]])
    monkeypatch.setattr(mpca, "_REWEIGHTINGS", 1)
    with pytest.warns(AccuracyWarning, match="weights were still moving"):
        kh.MPCA(2, variant="robust").fit(DIGITS)
    monkeypatch.setenv("KARHUNEN_MEMORY_MB", "5")
    with pytest.raises(LimitError, match="Working on a 100 x 100 x 100 array"):
        kh.MPCA().fit(np.broadcast_to(0.0, (100, 100, 100)))
    with pytest.raises(LimitError, match="A mode of size 2,000"):
        kh.MPCA(variant="nonnegative").fit(np.eye(3, 2000))
    with pytest.raises(LimitError, match="Forming components_"):
        _ = kh.MPCA(None).fit(polyadic((3, 40, 40), 1)[0]).components_
