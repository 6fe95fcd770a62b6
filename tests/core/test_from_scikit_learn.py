"""What docs/conventions.md says of three of scikit-learn's estimators, checked by running both."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA, IncrementalPCA, KernelPCA, TruncatedSVD

import karhunen as kh

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 8)) * np.linspace(3, 1, 8) + 4
NEW = RNG.normal(size=(9, 8)) + 4


def in_batches(model, size=20):
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size])
    return model


def test_incremental_pca_with_every_component_is_the_same():
    ours, theirs = in_batches(kh.PCA()), in_batches(IncrementalPCA())
    for name in "components_ explained_variance_ singular_values_ mean_ n_samples_seen_".split():
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9)
    assert_allclose(ours.transform(NEW), theirs.transform(NEW), atol=1e-9)
    assert not hasattr(ours, "var_")
    assert_allclose(np.diag(ours.get_covariance()) * (len(X) - 1) / len(X), theirs.var_)


def test_only_incremental_pca_depends_on_the_batches():
    exact = PCA(2).fit(X).explained_variance_
    for size in (1, 20):
        assert_allclose(in_batches(kh.PCA(2), size).explained_variance_, exact)
    assert_allclose(kh.PCA(2).fit(np.split(X, 6)).explained_variance_, exact)
    assert (in_batches(IncrementalPCA(2)).explained_variance_ < 0.999 * exact).any()
    with pytest.raises(ValueError, match="n_components"):
        in_batches(IncrementalPCA(2), 1)
    with pytest.raises(TypeError, match="batch_size"):
        kh.PCA(batch_size=20)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_truncated_svd_is_pca_without_centring(form):
    ours, theirs = kh.PCA(3, center=False), TruncatedSVD(3, algorithm="arpack")
    scores = ours.fit_transform(form(X))
    assert_allclose(scores, theirs.fit_transform(form(X)), atol=1e-8)
    assert_allclose(ours.components_, theirs.components_, atol=1e-9)
    assert_allclose(ours.singular_values_, theirs.singular_values_)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores), atol=1e-8)
    assert_allclose(ours.explained_variance_, (scores**2).sum(axis=0) / (len(X) - 1))
    assert_allclose(ours.explained_variance_ratio_, (scores**2).sum(axis=0) / (X**2).sum())
    assert_allclose(theirs.explained_variance_, scores.var(axis=0))
    assert_allclose(theirs.explained_variance_ratio_, scores.var(axis=0) / X.var(axis=0).sum())
    assert theirs.explained_variance_[0] < theirs.explained_variance_[1]


def test_the_defaults_of_truncated_svd():
    flat = np.random.default_rng(1).normal(size=(150, 80))
    exact = np.linalg.svd(flat, compute_uv=False)
    theirs = TruncatedSVD(random_state=0).fit(flat).singular_values_
    assert len(theirs) == 2
    assert (theirs < exact[:2] * (1 - 1e-4)).any()
    assert_allclose(kh.PCA(center=False).fit(flat).singular_values_, exact)
    centred = kh.PCA(3).fit(sparse.csr_array(X))
    assert_allclose(centred.components_, PCA(3).fit(X).components_, atol=1e-9)


@pytest.mark.filterwarnings("ignore:The kernel is not positive")
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "sigmoid", "cosine"])
def test_kernel_pca_is_the_same_given_the_kernel_and_gamma(kernel):
    ours = kh.KernelPCA(3, kernel=kernel, gamma=1 / X.shape[1])
    theirs = KernelPCA(3, kernel=kernel)
    scores = ours.fit_transform(X / 9)
    assert_allclose(scores, theirs.fit_transform(X / 9), atol=1e-8)
    assert_allclose(ours.transform(NEW / 9), theirs.transform(NEW / 9), atol=1e-8)
    assert_allclose(ours.eigenvalues_, theirs.eigenvalues_)
    assert_allclose(scores / np.sqrt(ours.eigenvalues_), theirs.eigenvectors_, atol=1e-8)


def test_what_differs_in_kernel_pca():
    ours, theirs = kh.KernelPCA(3).fit(X), KernelPCA(3).fit(X)
    assert (ours.kernel, theirs.kernel) == ("rbf", "linear")
    assert_allclose([ours.gamma_, theirs.gamma_], [1 / np.median(pdist(X) ** 2), 1 / 8], rtol=1e-3)
    assert set(theirs.get_params()) - set(ours.get_params()) == set(
        "alpha copy_X eigen_solver fit_inverse_transform iterated_power kernel_params max_iter "
        "n_jobs remove_zero_eig tol".split()
    )
    assert not any(hasattr(ours, name) for name in ("eigenvectors_", "X_fit_", "dual_coef_"))
    assert (ours.get_feature_names_out()[0], theirs.get_feature_names_out()[0]) == (
        "PC1",
        "kernelpca0",
    )
    ours = kh.KernelPCA(8, kernel="linear")
    theirs = KernelPCA(8, fit_inverse_transform=True)
    assert_allclose(ours.inverse_transform(ours.fit_transform(X)), X)
    assert not np.allclose(theirs.inverse_transform(theirs.fit_transform(X)), X, atol=0.1)
