"""The GPU path: on stand-ins for a GPU, and on any real one."""

import pickle
import sys
from functools import partial
from types import SimpleNamespace

import array_api_strict as strict
import numpy as np
import pytest
from devices import WANTED, placer
from numpy.testing import assert_allclose
from scipy import sparse
from truth import correlated

import karhunen as kh
from karhunen._sources.device import Device, on_host
from karhunen._sources.source import Block, DenseSource
from karhunen.errors import DataError, LimitError

SOLVERS = "auto covariance_eigh gram full lanczos randomized power nipals".split()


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


@pytest.mark.parametrize(
    ("shape", "solver"), [((20_011, 80), "auto"), ((80, 20_011), "auto"), ((3001, 700), "lanczos")]
)
def test_large_float32_is_multiplied_as_such(put, shape, solver):
    X = correlated(0, max(shape), min(shape), np.float32)
    there = put(X := X if X.shape == shape else X.T.copy())
    pca, exact = kh.PCA(5, svd_solver=solver).fit(there), kh.PCA(5).fit(X.astype(float))
    assert pca.fit_info_.precision == "float32"
    assert pca.fit_info_.error <= pca.fit_info_.tolerance
    assert_allclose(
        on_host(pca.explained_variance_), exact.explained_variance_, pca.fit_info_.error
    )
    scores = (X - on_host(pca.mean_).astype(float)) @ on_host(pca.components_).T
    assert_like(pca.transform(there), there, scores, 1e-5 * np.abs(scores).max())


def multiply_as(monkeypatch, product):
    """Have array-api-strict take its float32 products in some other way."""
    kind = type(strict.zeros(1))
    usual = kind.__matmul__

    def replaced(left, right):
        if left.dtype != strict.float32 or min(left.ndim, right.ndim) < 2:
            return usual(left, right)
        return strict.asarray(product(on_host(left), on_host(right)), device=left.device)

    monkeypatch.setattr(kind, "__matmul__", replaced)


def test_the_bound_holds_where_terms_are_added_one_by_one(monkeypatch):
    """As a GPU adds them. Repeated values round the same way, which is the worst case."""

    def term_by_term(left, right):
        return sum(left[..., i, None] * right[..., i, None, :] for i in range(left.shape[-1]))

    multiply_as(monkeypatch, term_by_term)
    X = np.tile(correlated(0, 4, 70, np.float32), (5000, 1))
    pca = kh.PCA(2).fit(strict.asarray(X))
    assert pca.fit_info_.precision == "float32"
    expected = kh.PCA(2).fit(X.astype(float)).explained_variance_
    assert_allclose(on_host(pca.explained_variance_), expected, pca.fit_info_.error)


def assert_multiplied_in_doubles(put):
    X = correlated(0, 20_000, 80, np.float32)
    pca, exact = kh.PCA(20).fit(put(X)), kh.PCA(20).fit(X.astype(float))
    assert pca.fit_info_.precision == "float64"
    scores, restored = exact.transform(X), pickle.loads(pickle.dumps(pca))
    assert_allclose(on_host(restored.transform(put(X))), scores, atol=1e-6 * np.abs(scores).max())


def test_where_products_drop_bits_as_tf32_does_they_are_of_doubles(monkeypatch):
    def shortened(values):
        return (values.view("i4") & -(2**13)).view("f4")

    multiply_as(monkeypatch, lambda left, right: shortened(left) @ shortened(right))
    assert_multiplied_in_doubles(strict.asarray)


def test_pytorchs_own_shortcuts_cannot_reach_the_answer(tensor, monkeypatch):
    torch, device = tensor[0], tensor[1].device
    put = partial(torch.tensor, device=device, requires_grad=True)
    with torch.autocast(device.type, torch.bfloat16):
        assert_multiplied_in_doubles(put)
    if device.type == "cuda" and torch.cuda.get_device_capability() >= (8, 0):
        monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
        assert_multiplied_in_doubles(put)
        assert torch.backends.cuda.matmul.allow_tf32


def test_a_nearly_full_device_gets_small_tiles_and_refuses_what_cannot_fit(put, monkeypatch):
    X, sizes, cast = correlated(0, 20_000, 80, np.float32), [], Device.cast
    expected, there = kh.PCA(3).fit(X.astype(float)), put(X)

    def noted(device, array, dtype):
        sizes.append(np.prod(array.shape) * dtype.itemsize)
        return cast(device, array, dtype)

    monkeypatch.setattr(Device, "cast", noted)
    monkeypatch.setattr(Device, "available", lambda _: 4 * 10**6)
    pca = kh.PCA(3).fit(there)
    assert_allclose(on_host(pca.transform(there)), expected.transform(X), atol=1e-2)
    assert 0 < max(sizes) <= 4 * 10**6 / 16
    with pytest.raises(LimitError, match=r"20,000 x 80 needs about 6 MB, and 4 MB is free on"):
        kh.PCA().fit(there).transform(there)
    with pytest.raises(LimitError, match="is free on"):
        kh.PCA(900).fit(put(correlated(0, 1000, 900)))


def test_the_room_on_a_gpu_counts_what_pytorch_keeps_for_reuse(monkeypatch):
    cuda = SimpleNamespace(
        mem_get_info=lambda _: (5000, 10**9),
        memory_reserved=lambda _: 700,
        memory_allocated=lambda _: 400,
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert Device(strict, SimpleNamespace(type="cuda")).available() == 5300


def test_what_crosses_to_the_host_is_as_the_manual_says(put, monkeypatch):
    X, counts, get = np.abs(correlated(0, 4000, 20)), [], Device.get
    there, y = put(X), put(X[:, 0])

    def counted(device, array):
        counts.append(np.prod(array.shape) * (not device.is_host))
        return get(device, array)

    def share_that_crosses(job):
        counts.clear()
        job()
        return sum(counts) / X.size

    monkeypatch.setattr(Device, "get", counted)
    pca = kh.PCA(3, scale=True, rotation="varimax")
    for job in (
        lambda: pca.inverse_transform(pca.fit_transform(there)),
        lambda: pca.score_samples(there),
        lambda: kh.PCA(3).partial_fit(there).partial_fit(there),
        *(partial(model.fit, there) for model in (kh.FactorAnalysis(2), kh.SparsePCA(2))),
        partial(kh.ProbabilisticPCA(2).fit, there),
    ):
        assert share_that_crosses(job) < 0.1
    for model in (kh.PCA(3, preprocess="sqrt"), kh.PCA(3, scale=True, clip=3), kh.PLS()):
        assert 1 <= share_that_crosses(partial(model.fit, there, y)) < 1.2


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
def test_cupy_works_on_the_arrays_own_device(solver, monkeypatch):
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
    location.mem_info, pool = (10**9, 10**9), SimpleNamespace(free_bytes=lambda: 0)
    cupy = SimpleNamespace(get_default_memory_pool=lambda: pool, ndarray=type(None))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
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


def test_a_list_of_rows(put):
    X = correlated(0, 30, 4)
    assert_allclose(
        kh.PCA(2).fit([put(row) for row in X]).components_, kh.PCA(2).fit(X).components_
    )


@pytest.fixture(params=[x for x in WANTED if x in ("torch", "cuda")])
def tensor(request, monkeypatch):
    """Small whole numbers, most of them zero, which every type and layout holds exactly."""
    torch, X = pytest.importorskip("torch"), (correlated(0, 60, 6).round().clip(0, 7))
    return torch, placer(request.param, monkeypatch)(X.astype("f")), X


@pytest.mark.filterwarnings("ignore:.*(Sparse|ComplexHalf).*:UserWarning")
@pytest.mark.parametrize(
    "form",
    "to_sparse to_sparse_csr to_sparse_csc float8_e4m3fn float8_e5m2 bfloat16 half int8".split(),
)
def test_sparse_and_narrow_tensors(tensor, form):
    torch, dense, X = tensor
    given = getattr(dense, form)() if "sparse" in form else dense.to(getattr(torch, form))
    for model in (kh.PCA(2), kh.PCA(2, svd_solver="full"), kh.KernelPCA(2)):
        scores = model.fit_transform(given)
        assert scores.device == dense.device
        assert_allclose(on_host(scores), model.fit_transform(X), atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*(nested|quantize).*:UserWarning")
def test_tensors_without_plain_cells_are_refused_in_words(tensor):
    torch, dense, _ = tensor
    for given, words in [
        (dense.to("meta"), "meta tensor"),
        (torch.nested.nested_tensor([dense[0], dense[1, :3]]), "nested tensor"),
        (torch.quantize_per_tensor(dense, 1.0, 0, torch.qint8), "dequantize"),
    ]:
        for model in (kh.PCA(2), kh.FAMD(2), kh.Tucker(2)):
            with pytest.raises(DataError, match=words):
                model.fit(given)
    with pytest.raises(DataError, match="to_dense"):
        kh.PCA(2).fit(dense.to_sparse(1))


def test_cupys_sparse_matrices_are_fitted_on_the_host():
    X = correlated(0, 60, 6).clip(0)
    parts = {"__module__": "cupyx.scipy.sparse._csr", "get": lambda _: sparse.csr_matrix(X)}
    model = kh.PCA(2).fit(type("csr_matrix", (), parts | {"shape": X.shape})())
    assert_allclose(model.components_, kh.PCA(2).fit(X).components_)
