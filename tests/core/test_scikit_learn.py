"""Changing one import moves a scikit-learn user over."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, decomposition
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from truth import assert_same_model, correlated, dataset, low_rank

import karhunen as kh

ATTRIBUTES = (
    "components_ explained_variance_ explained_variance_ratio_ singular_values_ mean_ "
    "n_components_ n_samples_ noise_variance_ n_features_in_"
).split()


def exemptions(estimator):
    exempt = {"check_complex_data": "Complex data is analysed, not refused."}
    if estimator.n_components is None:
        reason = "Repeating the rows of wide data adds null components, as in scikit-learn."
        exempt["check_sample_weight_equivalence_on_dense_data"] = reason
        exempt["check_sample_weight_equivalence_on_sparse_data"] = reason
    return exempt


@parametrize_with_checks(
    [kh.PCA(), kh.PCA(1, scale=True, whiten=True, missing="impute")],
    expected_failed_checks=exemptions,
)
def test_protocol(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_components", [None, 0, 3, 0.9, "mle"])
@pytest.mark.parametrize("whiten", [False, True])
def test_same_answers(n_components, whiten):
    X = low_rank(0, 120, 9, 4, 0.3)[0]
    ours = kh.PCA(n_components, whiten=whiten).fit(X)
    theirs = decomposition.PCA(n_components, whiten=whiten, svd_solver="full").fit(X)
    for name in ATTRIBUTES:
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10, err_msg=name)
    scores = theirs.transform(X)
    assert_allclose(ours.transform(X), scores, atol=1e-10)
    if n_components != 0:
        assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))
    if not whiten:  # With it, scikit-learn's covariance is no longer the data's.
        assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-10)
        assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-10)
        assert_allclose(ours.score_samples(X), theirs.score_samples(X))
        assert ours.score(X) == pytest.approx(theirs.score(X))


@pytest.mark.parametrize("seed", range(10))
def test_minka_agrees(seed):
    X = low_rank(seed, 60, 12, 1 + seed % 6, 1.5)[0]
    assert kh.PCA("mle").fit(X).n_components_ == decomposition.PCA("mle").fit(X).n_components_


def test_pipeline_grid_search_and_pickle():
    iris = dataset("iris")
    X, y = iris.iloc[:, :4], iris.iloc[:, 4]
    pipeline = make_pipeline(kh.PCA(scale=True), LogisticRegression())
    search = GridSearchCV(pipeline, {"pca__n_components": [1, 3]}).fit(X, y)
    assert search.best_params_ == {"pca__n_components": 3}
    assert pickle.loads(pickle.dumps(search)).score(X, y) > 0.95


def test_grid_search_on_the_likelihood_finds_the_rank():
    search = GridSearchCV(kh.PCA(), {"n_components": [1, 3, 8]}).fit(
        low_rank(0, 200, 12, 3, 0.5)[0]
    )
    assert search.best_params_ == {"n_components": 3}


def test_set_output_keeps_the_labels():
    X = dataset("usarrests")
    pca = kh.PCA(2).set_output(transform="pandas")
    for scores in (pca.fit_transform(X), pca.transform(X)):
        assert list(scores.columns) == ["PC1", "PC2"]
        pd.testing.assert_index_equal(scores.index, X.index)
    assert_allclose(pca.inverse_transform(scores.iloc[:, ::-1]), pca.inverse_transform(scores))


def test_flipping_an_axis_flips_its_scores():
    X = correlated(0, 20, 3)
    pca = kh.PCA().fit(X)
    scores = pca.transform(X)
    pca.components_[0] *= -1
    assert_allclose(pca.transform(X), scores * [-1, 1, 1])


@pytest.mark.parametrize("state", [None, np.random.RandomState(1), np.random.default_rng(1)])
def test_every_form_of_random_state(state):
    X = correlated(0, 80, 30)
    pca = kh.PCA(2, svd_solver="randomized", random_state=state, iterated_power=3).fit(X)
    assert_allclose(pca.components_, kh.PCA(2).fit(X).components_, atol=1e-8)


ROWS = correlated(0, 200, 6)


def test_weights_routed_to_a_later_step_pass_it_by_unless_requested():
    y, weights = ROWS[:, 0] > ROWS[:, 0].mean(), np.arange(200) % 7 + 1
    with config_context(enable_metadata_routing=True):
        last = LogisticRegression().set_fit_request(sample_weight=True)
        for pca, used in (
            (kh.PCA(2), None),
            (kh.PCA(2).set_fit_request(sample_weight=True), weights),
        ):
            make_pipeline(pca, last).fit(ROWS, y, sample_weight=weights)
            assert_same_model(pca, kh.PCA(2).fit(ROWS, sample_weight=used))


@pytest.mark.parametrize("kind", [kh.PCA, kh.KernelPCA])
def test_a_subclass_that_overrides_fit_gets_the_callers_arguments(kind):
    given = []

    class Logged(kind):
        def fit(self, X, y=None):
            given.append(X)
            return super().fit(X, y)

    assert_allclose(Logged(2).fit_transform(ROWS), kind(2).fit_transform(ROWS))
    assert [each is ROWS for each in given] == [True]


@pytest.mark.parametrize("rows", [ROWS, pd.DataFrame(ROWS)])
def test_whiten_may_be_set_after_the_fit(rows):
    ours, theirs = (
        kind(2).fit(rows).set_params(whiten=True) for kind in (kh.PCA, decomposition.PCA)
    )
    assert_allclose(scores := ours.transform(rows), theirs.transform(rows), atol=1e-10)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))


def test_partial_fit_counts_rows_as_incremental_pca_does():
    assert not hasattr(kh.PCA(), "n_samples_seen_")
    assert kh.PCA(2).partial_fit(ROWS[:120]).partial_fit(ROWS[120:]).n_samples_seen_ == 200
