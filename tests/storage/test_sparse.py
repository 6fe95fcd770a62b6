import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from truth import assert_same_model

import karhunen as kh
from karhunen.errors import LimitError


def counts(n, p, density, seed=0):
    rng = np.random.default_rng(seed)
    matrix = sparse.random_array((n, p), density=density, random_state=rng, format="csr")
    matrix.data *= (1 + 30 / np.arange(1, p + 1))[matrix.indices]
    return matrix


@pytest.mark.parametrize(
    "form", ["csr_array", "csc_array", "coo_array", "csr_matrix", "lil_matrix"]
)
@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "gram", "full", "lanczos"])
@pytest.mark.parametrize("scale", [False, True])
def test_same_answer_as_dense(form, solver, scale):
    X, weights = counts(200, 60, 0.025), np.arange(200) % 3
    dense = kh.PCA(4, scale=scale).fit(X.toarray(), sample_weight=weights)
    X = getattr(sparse, form)(X)
    pca = kh.PCA(4, scale=scale, svd_solver=solver).fit(X, sample_weight=weights)
    assert_same_model(pca, dense, 1e-7)
    assert_allclose(pca.transform(X), dense.transform(X.toarray()), atol=1e-6)


def test_duplicate_entries_are_summed_and_left_alone():
    X = sparse.csr_array(([1.0, 2, 4, 5], [0, 0, 1, 0], [0, 2, 3, 4]), shape=(3, 2))
    assert_same_model(kh.PCA().fit(X), kh.PCA().fit([[3, 0], [0, 4], [5, 0]]))
    assert X.nnz == 4


def test_never_densified():
    X = counts(30_000, 20_000, 3e-4)
    tracemalloc.start()
    scores = kh.PCA(3).fit_transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.shape[0] * X.shape[1] / 30
    assert_allclose(np.corrcoef(scores.T), np.eye(3), atol=1e-6)


def test_a_route_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(LimitError, match=r"needs about [\d.,]+ TB.*fewer components"):
        kh.PCA().fit(sparse.eye_array(10**6))


def test_another_route_is_taken_when_the_cheapest_does_not_fit(monkeypatch):
    X = counts(3000, 600, 0.2).toarray()
    roomy = kh.PCA(15).fit(X)
    monkeypatch.setenv("KARHUNEN_MEMORY_MB", "7")
    tight = kh.PCA(15).fit(X)
    assert (roomy.fit_info_.solver, tight.fit_info_.solver) == ("covariance_eigh", "lanczos")
    assert "does not fit in memory" in tight.fit_info_.reason
    assert_same_model(tight, roomy, 1e-5)
