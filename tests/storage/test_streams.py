import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError
from truth import A, assert_same_model, correlated, low_rank, variances

import karhunen as kh
from karhunen._linalg.routes import streams
from karhunen.errors import AccuracyWarning, DataError, ParameterError


@pytest.fixture(params=[(300, 5), (400, 90), (30, 200)], ids=["narrow", "broad", "wide"])
def X(request):
    return correlated(0, *request.param)


def test_a_short_last_batch():
    pca = kh.PCA().partial_fit(A[:3]).partial_fit(A[3:])
    assert_allclose(pca.explained_variance_, [19 / 3, 1 / 6])


@pytest.mark.parametrize("options", [{"n_components": 3, "scale": True}, {"n_components": 0.9}])
@pytest.mark.parametrize("seed", range(3))
def test_any_batches_in_any_order(X, options, seed):
    rng = np.random.default_rng(seed)
    weights, pca = rng.integers(0, 4, len(X)), kh.PCA(**options)
    for rows in np.split(rng.permutation(len(X)), np.sort(rng.integers(0, len(X), 12))):
        batch = sparse.csr_array(X[rows]) if rng.random() < 0.3 else X[rows]
        pca = pickle.loads(pickle.dumps(pca.partial_fit(batch, sample_weight=weights[rows])))
    assert_same_model(pca, kh.PCA(**options).fit(X, sample_weight=weights))
    assert pca.n_samples_ == len(X)


def test_one_row_at_a_time_from_a_reused_buffer(X):
    pca, buffer = kh.PCA(3), np.empty((1, X.shape[1]))
    for row in X:
        buffer[0] = row
        pca.partial_fit(buffer)
    assert_same_model(pca, kh.PCA(3).fit(X))


def test_it_solves_when_an_attribute_is_read(monkeypatch):
    solves, solve = [], streams.solve
    monkeypatch.setattr(streams, "solve", lambda *given: solves.append(1) or solve(*given))
    pca = kh.PCA().partial_fit(A).partial_fit(A)
    assert not solves
    assert pca.components_.shape == pca.loadings_.shape
    assert len(solves) == 1
    assert pca.partial_fit(A + 3).mean_[0] == pytest.approx(3.75)


def test_too_few_rows_so_far():
    pca = kh.PCA().partial_fit(A[:1])
    with pytest.raises(NotFittedError, match="at least 2"):
        pca.transform(A)
    assert_same_model(pca.partial_fit(A[1:]), kh.PCA().fit(A))


def test_fit_takes_an_iterator(X):
    weights, blocks = np.arange(len(X)) % 3, np.array_split(X, 7)
    pca = kh.PCA(3).fit(iter(blocks), sample_weight=weights)
    assert_same_model(pca, kh.PCA(3).fit(X, sample_weight=weights))
    assert_allclose(kh.PCA(3).fit_transform(blocks), kh.PCA(3).fit_transform(X), atol=1e-9)
    with pytest.raises(DataError, match="only once"):
        pca.fit_transform(iter(blocks))
    with pytest.raises(DataError, match="no blocks"):
        pca.fit(iter([]))


def test_shards_merge_into_the_model_of_their_union(X):
    frame = pd.DataFrame(X).add_prefix("x")
    first = kh.PCA(3, scale=True).partial_fit(frame.iloc[:10])
    second = kh.PCA(3, scale=True).partial_fit(frame.iloc[10:, ::-1])
    assert_same_model(first.merge(second), kh.PCA(3, scale=True).fit(X))
    assert second.n_samples_ == len(X) - 10


@pytest.mark.parametrize("columns", [5, 90])
@pytest.mark.parametrize("solver", ["auto", "full"])
def test_a_fit_can_be_continued_and_merged(columns, solver):
    X = correlated(0, 400, columns)
    pca = kh.PCA(2, svd_solver=solver).fit(X[:150]).partial_fit(X[150:200])
    assert_same_model(pca.merge(kh.PCA(1).fit(X[200:])), kh.PCA(2).fit(X))


def test_continuing_a_fit_that_kept_only_its_components_gives_its_error():
    X = correlated(0, 40, 300)
    with pytest.warns(AccuracyWarning, match="sketch"):
        values = (pca := kh.PCA(3).fit(X[:20]).partial_fit(X[20:])).explained_variance_
    assert np.max(np.abs(variances(X)[:3] / values - 1)) <= pca.fit_info_.error
    exact = kh.PCA().fit(X[:20]).partial_fit(X[20:])
    assert_allclose(exact.explained_variance_[:39], variances(X)[:39])


def test_forgetting_is_a_weight_on_each_rows_age(X):
    pca = kh.PCA(3, forgetting_factor=0.98)
    for block in np.array_split(X, 9):
        pca.partial_fit(block)
    expected = kh.PCA(3).fit(X, sample_weight=0.98 ** np.arange(len(X))[::-1])
    assert_same_model(pca, expected)
    assert_same_model(pca.fit(X), expected)


def test_forgetting_follows_a_drift():
    rng, pca = np.random.default_rng(0), kh.PCA(1, forgetting_factor=0.99)
    for axis, spread in enumerate([[9, 1], [1, 3]]):
        for _ in range(20):
            pca.partial_fit(rng.standard_normal((50, 2)) * spread)
        assert pca.components_[0, axis] > 0.98


def test_a_rejected_batch_changes_nothing(X):
    pca = kh.PCA(3).partial_fit(X[:20])
    blank = np.where(X[5, 1] == X, np.nan, X)
    for bad in (blank, blank[:6], X[:, :2], X * 1j):
        with pytest.raises(DataError):
            pca.partial_fit(bad)
    with pytest.raises(ParameterError):
        pca.set_params(center=False).partial_fit(X)
    assert_same_model(pca.set_params(center=True).partial_fit(X[20:]), kh.PCA(3).fit(X))


@pytest.mark.parametrize("scale", [False, True])
def test_a_sketch_takes_over_when_the_matrix_does_not_fit(monkeypatch, scale):
    X = low_rank(0, 1500, 800, 4, 0.3)[0] + 50
    monkeypatch.setenv("KARHUNEN_MEMORY_MB", "10")
    with pytest.warns(AccuracyWarning, match="only a sketch"):
        pca = kh.PCA(4, scale=scale).fit(iter(np.array_split(X, 15)))
    error = np.max(np.abs(pca.explained_variance_ / variances(X, scale)[:4] - 1))
    assert error <= pca.fit_info_.error < 0.01
    assert len(pickle.dumps(pca)) < 8 * 800**2 / 3


def test_single_precision_is_dropped_when_the_data_drifts():
    rng = np.random.default_rng(0)
    batches = [rng.standard_normal((4000, 80), dtype="f") for _ in range(3)]
    batches[2] += 300 * rng.standard_normal((4000, 1), dtype="f")
    pca = kh.PCA(10).fit(iter(batches))
    assert_allclose(pca.explained_variance_, variances(np.vstack(batches))[:10], rtol=1e-5)


@pytest.mark.parametrize("way", ["batches", "merged", "graded later"])
def test_a_graded_stream_of_many_columns_keeps_its_weak_eigenvalues(way):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(80, 80)))[0]
    X = rng.normal(size=(2000, 80)) * np.logspace(0, -7, 80) @ turn
    if way == "graded later":
        X[:1000] = 1e-7 * rng.normal(size=(1000, 80))
    first, second = kh.PCA(), kh.PCA()
    for number, batch in enumerate(np.array_split(X, 8)):
        (second if way == "merged" and number % 2 else first).partial_fit(batch)
    model = first.merge(second) if way == "merged" else first
    exact = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2 / 1999
    np.testing.assert_allclose(model.explained_variance_, exact, rtol=1e-6)


@pytest.mark.parametrize("missing", ["mean", "impute"])
def test_a_fit_that_met_blanks_is_not_continued(missing):
    X = correlated(0, 200, 4)
    X[:9, 0] = np.nan
    holed, whole = (kh.PCA(2, missing=missing).fit(x) for x in (X[:100], X[100:]))
    for go_on in (
        lambda: holed.merge(whole),
        lambda: whole.merge(holed),
        lambda: holed.partial_fit(X[100:]),
    ):
        with pytest.raises(DataError, match="had blanks"):
            go_on()
    assert whole.merge(whole).n_samples_ == 200


def test_a_streams_weights_go_by_label():
    X = pd.DataFrame(correlated(0, 60, 4)).rename("r{}".format)
    weights = pd.Series(np.arange(1.0, 61) ** 2, X.index)
    model = kh.PCA(2).fit([X[:25], X[25:]], sample_weight=weights[::-1])
    np.testing.assert_allclose(model.mean_, np.average(X, 0, weights))


def test_a_fit_says_what_limited_its_error():
    X = np.random.default_rng(0).normal(size=(400, 4))
    holed = np.where(np.eye(400, 4), np.nan, X)
    fits = {
        "rounding": kh.PCA(2).fit(X),
        "solver": kh.PCA(2, svd_solver="lanczos").fit(X),
        "blanks": kh.PCA(2, missing="impute").fit(holed),
        "batches": kh.PCA(2).fit(iter([X[:200], X[200:]])),
    }
    assert [each.fit_info_.limited_by for each in fits.values()] == list(fits)
