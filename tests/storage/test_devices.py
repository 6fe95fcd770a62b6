"""The GPU path, run on the CPU."""

import pickle
import sys
from types import SimpleNamespace

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose
from truth import correlated

import karhunen as kh
from karhunen._sources.device import Device, on_host
from karhunen._sources.source import Block, DenseSource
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


def test_integers_on_a_device_without_double_precision():
    """Such as Apple's."""
    X, device = (correlated(0, 60, 5) * 100).astype("i4"), strict.Device("no_float64")
    pca = kh.PCA(2).fit(there := strict.asarray(X, device=device))
    like, expected = strict.asarray(X.astype("f"), device=device), kh.PCA(2).fit(X)
    assert_like(pca.components_, like, expected.components_, 1e-7)
    assert_like(pca.transform(there), like, expected.transform(X), 1e-3)


def test_pytorch_is_asked_for_its_accurate_svd_only_on_cuda():
    library = SimpleNamespace(
        linalg=SimpleNamespace(svd=lambda _, **options: options.get("driver"))
    )
    drivers = [Device(library, SimpleNamespace(type=kind)).svd(None) for kind in ("cuda", "cpu")]
    assert drivers == ["gesvd", None]


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram", "full", "lanczos"])
def test_cupy_works_on_the_arrays_own_device(solver):
    depth, calls = [], []
    entered = {"__enter__": lambda _: depth.append(1), "__exit__": lambda *_: depth.pop() and None}

    class Library:
        """Notes whether the array's device is the current one at each call."""

        def __getattr__(self, name):
            if name in ("zeros", "asarray"):
                return lambda *given, device, **options: (
                    calls.append(bool(depth) or device is not location)
                    or getattr(strict, name)(*given, **options)
                )
            if name in ("sum", "take", "astype", "linalg"):
                calls.append(bool(depth))
            return getattr(strict, name)

    location = type("Device", (), {"__module__": "cupy.cuda.device", **entered})()
    X = correlated(0, 150, 140)
    source = DenseSource(Block(strict.asarray(X), device=Device(Library(), location)))
    scores = kh.PCA(2, svd_solver=solver).fit_transform(source)
    assert_allclose(on_host(scores), kh.PCA(2).fit_transform(X), atol=1e-7)
    assert set(calls) == {True}


class HostTensor:
    """What a PyTorch tensor in main memory shows of itself."""

    device, __torch_function__ = SimpleNamespace(type="cpu"), None

    def __init__(self, values):
        self.values, self.shape = values, values.shape

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.mark.parametrize("kind", ["stand-in", "float64", "bfloat16"])
def test_a_tensor_in_main_memory_needs_no_extra(kind, monkeypatch):
    X = correlated(0, 60, 5).round()
    if kind == "stand-in":
        tensor = HostTensor(X)
    else:
        torch = pytest.importorskip("torch")
        tensor = torch.tensor(X, dtype=getattr(torch, kind), requires_grad=True)
    monkeypatch.setitem(sys.modules, "array_api_compat", None)
    assert_allclose(kh.PCA(2).fit_transform(tensor), kh.PCA(2).fit_transform(X), atol=1e-5)


def test_a_tensor_never_has_to_convert_itself(monkeypatch):
    """One on a GPU cannot."""
    torch = pytest.importorskip("torch")
    rows = torch.tensor(X := correlated(0, 30, 4))
    monkeypatch.setattr(torch.Tensor, "__array__", None)
    jobs = [
        lambda x: kh.PLS(1).fit(x[:, 1:], x[:, 0]).score(x[:, 1:], x[:, 0]),
        lambda x: kh.FAMD(2).fit(x).eigenvalues_,
        lambda x: kh.PCA(2).fit(list(x)).components_,
        lambda x: kh.PCA(2).set_output(transform="pandas").fit_transform(x),
    ]
    for job in jobs:
        np.testing.assert_allclose(job(rows), job(X))
