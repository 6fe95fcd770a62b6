"""The GPU path, run on the CPU."""

import pickle

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose
from truth import correlated

import karhunen as kh
from karhunen._sources.device import on_host
from karhunen.errors import DataError

SOLVERS = "auto covariance_eigh gram full lanczos randomized power nipals".split()


@pytest.fixture(params=["strict", "torch"])
def put(request):
    if request.param == "torch":
        return pytest.importorskip("torch").from_numpy
    # An array on this device cannot be turned into NumPy's by accident.
    return lambda X: strict.asarray(X, device=strict.Device("device1"))


def assert_like(got, given, expected, tolerance):
    assert (type(got), got.device, got.dtype) == (type(given), given.device, given.dtype)
    assert_allclose(on_host(got), expected, atol=tolerance)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("d", 1e-7), ("f", 1e-4), ("D", 1e-7)])
def test_results_stay_on_the_device(put, solver, dtype, tolerance):
    X = correlated(0, 150, 140)
    X = (X + 0.5j * X[::-1, ::-1] if dtype == "D" else X).astype(dtype)
    weights, there = np.arange(150.0) % 3, put(X)
    expected = kh.PCA(2, scale=True).fit(X, sample_weight=weights)
    pca = kh.PCA(2, scale=True, svd_solver=solver).fit(there, sample_weight=put(weights))
    assert_like(pca.components_, there, expected.components_, tolerance)
    assert_like(pca.transform(there), there, expected.transform(X), tolerance)


def test_the_other_methods(put):
    X = correlated(0, 60, 5)
    there, expected = put(X), kh.PCA(2).fit(X)
    pca = kh.PCA(2).partial_fit(put(X[:25])).partial_fit(put(X[25:]))
    rows = expected.inverse_transform(expected.transform(X))
    assert_like(pca.inverse_transform(pca.transform(there)), there, rows, 1e-9)
    assert_like(pca.score_samples(there), there, expected.score_samples(X), 1e-9)
    assert_like(pca.get_covariance(), there, expected.get_covariance(), 1e-9)
    X[7, 1] = np.nan
    assert_like(pca.impute(put(X)), there, expected.impute(X), 1e-9)
    with pytest.raises(DataError, match="Row 7, column 1"):
        pca.fit(put(X))


def test_reduced_precision_products_cannot_reach_the_answer():
    torch = pytest.importorskip("torch")
    X = correlated(0, 5000, 80, np.float32)
    with torch.autocast("cpu", torch.bfloat16):
        pca = kh.PCA(70).fit(torch.from_numpy(X).requires_grad_())
    assert pca.fit_info_.precision == "float64"
    restored = pickle.loads(pickle.dumps(pca))
    assert_allclose(restored.explained_variance_, kh.PCA(70).fit(X).explained_variance_, rtol=1e-5)
